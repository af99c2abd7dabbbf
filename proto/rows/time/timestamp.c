#include "proto/rows/time/timestamp.h"

#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/base/zone.h"
#include "proto/rows/time/forms.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SPREADSHEET_DAY_OF_1970 = 25569 };

static const char NOT_A_TIME[] = "is not a time";
static const char AMBIGUOUS[] =
    "may have the day or the month first; set model.time.order, or pass --dates, as dmy or mdy";
static const char SHORT_YEAR[] =
    "may start or end with its year; set model.time.order, or pass --dates, as ymd, dmy or mdy";
static const char NAMED_ZONE[] = "ends in a word that is no known zone, or stands for several; set "
                                 "model.time.zone, or pass --time-zone, as in Asia/Kolkata";
static const char SMALL_NUMBER[] = "is a number of unknown unit; set model.time.unit to s, ms, us "
                                   "or ns, or to days for a spreadsheet's serial date";

/* Those in common use for just one offset. CST and IST, for two, need the model's zone. */
static const struct {
    const char *words;
    double hours;
} ABBREVIATIONS[] = {
    {"hst", -10},
    {"akst", -9},
    {"akdt pst", -8},
    {"pdt mst", -7},
    {"mdt", -6},
    {"cdt est", -5},
    {"edt", -4},
    {"nst", -3.5},
    {"adt brt", -3},
    {"ndt", -2.5},
    {"wet", 0},
    {"west bst cet met mez wat", 1},
    {"cest mest mesz eet sast cat", 2},
    {"eest msk eat idt", 3},
    {"pkt", 5},
    {"wib", 7},
    {"awst hkt sgt", 8},
    {"jst kst", 9},
    {"acst", 9.5},
    {"aest", 10},
    {"acdt", 10.5},
    {"aedt", 11},
    {"nzst", 12},
    {"nzdt", 13},
};

static StampKind kind_of_date(const Stamp *stamp) {
    return stamp->has_clock ? STAMP_DATE_TIME : STAMP_DATE;
}

StampKind timestamp_kind(Slice cell) {
    Stamp stamp = {0};
    bool is_clock = forms_read_clock(cell, CLOCK_ALONE, &stamp);
    if (forms_read_date(cell, &stamp)) {
        return is_clock ? STAMP_DATE_OR_CLOCK : kind_of_date(&stamp);
    }
    return is_clock ? STAMP_CLOCK : STAMP_NONE;
}

/* By value, since other programs pass such a stamp on as 2024031400.0 or 2.0240314e9. Only seconds
 * may have a fraction. */
static bool read_compact(double number, Stamp *stamp) {
    char digits[24];
    double whole = floor(number);
    if (number < 1.95e5 || number >= 2.1e13 || (whole != number && number < 1e13)) {
        return false;
    }
    snprintf(digits, sizeof digits, "%lld", (long long)whole);
    bool found = forms_read_compact(slice_of(digits), stamp);
    stamp->clock_s += found ? number - whole : 0;
    return found;
}

StampKind timestamp_compact_kind(double number) {
    Stamp stamp = {0};
    return read_compact(number, &stamp) ? kind_of_date(&stamp) : STAMP_NONE;
}

double timestamp_from_number(double number, TimeUnit unit) {
    static const double PER_SECOND[] = {
        [TIME_S] = 1, [TIME_MS] = 1e3, [TIME_US] = 1e6, [TIME_NS] = 1e9};
    if (unit == TIME_DAYS) {
        return round((number - SPREADSHEET_DAY_OF_1970) * DAY_S * 1e3) / 1e3;
    }
    if (unit == TIME_AUTO) {
        for (unit = TIME_S; unit < TIME_NS && fabs(number) >= 1e11 * PER_SECOND[unit]; unit++) {
        }
    }
    return number / PER_SECOND[unit];
}

static bool read_whole(Slice cell, int max, int *value) {
    double number = 0;
    bool fits = cell_read(cell, 0, &number) == CELL_NUMBER && number >= 0 && number <= max &&
                number == floor(number);
    *value = fits ? (int)number : 0;
    return fits;
}

/* A time of day, or a whole hour. 0010 is ten past midnight, and 930 half past nine. */
static bool read_clock_cell(Slice cell, Stamp *stamp) {
    int hour = 0;
    bool is_compact = cell.size >= 4 && scan_is_digit(cell.data[1]) && scan_is_digit(cell.data[2]);
    if (!is_compact && read_whole(cell, 24, &hour)) {
        stamp->clock_s = hour * HOUR_S;
        return true;
    }
    char padded[] = "0HMM";
    if (cell.size == 3 && read_whole(cell, 959, &hour)) {
        memcpy(padded + 1, cell.data, cell.size);
        cell = slice_of(padded);
    }
    return forms_read_clock(cell, CLOCK_AFTER_DATE, stamp);
}

static bool read_date_parts(const Slice *cells, size_t count, const TimeSpec *spec, Stamp *stamp) {
    if (!read_whole(cells[0], 9999, &stamp->year)) {
        return false;
    }
    stamp->year = stamp->year < 100 ? forms_full_year(stamp->year) : stamp->year;
    stamp->day = 1;
    if (spec->has_day_of_year) {
        return read_whole(cells[1], 366, &stamp->day) && forms_set_day_of_year(stamp, stamp->day);
    }
    return (read_whole(cells[1], 12, &stamp->month) || forms_read_month(cells[1], stamp)) &&
           (count < 3 || read_whole(cells[2], 31, &stamp->day));
}

/* None, or a time of day, or an hour with a minute and perhaps a second. */
static bool read_clock_parts(const Slice *cells, size_t count, Stamp *stamp) {
    int minute = 0;
    double second = 0;
    stamp->has_clock |= count > 0;
    bool valid = (count < 1 || read_clock_cell(cells[0], stamp)) &&
                 (count < 2 || read_whole(cells[1], 59, &minute)) &&
                 (count < 3 || cell_read(cells[2], 0, &second) == CELL_NUMBER);
    stamp->clock_s += 60 * minute + second;
    return valid && second >= 0 && second < 61;
}

static const char *settle_date(Stamp *stamp, const TimeSpec *spec, DateOrder order) {
    /* A few dates can seem to prove that the year is last, so the model's word goes first. */
    if (stamp->is_short && (order == DATES_YMD || spec->order == DATES_YMD)) {
        *stamp = forms_in_order(*stamp, DATES_YMD);
        stamp->open_order = false;
    } else if (stamp->open_order) {
        order = order == DATES_AUTO || order == DATES_YMD ? spec->order : order;
        if (stamp->open_year && order == DATES_AUTO) {
            return SHORT_YEAR;
        }
        order = order == DATES_AUTO || order == DATES_YMD ? forms_proven_order(stamp) : order;
        if (order == DATES_AUTO && stamp->day != stamp->month) {
            return AMBIGUOUS;
        }
        *stamp = forms_in_order(*stamp, order);
    }
    if (forms_is_date(stamp->year, stamp->month, stamp->day)) {
        return NULL;
    }
    return stamp->open_order ? "has day and month in the other order than expected" : NOT_A_TIME;
}

static double offset_of_abbreviation(Slice word, const TimeSpec *spec) {
    double offset_s = spec->zone ? zone_abbreviation_s(spec->zone, word) : NAN;
    for (size_t i = 0; isnan(offset_s) && i < COUNT_OF(ABBREVIATIONS); i++) {
        if (scan_is_word(word, ABBREVIATIONS[i].words)) {
            offset_s = ABBREVIATIONS[i].hours * HOUR_S;
        }
    }
    return offset_s;
}

Moment timestamp_moment(double time_s, const TimeSpec *spec) {
    return (Moment){.time_s = time_s,
                    .offset_s = spec->zone ? zone_offset_s(spec->zone, time_s)
                                           : spec->utc_offset_hours * HOUR_S};
}

/* `local_s` is what the stamp's clock shows, counted as if that were UTC. */
static const char *place(double local_s, const Stamp *stamp, const TimeSpec *spec, Moment *moment) {
    Slice name = stamp->zoned ? slice_of("") : stamp->zone_name;
    bool is_region = name.size > 0 && memchr(name.data, '/', name.size);
    bool is_written = stamp->zoned || name.size > 0;
    const Zone *zone = is_region ? zone_find(name) : is_written ? NULL : spec->zone;
    double again_s = 0;
    double offset_s = zone           ? zone_local_offset_s(zone, local_s, &again_s)
                      : stamp->zoned ? stamp->zone_s
                      : is_written   ? offset_of_abbreviation(name, spec)
                                     : spec->utc_offset_hours * HOUR_S;
    if (isnan(offset_s)) {
        return NAMED_ZONE;
    }
    *moment = timestamp_moment(local_s - offset_s, spec);
    moment->again_s = again_s;
    moment->has_zone = is_written;
    if (spec->uses_written_zone && is_written && !stamp->is_utc) {
        moment->offset_s = offset_s;
    }
    return NULL;
}

static const char *read_count(double number, const Stamp *clock, const TimeSpec *spec,
                              Moment *moment) {
    if (spec->unit == TIME_AUTO && fabs(number) < 1e8) {
        return SMALL_NUMBER;
    }
    double time_s = timestamp_from_number(number, spec->unit) + clock->clock_s;
    if (!(time_s > -6e10 && time_s < 2.5e11)) {
        return NOT_A_TIME;
    }
    *moment = timestamp_moment(time_s, spec);
    return spec->unit == TIME_DAYS ? place(time_s, clock, spec, moment) : NULL;
}

const char *timestamp_read_moment(const Slice *cells, size_t count, const TimeSpec *spec,
                                  DateOrder order, Moment *moment) {
    Stamp stamp = {0};
    double number = 0;
    bool is_date = forms_read_date(cells[0], &stamp);
    bool is_number = !is_date && cell_read(cells[0], 0, &number) == CELL_NUMBER;
    bool is_year =
        is_number && number < 1e4 && count > 1 &&
        (count > 2 || (number >= 1e3 && spec->unit == TIME_AUTO) || spec->has_day_of_year);
    bool is_count =
        is_number && !is_year && (spec->unit != TIME_AUTO || !read_compact(number, &stamp));
    size_t date_count = is_year ? size_min(count, spec->has_day_of_year ? 2 : 3) : 1;
    bool has_date = is_year ? read_date_parts(cells, count, spec, &stamp) : is_number || is_date;
    if (!has_date || !read_clock_parts(cells + date_count, count - date_count, &stamp)) {
        return NOT_A_TIME;
    }
    if (is_count) {
        return read_count(number, &stamp, spec, moment);
    }
    const char *problem = settle_date(&stamp, spec, order);
    bool ends_day = spec->midnight_ends_day && stamp.has_clock && stamp.clock_s == 0;
    double days = problem ? 0 : calendar_days(stamp.year, stamp.month, stamp.day + ends_day);
    return problem ? problem : place(days * DAY_S + stamp.clock_s, &stamp, spec, moment);
}

const char *timestamp_read(const Slice *cells, size_t count, const TimeSpec *spec, DateOrder order,
                           double *time_s) {
    Moment moment = {0};
    const char *problem = timestamp_read_moment(cells, count, spec, order, &moment);
    *time_s = moment.time_s;
    return problem;
}

/* By the mean Gregorian year, which stays within two days of the calendar. */
static double season(double days) {
    double years = days / 365.2425;
    return years - floor(years);
}

double timestamp_derive(Derive derive, Moment moment) {
    double local_s = moment.time_s + moment.offset_s;
    double days = floor(local_s / DAY_S);
    double hour = (local_s - days * DAY_S) / HOUR_S;
    double weekday = days + 3 - 7 * floor((days + 3) / 7); /* 1970 began on a Thursday */
    switch (derive) {
    case DERIVE_HOUR:
        return hour;
    case DERIVE_HOUR_SIN:
        return sin(2 * M_PI * hour / 24);
    case DERIVE_HOUR_COS:
        return cos(2 * M_PI * hour / 24);
    case DERIVE_WEEKDAY:
        return weekday;
    case DERIVE_WEEKDAY_SIN:
        return sin(2 * M_PI * weekday / 7);
    case DERIVE_WEEKDAY_COS:
        return cos(2 * M_PI * weekday / 7);
    case DERIVE_WEEKEND:
        return weekday >= 5;
    case DERIVE_SEASON:
        return season(days);
    case DERIVE_SEASON_SIN:
        return sin(2 * M_PI * season(days));
    case DERIVE_SEASON_COS:
        return cos(2 * M_PI * season(days));
    default:
        return NAN;
    }
}
