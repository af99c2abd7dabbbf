#include "client/deploy/bundle.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define STATE_FOLDER "/var/lib/meshfit"

enum { SLUG_BYTES = 20 };

/* A service's name is a DNS label. An id that is not one already gets a hash, to stay distinct. */
static void name_service(const char *id, char name[SERVICE_NAME_SIZE]) {
    char slug[SLUG_BYTES + 1] = "";
    size_t length = 0;
    for (const unsigned char *at = (const unsigned char *)id; *at && length < SLUG_BYTES; at++) {
        if (isalnum(*at) || (*at == '-' && at[1])) {
            slug[length++] = (char)tolower(*at);
        }
    }
    if (strcmp(slug, id) == 0) {
        snprintf(name, SERVICE_NAME_SIZE, "agent-%s", slug);
    } else {
        snprintf(name, SERVICE_NAME_SIZE, "agent-%s-%08x", slug, (unsigned)wire_hash(slice_of(id)));
    }
}

/* All daemons are on loopback or none, so the first speaks for all. Swarm publishes even a local
 * fleet's ports beyond it. */
bool deployment_has_tls(const Deployment *deployment, PortKind kind) {
    const Member *first = &deployment->fleet->members[0];
    const Address *address =
        deployment->platform == PLATFORM_SWARM ? &(Address){.host = "0.0.0.0"} : &first->http;
    return security_uses_tls(deployment->fleet, first->id, kind, address);
}

size_t daemon_count(const Fleet *fleet) {
    return fleet->agent_count + (fleet->coordinator.port != 0);
}

Daemon daemon_at(const Fleet *fleet, size_t index) {
    if (index == fleet->agent_count) {
        return (Daemon){.http = &fleet->coordinator, .service = "coordinator"};
    }
    const Member *member = &fleet->members[index];
    Daemon daemon = {
        member->id, &member->http, &member->gossip, &member->feed, &fleet->agents[index].mqtt, ""};
    name_service(member->id, daemon.service);
    return daemon;
}

PRINTF_LIKE(2, 3) static void append(cJSON *list, const char *format, ...) {
    char text[2 * ADDRESS_TEXT_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    cJSON_AddItemToArray(list, cJSON_CreateString(text));
}

static cJSON *add_list(cJSON *object, const char *key, const char *const *words) {
    cJSON *list = cJSON_AddArrayToObject(object, key);
    for (; *words; words++) {
        append(list, "%s", *words);
    }
    return list;
}

#define ADD_LIST(object, key, ...) add_list(object, key, (const char *const[]){__VA_ARGS__, NULL})

static void add_command(cJSON *service, const Daemon *daemon) {
    static const char FLEET[] = BUNDLE_SECRETS "/fleet.json";
    cJSON *command = ADD_LIST(service, "command", "meshfitd", daemon->id ? "agent" : "coordinator",
                              "-c", FLEET, "--state", STATE_FOLDER);
    if (daemon->id) {
        append(command, "--id");
        append(command, "%s", daemon->id);
    }
}

static void add_port(cJSON *ports, const Deployment *deployment, const Address *address) {
    char text[ADDRESS_TEXT_SIZE];
    if (!address || address->port == 0) {
        return;
    }
    if (deployment->platform == PLATFORM_SWARM) {
        cJSON *port = json_append_object(ports);
        json_add_count(port, "target", address->port);
        json_add_count(port, "published", address->port);
        cJSON_AddStringToObject(port, "mode", "host");
    } else if (!deployment->is_local) {
        append(ports, "%u:%u", address->port, address->port);
    } else if (isalpha((unsigned char)address->host[0])) {
        append(ports, "127.0.0.1:%u:%u", address->port, address->port);
    } else {
        append(ports, "%s:%u", address_text(address, text), address->port);
    }
}

/* By address, since Swarm resolves a service's name only once it is healthy. */
static void add_health_check(cJSON *service, const Deployment *deployment, const Daemon *daemon) {
    bool https = deployment_has_tls(deployment, PORT_HTTP);
    cJSON *check = cJSON_AddObjectToObject(service, "healthcheck");
    cJSON *test = ADD_LIST(check, "test", "CMD", "meshfit", "ping", "--url");
    append(test, "%s://127.0.0.1:%u", https ? "https" : "http", daemon->http->port);
    if (https) {
        append(test, "--ca-file");
        append(test, BUNDLE_SECRETS "/ca.pem");
    }
    cJSON_AddStringToObject(check, "interval", "5s");
    cJSON_AddStringToObject(check, "timeout", "5s");
    json_add_count(check, "retries", 6);
    cJSON_AddStringToObject(check, "start_period", "5m");
}

static void add_deploy(cJSON *service, const Deployment *deployment, const Daemon *daemon) {
    cJSON *deploy = cJSON_AddObjectToObject(service, "deploy");
    cJSON *limits = cJSON_AddObjectToObject(cJSON_AddObjectToObject(deploy, "resources"), "limits");
    char text[NUMBER_TEXT_SIZE];
    cJSON_AddStringToObject(limits, "cpus", number_text(deployment->cpus, text));
    snprintf(text, sizeof text, "%" PRIu64 "M", deployment->memory_mib);
    cJSON_AddStringToObject(limits, "memory", text);
    if (deployment->platform != PLATFORM_SWARM) {
        return;
    }
    /* A daemon must stay on the node that holds its volume. */
    cJSON *placement = cJSON_AddObjectToObject(deploy, "placement");
    append(cJSON_AddArrayToObject(placement, "constraints"), "node.labels.meshfit.host == %s",
           deployment->is_local ? "localhost" : daemon->http->host);
    cJSON_AddStringToObject(deploy, "endpoint_mode", "dnsrr");
}

cJSON *service_describe(const Deployment *deployment, const Daemon *daemon) {
    cJSON *service = cJSON_CreateObject();
    cJSON_AddStringToObject(service, "image", deployment->image);
    add_command(service, daemon);
    append(cJSON_AddArrayToObject(service, "volumes"), "%s:" STATE_FOLDER, daemon->service);
    cJSON *ports = cJSON_AddArrayToObject(service, "ports");
    add_port(ports, deployment, deployment->is_local ? NULL : daemon->gossip);
    add_port(ports, deployment, daemon->http);
    add_port(ports, deployment, daemon->feed);
    add_health_check(service, deployment, daemon);
    add_deploy(service, deployment, daemon);
    cJSON_AddTrueToObject(service, "read_only");
    ADD_LIST(service, "cap_drop", "ALL");
    cJSON_AddStringToObject(service, "stop_grace_period", "30s");
    if (deployment->platform == PLATFORM_COMPOSE) {
        cJSON_AddStringToObject(service, "restart", "unless-stopped");
        ADD_LIST(service, "security_opt", "no-new-privileges:true");
    }
    /* The name of a stopped container is no outside resolver's business, and asking one is slow. */
    if (deployment->is_local && !(daemon->mqtt && daemon->mqtt->broker.port != 0)) {
        ADD_LIST(service, "dns", "127.0.0.1");
    }
    return service;
}
