#include "tests/support/test_fleet.h"

#include "proto/base/file.h"
#include "proto/base/random.h"

#include <arpa/inet.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { COORDINATOR_PORT = 7400 };

unsigned agent_gossip_port(size_t agent) {
    return COORDINATOR_PORT + 1 + 3 * (unsigned)agent;
}

unsigned agent_http_port(size_t agent) {
    return agent_gossip_port(agent) + 1;
}

unsigned agent_feed_port(size_t agent) {
    return agent_gossip_port(agent) + 2;
}

const char *agent_url(size_t agent, const char *path) {
    return test_format("http://%s:%u%s", test_host(), agent_http_port(agent), path);
}

const char *coordinator_url(const char *path) {
    return test_format("http://%s:%d%s", test_host(), COORDINATOR_PORT, path);
}

int port_connect(unsigned port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    inet_pton(AF_INET, test_host(), &address.sin_addr);
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert_geq(descriptor, 0);
    if (connect(descriptor, (struct sockaddr *)&address, sizeof address) != 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

bool port_is_open(unsigned port) {
    int descriptor = port_connect(port);
    return descriptor >= 0 && close(descriptor) == 0;
}

TestFleet test_fleet_new(size_t count, const char *overrides) {
    cr_assert_leq(count, TEST_FLEET_MAX_AGENTS);
    const char *host = test_host();
    cJSON *fleet = test_json(
        "{'version': 1,"
        " 'model': {'inputs': [{'name': 'x1'}, {'name': 'x2'}], 'targets': [{'name': 'y'}],"
        "           'features': {'kind': 'fourier', 'count': 16, 'seed': 1, 'lengthscale': 2,"
        "                        'linear': true}},"
        " 'learning': {'method': 'exact', 'penalty': {'kind': 'ridge', 'lambda': 0.001},"
        "              'guard': false, 'publish': false},"
        " 'topology': {'graph': 'ring', 'weights': 'metropolis'},"
        " 'coordinator': {'http': '%s:%d'}, 'agents': []}",
        host, COORDINATOR_PORT);
    for (size_t i = 0; i < count; i++) {
        cJSON *agent = test_json(
            "{'id': 'a%zu', 'gossip': '%s:%u', 'http': '%s:%u', 'feed': '%s:%u'}", i, host,
            agent_gossip_port(i), host, agent_http_port(i), host, agent_feed_port(i));
        cJSON_AddItemToArray(json_get(fleet, "agents"), cJSON_Duplicate(agent, true));
    }
    for (const cJSON *key = overrides ? test_json("%s", overrides)->child : NULL; key;
         key = key->next) {
        json_set(fleet, key->string, cJSON_Duplicate(key, true));
    }
    Error error;
    cr_assert(file_replace_json(test_path("fleet.json"), fleet, &error), "%s", error.message);
    return (TestFleet){.count = count};
}

static void await_port(Process *process, unsigned port) {
    WAIT_UNTIL(port_is_open(port) || !process_is_running(process));
    cr_assert(process_is_running(process), "a daemon did not start: %s", process_log(process));
}

static void spawn_agent(TestFleet *fleet, size_t agent) {
    fleet->agents[agent] = process_start("meshfitd agent -c fleet.json --id a%zu", agent);
}

void test_fleet_start_agent(TestFleet *fleet, size_t agent) {
    spawn_agent(fleet, agent);
    await_port(fleet->agents[agent], agent_http_port(agent));
}

void test_fleet_start_coordinator(TestFleet *fleet) {
    fleet->coordinator = process_start("meshfitd coordinator -c fleet.json");
    await_port(fleet->coordinator, COORDINATOR_PORT);
}

void test_fleet_start(TestFleet *fleet) {
    for (size_t i = 0; i < fleet->count; i++) {
        spawn_agent(fleet, i);
    }
    for (size_t i = 0; i < fleet->count; i++) {
        await_port(fleet->agents[i], agent_http_port(i));
    }
    test_fleet_start_coordinator(fleet);
}

void test_fleet_stop(TestFleet *fleet) {
    Process *running[TEST_FLEET_MAX_AGENTS + 1];
    size_t count = 0;
    for (size_t i = 0; i <= TEST_FLEET_MAX_AGENTS; i++) {
        Process *process = i < TEST_FLEET_MAX_AGENTS ? fleet->agents[i] : fleet->coordinator;
        if (process && process_is_running(process)) {
            kill(process_id(process), SIGTERM);
            running[count++] = process;
        }
    }
    for (size_t i = 0; i < count; i++) {
        Outcome outcome = process_wait(running[i]);
        cr_assert_eq(outcome.status, 0, "exit code %d after: %s", outcome.status, outcome.err);
    }
}

const char *test_rows(uint64_t seed, size_t count) {
    Random random = random_new(seed, 0);
    Buffer text = {0};
    buffer_append_text(&text, "x1,x2,y\n");
    for (size_t i = 0; i < count; i++) {
        double x1 = random_normal(&random);
        double x2 = random_normal(&random);
        double y = sin(x1) + x2 / 2 + 0.1 * random_normal(&random);
        buffer_printf(&text, "%.6f,%.6f,%.6f\n", x1, x2, y);
    }
    return test_own(text.data, free);
}
