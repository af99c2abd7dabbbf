#include "proto/fit/admm/made_up.h"

#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/features/scaling.h"
#include "proto/fit/exact/segment.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

/* Both ends of a link must draw the same rows, so these are part of the protocol. */
enum { METRIC_SEED = 1, ROWS_PER_COLUMN = 16, MIN_ROWS = 1024, MAX_ROWS = 8192 };
/* Readings have longer tails than a normal variable, and a metric that lacks a region is slow
 * there. The second number is the deviation of a normal variable to that power. */
static const double TAIL_POWER = 1.6;
static const double TAIL_DEVIATION = 1.35;

/* Under a tiny penalty even one real row beyond the made-up ones holds a fleet up. So every few
 * rows one lies further out, and counts for little. */
enum { FAR_ONE_IN = 4 };
static const double FAR_SCALE = 3;
static const double FAR_WEIGHT = 0.02;
/* Of a level: the first is rounding, and the second gives it a few made-up rows. */
static const double NO_SHARE = 1e-6;
static const double MIN_SHARE = 6.0 / MIN_ROWS;

static double draw_score(Random *random, double scale) {
    double normal = random_normal(random);
    return scale * copysign(pow(fabs(normal), TAIL_POWER), normal) / TAIL_DEVIATION;
}

/* Blurring leaves a share a little off, and perhaps below 0. One that is there at all is drawn. */
static double drawn_share(double share) {
    return fabs(share) < NO_SHARE ? 0 : fmax(fabs(share), MIN_SHARE);
}

/* `count` for a row that has none of the levels. */
static double draw_level(const double *shares, size_t count, Random *random) {
    double rest = 1;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        rest -= shares[i];
        total += drawn_share(shares[i]);
    }
    double left = (total + drawn_share(rest)) * random_uniform(random);
    size_t level = 0;
    for (; level < count && left > drawn_share(shares[level]); level++) {
        left -= drawn_share(shares[level]);
    }
    return (double)level;
}

static void draw_row(const InputMoments *moments, const double *factor, const ModelSpec *spec,
                     Random *random, double scale, double *scores, double *inputs) {
    for (size_t i = 0; i < moments->joint; i++) {
        scores[i] = draw_score(random, scale);
    }
    size_t column = 0;
    for (size_t k = 0; k < spec->input_count; k++) {
        const ColumnSpec *input = &spec->inputs[k];
        if (input->level_count) {
            inputs[k] = draw_level(moments->means + column, input->level_count, random);
        } else {
            double offset =
                column < moments->joint
                    ? cblas_ddot((int)column + 1, factor + triangle_size(column), 1, scores, 1)
                    : sqrt(moments->variances[column]) * draw_score(random, scale);
            inputs[k] = column_unscaled(input, moments->means[column] + offset);
        }
        column += size_max(input->level_count, 1);
    }
}

Summary *made_up_sums(const InputMoments *moments, const FeatureMap *map) {
    const ModelSpec *spec = features_spec(map);
    size_t count = size_min(size_max(ROWS_PER_COLUMN * features_width(map), MIN_ROWS), MAX_ROWS);
    Random random = random_new(METRIC_SEED, 0);
    double *factor = moments_factor(moments);
    double *scores = mem_alloc(moments->joint, sizeof *scores);
    double *zeros = mem_alloc(count * spec_output_count(spec), sizeof *zeros);
    double *weights = mem_alloc(count, sizeof *weights);
    RowBlock rows = block_new(spec->input_count, spec->target_count);
    block_extend(&rows, count);
    cblas_dcopy((int)(count * spec->target_count), zeros, 1, rows.targets, 1);
    for (size_t i = 0; i < count; i++) {
        bool is_far = i % FAR_ONE_IN == 0;
        weights[i] = is_far ? FAR_WEIGHT : 1;
        draw_row(moments, factor, spec, &random, is_far ? FAR_SCALE : 1, scores,
                 rows.inputs + i * spec->input_count);
    }
    Summary *sums =
        segment_summary(&(SegmentPlan){.map = map, .levels = zeros, .weights = weights}, &rows);
    block_free(&rows);
    free(weights);
    free(zeros);
    free(scores);
    free(factor);
    return sums;
}

InputMoments *summary_moments(const Summary *summary, const FeatureMap *map) {
    const Summary *rows = summary_of_inputs(summary);
    if (!features_linear_count(map) || !(rows->weight > 0)) {
        return moments_retain(summary->inputs);
    }
    return moments_of_sums(map, rows->means, rows->gram, summary->rows, rows->weight,
                           summary->time_s);
}
