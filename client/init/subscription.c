#include "client/init/subscription.h"

#include "client/common/console.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/fleet/mqtt_config.h"

#include <stdlib.h>

static const char ID_MARK[] = "{id}";

bool subscription_read(const Arguments *arguments, Address *broker, Error *error) {
    const char *address = cli_text(arguments, "mqtt");
    if (!address != !cli_has(arguments, "topic")) {
        return error_set(error, ERROR_USAGE, "--mqtt and --topic go together");
    }
    if (address && !address_parse(address, broker, error)) {
        error->kind = ERROR_USAGE;
        return error_prefix(error, "--mqtt");
    }
    return true;
}

/* An id that holds a wildcard must not widen the filter. */
static cJSON *topic_for(const char *pattern, const char *id) {
    Buffer topic = {0};
    for (const char *mark; (mark = strstr(pattern, ID_MARK)); pattern = mark + strlen(ID_MARK)) {
        buffer_append(&topic, pattern, (size_t)(mark - pattern));
        for (const char *at = id; *at; at++) {
            buffer_append(&topic, strchr("+#", *at) ? "_" : at, 1);
        }
    }
    buffer_append_text(&topic, pattern);
    cJSON *json = cJSON_CreateString(buffer_slice(&topic).data);
    buffer_free(&topic);
    return json;
}

static void advise(const Arguments *arguments, const Address *broker, NameList filters,
                   const cJSON *agents) {
    bool is_local = host_is_loopback(broker->host);
    bool is_shared = cJSON_GetArraySize(agents) > 1 && !(is_local && cli_has(arguments, "hosts"));
    for (size_t i = 0; is_shared && i < filters.count; i++) {
        if (!strstr(filters.items[i], ID_MARK) &&
            !scan_starts(slice_of(filters.items[i]), "$share/")) {
            console_note("Every agent will read all of %s, and the fleet count each row once for "
                         "each. Put %s in the filter, or use --agents 1.",
                         filters.items[i], ID_MARK);
        }
    }
    if (!is_local && broker->port != MQTT_TLS_PORT) {
        console_note("Messages to and from %s will not be encrypted; on port %d they would be.",
                     broker->host, MQTT_TLS_PORT);
    }
}

void subscription_add(const Arguments *arguments, const Address *broker, cJSON *agents) {
    NameList filters = cli_list(arguments, "topic");
    char address[ADDRESS_TEXT_SIZE];
    for (cJSON *agent = agents->child; agent; agent = agent->next) {
        const char *id = json_get_text(agent, "id");
        cJSON *mqtt = cJSON_AddObjectToObject(agent, "mqtt");
        cJSON_AddStringToObject(mqtt, "broker", address_text(broker, address));
        cJSON *topics = cJSON_AddArrayToObject(mqtt, "topics");
        for (size_t i = 0; i < filters.count; i++) {
            cJSON_AddItemToArray(topics, topic_for(filters.items[i], id));
        }
        cJSON_AddItemToObject(mqtt, "publish", topic_for(MQTT_TOPIC_ROOT "{id}", id));
        cJSON_AddObjectToObject(mqtt, "output");
    }
    advise(arguments, broker, filters, agents);
    name_list_free(&filters);
}
