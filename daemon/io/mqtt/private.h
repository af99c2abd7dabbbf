/* Shared by the files of the MQTT client: mqtt.c keeps a connection, and packets.c acts on what
 * the broker says over it. */
#pragma once

#include "daemon/io/loop_private.h"
#include "daemon/io/mqtt/delay.h"
#include "daemon/io/mqtt/dial.h"
#include "daemon/io/mqtt/filters.h"
#include "daemon/io/mqtt/mqtt.h"

/* Each connection has a new handle, so no acknowledgement crosses into the next. */
typedef struct {
    struct mosquitto *handle;
    Watch *watch;
    bool is_answered;
    bool is_accepted;
    bool is_resumed;      /* the broker still had our session */
    size_t granted_count; /* of the filters */
    bool is_subscribed;
    uint64_t subscribed_ms;
    int probe_id; /* see delay.h */
    int qos;      /* the highest that both sides allow */
} MqttConnection;

struct MqttClient {
    Loop *loop;
    const MqttConfig *config;
    MqttCallbacks callbacks;
    char broker[ADDRESS_TEXT_SIZE];
    MqttSession session;
    MqttFilters filters;
    MqttOutbox outbox;
    MqttDelay delay;

    int protocol;
    Timer *timer; /* the keepalive while there is a handle, and otherwise the next try */
    uint64_t retry_ms;
    MqttDial *dial;
    MqttConnection connection;
    Error failure; /* noted inside the library's callbacks, and acted on outside them */
    Error last_failure;
    Error publish_failure;      /* until a message gets through */
    unsigned brief_connections; /* in a row */
    bool has_changed_id;

    bool is_held;
    size_t batch_messages;
    size_t batch_bytes;

    uint64_t connections;
    uint64_t messages;
    uint64_t ignored;
};

/* Sets the callbacks of a new connection's handle. */
void mqtt_listen(MqttClient *client);
/* Keeps the first failure of a connection. */
void mqtt_note_failure(MqttClient *client, const char *what, const char *cause);
void mqtt_note_unpublished(MqttClient *client, const char *what, const char *cause);
/* Hands the library what the outbox has ready. */
void mqtt_send_outbox(MqttClient *client);
