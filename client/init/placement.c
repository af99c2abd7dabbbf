#include "client/init/placement.h"

#include "client/init/document.h"
#include "client/init/subscription.h"
#include "proto/fleet/fleet.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_BASE_PORT = 7400, PORTS_PER_AGENT = 3 };

const Option PLACEMENT_OPTIONS[] = {
    {"hosts", 0, "HOSTS", "the machines that agents run on (default: all on this one's loopback)"},
    {"coordinator", 0, "HOST", "the coordinator's machine (default: the first of --hosts)"},
    {"mqtt", 0, "HOST:PORT", "a broker that agents take readings from, and give predictions to"},
    {"topic", 0, "FILTER", "with --mqtt: the readings' topics; {id} stands for each agent's id"},
    {"recent-rows", 0, "N", "let the dashboard show the last N readings of each agent (default 0)"},
    {"base-port", 0, "P", "the coordinator's port; each agent takes three above it (default 7400)"},
    {0},
};

bool placement_read(const Arguments *arguments, Placement *placement, Error *error) {
    placement->hosts = cli_list(arguments, "hosts");
    placement->base_port = DEFAULT_BASE_PORT;
    placement->coordinator_host = cli_text(arguments, "coordinator");
    if (placement->coordinator_host && placement->hosts.count == 0) {
        return error_set(error, ERROR_USAGE, "--coordinator needs --hosts");
    }
    if (!placement->coordinator_host) {
        placement->coordinator_host =
            placement->hosts.count ? placement->hosts.items[0] : "127.0.0.1";
    }
    for (size_t i = 0; i <= placement->hosts.count; i++) {
        bool is_agent = i < placement->hosts.count;
        if (!host_check(is_agent ? placement->hosts.items[i] : placement->coordinator_host,
                        error)) {
            error->kind = ERROR_USAGE;
            return error_prefix(error, is_agent ? "--hosts" : "--coordinator");
        }
    }
    placement->arguments = arguments;
    return subscription_read(arguments, &placement->broker, error) &&
           cli_count(arguments, "recent-rows", 0, UINT32_MAX, &placement->recent_rows, error) &&
           cli_count(arguments, "base-port", 1, UINT16_MAX, &placement->base_port, error);
}

static Address address_of(const char *host, uint64_t port) {
    Address address = {.port = (uint16_t)port};
    snprintf(address.host, sizeof address.host, "%s", host);
    return address;
}

/* Agents go round the hosts. Each host's first agent has the same ports, to keep firewalls simple.
 */
static bool place_members(const Placement *placement, Member *members, size_t count, Error *error) {
    const NameList *hosts = &placement->hosts;
    if (count < hosts->count) {
        return error_set(error, ERROR_USAGE, "--agents %zu is fewer than the %zu hosts", count,
                         hosts->count);
    }
    for (size_t i = 0; i < count; i++) {
        const char *host = hosts->count ? hosts->items[i % hosts->count] : "127.0.0.1";
        uint64_t port = placement->base_port + 1;
        for (size_t earlier = 0; earlier < i; earlier++) {
            port += strcmp(members[earlier].http.host, host) == 0 ? PORTS_PER_AGENT : 0;
        }
        if (port + PORTS_PER_AGENT - 1 > UINT16_MAX) {
            return error_set(error, ERROR_USAGE, "--base-port: %zu agents need ports beyond 65535",
                             count);
        }
        members[i].gossip = address_of(host, port);
        members[i].http = address_of(host, port + 1);
        members[i].feed = address_of(host, port + 2);
    }
    return true;
}

/* On its own machine a host's name often means loopback, and its address may be a router's. */
static void listen_everywhere(cJSON *entry, const char *host) {
    if (!host_is_loopback(host)) {
        cJSON_AddStringToObject(entry, "listen", strchr(host, ':') ? "::" : "0.0.0.0");
    }
}

static void open_to_network(cJSON *document, const Address *coordinator, const Member *members) {
    listen_everywhere(json_get(document, "coordinator"), coordinator->host);
    for (cJSON *entry = json_get(document, "agents")->child; entry; entry = entry->next) {
        listen_everywhere(entry, members++->http.host);
    }
    cJSON *security = cJSON_AddObjectToObject(document, "security");
    cJSON_AddStringToObject(security, "token_file", "secrets/token");
    cJSON_AddStringToObject(security, "read_token_file", "secrets/read-token");
    cJSON_AddStringToObject(security, "feed_token_file", "secrets/feed-token");
    cJSON_AddStringToObject(security, "tls_dir", "secrets/tls");
}

static cJSON *placed_document(const Plan *plan, const Placement *placement, const Member *members) {
    Address coordinator = address_of(placement->coordinator_host, placement->base_port);
    cJSON *document = plan_document(plan, &plan->spec, &coordinator, members);
    if (placement->hosts.count) {
        open_to_network(document, &coordinator, members);
    }
    if (placement->broker.port) {
        subscription_add(placement->arguments, &placement->broker, json_get(document, "agents"));
    }
    if (placement->recent_rows) {
        json_add_count(cJSON_AddObjectToObject(document, "dashboard"), "recent_rows",
                       placement->recent_rows);
    }
    return document;
}

cJSON *placement_tune(const Placement *placement, Plan *plan, const char *path, Error *error) {
    Member *members = plan_members(plan);
    bool ok = place_members(placement, members, plan->agent_count, error) &&
              plan_tune_on_files(plan, error);
    cJSON *document = ok ? placed_document(plan, placement, members) : NULL;
    free(members);
    Fleet *fleet = document ? fleet_from_json(document, path, error) : NULL;
    if (!fleet) {
        cJSON_Delete(document);
        return NULL;
    }
    fleet_free(fleet);
    return document;
}
