#include "daemon/coordinator/coordinator.h"

#include "daemon/coordinator/routes.h"
#include "daemon/io/disk.h"
#include "daemon/io/log.h"
#include "proto/base/clock.h"
#include "proto/base/file.h"

#include <inttypes.h>
#include <string.h>

enum { SAMPLE_MS = 1000 };

typedef struct {
    const Fleet *fleet;
    DiskFile lock;
    Credentials *credentials;
    Loop *loop;
    HttpClient *client;
    Timer *sampler;
    Services services;
    cJSON *logged; /* the status at the last sample */
} Coordinator;

static void log_agent_changes(const cJSON *before, const cJSON *after) {
    const cJSON *old = before != NULL ? before->child : NULL;
    const cJSON *agent = NULL;
    cJSON_ArrayForEach(agent, after) {
        const char *id = json_get_text(agent, "id");
        const char *state = json_get_text(agent, "state");
        bool is_known = old != NULL && strcmp(json_get_text(old, "id"), id) == 0;
        if (strcmp(is_known ? json_get_text(old, "state") : "up", state) != 0) {
            bool is_up = strcmp(state, "up") == 0;
            log_write(is_up ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "%s is %s%s%s", id, state,
                      is_up ? "" : ": ", json_get_text(agent, "reason"));
        }
        old = old != NULL ? old->next : NULL;
    }
}

static void on_sample(void *context) {
    Coordinator *coordinator = context;
    Instant now = clock_now();
    StatusQuery query = {.now_ms = now.monotonic_ms,
                         .lag_ms = poller_lag_ms(coordinator->services.poller)};
    Error never;
    cJSON *status = fleet_models_status(coordinator->services.view, query, &never);
    history_add_others(coordinator->services.history, now.wall_s, status);
    history_add(coordinator->services.history, now.wall_s, status);
    log_agent_changes(json_get(coordinator->logged, "agents"), json_get(status, "agents"));
    bool converged = cJSON_IsTrue(json_get(status, "converged"));
    if (converged != cJSON_IsTrue(json_get(coordinator->logged, "converged"))) {
        log_info("%s%s",
                 converged ? "converged" : "not converged: ", json_get_text(status, "reason"));
    }
    if (cJSON_IsTrue(json_get(status, "needs_exchanges"))) {
        poller_ask_for_exchanges(coordinator->services.poller);
    }
    cJSON_Delete(coordinator->logged);
    coordinator->logged = status;
}

static void on_stop_signal(void *context) {
    Coordinator *coordinator = context;
    publisher_stop(coordinator->services.publisher);
    loop_stop(coordinator->loop);
}

static bool open_resources(Coordinator *coordinator, const Fleet *fleet, const char *folder,
                           Error *error) {
    if (fleet->coordinator.port == 0) {
        return error_set(error, ERROR_INVALID, "%s has no coordinator.http to listen on",
                         fleet->path);
    }
    coordinator->credentials = credentials_load(fleet, NULL, error);
    if (coordinator->credentials == NULL ||
        !credentials_allow_listening(coordinator->credentials, PORT_HTTP, &fleet->coordinator,
                                     fleet->coordinator_listen, error) ||
        !file_make_private_folder(folder, error) ||
        !disk_lock_folder(&coordinator->lock, folder, error)) {
        return false;
    }
    coordinator->loop = loop_new(error);
    if (coordinator->loop == NULL) {
        return false;
    }
    loop_on_stop_signal(coordinator->loop, on_stop_signal, coordinator);
    coordinator->client = http_client_new(coordinator->loop, coordinator->credentials, error);
    return coordinator->client != NULL;
}

static bool start_services(Coordinator *coordinator, const Fleet *fleet, const char *folder,
                           Error *error) {
    Topology *topology = served_topology_load(folder, fleet, error);
    if (topology == NULL) {
        return false;
    }
    Services *services = &coordinator->services;
    services->client = coordinator->client;
    services->history = history_new();
    services->view = fleet_view_new(fleet, topology);
    services->poller = poller_new(coordinator->loop, coordinator->client, services->view, topology,
                                  fleet->gossip.report_ms);
    services->watchers = watchers_new(coordinator->loop, services->poller, services);
    PublisherConfig publishing = {.loop = coordinator->loop,
                                  .client = coordinator->client,
                                  .poller = services->poller,
                                  .view = services->view,
                                  .folder = folder,
                                  .step_context = step_context_of(fleet)};
    services->publisher = publisher_new(&publishing, topology);
    topology_release(topology);
    coordinator->sampler = timer_new(coordinator->loop, on_sample, coordinator);
    timer_start(coordinator->sampler, SAMPLE_MS / 4, SAMPLE_MS);
    HttpServerConfig serving = {.address = fleet->coordinator,
                                .listen = fleet->coordinator_listen,
                                .credentials = coordinator->credentials,
                                .routes = COORDINATOR_ROUTES,
                                .context = services};
    services->server = http_server_new(coordinator->loop, &serving, error);
    return services->server != NULL;
}

static void close_all(Coordinator *coordinator) {
    Services *services = &coordinator->services;
    watchers_free(services->watchers);
    if (services->server != NULL) {
        http_server_free(services->server);
    }
    if (coordinator->client != NULL) {
        http_client_free(coordinator->client);
    }
    publisher_free(services->publisher);
    poller_free(services->poller);
    fleet_view_free(services->view);
    history_free(services->history);
    timer_free(coordinator->sampler);
    if (coordinator->loop != NULL) {
        loop_free(coordinator->loop);
    }
    if (coordinator->credentials != NULL) {
        credentials_free(coordinator->credentials);
    }
    disk_close(&coordinator->lock);
    cJSON_Delete(coordinator->logged);
}

bool coordinator_run(const Fleet *fleet, const char *state_folder, Error *error) {
    Coordinator coordinator = {.fleet = fleet};
    bool started = open_resources(&coordinator, fleet, state_folder, error) &&
                   start_services(&coordinator, fleet, state_folder, error);
    if (started) {
        const Topology *topology = publisher_served(coordinator.services.publisher)->topology;
        char address[ADDRESS_TEXT_SIZE];
        log_info("serving %s://%s/ for %zu agents on topology %" PRIu64,
                 security_scheme(fleet, NULL, &fleet->coordinator),
                 address_text(&fleet->coordinator, address), topology->count, topology->version);
        loop_run(coordinator.loop);
        loop_finish_work(coordinator.loop);
        log_info("stopped");
    }
    close_all(&coordinator);
    return started;
}
