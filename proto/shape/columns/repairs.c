/* What a model does about imperfect readings: glitches, gaps, skew, a floor, and angles. */
#include "proto/base/memory.h"
#include "proto/shape/columns/angles.h"
#include "proto/shape/columns/glitches.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HELD_ROWS = 24 };

/* A meter at rest may read a little below zero: at most this share of its highest reading. */
static const double FLOOR_DEPTH = 0.02;

/* Lists of columns, each after a comma, for the notes. */
typedef struct {
    Buffer held;
    Buffer filled;
    Buffer floored;
    Buffer angles;
} Repaired;

static bool reads(const ColumnSpec *column, const Plan *plan, const Profile *profile) {
    const char *source = column_spec_source(column);
    return source && cell_same_name(slice_of(source), slice_of(profile->name)) &&
           profiles_find(&plan->profiles, source) == profile;
}

static bool is_log(const Plan *plan, const Profile *profile) {
    return profile->is_target && plan->options.transform == TRANSFORM_LOG;
}

/* A median is one of the readings, so it is rounded: to two digits of the spread, or of itself
 * where that is finer, which keeps its sign. */
static double rounded_median(const Sketch *sketch, double median) {
    double unit = fmin(sketch_quantile(sketch, 0.75) - sketch_quantile(sketch, 0.25), fabs(median));
    return unit > 0 && isfinite(unit) ? tune_round_beside(median, unit, 2) : median;
}

static double typical_reading(const Profile *profile, const ColumnSpec *input) {
    double typical = sketch_typical(&profile->sketch, input->level_count > 0);
    for (size_t i = 0; i < input->level_count && typical < (double)profile->levels.count; i++) {
        if (strcmp(input->levels[i], profile->levels.items[(size_t)typical]) == 0) {
            return (double)i;
        }
    }
    return input->level_count ? 0 : rounded_median(&profile->sketch, typical);
}

/* In a join or a resampled stream, a record is not a row, and need not hold every column. */
static bool can_stand_in(const Plan *plan) {
    return !plan_joins(plan) && !plan->spec.time.resample;
}

static void give_stand_ins(Plan *plan, const Profile *profile, Repaired *names) {
    if (!can_stand_in(plan)) {
        return;
    }
    bool is_smooth = sketch_is_smooth(&profile->sketch, profile_is_text(profile));
    bool has_any = false;
    for (size_t i = 0; i < plan->spec.input_count; i++) {
        ColumnSpec *input = &plan->spec.inputs[i];
        if (isnan(input->fill) && !input->is_on_change && reads(input, plan, profile)) {
            input->fill = typical_reading(profile, input);
            input->hold = is_smooth ? HELD_ROWS : 0;
            has_any = true;
        }
    }
    if (has_any) {
        buffer_printf(is_smooth ? &names->held : &names->filled, ", %s", profile->name);
    }
}

/* A reading of 0 has no logarithm, so the smallest other one is added: for counts, that is 1. */
static double log_shift(const Profile *column) {
    return profile_min(column) > 0           ? 0
           : isfinite(column->low.values[1]) ? -column->low.values[1]
                                             : 1;
}

static void repair_readings(const Plan *plan, const Profile *profile, const Glitches *glitches,
                            ColumnSpec *column) {
    if (is_log(plan, profile)) {
        column->transform = TRANSFORM_LOG;
        column->shift = log_shift(profile);
    }
    if (glitches->ends[0].cells + glitches->ends[1].cells > 0) {
        column->skips_outside = true;
        column->min = glitches->ends[0].bound;
        column->max = glitches->ends[1].bound;
    }
}

/* Where a tenth of the readings lie within a quarter of the usual spread above zero, and none far
 * below it. Else -infinity. */
static double floor_of(const Sketch *sketch, double low, double high) {
    double spread = sketch_quantile(sketch, 0.75) - sketch_quantile(sketch, 0.25);

    if (!(high > 0 && low >= -FLOOR_DEPTH * high && sketch_quantile(sketch, 0.1) <= spread / 4)) {
        return -INFINITY;
    }
    return low < 0 ? tune_round_beside(low, -low, 2) : 0;
}

static void repair_column(Plan *plan, const Profile *profile, const Glitches *glitches,
                          Repaired *names) {
    ModelSpec *spec = &plan->spec;
    const ShutOut *ends = glitches->ends;
    double low = ends[0].cells ? ends[0].nearest_kept : profile_min(profile);
    double high = ends[1].cells ? ends[1].nearest_kept : profile_max(profile);
    bool is_amount = !profile_is_text(profile) && !profile->wants_levels;
    double floor =
        is_amount && profile->is_target ? floor_of(&profile->sketch, low, high) : -INFINITY;
    plan->verdicts[profile - plan->profiles.columns].has_codes =
        ends[0].code_count + ends[1].code_count > 0;
    if (ends[0].cells + ends[1].cells > 0) {
        give_stand_ins(plan, profile, names);
    }
    for (size_t i = 0; i < spec->input_count; i++) {
        if (reads(&spec->inputs[i], plan, profile)) {
            repair_readings(plan, profile, glitches, &spec->inputs[i]);
        }
    }
    for (size_t i = 0; i < spec->target_count; i++) {
        if (reads(&spec->targets[i], plan, profile)) {
            repair_readings(plan, profile, glitches, &spec->targets[i]);
            spec->targets[i].floor = floor;
        }
    }
    /* Other agents, and rows to come, may lack what these rows all have. */
    for (size_t i = 0; plan->options.is_shared && can_stand_in(plan) && i < spec->input_count;
         i++) {
        ColumnSpec *input = &spec->inputs[i];
        if (isnan(input->fill) && !input->is_on_change && reads(input, plan, profile)) {
            input->fill = typical_reading(profile, input);
        }
    }
    if (is_amount && !is_log(plan, profile) && plan_make_angle(plan, profile, low, high)) {
        buffer_printf(&names->angles, ", %s", profile->name);
    } else if (isfinite(floor)) {
        buffer_printf(&names->floored, ", %s (%g)", profile->name, floor);
    }
}

static void note_names(const Plan *plan, Buffer *names, const char *what) {
    if (names->size > 0) {
        tell(plan->options.listener.note, "%s: %s.", what, names->data + strlen(", "));
    }
    buffer_free(names);
}

static bool check_logarithms(const Plan *plan, Error *error) {
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *profile = &plan->profiles.columns[i];
        if (is_log(plan, profile) && profile_min(profile) < 0) {
            return error_set(error, ERROR_INVALID,
                             "--transform log: %s goes down to %g, and a negative number has no "
                             "logarithm; if it means a missing reading, declare it with --missing",
                             profile->name, profile_min(profile));
        }
    }
    return true;
}

/* Gaps get their stand-ins first, so that the search for glitches sees the rows that have one. */
bool plan_choose_repairs(Plan *plan, Error *error) {
    if (!check_logarithms(plan, error)) {
        return false;
    }
    Repaired names = {0};
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *profile = &plan->profiles.columns[i];
        if ((profile_is_text(profile) ? profile->texts : profile->numbers) < plan->profiles.rows) {
            give_stand_ins(plan, profile, &names);
        }
    }
    Glitches *glitches = plan_find_glitches(plan, error);
    for (size_t i = 0; glitches && i < plan->profiles.count; i++) {
        repair_column(plan, &plan->profiles.columns[i], &glitches[i], &names);
    }
    note_names(plan, &names.held,
               "In a gap, the last reading stands in (hold), and in a long one the "
               "typical reading (fill), for");
    note_names(plan, &names.filled, "In a gap, the typical reading stands in (fill) for");
    note_names(plan, &names.floored,
               "The readings pile up near zero, so predictions have a floor for");
    note_names(plan, &names.angles, "These are angles, and are learned as a sine and a cosine");
    bool ok = glitches != NULL;
    free(glitches);
    return ok;
}
