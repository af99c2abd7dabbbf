/* What is measured once the model is settled: where it holds, and whether it needs personal models
 * and robust standard errors. */
#include "proto/shape/limits/limits.h"
#include "proto/base/memory.h"
#include "proto/features/spec_json.h"
#include "proto/fit/method.h"
#include "proto/fit/newey_west.h"
#include "proto/model/model.h"
#include "proto/shape/tune/benefit.h"
#include "proto/shape/tune/steps.h"
#include "proto/shape/tune/tails.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HAC_LAGS = 10000 };

enum { WANTS_PERSONAL, HAC_LAGS, PLACES };

static size_t part_size(const Terms *terms) {
    (void)terms;
    return PLACES;
}

static size_t lags_of_run(const RowBlock *run, const Model *model, uint64_t stream_rows,
                          Error *error) {
    Predictions predictions = {0};
    size_t lags = 0;
    if (run->count && model_predict(model, run, 0, &predictions, error)) {
        for (size_t i = 0; i < run->count * run->target_count; i++) {
            predictions.values[i] -= run->targets[i];
        }
        for (size_t k = 0; k < run->target_count; k++) {
            lags = size_max(lags, newey_west_choose_lags(predictions.values + k, run->count,
                                                         run->target_count, stream_rows));
        }
    }
    predictions_free(&predictions);
    return lags;
}

/* The longest lag that any target asks for in any of the runs. */
static bool choose_hac_lags(const Sample *sample, const ModelSpec *spec, double *lags,
                            Error *error) {
    FeatureMap *map = features_new(spec, error);
    Learning learning = {.penalty = {.kind = PENALTY_RIDGE}};
    Estimate *estimate = map ? newey_west_fit(map, &learning, &sample->rows, 1, error) : NULL;
    Model *model = estimate ? model_new(map, estimate) : NULL;
    for (size_t i = 0; model && i < size_min(SAMPLE_MAX_RUNS, sample->stream_count); i++) {
        *lags = fmax(*lags,
                     (double)lags_of_run(&sample->runs[i], model, sample->stream_rows[i], error));
    }
    bool ok = estimate != NULL;
    model_release(model);
    estimate_release(estimate);
    features_release(map);
    return ok;
}

static bool answer(Site *site, const Terms *terms, Part *part, Error *error) {
    const TuneGoal *goal = &terms->goal;
    ModelSpec spec = spec_copy(&terms->spec);
    bool ok = limits_measure(site->sample, goal->hold_out, terms->score, &terms->learning, &spec,
                             error) &&
              (!goal->tunes_hac_lags ||
               choose_hac_lags(site->sample, &spec, &part->numbers[HAC_LAGS], error));
    part->numbers[WANTS_PERSONAL] =
        ok && goal->tunes_personal && !spec_has_series(&spec) &&
        personal_helps(site->sample, goal->hold_out, &spec, &terms->learning);
    if (site->sample->rows.count >= SAMPLE_LEAST_SHARED) {
        tails_hide(site->sample, goal->is_shared, &spec);
    }
    part->model = spec_to_json(&spec);
    spec_free(&spec);
    return ok;
}

static bool starts(const char *key, const char *start) {
    return key && strncmp(key, start, strlen(start)) == 0;
}

static void merge_number(cJSON *all, const cJSON *own, int side, double share) {
    double was = all->valuedouble;
    double value = own->valuedouble;
    if (cJSON_IsNumber(all) && cJSON_IsNumber(own) && was != value) {
        double mean = was + share * (value - was);
        cJSON_SetNumberValue(all, side > 0   ? fmax(was, value)
                                  : side < 0 ? fmin(was, value)
                                             : tune_round_beside(mean, fabs(mean) + 1e-100, 4));
    }
}

/* Takes what another site measured into `all`, of whose rows it has that share. A reach and what
 * bounds fading widen, and an absent bound is the widest. Other numbers are averaged. */
static void merge_value(cJSON *all, const cJSON *own, double share) { // NOLINT(misc-no-recursion)
    const char *key = all->string;
    merge_number(all, own, starts(key, "fade_min") ? -1 : starts(key, "fade_"), share);
    const cJSON *other = own->child;
    for (cJSON *item = all->child, *next; item; item = next) {
        next = item->next;
        other = item->string ? json_get(own, item->string) : other;
        if (other && starts(key, "reach")) {
            merge_number(item, other, next ? -1 : 1, share);
        } else if (other && !starts(item->string, "features")) {
            merge_value(item, other, share);
        } else if (starts(item->string, "fade_")) {
            cJSON_Delete(cJSON_DetachItemViaPointer(all, item));
        }
        other = other ? other->next : NULL;
    }
}

/* No site can compare itself with another, so a fleet of several gets personal models. */
static bool merge(Tuning *tuning, const Part *parts, size_t count, Error *error) {
    Terms *terms = &tuning->terms;
    Learning *learning = &terms->learning;
    cJSON *model = cJSON_Duplicate(parts->model, true);
    double rows = 0;
    double lags = 0;
    bool wants_personal = tuning->site_count > 1 || spec_has_series(&terms->spec);
    for (const Part *part = parts; part < parts + count; part++) {
        rows += part->rows;
        merge_value(model, part->model, part->rows / rows);
        wants_personal |= part->numbers[WANTS_PERSONAL] > 0;
        lags = fmin(fmax(lags, part->numbers[HAC_LAGS]), MAX_HAC_LAGS);
    }
    learning->personal = terms->goal.tunes_personal ? wants_personal : learning->personal;
    learning->hac_lags = terms->goal.tunes_hac_lags ? (size_t)lags : learning->hac_lags;
    if (json_get(json_get(model, "held_out"), "rows")) {
        json_set(json_get(model, "held_out"), "rows",
                 cJSON_CreateNumber(fmin(rows, SAMPLE_MAX_ROWS)));
    }
    JsonNode root = json_root(model, "model", error);
    spec_free(&terms->spec);
    spec_read(root, &terms->spec);
    limits_postpone_fading(tuning->scores.model, tuning->scores.linear, &terms->spec);
    terms->step = STEP_END;
    cJSON_Delete(model);
    return json_ok(root);
}

const Step LIMITS_STEP = {"measuring the limits", true, part_size, answer, merge};
