#include "proto/shape/tune/steps.h"

#include "proto/base/memory.h"
#include "proto/fit/method.h"
#include "proto/shape/listener.h"
#include "proto/shape/tune/offsets.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    DEFAULT_COUNT = 256,
    AUTO_COUNT = 768,
    AUTO_COEFFICIENTS = 800, /* with the linear terms, unless that leaves less than DEFAULT_COUNT */
    TRIAL_BLOCKS = 4,
};

static const double TRIAL_SHARE = 0.1;

static const Step *const STEPS[STEP_END] = {&SCALES_STEP, &WIDTHS_STEP, &MIX_STEP,   &SIZE_STEP,
                                            &FIT_STEP,    &TREES_STEP,  &LIMITS_STEP};

static double round_to_digits(double value, int digits) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, value);
    return strtod(text, NULL);
}

double tune_round(double value) {
    return round_to_digits(value, 2);
}

double tune_round_beside(double value, double unit, int digits) {
    double kept = floor(log10(fabs(value) + unit * 1e-9)) - floor(log10(unit)) + digits;
    return kept < 1 ? 0 : round_to_digits(value, (int)fmin(kept, 17));
}

size_t tune_default_count(FeatureKind kind, size_t dimension) {
    size_t left = AUTO_COEFFICIENTS - size_min(dimension + 1, AUTO_COEFFICIENTS - DEFAULT_COUNT);
    return kind == FEATURES_AUTO ? size_min(left, AUTO_COUNT) : DEFAULT_COUNT;
}

void mean_add(Mean *mean, double value, double weight) {
    if (weight > 0) {
        mean->sum += weight * value;
        mean->weight += weight;
    }
}

double mean_of(Mean mean) {
    return mean.weight > 0 ? mean.sum / mean.weight : 0;
}

void log_mean_add(Mean *mean, double value, double weight) {
    if (value > 0) {
        mean_add(mean, log(value), weight);
    }
}

double log_mean_of(Mean mean, double fallback) {
    return mean.weight > 0 ? exp(mean_of(mean)) : fallback;
}

double parts_mean(const Part *parts, size_t count, size_t place) {
    Mean mean = {0};
    for (size_t i = 0; i < count; i++) {
        mean_add(&mean, parts[i].numbers[place], parts[i].rows);
    }
    return mean_of(mean);
}

double parts_root_mean_square(const Part *parts, size_t count, size_t place) {
    Mean mean = {0};
    for (size_t i = 0; i < count; i++) {
        mean_add(&mean, pow(parts[i].numbers[place], 2), parts[i].rows);
    }
    return sqrt(mean_of(mean));
}

void set_lambda(Terms *terms, double lambda) {
    if (terms->goal.tunes_lambda) {
        terms->learning.penalty.rule = LAMBDA_FIXED;
        terms->learning.penalty.lambda = tune_round(lambda);
    }
}

size_t terms_part_size(const Terms *terms) {
    return STEPS[terms->step]->size(terms);
}

bool terms_ask_all(const Terms *terms) {
    return STEPS[terms->step]->asks_all;
}

void part_free(Part *part) {
    free(part->numbers);
    forest_free(&part->forest);
    cJSON_Delete(part->model);
    *part = (Part){0};
}

Site *site_new(const Sample *sample, SiteHost host) {
    return mem_copy(&(Site){.host = host, .sample = sample}, 1, sizeof(Site));
}

void site_free(Site *site) {
    if (site) {
        sample_free(&site->kept);
        free(site);
    }
}

/* A few blocks in each doubling of the stream. Only a row's position decides, so every version that
 * a fleet makes has left out the same rows, and a trial favours neither side. */
bool site_sets_aside(const Sample *sample, size_t row) {
    double place = TRIAL_BLOCKS * log2((double)sample->origins[row].position + 1.5);
    return place - floor(place) > 1 - TRIAL_SHARE;
}

static void keep_rows(Site *site, const Terms *terms) {
    site->kept = sample_without_far_off(site->sample, &terms->spec);
    if (terms->goal.has_trial) {
        bool *is_kept = mem_alloc(site->kept.rows.count, sizeof *is_kept);
        for (size_t i = 0; i < site->kept.rows.count; i++) {
            is_kept[i] = !site_sets_aside(&site->kept, i);
        }
        Sample rest = sample_select(&site->kept, is_kept);
        sample_free(&site->kept);
        site->kept = rest;
        free(is_kept);
    }
    if (terms->goal.tunes_personal || terms->learning.personal) {
        site->offset_squares = offsets_remove(&site->kept, &terms->spec);
    }
    site->has_kept = true;
}

bool site_answer(Site *site, const Terms *terms, Part *part, Error *error) {
    const Step *step = STEPS[terms->step];
    tell(site->host.progress, "Tuning: %s", step->activity);
    if (terms->step != STEP_SCALES && !site->has_kept) {
        keep_rows(site, terms);
    }
    part->rows = (double)site->sample->total_rows;
    part->numbers = mem_alloc(step->size(terms), sizeof(double));
    return step->answer(site, terms, part, error);
}

Tuning tuning_new(const TuneGoal *goal, const ModelSpec *spec, const Learning *learning) {
    Tuning tuning = {.terms = {.goal = *goal, .spec = spec_copy(spec), .learning = *learning}};
    FeatureSpec *features = &tuning.terms.spec.features;
    tuning.terms.is_learning = features->kind == FEATURES_AUTO && !features->learned;
    tuning.most = features->count;
    if (features->kind != FEATURES_LINEAR &&
        (method_traits(learning)->fits_pooled || tuning.terms.is_learning)) {
        features->linear_gain = POOLED_LINEAR_GAIN;
    }
    return tuning;
}

void tuning_free(Tuning *tuning) {
    spec_free(&tuning->terms.spec);
}

bool tuning_merge(Tuning *tuning, const Part *parts, size_t count, Error *error) {
    bool ok = STEPS[tuning->terms.step]->merge(tuning, parts, count, error);
    tuning->terms.score = tuning->scores.model;
    return ok;
}

bool tuning_run(Tuning *tuning, const Sample *sample, SiteHost host, TuneStep end, Error *error) {
    Site *site = site_new(sample, host);
    bool ok = true;
    while (ok && tuning->terms.step < end) {
        Part part = {0};
        ok = site_answer(site, &tuning->terms, &part, error) &&
             tuning_merge(tuning, &part, 1, error);
        part_free(&part);
    }
    site_free(site);
    return ok;
}
