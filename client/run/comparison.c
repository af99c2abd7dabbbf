#include "client/run/comparison.h"

#include "client/common/console.h"
#include "client/run/test_errors.h"
#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/accumulator.h"
#include "proto/fit/classes/open_rows.h"
#include "proto/fit/learning_json.h"
#include "proto/fit/method.h"
#include "proto/fit/newey_west.h"
#include "proto/health/guard.h"
#include "proto/model/class_score.h"
#include "proto/model/score.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const WAY_KEYS[WAY_COUNT] = {"own",       "alone_own",   "fleet_own", "fleet",
                                         "alone",     "worst_agent", "pooled",    "linear",
                                         "mean_only", "last_reading"};
const char *const WAY_LABELS[WAY_COUNT] = {"Joined: what each agent serves",
                                           "Each agent alone",
                                           "The fleet's shared model",
                                           "The fleet",
                                           "An agent alone (median)",
                                           "The fleet's worst agent",
                                           "Pooled in one place",
                                           "A pooled linear fit",
                                           "The mean only",
                                           "Repeating the last reading"};

static double *way_list(const Comparison *comparison, Way way) {
    return comparison->ways + way * (comparison->target_count + 1);
}

/* Copies the list with `rank` smaller errors before it to a way, and returns its agent. */
static size_t take_ranked(Comparison *comparison, Way from, size_t rank, Way way) {
    size_t size = comparison->target_count + 1;
    size_t chosen = 0;
    for (size_t i = 0; i < comparison->agent_count; i++) {
        double own = comparison_of_agent(comparison, from, i);
        size_t before = 0;
        for (size_t j = 0; j < comparison->agent_count; j++) {
            double other = comparison_of_agent(comparison, from, j);
            before += other < own || (other == own && j < i);
        }
        chosen = before == rank ? i : chosen;
    }
    memcpy(way_list(comparison, way), comparison->by_agent[from] + chosen * size,
           size * sizeof(double));
    return chosen;
}

/* Scores a model of each agent on its own rows, and on all rows unless `on_all` is WAY_COUNT. */
static void score_agents(Comparison *comparison, Model *const *models, const Dataset *dataset,
                         Way on_own, Way on_all) {
    ErrorLists lists = {.own = comparison->by_agent[on_own],
                        .all_own = way_list(comparison, on_own),
                        .all = on_all < WAY_COUNT ? comparison->by_agent[on_all] : NULL};
    test_errors_measure(models, comparison->agent_count, dataset, &lists);
}

static void score_one(Comparison *comparison, Model *model, const Dataset *dataset, Way way) {
    test_errors_measure(&model, 1, dataset, &(ErrorLists){.all = way_list(comparison, way)});
}

static void score_fleet(Comparison *comparison, const Dataset *dataset, const Trial *trial) {
    size_t count = trial->agent_count;
    Model **shared = mem_alloc(count, sizeof(Model *));
    for (size_t i = 0; i < count; i++) {
        shared[i] = model_new(trial->features, trial->models[i]->estimate);
    }
    score_agents(comparison, trial->models, dataset, WAY_OWN, WAY_COUNT);
    score_agents(comparison, shared, dataset, WAY_FLEET_OWN, WAY_FLEET);
    comparison->median_agent = take_ranked(comparison, WAY_FLEET, (count - 1) / 2, WAY_FLEET);
    take_ranked(comparison, WAY_FLEET, count - 1, WAY_WORST_AGENT);
    for (size_t i = 0; i < count; i++) {
        model_release(shared[i]);
    }
    free(shared);
}

/* Takes the estimate, and passes NULL on. */
static Model *model_of(const FeatureMap *map, Estimate *estimate) {
    Model *model = estimate ? model_new(map, estimate) : NULL;
    estimate_release(estimate);
    return model;
}

static Summary *summary_of(const FeatureMap *map, const Learning *learning, const RowBlock *rows) {
    Accumulator *accumulator = accumulator_new(map, learning);
    accumulator_add(accumulator, rows, 0, NULL, NULL);
    Summary *summary = accumulator_summary(accumulator);
    accumulator_free(accumulator);
    return summary;
}

/* What an agent with no other in its fleet would learn of the rows. For block_free(). */
static RowBlock admitted_alone(const FeatureMap *map, const Learning *learning,
                               const RowBlock *rows) {
    RowBlock admitted = block_new(rows->input_count, rows->target_count);
    if (!learning->guard) {
        block_append(&admitted, rows);
        return admitted;
    }
    Guard *guard = guard_new(features_spec(map), learning->false_alarms);
    guard_hear(guard, NULL, 0);
    guard_screen(guard, rows, NULL, 0, &admitted);
    guard_consult(guard, &admitted);
    guard_free(guard);
    return admitted;
}

/* Fills a model for each part, under the fleet's guard, and then the pooled one, of all rows. */
static bool fit_parts(const FeatureMap *map, const Learning *learning, const Dataset *dataset,
                      Model **models, Error *error) {
    Summary *total = summary_new(map, learning);
    bool ok = true;
    for (size_t i = 0; ok && i < dataset->part_count; i++) {
        console_progress("Fitting each agent alone: %zu of %zu", i + 1, dataset->part_count);
        Summary *part = summary_of(map, learning, &dataset->parts[i]);
        summary_add(total, part);
        RowBlock admitted = admitted_alone(map, learning, &dataset->parts[i]);
        if (admitted.count < dataset->parts[i].count) {
            summary_free(part);
            part = summary_of(map, learning, &admitted);
        }
        models[i] = model_of(map, summary_solve(part, map, learning, error));
        ok = models[i] != NULL;
        block_free(&admitted);
        summary_free(part);
    }
    models[dataset->part_count] =
        ok ? model_of(map, summary_solve(total, map, learning, error)) : NULL;
    summary_free(total);
    return models[dataset->part_count] != NULL;
}

/* The same for classes, whose sums add up only to something near the pooled fit. */
static bool fit_class_parts(const FeatureMap *map, const Learning *learning, const Dataset *dataset,
                            Model **models, Error *error) {
    size_t count = dataset->part_count;
    for (size_t i = 0; i < count; i++) {
        console_progress("Fitting each agent alone: %zu of %zu", i + 1, count);
        RowBlock admitted = admitted_alone(map, learning, &dataset->parts[i]);
        models[i] = model_of(map, open_rows_fit(map, learning, &admitted, 1, error));
        block_free(&admitted);
        if (!models[i]) {
            return false;
        }
    }
    console_progress("Fitting all rows in one place");
    models[count] = model_of(map, open_rows_fit(map, learning, dataset->parts, count, error));
    return models[count] != NULL;
}

/* Consensus has no penalty of its own, so its rivals get a tuned ridge on the same features. */
static bool choose_rival(const Plan *plan, const Sample *sample, ModelSpec *spec,
                         Learning *learning, Error *error) {
    *spec = plan->spec;
    *learning = plan->learning;
    learning->hac_lags = 0;
    if (method_traits(&plan->learning)->fits_pooled) {
        learning->method = METHOD_EXACT;
        return true;
    }
    *learning = learning_default(METHOD_EXACT);
    TuneGoal goal = {.hold_out = plan->options.hold_out,
                     .lengthscale = spec->features.lengthscale,
                     .tunes_lambda = true};
    Tuning tuning = tuning_new(&goal, spec, learning);
    bool ok = tuning_run(&tuning, sample, (SiteHost){.has_threads = true}, STEP_LIMITS, error);
    spec->features.linear_gain = tuning.terms.spec.features.linear_gain;
    *learning = tuning.terms.learning;
    tuning_free(&tuning);
    return ok;
}

static bool score_alone_and_pooled(Comparison *comparison, const Plan *plan, const Sample *sample,
                                   const Dataset *dataset, Error *error) {
    size_t count = dataset->part_count;
    ModelSpec spec; /* borrows the plan's columns */
    Learning learning;
    FeatureMap *map =
        choose_rival(plan, sample, &spec, &learning, error) ? features_new(&spec, error) : NULL;
    Model **models = mem_alloc(count + 1, sizeof(Model *));
    bool ok = map && (spec_class_count(&spec) ? fit_class_parts
                                              : fit_parts)(map, &learning, dataset, models, error);
    if (ok) {
        score_agents(comparison, models, dataset, WAY_ALONE_OWN, WAY_ALONE);
        take_ranked(comparison, WAY_ALONE, (count - 1) / 2, WAY_ALONE);
        score_one(comparison, models[count], dataset, WAY_POOLED);
    }
    for (size_t i = 0; i <= count; i++) {
        model_release(models[i]);
    }
    free(models);
    features_release(map);
    return ok;
}

static bool score_linear(Comparison *comparison, const Plan *plan, const Dataset *dataset,
                         Error *error) {
    ModelSpec spec = plan->spec; /* borrows all but the list of targets */
    spec.features = feature_spec_default(FEATURES_LINEAR, 0, 0, 0);
    spec.targets = mem_copy(spec.targets, spec.target_count, sizeof *spec.targets);
    for (size_t t = 0; t < spec.target_count; t++) {
        spec.targets[t].held_out = (HeldOut){0};
    }
    Learning learning = learning_default(METHOD_EXACT);
    if (spec_class_count(&spec)) {
        learning.penalty = (Penalty){PENALTY_RIDGE, LAMBDA_FIXED, .lambda = 1};
    }
    FeatureMap *map = features_new(&spec, error);
    free(spec.targets);
    Estimate *estimate =
        map ? newey_west_fit(map, &learning, dataset->streams, dataset->stream_count, error) : NULL;
    Model *model = model_of(map, estimate);
    bool ok = model != NULL;
    if (ok) {
        score_one(comparison, model, dataset, WAY_LINEAR);
    }
    model_release(model);
    features_release(map);
    return ok;
}

/* That of an angle is the direction of its mean sine and cosine, which are the targets' centres. */
static double mean_of(const ModelSpec *spec, const Sample *sample, size_t target) {
    const ColumnSpec *sine = &spec->targets[target - !column_is_shown(&spec->targets[target])];
    return column_period(sine) > 0
               ? atan2(sine[0].center, sine[1].center) * column_period(sine) / (2 * M_PI)
               : sample->moments[spec->input_count + target].mean;
}

/* Where a target's last reading is missing, its mean stands in, so every way has the same rows. */
static void score_guesses(Comparison *comparison, const ModelSpec *spec, const Sample *sample,
                          const Dataset *dataset) {
    const RowBlock *test = &dataset->test;
    size_t targets = test->target_count;
    double *of_mean = way_list(comparison, WAY_MEAN_ONLY);
    double *of_last = way_list(comparison, WAY_LAST_READING);
    for (size_t at = 0; at < test->count * targets; at++) {
        const ColumnSpec *target = &spec->targets[at % targets];
        double mean = mean_of(spec, sample, at % targets);
        double last = dataset->last_readings.count ? dataset->last_readings.targets[at] : NAN;
        double mean_miss = column_difference(target, mean, test->targets[at]);
        double last_miss =
            isnan(last) ? mean_miss : column_difference(target, last, test->targets[at]);
        of_mean[at % targets] += mean_miss * mean_miss;
        of_last[at % targets] += last_miss * last_miss;
    }
    test_errors_finish(of_mean, spec, (double)test->count);
    test_errors_finish(of_last, spec, (double)test->count);
}

/* The mean is how common each class is. A repeated class gets the probability that suits the test
 * rows best, and the others share the rest. */
static void score_class_guesses(Comparison *comparison, const ModelSpec *spec, const Sample *sample,
                                const Dataset *dataset) {
    size_t classes = spec_class_count(spec);
    double shares[SPEC_MAX_CLASSES];
    for (size_t k = 0; k < classes; k++) {
        double count = 1;
        for (size_t i = 0; i < sample->rows.count; i++) {
            count += sample->rows.targets[i] == (double)k;
        }
        shares[k] = count / (double)(sample->rows.count + classes);
    }
    const RowBlock *test = &dataset->test;
    double *of_mean = way_list(comparison, WAY_MEAN_ONLY);
    double *of_last = way_list(comparison, WAY_LAST_READING);
    double repeats = 0;
    double changes = 0;
    for (size_t i = 0; i < test->count; i++) {
        double last = dataset->last_readings.count ? dataset->last_readings.targets[i] : NAN;
        double loss = class_log_loss(shares, test->targets[i]);
        *of_mean += loss;
        *of_last += isnan(last) ? loss : 0;
        repeats += last == test->targets[i];
        changes += !isnan(last) && last != test->targets[i];
    }
    double chance = (repeats + 1) / (repeats + changes + 2);
    *of_last -= repeats * log(chance) + changes * log((1 - chance) / (double)(classes - 1));
    test_errors_finish(of_mean, spec, (double)test->count);
    test_errors_finish(of_last, spec, (double)test->count);
}

static bool score_classes(Comparison *comparison, const Dataset *dataset, const Trial *trial,
                          Error *error) {
    Model *model = model_new(trial->features, trial->models[comparison->median_agent]->estimate);
    Score *score = score_new(model->spec);
    bool ok = score_add(score, model, &dataset->test, NULL, 0, error);
    cJSON *json = score_to_json(score);
    comparison->classes = cJSON_Duplicate(json_get(json, "targets")->child, true);
    cJSON_Delete(json);
    score_free(score);
    model_release(model);
    return ok;
}

bool comparison_make(Comparison *comparison, const Plan *plan, const Sample *sample,
                     const Dataset *dataset, const Trial *trial, Error *error) {
    size_t list_size = plan->spec.target_count + 1;
    *comparison = (Comparison){
        .target_count = plan->spec.target_count,
        .agent_count = plan->agent_count,
        .way_count = plan->options.ahead ? WAY_COUNT : WAY_LAST_READING,
        .ways = mem_alloc(WAY_COUNT * list_size, sizeof(double)),
    };
    for (size_t way = 0; way < COUNT_OF(comparison->by_agent); way++) {
        comparison->by_agent[way] = mem_alloc(plan->agent_count * list_size, sizeof(double));
    }
    bool has_classes = spec_class_count(&plan->spec) > 0;
    (has_classes ? score_class_guesses : score_guesses)(comparison, &plan->spec, sample, dataset);
    score_fleet(comparison, dataset, trial);
    return (!has_classes || score_classes(comparison, dataset, trial, error)) &&
           score_alone_and_pooled(comparison, plan, sample, dataset, error) &&
           score_linear(comparison, plan, dataset, error);
}

void comparison_free(Comparison *comparison) {
    free(comparison->ways);
    cJSON_Delete(comparison->classes);
    for (size_t way = 0; way < COUNT_OF(comparison->by_agent); way++) {
        free(comparison->by_agent[way]);
    }
}
