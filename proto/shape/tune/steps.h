/* The steps of tuning. Each has a file with both its sides: a site's answer, and the merge. */
#pragma once

#include "proto/shape/tune/tune.h"

struct Site {
    SiteHost host;
    const Sample *sample;
    Sample kept;           /* less far-off rows, those for the trial, and the devices' offsets */
    bool has_kept;         /* once the scales are known */
    double offset_squares; /* what those offsets add to a mean squared error */
};

typedef struct {
    const char *activity;
    bool asks_all;
    size_t (*size)(const Terms *terms);
    bool (*answer)(Site *site, const Terms *terms, Part *part, Error *error);
    /* It chooses the next step. Numbers are finite, and may be anything else. */
    bool (*merge)(Tuning *tuning, const Part *parts, size_t count, Error *error);
} Step;

extern const Step SCALES_STEP, WIDTHS_STEP, MIX_STEP, SIZE_STEP, FIT_STEP, TREES_STEP, LIMITS_STEP;

/* Each sets up the terms of its step. */
void begin_widths(Tuning *tuning);
void begin_mix(Tuning *tuning, double lambda);
void begin_fit(Tuning *tuning);
/* Gives up learned features for linear ones. */
void become_linear(Tuning *tuning);
/* Makes the first of the mixes as large as the rows of all sites allow. */
void enlarge_mix(Tuning *tuning);
/* For the first of the mixes. */
void begin_trees(Tuning *tuning);

/* A weighted mean. Starts as {0}. */
typedef struct {
    double sum;
    double weight;
} Mean;

void mean_add(Mean *mean, double value, double weight);
/* 0 if nothing has weight. */
double mean_of(Mean mean);
/* The same for a geometric mean, which passes over values that are not above 0. */
void log_mean_add(Mean *mean, double value, double weight);
double log_mean_of(Mean mean, double fallback);
/* Of the parts' numbers at that place, weighted by rows: errors as they would be on all rows. */
double parts_mean(const Part *parts, size_t count, size_t place);
double parts_root_mean_square(const Part *parts, size_t count, size_t place);
/* Solving for them at every try would cost their cube, so other features are then tried on what a
 * linear fit leaves over. */
static inline bool terms_have_many_inputs(const Terms *terms) {
    return spec_dimension(&terms->spec) > 128;
}

/* Sets the ridge penalty, if that is the tuning's to set. */
void set_lambda(Terms *terms, double lambda);

/* Linear terms this much larger than the random features are penalised 900 times less, so a strong
 * penalty leaves a linear fit, not the mean. Gradient steps need all columns of one size. */
#define POOLED_LINEAR_GAIN 30.0
