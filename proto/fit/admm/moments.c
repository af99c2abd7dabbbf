#include "proto/fit/admm/moments.h"

#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/fit/exact/sums.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SAMPLE_ROWS = 509 }; /* a prime, so as not to keep step with the hours of a day */
static const double TURNED_SHARE = 0.1;
/* A column that the earlier ones explain to this share of its variance adds no direction. */
static const double MIN_OWN_SHARE = 1e-9;
/* In a comparison, a direction counts as no narrower than this share of its columns' variance. */
static const double COMPARED_SHARE = 1e-4;
static const double MAX_DIVERGENCE = 0.5;
static const double MAX_DIVERGENCE_PER_COLUMN = 0.1;

static size_t joint_of(size_t count) {
    return size_min(count, MOMENTS_MAX_JOINT);
}

static size_t number_count(size_t count) {
    return 2 * count + triangle_size(joint_of(count));
}

static double *covariance(const InputMoments *moments, size_t i, size_t j) {
    return moments->covariances + triangle_size(i) + j;
}

static InputMoments *allocate(size_t count, uint64_t rows, double weight, double time_s) {
    InputMoments *moments = mem_alloc(1, sizeof *moments + number_count(count) * sizeof(double));
    double *numbers = (double *)(moments + 1);
    *moments = (InputMoments){.references = 1,
                              .rows = rows,
                              .weight = weight,
                              .time_s = time_s,
                              .count = count,
                              .joint = joint_of(count),
                              .means = numbers,
                              .variances = numbers + count,
                              .covariances = numbers + 2 * count};
    return moments;
}

static InputMoments *seal(InputMoments *moments) {
    for (size_t i = 0; i < moments->joint; i++) {
        moments->variances[i] = *covariance(moments, i, i);
    }
    Buffer bytes = {0};
    moments_encode(moments, &bytes);
    moments->tag = (uint32_t)wire_hash(buffer_slice(&bytes)) | 1;
    buffer_free(&bytes);
    return moments;
}

InputMoments *moments_of_rows(const ModelSpec *spec, const RowBlock *rows, double time_s) {
    size_t count = spec_dimension(spec);
    size_t taken = size_min(rows->count, MAX_SAMPLE_ROWS);
    double share = 1 / (double)taken;
    InputMoments *moments = allocate(count, rows->count, (double)rows->count, time_s);
    double *scaled = mem_resize(NULL, taken * count, sizeof *scaled);
    for (size_t i = 0; i < taken; i++) {
        RowBlock row = block_view(rows, (size_t)((uint64_t)i * rows->count / taken), 1);
        double *values = scaled + i * count;
        features_scale_inputs(spec, &row, values);
        if (!sums_can_hold(values, count)) {
            memset(values, 0, count * sizeof *values);
        }
        cblas_daxpy((int)count, share, values, 1, moments->means, 1);
    }
    for (double *values = scaled; values < scaled + taken * count; values += count) {
        for (size_t j = 0; j < count; j++) {
            values[j] -= moments->means[j];
            moments->variances[j] += share * values[j] * values[j];
        }
    }
    triangle_add_products(moments->covariances, moments->joint, share, scaled, taken, count);
    free(scaled);
    return seal(moments);
}

InputMoments *moments_standard(const ModelSpec *spec, uint64_t rows, double time_s) {
    InputMoments *moments = allocate(spec_dimension(spec), rows, (double)rows, time_s);
    size_t column = 0;
    for (const ColumnSpec *input = spec->inputs; column < moments->count; input++) {
        for (size_t level = 0; level < size_max(input->level_count, 1); level++, column++) {
            moments->means[column] = input->level_count ? 1 / (double)input->level_count : 0;
            moments->variances[column] = input->level_count ? 0 : 1;
            if (column < moments->joint) {
                *covariance(moments, column, column) = moments->variances[column];
            }
        }
    }
    return seal(moments);
}

InputMoments *moments_of_sums(const FeatureMap *map, const double *means, const double *comoments,
                              uint64_t rows, double weight, double time_s) {
    double gain = features_spec(map)->features.linear_gain;
    double unit = 1 / (weight * gain * gain);
    InputMoments *moments = allocate(features_linear_count(map), rows, weight, time_s);
    for (size_t i = 0; i < moments->count; i++) {
        moments->means[i] = means[i] / gain;
        moments->variances[i] = unit * comoments[triangle_size(i) + i];
    }
    cblas_daxpy((int)triangle_size(moments->joint), unit, comoments, 1, moments->covariances, 1);
    return seal(moments);
}

static double weight_at(const MomentsPart *part, double time_s, double half_life_s) {
    const InputMoments *moments = part->moments;
    double half_lives = moments && half_life_s > 0 ? (time_s - moments->time_s) / half_life_s : 0;
    return moments ? part->share * moments->weight * summary_decay_factor(half_lives) : 0;
}

InputMoments *moments_mix(const MomentsPart *parts, size_t count, double half_life_s) {
    const InputMoments *newest = NULL;
    for (size_t k = 0; k < count; k++) {
        const InputMoments *part = parts[k].moments;
        newest = part && (!newest || part->time_s > newest->time_s) ? part : newest;
    }
    if (!newest) {
        return NULL;
    }
    InputMoments *mix = allocate(newest->count, 0, 0, newest->time_s);
    double *gap = mem_resize(NULL, mix->count, sizeof *gap);
    for (const MomentsPart *part = parts; part < parts + count; part++) {
        double weight = weight_at(part, mix->time_s, half_life_s);
        if (!part->moments || !(weight > 0)) {
            continue;
        }
        mix->rows += (uint64_t)(part->share * (double)part->moments->rows);
        mix->weight += weight;
        double share = weight / mix->weight;
        int spread = (int)(number_count(mix->count) - mix->count);
        cblas_dscal(spread, 1 - share, mix->variances, 1);
        cblas_daxpy(spread, share, part->moments->variances, 1, mix->variances, 1);
        for (size_t i = 0; i < mix->count; i++) {
            gap[i] = part->moments->means[i] - mix->means[i];
            mix->means[i] += share * gap[i];
            mix->variances[i] += share * (1 - share) * gap[i] * gap[i];
        }
        triangle_add_products(mix->covariances, mix->joint, share * (1 - share), gap, 1, 0);
    }
    free(gap);
    if (!(mix->weight > 0)) {
        free(mix);
        return NULL;
    }
    return seal(mix);
}

/* Cholesky's method, in place. LAPACK's stops at a column that adds no direction, as the last
 * level of every category is. */
static void factor_in_place(double *triangle, size_t count) {
    for (size_t i = 0; i < count; i++) {
        double *row = triangle + triangle_size(i);
        for (size_t j = 0; j < i; j++) {
            const double *above = triangle + triangle_size(j);
            row[j] = above[j] > 0 ? (row[j] - cblas_ddot((int)j, row, 1, above, 1)) / above[j] : 0;
        }
        double own = row[i] - cblas_ddot((int)i, row, 1, row, 1);
        row[i] = own > MIN_OWN_SHARE * row[i] ? sqrt(own) : 0;
    }
}

double *moments_factor(const InputMoments *moments) {
    double *factor = mem_copy(moments->covariances, triangle_size(moments->joint), sizeof(double));
    factor_in_place(factor, moments->joint);
    return factor;
}

/* Bartlett's decomposition: the covariance of n draws is F B B' F', where the triangle B lies
 * within about 1 / sqrt(n) of the identity. */
InputMoments *moments_blur(const InputMoments *moments, uint64_t secret) {
    Random random = random_new(secret, 0);
    size_t joint = moments->joint;
    double error = 1 / sqrt(fmax(moments->weight, 2 * (double)joint));
    InputMoments *blurred =
        allocate(moments->count, moments->rows, moments->weight, moments->time_s);
    double *factor = moments_factor(moments);
    double *column = mem_resize(NULL, joint, sizeof *column);
    for (size_t j = 0; j <= joint; j++) {
        size_t first = j < joint ? j : 0; /* the last draw is that of the means */
        for (size_t i = 0; i < joint; i++) {
            double noise = error * random_normal(&random);
            column[i] = i < first ? 0 : i == j ? exp(noise * M_SQRT1_2) : noise;
        }
        cblas_dtpmv(CblasRowMajor, CblasLower, CblasNoTrans, CblasNonUnit, (int)joint, factor,
                    column, 1);
        triangle_add_products(blurred->covariances, joint, 1, column, j < joint, 0);
    }
    for (size_t i = 0; i < moments->count; i++) {
        double own = error * sqrt(moments->variances[i]) * random_normal(&random);
        blurred->means[i] = moments->means[i] + (i < joint ? column[i] : own);
        blurred->variances[i] =
            moments->variances[i] * exp(M_SQRT2 * error * random_normal(&random));
    }
    free(column);
    free(factor);
    return seal(blurred);
}

InputMoments *moments_retain(const InputMoments *moments) {
    InputMoments *shared = (InputMoments *)moments;
    if (shared) {
        shared->references++;
    }
    return shared;
}

void moments_release(const InputMoments *moments) {
    InputMoments *shared = (InputMoments *)moments;
    if (shared && --shared->references == 0) {
        free(shared);
    }
}

uint32_t moments_tag(const InputMoments *moments) {
    return moments ? moments->tag : 0;
}

bool moments_have_turned(const InputMoments *old, const InputMoments *moments) {
    if (!old || !moments) {
        return old != moments;
    }
    return fabs((double)moments->rows - (double)old->rows) >= TURNED_SHARE * old->weight;
}

/* Twice the Kullback-Leibler divergence of b from a, less its logarithm, which cancels in the sum
 * of both ways. */
static double divergence(const InputMoments *a, const InputMoments *b) {
    size_t joint = a->joint;
    double *factors[] = {mem_copy(a->covariances, triangle_size(joint), sizeof(double)),
                         mem_copy(b->covariances, triangle_size(joint), sizeof(double))};
    double sum = 0;
    for (size_t i = 0; i < a->count; i++) {
        double least = COMPARED_SHARE * (a->variances[i] + b->variances[i]) + SUMS_MIN_WEIGHT;
        if (i < joint) {
            factors[0][triangle_size(i) + i] += least;
            factors[1][triangle_size(i) + i] += least;
        } else {
            double gap = a->means[i] - b->means[i];
            sum += (b->variances[i] + least + gap * gap) / (a->variances[i] + least);
        }
    }
    factor_in_place(factors[0], joint);
    factor_in_place(factors[1], joint);
    double *column = mem_resize(NULL, joint, sizeof *column);
    for (size_t j = 0; j <= joint; j++) {
        for (size_t i = 0; i < joint; i++) {
            double entry = i >= j ? factors[1][triangle_size(i) + j] : 0;
            column[i] = j < joint ? entry : a->means[i] - b->means[i];
        }
        cblas_dtpsv(CblasRowMajor, CblasLower, CblasNoTrans, CblasNonUnit, (int)joint, factors[0],
                    column, 1);
        sum += cblas_ddot((int)joint, column, 1, column, 1);
    }
    free(column);
    free(factors[0]);
    free(factors[1]);
    return sum - (double)a->count;
}

bool moments_differ(const InputMoments *a, const InputMoments *b) {
    return a->tag != b->tag && !(divergence(a, b) + divergence(b, a) <=
                                 MAX_DIVERGENCE + MAX_DIVERGENCE_PER_COLUMN * (double)a->count);
}

Domain *moments_domain(const InputMoments *moments, const FeatureMap *map) {
    const ModelSpec *spec = features_spec(map);
    double gain = spec->features.linear_gain;
    double *means = mem_copy(moments->means, moments->count, sizeof *means);
    double *covariances = mem_alloc(triangle_size(moments->count), sizeof *covariances);
    memcpy(covariances, moments->covariances, triangle_size(moments->joint) * sizeof(double));
    for (size_t i = 0; i < moments->count; i++) {
        means[i] *= gain;
        covariances[triangle_size(i) + i] = moments->variances[i];
    }
    Domain *domain = domain_new(map, means, covariances, 1 / (gain * gain), spec->edge);
    free(covariances);
    free(means);
    return domain;
}

size_t moments_encoded_bytes(const ModelSpec *spec) {
    return 1 + (3 + number_count(spec_dimension(spec))) * sizeof(double);
}

void moments_encode(const InputMoments *moments, Buffer *out) {
    wire_put_u8(out, moments != NULL);
    if (moments) {
        wire_put_u64(out, moments->rows);
        wire_put_f64(out, moments->weight);
        wire_put_f64(out, moments->time_s);
        wire_put_doubles(out, moments->means, number_count(moments->count));
    }
}

InputMoments *moments_decode(WireReader *reader, const ModelSpec *spec) {
    if (!wire_get_u8(reader)) {
        return NULL;
    }
    InputMoments *moments = allocate(spec_dimension(spec), wire_get_u64(reader), 0, 0);
    moments->weight = wire_get_f64(reader);
    moments->time_s = wire_get_f64(reader);
    wire_get_doubles(reader, moments->means, number_count(moments->count));
    seal(moments);
    bool is_sound = moments->rows < UINT64_C(1) << 62 && moments->weight > 0 &&
                    moments->weight <= SUMS_MAX_VALUE && isfinite(moments->time_s);
    for (size_t i = 0; i < number_count(moments->count); i++) {
        bool is_mean = i < moments->count;
        is_sound &= fabs(moments->means[i]) <= pow(1e3 * SUMS_MAX_VALUE, is_mean ? 1 : 2) &&
                    (!is_mean || moments->variances[i] >= 0);
    }
    reader->failed |= !is_sound;
    if (reader->failed) {
        free(moments);
        return NULL;
    }
    return moments;
}
