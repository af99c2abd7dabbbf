#include "proto/shape/pooled.h"

#include "proto/base/memory.h"
#include "proto/fit/accumulator.h"
#include "proto/fit/classes/open_rows.h"
#include "proto/fit/learning_json.h"
#include "proto/fit/loss.h"
#include "proto/fit/newey_west.h"
#include "proto/shape/scaling.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SAMPLED_ROWS = 1024 };

typedef struct {
    const FeatureMap *map;
    const Learning *learning;
    const Inputs *inputs;
    const Dialect *dialect;
    const Listener *listener;
    Sample sample;  /* of the first rows of each piece */
    OpenRows *open; /* that all files go through; NULL under a quadratic loss */
} Pool;

static bool learn_file(Pool *pool, const Input *input, Summary *total, RowCounts *counts,
                       Error *error) {
    Pass *source = pass_open(input, pool->dialect, features_spec(pool->map), NULL, NULL, error);
    Accumulator *accumulator = accumulator_new(pool->map, pool->learning);
    const Rows *rows = NULL;
    while (pass_next_rows(source, &rows, error)) {
        if (pool->open) {
            open_rows_add(pool->open, &rows->block, 0, NULL, NULL);
        } else {
            accumulator_add(accumulator, &rows->block, 0, NULL, NULL);
        }
        RowBlock first = block_view(&rows->block, 0, size_min(rows->block.count, SAMPLED_ROWS));
        sample_add(&pool->sample, 0, &first);
        tell(pool->listener->progress, "Fitting %s: %" PRIu64 " rows", input->name,
             pass_counts(source)->accepted);
    }
    if (pool->open) {
        open_rows_end_stream(pool->open);
    }
    bool ok = error->kind == ERROR_NONE;
    if (ok) {
        Summary *part = accumulator_summary(accumulator);
        summary_add(total, part);
        summary_free(part);
        tell_counts(pool->listener, input->name, pass_counts(source));
        row_counts_add(counts, pass_counts(source));
    }
    accumulator_free(accumulator);
    pass_close(source);
    return ok;
}

static bool score_file(const Pool *pool, const Input *input, NeweyWest *pass, uint64_t *row_count,
                       Error *error) {
    Pass *source = pass_open(input, pool->dialect, features_spec(pool->map), NULL, NULL, error);
    const Rows *rows = NULL;
    while (pass_next_rows(source, &rows, error)) {
        newey_west_add(pass, &rows->block);
        *row_count += rows->block.count;
        tell(pool->listener->progress, "Standard errors: %" PRIu64 " rows", *row_count);
    }
    newey_west_end_stream(pass);
    pass_close(source);
    return error->kind == ERROR_NONE;
}

/* Says why not. */
static bool can_read_twice(const Pool *pool) {
    if (pool->learning->half_life.rows > 0) {
        tell(pool->listener->note,
             "Under a half-life the standard errors are an agent's streaming ones.");
        return false;
    }
    for (size_t i = 0; i < pool->inputs->count; i++) {
        if (pool->inputs->items[i].reads_once) {
            tell(pool->listener->note,
                 "%s cannot be read twice, so the standard errors are an agent's streaming "
                 "ones.",
                 pool->inputs->items[i].name);
            return false;
        }
    }
    return true;
}

static bool second_pass(const Pool *pool, const Summary *total, Estimate *estimate, Error *error) {
    NeweyWest *pass = newey_west_new(total, pool->map, estimate, pool->learning->hac_lags);
    uint64_t row_count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < pool->inputs->count; i++) {
        ok = score_file(pool, &pool->inputs->items[i], pass, &row_count, error);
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

static Estimate *fit_inputs(Pool *pool, RowCounts *counts, cJSON *warnings, Error *error) {
    const FeatureMap *map = pool->map;
    const Learning *learning = pool->learning;
    const ModelSpec *spec = features_spec(map);
    pool->sample = sample_new(spec->input_count, spec->target_count, 1);
    if (learning->half_life.seconds > 0) {
        tell(pool->listener->note,
             "A half-life in seconds counts from a row's arrival at an agent, so this fit "
             "weighs all rows alike.");
    }
    Summary *total = summary_new(map, learning);
    if (!loss_of(spec)->is_quadratic) {
        pool->open = open_rows_new(map, learning, total, OPEN_ROWS_POOLED);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < pool->inputs->count; i++) {
        ok = learn_file(pool, &pool->inputs->items[i], total, counts, error);
    }
    if (ok && pool->open) {
        tell(pool->listener->progress, "Fitting classes");
        open_rows_close(pool->open);
    }
    open_rows_free(pool->open);
    if (ok && summary_rows(total) == 0) {
        ok = error_set(error, ERROR_INVALID, "there is no row to fit");
    }
    Estimate *estimate = ok ? summary_solve(total, map, learning, error) : NULL;
    if (estimate && estimate->standard_errors && learning->hac_lags && can_read_twice(pool) &&
        !second_pass(pool, total, estimate, error)) {
        estimate_release(estimate);
        estimate = NULL;
    }
    scaling_advise(spec, &pool->sample, warnings);
    sample_free(&pool->sample);
    summary_free(total);
    return estimate;
}

Learning pooled_learning(const Fleet *fleet) {
    return method_traits(&fleet->recipe->learning)->fits_pooled ? fleet->recipe->learning
                                                                : learning_default(METHOD_EXACT);
}

Model *pooled_model(const Fleet *fleet, const FeatureMap *map, const Inputs *inputs,
                    const Dialect *dialect, const Listener *listener, RowCounts *counts,
                    cJSON *warnings, Error *error) {
    Learning learning = pooled_learning(fleet);
    Pool pool = {map, &learning, inputs, dialect, listener, .open = NULL};
    Estimate *estimate = fit_inputs(&pool, counts, warnings, error);
    for (const cJSON *warning = warnings->child; warning; warning = warning->next) {
        tell(listener->note, "warning: %s", warning->valuestring);
    }
    if (!estimate) {
        return NULL;
    }
    if (estimate->warning[0]) {
        tell(listener->note, "warning: %s", estimate->warning);
    }
    Model *model = model_new(map, estimate);
    estimate_release(estimate);
    return model;
}
