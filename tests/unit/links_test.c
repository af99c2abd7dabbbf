#include "daemon/io/link/links.h"

#include "daemon/io/certificate.h"
#include "proto/base/memory.h"
#include "tests/support/test_io.h"

#include <gnutls/gnutls.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

TestSuite(gossip_links, .timeout = 120);

enum { MAX_FRAME = 4 << 20, PATIENT_MS = 30000 };

/* Answers each frame with the same and a '!'. */
typedef struct {
    Loop *loop;
    Member member;
    const Credentials *credentials;
    Links *links;
    size_t requests;
    char caller[AGENT_ID_SIZE]; /* of the last request */
    size_t replies;
    Buffer reply;
    Error failure;
    const Member *partner; /* asked again after each reply, until `replies` reaches `goal` */
    size_t goal;
    size_t lines[2]; /* by LineEvent */
} End;

static void on_request(void *context, const char *caller, Slice frame, Buffer *reply) {
    snprintf(((End *)context)->caller, AGENT_ID_SIZE, "%s", caller ? caller : "no TLS");
    ((End *)context)->requests++;
    buffer_append(reply, frame.data, frame.size);
    buffer_append_text(reply, "!");
}

static void on_reply(void *context, const char *peer, Slice frame) {
    (void)peer;
    End *end = context;
    buffer_truncate(&end->reply, 0);
    buffer_append(&end->reply, frame.data, frame.size);
    if (++end->replies < end->goal) {
        links_send(end->links, end->partner, frame);
    }
}

static void on_failure(void *context, const char *peer, const Error *cause) {
    (void)peer;
    ((End *)context)->failure = *cause;
}

static void on_line(void *context, const char *peer, LineEvent event) {
    (void)peer;
    ((End *)context)->lines[event]++;
}

static void start(End *end, uint64_t timeout_ms) {
    Error error;
    LinksConfig config = {.address = end->member.gossip,
                          .credentials = end->credentials,
                          .max_frame_bytes = MAX_FRAME,
                          .timeout_ms = timeout_ms,
                          .context = end,
                          .on_request = on_request,
                          .on_reply = on_reply,
                          .on_failure = on_failure,
                          .on_line = on_line,
                          .id = end->member.id};
    end->links = links_new(end->loop, &config, &error);
    cr_assert(end->links, "%s", error.message);
}

static void stop(End *end) {
    links_free(end->links);
    end->links = NULL;
}

static void free_end(void *subject) {
    End *end = subject;
    stop(end);
    buffer_free(&end->reply);
    free(end);
}

static End *new_end(Loop *loop, const char *fleet, const char *id, unsigned port) {
    End *end = mem_alloc(1, sizeof *end);
    end->loop = loop;
    end->credentials = test_credentials(fleet, id, false);
    end->member.gossip = test_address(port);
    memcpy(end->member.id, id, strlen(id));
    start(end, PATIENT_MS);
    return test_own(end, free_end);
}

/* Returns the reply, or the failure's message. */
static const char *exchange(End *end, const Member *peer, const char *frame) {
    size_t before = end->replies;
    end->failure = (Error){0};
    links_send(end->links, peer, slice_of(frame));
    RUN_UNTIL(end->loop, end->replies > before || end->failure.kind != ERROR_NONE);
    return end->failure.kind != ERROR_NONE ? end->failure.message : end->reply.data;
}

Test(gossip_links, carry_long_conversations_both_ways) {
    Loop *loop = test_loop();
    End *ends[] = {new_end(loop, NULL, "a0", 7000), new_end(loop, NULL, "a1", 7001)};
    for (size_t i = 0; i < 2; i++) {
        ends[i]->partner = &ends[1 - i]->member;
        ends[i]->goal = 500;
        links_send(ends[i]->links, ends[i]->partner, slice_of(""));
    }
    RUN_UNTIL(loop, ends[0]->replies + ends[1]->replies == 1000);
    cr_assert_eq(ends[0]->reply.size, 500);
    cr_assert_eq(ends[1]->requests, 500);
}

Test(gossip_links, hold_both_directions_to_the_size_limit) {
    Loop *loop = test_loop();
    End *a = new_end(loop, NULL, "a0", 7000);
    End *b = new_end(loop, NULL, "a1", 7001);
    const char *largest = test_format("%*s", MAX_FRAME + 1, "");
    cr_assert_eq(strlen(exchange(a, &b->member, largest + 2)), MAX_FRAME);
    ASSERT_CONTAINS(exchange(a, &b->member, largest + 1), "closed");
    cr_assert_eq(b->requests, 2);
    ASSERT_CONTAINS(exchange(a, &b->member, largest), "larger than the limit");
    cr_assert_str_eq(exchange(a, &b->member, "still"), "still!");
}

Test(gossip_links, follow_a_peer_that_restarts_or_moves) {
    Loop *loop = test_loop();
    End *a = new_end(loop, NULL, "a0", 7000);
    End *b = new_end(loop, NULL, "a1", 7001);
    cr_assert_str_eq(exchange(a, &b->member, "1"), "1!");
    stop(b);
    WAIT_UNTIL(strstr(exchange(a, &b->member, "2"), "connection refused"));
    start(b, PATIENT_MS);
    cr_assert_str_eq(exchange(a, &b->member, "3"), "3!");
    End *moved = new_end(loop, NULL, "a1", 7002);
    cr_assert_str_eq(exchange(a, &moved->member, "4"), "4!");
    cr_assert_eq(moved->requests, 1);
}

Test(gossip_links, time_out_on_a_frozen_peer_and_never_deliver_its_late_reply) {
    End *a = new_end(test_loop(), NULL, "a0", 7000);
    End *b = new_end(test_loop(), NULL, "a1", 7001); /* frozen, while its loop does not run */
    stop(a);
    start(a, 200);
    /* A slow dial, as on a busy machine, raises the limit. */
    const char *limit = NULL;
    WAIT_UNTIL((limit = strstr(exchange(a, &b->member, "old"), "no answer within")));
    cr_assert_geq(strtoul(limit + strlen("no answer within"), NULL, 10), 200);
    test_loop_in_background(b->loop);
    WAIT_UNTIL((exchange(a, &b->member, "new"), a->replies > 0));
    cr_assert_str_eq(a->reply.data, "new!");
}

Test(gossip_links, wait_twice_as_long_after_each_time_out) {
    End *a = new_end(test_loop(), NULL, "a0", 7000);
    End *frozen = new_end(test_loop(), NULL, "a1", 7001);
    stop(a);
    start(a, 40);
    unsigned long limits_ms[3];
    for (size_t i = 0; i < COUNT_OF(limits_ms); i++) {
        const char *limit = NULL;
        WAIT_UNTIL((limit = strstr(exchange(a, &frozen->member, "x"), "no answer within")));
        limits_ms[i] = strtoul(limit + strlen("no answer within"), NULL, 10);
        cr_assert(i == 0 || limits_ms[i] >= 2 * limits_ms[i - 1]);
    }
}

Test(gossip_links, ask_on_a_line_that_an_agent_without_an_address_lends) {
    Loop *loop = test_loop();
    End *hub = new_end(loop, "ours", "a0", 7000);
    End *hidden = new_end(loop, "ours", "a1", 0);
    ASSERT_CONTAINS(exchange(hub, &hidden->member, "x"), "no gossip address");
    links_lend(hidden->links, &hub->member);
    links_lend(hidden->links, &hub->member);
    RUN_UNTIL(loop, hub->lines[LINE_BORROWED] == 1);
    cr_assert_str_eq(exchange(hub, &hidden->member, "down"), "down!");
    cr_assert_str_eq(exchange(hidden, &hub->member, "up"), "up!");
    cr_assert_eq(hidden->requests, 1);
    links_unlink(hub->links, "a1");
    RUN_UNTIL(loop, hidden->lines[LINE_RETURNED] == 1);
}

Test(gossip_links, report_nothing_after_an_unlink) {
    Loop *loop = test_loop();
    End *a = new_end(loop, NULL, "a0", 7000);
    End *b = new_end(loop, NULL, "a1", 7001);
    for (size_t i = 0; i < 50; i++) {
        links_send(a->links, &b->member, slice_of("dropped"));
        links_unlink(a->links, "a1");
    }
    cr_assert_str_eq(exchange(a, &b->member, "kept"), "kept!");
    cr_assert_eq(a->replies, 1);
}

/* The other end runs on a thread of its own, so each unlink meets a reply at another stage. */
Test(gossip_links, close_in_the_middle_of_a_frame) {
    static const char *const FLEETS[] = {NULL, "ours"};
    const char *frame = test_format("%*s", MAX_FRAME / 2, "");
    for (unsigned i = 0; i < COUNT_OF(FLEETS); i++) {
        End *a = new_end(test_loop(), FLEETS[i], "a0", 7000 + i);
        End *b = new_end(test_loop(), FLEETS[i], "a1", 7010 + i);
        test_loop_in_background(b->loop);
        for (size_t turns = 0; turns < 10; turns++) {
            cr_assert_str_eq(exchange(a, &b->member, "x"), "x!");
            links_send(a->links, &b->member, slice_of(frame));
            size_t replies = a->replies;
            for (size_t turn = 0; turn < turns && a->replies == replies; turn++) {
                test_loop_turn(a->loop);
            }
            links_unlink(a->links, "a1");
        }
    }
}

Test(gossip_links, hang_up_on_what_is_no_frame) {
    static const Slice OPENINGS[] = {{"GET / HTTP/1.1\r\n", 16},
                                     {"MFG\2\0\0\0\0", 8},
                                     {"MFG\1\xff\xff\xff\xff", 8},
                                     {"MFG\1\1\0\0\0ab", 10}};
    End *a = new_end(test_loop(), NULL, "a0", 7000);
    for (size_t i = 0; i < COUNT_OF(OPENINGS); i++) {
        int socket = test_connect(7000);
        test_send(socket, OPENINGS[i]);
        char byte;
        RUN_UNTIL(a->loop, recv(socket, &byte, 1, MSG_DONTWAIT) == 0);
        close(socket);
    }
    cr_assert_eq(a->requests, 0);
}

Test(gossip_links, let_only_the_fleets_certificates_in) {
    Loop *loop = test_loop();
    End *a = new_end(loop, "ours", "a0", 7000);
    End *b = new_end(loop, "ours", "a1", 7001);
    End *stranger = new_end(loop, "theirs", "a1", 7002);
    End *plain = new_end(loop, NULL, "a1", 7003);
    ASSERT_CONTAINS(exchange(a, &stranger->member, "x"), "certificate");
    cr_assert_eq(a->failure.kind, ERROR_UNAUTHORIZED);
    ASSERT_CONTAINS(exchange(a, &plain->member, "x"), "TLS");
    ASSERT_CONTAINS(exchange(plain, &a->member, "x"), "TLS");

    /* It trusts our authority, so here it is the listener that must refuse. */
    shell_ok("cat ours/tls/ca.pem >>theirs/tls/ca.pem");
    ASSERT_CONTAINS(exchange(new_end(loop, "theirs", "a1", 7004), &a->member, "x"), "certificate");

    Member impostor = b->member;
    impostor.id[1] = '7';
    ASSERT_CONTAINS(exchange(a, &impostor, "x"), "made out to another agent");
    cr_assert_eq(a->requests + b->requests + stranger->requests + plain->requests, 0);
    cr_assert_str_eq(exchange(b, &a->member, "x"), "x!");
}

Test(gossip_links, name_a_caller_only_by_its_own_certificate) {
    Loop *loop = test_loop();
    End *a = new_end(loop, "ours", "a0", 7000);
    End *b = new_end(loop, "ours", "a1", 7001);
    for (size_t i = 0; i < 2; i++) {
        cr_assert_str_eq(exchange(b, &a->member, "x"), "x!");
        cr_assert_str_eq(a->caller, "a1");
    }
    stop(b);
    b->member.id[1] = '7';
    start(b, PATIENT_MS);
    cr_assert_str_eq(exchange(b, &a->member, "x"), "x!");
    cr_assert_str_eq(a->caller, "");
}

Test(gossip_links, take_no_proof_that_was_made_for_another_agent) {
    const TlsIdentity *tls =
        credentials_tls(test_credentials("ours", "a1", false), PORT_GOSSIP, &(Address){0});
    Buffer sent = {0};
    certificate_add_proof(tls, "a1", "a0", &sent);
    const char *cases[][2] = {{"a0", "a1"}, {"a2", ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char id[AGENT_ID_SIZE];
        Slice frame = buffer_slice(&sent);
        certificate_take_proof(tls, cases[i][0], &frame, id);
        cr_assert_str_eq(id, cases[i][1]);
    }
    buffer_free(&sent);
}

/* The first message of a TLS client. */
static Slice client_hello(void) {
    static char hello[4096];
    int pair[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    gnutls_session_t session;
    gnutls_certificate_credentials_t none;
    gnutls_certificate_allocate_credentials(&none);
    gnutls_init(&session, GNUTLS_CLIENT | GNUTLS_NONBLOCK);
    gnutls_set_default_priority(session);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, none);
    gnutls_transport_set_int(session, pair[0]);
    cr_assert_eq(gnutls_handshake(session), GNUTLS_E_AGAIN);
    gnutls_deinit(session);
    gnutls_certificate_free_credentials(none);
    return (Slice){hello, (size_t)read(pair[1], hello, sizeof hello)};
}

static void knock(unsigned port, Slice opening) {
    int socket = test_connect(port);
    test_send(socket, opening);
    close(socket);
}

Test(gossip_links, go_on_listening_after_handshakes_that_were_given_up) {
    Loop *loop = test_loop();
    End *a = new_end(loop, "ours", "a0", 7000);
    End *b = new_end(loop, "ours", "a1", 7001);
    for (size_t i = 0; i < 10; i++) {
        knock(7001, i == 0 ? slice_of("GET / HTTP/1.1\r\n\r\n") : client_hello());
    }
    WAIT_UNTIL(strcmp(exchange(a, &b->member, "x"), "x!") == 0);
    cr_assert_eq(a->replies, 1);
}
