/* What a model does about imperfect readings: far-off values, gaps, skew, and a floor at zero. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    HELD_ROWS = 24,
    FAR_SPANS = 3,      /* a gap of this many times the span of the other values sets one apart */
    FAR_ONE_IN = 100,   /* more than that are no accidents */
    FAR_ALWAYS_FEW = 3, /* but this many may be, in a short file */
    MIN_OTHER_VALUES = 10,
    FAR_SPANS_OF_FEW_VALUES = 100, /* where the others are fewer, as the steps of a fan are */
    RARE_RATIO = 5, /* the commonest class has over this many times the rows of a rare one */
    MIN_EVENTS = 3,
};

/* The far-off values at one end of a column. */
typedef struct {
    uint64_t cells;
    double furthest;
    double bound; /* between them and the others; infinite if there are none */
} FarOff;

/* A bit for each level of the target that is not a rare class. */
static uint32_t common_classes(const Plan *plan) {
    if (!plan->options.classifies) {
        return UINT32_MAX;
    }
    const Sketch *levels = &profiles_find(&plan->profiles, plan->options.targets.items[0])->sketch;
    size_t counts[SPEC_MAX_CLASSES] = {0};
    size_t most = 0;
    for (size_t i = 0; i < levels->count && levels->values[i] < SPEC_MAX_CLASSES; i++) {
        most = size_max(most, ++counts[(size_t)levels->values[i]]);
    }
    uint32_t common = 0;
    for (size_t level = 0; level < SPEC_MAX_CLASSES; level++) {
        common |= (uint32_t)(counts[level] * RARE_RATIO >= most) << level;
    }
    return common;
}

/* `sign` is 1 for the high end and -1 for the low one. Nothing is far off for a column of few
 * values that is nearly always 0, such as rain. Values that mostly come with rare classes are the
 * very events that the model is to find. */
static FarOff find_far_off(const Profile *column, double sign, uint32_t common) {
    const Extreme *end = sign > 0 ? &column->high : &column->low;
    double other_end = sign * sketch_quantile(&column->sketch, sign > 0 ? 0.05 : 0.95);
    uint64_t few = column->numbers / FAR_ONE_IN + FAR_ALWAYS_FEW;
    FarOff found = {.furthest = sign * end->values[0], .bound = sign * INFINITY};
    bool is_spread =
        sketch_quantile(&column->sketch, 0.75) > sketch_quantile(&column->sketch, 0.25);
    uint64_t cells = 0;
    uint64_t events = 0;
    for (size_t k = 1; k + MIN_OTHER_VALUES <= EXTREME_VALUES; k++) {
        cells += end->counts[k - 1];
        events += end->classes[k - 1] && !(end->classes[k - 1] & common) ? end->counts[k - 1] : 0;
        bool is_varied = end->values[k + MIN_OTHER_VALUES - 1] > other_end;
        double span = end->values[k] - other_end;
        double bound = end->values[k] + (is_varied ? FAR_SPANS : FAR_SPANS_OF_FEW_VALUES) * span;
        if (cells <= few && (is_varied || (is_spread && span > 0 && cells * 4 < column->numbers)) &&
            end->values[k - 1] > bound && (events < MIN_EVENTS || events * 2 <= cells)) {
            found.cells = cells;
            found.bound = plan_round_beside(sign * bound, bound - end->values[k], 2);
        }
    }
    return found;
}

/* What is decided for one column of the files, and holds for each input or target that reads it. */
typedef struct {
    const Profile *profile;
    bool is_log;
    FarOff low;
    FarOff high;
    bool has_gaps;
    bool is_smooth;
} Repair;

static bool reads(const ColumnSpec *column, const Plan *plan, const Profile *profile) {
    const char *source = column_spec_source(column);
    return source && profiles_find(&plan->profiles, source) == profile;
}

static bool has_far_off(const Repair *repair) {
    return repair->low.cells + repair->high.cells > 0;
}

static void warn_of_far_off(Plan *plan, const Repair *repair) {
    uint64_t cells = repair->low.cells + repair->high.cells;
    char text[NUMBER_TEXT_SIZE];
    plan_warn(plan, "%s has %" PRIu64 " far-off value%s %s. %s", repair->profile->name, cells,
              cells == 1 ? "," : "s, such as",
              number_text(repair->high.cells ? repair->high.furthest : repair->low.furthest, text),
              plan->options.is_plain
                  ? "Even one spoils the scaling and the fit: see --missing, or leave --plain out."
                  : "Such readings count as missing; if they are real, widen the column's min and "
                    "max in the fleet file.");
}

/* A reading of 0 has no logarithm, so the smallest other one is added: for counts, that is 1. */
static double log_shift(const Profile *column) {
    return profile_min(column) > 0           ? 0
           : isfinite(column->low.values[1]) ? -column->low.values[1]
                                             : 1;
}

static void repair_readings(const Plan *plan, const Repair *repair, ColumnSpec *column) {
    if (repair->is_log) {
        column->transform = TRANSFORM_LOG;
        column->shift = log_shift(repair->profile);
    }
    if (has_far_off(repair) && !plan->options.is_plain) {
        column->skips_outside = true;
        column->min = repair->low.bound;
        column->max = repair->high.bound;
    }
}

/* Returns whether the input got one. */
static bool give_stand_in(const Repair *repair, ColumnSpec *input) {
    const Profile *profile = repair->profile;
    if (!repair->has_gaps || !isnan(input->fill) || input->is_on_change) {
        return false;
    }
    double typical = sketch_typical(&profile->sketch, input->level_count > 0);
    input->fill = input->level_count ? 0 : typical;
    for (size_t i = 0; i < input->level_count && typical < (double)profile->levels.count; i++) {
        if (strcmp(input->levels[i], profile->levels.items[(size_t)typical]) == 0) {
            input->fill = (double)i;
        }
    }
    input->hold = repair->is_smooth ? HELD_ROWS : 0;
    return true;
}

/* A tenth of the readings lie within a quarter of the usual spread above zero, and none below. */
static bool piles_up_at_zero(const Repair *repair) {
    const Sketch *sketch = &repair->profile->sketch;
    double lowest =
        repair->low.cells ? sketch_quantile(sketch, 0.01) : profile_min(repair->profile);
    double spread = sketch_quantile(sketch, 0.75) - sketch_quantile(sketch, 0.25);
    return lowest >= 0 && sketch_quantile(sketch, 0.1) <= spread / 4 &&
           profile_max(repair->profile) > 0;
}

static Repair repair_of(const Plan *plan, const Profile *profile) {
    bool is_text = profile_is_text(profile);
    Repair repair = {.profile = profile,
                     .is_log = profile->is_target && plan->options.transform == TRANSFORM_LOG,
                     .is_smooth = sketch_is_smooth(&profile->sketch, is_text)};
    if (!is_text && !repair.is_log) {
        uint32_t common = common_classes(plan);
        repair.low = find_far_off(profile, -1, common);
        repair.high = find_far_off(profile, 1, common);
    }
    /* In a join or a resampled stream, a record is not a row, and need not hold every column. */
    uint64_t readings = is_text ? profile->texts : profile->numbers;
    repair.has_gaps = (readings < plan->profiles.rows || has_far_off(&repair)) &&
                      !plan->options.is_plain && !plan_joins(plan) && !plan->spec.time.resample;
    return repair;
}

static void note_names(const Plan *plan, Buffer *names, const char *what) {
    if (names->size > 0) {
        tell(plan->options.listener.note, "%s: %s.", what, names->data + strlen(", "));
    }
    buffer_free(names);
}

typedef struct {
    Buffer held;
    Buffer filled;
    Buffer floored;
} Repaired;

static void apply_repair(Plan *plan, const Repair *repair, Repaired *names) {
    ModelSpec *spec = &plan->spec;
    bool is_used = false;
    bool stands_in = false;
    for (size_t i = 0; i < spec->input_count; i++) {
        if (reads(&spec->inputs[i], plan, repair->profile)) {
            is_used = true;
            repair_readings(plan, repair, &spec->inputs[i]);
            stands_in |= give_stand_in(repair, &spec->inputs[i]);
        }
    }
    bool has_floor = false;
    for (size_t i = 0; i < spec->target_count; i++) {
        if (reads(&spec->targets[i], plan, repair->profile)) {
            is_used = true;
            repair_readings(plan, repair, &spec->targets[i]);
            has_floor =
                !plan->options.is_plain && !plan->options.classifies && piles_up_at_zero(repair);
            spec->targets[i].floor = has_floor ? 0 : -INFINITY;
        }
    }
    if (is_used && has_far_off(repair)) {
        warn_of_far_off(plan, repair);
    }
    if (stands_in) {
        buffer_printf(repair->is_smooth ? &names->held : &names->filled, ", %s",
                      repair->profile->name);
    }
    if (has_floor) {
        buffer_printf(&names->floored, ", %s", repair->profile->name);
    }
}

bool plan_choose_repairs(Plan *plan, Error *error) {
    Repaired names = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < plan->profiles.count; i++) {
        const Profile *profile = &plan->profiles.columns[i];
        Repair repair = repair_of(plan, profile);
        if (repair.is_log && profile_min(profile) < 0) {
            ok = error_set(error, ERROR_INVALID,
                           "--transform log: %s goes down to %g, and a negative number has no "
                           "logarithm; if it means a missing reading, declare it with --missing",
                           profile->name, profile_min(profile));
        } else {
            apply_repair(plan, &repair, &names);
        }
    }
    note_names(plan, &names.held,
               "In a gap, the last reading stands in (hold), and in a long one the "
               "typical reading (fill), for");
    note_names(plan, &names.filled, "In a gap, the typical reading stands in (fill) for");
    note_names(plan, &names.floored,
               "The readings pile up near zero, so predictions have a floor of 0 for");
    return ok;
}
