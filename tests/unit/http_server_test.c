#include "daemon/io/http/server.h"

#include "daemon/io/http/client.h"
#include "proto/base/memory.h"
#include "tests/support/test_io.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

TestSuite(http_server, .timeout = 120);

enum { PORT = 7000, MAX_BODY = 1 << 20 };

typedef struct {
    Loop *loop;
    HttpServer *server;
    HttpRequest *_Atomic waiting;
} Site;

static void echo(void *context, HttpRequest *request) {
    (void)context;
    const char *note = http_query(request, "note");
    http_add_header(request, "X-Note", note ? note : "none");
    http_answer(request, 200, "text/plain", http_body(request));
}

static void report(void *context, HttpRequest *request) {
    HttpServerCounters counters = http_server_counters(((Site *)context)->server);
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "connections", counters.connections);
    json_add_count(json, "body_bytes", counters.body_bytes);
    http_answer_json(request, 200, json);
    cJSON_Delete(json);
}

static void hold(void *context, HttpRequest *request) {
    ((Site *)context)->waiting = request;
}

static void release(void *context, HttpRequest *request) {
    echo(context, atomic_exchange(&((Site *)context)->waiting, NULL));
    http_answer(request, 204, NULL, (Slice){0});
}

static bool is_full(void *context, const HttpRequest *request, Error *error) {
    (void)context;
    (void)request;
    return error_set(error, ERROR_UNAVAILABLE, "the log is full");
}

static const HttpRoute ROUTES[] = {
    {"GET", "/open", ACCESS_OPEN, 0, .handle = report},
    {"GET", "/read", ACCESS_READ, 0, .handle = report},
    {"POST", "/echo", ACCESS_ROWS, MAX_BODY, .handle = echo},
    {"POST", "/hold", ACCESS_ROWS, MAX_BODY, .handle = hold},
    {"POST", "/release", ACCESS_ROWS, 0, .handle = release},
    {"POST", "/full", ACCESS_ROWS, MAX_BODY, echo, .admit = is_full},
    {0},
};

static void open_site(Site *site, const Credentials *credentials) {
    Error error;
    HttpServerConfig config = {.address = test_address(PORT),
                               .credentials = credentials,
                               .routes = ROUTES,
                               .context = site,
                               .max_total_body_bytes = MAX_BODY};
    site->server = http_server_new(site->loop, &config, &error);
    cr_assert(site->server, "%s", error.message);
}

static void free_site(void *subject) {
    Site *site = subject;
    http_server_free(site->server);
    free(site);
}

static Site *new_site(const Credentials *credentials) {
    Site *site = mem_alloc(1, sizeof *site);
    site->loop = test_loop();
    open_site(site, credentials);
    return test_own(site, free_site);
}

static Site *serve(const char *fleet, bool https) {
    Site *site = new_site(test_credentials(fleet, "a0", https));
    test_loop_in_background(site->loop);
    return site;
}

static const char *url(const char *path) {
    return test_format("http://%s:%d%s", test_host(), PORT, path);
}

static const char *curl(const char *options, const char *path) {
    return shell("curl -si --noproxy '*' %s '%s'", options, url(path)).out;
}

static int start_request(const char *path, const char *headers) {
    int socket = test_connect(PORT);
    test_send(socket,
              slice_of(test_format("POST %s HTTP/1.1\r\nHost: x\r\n%s\r\n\r\n", path, headers)));
    return socket;
}

static uint64_t counter(const char *name) {
    return json_get_count(http_get(url("/open")).json, name);
}

Test(http_server, routes_by_path_and_method) {
    serve(NULL, false);
    Answer missing = http("POST", url("/nowhere"), NULL, "body");
    cr_assert_eq(missing.status, 404);
    cr_assert_str_eq(json_get_text(json_get(missing.json, "error"), "code"), "not_found");
    const char *wrong = curl("-X DELETE", "/read");
    ASSERT_CONTAINS(wrong, " 405 ");
    ASSERT_CONTAINS(wrong, "Allow: GET, HEAD");
    ASSERT_CONTAINS(curl("-I", "/read"), " 200 ");
    ASSERT_CONTAINS(curl("-d x", "/echo?note=a%20b"), "X-Note: a b");
    cr_assert_null(strstr(curl("-d x", "/echo?note=a%0d%0aForged:%201"), "Forged"));
}

Test(http_server, checks_tokens_in_each_spelling) {
    serve("fleet", false);
    const char *full = test_token("fleet/token");
    const char *reader = test_format("Authorization: Bearer %s", test_token("fleet/read-token"));
    const char *feeder = test_format("Authorization: Bearer %s", test_token("fleet/feed-token"));
    cr_assert_eq(http_get(url("/open")).status, 200);
    ASSERT_CONTAINS(curl("", "/read"), "WWW-Authenticate: Bearer");
    cr_assert_eq(http("GET", url("/read"), reader, NULL).status, 200);
    cr_assert_eq(http("POST", url("/echo"), reader, "x").status, 403);
    cr_assert_eq(http("GET", url("/read"), feeder, NULL).status, 401);
    const char *good[] = {"Bearer ", "bearer  ", "Token "};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        const char *header = test_format("Authorization: %s%s", good[i], full);
        cr_assert_eq(http("POST", url("/echo"), header, "x").status, 200);
        cr_assert_eq(http("POST", url("/echo"), test_format("%s0", header), "x").status, 401);
    }
    const char *bad[] = {"Bearer", "Basic", "Basic !!", "Basic eDo=", "Basic eA==", full};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        cr_assert_eq(
            http("GET", url("/read"), test_format("Authorization: %s", bad[i]), NULL).status, 401);
    }
    ASSERT_CONTAINS(curl(test_format("-d x -u anyone:%s", full), "/echo"), " 200 ");
}

Test(http_server, keeps_other_sites_pages_from_writing) {
    serve(NULL, false);
    cr_assert_eq(http("POST", url("/echo"), "Sec-Fetch-Site: cross-site", "x").status, 403);
    cr_assert_eq(http("POST", url("/echo"), "Sec-Fetch-Site: same-origin", "x").status, 200);
}

Test(http_server, inflates_chunked_bodies_of_several_members) {
    serve(NULL, false);
    shell_ok("seq 100000 >a && echo last >b && gzip -c a b >ab.gz && head -c 5000 ab.gz >cut.gz");
    shell_ok("curl -s --noproxy '*' -H 'Content-Encoding: gzip' -H 'Transfer-Encoding: chunked' "
             "-H 'Expect: 100-continue' --data-binary @ab.gz %s >got && cat a b | cmp - got",
             url("/echo"));
    ASSERT_CONTAINS(curl("-H 'Content-Encoding: gzip' --data-binary @cut.gz", "/echo"),
                    "cut short");
    ASSERT_CONTAINS(curl("-H 'Content-Encoding: gzip' --data-binary @a", "/echo"),
                    "not valid gzip");
    ASSERT_CONTAINS(curl("-H 'Content-Encoding: br' -d x", "/echo"), " 415 ");
}

Test(http_server, refuses_before_the_body_has_ended) {
    serve(NULL, false);
    ASSERT_CONTAINS(test_receive(start_request("/echo", "Content-Length: 2000000"), "}}"), " 413 ");
    const char *early =
        test_receive(start_request("/full", "Content-Length: 5\r\nExpect: 100-continue"), "}}");
    cr_assert_eq(strncmp(early, "HTTP/1.1 503", 12), 0);
    ASSERT_CONTAINS(early, "Retry-After: 1");

    int endless = start_request("/echo", "Transfer-Encoding: chunked");
    test_send(endless, slice_of(test_format("10000000\r\n%*s", 8 * MAX_BODY, "")));
    ASSERT_CONTAINS(test_receive(endless, "}}"), "limit of 1048576 bytes");

    shell_ok("head -c 2000000 /dev/zero | gzip >bomb.gz");
    ASSERT_CONTAINS(curl("-H 'Content-Encoding: gzip' --data-binary @bomb.gz", "/echo"),
                    "the inflated body is larger");
    cr_assert_eq(counter("body_bytes"), 0);
}

Test(http_server, bounds_all_bodies_together_and_answers_later) {
    Site *site = serve(NULL, false);
    const char *body = test_format("%*s.", MAX_BODY - 1, "");
    int first = start_request("/hold", "Content-Length: 1048576");
    test_send(first, slice_of(body));
    WAIT_UNTIL(site->waiting != NULL);
    cr_assert_eq(http("POST", url("/echo"), NULL, body).status, 503);
    cr_assert_eq(http("POST", url("/release"), NULL, "small").status, 204);
    ASSERT_CONTAINS(test_receive(first, "  ."), " 200 ");
    cr_assert_eq(http("POST", url("/echo"), NULL, body).status, 200);
}

Test(http_server, keeps_a_request_whose_client_left) {
    Site *site = serve(NULL, false);
    int socket = start_request("/hold", "Content-Length: 0");
    WAIT_UNTIL(site->waiting != NULL);
    test_reset(socket);
    cr_assert_eq(http("POST", url("/release"), NULL, "").status, 204);
    WAIT_UNTIL(counter("connections") == 1);
}

Test(http_server, answers_waiting_requests_when_it_stops) {
    Site *site = new_site(test_credentials(NULL, "a0", false));
    int answered = start_request("/hold", "Content-Length: 0");
    RUN_UNTIL(site->loop, site->waiting != NULL);
    HttpRequest *first = atomic_exchange(&site->waiting, NULL);
    int unanswered = start_request("/hold", "Content-Length: 0");
    RUN_UNTIL(site->loop, site->waiting != NULL);
    echo(site, first);
    http_server_free(site->server);
    site->server = NULL;
    ASSERT_CONTAINS(test_receive(answered, NULL), " 200 ");
    ASSERT_CONTAINS(test_receive(unanswered, NULL), " 503 ");
}

Test(http_server, holds_a_thousand_idle_and_trickling_connections) {
    serve(NULL, false);
    for (size_t i = 0; i < 1100; i++) {
        test_send(test_connect(PORT), slice_of(i % 2 ? "" : "GET /open HTTP/1.1\r\nHo"));
    }
    WAIT_UNTIL(counter("connections") > 1100);
}

Test(http_server, evicts_the_stalest_connection_when_full) {
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){600, 600}), 0);
    serve(NULL, false);
    int stalest = test_connect(PORT);
    for (size_t i = 0; i < 260; i++) {
        test_connect(PORT);
    }
    cr_assert_leq(counter("connections"), 232);
    char byte;
    cr_assert_eq(recv(stalest, &byte, 1, 0), 0);
}

Test(http_server, serves_tls_under_the_fleets_authority) {
    serve("fleet", true);
    const char *command =
        test_format("curl -s --noproxy '*' -H 'Authorization: Bearer %s' https://%s:%d/echo",
                    test_token("fleet/token"), test_host(), PORT);
    cr_assert_str_eq(shell_ok("%s --cacert fleet/tls/ca.pem -d hello", command), "hello");
    ASSERT_CONTAINS(
        shell("head -c 3000000 /dev/zero | %s --cacert fleet/tls/ca.pem -X POST -T -", command).out,
        "too_large");
    cr_assert_eq(shell("%s -d hello", command).status, 60, "an unknown authority");
    cr_assert_eq(http_get(url("/open")).status, 0);
}

typedef struct {
    bool is_done;
    unsigned status;
    const char *text; /* the body, or the error */
    ErrorKind kind;
} Called;

static void note_result(void *context, const HttpResult *result) {
    const Error *error = result->error;
    *(Called *)context = (Called){true, result->status,
                                  test_format("%s", error ? error->message : result->body.data),
                                  error ? error->kind : ERROR_NONE};
}

static void free_client(void *client) {
    http_client_free(client);
}

static HttpClient *new_client(Loop *loop, const Credentials *credentials) {
    Error error;
    HttpClient *client = http_client_new(loop, credentials, &error);
    cr_assert(client, "%s", error.message);
    return test_own(client, free_client);
}

static Called call(Site *site, HttpClient *client, const char *id, const char *path,
                   uint64_t timeout_ms) {
    Member agent = {.http = test_address(PORT)};
    memcpy(agent.id, id, strlen(id));
    Called called = {0};
    HttpCall request = {.agent = &agent,
                        .method = "POST",
                        .path = path,
                        .body = slice_of("{}"),
                        .viewer = test_token("fleet/token"),
                        .timeout_ms = timeout_ms};
    http_client_call(client, &request, note_result, &called);
    RUN_UNTIL(site->loop, called.is_done);
    return called;
}

Test(http_server, the_client_reuses_connections_and_names_failures) {
    const Credentials *credentials = test_credentials("fleet", "a0", true);
    Site *site = new_site(credentials);
    HttpClient *client = new_client(site->loop, test_credentials("fleet", NULL, true));
    cr_assert_str_eq(call(site, client, "a0", "/echo", 60000).text, "{}");
    cr_assert_str_eq(call(site, client, "a0", "/echo", 60000).text, "{}");
    cr_assert_eq(http_server_counters(site->server).connections, 1);

    http_server_free(site->server);
    open_site(site, credentials);
    cr_assert_eq(call(site, client, "a0", "/echo", 60000).status, 200, "after a restart");
    ASSERT_CONTAINS(call(site, client, "a0", "/hold", 200).text, "no answer within 200 ms");
    Called full = call(site, client, "a0", "/full", 60000);
    cr_assert_eq(full.kind, ERROR_UNAVAILABLE);
    cr_assert_str_eq(full.text, "the log is full");
    cr_assert_eq(call(site, client, "a1", "/echo", 60000).kind, ERROR_UNAUTHORIZED, "not a1's");

    http_server_free(site->server);
    site->server = NULL;
    ASSERT_CONTAINS(call(site, client, "a0", "/echo", 60000).text, "connection refused");
}
