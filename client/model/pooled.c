#include "client/model/pooled.h"

#include "client/common/console.h"
#include "client/model/scaling.h"
#include "proto/base/memory.h"
#include "proto/fit/accumulator.h"
#include "proto/fit/admm/metric_domain.h"
#include "proto/fit/classes/open_rows.h"
#include "proto/fit/learning_json.h"
#include "proto/fit/loss.h"
#include "proto/fit/newey_west.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SAMPLED_ROWS = 1024 };

typedef struct {
    const FeatureMap *map;
    const Learning *learning;
    const char *const *paths;
    size_t path_count;
    const Dialect *dialect;
    Sample *sample; /* of the first rows of each piece */
    OpenRows *open; /* that all files go through; NULL under a quadratic loss */
} Pool;

static bool learn_file(const Pool *pool, const char *path, Summary *total, RowCounts *counts,
                       Error *error) {
    Source *source = source_open(path, pool->dialect, features_spec(pool->map), NULL, error);
    if (!source) {
        return false;
    }
    Accumulator *accumulator = accumulator_new(pool->map, pool->learning);
    const Rows *rows = NULL;
    while (source_next_rows(source, &rows, error)) {
        if (pool->open) {
            open_rows_add(pool->open, &rows->block, NULL, NULL);
        } else {
            accumulator_add(accumulator, &rows->block, 0, NULL, NULL);
        }
        RowBlock first = block_view(&rows->block, 0, size_min(rows->block.count, SAMPLED_ROWS));
        sample_add(pool->sample, 0, &first);
        console_progress("Fitting %s: %" PRIu64 " rows", path, source_counts(source)->accepted);
    }
    bool ok = error->kind == ERROR_NONE;
    if (ok) {
        Summary *part = accumulator_summary(accumulator);
        summary_add(total, part);
        summary_free(part);
        source_report(path, source_counts(source));
        row_counts_add(counts, source_counts(source));
    }
    accumulator_free(accumulator);
    source_close(source);
    return ok;
}

static bool score_file(const Pool *pool, const char *path, NeweyWest *pass, uint64_t *row_count,
                       Error *error) {
    Source *source = source_open(path, pool->dialect, features_spec(pool->map), NULL, error);
    if (!source) {
        return false;
    }
    const Rows *rows = NULL;
    while (source_next_rows(source, &rows, error)) {
        newey_west_add(pass, &rows->block);
        *row_count += rows->block.count;
        console_progress("Standard errors: %" PRIu64 " rows", *row_count);
    }
    newey_west_end_stream(pass);
    source_close(source);
    return error->kind == ERROR_NONE;
}

/* Says why not. */
static bool can_read_twice(const Pool *pool) {
    if (pool->learning->half_life.rows > 0) {
        console_note("Under a half-life the standard errors are an agent's streaming ones.");
        return false;
    }
    for (size_t i = 0; i < pool->path_count; i++) {
        struct stat file;
        const char *path = pool->paths[i];
        if (strcmp(path, "-") == 0 || stat(path, &file) != 0 || !S_ISREG(file.st_mode)) {
            console_note("%s cannot be read twice, so the standard errors are an agent's streaming "
                         "ones.",
                         strcmp(path, "-") == 0 ? "Standard input" : path);
            return false;
        }
    }
    return true;
}

static bool second_pass(const Pool *pool, const Summary *total, Estimate *estimate, Error *error) {
    NeweyWest *pass = newey_west_new(total, pool->map, estimate, pool->learning->hac_lags);
    uint64_t row_count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < pool->path_count; i++) {
        ok = score_file(pool, pool->paths[i], pass, &row_count, error);
    }
    if (ok && row_count != estimate->rows) {
        ok = error_set(error, ERROR_CONFLICT,
                       "the files changed between the two passes that hac_lags needs (%" PRIu64
                       " rows, then %" PRIu64 "); fit a copy",
                       estimate->rows, row_count);
    }
    if (ok) {
        newey_west_finish(pass, pool->learning->penalty, estimate);
    }
    newey_west_free(pass);
    return ok;
}

Estimate *pooled_fit(const FeatureMap *map, const Learning *learning, const char *const *paths,
                     size_t path_count, const Dialect *dialect, RowCounts *counts, cJSON *warnings,
                     Error *error) {
    const ModelSpec *spec = features_spec(map);
    Sample sample = sample_new(spec->input_count, spec->target_count, 1);
    Pool pool = {map, learning, paths, path_count, dialect, &sample, NULL};
    if (learning->half_life.seconds > 0) {
        console_note("A half-life in seconds counts from a row's arrival at an agent, so this fit "
                     "weighs all rows alike.");
    }
    Summary *total = summary_new(map, learning);
    if (!loss_of(spec)->is_quadratic) {
        pool.open = open_rows_new(map, learning, total, OPEN_ROWS_POOLED);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < path_count; i++) {
        ok = learn_file(&pool, paths[i], total, counts, error);
    }
    if (ok && pool.open) {
        console_progress("Fitting classes");
        open_rows_close(pool.open);
    }
    open_rows_free(pool.open);
    if (ok && summary_rows(total) == 0) {
        ok = error_set(error, ERROR_INVALID, "there is no row to fit");
    }
    Estimate *estimate = ok ? summary_solve(total, map, learning, error) : NULL;
    if (estimate && estimate->standard_errors && learning->hac_lags && can_read_twice(&pool) &&
        !second_pass(&pool, total, estimate, error)) {
        estimate_release(estimate);
        estimate = NULL;
    }
    scaling_advise(spec, &sample, warnings);
    sample_free(&sample);
    summary_free(total);
    console_clear_progress();
    return estimate;
}

Learning pooled_learning(const Fleet *fleet) {
    return method_traits(&fleet->recipe->learning)->fits_pooled ? fleet->recipe->learning
                                                                : learning_default(METHOD_EXACT);
}

Model *pooled_model(const Fleet *fleet, const FeatureMap *map, const char *const *paths,
                    size_t path_count, const Dialect *dialect, RowCounts *counts, cJSON *warnings,
                    Error *error) {
    Learning learning = pooled_learning(fleet);
    Estimate *estimate =
        pooled_fit(map, &learning, paths, path_count, dialect, counts, warnings, error);
    for (const cJSON *warning = warnings->child; warning; warning = warning->next) {
        console_note("warning: %s", warning->valuestring);
    }
    if (!estimate) {
        return NULL;
    }
    if (estimate->warning[0]) {
        console_note("warning: %s", estimate->warning);
    }
    if (fleet->recipe->metric) {
        double *moments = metric_moments(fleet->recipe->metric, map);
        metric_set_domain(estimate, map, moments);
        free(moments);
    }
    Model *model = model_new(map, estimate);
    estimate_release(estimate);
    return model;
}
