#include "daemon/io/mqtt/filters.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/base/wire.h"

#include <mqtt_protocol.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ID = (1 << 28) - 1 };

/* Whether `wide` matches every topic that `narrow` does. A topic is a filter too. */
static bool covers(const char *wide, const char *narrow) {
    if (*narrow == '$' && *wide != '$') {
        return false;
    }
    while (*wide != '#') {
        size_t wide_size = strcspn(wide, "/");
        size_t narrow_size = strcspn(narrow, "/");
        if (*wide == '+' ? *narrow == '#'
                         : !slice_equal((Slice){wide, wide_size}, (Slice){narrow, narrow_size})) {
            return false;
        }
        wide += wide_size;
        narrow += narrow_size;
        if (!*wide || !*narrow) {
            return !*narrow && (!*wide || strcmp(wide, "/#") == 0);
        }
        wide++;
        narrow++;
    }
    return true;
}

/* Messages of a shared subscription come under their own topics. */
static const char *without_sharing(const char *filter) {
    if (strncmp(filter, "$queue/", strlen("$queue/")) == 0) {
        return filter + strlen("$queue/");
    }
    bool is_shared = strncmp(filter, "$share/", strlen("$share/")) == 0;
    const char *group_end = is_shared ? strchr(filter + strlen("$share/"), '/') : NULL;
    return group_end ? group_end + 1 : filter;
}

static bool is_needed(const MqttConfig *config, const char *filter) {
    bool is_configured = false;
    for (size_t i = 0; i < config->topic_count; i++) {
        bool is_same = strcmp(config->topics[i], filter) == 0;
        if (!is_same && covers(config->topics[i], filter) && !covers(filter, config->topics[i])) {
            return false;
        }
        is_configured |= is_same;
    }
    return is_configured;
}

/* The oldest come first, and ids go by the text, so waiting messages outlast a change of topics. */
MqttFilters mqtt_filters_new(const MqttConfig *config, const MqttSession *session) {
    MqttFilters filters = {.items = mem_alloc(config->topic_count, sizeof *filters.items),
                           .ids = mem_alloc(config->topic_count, sizeof *filters.ids)};
    for (size_t i = 0; i < session->filter_count; i++) {
        const char *filter = session->filters[i];
        if (is_needed(config, filter)) {
            filters.ids[filters.count] = (uint32_t)(wire_hash(slice_of(filter)) % MAX_ID) + 1;
            filters.items[filters.count++] = mem_strdup(filter);
        }
    }
    return filters;
}

void mqtt_filters_free(MqttFilters *filters) {
    mem_free_strings(filters->items, filters->count);
    free(filters->ids);
}

int mqtt_filters_drop_others(const MqttFilters *filters, const MqttSession *session,
                             struct mosquitto *handle) {
    int result = MOSQ_ERR_SUCCESS;
    for (size_t i = 0; result == MOSQ_ERR_SUCCESS && i < session->filter_count; i++) {
        size_t own = 0;
        while (own < filters->count && strcmp(filters->items[own], session->filters[i]) != 0) {
            own++;
        }
        if (own == filters->count) {
            result = mosquitto_unsubscribe(handle, NULL, session->filters[i]);
        }
    }
    return result;
}

int mqtt_filters_subscribe(MqttFilters *filters, struct mosquitto *handle, int qos, bool with_ids) {
    filters->has_seen_id = false;
    int result = MOSQ_ERR_SUCCESS;
    for (size_t i = 0; result == MOSQ_ERR_SUCCESS && i < filters->count; i++) {
        mosquitto_property *properties = NULL;
        if (with_ids) {
            mosquitto_property_add_varint(&properties, MQTT_PROP_SUBSCRIPTION_IDENTIFIER,
                                          filters->ids[i]);
        }
        result = mosquitto_subscribe_v5(handle, NULL, filters->items[i], qos, 0, properties);
        mosquitto_property_free_all(&properties);
    }
    return result;
}

static bool has_id(const mosquitto_property *properties, uint32_t wanted) {
    uint32_t id = 0;
    for (bool skips = false; (properties = mosquitto_property_read_varint(
                                  properties, MQTT_PROP_SUBSCRIPTION_IDENTIFIER, &id, skips));
         skips = true) {
        if (id == wanted) {
            return true;
        }
    }
    return false;
}

bool mqtt_filters_take(MqttFilters *filters, const char *topic,
                       const mosquitto_property *properties) {
    bool is_matched = false;
    for (size_t i = 0; i < filters->count; i++) {
        if (covers(without_sharing(filters->items[i]), topic)) {
            if (has_id(properties, filters->ids[i])) {
                filters->has_seen_id = true;
                return !is_matched;
            }
            is_matched = true;
        }
    }
    /* A copy for none of these filters either waited from before they were made, or, once marked
     * ones have come, is the double of one. */
    return is_matched && !filters->has_seen_id;
}

bool mqtt_is_output(const MqttConfig *config, const char *topic) {
    Slice rest = slice_of(topic);
    if (config->publish && scan_take(&rest, config->publish) &&
        (rest.size == 0 || scan_starts(rest, MQTT_MODEL_LEVEL) ||
         slice_equal(rest, slice_of(MQTT_INCIDENT_LEVEL)))) {
        return true;
    }
    if (strstr(topic, "sensor/meshfit_") && strcmp(strrchr(topic, '/'), "/config") == 0) {
        return true;
    }
    bool is_output = scan_starts(slice_of(topic), MQTT_TOPIC_ROOT);
    for (size_t i = 0; is_output && i < config->topic_count; i++) {
        is_output = !strstr(config->topics[i], MQTT_TOPIC_ROOT);
    }
    return is_output;
}
