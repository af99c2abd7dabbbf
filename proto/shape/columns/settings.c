/* Finds the columns that are sent only when they change: rarely, at no fixed pace, and with a new
 * value nearly every time. A slow sensor keeps its pace, and a patchy one repeats itself. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/rows/time/record_time.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_RECORDS = 1 << 20, MAX_SWITCHED_VALUES = 4 };

typedef struct {
    size_t profile;
    size_t column; /* in the binding */
    uint64_t steps;
    uint64_t unchanged;
    uint64_t paced; /* as long as the step before */
    double first;   /* its earliest place in the file being read, */
    double latest;  /* and its last */
    bool starts_late;
    bool lasts; /* until the first target, in some file */
} Candidate;

/* Of one column in one series. A place is a time, or else the number of a record. */
typedef struct {
    uint64_t hash;
    double place;
    double step;
} Last;

static uint64_t readings_of(const Profile *column) {
    return profile_is_text(column) ? column->texts : column->numbers;
}

static void note_reading(Candidate *candidate, Last *last, Slice cell, double place) {
    double step = last->hash ? fabs(place - last->place) : 0;
    uint64_t hash = wire_hash(cell);
    candidate->steps += last->hash != 0;
    candidate->unchanged += hash == last->hash;
    candidate->paced += fabs(step - last->step) < step / 10;
    candidate->first = fmin(candidate->first, place);
    candidate->latest = fmax(candidate->latest, place);
    *last = (Last){hash, place, step};
}

static const Slice *reading_in(const Binding *binding, size_t column, const Record *record) {
    const Slice *cell = binding_cell(binding, column, record);
    double number = 0;
    return cell && record_read_cell(record, cell, 0, &number) != CELL_MISSING ? cell : NULL;
}

static void follow_file(const Plan *plan, const Input *file, Candidate *candidates, size_t count) {
    RecordTime times = record_time_new(&plan->spec);
    size_t target = binding_want(&times.binding, plan->options.targets.items[0]);
    for (Candidate *each = candidates; each < candidates + count; each++) {
        each->column = binding_want(&times.binding, plan->profiles.columns[each->profile].name);
        each->first = INFINITY;
        each->latest = -INFINITY;
    }
    Error ignored; /* the file has been read once already */
    Look look = look_open(file, &plan->options, &plan->spec, &ignored);
    RecentMap lasts = {.max_count = SPEC_DEFAULT_SERIES};
    double span[2] = {INFINITY, -INFINITY}; /* of the targets */
    Record record;
    for (size_t number = 0; number < MAX_RECORDS && look_next(&look, &record, &ignored); number++) {
        double place = (double)number;
        if (record_time_read(&times, &record, look_dialect(&look)->dates, &place) &&
            plan->spec.time.column_count) {
            continue;
        }
        if (reading_in(&times.binding, target, &record)) {
            span[0] = fmin(span[0], place);
            span[1] = fmax(span[1], place);
        }
        Last *last = recent_map_use(&lasts, look.series, 0, count * sizeof *last);
        for (size_t i = 0; i < count; i++) {
            const Slice *cell = reading_in(&times.binding, candidates[i].column, &record);
            if (cell) {
                note_reading(&candidates[i], &last[i], *cell, place);
            }
        }
    }
    for (Candidate *each = candidates; each < candidates + count; each++) {
        each->starts_late |= each->first > span[0] + (span[1] - span[0]) / 4;
        each->lasts |= each->latest >= span[0] || isinf(span[0]);
    }
    recent_map_free(&lasts);
    look_close(&look, &ignored);
    record_time_free(&times);
}

static bool is_setting(const Plan *plan, const Candidate *candidate) {
    const Profile *column = &plan->profiles.columns[candidate->profile];
    size_t values = plan_count_values(column);
    if (candidate->steps == 0 || (candidate->starts_late && !plan_joins(plan))) {
        return false; /* every row before its first reading would be lost */
    }
    if (!candidate->lasts) {
        return false; /* it would have one value beside every target */
    }
    const Profile *target = profiles_find(&plan->profiles, plan->options.targets.items[0]);
    bool is_very_rare = readings_of(column) * 4 < readings_of(target);
    if (candidate->paced * 2 > candidate->steps) {
        return is_very_rare && candidate->unchanged == 0 && values <= MAX_SWITCHED_VALUES &&
               values * 2 <= candidate->steps; /* by a timer */
    }
    bool is_chosen = !column->has_fractions || (uint64_t)values * 4 <= readings_of(column) * 3;
    return candidate->unchanged * 4 <= candidate->steps &&
           (is_chosen || (is_very_rare && plan->options.join_max_age_s == 0));
}

void plan_find_settings(Plan *plan) {
    const Profiles *profiles = &plan->profiles;
    const Profile *target = profiles_find(profiles, plan->options.targets.items[0]);
    Candidate *candidates = mem_alloc(profiles->count, sizeof *candidates);
    size_t count = 0;
    for (size_t i = 0; target && i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        if (column->varies && !column->is_target && !plan_is_time(column) &&
            readings_of(column) * 2 < readings_of(target)) {
            candidates[count++].profile = i;
        }
    }
    for (size_t i = 0; count > 0 && i < plan->files.count; i++) {
        follow_file(plan, &plan->files.items[i], candidates, count);
    }
    for (size_t i = 0; i < count; i++) {
        plan->verdicts[candidates[i].profile].is_setting = is_setting(plan, &candidates[i]);
    }
    free(candidates);
}
