/* Home Assistant's MQTT discovery. Each model, and each of its series, is a device there, whose
 * entities read the predictions' own messages. */
#pragma once

#include "daemon/io/mqtt/mqtt.h"
#include "proto/model/writer.h"

enum { DISCOVERY_MAX_DEVICES = 256 };

typedef struct {
    MqttClient *client;
    const char *prefix; /* NULL turns it off */
    uint64_t sessions;  /* that the broker had begun when `announced` was empty */
    uint64_t announced[DISCOVERY_MAX_DEVICES];
    size_t count;
} Discovery;

typedef struct {
    const char *name; /* NULL for the default model */
    const ModelSpec *spec;
    const PredictOptions *options;
    const char *topic;
} DiscoveryModel;

/* Announces what is new: the model, or the series that these lines of its predictions name. */
void discovery_announce(Discovery *discovery, const DiscoveryModel *model, Slice lines);
