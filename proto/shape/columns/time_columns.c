/* Finds the columns that hold a row's time. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"

static const double EARLIEST_EPOCH_S = 9e8; /* 1998 */

/* A time in parts. Where two share a name, as MM and mm do, the month comes first. */
static const struct TimePart {
    const char *names;
    const char *short_names; /* which count only beside the part before */
    double max;
} PARTS[SPEC_MAX_TIME_COLUMNS] = {
    {"year yyyy yy yr", "", 9999}, {"month mon", "mm mo mn m", 12}, {"day", "dd dy da d", 31},
    {"hour hr hh", "h", 24},       {"minute", "min mm mn mi", 59},  {"second", "sec ss", 61},
};
enum { YEAR, MONTH, DAY, HOUR };

static bool is_named(const Profile *column, const char *names) {
    return scan_is_word(slice_of(column->name), names);
}

static bool is_numeric_time(const Profile *column) {
    bool rises = column->rises > 0 && column->falls * 100 <= column->steps;
    bool falls = column->falls > 0 && column->rises * 100 <= column->steps;
    return !profile_is_text(column) && column->numbers > 0 && profile_stamp(column) == STAMP_NONE &&
           (is_named(column, "time timestamp ts date datetime date_time _time epoch") ||
            (rises && is_named(column, "t seconds elapsed millis uptime")) ||
            ((rises || falls) && profile_min(column) > EARLIEST_EPOCH_S));
}

/* A year may also be written as 0 or 1, for the first or the second of a study. */
bool plan_is_time(const Profile *column) {
    return profile_stamp(column) != STAMP_NONE || is_numeric_time(column) ||
           is_named(column, "year") ||
           (is_named(column, PARTS[YEAR].names) && !column->has_fractions &&
            profile_min(column) > 1);
}

/* Columns that together may be the time. */
typedef struct {
    const Profile *columns[SPEC_MAX_TIME_COLUMNS];
    size_t count;
    uint64_t changes;
} Candidate;

static Candidate extended(Candidate candidate, const Profile *column) {
    if (column) {
        candidate.columns[candidate.count++] = column;
        candidate.changes =
            column->changes > candidate.changes ? column->changes : candidate.changes;
    }
    return candidate;
}

/* The first stands, unless the other changes far more often: a device also sends times such as that
 * of its last start. */
static Candidate livelier(Candidate first, Candidate other) {
    return first.count == 0 || other.changes > 2 * first.changes ? other : first;
}

/* STAMP_NONE asks for a time in plain numbers. */
static Candidate best_of_kind(const Profiles *profiles, StampKind kind) {
    Candidate best = {0};
    for (size_t i = 0; i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        if (kind == STAMP_NONE ? is_numeric_time(column) : profile_stamp(column) == kind) {
            best = livelier(best, extended((Candidate){0}, column));
        }
    }
    return best;
}

/* A date's parts come in any order, but there are no month 0 and day 0. */
static bool is_beside(const Profile *column, size_t part, const Profile *before) {
    if (!before || part >= HOUR) {
        return before && column == before + 1;
    }
    return column - before <= 2 && before - column <= 2 && profile_min(column) >= 1;
}

static const Profile *find_part(const Profiles *profiles, size_t part, const Profile *before) {
    for (size_t i = 0; i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        if ((is_named(column, PARTS[part].names) ||
             (is_beside(column, part, before) && is_named(column, PARTS[part].short_names))) &&
            profile_max(column) <= PARTS[part].max) {
            return column;
        }
    }
    return NULL;
}

static Candidate in_parts(const Profiles *profiles) {
    Candidate parts = {0};
    const Profile *column = NULL;
    while (parts.count < COUNT_OF(PARTS) && (column = find_part(profiles, parts.count, column))) {
        parts = extended(parts, column);
    }
    return parts.count > DAY ? parts : (Candidate){0};
}

/* Without its leading zeros 0010 would pass for ten o'clock, but 0 and 900 are clear. */
static bool is_unpadded_clock(const Profile *column) {
    double lowest = profile_min(column) > 0 ? profile_min(column) : -column->low.values[1];
    return lowest >= 100 && profile_max(column) <= 2400;
}

/* A time of day: 18:00, 1800 or 18. */
static const Profile *find_clock(const Profiles *profiles, const Profile *date) {
    const Profile *clock = best_of_kind(profiles, STAMP_CLOCK).columns[0];
    for (size_t i = 0; !clock && i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        bool is_clock = is_named(column, "time hhmm hhmmss") && !column->has_fractions &&
                        !profile_is_text(column) && profile_max(column) <= 240000 &&
                        (column->min_size >= 4 || profile_max(column) <= PARTS[HOUR].max ||
                         is_unpadded_clock(column));
        clock = is_clock ? column : NULL;
    }
    return clock ? clock : find_part(profiles, HOUR, date);
}

static void add_time_column(TimeSpec *time, const char *name) {
    time->columns = mem_resize(time->columns, time->column_count + 1, sizeof *time->columns);
    time->columns[time->column_count++] = mem_strdup(name);
}

static void find_time_columns(TimeSpec *time, const Profiles *profiles) {
    Candidate best = best_of_kind(profiles, STAMP_DATE_TIME);
    Candidate date = best_of_kind(profiles, STAMP_DATE);
    date = date.count ? date : best; /* a spreadsheet writes a date with midnight */
    if (date.count) {
        best = livelier(best, extended(date, find_clock(profiles, date.columns[0])));
    }
    best = livelier(livelier(best, in_parts(profiles)), best_of_kind(profiles, STAMP_NONE));
    for (size_t i = 0; i < best.count; i++) {
        add_time_column(time, best.columns[i]->name);
    }
}

/* From 2031 on, some Unix seconds have the digits of an hour, such as 1950010100. */
static bool needs_seconds_named(const Plan *plan, const Profile *column) {
    return profile_stamp(column) == STAMP_NONE && profile_min(column) >= 1e9 &&
           profile_max(column) < 1e10 && (!plan->options.is_plain || profile_max(column) > 1.95e9);
}

static bool is_stamp_without_century(double number) {
    double century = number < 1e10 ? 20e10 : 20e12;
    return number >= century / 200 && timestamp_compact_kind(century + number) != STAMP_NONE;
}

static void warn_of_short_years(Plan *plan, const Profile *column) {
    if (profile_stamp(column) == STAMP_NONE && is_stamp_without_century(profile_min(column)) &&
        is_stamp_without_century(profile_max(column))) {
        plan_warn(plan,
                  "%s is read as a count since 1970, but its digits also fit YYMMDDHHMM. If they "
                  "mean that, write the year in full.",
                  column->name);
    }
}

/* Small numbers, such as a logger's seconds since it started, do not show their unit. Any unit will
 * do for finding gaps, but not for a time of day or the age of a reading. */
static bool choose_unit(Plan *plan, Error *error) {
    TimeSpec *time = &plan->spec.time;
    const Profile *column = profiles_find(&plan->profiles, time->columns[0]);
    time->unit = plan->options.time_unit;
    if (time->unit != TIME_AUTO || time->column_count > 2 || profile_is_text(column) ||
        column->numbers == 0) {
        return true;
    }
    char text[NUMBER_TEXT_SIZE];
    Slice earliest = slice_of(number_text(profile_min(column), text));
    double time_s = 0;
    if (!timestamp_read(&earliest, 1, time, DATES_AUTO, &time_s)) {
        warn_of_short_years(plan, column);
        time->unit = needs_seconds_named(plan, column) ? TIME_S : TIME_AUTO;
        return true;
    }
    if (plan->options.derives || plan->options.join_max_age_s > 0 || time->resample) {
        return error_set(error, ERROR_INVALID,
                         "the time %s starts at %s, which does not show its unit; add --time-unit "
                         "with s, ms, us, ns or days",
                         column->name, text);
    }
    time->unit = TIME_S;
    return true;
}

bool plan_choose_time(Plan *plan, Error *error) {
    const InitOptions *options = &plan->options;
    TimeSpec *time = &plan->spec.time;
    bool needs_step = options->ahead || options->lag_count;
    bool needs_join = plan->spec.long_table.name && options->join_max_age_s == 0;
    const char *needs_time = options->derives          ? "--derive"
                             : options->resample_s > 0 ? "--resample"
                             : needs_join              ? "a long table"
                                                       : NULL;
    time->resample = options->resample_s > 0;
    time->step_s = options->resample_s;
    time->utc_offset_hours = options->utc_offset_hours;
    for (size_t i = 0; i < options->time_columns.count; i++) {
        add_time_column(time, options->time_columns.items[i]);
    }
    if (time->column_count == 0) {
        find_time_columns(time, &plan->profiles);
    }
    time->warm_start = needs_step && !options->is_plain && !spec_has_series(&plan->spec);
    if (time->column_count == 0) {
        plan_propose_series(plan);
        if (needs_step) {
            plan_warn(plan, "No column looks like a time, so rows count as evenly spaced and gaps "
                            "go unseen. Name it with --time.");
        }
        return !needs_time ||
               error_set(error, ERROR_INVALID,
                         "%s: no column looks like a time; name it with --time", needs_time);
    }
    if (!choose_unit(plan, error)) {
        return false;
    }
    plan_propose_series(plan);
    return plan_choose_step(plan, error);
}
