/* A line through a series' recent errors, over the model's level and its scaled inputs. It learns
 * by normalised least mean squares, so it costs one pass over its terms. */
#pragma once

#include "proto/model/guess.h"

enum {
    LINE_LEVEL_TERM = 1,
    LINE_GAIN_TERMS = 2, /* an offset and a gain, which come first */
    LINE_MAX_TERMS = 32, /* with the slopes of the first inputs */
    LINE_MAX_ANCHORS = 8,
};

typedef struct {
    double terms[LINE_MAX_TERMS];
    size_t count;
    bool is_class;
} LineRow;

LineRow line_row(const Guess *guess);

/* Each of these uses no more than `count` of a row's terms. */

double line_squares(const LineRow *row, size_t count);
double line_apply(const float *weights, const LineRow *row, size_t count);
/* `error` is what the line has left of this row's. */
void line_follow(float *weights, const LineRow *row, size_t count, double error);
/* Writes the weights of the flattest line that nearly passes through so many values. */
void line_through(const LineRow *rows, const double *values, size_t row_count, size_t count,
                  float *weights);
