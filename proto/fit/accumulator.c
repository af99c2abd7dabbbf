#include "proto/fit/accumulator.h"

#include "proto/base/memory.h"
#include "proto/fit/classes/open_rows.h"
#include "proto/fit/exact/pilot.h"
#include "proto/fit/exact/problem.h"
#include "proto/fit/exact/row_clock.h"
#include "proto/fit/exact/score_window.h"
#include "proto/fit/exact/segment.h"
#include "proto/fit/exact/single.h"
#include "proto/fit/loss.h"
#include "proto/fit/method.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ACCUMULATOR_VERSION = 3, /* 1 lacks the clock, and 2 the inputs' moments */
    /* Windows that overlap by more than this add work, and next to no precision. */
    MAX_WINDOW_BLOCKS = 12,
    /* Bounds the sums of scores that one segment holds. */
    MAX_SEGMENT_SCORES = 1 << 18,
};

struct Accumulator {
    const FeatureMap *map;
    const GiveWay *give_way;
    HalfLife half_life;
    size_t lags; /* as configured; the summary's differ after a change, until the next row */
    Summary *summary;
    RowClock clock;
    Pilot pilot;
    /* Both exist while the summary has lags. */
    ScoreWindow window;
    double *open_block;
    bool may_round;
    bool tracks_inputs;  /* in summary->inputs */
    OpenRows *open_rows; /* not in `summary` yet; NULL under a quadratic loss */
};

struct AccumulatorPart {
    SegmentPlan plan;
    double *pilot; /* the plan's own copy */
    double time_s;
    Segment segment;
};

static size_t block_rows(size_t lags) {
    return lags ? lags / MAX_WINDOW_BLOCKS + 1 : 0;
}

static size_t coefficient_count(const Accumulator *accumulator) {
    return accumulator->summary->target_count * accumulator->summary->width;
}

/* An empty window that spans the summary's lags + 1 rows, to the nearest block. */
static void reset_window(Accumulator *accumulator) {
    const Summary *summary = accumulator->summary;
    score_window_free(&accumulator->window);
    free(accumulator->open_block);
    accumulator->open_block = NULL;
    size_t rows = block_rows(summary->lags);
    if (rows) {
        accumulator->window = score_window_new(summary->width, summary->target_count,
                                               (summary->lags + 1 + rows / 2) / rows);
        accumulator->open_block = mem_alloc(coefficient_count(accumulator), sizeof(double));
    }
}

static Accumulator *wrap_summary(Summary *summary, const FeatureMap *map,
                                 const Learning *learning) {
    Accumulator *accumulator = mem_alloc(1, sizeof *accumulator);
    *accumulator = (Accumulator){.map = map,
                                 .half_life = learning->half_life,
                                 .lags = learning->hac_lags,
                                 .summary = summary,
                                 .pilot = pilot_new(summary->width, summary->target_count)};
    accumulator->tracks_inputs =
        method_traits(learning)->approaches_fit && !features_linear_count(map);
    if (!loss_of(features_spec(map))->is_quadratic) {
        accumulator->open_rows = open_rows_new(map, learning, summary, OPEN_ROWS_AGENT);
    }
    reset_window(accumulator);
    return accumulator;
}

void accumulator_allow_rounding(Accumulator *accumulator, const Learning *learning) {
    accumulator->may_round = single_suits(accumulator->map, learning);
}

Accumulator *accumulator_new(const FeatureMap *map, const Learning *learning) {
    return wrap_summary(summary_new(map, learning), map, learning);
}

void accumulator_free(Accumulator *accumulator) {
    if (accumulator) {
        summary_free(accumulator->summary);
        row_clock_free(&accumulator->clock);
        free(accumulator->pilot.coefficients);
        score_window_free(&accumulator->window);
        free(accumulator->open_block);
        open_rows_free(accumulator->open_rows);
        free(accumulator);
    }
}

void accumulator_set_give_way(Accumulator *accumulator, const GiveWay *give_way) {
    accumulator->give_way = give_way;
}

/* The most rows that one segment may hold if it starts after `rows`; 0 when the pilot is due. */
static uint64_t segment_limit(const Accumulator *accumulator, uint64_t rows, double time_s) {
    uint64_t limit = pilot_rows_left(&accumulator->pilot, accumulator->summary->width,
                                     accumulator->half_life, rows, time_s);
    uint64_t scored = (uint64_t)block_rows(accumulator->lags) *
                      size_max(MAX_SEGMENT_SCORES / coefficient_count(accumulator), 1);
    return scored && scored < limit ? scored : limit;
}

static SegmentPlan segment_plan(const Accumulator *accumulator, uint64_t rows) {
    size_t block = block_rows(accumulator->lags);
    return (SegmentPlan){.map = accumulator->map,
                         .give_way = accumulator->give_way,
                         .may_round = accumulator->may_round,
                         .half_life_rows = accumulator->half_life.rows,
                         .pilot = accumulator->pilot.rows ? accumulator->pilot.coefficients : NULL,
                         .block_rows = block,
                         .open_rows = block ? (size_t)(rows % block) : 0};
}

static void merge_scores(Accumulator *accumulator, Segment *segment) {
    Summary *summary = accumulator->summary;
    size_t size = coefficient_count(accumulator);
    cblas_daxpy((int)size, 1, accumulator->open_block, 1, segment->blocks, 1);
    memcpy(accumulator->open_block, segment->blocks + segment->full_blocks * size,
           size * sizeof(double));
    score_window_slide(&accumulator->window, segment->blocks, segment->full_blocks,
                       summary->long_run);
    for (size_t t = 0; t < summary->target_count; t++) {
        summary->long_run[t * summary_long_run_size(summary)] += segment->squared_errors[t];
    }
}

static void merge_segment(Accumulator *accumulator, Segment *segment, double time_s) {
    Summary *summary = accumulator->summary;
    if (summary->lags != accumulator->lags) {
        summary_reset_lags(summary, accumulator->lags);
        reset_window(accumulator);
    }
    if (accumulator->half_life.rows > 0) {
        double half_lives = (double)segment->summary->rows / accumulator->half_life.rows;
        summary_decay(summary, summary_decay_factor(half_lives));
    }
    segment->summary->time_s = row_clock_advance(&accumulator->clock, summary, time_s);
    summary_add(summary, segment->summary);
    cblas_daxpy((int)summary->target_count, 1, segment->squared_errors, 1,
                accumulator->pilot.squared_errors, 1);
    if (segment->blocks) {
        merge_scores(accumulator, segment);
    }
}

static Segment learn_segment(const SegmentPlan *plan, const RowBlock *rows, const Estimate *scorer,
                             double *squared_errors) {
    if (plan->may_round && single_can_take(plan->map, rows)) {
        return single_learn(plan, rows, scorer, squared_errors);
    }
    return segment_learn(plan, rows, scorer, squared_errors);
}

static void track_inputs(Accumulator *accumulator, const RowBlock *rows, double time_s) {
    HalfLife half_life = accumulator->half_life;
    InputMoments *old = accumulator->summary->inputs;
    InputMoments *new = moments_of_rows(features_spec(accumulator->map), rows, time_s);
    double half_lives = half_life.rows > 0 ? (double)rows->count / half_life.rows : 0;
    MomentsPart parts[] = {{old, summary_decay_factor(half_lives)}, {new, 1}};
    accumulator->summary->inputs = moments_mix(parts, COUNT_OF(parts), half_life.seconds);
    moments_release(new);
    moments_release(old);
}

size_t accumulator_add(Accumulator *accumulator, const RowBlock *rows, double time_s,
                       const Estimate *scorer, double *squared_errors) {
    if (accumulator->tracks_inputs && rows->count) {
        track_inputs(accumulator, rows, time_s);
    }
    if (accumulator->open_rows) {
        return open_rows_add(accumulator->open_rows, rows, time_s, scorer, squared_errors);
    }
    size_t scored_rows = 0;
    for (size_t first = 0; first < rows->count;) {
        uint64_t learned = accumulator->summary->rows;
        uint64_t limit = 0;
        while ((limit = segment_limit(accumulator, learned, time_s)) == 0) {
            pilot_fit(&accumulator->pilot, accumulator->summary, time_s);
        }
        SegmentPlan plan = segment_plan(accumulator, learned);
        RowBlock run = block_view(rows, first, (size_t)u64_min(limit, rows->count - first));
        Segment segment = learn_segment(&plan, &run, scorer, squared_errors);
        merge_segment(accumulator, &segment, time_s);
        scored_rows += segment.scored_rows;
        segment_free(&segment);
        first += run.count;
    }
    return scored_rows;
}

AccumulatorPart *accumulator_plan(const Accumulator *accumulator, uint64_t rows_ahead, size_t count,
                                  double time_s) {
    uint64_t rows = accumulator->summary->rows + rows_ahead;
    if (accumulator->open_rows || accumulator->tracks_inputs || count == 0 ||
        count > segment_limit(accumulator, rows, time_s)) {
        return NULL;
    }
    AccumulatorPart *part = mem_alloc(1, sizeof *part);
    part->plan = segment_plan(accumulator, rows);
    part->time_s = time_s;
    if (part->plan.pilot) {
        part->pilot = mem_copy(part->plan.pilot, coefficient_count(accumulator), sizeof(double));
        part->plan.pilot = part->pilot;
    }
    return part;
}

size_t accumulator_part_run(AccumulatorPart *part, const RowBlock *rows, const Estimate *scorer,
                            double *squared_errors) {
    part->segment = learn_segment(&part->plan, rows, scorer, squared_errors);
    return part->segment.scored_rows;
}

void accumulator_merge(Accumulator *accumulator, AccumulatorPart *part) {
    merge_segment(accumulator, &part->segment, part->time_s);
    accumulator_part_free(part);
}

void accumulator_part_free(AccumulatorPart *part) {
    if (part) {
        segment_free(&part->segment);
        free(part->pilot);
        free(part);
    }
}

uint64_t accumulator_rows(const Accumulator *accumulator) {
    return accumulator->summary->rows +
           (accumulator->open_rows ? open_rows_count(accumulator->open_rows) : 0);
}

void accumulator_set_others(Accumulator *accumulator, Summary *others) {
    open_rows_set_others(accumulator->open_rows, others);
}

void accumulator_settle(Accumulator *accumulator) {
    if (accumulator->open_rows) {
        open_rows_settle(accumulator->open_rows);
    }
}

bool accumulator_is_stale(const Accumulator *accumulator, const Estimate *estimate) {
    return accumulator->open_rows &&
           open_rows_are_stale(accumulator->open_rows, estimate->coefficients);
}

OpenRows *accumulator_open_rows(Accumulator *accumulator) {
    return accumulator->open_rows;
}

Summary *accumulator_summary(const Accumulator *accumulator) {
    if (accumulator->open_rows) {
        return open_rows_summary(accumulator->open_rows);
    }
    Summary *summary = summary_copy(accumulator->summary);
    if (summary->long_run) {
        /* As if the stream ended here, so that the latest rows count in full. */
        ScoreWindow window = score_window_copy(&accumulator->window);
        double *block =
            mem_copy(accumulator->open_block, coefficient_count(accumulator), sizeof(double));
        score_window_slide(&window, block, 1, summary->long_run);
        score_window_drain(&window, summary->long_run);
        score_window_free(&window);
        free(block);
    }
    return summary;
}

static size_t pilot_size(const Accumulator *accumulator) {
    return coefficient_count(accumulator) + accumulator->summary->target_count;
}

void accumulator_encode(const Accumulator *accumulator, Buffer *out) {
    Learning stored = {.hac_lags = accumulator->summary->lags};
    wire_put_u8(out, ACCUMULATOR_VERSION);
    wire_put_u32(out, (uint32_t)summary_encoded_bytes(accumulator->map, &stored));
    summary_encode(accumulator->summary, out);
    row_clock_encode(&accumulator->clock, out);
    moments_encode(accumulator->summary->inputs, out);
    wire_put_u64(out, accumulator->pilot.rows);
    wire_put_f64(out, accumulator->pilot.time_s);
    wire_put_doubles(out, accumulator->pilot.coefficients, pilot_size(accumulator));
    if (accumulator->open_block) {
        wire_put_doubles(out, accumulator->open_block, coefficient_count(accumulator));
        score_window_encode(&accumulator->window, out);
    }
    if (accumulator->open_rows) {
        open_rows_encode(accumulator->open_rows, out);
    }
}

static bool read_stream_state(Accumulator *accumulator, WireReader *reader) {
    Pilot *pilot = &accumulator->pilot;
    pilot->rows = wire_get_u64(reader);
    pilot->time_s = wire_get_f64(reader);
    wire_get_doubles(reader, pilot->coefficients, pilot_size(accumulator));
    bool sound = pilot->rows <= accumulator->summary->rows && isfinite(pilot->time_s) &&
                 all_finite(pilot->coefficients, pilot_size(accumulator));
    if (accumulator->open_block) {
        wire_get_doubles(reader, accumulator->open_block, coefficient_count(accumulator));
        score_window_decode(&accumulator->window, reader);
        sound = sound && all_finite(accumulator->open_block, coefficient_count(accumulator)) &&
                all_finite(accumulator->window.sum, score_window_size(&accumulator->window));
    }
    if (accumulator->open_rows) {
        open_rows_decode(accumulator->open_rows, reader);
    }
    return sound && wire_finished(reader);
}

Accumulator *accumulator_decode(Slice bytes, const FeatureMap *map, const Learning *learning,
                                Error *error) {
    WireReader reader = {.rest = bytes};
    unsigned version = wire_get_u8(&reader);
    if (version == 0 || version > ACCUMULATOR_VERSION) {
        error_format(error, ERROR_MALFORMED, "accumulator: format %u, but this release reads %d",
                     version, ACCUMULATOR_VERSION);
        return NULL;
    }
    Summary *summary = summary_decode(wire_get_slice(&reader), map, learning, error);
    if (!summary) {
        return NULL;
    }
    Accumulator *accumulator = wrap_summary(summary, map, learning);
    if (version > 1) {
        row_clock_decode(&accumulator->clock, &reader, map, learning);
    }
    summary->inputs = version > 2 ? moments_decode(&reader, features_spec(map)) : NULL;
    const Summary *before = accumulator->clock.before_leap;
    reader.failed |= before && (before->rows > summary->rows || before->time_s > summary->time_s);
    if (!read_stream_state(accumulator, &reader)) {
        error_format(error, ERROR_MALFORMED, "accumulator: its stream state is damaged");
        accumulator_free(accumulator);
        return NULL;
    }
    return accumulator;
}
