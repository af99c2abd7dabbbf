/* An MQTT client's part of an agent's status and metrics. */
#pragma once

#include "daemon/io/mqtt/mqtt.h"

/* Adds members to `json`, and a sentence to `warnings` for each fault that lasts. */
void mqtt_report_status(const MqttClient *client, cJSON *json, cJSON *warnings);
void mqtt_report_metrics(const MqttClient *client, Buffer *out);
