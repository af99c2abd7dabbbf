#include "proto/rows/series/resample.h"

#include "proto/base/zone.h"
#include "proto/features/scaling.h"

enum { STEP_NUMBER, STEP_RECORDS }; /* at MemoryLayout.step */
enum { MEAN, READINGS };            /* at MemoryPlace.averaged */

/* Days and shifts follow the clock. Steps up to an hour go on evenly when it changes. */
static double shift_s(const TimeSpec *time, double offset_s) {
    double fixed_s = time->utc_offset_hours * HOUR_S;
    return time->step_s > HOUR_S ? offset_s : fixed_s + fmod(offset_s - fixed_s, HOUR_S);
}

static double step_of(const TimeSpec *time, Moment moment) {
    return floor((moment.time_s + shift_s(time, moment.offset_s)) / time->step_s);
}

bool resample_is_over(const MemoryLayout *layout, const StreamMemory *memory, Moment moment) {
    const double *step = &memory->values[layout->step];
    double later = step_of(&layout->spec->time, moment) - step[STEP_NUMBER];
    return step[STEP_RECORDS] > 0 && later != 0 && later != -1;
}

void resample_add(const MemoryLayout *layout, StreamMemory *memory, const double *values,
                  Moment moment) {
    double *step = &memory->values[layout->step];
    if (step[STEP_RECORDS] == 0 || resample_is_over(layout, memory, moment)) {
        step[STEP_NUMBER] = step_of(&layout->spec->time, moment);
        step[STEP_RECORDS] = 0;
        memory->values[layout->latest + 1] = moment.offset_s;
    }
    for (size_t i = 0; i < layout->width; i++) {
        double *column = &memory->values[layout->places[i].averaged];
        if (step[STEP_RECORDS] == 0) {
            column[MEAN] = column[READINGS] = 0;
        }
        if (isfinite(values[i]) || values[i] == VALUE_UNSEEN) {
            column[READINGS]++;
            const ColumnSpec *spec = layout->places[i].spec;
            double change = column_difference(spec, values[i], column[MEAN]) / column[READINGS];
            column[MEAN] =
                spec->level_count ? values[i] : column_on_circle(spec, column[MEAN] + change);
        }
    }
    step[STEP_RECORDS]++;
}

double resample_means(const MemoryLayout *layout, const StreamMemory *memory, double *values) {
    const TimeSpec *time = &layout->spec->time;
    Moment start = {.offset_s = memory->values[layout->latest + 1]};
    start.time_s =
        memory->values[layout->step + STEP_NUMBER] * time->step_s - shift_s(time, start.offset_s);
    for (size_t i = 0; i < layout->width; i++) {
        const double *column = &memory->values[layout->places[i].averaged];
        Derive derive = layout->places[i].spec->derive;
        values[i] = derive != DERIVE_NONE  ? timestamp_derive(derive, start)
                    : column[READINGS] > 0 ? column[MEAN]
                                           : VALUE_MISSING;
    }
    return start.time_s;
}
