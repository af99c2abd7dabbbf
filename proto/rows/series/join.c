/* Joins readings that come in records of their own into rows.
 *
 * Readings join by their times. Those that carry none join by their arrival, which is wrong when
 * they have waited somewhere and come faster than they were made. Then only their order is left.
 *
 * Senders that take turns give the same column the last word in each row. A known backlog is
 * therefore cut after each reading of that column, and only readings between two cuts may join. A
 * lost reading then costs its row, and shifts no other.
 *
 * Not every backlog is known. So an input whose readings usually expire after one row is kept to
 * one row, however soon the next target comes. */
#include "proto/rows/reader_state.h"

static JoinedReading *reading_of(const RowReader *reader, size_t channel) {
    return memory_joined(&reader->layout, reader->memory, channel);
}

static JoinedUse *use_of(const RowReader *reader, size_t channel) {
    return memory_use(&reader->layout, reader->memory, channel);
}

/* Derived inputs and settings are there in every record, so they take no turns. */
static bool takes_turns(const RowReader *reader, size_t channel) {
    const ColumnSpec *spec = reader->channels[channel].spec;
    return spec->derive == DERIVE_NONE && !spec->is_on_change;
}

/* The first channel from `start` on that the record has a reading for, from 1; or 0. */
static size_t first_in_record(const RowReader *reader, size_t start) {
    for (size_t i = start; i < reader->channel_count; i++) {
        if (values_has_reading(reader, i) && takes_turns(reader, i)) {
            return i + 1;
        }
    }
    return 0;
}

/* Whether every column has a value or a fill. `counting` counts the others as stale. */
static bool is_complete(RowReader *reader, bool counting) {
    bool complete = true;
    for (size_t i = 0; i < reader->channel_count; i++) {
        const Channel *channel = &reader->channels[i];
        if (!values_has_reading(reader, i) && isnan(channel->spec->fill)) {
            complete = false;
            values_count(reader, counting ? channel->column : NAME_NONE, REASON_STALE);
        }
    }
    return complete;
}

/* For an input that was unavailable when they came. */
static void forget_earlier_targets(RowReader *reader, double time_s) {
    for (size_t i = reader->spec->input_count; i < reader->channel_count; i++) {
        JoinedReading *target = reading_of(reader, i);
        if (!reader->has_own_time || target->time_s < time_s) {
            target->value = VALUE_ABSENT;
        }
    }
}

/* Returns whether a target's reading replaced one that no row had used. */
static bool remember(RowReader *reader, const Record *record, double time_s) {
    double origin = (double)(record->origin >> 11);
    bool has_target = first_in_record(reader, reader->spec->input_count) > 0;
    bool replaced_target = false;
    for (size_t i = 0; i < reader->channel_count; i++) {
        JoinedReading *last = reading_of(reader, i);
        const Channel *channel = &reader->channels[i];
        if (channel->spec->is_on_change) { /* as it stood when the target came */
            last->value = has_target ? reader->values[i] : last->value;
            continue;
        }
        if (!values_has_reading(reader, i)) {
            bool is_over = values_ends_reading(reader, record, i) && !(time_s < last->time_s);
            last->value = is_over ? VALUE_MISSING : last->value;
            continue;
        }
        if (isnan(last->value) && i < reader->spec->input_count) {
            forget_earlier_targets(reader, time_s);
        }
        /* A long table has no tags to go by, but one sensor has one reading at a time. */
        bool is_other = reader->spec->long_table.name && reader->has_own_time
                            ? last->time_s == time_s
                            : last->origin != 0 && last->origin != origin;
        if (is_other && channel->spec->derive == DERIVE_NONE) {
            values_count(reader, channel->column, REASON_MIXED);
        }
        replaced_target |= i >= reader->spec->input_count && isfinite(last->value);
        *last = (JoinedReading){reader->values[i], time_s, origin};
        use_of(reader, i)->rows = 0;
    }
    return replaced_target;
}

/* Once the other values are gathered: a target goes with the settings of its own time. */
static void gather_settings(RowReader *reader) {
    size_t target = first_in_record(reader, reader->spec->input_count);
    for (size_t i = 0; target > 0 && i < reader->spec->input_count; i++) {
        if (reader->channels[i].spec->is_on_change) {
            reader->values[i] = reader->has_own_time
                                    ? settings_at(reader, i, reading_of(reader, target - 1)->time_s)
                                    : reading_of(reader, i)->value;
        }
    }
}

static void forget_from(RowReader *reader, size_t first_channel) {
    for (size_t i = first_channel; i < reader->channel_count; i++) {
        reading_of(reader, i)->value = VALUE_ABSENT;
    }
}

static void note_closer(JoinTurns *turns, size_t closer) {
    bool has_changed = turns->closer != 0 && turns->closer != (double)closer;
    turns->unsteady_rows = has_changed ? JOIN_STEADY_ROWS : fmax(turns->unsteady_rows - 1, 0);
    turns->closer = (double)closer;
}

static bool is_recent(const RowReader *reader, size_t channel) {
    return fabs(reader->moment.time_s - reading_of(reader, channel)->time_s) <=
           reader->spec->join_max_age_s;
}

static void note_expiries(RowReader *reader) {
    for (size_t i = 0; !reader->has_own_time && i < reader->spec->input_count; i++) {
        JoinedUse *use = use_of(reader, i);
        if (use->rows == 1 && !is_recent(reader, i)) {
            *use = (JoinedUse){.patience = JOIN_PATIENCE};
        }
    }
}

/* Whether an input's reading has had its one row. Targets that wait in vain wear that off. */
static bool is_spent(RowReader *reader, size_t channel, bool lost_target) {
    JoinedUse *use = use_of(reader, channel);
    if (reader->has_own_time || reader->options.mode == READ_PREDICT || use->rows == 0) {
        return false;
    }
    use->patience = fmax(use->patience - lost_target, 0);
    return use->patience > 0;
}

static JoinOutcome join_by_time(RowReader *reader, const Record *record) {
    size_t closer = first_in_record(reader, 0);
    bool is_whole = is_complete(reader, false);
    note_expiries(reader);
    bool lost_target = remember(reader, record, reader->moment.time_s);
    for (size_t i = 0; i < reader->channel_count; i++) {
        if (!reader->channels[i].spec->is_on_change) {
            bool serves = is_recent(reader, i) && !is_spent(reader, i, lost_target);
            reader->values[i] = serves ? reading_of(reader, i)->value : VALUE_ABSENT;
        }
    }
    gather_settings(reader);
    bool counts = lost_target && reader->options.mode != READ_PREDICT;
    if (!is_complete(reader, counts)) {
        return lost_target ? JOIN_SKIPPED : JOIN_HELD;
    }
    if (!is_whole && closer > 0) {
        note_closer(memory_turns(&reader->layout, reader->memory), closer);
    }
    for (size_t i = 0; i < reader->spec->input_count; i++) {
        use_of(reader, i)->rows += takes_turns(reader, i) && values_has_reading(reader, i);
    }
    forget_from(reader, reader->spec->input_count); /* a target's reading makes one row only */
    return JOIN_ROW;
}

static JoinOutcome skip_as_late(RowReader *reader, size_t channel) {
    values_count(reader, reader->channels[channel].column, REASON_LATE);
    return JOIN_SKIPPED;
}

static JoinOutcome join_by_order(RowReader *reader, const Record *record) {
    JoinTurns *turns = memory_turns(&reader->layout, reader->memory);
    size_t closer = first_in_record(reader, 0);
    bool is_whole = closer != 0 && is_complete(reader, false);
    bool is_cut = is_whole || (closer != 0 && turns->closer == (double)closer);
    bool lost_target = remember(reader, record, NAN);
    for (size_t i = 0; i < reader->channel_count; i++) {
        const JoinedReading *last = reading_of(reader, i);
        /* Until a first row, whatever is held is the start of that row. */
        bool belongs = isnan(last->time_s) || turns->closer == 0;
        if (!reader->channels[i].spec->is_on_change) {
            reader->values[i] = belongs ? last->value : VALUE_ABSENT;
        }
        lost_target |= is_cut && i >= reader->spec->input_count && isfinite(last->value);
    }
    gather_settings(reader);
    bool is_row = (is_cut || turns->closer == 0) && is_complete(reader, false);
    if (is_row && !is_whole) {
        note_closer(turns, closer);
    }
    for (size_t i = 0; is_row && i < reader->spec->input_count; i++) {
        *use_of(reader, i) = (JoinedUse){.patience = JOIN_PATIENCE};
    }
    if (is_row || is_cut) {
        forget_from(reader, 0);
    }
    return is_row        ? JOIN_ROW
           : lost_target ? skip_as_late(reader, reader->spec->input_count)
                         : JOIN_HELD;
}

/* A record of any age is a row by itself, or none. */
static JoinOutcome join_nothing(RowReader *reader) {
    size_t first = first_in_record(reader, 0);
    return is_complete(reader, false) ? JOIN_ROW
           : first                    ? skip_as_late(reader, first - 1)
                                      : JOIN_HELD;
}

/* Whether the record ends a row that began in a backlog. It may belong to the next one instead. */
static bool ends_backlog(RowReader *reader) {
    size_t closer = first_in_record(reader, 0);
    if (reader->has_own_time || closer == 0 ||
        memory_turns(&reader->layout, reader->memory)->closer != (double)closer) {
        return false;
    }
    for (size_t i = 0; i < reader->channel_count; i++) {
        const JoinedReading *last = reading_of(reader, i);
        if (takes_turns(reader, i) && !values_has_reading(reader, i) && isnan(last->time_s) &&
            isfinite(last->value)) {
            return true;
        }
    }
    return false;
}

JoinOutcome join_values(RowReader *reader, const Record *record) {
    double doubt_s = values_time_doubt_s(reader);
    if (doubt_s > reader->spec->join_max_age_s) {
        bool has_order =
            isfinite(doubt_s) && memory_turns(&reader->layout, reader->memory)->unsteady_rows == 0;
        return has_order ? join_by_order(reader, record) : join_nothing(reader);
    }
    if (ends_backlog(reader)) {
        forget_from(reader, 0);
        return skip_as_late(reader, reader->spec->input_count);
    }
    return join_by_time(reader, record);
}

bool join_is_ahead(const RowReader *reader) {
    for (size_t i = 0; i < reader->channel_count; i++) {
        const ColumnSpec *spec = reader->channels[i].spec;
        if (reader->values[i] == VALUE_ABSENT || spec->derive != DERIVE_NONE) {
            continue;
        }
        double last_s = spec->is_on_change
                            ? memory_setting(&reader->layout, reader->memory, i)->since_s
                            : reading_of(reader, i)->time_s;
        if (reader->moment.time_s <= last_s) {
            return false;
        }
    }
    return true;
}
