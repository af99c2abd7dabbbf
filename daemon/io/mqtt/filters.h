/* The topic filters of a subscription, such that each message is taken once. A broker may send a
 * copy for each filter that matches, and goes on with filters of earlier connections. */
#pragma once

#include "daemon/io/mqtt/session.h"

#include <mosquitto.h>

typedef struct {
    char **items;  /* the configured ones that no other covers */
    uint32_t *ids; /* with which an MQTT 5 broker marks each copy */
    size_t count;
    bool has_seen_id; /* in this connection */
} MqttFilters;

MqttFilters mqtt_filters_new(const MqttConfig *config, const MqttSession *session);
void mqtt_filters_free(MqttFilters *filters);

/* Each returns libmosquitto's result. Ends the session's subscriptions that are not among these. */
int mqtt_filters_drop_others(const MqttFilters *filters, const MqttSession *session,
                             struct mosquitto *handle);
/* The broker answers for each filter in turn. */
int mqtt_filters_subscribe(MqttFilters *filters, struct mosquitto *handle, int qos, bool with_ids);

/* False for a topic that no filter matches, and for a copy other than the first filter's. */
bool mqtt_filters_take(MqttFilters *filters, const char *topic,
                       const mosquitto_property *properties);
/* Whether an agent wrote that topic, so that it holds no reading. Another agent's predictions are
 * read only by a filter that names them. */
bool mqtt_is_output(const MqttConfig *config, const char *topic);
