/* Messages on their way to the broker. Each stays until the broker has answered for it, across
 * connections and stops, so one may go twice. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

enum { MQTT_OUTBOX_BYTES = 32 << 20, MQTT_OUTBOX_WINDOW = 1024 };

typedef enum {
    OUTBOX_PUBLISHED,
    OUTBOX_REFUSED, /* by the broker */
    OUTBOX_DROPPED, /* for want of room */
    OUTBOX_OUTCOME_COUNT
} OutboxOutcome;

/* Only predictions are counted and stored. The rest are notices, on topics that nobody has asked
 * for. A broker may well refuse those, so each travels alone. */
typedef enum {
    OUTBOX_PREDICTION,
    OUTBOX_INCIDENT,
    OUTBOX_DISCOVERY, /* retained; after one refusal no more are sent */
} OutboxKind;

typedef struct {
    const char *topic;
    Slice payload;
    OutboxKind kind;
} OutboxMessage;

/* Starts as {0}. */
typedef struct {
    Buffer records;
    size_t oldest; /* the offset of the first that is not settled */
    size_t next;   /* of the first that this connection has not sent */
    size_t span;   /* records between those two */
    size_t count;  /* not settled, apart from notices */
    uint64_t oldest_since_ms;
    unsigned failed_tries; /* connections that ended while the oldest was on its way */
    bool is_discovery_refused;
    uint64_t outcomes[OUTBOX_OUTCOME_COUNT];
} MqttOutbox;

/* Returns false if there is no room. */
bool mqtt_outbox_add(MqttOutbox *outbox, OutboxMessage message);
/* The next to send, unless it must wait for answers. */
bool mqtt_outbox_peek(MqttOutbox *outbox, OutboxMessage *message);
void mqtt_outbox_mark_sent(MqttOutbox *outbox, int id, uint64_t now_ms);
/* Ends the message that was sent under `id`. Returns whether that was one that counts. */
bool mqtt_outbox_settle(MqttOutbox *outbox, int id, OutboxOutcome outcome, uint64_t now_ms);
/* After a connection: what it sent is to be sent again. A broker may refuse by hanging up, so
 * messages that have ended `max_tries` connections count as refused; then it returns false. With 0,
 * this connection is not held against them. */
bool mqtt_outbox_rewind(MqttOutbox *outbox, unsigned max_tries);

/* With nothing to save, this removes the file. An absent one loads as empty. */
bool mqtt_outbox_save(const MqttOutbox *outbox, const char *path, Error *error);
bool mqtt_outbox_load(MqttOutbox *outbox, const char *path, Error *error);
