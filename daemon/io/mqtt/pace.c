#include "daemon/io/mqtt/pace.h"

#include <math.h>

enum { FEWEST_PER_SECOND = 4 }; /* a loss below this had another cause */

static const double SHARE_AFTER_LOSS = 0.75;
static const double BURST_S = 0.3;
static const double GAIN_PER_MESSAGE = 0.02; /* so 2% for each second at the limit */

bool mqtt_pace_take(MqttPace *pace, uint64_t now_ms) {
    if (pace->per_second == 0) {
        return true;
    }
    double earned = pace->per_second * (double)(now_ms - pace->credited_ms) / 1000;
    pace->credit = fmin(pace->credit + earned, 1 + BURST_S * pace->per_second);
    pace->credited_ms = now_ms;
    if (pace->credit < 1) {
        return false;
    }
    pace->credit--;
    pace->per_second += GAIN_PER_MESSAGE;
    return true;
}

void mqtt_pace_note_confirmed(MqttPace *pace, uint64_t now_ms) {
    if (now_ms - pace->second_began_ms >= 1000) {
        pace->second_began_ms = now_ms;
        pace->confirmed = 0;
    }
    if (++pace->confirmed > pace->most_confirmed) {
        pace->most_confirmed = pace->confirmed;
    }
}

void mqtt_pace_note_loss(MqttPace *pace) {
    if (pace->most_confirmed >= FEWEST_PER_SECOND) {
        pace->per_second = SHARE_AFTER_LOSS * pace->most_confirmed;
    }
    pace->most_confirmed = 0;
}
