#include "tests/support/test_io.h"

#include "client/keys/keys.h"
#include "daemon/io/loop_private.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

Address test_address(unsigned port) {
    Address address = {.port = (uint16_t)port};
    snprintf(address.host, sizeof address.host, "%s", test_host());
    return address;
}

static void free_loop(void *loop) {
    loop_free(loop);
}

Loop *test_loop(void) {
    Error error;
    Loop *loop = loop_new(&error);
    cr_assert(loop, "%s", error.message);
    return test_own(loop, free_loop);
}

static void stop_loop(void *loop) {
    loop_stop(loop);
}

void test_loop_turn(Loop *loop) {
    Timer *timer = timer_new(loop, stop_loop, loop);
    timer_start(timer, 5, 0);
    loop_run(loop);
    timer_free(timer);
}

typedef struct {
    Loop *loop;
    pthread_t thread;
} Background;

static void *run_loop(void *loop) {
    loop_run(loop);
    return NULL;
}

static void end_background(void *subject) {
    Background *background = subject;
    LoopEvent stop = {.callback = stop_loop, .context = background->loop};
    loop_post(background->loop, &stop);
    pthread_join(background->thread, NULL);
    free(background);
}

void test_loop_in_background(Loop *loop) {
    Background *background = mem_alloc(1, sizeof *background);
    background->loop = loop;
    cr_assert_eq(pthread_create(&background->thread, NULL, run_loop, loop), 0);
    test_own(background, end_background);
}

static void free_credentials(void *credentials) {
    credentials_free(credentials);
}

static void free_fleet(void *fleet) {
    fleet_free(fleet);
}

static const Fleet *secured_fleet(const char *folder, bool https) {
    const char *host = test_host();
    cJSON *document = test_json(
        "{'version': 1, 'model': {'inputs': [{'name': 'x'}], 'targets': [{'name': 'y'}]},"
        " 'security': {'token_file': 'token', 'read_token_file': 'read-token', 'https': %s,"
        "              'feed_token_file': 'feed-token', 'tls_dir': 'tls'},"
        " 'coordinator': {'http': '%s:5'},"
        " 'agents': [{'id': 'a0', 'gossip': '%s:1', 'http': '%s:2'},"
        "            {'id': 'a1', 'gossip': '%s:3', 'http': '%s:4'}]}",
        https ? "true" : "false", host, host, host, host, host);
    Error error;
    Fleet *fleet = fleet_from_json(document, test_path(test_format("%s/f.json", folder)), &error);
    cr_assert(fleet && keys_make_all(&fleet, false, false, NULL, &error), "%s", error.message);
    return test_own(fleet, free_fleet);
}

const Credentials *test_credentials(const char *folder, const char *id, bool https) {
    Error error;
    static const Fleet UNSECURED = {.path = "f.json"};
    Credentials *credentials =
        credentials_load(folder ? secured_fleet(folder, https) : &UNSECURED, id, &error);
    cr_assert(credentials, "%s", error.message);
    return test_own(credentials, free_credentials);
}

const char *test_token(const char *name) {
    const char *text = test_read(name);
    return test_format("%.*s", (int)strcspn(text, "\n"), text);
}

int test_connect(unsigned port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    inet_pton(AF_INET, test_host(), &address.sin_addr);
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval limit = {.tv_sec = WAIT_LIMIT_S};
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    cr_assert_eq(connect(descriptor, (struct sockaddr *)&address, sizeof address), 0);
    return descriptor;
}

void test_send(int socket, Slice bytes) {
    cr_assert_eq(send(socket, bytes.data, bytes.size, MSG_NOSIGNAL), (ssize_t)bytes.size);
}

const char *test_receive(int socket, const char *ending) {
    Buffer text = {0};
    char part[4096];
    for (ssize_t count = 1; count > 0 && !(ending && strstr(buffer_slice(&text).data, ending));) {
        count = recv(socket, part, sizeof part, 0);
        buffer_append(&text, part, count > 0 ? (size_t)count : 0);
    }
    const char *copy = test_format("%s", buffer_slice(&text).data);
    buffer_free(&text);
    return copy;
}

void test_reset(int socket) {
    struct linger at_once = {.l_onoff = 1};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close(socket);
}
