/* Centres and scales, rounded so that a person can read them; and how large a model may be. */
#include "proto/base/memory.h"
#include "proto/base/sort.h"
#include "proto/features/scaling.h"
#include "proto/shape/tune/steps.h"

#include <math.h>
#include <stdlib.h>

enum {
    CURVED_ROWS = 100, /* of one site: five folds whose errors may travel */
    SMALLEST_SIZE = 6,
};

static size_t part_size(const Terms *terms) {
    return 2 * (terms->spec.input_count + terms->spec.target_count);
}

static ColumnSpec *column_at(const ModelSpec *spec, size_t index) {
    return index < spec->input_count ? &spec->inputs[index]
                                     : &spec->targets[index - spec->input_count];
}

/* Where a column rests at one value but for a few rows, as rain does, its moments are those rows'
 * readings. Then only that value and the order of the deviation are told. */
static void blur(double *values, size_t count, double *mean, double *deviation) {
    sort_numbers(values, count);
    double median = values[count / 2];
    size_t others = 0;
    for (size_t i = 0; i < count; i++) {
        others += values[i] != median;
    }
    if (others < SAMPLE_LEAST_SHARED && 2 * others < count) {
        *mean = median;
        *deviation = others ? pow(10, ceil(log10(*deviation))) : 0;
    }
    if (*deviation > 0 && isfinite(*deviation)) {
        *deviation = tune_round(*deviation);
        *mean = tune_round_beside(*mean, *deviation, 2);
    }
}

static bool answer(Site *site, const Terms *terms, Part *part, Error *error) {
    Sample kept = sample_without_far_off(site->sample, &terms->spec);
    const RowBlock *rows = &kept.rows;
    double *values = mem_alloc(rows->count, sizeof *values);
    bool ok = true;
    for (size_t j = 0; ok && j < rows->input_count + rows->target_count; j++) {
        const ColumnSpec *column = column_at(&terms->spec, j);
        double mean = 0;
        double squares = 0;
        for (size_t i = 0; !column->level_count && i < rows->count; i++) {
            values[i] = column_transformed(column, sample_value(&kept, i, j));
            double step = values[i] - mean;
            mean += step / (double)(i + 1);
            squares += step * (values[i] - mean);
        }
        double deviation = sqrt(squares / (double)rows->count);
        if (terms->goal.is_shared && !column->level_count) {
            blur(values, rows->count, &mean, &deviation);
        }
        part->numbers[2 * j] = mean;
        part->numbers[2 * j + 1] = deviation;
        ok = isfinite(hypot(deviation, mean) * mean) ||
             error_set(error, ERROR_INVALID,
                       "%s holds numbers that are too large to learn from; if one means a missing "
                       "reading, declare it with --missing",
                       column->name);
    }
    free(values);
    sample_free(&kept);
    return ok;
}

static void set_scale(ColumnSpec *column, bool intercept, const Part *parts, size_t count,
                      size_t place) {
    double mean = count > 1 ? parts_mean(parts, count, place) : parts->numbers[place];
    Mean variance = {0};
    for (const Part *part = parts; part < parts + count; part++) {
        mean_add(&variance, pow(part->numbers[place + 1], 2) + pow(part->numbers[place] - mean, 2),
                 part->rows);
    }
    double deviation = sqrt(mean_of(variance));
    double scale = intercept ? deviation : hypot(deviation, mean);
    column->scale = scale > 1e-150 + 1e-14 * fabs(mean) ? tune_round_beside(scale, scale, 3) : 1;
    column->center = intercept ? tune_round_beside(mean, column->scale, 3) : 0;
}

/* A new version may withhold or skip a few rows that the old one has learned. */
static const double KEPT_SHARE = 0.95;

/* Under admm an agent shares nothing before it has twice as many rows as there are coefficients. */
static void limit_size(Tuning *tuning, const Part *parts, size_t count) {
    const Terms *terms = &tuning->terms;
    double *rows = mem_alloc(count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        rows[i] = parts[i].rows;
    }
    sort_numbers(rows, count);
    double most = fmin((double)tuning->most, terms->rows);
    if (terms->goal.fills_batch) {
        double own = terms->goal.is_shared ? rows[(count - 1) / 2]
                                           : terms->rows / (double)terms->goal.agent_count;
        own = tuning->most_batch > 0 ? fmin(own, KEPT_SHARE * tuning->most_batch) : own;
        most = fmin(most, own / 2 / (double)spec_output_count(&terms->spec) -
                              (double)(spec_dimension(&terms->spec) + 1));
    }
    bool has_rows = !terms->goal.is_shared || rows[count - 1] >= CURVED_ROWS;
    tuning->most = has_rows && most >= fmin(SMALLEST_SIZE, (double)tuning->most) ? (size_t)most : 0;
    free(rows);
}

static bool merge(Tuning *tuning, const Part *parts, size_t count, Error *error) {
    (void)error;
    Terms *terms = &tuning->terms;
    ModelSpec *spec = &terms->spec;
    for (size_t j = 0; j < spec->input_count + spec->target_count; j++) {
        if (!column_at(spec, j)->level_count) {
            set_scale(column_at(spec, j), spec->intercept, parts, count, 2 * j);
        }
    }
    tuning->site_count = count;
    for (size_t i = 0; i < count; i++) {
        terms->rows += parts[i].rows;
    }
    if (terms->is_learning) {
        limit_size(tuning, parts, count);
        (tuning->most ? begin_widths : become_linear)(tuning);
    } else {
        begin_fit(tuning);
    }
    return true;
}

const Step SCALES_STEP = {"scaling", true, part_size, answer, merge};
