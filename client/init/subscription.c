#include "client/init/subscription.h"

#include "client/common/console.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/fleet/mqtt_config.h"

#include <ctype.h>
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

/* The broker gives each of its messages to just one subscriber. */
static bool is_divided(const char *filter) {
    return scan_starts(slice_of(filter), "$share/");
}

static void advise(const Arguments *arguments, const Address *broker, NameList filters,
                   const cJSON *agents) {
    bool is_local = host_is_loopback(broker->host);
    bool is_shared = cJSON_GetArraySize(agents) > 1 && !(is_local && cli_has(arguments, "hosts"));
    for (size_t i = 0; is_shared && i < filters.count; i++) {
        if (!strstr(filters.items[i], ID_MARK) && !is_divided(filters.items[i])) {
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

/* With `to` wherever `from` stands as a word. */
static cJSON *text_for(const char *text, const char *from, const char *to) {
    Buffer pattern = {0};
    size_t size = strlen(from);
    for (const char *at = text; *at;) {
        bool is_id = strncmp(at, from, size) == 0 && !isalnum((unsigned char)at[size]) &&
                     (at == text || !isalnum((unsigned char)at[-1]));
        buffer_append(&pattern, is_id ? ID_MARK : at, is_id ? strlen(ID_MARK) : 1);
        at += is_id ? size : 1;
    }
    cJSON *json = topic_for(buffer_slice(&pattern).data, to);
    buffer_free(&pattern);
    return json;
}

/* The `mqtt` of `model`, as `agent` would have it. */
static cJSON *entry_for(const cJSON *model, const cJSON *agent) {
    static const char *const OWN_KEYS[] = {"publish",       "client_id", "username",
                                           "password_file", "cert_file", "key_file"};
    const char *from = json_get_text(model, "id");
    const char *to = json_get_text(agent, "id");
    cJSON *entry = cJSON_Duplicate(json_get(model, "mqtt"), true);
    for (size_t i = 0; i < COUNT_OF(OWN_KEYS); i++) {
        const char *text = cJSON_GetStringValue(json_get(entry, OWN_KEYS[i]));
        if (text) {
            json_set(entry, OWN_KEYS[i], text_for(text, from, to));
        }
    }
    cJSON *topics = cJSON_CreateArray();
    const cJSON *topic = NULL;
    cJSON_ArrayForEach(topic, json_get(entry, "topics")) {
        cJSON_AddItemToArray(topics, text_for(topic->valuestring, from, to));
    }
    if (topics->child) {
        json_set(entry, "topics", topics);
    } else {
        cJSON_Delete(topics);
    }
    return entry;
}

static bool is_pattern(const cJSON *model, const cJSON *agents) {
    bool fits = true;
    for (const cJSON *agent = agents->child; fits && agent; agent = agent->next) {
        cJSON *entry = json_get(agent, "mqtt") ? entry_for(model, agent) : NULL;
        fits = !entry || cJSON_Compare(entry, json_get(agent, "mqtt"), true);
        cJSON_Delete(entry);
    }
    return fits;
}

static bool shares_rows(const cJSON *entry, const cJSON *other) {
    bool shares = false;
    const cJSON *twin = cJSON_GetArrayItem(json_get(other, "topics"), 0);
    const cJSON *topic = NULL;
    cJSON_ArrayForEach(topic, json_get(entry, "topics")) {
        shares |= cJSON_Compare(topic, twin, true) && !is_divided(topic->valuestring);
        twin = twin->next;
    }
    return shares;
}

void subscription_extend(cJSON *agents) {
    cJSON *newcomer = cJSON_GetArrayItem(agents, cJSON_GetArraySize(agents) - 1);
    const char *id = json_get_text(newcomer, "id");
    bool has_broker = false;
    for (const cJSON *model = agents->child; model != newcomer; model = model->next) {
        has_broker |= json_get(model, "mqtt") != NULL;
        if (!json_get(model, "mqtt") || !is_pattern(model, agents)) {
            continue;
        }
        cJSON *entry = entry_for(model, newcomer);
        if (!shares_rows(entry, json_get(model, "mqtt"))) {
            cJSON_DeleteItemFromObjectCaseSensitive(entry, "client_id");
            cJSON_AddItemToObject(newcomer, "mqtt", entry);
            console_note("%s uses the broker as the others do, under its own id.", id);
            return;
        }
        cJSON_Delete(entry);
    }
    if (has_broker) {
        console_note("%s has no `mqtt` entry, since the others' do not show which topics are its "
                     "own. Write one if its readings come from a broker.",
                     id);
    }
}
