/* An agent's MQTT subscription: messages become rows, and predictions become messages. */
#pragma once

#include "daemon/io/mqtt/session.h"
#include "daemon/node/ingest/ingest.h"

/* Borrows `config`, which must name a broker, and `ingest`. */
NodeMqtt *node_mqtt_new(Loop *loop, const MqttConfig *config, const MqttOwner *owner,
                        Ingest *ingest, Error *error);

/* These take NULL too. */

/* Publishes news of incidents. Call after each change. */
void node_mqtt_poll(NodeMqtt *mqtt);
/* Takes no more messages. Call it before loop_finish_work(), and free afterwards. */
void node_mqtt_stop(NodeMqtt *mqtt);
void node_mqtt_free(NodeMqtt *mqtt);
/* Adds `mqtt` to the status, and a sentence to `warnings` for each fault that lasts. */
void node_mqtt_status(const NodeMqtt *mqtt, cJSON *parent, cJSON *warnings);
void node_mqtt_metrics(const NodeMqtt *mqtt, Buffer *out);
