#include "client/common/console.h"
#include "client/study/object_study.h"
#include "client/study/output.h"

#include <inttypes.h>

/* An average of errors settles with far fewer seeds than a share near 95% does. */
enum { DEFAULT_RUNS = 50, MAX_RUNS = 100000, RUNS_FOR_EACH_CONSISTENCY_RUN = 10 };

static const Option OPTIONS[] = {
    {"runs", 0, "N", "seeds for the coverage; a tenth of them for the errors (default 50)"},
    {"seed", 0, "S", "the first seed (default 1)"},
    {0},
};

static const char *const NETWORK_NAMES[] = {"one-layer", "deep"};
static const char *const ESTIMATOR_NAMES[] = {"least_squares", "ridge", "lasso"};
static const char *const SETTING_NAMES[] = {"stationary", "non-stationary", "shared factors"};
static const char *const INTERVAL_NAMES[] = {"classical", "fit", "streaming"};

typedef struct {
    uint64_t runs;
    uint64_t consistency_runs;
    Consistency consistency;
    Coverage coverage[SETTING_KINDS];
} Results;

static void add_consistency(cJSON *json, const Consistency *result) {
    cJSON *errors = cJSON_AddArrayToObject(json, "prediction_error");
    for (size_t network = 0; network < NETWORK_KINDS; network++) {
        for (size_t size = 0; size < SAMPLE_SIZES; size++) {
            cJSON *point = json_append_object(errors);
            cJSON_AddStringToObject(point, "features", NETWORK_NAMES[network]);
            cJSON_AddNumberToObject(point, "rows", result->rows[size]);
            for (size_t k = 0; k < ESTIMATOR_KINDS; k++) {
                cJSON_AddNumberToObject(point, ESTIMATOR_NAMES[k],
                                        result->prediction_error[network][k][size]);
            }
        }
    }
    cJSON *sparse = cJSON_AddArrayToObject(json, "sparse");
    for (size_t size = 0; size < SAMPLE_SIZES; size++) {
        cJSON *point = json_append_object(sparse);
        cJSON_AddNumberToObject(point, "rows", result->rows[size]);
        cJSON_AddNumberToObject(point, "found", result->found[size]);
        cJSON_AddNumberToObject(point, "spurious", result->spurious[size]);
        cJSON_AddNumberToObject(point, "lasso_error", result->coefficient_error[size]);
        cJSON_AddNumberToObject(point, "least_squares_error", result->least_squares_error[size]);
    }
}

static void add_coverage(cJSON *json, const Coverage *coverage) {
    cJSON *settings = cJSON_AddArrayToObject(json, "coverage");
    for (size_t setting = 0; setting < SETTING_KINDS; setting++) {
        cJSON *point = json_append_object(settings);
        cJSON_AddStringToObject(point, "noise", SETTING_NAMES[setting]);
        for (size_t kind = 0; kind < INTERVAL_KINDS; kind++) {
            cJSON_AddNumberToObject(point, INTERVAL_NAMES[kind], coverage[setting].covered[kind]);
        }
        cJSON_AddNumberToObject(point, "fit_intercept", coverage[setting].intercept_covered);
        cJSON_AddNumberToObject(point, "median_gap", coverage[setting].median_gap);
    }
}

static void print_results(const Arguments *arguments, const Results *results) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "runs", results->runs);
    json_add_count(json, "error_runs", results->consistency_runs);
    add_consistency(json, &results->consistency);
    add_coverage(json, results->coverage);
    if (cli_has(arguments, "json")) {
        console_json(json);
    } else {
        console_line("Errors average %" PRIu64 " seeds; coverage is over %" PRIu64
                     " seeds of %d rows",
                     results->consistency_runs, results->runs, COVERAGE_ROWS);
        study_print_table("Mean-square prediction error, under dependent, non-stationary noise",
                          json_get(json, "prediction_error"));
        study_print_table("The lasso on a sparse truth: share of true inputs found, others kept",
                          json_get(json, "sparse"));
        study_print_table("Coverage of 95% intervals for the coefficients",
                          json_get(json, "coverage"));
    }
    cJSON_Delete(json);
}

static bool write_errors(const Arguments *arguments, const Consistency *result, size_t network,
                         Error *error) {
    static const char *const FILES[] = {"objects-error-one-layer", "objects-error-deep"};
    static const char *const TITLES[] = {"Prediction error with one random layer",
                                         "Prediction error with two random layers"};
    static const char *const LABELS[] = {"least squares", "ridge", "lasso"};
    Series series[ESTIMATOR_KINDS];
    for (size_t k = 0; k < ESTIMATOR_KINDS; k++) {
        series[k] = (Series){LABELS[k], SERIES_MARKED_LINE, SAMPLE_SIZES, result->rows,
                             result->prediction_error[network][k]};
    }
    Chart chart = {.title = TITLES[network],
                   .x = {"rows", true},
                   .y = {"mean-square prediction error", true},
                   .series = series,
                   .series_count = ESTIMATOR_KINDS};
    return figures_write(arguments, FILES[network], &chart, error);
}

static bool write_coverage(const Arguments *arguments, const Coverage *coverage, Error *error) {
    double percents[INTERVAL_KINDS][SETTING_KINDS];
    Series series[INTERVAL_KINDS + 1];
    for (size_t kind = 0; kind < INTERVAL_KINDS; kind++) {
        for (size_t setting = 0; setting < SETTING_KINDS; setting++) {
            percents[kind][setting] = 100 * coverage[setting].covered[kind];
        }
        series[kind] =
            (Series){INTERVAL_NAMES[kind], SERIES_BARS, SETTING_KINDS, NULL, percents[kind]};
    }
    series[INTERVAL_KINDS] = (Series){"95%", SERIES_DASHED, 2,
                                      (double[]){-0.5, SETTING_KINDS - 0.5}, (double[]){95, 95}};
    Chart chart = {.title = "Coverage of 95% intervals under dependent noise",
                   .y.label = "intervals that hold the true coefficient, %",
                   .categories = SETTING_NAMES,
                   .category_count = SETTING_KINDS,
                   .series = series,
                   .series_count = INTERVAL_KINDS + 1};
    return figures_write(arguments, "objects-coverage", &chart, error);
}

static bool run(const Arguments *arguments, Error *error) {
    Results results = {.runs = DEFAULT_RUNS};
    uint64_t seed = 1;
    if (!cli_count(arguments, "runs", 1, MAX_RUNS, &results.runs, error) ||
        !cli_count(arguments, "seed", 0, UINT32_MAX, &seed, error) ||
        !figures_prepare(arguments, error)) {
        return false;
    }
    results.consistency_runs = (results.runs - 1) / RUNS_FOR_EACH_CONSISTENCY_RUN + 1;
    if (!study_consistency(seed, results.consistency_runs, &results.consistency, error)) {
        return false;
    }
    for (size_t setting = 0; setting < SETTING_KINDS; setting++) {
        if (!study_coverage(setting, seed, results.runs, &results.coverage[setting], error)) {
            return false;
        }
    }
    print_results(arguments, &results);
    return write_errors(arguments, &results.consistency, NETWORK_ONE_LAYER, error) &&
           write_errors(arguments, &results.consistency, NETWORK_DEEP, error) &&
           write_coverage(arguments, results.coverage, error);
}

const Command command_study_moving_objects = {
    .name = "study moving-objects",
    .summary = "Check the published results on learning under dependent noise",
    .synopsis = "[--runs N] [-o DIR]",
    .details = "Simulates Steland's moving objects and learns from them as agents do. It measures "
               "how the prediction error of least squares, ridge and the lasso falls with the "
               "rows, whether the lasso finds a sparse truth, and how often classical and robust "
               "intervals hold the true coefficients.",
    .example = "meshfit study moving-objects -o figures\n"
               "meshfit study moving-objects --runs 500 --json",
    .options = {OPTIONS, FIGURE_OPTIONS},
    .run = run,
};
