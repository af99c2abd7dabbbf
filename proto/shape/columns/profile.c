#include "proto/shape/columns/profile.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/wire.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    STAMP_TRIES = 256,
    MIN_COUNTER_STEPS = 4,
    MIN_UNEVEN_STEPS = 100,
    MIN_RISES = 32,
    MIN_STEADY_RISES = 12
};

const double PROFILE_TURNS[] = {360, 2 * M_PI};

/* EXTREME_VALUES for a value that is not among the outermost. */
static size_t place_of(const Extreme *extreme, double value) {
    size_t at = value < extreme->values[EXTREME_VALUES - 1] ? EXTREME_VALUES : 0;
    for (size_t end = EXTREME_VALUES; at < end;) {
        size_t middle = (at + end) / 2;
        if (value < extreme->values[middle]) {
            at = middle + 1;
        } else {
            end = middle;
        }
    }
    return at;
}

static void note_extreme(Extreme *extreme, double value) {
    size_t at = place_of(extreme, value);
    if (at == EXTREME_VALUES) {
        return;
    }
    if (value != extreme->values[at]) {
        size_t moved = EXTREME_VALUES - 1 - at;
        memmove(extreme->values + at + 1, extreme->values + at, moved * sizeof *extreme->values);
        memmove(extreme->counts + at + 1, extreme->counts + at, moved * sizeof *extreme->counts);
        extreme->values[at] = value;
        extreme->counts[at] = 0;
    }
    extreme->counts[at]++;
}

void profile_follow(Profile *column, Previous *previous, double value) {
    double step = value - previous->value;
    sketch_add(&column->sketch, value);
    if (previous->is_known) {
        sketch_add_step(&column->sketch, previous->value, value, profile_is_text(column));
        column->varies |= step != 0;
        column->steps++;
        column->rises += step > 0;
        column->climb += fmax(step, 0);
        column->squared_climb += step * fmax(step, 0);
        column->falls += step < 0;
        column->even_steps += step == previous->step;
        for (size_t i = 0; i < COUNT_OF(PROFILE_TURNS); i++) {
            double quarters = 4 * fabs(step) / PROFILE_TURNS[i];
            column->wraps[i] += quarters > 3 && quarters <= 4;
            column->half_turns[i] += quarters > 1 && quarters <= 3;
        }
    }
    column->streams += !previous->is_known;
    *previous = (Previous){true, value, previous->is_known ? step : 0};
}

static void note_first_cell(Profile *column, Slice cell, StampKind kind) {
    uint64_t hash = wire_hash(cell);
    column->stamps[kind]++;
    column->changes += column->numbers + column->texts > 0 && hash != column->previous_hash;
    column->previous_hash = hash;
    column->min_size = size_min(column->min_size, cell.size);
}

void profile_add_number(Profile *column, Slice cell, double value) {
    if (column->numbers + column->texts < STAMP_TRIES) {
        note_first_cell(column, cell, timestamp_compact_kind(value));
    }
    column->numbers++;
    column->truths += column->is_target && isalpha((unsigned char)cell.data[0]);
    column->has_fractions = column->has_fractions || value != floor(value);
    note_extreme(&column->high, value);
    note_extreme(&column->low, -value);
}

static size_t find_level(const NameList *levels, Slice cell, bool is_exact) {
    for (size_t i = 0; i < levels->count; i++) {
        if (levels->items[i][0] == cell.data[0] && slice_equal(slice_of(levels->items[i]), cell)) {
            return i;
        }
    }
    size_t level = is_exact ? levels->count : 0;
    while (level < levels->count && !cell_same_name(slice_of(levels->items[level]), cell)) {
        level++;
    }
    return level;
}

static void note_spelled_number(Profile *column, Slice cell, char decimal) {
    double value = 0;
    CellKind word = cell_read_spelled(cell, decimal, NULL, &value);
    column->switches += word == CELL_NUMBER;
    column->unknowns += word == CELL_MISSING;
    Slice unit = cell_unit(cell, decimal, &value);
    if (unit.size == 0 || !text_is_printable(unit)) {
        return;
    }
    column->measures++;
    if (!column->unit) {
        column->unit = slice_strdup(unit);
    } else if (!column->other_unit && !slice_equal(unit, slice_of(column->unit))) {
        column->other_unit = slice_strdup(unit);
    }
}

size_t profile_add_text(Profile *column, Slice cell, char decimal, bool is_exact) {
    if (column->numbers + column->texts < STAMP_TRIES) {
        note_first_cell(column, cell, timestamp_kind(cell));
    }
    note_spelled_number(column, cell, decimal);
    column->texts++;
    NameList *levels = &column->levels;
    size_t level =
        column->has_more_levels ? column->level_limit : find_level(levels, cell, is_exact);
    if (level == column->level_limit) {
        column->has_more_levels = column->varies = true;
        return level;
    }
    if (level == levels->count) {
        levels->items = mem_resize(levels->items, level + 1, sizeof *levels->items);
        levels->items[levels->count++] = slice_strdup(cell);
        column->level_counts = mem_resize(column->level_counts, level + 1, sizeof(uint64_t));
        column->level_counts[level] = 0;
    }
    column->level_counts[level]++;
    return level;
}

/* Like the day of the year, it has crossed its range again and again, or has passed a New Year. It
 * did so in small steps, unlike a meter that reads 0 now and then. */
static bool comes_round(const Profile *column) {
    double range = profile_max(column) - profile_min(column);
    bool is_calendar = !column->has_fractions && column->falls > 0 && profile_min(column) >= 0 &&
                       fabs(profile_max(column) - 365) <= 1;
    return (is_calendar || column->climb > 2 * range * (double)column->streams) &&
           column->squared_climb < column->climb * range / 10;
}

/* A meter may be reset, or stand still for long. A month or a day of the month rises too seldom to
 * count. */
bool profile_only_rises(const Profile *column) {
    bool is_steady = column->rises >= MIN_STEADY_RISES && column->rises * 2 > column->steps;
    return !profile_is_text(column) && column->falls * 100 <= column->rises &&
           (is_steady || column->rises >= MIN_RISES) && !comes_round(column);
}

/* It may start again now and then, as where files were joined, but an hour or a minute starts again
 * too often to count. Over a few rows any quantity may rise, so there the steps must be even. */
bool profile_is_counter(const Profile *column) {
    return !profile_is_text(column) && !column->has_fractions &&
           column->steps >= MIN_COUNTER_STEPS && column->rises * 100 >= column->steps * 99 &&
           (column->steps >= MIN_UNEVEN_STEPS || column->even_steps * 3 >= column->steps);
}

StampKind profile_stamp(const Profile *column) {
    StampKind commonest = STAMP_NONE;
    for (StampKind kind = STAMP_NONE; kind <= STAMP_DATE_TIME; kind++) {
        commonest = column->stamps[kind] > column->stamps[commonest] ? kind : commonest;
    }
    return profile_is_text(column) || column->stamps[STAMP_NONE] <= column->texts ? commonest
                                                                                  : STAMP_NONE;
}
