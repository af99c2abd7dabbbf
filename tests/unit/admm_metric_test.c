#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/fleet/fleet.h"
#include "tests/support/test_fleet.h"

#include <math.h>
#include <stdlib.h>

TestSuite(admm_metric, .timeout = 120);

enum { ROWS = 20000, INPUTS = 3 };

static void release_fleet(void *fleet) {
    fleet_free(fleet);
}

static const Fleet *load(const char *metric) {
    Error error;
    test_fleet_new(1, test_format("{'model': {'inputs': [{'name': 'a', 'center': 10, 'scale': 2},"
                                  " {'name': 'b'}, {'name': 'flat'}], 'targets': [{'name': 'y'}],"
                                  " 'features': {'kind': 'fourier', 'count': 250, 'seed': 1,"
                                  " 'lengthscale': 2, 'linear': true}},"
                                  " 'learning': {'method': 'admm', 'metric': %s}}",
                                  metric));
    Fleet *fleet = fleet_load(test_path("fleet.json"), &error);
    cr_assert_not_null(fleet, "%s", error.message);
    return test_own(fleet, release_fleet);
}

/* The mean product of two columns of the design: 0 is the intercept, and the inputs follow. */
static double moment(const Fleet *fleet, size_t row, size_t column) {
    Error error;
    FeatureMap *map = features_new(&fleet->recipe->model, &error);
    double *moments = metric_moments(fleet->recipe->metric, map);
    double value = moments[row * (row + 1) / 2 + column];
    free(moments);
    features_release(map);
    return value;
}

/* With z and e standard normal, scaled a is z, and b is exp(0.3 z + 0.4 e). */
Test(admm_metric, made_up_rows_keep_skew_and_correlation_through_the_fleet_file) {
    const Fleet *plain = load("{}");
    RowBlock rows = block_new(INPUTS, 1);
    block_extend(&rows, ROWS);
    Random random = random_new(7, 0);
    for (double *x = rows.inputs; x < rows.inputs + (size_t)INPUTS * ROWS; x += INPUTS) {
        double z = random_normal(&random);
        x[0] = 10 + 2 * z;
        x[1] = exp(0.3 * z + 0.4 * random_normal(&random));
        x[2] = 5;
    }
    InputShape *shapes = test_own(metric_describe(&plain->recipe->model, &rows), free);
    block_free(&rows);
    const Fleet *fleet =
        load(test_print_json(test_own_json(metric_to_json(shapes, &plain->recipe->model))));
    cr_assert_float_eq(moment(fleet, 1, 1), 1, 0.06);
    cr_assert_float_eq(moment(fleet, 2, 0), exp(0.125), 0.03);
    cr_assert_float_eq(moment(fleet, 2, 2), exp(0.5), 0.1);
    cr_assert_float_eq(moment(fleet, 2, 1), 0.3 * exp(0.125), 0.05);
    cr_assert_float_eq(moment(fleet, 3, 3), 25, 1e-9);
}

Test(admm_metric, inputs_that_are_not_listed_are_independent_and_normal) {
    const Fleet *fleet = load("{'gone': {}}");
    cr_assert_float_eq(moment(fleet, 1, 0), 0, 0.04);
    cr_assert_float_eq(moment(fleet, 2, 2), 1, 0.06);
    cr_assert_float_eq(moment(fleet, 2, 1), 0, 0.04);
}

/* Fading needs to know how thin the cloud of rows is, whatever the shape of each input. */
Test(admm_metric, inputs_that_are_tied_stay_tied) {
    const Fleet *fleet = load("{'a': {'loadings': [1], 'quantiles': [-1, -1, -1, -1, -1, -1, -1, "
                              "0, 1, 1, 1, 1, 1, 1, 1]},"
                              " 'b': {'loadings': [0.9998, 0.02], 'quantiles': [0, 0, 0, 0, 0, 0, "
                              "0, 0, 0, 0, 1, 2, 4, 8, 9]}}");
    double gap = moment(fleet, 1, 1) - 2 * moment(fleet, 2, 1) + moment(fleet, 2, 2);
    cr_assert_float_eq(sqrt(gap), 0.02, 1e-4);
}

/* Neighbours that drew other rows would come to rest at another answer. */
Test(admm_metric, the_rows_drawn_are_pinned) {
    cr_assert_float_eq(moment(load("{}"), 9, 5), -0.60476209426241434, 1e-12);
}
