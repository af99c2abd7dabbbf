/* How long a message may have waited, at the broker or on its way. MQTT does not say, nor where a
 * queue ends. So the client sends probes, whose answers come behind all that is on its way. One
 * that is overdue shows a stall. After that, or a time of not reading, messages count as late until
 * they pause and a probe comes back alone. */
#pragma once

#include "proto/base/clock.h"

#include <stdbool.h>

typedef struct {
    double patience_s; /* the wait that would matter; 0 if none does, and then nothing is sent */
    double heard_s;    /* when the client was last known to be up to date */
    uint64_t looked_ms;
    uint64_t busy_ms;
    uint64_t behind_until_ms; /* for traffic that never pauses; 0 while it is live */
    Instant probed;
    bool awaits_answer;
} MqttDelay;

/* A connection begins, with or without messages of the time before. */
void mqtt_delay_start(MqttDelay *delay, bool is_resumed, Instant now);
/* Messages are sure to be waiting. */
void mqtt_delay_fall_behind(MqttDelay *delay, Instant now);
/* Call whenever the client is free to read, and several times a second. Returns whether to send a
 * probe now, which it does only if `can_send`. */
bool mqtt_delay_look(MqttDelay *delay, bool can_send, Instant now);
void mqtt_delay_note_answer(MqttDelay *delay, Instant now);
/* The longest that a message which comes now can have waited; 0 if it is live. */
double mqtt_delay_of_message(MqttDelay *delay, Instant now);
