/* The served model: all that a prediction needs. It never changes, but for its tracks, which have a
 * lock. Its references are counted atomically, so any thread may hold one. */
#pragma once

#include "proto/fit/personal/personal.h"
#include "proto/model/doubt.h"

typedef struct Tracks Tracks;

typedef struct {
    _Atomic size_t references;
    const ModelSpec *spec; /* that of `features` */
    uint64_t fingerprint;
    const FeatureMap *features;
    const Estimate *estimate; /* the fleet's */
    const Personal *personal; /* what predicts in its place; may be NULL */
    Tracks *tracks;           /* an agent's recent errors, or NULL */
} Model;

/* Holds references of its own to both. Nobody may change the estimate from here on. */
Model *model_new(const FeatureMap *features, const Estimate *estimate);
/* Likewise, with a personal model or NULL. */
Model *model_new_personal(const FeatureMap *features, const Estimate *estimate,
                          const Personal *personal);
/* Likewise, with recent errors or NULL. */
Model *model_new_tracked(const FeatureMap *features, const Estimate *estimate,
                         const Personal *personal, Tracks *tracks);
Model *model_retain(const Model *model);
/* Takes NULL too. */
void model_release(const Model *model);

/* Takes the reference, and returns one to the fleet's model alone. */
Model *model_without_personal(Model *model);

/* What its predictions come from, before any series' correction. */
static inline const Estimate *model_served(const Model *model) {
    return model->personal ? model->personal->estimate : model->estimate;
}

/* What is wanted of a prediction, and what the host knows of its rows. {0} asks for values. */
typedef struct {
    double level;        /* of intervals; 0 for none */
    bool skips_personal; /* and recent errors */
    double now_s;        /* the time of rows that have none */
    bool follows; /* the errors of rows that have their targets count for the rows after them */
    /* With that, NULL or the rows that the same records have completed. A forecast follows those,
     * each from the time of its targets on. */
    const RowBlock *forecasts;
    /* NULL, or for each row NULL or one word for what is wrong with its sensor. That word becomes
     * the row's trust, and without recent errors its interval widens. */
    const char *const *faults;
    const double *design; /* NULL, or the rows' features, where several models share them */
} ModelQuery;

/* Each array of numbers is rows x target_count, in original units. */
typedef struct {
    double *values;
    double *lower; /* NULL without a level */
    double *upper;
    /* NULL for amounts, or rows x spec_class_count(). A value is then the likeliest class's index.
     */
    double *probabilities;
    const char **trust; /* for each row: TRUST_OK, a word for the doubt, or NULL without a value */
} Predictions;

/* A row with a NaN input, or whose prediction overflows, predicts NaN. Asking a consensus model
 * for intervals is an error; one with too few rows gives NaN bounds, and its warning says why. */
bool model_answer(const Model *model, const RowBlock *rows, const ModelQuery *query,
                  Predictions *out, Error *error);
/* model_answer() to a query that has only a level. */
bool model_predict(const Model *model, const RowBlock *rows, double level, Predictions *out,
                   Error *error);
void predictions_free(Predictions *predictions);
/* The check that model_answer() makes of the level. */
bool model_check_level(const Model *model, double level, Error *error);
