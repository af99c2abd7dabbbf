/* `agents[].mqtt` of the fleet file. */
#pragma once

#include "proto/fleet/member.h"

typedef enum { MQTT_VERSION_AUTO, MQTT_VERSION_5, MQTT_VERSION_311 } MqttVersion;

extern const char *const MQTT_VERSION_NAMES[];

enum { MQTT_TLS_PORT = 8883 };

/* Under which `meshfit init` has agents publish. */
#define MQTT_TOPIC_ROOT "meshfit/"
/* A named model's predictions go to `publish`, this, and its name. */
#define MQTT_MODEL_LEVEL "/model/"
/* A model's incidents go to the topic of its predictions, and this. */
#define MQTT_INCIDENT_LEVEL "/incidents"

/* Which rows are answered at the broker, and how. */
typedef struct {
    bool is_line_protocol;
    bool answers_all; /* also rows that have their targets */
    double level;     /* 0 for no intervals */
    char *measurement;
} MqttOutput;

/* Strings are NULL when absent, and paths are resolved. */
typedef struct {
    Address broker; /* port 0 when the agent has no broker */
    char **topics;
    size_t topic_count;
    int qos;
    MqttVersion version;
    char *client_id;
    char *username;
    char *password_file;
    bool tls;
    char *ca_file;
    char *cert_file;
    char *key_file;
    char *publish;   /* the topic that predictions go to */
    char *discovery; /* the prefix of Home Assistant's topics; NULL for no discovery */
    char **keep;     /* columns echoed beside predictions */
    size_t keep_count;
    MqttOutput output;
} MqttConfig;
