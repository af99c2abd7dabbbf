#include "daemon/io/mqtt/outbox.h"

#include "proto/base/file.h"
#include "proto/base/wire.h"

#include <string.h>

enum { NOTICE_TRIES = 3, FILE_VERSION = 1 };

/* A record is this, the topic with its NUL, and the payload. */
typedef struct {
    uint32_t topic_size;
    uint32_t payload_size;
    int id;
    OutboxKind kind;
    bool is_settled;
} Head;

static Head head_at(const MqttOutbox *outbox, size_t offset) {
    Head head;
    memcpy(&head, outbox->records.data + offset, sizeof head);
    return head;
}

static bool is_notice(Head head) {
    return head.kind != OUTBOX_PREDICTION;
}

static size_t size_of(Head head) {
    return sizeof head + head.topic_size + head.payload_size;
}

static size_t after(const MqttOutbox *outbox, size_t offset) {
    return offset + size_of(head_at(outbox, offset));
}

static OutboxMessage message_at(const MqttOutbox *outbox, size_t offset) {
    Head head = head_at(outbox, offset);
    const char *topic = outbox->records.data + offset + sizeof head;
    return (OutboxMessage){topic, {topic + head.topic_size, head.payload_size}, head.kind};
}

bool mqtt_outbox_add(MqttOutbox *outbox, OutboxMessage message) {
    Head head = {.topic_size = (uint32_t)strlen(message.topic) + 1,
                 .payload_size = (uint32_t)message.payload.size,
                 .kind = message.kind};
    if (size_of(head) > MQTT_OUTBOX_BYTES - (outbox->records.size - outbox->oldest)) {
        outbox->outcomes[OUTBOX_DROPPED] += message.kind == OUTBOX_PREDICTION;
        return false;
    }
    buffer_append(&outbox->records, &head, sizeof head);
    buffer_append(&outbox->records, message.topic, head.topic_size);
    buffer_append(&outbox->records, message.payload.data, head.payload_size);
    outbox->count += message.kind == OUTBOX_PREDICTION;
    return true;
}

static void mark_settled(MqttOutbox *outbox, size_t offset, OutboxOutcome outcome) {
    Head head = head_at(outbox, offset);
    if (head.is_settled) {
        return;
    }
    head.is_settled = true;
    memcpy(outbox->records.data + offset, &head, sizeof head);
    outbox->is_discovery_refused |= head.kind == OUTBOX_DISCOVERY && outcome == OUTBOX_REFUSED;
    outbox->outcomes[outcome] += !is_notice(head);
    outbox->count -= !is_notice(head);
}

static void drop_settled(MqttOutbox *outbox, uint64_t now_ms) {
    for (; outbox->span > 0 && head_at(outbox, outbox->oldest).is_settled; outbox->span--) {
        outbox->oldest = after(outbox, outbox->oldest);
        outbox->oldest_since_ms = now_ms;
        outbox->failed_tries = 0;
    }
    if (outbox->oldest > outbox->records.size / 2) {
        buffer_consume(&outbox->records, outbox->oldest);
        outbox->next -= outbox->oldest;
        outbox->oldest = 0;
    }
    if (outbox->records.size == 0) {
        buffer_free(&outbox->records);
    }
}

bool mqtt_outbox_peek(MqttOutbox *outbox, OutboxMessage *message) {
    while (outbox->next < outbox->records.size && outbox->span < MQTT_OUTBOX_WINDOW) {
        Head head = head_at(outbox, outbox->next);
        if (!head.is_settled && !(head.kind == OUTBOX_DISCOVERY && outbox->is_discovery_refused)) {
            *message = message_at(outbox, outbox->next);
            return outbox->span == 0 ||
                   !(is_notice(head) || is_notice(head_at(outbox, outbox->oldest)));
        }
        mark_settled(outbox, outbox->next, OUTBOX_DROPPED);
        outbox->next += size_of(head);
        outbox->span++;
        drop_settled(outbox, outbox->oldest_since_ms);
    }
    return false;
}

void mqtt_outbox_mark_sent(MqttOutbox *outbox, int id, uint64_t now_ms) {
    Head head = head_at(outbox, outbox->next);
    head.id = id;
    memcpy(outbox->records.data + outbox->next, &head, sizeof head);
    outbox->next += size_of(head);
    if (outbox->span++ == 0) {
        outbox->oldest_since_ms = now_ms;
    }
}

bool mqtt_outbox_settle(MqttOutbox *outbox, int id, OutboxOutcome outcome, uint64_t now_ms) {
    for (size_t at = outbox->oldest; at < outbox->next; at = after(outbox, at)) {
        Head head = head_at(outbox, at);
        if (head.id == id && !head.is_settled) {
            mark_settled(outbox, at, outcome);
            drop_settled(outbox, now_ms);
            return !is_notice(head);
        }
    }
    return false;
}

bool mqtt_outbox_rewind(MqttOutbox *outbox, unsigned max_tries) {
    bool is_alone = outbox->span > 0 && is_notice(head_at(outbox, outbox->oldest));
    if (is_alone && (max_tries == 0 || head_at(outbox, outbox->oldest).kind == OUTBOX_DISCOVERY)) {
        max_tries = NOTICE_TRIES;
    }
    bool is_refused = outbox->span > 0 && max_tries > 0 && ++outbox->failed_tries >= max_tries;
    for (size_t at = outbox->oldest; is_refused && at < outbox->next; at = after(outbox, at)) {
        mark_settled(outbox, at, OUTBOX_REFUSED);
    }
    drop_settled(outbox, 0);
    outbox->next = outbox->oldest;
    outbox->span = 0;
    return !is_refused || is_alone;
}

bool mqtt_outbox_save(const MqttOutbox *outbox, const char *path, Error *error) {
    if (outbox->count == 0) {
        return file_remove_tree(path, error);
    }
    Buffer bytes = {0};
    wire_put_u32(&bytes, FILE_VERSION);
    for (size_t at = outbox->oldest; at < outbox->records.size; at = after(outbox, at)) {
        OutboxMessage message = message_at(outbox, at);
        if (message.kind == OUTBOX_PREDICTION && !head_at(outbox, at).is_settled) {
            wire_put_slice(&bytes, (Slice){message.topic, strlen(message.topic) + 1});
            wire_put_slice(&bytes, message.payload);
        }
    }
    bool ok = file_replace(path, buffer_slice(&bytes), 0600, error);
    buffer_free(&bytes);
    return ok;
}

bool mqtt_outbox_load(MqttOutbox *outbox, const char *path, Error *error) {
    Buffer bytes = {0};
    if (!file_read(path, MQTT_OUTBOX_BYTES, &bytes, error)) {
        buffer_free(&bytes);
        return error->kind == ERROR_NOT_FOUND;
    }
    WireReader reader = {.rest = buffer_slice(&bytes)};
    bool ok = wire_get_u32(&reader) == FILE_VERSION;
    while (ok && reader.rest.size > 0) {
        Slice topic = wire_get_slice(&reader);
        Slice payload = wire_get_slice(&reader);
        ok = !reader.failed && topic.size > 0 && topic.data[topic.size - 1] == '\0' &&
             mqtt_outbox_add(outbox, (OutboxMessage){topic.data, payload, OUTBOX_PREDICTION});
    }
    buffer_free(&bytes);
    return ok || error_set(error, ERROR_MALFORMED, "%s: damaged, or of a later release", path);
}
