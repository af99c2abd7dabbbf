#include "proto/health/sensor_state.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"

#include <stdlib.h>
#include <string.h>

/* The past is put in force a block at a time, so that the start of a fault is no part of it. */
static const double BLOCK_ROWS = 32;
static const double GAP_ROWS = 48;

/* A wild error is far out by both measures. */
static const double WILD_USUALS = 15;
static const double WILD_SWINGS = 2;
/* Leaps need no fit. They are counted in spans of a column's past. */
static const double LEAP_SPANS = 3;
static const double WILD_SPANS = 20;
static const double MIN_SPAN_ROWS = 8;

/* How far from its center the fleet knows a column, where its tail begins, and where it ends. */
static const double FLEET_SCALES = 3;
static const double TAIL_SCALES = 4;
static const double POSSIBLE_SCALES = 100;
static const double POSSIBLE_SIZES = 1000;
static const double IDLE_SHARE = 0.05;

static UsualError *usual_errors(const Sensor *sensor, const Judge *judge) {
    return (UsualError *)(sensor->columns + judge->watched_count);
}

static Reference *reference_of(const Sensor *sensor, const Judge *judge) {
    return (Reference *)(usual_errors(sensor, judge) + judge->shape.targets);
}

/* Categories and times come from no probe, and a lag only repeats one. */
static bool is_probe(const ModelSpec *spec, size_t index) {
    const ColumnSpec *column = watched_column(spec, index);
    bool is_first = column->level_count == 0 && column->derive == DERIVE_NONE;
    for (size_t i = 0; is_first && column->lag > 0 && i < spec->input_count; i++) {
        const char *source = column_spec_source(&spec->inputs[i]);
        is_first = !source || strcmp(source, column_spec_source(column)) != 0 ||
                   spec->inputs[i].lag >= column->lag;
    }
    return is_first;
}

/* Inputs and errors each get half of the false alarms. */
Judge judge_new(const ModelSpec *spec, double false_alarms) {
    size_t columns = spec->input_count + spec->target_count;
    Judge judge = {.spec = spec,
                   .shape = reference_shape(spec),
                   .watched = mem_alloc(columns, sizeof(size_t)),
                   .scaled = mem_alloc(columns, sizeof(double)),
                   .predictions = mem_alloc(spec->target_count, sizeof(double))};
    for (size_t i = 0; i < columns; i++) {
        if (is_probe(spec, i)) {
            judge.watched[judge.watched_count++] = i;
            judge.watched_inputs += i < spec->input_count;
        }
    }
    judge.input_limit = gauge_limit(false_alarms / 2 / fmax((double)judge.watched_inputs, 1));
    judge.error_limit = gauge_limit(false_alarms / 2 / (double)spec->target_count);
    judge.sensor_bytes = sizeof(Sensor) + judge.watched_count * sizeof(Column) +
                         judge.shape.targets * sizeof(UsualError) + reference_bytes(&judge.shape);
    return judge;
}

void judge_free(Judge *judge) {
    free(judge->watched);
    free(judge->scaled);
    free(judge->predictions);
}

static double reading_of(const Trial *trial, size_t index) {
    size_t inputs = trial->judge->spec->input_count;
    return index < inputs ? trial->row->inputs[index] : trial->row->targets[index - inputs];
}

static bool is_stand_in(const Trial *trial, size_t index) {
    return index < trial->judge->spec->input_count && (trial->row->stand_ins >> index % 64 & 1);
}

static inline bool has_reading(const Trial *trial, size_t index) {
    return isfinite(trial->judge->scaled[index]) && !is_stand_in(trial, index);
}

static void scale_row(Trial *trial) {
    const Judge *judge = trial->judge;
    const ModelSpec *spec = judge->spec;
    trial->has_errors = judge->shape.targets > 0;
    for (size_t i = 0; i < spec->input_count + spec->target_count; i++) {
        const ColumnSpec *column = watched_column(spec, i);
        double value = reading_of(trial, i);
        trial->outside_column = isinf(value) ? i : trial->outside_column;
        judge->scaled[i] = column->level_count ? value : column_scaled(column, value);
        trial->has_errors &= isfinite(judge->scaled[i]) != 0;
    }
}

/* A reading that is held is not yet missed. */
static void follow_spells(Trial *trial) {
    const Judge *judge = trial->judge;
    for (size_t w = 0; w < judge->watched_count && trial->outside_column == SIZE_MAX; w++) {
        size_t index = judge->watched[w];
        Spell *spell = &trial->sensor->columns[w].spell;
        double value = reading_of(trial, index);
        if (!is_stand_in(trial, index)) {
            spell_add(spell, value, trial->row->time_s);
        } else if (value == judge->spec->inputs[index].fill) {
            spell_add(spell, NAN, trial->row->time_s);
            trial->has_errors &= spell->lacked - spell->lack >= spell->rows + spell->still;
        }
    }
}

static bool has_scale(const ColumnSpec *spec) {
    return spec->center != 0 || spec->scale != 1;
}

/* Until it has a past of its own, a column has that of the sample that gave it its scale; or,
 * without one, the size of its first readings. */
static double spans_outside(const Column *column, const ColumnSpec *spec, double scaled) {
    if (column->rows < MIN_SPAN_ROWS) {
        double size = fmax(fmax(-column->low, column->high), 1);
        double reach = has_scale(spec)    ? POSSIBLE_SCALES
                       : column->rows > 0 ? POSSIBLE_SIZES * size
                                          : INFINITY;
        return fabs(scaled) > reach ? WILD_SPANS * fabs(scaled) / reach : 0;
    }
    if (scaled >= column->low && scaled <= column->high) {
        return 0;
    }
    return fmax(scaled - column->high, column->low - scaled) / fmax(column->high - column->low, 1);
}

/* An input that has only ever been near zero takes on readings that the fleet knows: the machine
 * was idle, and its past says nothing of its work. */
static bool wakes(const Column *column, const ColumnSpec *spec, double value, double scaled) {
    double largest =
        fmax(fabs(column_unscaled(spec, column->low)), fabs(column_unscaled(spec, column->high)));
    return fabs(scaled) <= FLEET_SCALES && largest < IDLE_SHARE * fabs(value);
}

static void note_odd(Trial *trial, size_t index, double gap, double wildness) {
    if (wildness >= trial->wildness) {
        trial->wildness = wildness;
        trial->odd_column = index;
        trial->odd_gap = gap;
    }
}

static void find_leaps(Trial *trial) {
    const Judge *judge = trial->judge;
    Sensor *sensor = trial->sensor;
    for (size_t w = 0; w < judge->watched_count; w++) {
        size_t index = judge->watched[w];
        const Column *column = &sensor->columns[w];
        const ColumnSpec *spec = watched_column(judge->spec, index);
        double scaled = judge->scaled[index];
        double spans = has_reading(trial, index) ? spans_outside(column, spec, scaled) : 0;
        if (spans == 0) {
            continue;
        }
        double value = reading_of(trial, index);
        bool is_input = w < judge->watched_inputs;
        if (is_input && sensor->alarm_rows == 0 && wakes(column, spec, value, scaled)) {
            for (size_t other = 0; other < judge->watched_inputs; other++) {
                sensor->columns[other].gauge = (Gauge){0};
            }
            measure_forget_fit(sensor, judge);
        } else if (spans > (is_input && gauge_is_ready(&column->gauge) ? LEAP_SPANS : WILD_SPANS)) {
            trial->leaps = true;
            trial->is_impossible |=
                has_scale(spec) && fabs(scaled) > POSSIBLE_SCALES && spans > WILD_SPANS;
            trial->has_past |= spell_is_lively(&column->spell);
            note_odd(trial, index, value - column_unscaled(spec, (column->low + column->high) / 2),
                     spans > WILD_SPANS ? spans / WILD_SPANS : 0);
        }
    }
}

/* An extreme that the target follows is data, as with dust in a storm. The fit is poor there for
 * want of rows, and would stay so if they were withheld. */
static bool is_followed_extreme(const Judge *judge) {
    bool is_far[2] = {false, false};
    for (size_t w = 0; w < judge->watched_count; w++) {
        double scaled = judge->scaled[judge->watched[w]];
        double reach = fabs(watched_column(judge->spec, judge->watched[w])->reach[scaled > 0]);
        if (!(fabs(scaled) <= fmin(2 * reach, POSSIBLE_SCALES))) {
            return false;
        }
        is_far[w >= judge->watched_inputs] |= fabs(scaled) > TAIL_SCALES;
    }
    return is_far[0] && is_far[1];
}

/* A `size` near zero, such as a solar plant's at night, cannot show that a gain is right again. */
static inline void add_to_gauge(const Trial *trial, Column *column, double number, double size,
                                double gap) {
    double share = fabs(size) < column->magnitude ? size / column->magnitude : 1;
    double before = column->gauge.doubt;
    gauge_add(&column->gauge, number, share * share, trial->row->time_s);
    if (column->gauge.doubt > before) {
        double gain = (column->gauge.doubt - before) / fmin(column->gauge.doubt, GAP_ROWS);
        column->gap += gain * (fabs(gap) - column->gap);
    }
    column->is_gauged = true;
}

/* A rest at zero is for the spell to judge. */
static void gauge_input(const Trial *trial, Column *column, size_t index) {
    if (!has_reading(trial, index) || (column->spell.last == 0 && column->spell.still > 1) ||
        (trial->wildness > 0 && !gauge_is_ready(&column->gauge))) {
        return;
    }
    double value = reading_of(trial, index);
    double usual = column_unscaled(&trial->judge->spec->inputs[index], gauge_level(&column->gauge));
    add_to_gauge(trial, column, trial->judge->scaled[index], value, value - usual);
}

static void gauge_error(Trial *trial, Column *column, size_t index, double leverage) {
    const Judge *judge = trial->judge;
    size_t target = index - judge->spec->input_count;
    const UsualError *usual = &usual_errors(trial->sensor, judge)[target];
    double prediction = judge->predictions[target];
    double usual_error = usual_error_at(usual, prediction) *
                         sqrt(1 + leverage * fmax(1 - usual_error_share(usual), 0.1));
    if (!(usual_error > 0)) {
        return;
    }
    double error = judge->scaled[index] - prediction;
    double value = reading_of(trial, index);
    double expected = column_unscaled(&judge->spec->targets[target], prediction);
    double wildness =
        fabs(error) / fmax(WILD_USUALS * usual_error, WILD_SWINGS * usual->swing.value);
    /* A flag, or rain, is exact for weeks and then off by everything. */
    if (wildness > 1 && spell_is_lively(&column->spell)) {
        /* A wild input makes a wild error, and keeps the blame. */
        if (trial->wildness > 0 && trial->odd_column < judge->spec->input_count) {
            trial->wildness = fmax(trial->wildness, wildness);
        } else {
            note_odd(trial, index, value - expected, wildness);
        }
    }
    if (trial->wildness == 0 || gauge_is_ready(&column->gauge)) {
        add_to_gauge(trial, column, error / usual_error, fmin(fabs(expected), fabs(value)),
                     isfinite(expected) ? value - expected : value);
    }
}

/* The first rows of a level teach the fit, which until then has no word on them. */
static bool can_predict(const Reference *reference, const Judge *judge) {
    return reference->fitted_rows > 0 &&
           reference_knows_levels(reference, &judge->shape, judge->spec, judge->scaled);
}

static void gauge_errors(Trial *trial) {
    const Judge *judge = trial->judge;
    const Reference *reference = reference_of(trial->sensor, judge);
    reference_terms(&judge->shape, judge->spec, judge->scaled, trial->terms);
    if (!can_predict(reference, judge)) {
        return;
    }
    double leverage = reference_leverage(reference, &judge->shape, trial->terms);
    for (size_t w = judge->watched_inputs; w < judge->watched_count; w++) {
        size_t target = judge->watched[w] - judge->spec->input_count;
        judge->predictions[target] =
            reference_predict(reference, &judge->shape, trial->terms, target);
        gauge_error(trial, &trial->sensor->columns[w], judge->watched[w], leverage);
    }
}

void measure_row(Trial *trial) {
    const Judge *judge = trial->judge;
    Column *columns = trial->sensor->columns;
    trial->outside_column = SIZE_MAX;
    scale_row(trial);
    follow_spells(trial);
    find_leaps(trial);
    for (size_t w = 0; w < judge->watched_count; w++) {
        columns[w].is_gauged = false;
        if (w < judge->watched_inputs) {
            gauge_input(trial, &columns[w], judge->watched[w]);
        }
    }
    if (trial->has_errors) {
        gauge_errors(trial);
    }
    if ((trial->wildness > 0 || trial->leaps) && is_followed_extreme(judge)) {
        trial->wildness = 0;
        trial->leaps = trial->is_impossible = false;
    }
}

static void learn_reading(Column *column, double value, double scaled) {
    bool is_first = column->rows++ == 0;
    column->low = is_first || scaled < column->low ? scaled : column->low;
    column->high = is_first || scaled > column->high ? scaled : column->high;
    if (column->gauge.doubt == 0) {
        column->magnitude += (fabs(value) - column->magnitude) / column->rows;
    }
}

static void settle(Sensor *sensor, const Judge *judge) {
    bool is_calm = sensor->doubt_rows == 0;
    for (size_t w = 0; w < judge->watched_count; w++) {
        Column *column = &sensor->columns[w];
        bool is_input = w < judge->watched_inputs;
        is_calm &= is_input || column->gauge.strain < 0.5;
        if (column->gauge.doubt > 0) {
            continue;
        }
        if (spell_is_lively(&column->spell)) {
            gauge_settle(&column->gauge, is_input ? GAUGE_READINGS : GAUGE_ERRORS,
                         is_input ? judge->input_limit : judge->error_limit);
        } else if (gauge_is_ready(&column->gauge)) {
            column->gauge = (Gauge){0};
        }
    }
    double noise = 1;
    for (size_t t = 0; t < judge->shape.targets; t++) {
        noise = fmin(noise, usual_error_share(&usual_errors(sensor, judge)[t]));
    }
    if (is_calm) {
        reference_fit(reference_of(sensor, judge), &judge->shape, noise);
    }
}

void measure_learn(const Trial *trial, bool is_sound) {
    Sensor *sensor = trial->sensor;
    const Judge *judge = trial->judge;
    for (size_t w = 0; w < judge->watched_count; w++) {
        Column *column = &sensor->columns[w];
        size_t index = judge->watched[w];
        if (!is_sound && (w >= judge->watched_inputs || spell_is_frozen(&column->spell))) {
            continue;
        }
        if (has_reading(trial, index)) {
            learn_reading(column, reading_of(trial, index), judge->scaled[index]);
        }
        if (column->is_gauged != 0 && column->gauge.doubt == 0 &&
            (w < judge->watched_inputs || sensor->alarm_rows == 0)) {
            gauge_learn(&column->gauge);
        }
    }
    Reference *reference = reference_of(sensor, judge);
    if (is_sound && trial->has_errors && sensor->doubt_rows == 0 && sensor->alarm_rows == 0) {
        const double *targets = judge->scaled + judge->spec->input_count;
        for (size_t t = 0; can_predict(reference, judge) && t < judge->shape.targets; t++) {
            usual_error_add(&usual_errors(sensor, judge)[t], targets[t], judge->predictions[t]);
        }
        reference_add(reference, &judge->shape, trial->terms, targets);
    }
    if (++sensor->learned >= BLOCK_ROWS) {
        sensor->learned = 0;
        settle(sensor, judge);
    }
}

void measure_forget_fit(Sensor *sensor, const Judge *judge) {
    for (size_t w = judge->watched_inputs; w < judge->watched_count; w++) {
        sensor->columns[w].gauge = (Gauge){0};
    }
    char *first = (char *)usual_errors(sensor, judge);
    memset(first, 0, judge->sensor_bytes - (size_t)(first - (char *)sensor));
}
