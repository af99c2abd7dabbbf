#include "proto/fit/summary.h"

#include "proto/base/memory.h"
#include "proto/fit/exact/sums.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SUMMARY_VERSION = 1, HEADER_BYTES = 1 + 4 * 4 + 5 * 8 };

/* Products of numbers above these stay normal. */
#define MIN_SUM 1e-200
#define MIN_MEAN 1e-75
/* Beyond what rows within SUMS_MAX_VALUE can reach, and still safe to add up. */
#define MAX_SUM 1e250

static Summary shape_of(const FeatureMap *map) {
    const ModelSpec *spec = features_spec(map);
    size_t width = features_width(map);
    return (Summary){.width = width,
                     .columns = width - (spec->intercept ? 1 : 0),
                     .target_count = spec_output_count(spec)};
}

static Summary unweighted_shape_of(const FeatureMap *map) {
    Domain *domain = domain_empty(map);
    Summary shape = {.columns = domain->count};
    free(domain);
    return shape;
}

static size_t mean_count(const Summary *summary) {
    return summary->columns + summary->target_count;
}

/* From `gram` to the end of `bins`. */
static size_t sum_count(const Summary *summary) {
    return triangle_size(summary->columns) +
           summary->target_count * (summary->columns + 1 + BIN_NUMBERS);
}

static size_t long_run_count(const Summary *summary) {
    return summary->lags ? summary->target_count * summary_long_run_size(summary) : 0;
}

static void point_into(Summary *summary, double *numbers) {
    summary->means = numbers;
    summary->gram = numbers + mean_count(summary);
    summary->cross = summary->gram + triangle_size(summary->columns);
    summary->squares = summary->cross + summary->target_count * summary->columns;
    summary->bins = summary->squares + summary->target_count;
}

bool sums_can_hold(const double *values, size_t count) {
    return cblas_ddot((int)count, values, 1, values, 1) <= SUMS_MAX_VALUE * SUMS_MAX_VALUE;
}

static Summary *allocate(Summary shape) {
    Summary *summary = mem_copy(&shape, 1, sizeof shape);
    point_into(summary, mem_alloc(mean_count(summary) + sum_count(summary), sizeof(double)));
    return summary;
}

Summary *summary_new_plain(const FeatureMap *map, double half_life_s) {
    Summary *summary = allocate(shape_of(map));
    summary->half_life_s = half_life_s;
    if (spec_class_count(features_spec(map))) {
        summary->unweighted = allocate(unweighted_shape_of(map));
    }
    return summary;
}

void summary_reset_lags(Summary *summary, size_t lags) {
    free(summary->long_run);
    summary->lags = lags;
    summary->long_run = lags ? mem_alloc(long_run_count(summary), sizeof(double)) : NULL;
}

Summary *summary_new(const FeatureMap *map, const Learning *learning) {
    Summary *summary = summary_new_plain(map, learning->half_life.seconds);
    summary_reset_lags(summary, learning->hac_lags);
    return summary;
}

Summary *summary_copy(const Summary *summary) {
    Summary *copy = mem_copy(summary, 1, sizeof *summary);
    point_into(copy, mem_copy(summary->means, mean_count(copy) + sum_count(copy), sizeof(double)));
    if (summary->long_run) {
        copy->long_run = mem_copy(summary->long_run, long_run_count(copy), sizeof(double));
    }
    copy->unweighted = summary->unweighted ? summary_copy(summary->unweighted) : NULL;
    moments_retain(copy->inputs);
    return copy;
}

void summary_free(Summary *summary) {
    if (summary) {
        summary_free(summary->unweighted);
        moments_release(summary->inputs);
        free(summary->means);
        free(summary->long_run);
        free(summary);
    }
}

uint64_t summary_rows(const Summary *summary) {
    return summary->rows;
}

void summary_count_withheld(Summary *summary, uint64_t rows) {
    summary->rows += rows;
}

double summary_time(const Summary *summary) {
    return summary->time_s;
}

double summary_decay_factor(double half_lives) {
    return half_lives < -log2(SUMS_MIN_WEIGHT) ? exp2(-half_lives) : 0;
}

static void decay_numbers(double *numbers, size_t count, double factor) {
    for (size_t i = 0; i < count; i++) {
        double decayed = numbers[i] * factor;
        numbers[i] = fabs(decayed) < MIN_SUM ? 0 : decayed;
    }
}

void summary_decay(Summary *summary, double factor) {
    if (factor == 1) {
        return;
    }
    if (summary->weight * factor < SUMS_MIN_WEIGHT) {
        factor = 0;
    }
    summary->weight *= factor;
    summary->squared_weight *= factor * factor;
    decay_numbers(summary->gram, sum_count(summary), factor);
    if (summary->long_run) {
        decay_numbers(summary->long_run, long_run_count(summary), factor);
    }
    if (summary->unweighted) {
        summary_decay(summary->unweighted, factor);
    }
}

void summary_shift_means(Summary *summary, double weight, const double *means, double *gap) {
    double total = summary->weight + weight;
    double share = weight / total;
    double root = sqrt(summary->weight * share);
    for (size_t i = 0; i < mean_count(summary); i++) {
        double step = means[i] - summary->means[i];
        /* Stepping from the heavier side keeps its digits when the other lies far off. */
        double mean = share < 0.5 ? summary->means[i] + share * step
                                  : means[i] - summary->weight / total * step;
        summary->means[i] = fabs(mean) < MIN_MEAN ? 0 : mean;
        gap[i] = root * step;
    }
    summary->weight = total;
}

/* Adds `factor` times the part's sums, and the products of `gap` under the sign of `factor`. */
static void add_products(Summary *total, const Summary *part, double factor, const double *gap) {
    size_t columns = total->columns;
    double sign = copysign(1, factor);
    total->squared_weight += sign * factor * factor * part->squared_weight;
    cblas_daxpy((int)sum_count(total), factor, part->gram, 1, total->gram, 1);
    triangle_add_products(total->gram, columns, sign, gap, 1, columns);
    for (size_t t = 0; t < total->target_count; t++) {
        double signed_gap = sign * gap[columns + t];
        cblas_daxpy((int)columns, signed_gap, gap, 1, total->cross + t * columns, 1);
        total->squares[t] += signed_gap * gap[columns + t];
    }
    if (total->long_run && part->long_run) {
        cblas_daxpy((int)long_run_count(total), factor, part->long_run, 1, total->long_run, 1);
    }
}

static void add_sums(Summary *total, const Summary *part, double factor) {
    double *gap = mem_resize(NULL, mean_count(total), sizeof(double));
    summary_shift_means(total, factor * part->weight, part->means, gap);
    add_products(total, part, factor, gap);
    free(gap);
}

void summary_add_unweighted(Summary *summary, const double *rows, const double *weights,
                            size_t count, size_t stride) {
    Summary *sums = summary->unweighted;
    double *gaps = mem_resize(NULL, count * sums->columns + 1, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        summary_shift_means(sums, weights ? weights[i] : 1, rows + i * stride,
                            gaps + i * sums->columns);
    }
    triangle_add_products(sums->gram, sums->columns, 1, gaps, count, sums->columns);
    free(gaps);
}

void summary_add(Summary *total, const Summary *part) {
    if (part->rows == 0) {
        return;
    }
    double newest_s = total->rows ? fmax(total->time_s, part->time_s) : part->time_s;
    double factor = 1;
    if (total->half_life_s > 0 && total->rows) {
        summary_decay(total, summary_decay_factor((newest_s - total->time_s) / total->half_life_s));
        factor = summary_decay_factor((newest_s - part->time_s) / total->half_life_s);
    }
    total->time_s = newest_s;
    total->rows += part->rows;
    total->oversized_rows += part->oversized_rows;
    if (factor * part->weight >= SUMS_MIN_WEIGHT) {
        add_sums(total, part, factor);
    }
    if (part->unweighted && factor * part->unweighted->weight >= SUMS_MIN_WEIGHT) {
        add_sums(total->unweighted, part->unweighted, factor);
    }
}

size_t summary_encoded_bytes(const FeatureMap *map, const Learning *learning) {
    Summary shape = shape_of(map);
    shape.lags = learning->hac_lags;
    size_t numbers = mean_count(&shape) + sum_count(&shape) + long_run_count(&shape);
    if (spec_class_count(features_spec(map))) {
        Summary unweighted = unweighted_shape_of(map);
        numbers += 1 + mean_count(&unweighted) + sum_count(&unweighted);
    }
    return HEADER_BYTES + sizeof(double) * numbers;
}

void summary_encode(const Summary *summary, Buffer *out) {
    wire_put_u8(out, SUMMARY_VERSION);
    wire_put_u32(out, (uint32_t)summary->width);
    wire_put_u32(out, (uint32_t)summary->columns);
    wire_put_u32(out, (uint32_t)summary->target_count);
    wire_put_u32(out, (uint32_t)summary->lags);
    wire_put_u64(out, summary->rows);
    wire_put_u64(out, summary->oversized_rows);
    wire_put_f64(out, summary->time_s);
    wire_put_f64(out, summary->weight);
    wire_put_f64(out, summary->squared_weight);
    wire_put_doubles(out, summary->means, mean_count(summary) + sum_count(summary));
    if (summary->long_run) {
        wire_put_doubles(out, summary->long_run, long_run_count(summary));
    }
    const Summary *unweighted = summary->unweighted;
    if (unweighted) {
        wire_put_f64(out, unweighted->weight);
        wire_put_doubles(out, unweighted->means, mean_count(unweighted) + sum_count(unweighted));
    }
}

/* False for a NaN too. */
static bool all_within(const double *numbers, size_t count, double limit) {
    bool within = true;
    for (size_t i = 0; i < count; i++) {
        within &= fabs(numbers[i]) <= limit;
    }
    return within;
}

static bool is_finite(const Summary *summary) {
    return isfinite(summary->time_s) && isfinite(summary->weight) &&
           isfinite(summary->squared_weight) &&
           (!summary->unweighted || is_finite(summary->unweighted)) &&
           all_within(summary->means, mean_count(summary), 2 * SUMS_MAX_VALUE) &&
           all_within(summary->gram, sum_count(summary), MAX_SUM) &&
           (!summary->long_run || all_within(summary->long_run, long_run_count(summary), MAX_SUM));
}

/* No row weighs more than 1, and no square is negative. */
static bool is_possible(const Summary *summary) {
    double slack = 1 + 1e-6;
    bool possible = summary->oversized_rows <= summary->rows && summary->weight >= 0 &&
                    summary->weight <= slack * (double)summary->rows &&
                    summary->squared_weight <= slack * summary->weight &&
                    summary->weight * summary->weight <=
                        slack * (double)summary->rows * summary->squared_weight;
    for (size_t i = 0; i < summary->columns; i++) {
        possible &= summary->gram[triangle_size(i) + i] >= 0;
    }
    for (size_t t = 0; t < summary->target_count; t++) {
        possible &= summary->squares[t] >= 0;
    }
    if (summary->unweighted) {
        double rows = summary->unweighted->weight;
        possible &= rows >= summary->weight && rows <= slack * (double)summary->rows;
    }
    return possible && summary->squared_weight >= 0;
}

/* Rounding may leave a square just below zero. */
static void clip_squares(Summary *summary) {
    for (size_t i = 0; i < summary->columns; i++) {
        summary->gram[triangle_size(i) + i] = fmax(summary->gram[triangle_size(i) + i], 0);
    }
    for (size_t t = 0; t < summary->target_count; t++) {
        summary->squares[t] = fmax(summary->squares[t], 0);
    }
}

bool summary_remove(Summary *total, const Summary *part) {
    double age_s = fmax(total->time_s - part->time_s, 0);
    double factor = total->half_life_s > 0 ? summary_decay_factor(age_s / total->half_life_s) : 1;
    double weight = total->weight - factor * part->weight;
    if (total->rows <= part->rows || total->oversized_rows < part->oversized_rows ||
        !(weight > 0) || total->unweighted) {
        return false;
    }
    /* The merge's formula, solved for one side. */
    double *gap = mem_resize(NULL, mean_count(total), sizeof(double));
    double share = factor * part->weight / weight;
    for (size_t i = 0; i < mean_count(total); i++) {
        double step = total->means[i] - part->means[i];
        total->means[i] += share * step;
        gap[i] = sqrt(share * total->weight) * step;
    }
    add_products(total, part, -factor, gap);
    free(gap);
    total->rows -= part->rows;
    total->oversized_rows -= part->oversized_rows;
    total->weight = weight;
    clip_squares(total);
    return is_finite(total) && is_possible(total);
}

static bool read_summary(WireReader *reader, Summary *summary, Error *error) {
    unsigned version = wire_get_u8(reader);
    size_t width = wire_get_u32(reader);
    size_t columns = wire_get_u32(reader);
    size_t target_count = wire_get_u32(reader);
    size_t lags = wire_get_u32(reader);
    if (!reader->failed && version != SUMMARY_VERSION) {
        return error_set(error, ERROR_MALFORMED, "summary: format %u, but this release reads %d",
                         version, SUMMARY_VERSION);
    }
    if (!reader->failed && (width != summary->width || columns != summary->columns ||
                            target_count != summary->target_count)) {
        return error_set(error, ERROR_INVALID,
                         "summary: made for another model, of %zu features and %zu targets", width,
                         target_count);
    }
    summary_reset_lags(summary, lags);
    summary->rows = wire_get_u64(reader);
    summary->oversized_rows = wire_get_u64(reader);
    summary->time_s = wire_get_f64(reader);
    summary->weight = wire_get_f64(reader);
    summary->squared_weight = wire_get_f64(reader);
    wire_get_doubles(reader, summary->means, mean_count(summary) + sum_count(summary));
    if (summary->long_run) {
        wire_get_doubles(reader, summary->long_run, long_run_count(summary));
    }
    Summary *unweighted = summary->unweighted;
    if (unweighted) {
        unweighted->weight = wire_get_f64(reader);
        wire_get_doubles(reader, unweighted->means, mean_count(unweighted) + sum_count(unweighted));
    }
    if (!wire_finished(reader)) {
        return error_set(error, ERROR_MALFORMED, "summary: has the wrong length");
    }
    if (!is_finite(summary)) {
        return error_set(error, ERROR_INVALID,
                         "summary: holds a number that is not finite (NaN, infinite or too large)");
    }
    return is_possible(summary) ||
           error_set(error, ERROR_INVALID, "summary: holds sums that no rows can give");
}

Summary *summary_decode(Slice bytes, const FeatureMap *map, const Learning *learning,
                        Error *error) {
    Summary *summary = summary_new_plain(map, learning->half_life.seconds);
    WireReader reader = {.rest = bytes};
    if (!read_summary(&reader, summary, error)) {
        summary_free(summary);
        return NULL;
    }
    return summary;
}
