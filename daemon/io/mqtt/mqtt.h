/* A connection to an MQTT broker, which reconnects and subscribes again by itself.
 *
 * Messages come in batches. After a batch nothing is read, and nothing is acknowledged, until
 * mqtt_release(). So the broker sends again whatever a crash catches short of the disk, and a slow
 * agent leaves the backlog with the broker. */
#pragma once

#include "daemon/io/loop.h"
#include "daemon/io/mqtt/outbox.h"
#include "daemon/io/mqtt/session.h"

enum { MQTT_MAX_MESSAGE_BYTES = 8 << 20, MQTT_SESSION_EXPIRY_S = 7 * 24 * 60 * 60 };

typedef struct MqttClient MqttClient;

/* Valid during the callback. */
typedef struct {
    const char *topic;
    Slice payload;
    double delay_s; /* the longest that it can have waited; infinite for a retained one */
} MqttMessage;

typedef struct {
    void *context;
    void (*on_message)(void *context, const MqttMessage *message);
    void (*on_batch_end)(void *context);
} MqttCallbacks;

/* `config` must outlive the client. Fails only for a fault in the configuration or the session's
 * file; a broker that is out of reach is tried again and again. */
MqttClient *mqtt_new(Loop *loop, const MqttConfig *config, const MqttOwner *owner,
                     MqttCallbacks callbacks, Error *error);
/* A batch that was not released stays unacknowledged. */
void mqtt_free(MqttClient *client);
/* Acknowledges the batch, and reads on. Safe inside on_batch_end. */
void mqtt_release(MqttClient *client);
/* How long a message may wait unnoticed; 0, as at first, for any time. */
void mqtt_set_patience(MqttClient *client, double patience_s);
/* Each line is a message. They wait while there is no connection. */
void mqtt_publish(MqttClient *client, OutboxKind kind, const char *topic, Slice lines);

/* Valid until the loop's next turn. */
typedef struct {
    const char *broker;
    const char *client_id;
    const char *version;
    bool is_subscribed;
    const char *failure;         /* why it is not; NULL before the first failure */
    const char *publish_failure; /* NULL unless the last message was refused or dropped */
    bool is_id_contested;
    uint32_t session_expiry_s; /* as an MQTT 5 broker has granted it */
    const MqttGap *gap;
    uint64_t new_sessions; /* connections that found none to resume, but for the very first */
    uint64_t connections;
    uint64_t messages;
    uint64_t ignored; /* second copies, and messages of topics that are no longer wanted */
    const MqttOutbox *outbox;
} MqttStatus;

MqttStatus mqtt_status(const MqttClient *client);
