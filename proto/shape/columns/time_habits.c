/* What a file's time stamps leave unsaid, and only a run of them shows. */
#include "proto/shape/plan.h"

#include "proto/base/zone.h"
#include "proto/rows/time/date_order.h"
#include "proto/rows/time/record_time.h"

#include <math.h>

enum { MAX_RECORDS = 1 << 20, USUAL_RECORDS = 4096 };

/* The order is the model's, since a later row may come alone. */
static void find_order(Plan *plan, const Input *file, DateEvidence *evidence) {
    RecordTime times = record_time_new(&plan->spec);
    Error ignored; /* the file has been read once already */
    Look look = look_open(file, &plan->options, &plan->spec, &ignored);
    Record record;
    for (size_t count = 0;
         count < (evidence->has_dates ? MAX_RECORDS : USUAL_RECORDS) &&
         !date_evidence_is_enough(evidence) && look_next(&look, &record, &ignored);
         count++) {
        binding_match(&times.binding, record.names, record.count, record.scope);
        const Slice *cell = binding_cell(&times.binding, times.columns[0], &record);
        date_evidence_add(evidence, 0, cell ? *cell : slice_of(""));
    }
    look_close(&look, &ignored);
    record_time_free(&times);
}

typedef struct {
    size_t late_midnights; /* that follow the last row of their own date */
    size_t early_midnights;
    double least_offset_s; /* NaN unless a stamp has a zone */
} Habits;

static void note_midnight(Habits *habits, double previous_s, double local_s) {
    if (fmod(local_s, DAY_S) == 0 && fabs(local_s - previous_s) < DAY_S) {
        habits->late_midnights += previous_s - local_s > DAY_S / 2.0;
        habits->early_midnights += previous_s < local_s;
    }
}

static void follow_stamps(const Plan *plan, const Input *file, Habits *habits) {
    ModelSpec as_written = plan->spec;
    as_written.time.uses_written_zone = true;
    RecordTime times = record_time_new(&as_written);
    Error ignored;
    Look look = look_open(file, &plan->options, &plan->spec, &ignored);
    double previous_s = NAN;
    bool has_stepped_back = false;
    Record record;
    for (size_t count = 0; count < USUAL_RECORDS && look_next(&look, &record, &ignored); count++) {
        double time_s = 0;
        if (record_time_read(&times, &record, look_dialect(&look)->dates, &time_s) ||
            look_is_repeat(&look, &record)) {
            continue;
        }
        double local_s = time_s + times.moment.offset_s;
        /* A step back to midnight may also start a day's rows of another device. */
        habits->early_midnights +=
            has_stepped_back && local_s > previous_s && local_s - previous_s < DAY_S;
        size_t late = habits->late_midnights;
        note_midnight(habits, previous_s, local_s);
        has_stepped_back =
            habits->late_midnights > late || (has_stepped_back && local_s == previous_s);
        previous_s = local_s;
        if (times.moment.has_zone) {
            habits->least_offset_s = fmin(habits->least_offset_s, times.moment.offset_s);
        }
    }
    look_close(&look, &ignored);
    record_time_free(&times);
}

void plan_find_time_habits(Plan *plan) {
    const InitOptions *options = &plan->options;
    TimeSpec *time = &plan->spec.time;
    DateEvidence evidence = {0};
    for (size_t i = 0;
         !options->dialect.dates && i < plan->files.count && (i == 0 || evidence.has_dates); i++) {
        find_order(plan, &plan->files.items[i], &evidence);
    }
    time->order = options->dialect.dates ? options->dialect.dates : date_evidence_order(&evidence);
    if (time->order == DATES_YMD && !options->dialect.dates) {
        tell(options->listener.note, "The dates are read with the year first, since only then do "
                                     "they follow each other; --dates sets another order.");
    }
    Habits habits = {.least_offset_s = NAN};
    follow_stamps(plan, &plan->files.items[0], &habits);
    time->midnight_ends_day = habits.late_midnights > habits.early_midnights;
    if (time->midnight_ends_day) {
        tell(options->listener.note, "The time steps back at each midnight, which has the date of "
                                     "the day that it ends. So 00:00 is read as 24:00.");
    }
    if (!isnan(habits.least_offset_s) && (options->derives || time->resample) && !options->zone &&
        options->utc_offset_hours == 0) {
        time->uses_written_zone = true;
        time->utc_offset_hours = habits.least_offset_s / HOUR_S;
    }
}
