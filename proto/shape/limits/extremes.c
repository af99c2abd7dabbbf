#include "proto/shape/limits/extremes.h"

#include "proto/base/memory.h"
#include "proto/base/sort.h"

enum { MAX_USUAL_ROWS = 2048, MAX_FAR_ROWS = 256, LEAST_EVENTS = 2 };

/* How often unrelated columns may pass for following each other. */
static const double FALSE_RATE = 1e-3;
/* A value is not unusual if this share of the rows is as far out. */
static const double COMMON_SHARE = 0.2;

typedef struct {
    const RowBlock *usual;
    const RowBlock *outer;
    FarEnd end;
    size_t rows[MAX_FAR_ROWS];
    size_t count;
    double tries; /* the columns and sides that are looked at */
} Events;

/* The share of usual rows that lie at least as far to that side, or with `sign` 0 have that level.
 */
static double share_beyond(const RowBlock *usual, size_t column, double sign, double value) {
    size_t count = size_min(usual->count, MAX_USUAL_ROWS);
    double beyond = 1;
    for (size_t i = 0; i < count; i++) {
        double other = extremes_cell(usual, (size_t)((uint64_t)i * usual->count / count), column);
        beyond += sign == 0 ? other == value : sign * other >= sign * value;
    }
    return beyond / (double)(count + 1);
}

/* The largest share that most of the events stay within, though chance would hardly put them there.
 * 0 if there is none. */
static double telling_share(const Events *events, const double *shares) {
    double sorted[MAX_FAR_ROWS];
    for (size_t i = 0; i < events->count; i++) {
        sorted[i] = shares[i];
    }
    sort_numbers(sorted, events->count);
    double log_ways = 0; /* of choosing k of the events */
    for (size_t k = events->count; 2 * k > events->count && k >= LEAST_EVENTS; k--) {
        double share = sorted[k - 1];
        if (share < COMMON_SHARE &&
            log_ways + (double)k * log(share) < log(FALSE_RATE / events->tries)) {
            return share;
        }
        log_ways += log((double)k / (double)(events->count - k + 1));
    }
    return 0;
}

/* Times the end's sign; NaN if that column does not go with them. */
static double furthest_beside(const Events *events, size_t column, double sign) {
    double shares[MAX_FAR_ROWS];
    for (size_t i = 0; i < events->count; i++) {
        shares[i] = share_beyond(events->usual, column, sign,
                                 extremes_cell(events->outer, events->rows[i], column));
    }
    double telling = telling_share(events, shares);
    double furthest = NAN;
    for (size_t i = 0; i < events->count; i++) {
        if (shares[i] <= telling) {
            furthest =
                fmax(furthest, events->end.sign * extremes_cell(events->outer, events->rows[i],
                                                                events->end.column));
        }
    }
    return furthest;
}

double extremes_furthest_followed(const ModelSpec *spec, const RowBlock *usual,
                                  const RowBlock *outer, FarEnd end) {
    bool is_input = end.column < spec->input_count;
    size_t count = is_input ? spec->target_count : spec->input_count;
    Events events = {usual, outer, end, .tries = 2 * (double)count};
    for (size_t i = 0; i < outer->count && events.count < MAX_FAR_ROWS; i++) {
        if (end.sign * extremes_cell(outer, i, end.column) > end.sign * end.bound) {
            events.rows[events.count++] = i;
        }
    }
    double furthest = NAN;
    for (size_t j = 0; events.count >= LEAST_EVENTS && j < count; j++) {
        size_t column = is_input ? spec->input_count + j : j;
        if ((is_input ? spec->targets : spec->inputs)[j].level_count) {
            furthest = fmax(furthest, furthest_beside(&events, column, 0));
        } else {
            furthest = fmax(furthest, fmax(furthest_beside(&events, column, -1),
                                           furthest_beside(&events, column, 1)));
        }
    }
    return end.sign * furthest;
}
