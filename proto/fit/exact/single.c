#include "proto/fit/exact/single.h"

#include "proto/base/memory.h"
#include "proto/base/vectors.h"
#include "proto/features/scaling.h"
#include "proto/fit/exact/levels.h"
#include "proto/fit/exact/products.h"
#include "proto/fit/loss.h"
#include "proto/fit/method.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_ROWS = 64,
    BLOCK_ROWS = 512,
    /* Rows are taken about one origin for so long. Equal rows far from it all round the same way.
     */
    ORIGIN_ROWS = 8192,
    LANES = 16,
    LINE_BYTES = 64, /* of the cache: a vector that lies across two costs two loads */
};

/* Rounding adds about 1e-7 of a block's squares to each product, so a smaller penalty would not
 * outweigh it in directions that no row takes. */
static const double MIN_LAMBDA = 0.25;
/* Added to the squares. Over a long stream it outgrows the rounding, which has random signs. */
static const double JITTER = 4e-7;
/* In scales from its centre. Further out, a float loses the digits that matter. */
static const double MAX_VALUE = 256;

/* A row of `design` holds the dense columns, the targets and a 1, all less the origin's and
 * times the root of the row's weight. */
typedef struct {
    const SegmentPlan *plan;
    FeatureColumns shape;
    size_t dense;
    size_t target_count;
    size_t used;   /* numbers in a row */
    size_t stride; /* a multiple of PRODUCTS_STRIP */
    size_t count;  /* rows in the block */
    char *room;    /* of the floats */
    float *design;
    float *origin;
    float *products; /* a square of that stride, filled below the diagonal */
    float *line;     /* one row of scratch */
    float *roots;
    float *outputs;
    uint32_t *active;
    uint32_t *sorted; /* the block's rows, leaf by leaf */
    uint32_t *ends;   /* of each leaf's */
    double *targets;
    double *levels;
    double *errors;
    double *weights;
    double *totals; /* of the summary's columns and targets, about the origin */
} Work;

bool single_is_sound(const FeatureMap *map, double lambda) {
    FeatureColumns columns = features_columns(map);
    return lambda >= MIN_LAMBDA && columns.dense + columns.sparse > 0;
}

bool single_suits(const FeatureMap *map, const Learning *learning) {
    return method_traits(learning)->approaches_fit && loss_of(features_spec(map))->is_quadratic &&
           learning->tolerance >= SINGLE_MIN_TOLERANCE && learning->half_life.rows == 0 &&
           single_is_sound(map, learning->penalty.lambda);
}

static bool lie_within(const ColumnSpec *columns, size_t count, const double *values, size_t rows) {
    bool within = true;
    for (size_t k = 0; k < count; k++) {
        const ColumnSpec *column = &columns[k];
        double low = INFINITY;
        double high = -INFINITY;
        for (const double *value = values + k; value < values + rows * count; value += count) {
            low = *value < low ? *value : low;
            high = *value > high ? *value : high;
        }
        within &= column->level_count || (fabs(column_scaled(column, low)) <= MAX_VALUE &&
                                          fabs(column_scaled(column, high)) <= MAX_VALUE);
    }
    return within;
}

bool single_can_take(const FeatureMap *map, const RowBlock *rows) {
    const ModelSpec *spec = features_spec(map);
    bool can = rows->count >= MIN_ROWS;
    for (size_t first = 0; can && first < rows->count; first += MIN_ROWS) {
        RowBlock part = block_view(rows, first, size_min(MIN_ROWS, rows->count - first));
        can = lie_within(spec->inputs, spec->input_count, part.inputs, part.count) &&
              lie_within(spec->targets, spec->target_count, part.targets, part.count);
    }
    return can;
}

static Work work_new(const SegmentPlan *plan, const Summary *shape, size_t rows) {
    Work work = {.plan = plan, .shape = features_columns(plan->map)};
    size_t block = size_min(rows, BLOCK_ROWS);
    work.dense = shape->columns - work.shape.sparse;
    work.target_count = shape->target_count;
    work.used = work.dense + work.target_count + 1;
    work.stride = (work.used + PRODUCTS_STRIP - 1) / PRODUCTS_STRIP * PRODUCTS_STRIP;
    /* Rows that lie a large power of two apart would all compete for a few places in the cache. */
    work.stride += work.stride % 256 ? 0 : PRODUCTS_STRIP;
    /* In one piece, which the allocator keeps for the next call. */
    work.room = mem_resize(NULL, (block + work.stride + 2) * work.stride + 2 * block + LINE_BYTES,
                           sizeof(float));
    work.design = (float *)(work.room + -(uintptr_t)work.room % LINE_BYTES);
    work.products = work.design + block * work.stride;
    work.origin = work.products + work.stride * work.stride;
    work.line = work.origin + work.stride;
    work.roots = work.line + work.stride;
    work.outputs = work.roots + block;
    work.active =
        mem_alloc(2 * block * work.shape.active + work.shape.sparse + 1, sizeof(uint32_t));
    work.sorted = work.active + block * work.shape.active;
    work.ends = work.sorted + block * work.shape.active;
    work.targets = mem_alloc(block * (work.target_count + 3) + shape->columns + work.target_count,
                             sizeof(double));
    work.levels = work.targets + block * work.target_count;
    work.errors = work.levels + block;
    work.weights = work.errors + block;
    work.totals = work.weights + block;
    return work;
}

WIDEST_VECTORS static void shift_and_scale(const float *restrict origin,
                                           const float *restrict roots, size_t stride, size_t count,
                                           float *restrict rows) {
    for (; count > 0; count--, rows += stride, roots++) {
        for (size_t at = 0; at < stride; at += LANES) {
            for (size_t j = 0; j < LANES; j++) {
                rows[at + j] = (rows[at + j] - origin[at + j]) * *roots;
            }
        }
    }
}

static void map_block(Work *work, const RowBlock *rows, const double *levels, bool sets_origin) {
    const FeatureMap *map = work->plan->map;
    work->count = rows->count;
    features_map_single(map, rows, work->design, work->stride, work->active);
    loss_of(features_spec(map))->linearise(map, rows, levels, work->targets, work->weights);
    for (size_t i = 0; i < work->count; i++) {
        float *rest = work->design + i * work->stride + work->dense;
        memset(rest, 0, (work->stride - work->dense) * sizeof *rest);
        for (size_t t = 0; t < work->target_count; t++) {
            rest[t] = (float)work->targets[i * work->target_count + t];
        }
        rest[work->target_count] = 1;
        work->roots[i] = sqrtf((float)work->weights[i]);
    }
    if (sets_origin) {
        memset(work->origin, 0, work->stride * sizeof(float));
        cblas_sgemv(CblasRowMajor, CblasTrans, (int)work->count, (int)work->used - 1,
                    1 / (float)work->count, work->design, (int)work->stride,
                    work->design + work->used - 1, (int)work->stride, 1, work->origin, 1);
    }
    shift_and_scale(work->origin, work->roots, work->stride, work->count, work->design);
}

/* Sets `levels` and `errors` for one target, and returns the sum of squared errors. */
static double find_errors(Work *work, const double *coefficients, size_t target) {
    const FeatureMap *map = work->plan->map;
    size_t intercept = features_spec(map)->intercept;
    const double *slopes = coefficients + target * features_width(map) + intercept;
    double base = intercept ? slopes[-1] : 0;
    for (size_t j = 0; j < work->dense; j++) {
        work->line[j] = (float)fmax(fmin(slopes[j], 1e20), -1e20);
        base += slopes[j] * work->origin[j];
    }
    memset(work->outputs, 0, work->count * sizeof(float));
    cblas_sgemv(CblasRowMajor, CblasNoTrans, (int)work->count, (int)work->dense, 1, work->design,
                (int)work->stride, work->line, 1, 1, work->outputs, 1);
    double sum = 0;
    for (size_t i = 0; i < work->count; i++) {
        double leaves = 0;
        for (size_t a = 0; a < work->shape.active; a++) {
            leaves += slopes[work->dense + work->active[i * work->shape.active + a]];
        }
        double level = base + work->outputs[i] + work->shape.value * leaves;
        work->levels[i] = fabs(level) <= SUMS_MAX_VALUE ? level : SUMS_MAX_VALUE;
        work->errors[i] = work->targets[i * work->target_count + target] - work->levels[i];
        sum += work->errors[i] * work->errors[i];
    }
    return sum;
}

WIDEST_VECTORS static void widen_onto(const float *restrict values, size_t count, double scale,
                                      double *restrict sums) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        for (size_t j = 0; j < LANES; j++) {
            sums[at + j] += scale * values[at + j];
        }
    }
    for (; at < count; at++) {
        sums[at] += scale * values[at];
    }
}

static void add_dense(Work *work, Summary *sums) {
    size_t dense = work->dense;
    products_of_columns(work->design, work->count, work->used, work->stride, work->products);
    for (size_t i = 0; i < dense; i++) {
        const float *row = work->products + i * work->stride;
        widen_onto(row, i + 1, 1, sums->gram + triangle_size(i));
        sums->gram[triangle_size(i) + i] += JITTER * row[i];
    }
    const float *totals = work->products + (work->used - 1) * work->stride;
    widen_onto(totals, dense, 1, work->totals);
    for (size_t t = 0; t < work->target_count; t++) {
        const float *row = work->products + (dense + t) * work->stride;
        widen_onto(row, dense, 1, sums->cross + t * sums->columns);
        sums->squares[t] += row[dense + t];
        work->totals[sums->columns + t] += totals[dense + t];
    }
}

static void sort_by_leaf(Work *work) {
    size_t active = work->shape.active;
    memset(work->ends, 0, (work->shape.sparse + 1) * sizeof *work->ends);
    for (size_t i = 0; i < work->count * active; i++) {
        work->ends[work->active[i] + 1]++;
    }
    for (size_t leaf = 0; leaf < work->shape.sparse; leaf++) {
        work->ends[leaf + 1] += work->ends[leaf];
    }
    for (uint32_t i = 0; i < work->count; i++) {
        for (size_t a = 0; a < active; a++) {
            work->sorted[work->ends[work->active[i * active + a]]++] = i;
        }
    }
}

typedef struct {
    const float *row;
    float root;
} Term;

/* Past the last row, it is one that adds nothing. */
static inline Term term_of(const Work *work, const uint32_t *rows, size_t count, size_t index) {
    uint32_t row = rows[size_min(index, count - 1)];
    return (Term){work->design + row * work->stride, (float)(index < count) * work->roots[row]};
}

/* Four at a time, so that the sum is loaded and stored less often. */
WIDEST_VECTORS static void add_up_rows(const Work *work, const uint32_t *rows, size_t count,
                                       float *restrict sum) {
    size_t stride = work->stride;
    memset(sum, 0, stride * sizeof *sum);
    for (size_t i = 0; i < count; i += 4) {
        Term a = term_of(work, rows, count, i);
        Term b = term_of(work, rows, count, i + 1);
        Term c = term_of(work, rows, count, i + 2);
        Term d = term_of(work, rows, count, i + 3);
        for (size_t at = 0; at < stride; at += LANES) {
            for (size_t j = 0; j < LANES; j++) {
                sum[at + j] += (a.root * a.row[at + j] + b.root * b.row[at + j]) +
                               (c.root * c.row[at + j] + d.root * d.row[at + j]);
            }
        }
    }
}

static void add_leaves(Work *work, Summary *sums) {
    size_t dense = work->dense;
    double value = work->shape.value;
    sort_by_leaf(work);
    for (size_t leaf = 0, first = 0; leaf < work->shape.sparse; first = work->ends[leaf++]) {
        size_t count = work->ends[leaf] - first;
        if (count == 0) {
            continue;
        }
        add_up_rows(work, work->sorted + first, count, work->line);
        double *row = sums->gram + triangle_size(dense + leaf);
        widen_onto(work->line, dense, value, row);
        for (size_t t = 0; t < work->target_count; t++) {
            sums->cross[t * sums->columns + dense + leaf] += value * work->line[dense + t];
        }
        for (const uint32_t *i = work->sorted + first; i < work->sorted + first + count; i++) {
            const uint32_t *active = work->active + *i * work->shape.active;
            double weighed = value * work->weights[*i];
            work->totals[dense + leaf] += weighed;
            for (size_t a = 0; a < work->shape.active && active[a] <= leaf; a++) {
                row[dense + active[a]] += value * weighed;
            }
        }
    }
}

/* From sums about the origin to sums about the means. */
static void centre(Work *work, Summary *sums) {
    size_t columns = sums->columns;
    double weight = sums->weight;
    cblas_dspr(CblasRowMajor, CblasLower, (int)columns, -1 / weight, work->totals, 1, sums->gram);
    for (size_t j = 0; j < columns; j++) {
        double *square = &sums->gram[triangle_size(j) + j];
        *square = fmax(*square, 0);
        sums->means[j] = work->totals[j] / weight + (j < work->dense ? work->origin[j] : 0);
    }
    for (size_t t = 0; t < work->target_count; t++) {
        double mean = work->totals[columns + t] / weight;
        cblas_daxpy((int)columns, -mean, work->totals, 1, sums->cross + t * columns, 1);
        sums->squares[t] = fmax(sums->squares[t] - weight * mean * mean, 0);
        sums->means[columns + t] = mean + work->origin[work->dense + t];
    }
    memset(work->totals, 0, (columns + work->target_count) * sizeof(double));
}

Segment single_learn(const SegmentPlan *plan, const RowBlock *rows, const Estimate *scorer,
                     double *squared_errors) {
    Summary *sums = summary_new_plain(plan->map, 0);
    size_t targets = sums->target_count;
    Segment segment = {.summary = sums, .squared_errors = mem_alloc(targets, sizeof(double))};
    Work work = work_new(plan, sums, rows->count);
    for (size_t first = 0; first < rows->count; first += BLOCK_ROWS) {
        RowBlock block = block_view(rows, first, size_min(BLOCK_ROWS, rows->count - first));
        sums = sums ? sums : summary_new_plain(plan->map, 0);
        map_block(&work, &block, plan->levels ? plan->levels + first * targets : NULL,
                  sums->rows == 0);
        for (size_t t = 0; t < targets; t++) {
            if (scorer && squared_errors) {
                squared_errors[t] += find_errors(&work, scorer->coefficients, t);
            }
            if (plan->pilot) {
                segment.squared_errors[t] += find_errors(&work, plan->pilot, t);
                levels_add(sums->bins + t * BIN_NUMBERS, work.levels, work.errors, work.weights,
                           work.count);
            }
        }
        add_leaves(&work, sums);
        add_dense(&work, sums);
        sums->rows += block.count;
        sums->weight += cblas_dasum((int)block.count, work.weights, 1);
        sums->squared_weight += cblas_ddot((int)block.count, work.weights, 1, work.weights, 1);
        if (sums->rows == ORIGIN_ROWS || first + block.count == rows->count) {
            centre(&work, sums);
            if (sums != segment.summary) {
                summary_add(segment.summary, sums);
                summary_free(sums);
            }
            sums = NULL;
        }
        give_way_if_asked(plan->give_way);
    }
    segment_note_scores(&segment, plan, scorer, squared_errors);
    free(work.room);
    free(work.active);
    free(work.targets);
    return segment;
}
