/* What one column of the files holds. */
#pragma once

#include "proto/base/cell.h"
#include "proto/base/names.h"
#include "proto/rows/time/timestamp.h"
#include "proto/shape/columns/sketch.h"

/* Text with more levels than this is a category only on request. */
enum { FEW_LEVELS = 32 };

enum { EXTREME_VALUES = 260 };

/* In degrees, and in radians. */
extern const double PROFILE_TURNS[2];

/* The outermost values at one end of a column's numbers, and -infinity where there are no more. The
 * low end is kept negated, so both work alike. */
typedef struct {
    double values[EXTREME_VALUES];
    uint64_t counts[EXTREME_VALUES];
} Extreme;

typedef struct {
    char *name;
    bool is_repeated; /* the name occurs twice in a row */
    bool is_target;
    bool wants_levels; /* numbers count as text */
    bool varies;       /* within some file */
    bool is_reading;   /* named by a cell of a long table */
    bool varies_beside_targets;
    bool has_fractions;
    bool has_more_levels;
    bool holds_target_name;
    size_t files;   /* that have it */
    uint64_t cells; /* missing ones too */
    uint64_t numbers;
    uint64_t truths; /* numbers that are written as true or false */
    uint64_t texts;
    uint64_t numbers_beside_targets; /* in rows that have every target */
    uint64_t texts_beside_targets;

    Extreme low;
    Extreme high;
    Sketch sketch;
    uint64_t steps;   /* between consecutive values of a file, or of a series */
    uint64_t streams; /* those files or series */
    uint64_t rises;
    double climb; /* the sum of the rises, and of their squares */
    double squared_climb;
    uint64_t falls;
    uint64_t even_steps; /* equal to the step before */
    /* Were it an angle, for each of PROFILE_TURNS: steps over the seam, and steps across the
     * circle. */
    uint64_t wraps[2];
    uint64_t half_turns[2];

    NameList levels;
    uint64_t *level_counts;
    size_t level_limit;

    /* Texts that may stand for numbers */
    uint64_t switches; /* on and off */
    uint64_t unknowns;
    uint64_t measures; /* a number and a unit */
    char *unit;        /* the first that was seen, or NULL */
    char *other_unit;
    bool spells_numbers; /* set it, and the next reading counts those texts as numbers */

    /* Of the first cells */
    uint64_t stamps[STAMP_DATE_TIME + 1]; /* by StampKind */
    uint64_t changes;
    size_t min_size;

    /* While reading */
    size_t file; /* the last that had the column, from 1 */
    uint64_t row;
    uint64_t previous_hash;
    double beside_targets;
} Profile;

/* A column's last value in one series of one file. Starts as {0}. */
typedef struct {
    bool is_known;
    double value; /* a number, or the index of a level */
    double step;
} Previous;

void profile_add_number(Profile *column, Slice cell, double value);
/* Returns the index of its level. Letter case and blanks set levels apart only if `is_exact`. */
size_t profile_add_text(Profile *column, Slice cell, char decimal, bool is_exact);
/* After a number or a text: notes how the value follows the one before. */
void profile_follow(Profile *column, Previous *previous, double value);

static inline bool profile_is_text(const Profile *column) {
    return column->texts > column->numbers;
}

static inline double profile_min(const Profile *column) {
    return -column->low.values[0];
}

static inline double profile_max(const Profile *column) {
    return column->high.values[0];
}

static inline bool profile_has_mixed_units(const Profile *column) {
    return column->other_unit && column->measures * 10 >= column->texts * 9 &&
           profile_is_text(column) && !column->wants_levels;
}

/* As a meter's total does. */
bool profile_only_rises(const Profile *column);
bool profile_is_counter(const Profile *column);
/* How most of the column's texts spell a time, or all of its numbers do. */
StampKind profile_stamp(const Profile *column);
