/* How fast to publish. A broker may drop, without a word, what comes faster than a limit of its
 * own. After such a loss the pace stays below what the broker took, and creeps up from there. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as {0}. */
typedef struct {
    double per_second; /* 0 for no limit */
    double credit;
    uint64_t credited_ms;
    uint64_t second_began_ms;
    unsigned confirmed;      /* since then */
    unsigned most_confirmed; /* in any second since the last loss */
} MqttPace;

/* Whether a message may go now; if so, it counts as sent. */
bool mqtt_pace_take(MqttPace *pace, uint64_t now_ms);
void mqtt_pace_note_confirmed(MqttPace *pace, uint64_t now_ms);
void mqtt_pace_note_loss(MqttPace *pace);
