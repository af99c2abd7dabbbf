/* Inputs that are sent only when they change. Each holds until the next reading of it. */
#include "proto/rows/reader_state.h"

double settings_at(const RowReader *reader, size_t channel, double time_s) {
    const Setting *setting = memory_setting(&reader->layout, reader->memory, channel);
    for (size_t i = 0; i < SETTING_DEPTH; i++) {
        if (setting[i].since_s <= time_s) {
            return setting[i].value;
        }
    }
    return VALUE_ABSENT;
}

static void change(Setting *setting, Setting next) {
    if (next.since_s > setting->since_s) {
        memmove(setting + 1, setting, (SETTING_DEPTH - 1) * sizeof *setting);
    }
    *setting = next;
}

void settings_expect(RowReader *reader) {
    for (size_t i = 0; reader->layout.has_settings && i < reader->channel_count; i++) {
        reader->values[i] = VALUE_ABSENT;
    }
}

void settings_apply(RowReader *reader, const Record *record) {
    double time_s = reader->moment.time_s;
    for (size_t i = 0; reader->layout.has_settings && i < reader->spec->input_count; i++) {
        if (!reader->channels[i].spec->is_on_change) {
            continue;
        }
        Setting *setting = memory_setting(&reader->layout, reader->memory, i);
        if (values_has_reading(reader, i) || values_ends_reading(reader, record, i)) {
            change(setting, (Setting){reader->values[i], time_s - values_time_doubt_s(reader)});
        } else {
            double held = settings_at(reader, i, reader->has_own_time ? time_s : INFINITY);
            reader->values[i] = held == VALUE_ABSENT ? reader->values[i] : held;
        }
    }
}
