/* What admm adds to the sums: single precision, moments of the inputs, and classes that fade. */
#include "proto/features/spec_json.h"
#include "proto/fit/admm/made_up.h"
#include "proto/fit/classes/newton.h"
#include "proto/fit/exact/products.h"
#include "proto/fit/exact/single.h"
#include "proto/fit/exact/sums.h"
#include "proto/fit/learning_json.h"
#include "tests/support/harness.h"
#include "tests/unit/exact_rig.h"

TestSuite(sums, .timeout = 120);

static void release_map(void *map) {
    features_release(map);
}

static const FeatureMap *map_with(const char *inputs, const char *target, const char *features) {
    Error error;
    ModelSpec spec = {0};
    JsonNode node = json_root(test_json("{'inputs': [%s],"
                                        " 'targets': [{'name': 'y'%s}], 'features': {%s}}",
                                        inputs, target, features),
                              "model", &error);
    spec_read(node, &spec);
    FeatureMap *map = json_ok(node) ? features_new(&spec, &error) : NULL;
    spec_free(&spec);
    cr_assert_not_null(map, "%s", error.message);
    return test_own(map, release_map);
}

static const FeatureMap *map_of(const char *target, const char *features) {
    return map_with("{'name': 'a'}, {'name': 'b'}", target, features);
}

/* The target is `sign` times sin(a) + b and noise, or for classes whether that is above 0. */
static RowBlock rows_of(uint64_t seed, size_t count, double sign, bool has_classes) {
    Random random = random_new(seed, 0);
    RowBlock rows = block_new(2, 1);
    block_extend(&rows, count);
    for (size_t i = 0; i < count; i++) {
        double a = rows.inputs[2 * i] = 1 + random_normal(&random);
        double b = rows.inputs[2 * i + 1] = a / 2 + random_normal(&random);
        double y = sign * (sin(a) + b) + random_normal(&random);
        rows.targets[i] = has_classes ? y > 0 : y;
    }
    return rows;
}

static Estimate *fit(const FeatureMap *map, const Learning *learning, Accumulator *accumulator) {
    Error error;
    accumulator_settle(accumulator);
    Summary *summary = accumulator_summary(accumulator);
    Estimate *estimate = summary_solve(summary, map, learning, &error);
    cr_assert_not_null(estimate, "%s", error.message);
    summary_free(summary);
    accumulator_free(accumulator);
    return estimate;
}

/* The largest gap between the levels of a fit in single precision and of one in double. */
static double rounding_gap(const FeatureMap *map, const Learning *learning, const RowBlock *rows) {
    Estimate *fits[2];
    double errors[2] = {0};
    for (size_t k = 0; k < 2; k++) {
        Accumulator *accumulator = accumulator_new(map, learning);
        if (k) {
            accumulator_allow_rounding(accumulator, learning);
        }
        accumulator_add(accumulator, rows, 0, NULL, &errors[k]);
        fits[k] = fit(map, learning, accumulator);
    }
    cr_expect_float_eq(errors[1] / errors[0], 1, 1e-3);
    double *features = mem_alloc(features_width(map), sizeof *features);
    double gap = 0;
    for (size_t i = 0; i < rows->count; i += 37) {
        RowBlock row = block_view(rows, i, 1);
        features_map(map, &row, features);
        gap = fmax(
            gap, fabs(estimate_level(fits[0], features, 0) - estimate_level(fits[1], features, 0)));
    }
    free(features);
    estimate_release(fits[0]);
    estimate_release(fits[1]);
    return gap;
}

static double largest_gap(const double *a, const double *b, size_t count) {
    double gap = 0;
    for (size_t i = 0; i < count; i++) {
        gap = fabs(a[i] - b[i]) <= gap ? gap : fabs(a[i] - b[i]);
    }
    return gap;
}

/* Enough rows for a second origin, with weights from the least to the most. */
Test(sums, single_precision_weighs_the_rows_of_classes_as_double_does) {
    const FeatureMap *map =
        map_of(", 'classes': ['no', 'yes']",
               "'kind': 'auto', 'count': 40, 'linear': true, 'leaf_gain': 0.7, 'trees': ["
               "{'inputs': [0, -1, -1], 'thresholds': [1]},"
               "{'inputs': [1, -1, 0, -1, -1], 'thresholds': [0, 2]}]");
    RowBlock rows = rows_of(1, 9001, 1, true);
    double *levels = mem_alloc(rows.count, sizeof *levels);
    for (size_t i = 0; i < rows.count; i++) {
        levels[i] = 3 * rows.inputs[2 * i + 1];
    }
    Summary *exact = newton_summary(map, &rows, levels, NULL);
    Segment segment = single_learn(&(SegmentPlan){.map = map, .levels = levels}, &rows, NULL, NULL);
    const Summary *rounded = segment.summary;
    double allowed = 1e-5 * exact->weight;
    cr_expect_float_eq(rounded->weight, exact->weight, 1e-9);
    cr_expect_float_eq(rounded->squared_weight, exact->squared_weight, 1e-9);
    cr_expect_lt(largest_gap(rounded->means, exact->means, exact->columns + 1), 1e-5);
    cr_expect_lt(largest_gap(rounded->gram, exact->gram, triangle_size(exact->columns)), allowed);
    cr_expect_lt(largest_gap(rounded->cross, exact->cross, exact->columns), allowed);
    segment_free(&segment);
    summary_free(exact);
    free(levels);
    block_free(&rows);
}

/* Small whole numbers, so that no order of adding rounds. */
Test(sums, products_of_columns_are_exact_for_every_width) {
    enum { STRIDE = 3 * PRODUCTS_STRIP, ROWS = 37 };
    static float rows[ROWS][STRIDE];
    static float products[STRIDE][STRIDE];
    Random random = random_new(1, 0);
    for (size_t width = 1; width <= STRIDE; width++) {
        for (size_t k = 0; k < ROWS; k++) {
            rows[k][width - 1] = (float)random_below(&random, 201) - 100;
        }
        size_t count = 1 + random_below(&random, ROWS);
        products_of_columns((float *)rows, count, width, STRIDE, (float *)products);
        size_t wrong = 0;
        for (size_t i = 0; i < width; i++) {
            for (size_t j = 0; j <= i; j++) {
                double sum = 0;
                for (size_t k = 0; k < count; k++) {
                    sum += (double)rows[k][i] * rows[k][j];
                }
                wrong += products[i][j] != sum;
            }
        }
        cr_expect_eq(wrong, 0, "width %zu", width);
    }
}

Test(sums, single_precision_moves_predictions_by_a_fraction_of_the_tolerance) {
    static const char *const FEATURES[] = {
        "'kind': 'fourier', 'count': 50",
        "'kind': 'elm', 'count': 20, 'linear': true",
        "'kind': 'auto', 'count': 21, 'linear': true, 'widths': [1, 2], 'leaf_gain': 0.5,"
        " 'trees': [{'inputs': [0, -1, 1, -1, -1], 'thresholds': [1, 0]},"
        " {'inputs': [1, -1, -1], 'thresholds': [2]}]",
    };
    Learning learning = learning_default(METHOD_ADMM);
    RowBlock rows = rows_of(1, 40000, 1, false);
    for (size_t k = 0; k < COUNT_OF(FEATURES); k++) {
        double gap = rounding_gap(map_of("", FEATURES[k]), &learning, &rows);
        cr_expect(gap > 0 && gap < learning.tolerance / 5, "%s: %g", FEATURES[k], gap);
    }
    block_free(&rows);
}

Test(sums, exact_a_small_penalty_and_unscaled_rows_keep_their_digits) {
    const FeatureMap *map = map_of("", "'kind': 'fourier', 'count': 20, 'linear': true");
    RowBlock rows = rows_of(1, 2000, 1, false);
    Learning learning = learning_default(METHOD_ADMM);
    learning.method = METHOD_EXACT;
    cr_expect_eq(rounding_gap(map, &learning, &rows), 0);
    learning.method = METHOD_ADMM;
    learning.penalty.lambda = 0.01;
    cr_expect_eq(rounding_gap(map, &learning, &rows), 0);
    learning.penalty.lambda = 1;
    for (size_t i = 0; i < rows.count; i++) {
        rows.inputs[2 * i] += 1e4;
    }
    cr_expect_eq(rounding_gap(map, &learning, &rows), 0);
    block_free(&rows);
}

Test(sums, moments_of_parts_mix_to_those_of_the_whole) {
    const ModelSpec *spec = features_spec(map_of("", "'kind': 'linear'"));
    RowBlock rows = rows_of(2, 400, 1, false);
    RowBlock views[] = {block_view(&rows, 0, 100), block_view(&rows, 100, 300)};
    InputMoments *all[] = {moments_of_rows(spec, &views[0], 0), moments_of_rows(spec, &views[1], 0),
                           NULL};
    const InputMoments *mix = all[2] = moments_mix((MomentsPart[]){{all[0], 1}, {all[1], 1}}, 2, 0);
    double sums[3] = {0};
    for (const double *x = rows.inputs; x < rows.inputs + 2 * rows.count; x += 2) {
        sums[0] += x[0] / 400;
        sums[1] += x[1] / 400;
        sums[2] += x[0] * x[1] / 400;
    }
    cr_expect_float_eq(mix->means[1], sums[1], 1e-12);
    cr_expect_float_eq(mix->covariances[1], sums[2] - sums[0] * sums[1], 1e-12);
    cr_expect_eq(mix->rows, 400);
    cr_expect_not(moments_differ(all[1], mix));
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        moments_release(all[i]);
    }
    block_free(&rows);
}

Test(sums, blurred_moments_scatter_as_those_of_another_sample) {
    RowBlock rows = rows_of(3, 400, 1, false);
    InputMoments *exact = moments_of_rows(features_spec(map_of("", "'kind': 'linear'")), &rows, 0);
    double squares[2] = {0};
    for (uint64_t secret = 1; secret <= 1000; secret++) {
        InputMoments *blurred = moments_blur(exact, secret);
        squares[0] += pow(blurred->means[1] - exact->means[1], 2) / 1000;
        squares[1] += pow(blurred->covariances[1] - exact->covariances[1], 2) / 1000;
        moments_release(blurred);
    }
    double wishart = exact->variances[0] * exact->variances[1] + pow(exact->covariances[1], 2);
    cr_expect_float_eq(400 * squares[0] / exact->variances[1], 1, 0.15);
    cr_expect_float_eq(400 * squares[1] / wishart, 1, 0.15);
    moments_release(exact);
    block_free(&rows);
}

Test(sums, made_up_rows_have_the_moments_of_logarithms_angles_and_levels) {
    const FeatureMap *map = map_with(
        "{'name': 'a', 'transform': 'log'}, {'name': 'b', 'transform': 'cos', 'circle': [0, 360],"
        " 'scale': 0.2}, {'name': 'c', 'levels': ['x', 'y']}",
        "", "'kind': 'linear'");
    InputMoments *moments = moments_standard(features_spec(map), 100, 0);
    Summary *sums = made_up_sums(moments, map);
    for (size_t i = 0; i < sums->columns; i++) {
        cr_expect_float_eq(sums->means[i], i < 2 ? 0 : 0.5, 0.1);
        cr_expect_float_eq(sums->gram[triangle_size(i) + i] / sums->weight, i < 2 ? 1 : 0.25, 0.3);
    }
    summary_free(sums);
    moments_release(moments);
}

/* More rows than stay open, with a restart on the way. */
Test(sums, classes_follow_a_reversal_under_either_half_life) {
    const FeatureMap *map = map_of(", 'classes': ['no', 'yes']", "'kind': 'linear'");
    const HalfLife half_lives[] = {{0}, {.rows = 500}, {.seconds = 50}};
    for (size_t k = 0; k < COUNT_OF(half_lives); k++) {
        Learning learning = learning_default(METHOD_ADMM);
        learning.half_life = half_lives[k];
        Accumulator *accumulator = accumulator_new(map, &learning);
        for (uint64_t step = 0; step < 14; step++) {
            RowBlock rows = rows_of(step, 1000, step < 10 ? 1 : -1, true);
            accumulator_add(accumulator, &rows, 100 * (double)step, NULL, NULL);
            block_free(&rows);
            Buffer bytes = {0};
            Error error;
            accumulator_encode(accumulator, &bytes);
            accumulator_free(accumulator);
            accumulator = accumulator_decode(buffer_slice(&bytes), map, &learning, &error);
            cr_assert_not_null(accumulator, "%s", error.message);
            buffer_free(&bytes);
        }
        Estimate *estimate = fit(map, &learning, accumulator);
        double slope = estimate->coefficients[2];
        cr_expect(k ? slope < -1.2 && slope > -2 : slope > 0, "half-life %zu: %g", k, slope);
        estimate_release(estimate);
    }
}
