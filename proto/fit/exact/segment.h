/* The hot path: a run of consecutive rows into their sums. It is pure, so any thread may run it. */
#pragma once

#include "proto/base/give_way.h"
#include "proto/fit/exact/sums.h"

typedef struct {
    const FeatureMap *map;
    double half_life_rows; /* 0 for none */
    /* Coefficients, target_count x width, whose residuals feed the bins and the scores. NULL to
     * gather neither. */
    const double *pilot;
    const double *levels;    /* rows x outputs, for a loss that is not quadratic: see loss.h */
    const double *weights;   /* of each row, beside its loss's; may be NULL */
    size_t block_rows;       /* in each sum of scores; 0 for no scores */
    size_t open_rows;        /* that the first block holds from before the segment */
    bool may_round;          /* see single_suits() */
    const GiveWay *give_way; /* may be NULL */
} SegmentPlan;

typedef struct {
    Summary *summary;       /* with no time and no long-run part */
    double *squared_errors; /* of the pilot, for each target */
    /* full_blocks + 1 sums of scores, each target_count x width; the last is still open. NULL
     * without scores. */
    double *blocks;
    size_t full_blocks;
    size_t scored_rows; /* all, or none */
} Segment;

/* The rows are not none. `scorer` and `squared_errors` are those of
 * accumulator_add(). */
Segment segment_learn(const SegmentPlan *plan, const RowBlock *rows, const Estimate *scorer,
                      double *squared_errors);
/* Once it has all its rows: counts those that were scored, by the pilot if there is no scorer. */
void segment_note_scores(Segment *segment, const SegmentPlan *plan, const Estimate *scorer,
                         double *squared_errors);
/* The sums alone, of rows that are not none. */
Summary *segment_summary(const SegmentPlan *plan, const RowBlock *rows);
void segment_free(Segment *segment);
