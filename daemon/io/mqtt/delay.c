#include "daemon/io/mqtt/delay.h"

#include <math.h>

enum {
    AWAY_MS = 1000,
    PAUSE_MS = 500, /* longer than a broker that paces its queue leaves between messages */
    MIN_CATCH_UP_S = 60,
    MAX_CATCH_UP_S = 600,
};

void mqtt_delay_start(MqttDelay *delay, bool is_resumed, Instant now) {
    *delay = (MqttDelay){.patience_s = delay->patience_s,
                         .heard_s = is_resumed ? delay->heard_s : now.wall_s,
                         .looked_ms = now.monotonic_ms};
    if (is_resumed) {
        mqtt_delay_fall_behind(delay, now);
    }
}

/* A queue that drains twice as fast as it fills takes as long as it took to build. */
void mqtt_delay_fall_behind(MqttDelay *delay, Instant now) {
    double catch_up_s = fmin(fmax(now.wall_s - delay->heard_s, MIN_CATCH_UP_S), MAX_CATCH_UP_S);
    delay->behind_until_ms = now.monotonic_ms + (uint64_t)(1000 * catch_up_s);
    delay->busy_ms = now.monotonic_ms;
}

static void watch_probe(MqttDelay *delay, Instant now) {
    if (delay->awaits_answer && now.monotonic_ms - delay->probed.monotonic_ms > AWAY_MS) {
        uint64_t busy_ms = delay->busy_ms; /* the link may only be slow */
        mqtt_delay_fall_behind(delay, now);
        delay->busy_ms = busy_ms;
    }
}

void mqtt_delay_note_answer(MqttDelay *delay, Instant now) {
    watch_probe(delay, now);
    delay->awaits_answer = false;
    if (delay->busy_ms + PAUSE_MS <= delay->probed.monotonic_ms ||
        now.monotonic_ms >= delay->behind_until_ms) {
        delay->behind_until_ms = 0;
        delay->heard_s = delay->probed.wall_s;
    }
}

static bool is_probe_due(const MqttDelay *delay, uint64_t now_ms) {
    uint64_t since_ms = now_ms - delay->probed.monotonic_ms;
    uint64_t paused_ms = delay->busy_ms + PAUSE_MS;
    if (delay->behind_until_ms) {
        return since_ms >= AWAY_MS ||
               (now_ms >= paused_ms && delay->probed.monotonic_ms < paused_ms);
    }
    return (double)since_ms >= fmax(1000 * delay->patience_s / 2, PAUSE_MS);
}

bool mqtt_delay_look(MqttDelay *delay, bool can_send, Instant now) {
    if (now.monotonic_ms - delay->looked_ms > AWAY_MS) {
        mqtt_delay_fall_behind(delay, now);
    }
    delay->looked_ms = now.monotonic_ms;
    if (!can_send || delay->awaits_answer || !is_probe_due(delay, now.monotonic_ms)) {
        return false;
    }
    delay->probed = now;
    delay->awaits_answer = delay->patience_s > 0;
    if (!delay->awaits_answer) {
        mqtt_delay_note_answer(delay, now);
    }
    return delay->awaits_answer;
}

double mqtt_delay_of_message(MqttDelay *delay, Instant now) {
    watch_probe(delay, now);
    delay->busy_ms = now.monotonic_ms;
    /* A clock without a battery starts in the past. */
    return delay->behind_until_ms ? fabs(now.wall_s - delay->heard_s) : 0;
}
