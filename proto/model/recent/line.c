#include "proto/model/recent/line.h"

#include "proto/base/memory.h"

#include <lapacke.h>

/* The line takes up this share of each of its errors. */
static const double STEP = 0.2;
/* Of a row's squares: how loosely line_through() follows rows that are nearly alike. */
static const double SLACK = 0.1;

/* The offset and the gain weigh as much as all slopes, since sensors mostly change in those. */
LineRow line_row(const Guess *guess) {
    size_t slopes = size_min(guess->input_count, LINE_MAX_TERMS - LINE_GAIN_TERMS);
    double weight = 1 / sqrt(1 + (double)slopes / 2);
    LineRow row = {{1, guess->level}, LINE_GAIN_TERMS + slopes, guess->is_class};
    for (size_t i = 0; i < slopes; i++) {
        row.terms[LINE_GAIN_TERMS + i] = weight * guess->inputs[i];
    }
    return row;
}

static double product(const LineRow *a, const LineRow *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < size_min(count, a->count); i++) {
        sum += a->terms[i] * b->terms[i];
    }
    return sum;
}

double line_squares(const LineRow *row, size_t count) {
    return product(row, row, count);
}

double line_apply(const float *weights, const LineRow *row, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < size_min(count, row->count); i++) {
        sum += weights[i] * row->terms[i];
    }
    return sum;
}

static void add_row(float *weights, const LineRow *row, size_t count, double factor) {
    for (size_t i = 0; i < size_min(count, row->count); i++) {
        weights[i] += (float)(factor * row->terms[i]);
    }
}

void line_follow(float *weights, const LineRow *row, size_t count, double error) {
    add_row(weights, row, count, STEP * error / line_squares(row, count));
}

void line_through(const LineRow *rows, const double *values, size_t row_count, size_t count,
                  float *weights) {
    double kernel[LINE_MAX_ANCHORS * LINE_MAX_ANCHORS];
    double factors[LINE_MAX_ANCHORS];
    for (size_t i = 0, at = 0; i < row_count; i++) {
        for (size_t j = 0; j <= i; j++) {
            kernel[at++] = product(&rows[i], &rows[j], count) * (i == j ? 1 + SLACK : 1);
        }
        factors[i] = values[i];
    }
    int n = (int)row_count;
    bool is_solved = LAPACKE_dppsv_work(LAPACK_COL_MAJOR, 'U', n, 1, kernel, factors, n) == 0;
    for (size_t i = 0; i < count; i++) {
        weights[i] = 0;
    }
    for (size_t i = 0; is_solved && i < row_count; i++) {
        add_row(weights, &rows[i], count, factors[i]);
    }
}
