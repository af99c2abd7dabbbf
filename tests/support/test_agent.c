#include "tests/support/test_agent.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

bool a0_start_as(TestFleet *fleet, const char *command) {
    Process *process = fleet->agents[0] = process_start("%s", command);
    WAIT_UNTIL(port_is_open(agent_http_port(0)) || !process_is_running(process));
    return process_is_running(process);
}

void a0_crash(TestFleet *fleet) {
    process_stop(fleet->agents[0], SIGKILL);
    test_fleet_start_agent(fleet, 0);
}

cJSON *a0_status(void) {
    Answer answer = http_get(agent_url(0, "/v1/status"));
    cr_assert_eq(answer.status, 200, "%s", answer.body);
    return answer.json;
}

uint64_t a0_rows(void) {
    return json_get_count(a0_status(), "rows");
}

Answer a0_post(const char *path, const char *key, const char *body) {
    const char *header = key ? test_format("Idempotency-Key: %s", key) : NULL;
    return http("POST", agent_url(0, path), header, body);
}

void a0_feed(const char *rows) {
    Answer answer = a0_post("/v1/rows", NULL, rows);
    cr_assert_eq(answer.status, 200, "%s", answer.body);
    cr_assert_eq(json_get_count(answer.json, "rejected"), 0, "%s", answer.body);
}

cJSON *a0_model(uint64_t rows) {
    cJSON *model = NULL;
    WAIT_UNTIL(json_get_count(model = http_get(agent_url(0, "/v1/model")).json, "rows") == rows);
    return model;
}

cJSON *fit_model(const char *fleet_file, const char *files) {
    shell_ok("meshfit fit -c %s %s -o fit.json", fleet_file, files);
    return test_parse_json(test_read("fit.json"));
}

void a0_assert_model(const cJSON *expected) {
    const cJSON *model = a0_model(json_get_count(expected, "rows"));
    cr_assert_eq(json_get_hash(model, "fingerprint"), json_get_hash(expected, "fingerprint"));
    const cJSON *got = json_get(model, "coefficients")->child->child;
    for (const cJSON *want = json_get(expected, "coefficients")->child->child; want;
         want = want->next, got = got->next) {
        cr_assert_lt(fabs(got->valuedouble - want->valuedouble), 1e-6, "%.12g is not %.12g",
                     got->valuedouble, want->valuedouble);
    }
}

const char *a0_state_digest(void) {
    return shell_ok("find " A0_STATE " -type f -exec cksum {} + | sort");
}

void socket_send_text(int descriptor, const char *text) {
    size_t size = strlen(text);
    cr_assert_eq(send(descriptor, text, size, MSG_NOSIGNAL), (ssize_t)size);
}

const char *socket_read_line(int descriptor) {
    Buffer line = {0};
    buffer_append_text(&line, "");
    for (char byte = 0; recv(descriptor, &byte, 1, 0) == 1 && byte != '\n';) {
        buffer_append(&line, &byte, 1);
    }
    return test_own(line.data, free);
}

cJSON *a0_stream(const char *text) {
    int descriptor = port_connect(agent_feed_port(0));
    socket_send_text(descriptor, text);
    shutdown(descriptor, SHUT_WR);
    cJSON *answer = test_parse_json(socket_read_line(descriptor));
    cr_assert_str_eq(socket_read_line(descriptor), "");
    close(descriptor);
    return answer;
}
