#include "proto/rows/series/resample.h"

#include "proto/features/scaling.h"
#include "proto/rows/time/timestamp.h"

enum { STEP_NUMBER, STEP_RECORDS }; /* at MemoryLayout.step */
enum { MEAN, READINGS };            /* at MemoryPlace.averaged */

static double offset_s(const TimeSpec *time) {
    return time->utc_offset_hours * 3600;
}

static double step_of(const TimeSpec *time, double time_s) {
    return floor((time_s + offset_s(time)) / time->step_s);
}

bool resample_is_over(const MemoryLayout *layout, const StreamMemory *memory, double time_s) {
    const double *step = &memory->values[layout->step];
    double later = step_of(&layout->spec->time, time_s) - step[STEP_NUMBER];
    return step[STEP_RECORDS] > 0 && later != 0 && later != -1;
}

void resample_add(const MemoryLayout *layout, StreamMemory *memory, const double *values,
                  double time_s) {
    double *step = &memory->values[layout->step];
    if (step[STEP_RECORDS] == 0 || resample_is_over(layout, memory, time_s)) {
        step[STEP_NUMBER] = step_of(&layout->spec->time, time_s);
        step[STEP_RECORDS] = 0;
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
    double start_s = memory->values[layout->step + STEP_NUMBER] * time->step_s - offset_s(time);
    for (size_t i = 0; i < layout->width; i++) {
        const double *column = &memory->values[layout->places[i].averaged];
        Derive derive = layout->places[i].spec->derive;
        values[i] = derive != DERIVE_NONE  ? timestamp_derive(derive, start_s, time)
                    : column[READINGS] > 0 ? column[MEAN]
                                           : VALUE_MISSING;
    }
    return start_s;
}
