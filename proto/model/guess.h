/* What a model says of one row before any recent errors: each candidate's level, their blend by
 * held-out errors, and how unsure that is. Everything is in scaled units. */
#pragma once

#include "proto/features/mapped_rows.h"
#include "proto/model/model.h"

#include <math.h>

/* One that a model lacks has the level of another. */
typedef enum {
    CANDIDATE_FLEET,
    CANDIDATE_OWN,
    CANDIDATE_LINEAR,
    CANDIDATE_LAST,
    CANDIDATE_COUNT
} Candidate;

/* Of one output. */
typedef struct {
    double candidates[CANDIDATE_COUNT];
    double level;
    double range[2];      /* of predictions */
    const double *inputs; /* the row's, scaled */
    size_t input_count;
    /* Of an amount. The deviation of its error is `usual` times `shape`. */
    const Spread *spread; /* NULL if the model has none */
    double usual;         /* at the target's centre */
    double shape;         /* for this row's level, its doubt and its stand-ins */
    double growth;        /* the part of that which is from doubt_growth() */
    bool is_class;
    double rest; /* the level of all other classes together */
} Guess;

static inline double guess_within(const Guess *guess, double level) {
    return fmin(fmax(level, guess->range[0]), guess->range[1]);
}

/* Guesses at one row after another. */
typedef struct {
    const Model *model;
    const Personal *personal; /* NULL if it is not to be used */
    bool wants_deviations;
    size_t *last_inputs; /* for each output */
    FeatureColumns columns;
    double *work;
    /* Of the last row. */
    Guess *guesses; /* for each output */
    Doubt doubt;
} Guesser;

Guesser guesser_new(const Model *model, bool skips_personal, bool wants_deviations);
void guesser_free(Guesser *guesser);
/* `row` is one complete row. Without `mapped`, its features are made here. False if a level
 * overflows. */
bool guesser_guess(Guesser *guesser, const RowBlock *row, const MappedRow *mapped);

/* A target's held-out weights, which count for less once the fleet has outgrown the sample. That of
 * the linear fit says nothing of a personal model. */
HeldOut guess_weights(const Model *model, bool is_personal, size_t output);
/* The input that holds an output's last reading, or SIZE_MAX. */
size_t guess_last_input(const ModelSpec *spec, size_t output);
