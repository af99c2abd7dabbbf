#include "daemon/coordinator/fleet_metrics.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/metrics.h"
#include "proto/base/version.h"

#include <string.h>

/* A gauge that shows one key of the status. */
typedef struct {
    const char *name;
    const char *key;
    const char *help;
} Gauge;

static const Gauge FLEET_GAUGES[] = {
    {"meshfit_fleet_converged", "converged", "1 if the fleet has converged."},
    {"meshfit_fleet_diverged", "diverged", "1 if an agent's estimate has blown up."},
    {"meshfit_fleet_disagreement", "disagreement", "Relative disagreement of predictions."},
    {"meshfit_fleet_rows", "rows", "Rows that the fleet has accepted."},
    {"meshfit_fleet_model_version", "version", "The newest version of the model."},
};

static const Gauge AGENT_GAUGES[] = {
    {"meshfit_fleet_agent_rows", "rows", "Rows that the agent has accepted."},
    {"meshfit_fleet_agent_rows_learned", "rows_learned", "Of those, the rows it has learned."},
    {"meshfit_fleet_agent_round", "round", "The agent's solves, steps or lockstep rounds."},
    {"meshfit_fleet_agent_rmse", "rmse", "The agent's running error, in the target's units."},
    {"meshfit_fleet_agent_log_loss", "log_loss", "The agent's running error, for classes."},
    {"meshfit_fleet_agent_drift", "drift", "1 if a sensor of the agent has changed."},
};

/* The same for all models. */
static const Gauge AGENT_TOPOLOGY = {"meshfit_fleet_agent_topology_version", "topology_version",
                                     "The topology that it runs."};

/* Ends a sample's labels. The default model has none, so its series outlast the coming of others.
 */
#define MODEL_LABEL(name) strcmp(name, DEFAULT_MODEL_NAME) != 0 ? "model" : NULL, name, NULL

static double value_of(const cJSON *object, const char *key) {
    const cJSON *value = json_get(object, key);
    return cJSON_IsBool(value) ? cJSON_IsTrue(value) : json_get_number(object, key);
}

static bool is_up(const cJSON *object) {
    return strcmp(json_get_text(object, "state"), "up") == 0;
}

static void print_for_agents(const Gauge *gauge, const cJSON *status, Buffer *out) {
    const char *model = json_get_text(status, "model");
    const cJSON *agents = json_get(status, "agents");
    const cJSON *agent = NULL;
    cJSON_ArrayForEach(agent, agents) {
        if (is_up(agent)) {
            metrics_sample(out, gauge->name, value_of(agent, gauge->key), "agent",
                           json_get_text(agent, "id"), MODEL_LABEL(model));
        }
    }
}

static void print_models(const cJSON *statuses, Buffer *out) {
    const cJSON *status = NULL;
    for (const Gauge *gauge = FLEET_GAUGES; gauge < FLEET_GAUGES + COUNT_OF(FLEET_GAUGES);
         gauge++) {
        metrics_family(out, gauge->name, METRIC_GAUGE, gauge->help);
        cJSON_ArrayForEach(status, statuses) {
            metrics_sample(out, gauge->name, value_of(status, gauge->key),
                           MODEL_LABEL(json_get_text(status, "model")));
        }
    }
    for (const Gauge *gauge = AGENT_GAUGES; gauge < AGENT_GAUGES + COUNT_OF(AGENT_GAUGES);
         gauge++) {
        metrics_family(out, gauge->name, METRIC_GAUGE, gauge->help);
        cJSON_ArrayForEach(status, statuses) {
            print_for_agents(gauge, status, out);
        }
    }
}

static void print_mesh(const cJSON *status, Buffer *out) {
    metrics_single(out, "meshfit_fleet_topology_version", METRIC_GAUGE,
                   "Version of the topology in force.", value_of(status, "topology_version"));
    const cJSON *agents = json_get(status, "agents");
    const cJSON *agent = NULL;
    metrics_family(out, "meshfit_fleet_agent_up", METRIC_GAUGE, "0 if down or refused.");
    cJSON_ArrayForEach(agent, agents) {
        metrics_sample(out, "meshfit_fleet_agent_up", is_up(agent), "agent",
                       json_get_text(agent, "id"), NULL);
    }
    metrics_family(out, AGENT_TOPOLOGY.name, METRIC_GAUGE, AGENT_TOPOLOGY.help);
    print_for_agents(&AGENT_TOPOLOGY, status, out);
    metrics_family(out, "meshfit_fleet_link_up", METRIC_GAUGE, "1 if the agent reaches the peer.");
    cJSON_ArrayForEach(agent, agents) {
        const cJSON *peers = json_get(agent, "peers");
        const cJSON *peer = NULL;
        cJSON_ArrayForEach(peer, peers) {
            metrics_sample(out, "meshfit_fleet_link_up", is_up(peer), "agent",
                           json_get_text(agent, "id"), "peer", json_get_text(peer, "id"), NULL);
        }
    }
}

static void print_incidents(const FleetView *view, Buffer *out) {
    const char *name = "meshfit_fleet_incident_start_time_seconds";
    metrics_family(out, name, METRIC_GAUGE, "When each incident that goes on began.");
    const char *model;
    for (size_t i = 0; (model = fleet_models_name(view, i)); i++) {
        cJSON *incidents = fleet_view_incidents(fleet_models_find(view, model, &(Error){0}));
        const cJSON *incident = NULL;
        cJSON_ArrayForEach(incident, incidents) {
            if (cJSON_IsNull(json_get(incident, "end"))) {
                metrics_sample(out, name, json_get_number(incident, "start"), "agent",
                               json_get_text(incident, "agent"), "series",
                               json_get_text(incident, "series"), "health",
                               json_get_text(incident, "health"), "column",
                               json_get_text(incident, "column"), MODEL_LABEL(model));
            }
        }
        cJSON_Delete(incidents);
    }
}

static void print_process(const Services *services, Buffer *out) {
    metrics_family(out, "meshfit_coordinator_info", METRIC_GAUGE, "The release, as a label.");
    metrics_sample(out, "meshfit_coordinator_info", 1, "version", MESHFIT_VERSION, NULL);
    PollerCounters polling = poller_counters(services->poller);
    metrics_single(out, "meshfit_coordinator_polls_total", METRIC_COUNTER,
                   "Requests for an agent's status.", (double)polling.polls);
    metrics_single(out, "meshfit_coordinator_failed_polls_total", METRIC_COUNTER,
                   "Of those, the ones that failed.", (double)polling.failed_polls);
    metrics_single(out, "meshfit_coordinator_poll_interval_seconds", METRIC_GAUGE,
                   "Between polls of one agent; it grows while nobody watches.",
                   (double)polling.interval_ms / 1000);
    HttpServerCounters serving = http_server_counters(services->server);
    metrics_single(out, "meshfit_coordinator_http_connections", METRIC_GAUGE,
                   "Open HTTP connections.", (double)serving.connections);
    metrics_family(out, "meshfit_coordinator_http_answers_total", METRIC_COUNTER,
                   "HTTP answers, by the class of their status.");
    for (size_t digit = 2; digit < COUNT_OF(serving.answers); digit++) {
        const char label[] = {(char)('0' + digit), 'x', 'x', '\0'};
        metrics_sample(out, "meshfit_coordinator_http_answers_total",
                       (double)serving.answers[digit], "class", label, NULL);
    }
}

void fleet_metrics_print(const Services *services, Buffer *out) {
    StatusQuery query = {.now_ms = clock_now().monotonic_ms,
                         .lag_ms = poller_lag_ms(services->poller)};
    cJSON *statuses = cJSON_CreateArray();
    for (size_t i = 0; (query.model = fleet_models_name(services->view, i)); i++) {
        cJSON_AddItemToArray(statuses, fleet_models_status(services->view, query, &(Error){0}));
    }
    print_models(statuses, out);
    metrics_single(out, "meshfit_fleet_spectral_gap", METRIC_GAUGE,
                   "Spectral gap of the weights in force.",
                   publisher_served(services->publisher)->spectral_gap);
    print_mesh(statuses->child, out);
    print_incidents(services->view, out);
    print_process(services, out);
    cJSON_Delete(statuses);
}
