/* Shared by the files of the MQTT client: mqtt.c keeps a connection, packets.c acts on what
 * the broker says over it, and identity.c says under which name. */
#pragma once

#include "daemon/io/loop_private.h"
#include "daemon/io/mqtt/delay.h"
#include "daemon/io/mqtt/dial.h"
#include "daemon/io/mqtt/filters.h"
#include "daemon/io/mqtt/mqtt.h"
#include "daemon/io/mqtt/pace.h"

enum { MQTT_TICK_MS = 250 };

/* Leaving the client id of release 0.1, one connection a step. Its queue is read first, so that
 * both sessions are subscribed only for a moment in a pause, and there is none when neither is. */
typedef enum { MOVE_NONE, MOVE_READ_OLD, MOVE_SUBSCRIBE_NEW, MOVE_EMPTY_OLD } MqttMove;

/* Each connection has a new handle, so no acknowledgement crosses into the next. */
typedef struct {
    struct mosquitto *handle;
    Watch *watch;
    bool is_answered;
    bool is_version_refused;
    bool is_obsolete; /* its client id has been given up */
    bool is_accepted;
    bool is_resumed;      /* the broker still had our session */
    size_t granted_count; /* of the filters */
    bool is_subscribed;
    uint64_t subscribed_ms;
    uint64_t message_ms; /* when the last came, or else the subscription */
    int question_id;     /* 0 unless one is open: see mqtt_has_answered_after() */
    uint64_t asked_ms;
    uint64_t answered_ms; /* when the last that has been answered was asked */
    int probe_id;         /* see delay.h */
    int qos;              /* the highest that both sides allow */
} MqttConnection;

struct MqttClient {
    Loop *loop;
    const MqttConfig *config;
    MqttCallbacks callbacks;
    char broker[ADDRESS_TEXT_SIZE];
    MqttSession session;
    MqttFilters filters;
    MqttOutbox outbox;
    char *outbox_path;
    bool is_outbox_stored;
    MqttPace pace;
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
    unsigned hang_ups;          /* likewise, before any answer */
    MqttMove move;
    uint32_t session_expiry_s;
    uint16_t last_packet_id;
    unsigned ids_in_sequence;
    double caught_up_s; /* delay.heard_s as it was when that packet came */

    bool is_held;
    size_t batch_messages;
    size_t batch_bytes;

    uint64_t new_sessions;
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
/* Sends a packet that every broker answers, and that does nothing. The library has no ping. */
void mqtt_probe(MqttClient *client, int *id);
/* Whether the broker has answered a probe that was sent after that time, and so has dealt with all
 * that was sent before. A link that is slow or stalled only delays this. Sends the probe when due.
 */
bool mqtt_has_answered_after(MqttClient *client, uint64_t time_ms);

const char *mqtt_client_id(const MqttClient *client);
int mqtt_first_protocol(const MqttClient *client);
bool mqtt_is_id_contested(const MqttClient *client);
/* Call before a connection that has failed is cleared away. */
void mqtt_identity_note_failure(MqttClient *client);
/* Call now and then. Returns whether to connect anew. */
bool mqtt_identity_advance(MqttClient *client);
