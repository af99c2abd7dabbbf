/* The distance in time between rows, and what follows from it. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/base/zone.h"
#include "proto/rows/time/record_time.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_GAPS = 4096, UNEVEN_ONE_IN = 10, SPAN_TEXT_SIZE = 32 };
enum { LEAST_DAYS = 3, LEAST_STEPS_A_DAY = 4 };

typedef struct {
    double *seconds;
    size_t count;
    size_t backward;
    size_t repeats;
    size_t series; /* of the file that has the most */
    bool will_be_sorted;
    double first_s; /* NaN until a time is read */
    Error unread;   /* the first time that could not be read */
} Gaps;

static void note_time(Gaps *gaps, double previous, double now) {
    if (now > previous || (gaps->will_be_sorted && now < previous)) {
        gaps->seconds[gaps->count++] = fabs(now - previous);
    }
    gaps->backward += now < previous && !gaps->will_be_sorted;
    gaps->repeats += now == previous;
    gaps->first_s =
        isnan(gaps->first_s) || gaps->will_be_sorted ? fmin(now, gaps->first_s) : gaps->first_s;
}

static bool collect_gaps(Plan *plan, const Input *file, Gaps *gaps, Error *error) {
    const TimeSpec *time = &plan->spec.time;
    RecordTime times = record_time_new(&plan->spec);
    size_t target = binding_want(&times.binding, plan->options.targets.items[0]);
    Look look = look_open(file, &plan->options, &plan->spec, error);
    RecentMap last_times = {.max_count = SPEC_DEFAULT_SERIES};
    for (Record record; gaps->count < MAX_GAPS && look_next(&look, &record, error);) {
        DateOrder order = look_dialect(&look)->dates;
        double now = NAN;
        const char *problem = record_time_read(&times, &record, order, &now);
        const Slice *reading = binding_cell(&times.binding, target, &record);
        if (!problem && look_is_repeat(&look, &record)) {
            continue;
        }
        if (plan_joins(plan) && (!reading || reading->size == 0)) {
            continue; /* a join makes one row for each reading of the target */
        }
        if (problem && !record.problem && gaps->unread.kind == ERROR_NONE) {
            char quoted[CELL_QUOTE_SIZE];
            error_format(&gaps->unread, ERROR_INVALID, "%s: line %" PRIu64 ": %s: %s %s",
                         file->name, record.line, time->columns[0],
                         cell_quote(times.cells[0], quoted), problem);
        }
        now = problem ? NAN : now; /* the reader reports those later */
        bool is_first = !recent_map_find(&last_times, look.series);
        double *last = recent_map_use(&last_times, look.series, 0, sizeof *last);
        note_time(gaps, is_first ? NAN : *last, now);
        *last = now;
    }
    gaps->series = size_max(gaps->series, last_times.count);
    recent_map_free(&last_times);
    record_time_free(&times);
    return look_close(&look, error);
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static bool check_order(const Plan *plan, const Gaps *gaps, Error *error) {
    const char *need = plan->spec.time.resample ? "resampling needs" : "lags and forecasts need";
    if (gaps->count + gaps->backward == 0 && gaps->unread.kind != ERROR_NONE) {
        *error = gaps->unread;
        return false;
    }
    if (gaps->count <= gaps->backward) {
        return error_set(error, ERROR_INVALID,
                         "%s rows in order of time, oldest first, and %s (the time is %s)", need,
                         gaps->backward ? "these run backwards; reverse or sort them"
                                        : "these all have one time; see --time",
                         plan->spec.time.columns[0]);
    }
    if (gaps->repeats * 2 > gaps->count && !plan->spec.time.resample) {
        return error_set(error, ERROR_INVALID,
                         "%s one row for each time, and %zu of %zu rows repeat the time before; "
                         "tell the devices apart with --series %s, give each a file of its own, or "
                         "see --time and --resample",
                         need, gaps->repeats, gaps->repeats + gaps->count + gaps->backward,
                         plan->likely_series ? plan->likely_series : "COL");
    }
    return true;
}

/* As a flag takes it: 90s, 5m, 1h or 7d. */
static const char *span_text(double seconds, char text[SPAN_TEXT_SIZE]) {
    static const double UNIT_SECONDS[] = {86400, 3600, 60, 1};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(UNIT_SECONDS) && fmod(seconds, UNIT_SECONDS[unit]) != 0) {
        unit++;
    }
    snprintf(text, SPAN_TEXT_SIZE, "%g%c", seconds / UNIT_SECONDS[unit], "dhms"[unit]);
    return text;
}

static double round_step_above(double seconds) {
    static const double STEPS[] = {0.01, 0.1, 1,   2,    5,    10,   15,    30,    60,   120,
                                   300,  600, 900, 1800, 3600, 7200, 10800, 21600, 43200};
    for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
        if (STEPS[i] >= seconds) {
            return STEPS[i];
        }
    }
    return ceil(seconds / 86400) * 86400;
}

static void warn_of_uneven_steps(Plan *plan, const Gaps *gaps) {
    const TimeSpec *time = &plan->spec.time;
    size_t uneven = gaps->repeats + gaps->backward;
    size_t total = gaps->count + uneven;
    size_t empty = 0;
    for (size_t i = 0; i < gaps->count; i++) {
        uneven += fabs(gaps->seconds[i] - time->step_s) >= time->step_s / 2;
        empty += gaps->seconds[i] >= 1.5 * time->step_s;
    }
    size_t lost = time->resample ? empty : uneven;
    if (lost * UNEVEN_ONE_IN <= total) {
        return;
    }
    double long_s = gaps->seconds[gaps->count - 1 - gaps->count / (2 * (size_t)UNEVEN_ONE_IN)];
    char step[SPAN_TEXT_SIZE];
    char wider[SPAN_TEXT_SIZE];
    plan_warn(
        plan,
        "The steps in time are uneven: %zu of %zu are off the step of %s (%g s) by half of it "
        "or more. Each counts as a gap, and rows whose lags or forecast would cross a gap are "
        "lost. Try --resample %s, which averages the rows within each such step.",
        lost, total, span_text(time->step_s, step), time->step_s,
        span_text(round_step_above(long_s), wider));
}

/* Half the usual step of the rarest column: readings of one time then join, and none of the time
 * before. */
static void choose_join(Plan *plan, double step_s) {
    const Profile *target = profiles_find(&plan->profiles, plan->options.targets.items[0]);
    uint64_t rarest = target->cells;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        uint64_t cells = plan->profiles.columns[i].cells;
        rarest =
            plan->verdicts[i].role == ROLE_INPUT && !plan->verdicts[i].is_setting && cells < rarest
                ? cells
                : rarest;
    }
    char age[SPAN_TEXT_SIZE];
    plan->spec.join_max_age_s = step_s * round((double)target->cells / (double)rarest) / 2;
    tell(plan->options.listener.note,
         "Readings up to %s apart make one row; --join sets another age.",
         span_text(plan->spec.join_max_age_s, age));
}

static void note_choice(const Plan *plan, const Gaps *gaps) {
    const TimeSpec *time = &plan->spec.time;
    Buffer text = {0};
    for (size_t i = 0; i < time->column_count; i++) {
        buffer_printf(&text, "%s%s", i ? ", " : "", time->columns[i]);
    }
    char words[SPAN_TEXT_SIZE];
    struct tm parts;
    time_t first = isnan(gaps->first_s) ? 0 : (time_t)floor(gaps->first_s);
    if (!isnan(gaps->first_s) && gmtime_r(&first, &parts) &&
        strftime(words, sizeof words, "%Y-%m-%d %H:%M:%S", &parts)) {
        buffer_printf(&text, "; it starts at %s UTC", words);
    }
    if (time->step_s > 0) {
        buffer_printf(&text, ", in steps of %s", span_text(time->step_s, words));
    }
    tell(plan->options.listener.note, "The time is taken from %s.", text.data);
    buffer_free(&text);
}

/* It takes a few days to tell a daily cycle from a trend, and a series that lasts through most of
 * one. A time that starts near zero is no clock. */
static bool can_show_daily_cycle(const Plan *plan, const Gaps *gaps, double step_s) {
    double rows = (double)profiles_find(&plan->profiles, plan->options.targets.items[0])->cells;
    double days = rows * step_s / DAY_S;
    return plan->spec.time.step_s * LEAST_STEPS_A_DAY <= DAY_S && days >= LEAST_DAYS &&
           days >= 0.9 * (double)(gaps->series * plan->files.count) &&
           fabs(gaps->first_s) > 365.0 * DAY_S;
}

static bool is_default_forecast(const InitOptions *options) {
    return options->ahead && !options->derives && !options->lag_count && !options->inputs.count;
}

static bool use_gaps(Plan *plan, Gaps *gaps, Error *error) {
    TimeSpec *time = &plan->spec.time;
    bool needs_step = plan->options.ahead || plan->options.lag_count;
    if ((needs_step || time->resample) && !check_order(plan, gaps, error)) {
        return false;
    }
    qsort(gaps->seconds, gaps->count, sizeof(double), compare_doubles);
    double median = gaps->count ? gaps->seconds[gaps->count / 2] : 1;
    double step_s = median < 1 ? tune_round(median) : round(median * 1000) / 1000;
    if (needs_step && !time->resample) {
        time->step_s = step_s;
    }
    note_choice(plan, gaps);
    if (is_default_forecast(&plan->options) && can_show_daily_cycle(plan, gaps, step_s)) {
        plan_add_derived(plan, DERIVE_HOUR_SIN);
        plan_add_derived(plan, DERIVE_HOUR_COS);
    }
    if (needs_step) {
        warn_of_uneven_steps(plan, gaps);
    }
    if (plan->spec.long_table.name && plan->spec.join_max_age_s == 0 && !time->resample) {
        choose_join(plan, step_s);
    }
    return true;
}

bool plan_choose_step(Plan *plan, Error *error) {
    Gaps gaps = {.seconds = mem_alloc(MAX_GAPS, sizeof(double)),
                 .will_be_sorted = plan->spec.long_table.name != NULL,
                 .first_s = NAN};
    bool ok = true;
    for (size_t i = 0; ok && i < plan->files.count && gaps.count < MAX_GAPS; i++) {
        ok = collect_gaps(plan, &plan->files.items[i], &gaps, error);
    }
    ok = ok && use_gaps(plan, &gaps, error);
    free(gaps.seconds);
    return ok;
}
