#include "proto/shape/tune/tails.h"

#include "proto/base/memory.h"
#include "proto/base/sort.h"
#include "proto/features/scaling.h"
#include "proto/shape/tune/tune.h"

#include <math.h>
#include <stdlib.h>

enum { TAIL = SAMPLE_LEAST_SHARED };

/* The furthest of 20 draws from an exponential law lies 3.6 means out, and a new one may pass it.
 */
static const double FURTHEST = 3.6;
static const double REACH = 6;

typedef struct {
    double start;
    double excess; /* the mean of the readings beyond the start, less the start */
} Tail;

/* Where most of a tail lies at its start, the mean would tell the rest, so only its order is kept.
 */
static Tail tail_of(const double *sorted, size_t count, double sign) {
    const double *end = sign > 0 ? sorted + count - 1 : sorted;
    ptrdiff_t inwards = sign > 0 ? -1 : 1;
    size_t rank = size_min(TAIL, count / 2);
    Tail tail = {end[inwards * (ptrdiff_t)rank], 0};
    for (size_t i = 0; i < TAIL; i++) {
        tail.excess += fabs(end[inwards * (ptrdiff_t)i] - tail.start) / TAIL;
    }
    if (tail.excess > 0 && end[inwards * (ptrdiff_t)(rank / 2)] == tail.start) {
        tail.excess = pow(4, ceil(log2(tail.excess) / 2));
    }
    tail.excess *= sign;
    return tail;
}

/* The furthest of a few points along the tail that lies within the range seen, and so is no
 * reading. */
static double fade_limit_of(const ColumnSpec *target, Tail tail, size_t end) {
    enum { STEPS = 16 };
    double sign = end ? 1 : -1;
    for (int step = STEPS;; step--) {
        double value = column_unscaled(target, tail.start + FURTHEST * tail.excess * step / STEPS);
        value = tune_round_beside(value, target->transform ? fabs(value) + 1e-100 : target->scale,
                                  step == STEPS ? 2 : 3);
        if (step == 0 || sign * value <= sign * target->fade_range[end]) {
            return value;
        }
    }
}

void tails_hide(const Sample *sample, bool is_shared, ModelSpec *spec) {
    Sample kept = sample_without_far_off(sample, spec);
    const Sample *rows = kept.rows.count >= TAIL ? &kept : sample;
    size_t count = rows->rows.count;
    double *sorted = mem_alloc(count, sizeof *sorted);
    for (size_t j = is_shared ? 0 : spec->input_count; j < spec->input_count + spec->target_count;
         j++) {
        bool is_input = j < spec->input_count;
        ColumnSpec *column = is_input ? &spec->inputs[j] : &spec->targets[j - spec->input_count];
        for (size_t i = 0; i < count; i++) {
            sorted[i] = column_scaled(column, sample_value(rows, i, j));
        }
        sort_numbers(sorted, count);
        for (size_t end = 0; !column->level_count && end < 2; end++) {
            double sign = end ? 1 : -1;
            Tail tail = tail_of(sorted, count, sign);
            if (is_input) {
                column->reach[end] =
                    sign * fmax(floor(10 * sign * (tail.start + REACH * tail.excess)) + 1, 1) / 10;
            } else if (isfinite(column->fade_range[end])) {
                column->fade_range[end] = fade_limit_of(column, tail, end);
            }
        }
    }
    if (is_shared && spec->fade_edge > 0) { /* the distance of one row */
        spec->fade_edge = spec->edge * exp2(ceil(log2(spec->fade_edge / spec->edge)));
    }
    free(sorted);
    sample_free(&kept);
}
