/* What a fit minimises: squared errors for amounts, and the logistic loss for classes. A "level" is
 * the model's raw output, of which a row has spec_output_count(). */
#pragma once

#include "proto/fit/summary.h"

typedef struct {
    const char *score_name;  /* in JSON: "rmse" or "log_loss" */
    const char *score_title; /* for people */
    /* Its sums are the same at any levels, so one solve ends at the minimum. */
    bool is_quadratic;
    /* States the loss near `levels` as weighted least squares. Writes the responses, shaped as
     * `levels`, and each row's weight. A quadratic loss reads no levels. */
    void (*linearise)(const FeatureMap *map, const RowBlock *rows, const double *levels,
                      double *responses, double *weights);
    /* Of one row: its squared errors in scaled units, or its log loss. */
    double (*of_row)(const ModelSpec *spec, const double *levels, const double *targets);
    /* See summary_solve(). */
    Estimate *(*solve)(const Summary *summary, const FeatureMap *map, const Learning *learning,
                       Error *error);
    /* The score of rows with that mean loss. */
    double (*score)(double mean);
} Loss;

const Loss *loss_of(const ModelSpec *spec);

/* The two solvers. */

Estimate *squared_solve(const Summary *summary, const FeatureMap *map, const Learning *learning,
                        Error *error);
Estimate *logistic_solve(const Summary *summary, const FeatureMap *map, const Learning *learning,
                         Error *error);
