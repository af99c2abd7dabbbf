/* Finds the columns that hold a row's time. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <math.h>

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
enum { YEAR, MONTH, DAY, HOUR, MINUTE };

const char ID_WORDS[] =
    "id uid serial imei userid deviceid meterid sensorid stationid nodeid siteid";

static bool is_named(const Profile *column, const char *names) {
    return scan_is_word(slice_of(column->name), names);
}

bool plan_name_has(const Profile *column, const char *words) {
    for (const char *at = column->name; *at;) {
        Slice word = {at, 0};
        /* A capital after a small letter starts a word, as in HourEnding. */
        while (scan_is_letter(at[word.size]) &&
               !(word.size > 0 && at[word.size] <= 'Z' && at[word.size - 1] >= 'a')) {
            word.size++;
        }
        if (word.size > 0 && scan_is_word(word, words)) {
            return true;
        }
        at += word.size + (word.size == 0);
    }
    return false;
}

size_t plan_count_values(const Profile *column) {
    size_t count = 0;
    while (count < EXTREME_VALUES && isfinite(column->high.values[count])) {
        count++;
    }
    return profile_is_text(column) ? column->levels.count : count;
}

/* Sorted ids rise too, but seldom. */
static bool moves_like_time(const Profile *column) {
    uint64_t moves = column->rises + column->falls;
    return (moves > FEW_LEVELS || moves * 10 > column->steps) &&
           profile_min(column) > EARLIEST_EPOCH_S && !plan_name_has(column, ID_WORDS);
}

/* A spreadsheet's days, from 1970 to 2099. Seconds since midnight may look the same. */
static bool may_count_days(const Profile *column) {
    return !profile_is_text(column) && column->numbers > 0 && profile_min(column) >= 25569 &&
           profile_max(column) < 73051;
}

static bool counts_days(const Profile *column) {
    return may_count_days(column) && is_named(column, "date datetime date_time");
}

/* 14.03.24 may be a date or a time of day, which a single other cell settles. */
static StampKind kind_of(const Profile *column) {
    StampKind kind = profile_stamp(column);
    const uint64_t *stamps = column->stamps;
    if (!profile_is_text(column) && plan_name_has(column, ID_WORDS)) {
        return STAMP_NONE;
    }
    if (counts_days(column)) {
        return column->has_fractions ? STAMP_DATE_TIME : STAMP_DATE;
    }
    if (kind != STAMP_DATE_OR_CLOCK || stamps[STAMP_DATE] + stamps[STAMP_CLOCK] == 0) {
        return kind;
    }
    return stamps[STAMP_DATE] > stamps[STAMP_CLOCK] ? STAMP_DATE : STAMP_CLOCK;
}

static bool is_numeric_time(const Profile *column) {
    bool rises = column->rises > 0 && column->falls * 100 <= column->steps;
    bool falls = column->falls > 0 && column->rises * 100 <= column->steps;
    return !profile_is_text(column) && column->numbers > 0 && profile_stamp(column) == STAMP_NONE &&
           (is_named(column, "time timestamp ts date datetime date_time _time epoch") ||
            (rises && is_named(column, "t seconds elapsed millis uptime")) ||
            ((rises || falls) && moves_like_time(column)));
}

/* A year may also be written as 0 or 1, for the first or the second of a study. */
bool plan_is_time(const Profile *column) {
    return kind_of(column) != STAMP_NONE || is_numeric_time(column) || is_named(column, "year") ||
           (is_named(column, PARTS[YEAR].names) && !column->has_fractions &&
            profile_min(column) > 1);
}

/* Columns that together may be the time. */
typedef struct {
    const Profile *columns[SPEC_MAX_TIME_COLUMNS];
    size_t count;
    uint64_t changes;
    bool has_day_of_year;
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
        if (kind == STAMP_NONE ? is_numeric_time(column) : kind_of(column) == kind) {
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

/* Without its leading zeros 0010 would pass for ten o'clock, but 0 and 900 are clear. */
static bool is_unpadded_clock(const Profile *column) {
    double lowest = profile_min(column) > 0 ? profile_min(column) : -column->low.values[1];
    return lowest >= 100 && profile_max(column) <= 2400;
}

/* Unlike hours of sunshine, it counts up until it starts again. */
static bool counts_up(const Profile *column, double max) {
    return !profile_is_text(column) && !column->has_fractions && column->numbers > 0 &&
           profile_min(column) >= 0 && profile_max(column) <= max &&
           column->rises > 3 * column->falls;
}

/* A time of day: 18:00, 1800 or 18. A day on which the clocks go back has an hour 25. */
static const Profile *find_clock(const Profiles *profiles, const Profile *date) {
    const Profile *clock = best_of_kind(profiles, STAMP_CLOCK).columns[0];
    for (size_t i = 0; !clock && i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        bool is_clock = is_named(column, "time hhmm hhmmss hour_minute hourminute hrmin") &&
                        !column->has_fractions && !profile_is_text(column) &&
                        profile_max(column) <= 240000 &&
                        (column->min_size >= 4 || profile_max(column) <= PARTS[HOUR].max ||
                         is_unpadded_clock(column));
        clock =
            is_clock || (column != date && kind_of(column) == STAMP_DATE_OR_CLOCK) ? column : NULL;
    }
    clock = clock ? clock : find_part(profiles, HOUR, date);
    for (size_t i = 0; !clock && i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        bool is_hour =
            plan_name_has(column, "hour hr he hourending hrend heure hora ora stunde uur");
        clock = is_hour && counts_up(column, PARTS[HOUR].max + 1) ? column : NULL;
    }
    return clock;
}

/* Adds the minute and the second only to a plain hour. */
static Candidate with_clock(const Profiles *profiles, Candidate date, const Profile *column) {
    for (size_t part = MINUTE; column; part++) {
        date = extended(date, column);
        bool goes_on = part < COUNT_OF(PARTS) && !profile_is_text(column) &&
                       (part > MINUTE || profile_max(column) <= PARTS[HOUR].max + 1);
        column = goes_on ? find_part(profiles, part, column) : NULL;
    }
    return date;
}

static const Profile *find_day_of_year(const Profiles *profiles) {
    for (size_t i = 0; i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        bool is_named_so = plan_name_has(column, "doy yday jday jd julian dayofyear") ||
                           (plan_name_has(column, "day") && (plan_name_has(column, "year") ||
                                                             profile_max(column) > PARTS[DAY].max));
        if (is_named_so && !profile_is_text(column) && !column->has_fractions &&
            profile_min(column) >= 1 && profile_max(column) <= 366) {
            return column;
        }
    }
    return NULL;
}

/* A year and a month alone are a time only where each row has a new month. */
static Candidate in_parts(const Profiles *profiles) {
    const Profile *year = find_part(profiles, YEAR, NULL);
    const Profile *month = year ? find_part(profiles, MONTH, year) : NULL;
    const Profile *day = month ? find_part(profiles, DAY, month) : NULL;
    Candidate date = extended((Candidate){0}, year);
    if (day) {
        date = extended(extended(date, month), day);
    } else if (year && (day = find_day_of_year(profiles))) {
        date = extended(date, day);
        date.has_day_of_year = true;
    } else {
        bool is_monthly =
            month && profile_min(year) >= 1000 && (month->rises + month->falls) * 2 > month->steps;
        return is_monthly ? extended(date, month) : (Candidate){0};
    }
    const Profile *hour = find_part(profiles, HOUR, day);
    return with_clock(profiles, date, hour ? hour : find_clock(profiles, day));
}

static void add_time_column(TimeSpec *time, const char *name) {
    time->columns = mem_resize(time->columns, time->column_count + 1, sizeof *time->columns);
    time->columns[time->column_count++] = mem_strdup(name);
}

static Candidate find_time(const Profiles *profiles) {
    Candidate best = best_of_kind(profiles, STAMP_DATE_TIME);
    Candidate date = best_of_kind(profiles, STAMP_DATE);
    date = date.count ? date : best; /* a spreadsheet writes a date with midnight */
    for (size_t i = 0; date.count == 0 && i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        date = extended(date, kind_of(column) == STAMP_DATE_OR_CLOCK ? column : NULL);
    }
    if (date.count) {
        best = livelier(best, with_clock(profiles, date, find_clock(profiles, date.columns[0])));
    }
    return livelier(livelier(best, in_parts(profiles)), best_of_kind(profiles, STAMP_NONE));
}

void plan_find_time_columns(Plan *plan) {
    const NameList *named = &plan->options.time_columns;
    TimeSpec *time = &plan->spec.time;
    Candidate found = named->count ? (Candidate){0} : find_time(&plan->profiles);
    for (size_t i = 0; i < named->count + found.count; i++) {
        add_time_column(time, named->count ? named->items[i] : found.columns[i]->name);
    }
    const Profile *second =
        named->count > 1 ? profiles_find(&plan->profiles, named->items[1]) : NULL;
    time->has_day_of_year =
        found.has_day_of_year || (second && second == find_day_of_year(&plan->profiles));
    time->unit = plan->options.time_unit;
}

/* From 2031 on, some Unix seconds have the digits of an hour, such as 1950010100. */
static bool needs_seconds_named(const Profile *column) {
    return profile_stamp(column) == STAMP_NONE && profile_min(column) >= 1e9 &&
           profile_max(column) < 1e10;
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
    bool is_year =
        time->column_count > 1 && profile_min(column) >= 1e3 && profile_max(column) < 1e4;
    if (time->unit != TIME_AUTO || time->column_count > 2 || is_year || time->has_day_of_year ||
        profile_is_text(column) || column->numbers == 0) {
        return true;
    }
    if (counts_days(column)) {
        time->unit = TIME_DAYS;
        return true;
    }
    char text[NUMBER_TEXT_SIZE];
    Slice earliest = slice_of(number_text(profile_min(column), text));
    double time_s = 0;
    if (!timestamp_read(&earliest, 1, time, DATES_AUTO, &time_s)) {
        warn_of_short_years(plan, column);
        time->unit = needs_seconds_named(column) ? TIME_S : TIME_AUTO;
        return true;
    }
    if (plan->options.derives || plan->options.join_max_age_s > 0 || time->resample) {
        return error_set(error, ERROR_INVALID,
                         "the time %s starts at %s, which does not show its unit; add --time-unit "
                         "with s, ms, us, ns or days",
                         column->name, text);
    }
    if (may_count_days(column)) {
        plan_warn(plan,
                  "%s is read as seconds. If it holds a spreadsheet's dates, add --time-unit days.",
                  column->name);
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
    time->zone = options->zone;
    bool has_settings = false;
    for (size_t i = 0; i < plan->spec.input_count; i++) {
        has_settings |= plan->spec.inputs[i].is_on_change;
    }
    time->warm_start = (needs_step || has_settings) && !spec_has_series(&plan->spec);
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
    plan_find_time_habits(plan);
    plan_propose_series(plan);
    return plan_choose_step(plan, error);
}
