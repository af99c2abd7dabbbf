#include "proto/fit/classes/open_rows.h"

#include "proto/base/memory.h"
#include "proto/fit/classes/logistic.h"
#include "proto/fit/classes/newton.h"
#include "proto/fit/exact/problem.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t rows;
    size_t values;    /* the inputs and the levels of all of them */
    size_t first_fit; /* of that many rows; then at each doubling, for a model to score by */
    double tolerance;
    /* Of a row at even odds, which stands in for the fleet until that is known. Without it, an
     * agent that has seen one class only would take its sums at odds without bound. */
    double prior_weight;
} Limits;

static const Limits LIMITS[] = {
    [OPEN_ROWS_AGENT] = {8192, 1 << 20, 64, 1e-3, 0.25},
    [OPEN_ROWS_POOLED] = {SIZE_MAX, 1 << 23, SIZE_MAX, 1e-6, 0},
};

/* Of the open rows' loss. */
static const double STALE_SHARE = 0.02;
/* Sums of two classes have the loss's true curvature, so one more revision gains far more. */
static const double REVISED_SHARE_OF_TWO = 0.002;
static const double TRUSTED_SHARE = 0.5;
static const double LEAST_STEP = 1e-3;

struct OpenRows {
    const FeatureMap *map;
    double lambda;
    const Limits *limits;
    Summary *closed;
    Summary *others; /* may be NULL */
    size_t outputs;
    size_t capacity;
    RowBlock rows;
    double *anchor; /* the coefficients that the sums are taken at */
    HalfLife half_life;
    /* In half-lives, how much newer each row is than the one before; negative for the first of
     * another stream. NULL without a half-life. */
    double *ages;
    bool has_ended;
};

static size_t anchor_size(const OpenRows *open) {
    return open->outputs * features_width(open->map);
}

OpenRows *open_rows_new(const FeatureMap *map, const Learning *learning, Summary *closed,
                        OpenRowsUse use) {
    const ModelSpec *spec = features_spec(map);
    size_t outputs = spec_output_count(spec);
    OpenRows *open = mem_alloc(1, sizeof *open);
    *open = (OpenRows){
        .map = map,
        .lambda = learning->penalty.lambda,
        .limits = &LIMITS[use],
        .closed = closed,
        .outputs = outputs,
        .capacity = size_min(LIMITS[use].rows, LIMITS[use].values / (spec->input_count + outputs)),
        .rows = block_new(spec->input_count, spec->target_count),
        .half_life = learning->half_life};
    open->anchor = mem_alloc(anchor_size(open), sizeof(double));
    return open;
}

void open_rows_free(OpenRows *open) {
    if (open) {
        block_free(&open->rows);
        summary_free(open->others);
        free(open->ages);
        free(open->anchor);
        free(open);
    }
}

size_t open_rows_count(const OpenRows *open) {
    return open->rows.count;
}

void open_rows_set_others(OpenRows *open, Summary *others) {
    summary_free(open->others);
    open->others = others;
}

/* The first rows of the stream, as they stood when the last of them came. */
typedef struct {
    RowBlock rows;   /* those that are open; a view */
    double *weights; /* NULL without a half-life */
    Summary *sums;   /* of those that are closed */
} Prefix;

/* The closed rows have the weight that they had at the last of them. */
static Prefix prefix_new(const OpenRows *open, size_t count) {
    Prefix prefix = {.rows = block_view(&open->rows, 0, count), .sums = summary_copy(open->closed)};
    if (open->ages) {
        prefix.weights = mem_alloc(count, sizeof(double));
        double age = 0;
        for (size_t i = count; i-- > 0; age = open->ages[i] < 0 ? 0 : age + open->ages[i]) {
            prefix.weights[i] = fmax(summary_decay_factor(age), SUMS_MIN_WEIGHT);
        }
        summary_decay(prefix.sums, summary_decay_factor(age));
    }
    return prefix;
}

/* All are of one time by now, whatever their own says. */
static void add_at_once(Summary *total, Summary *part) {
    double time_s = total->time_s;
    part->time_s = time_s;
    summary_add(total, part);
    summary_free(part);
}

/* Frees the prefix, and returns the sums of all its rows. */
static Summary *prefix_finish(const OpenRows *open, Prefix *prefix) {
    if (prefix->rows.count) {
        double *levels = newton_levels(open->map, &prefix->rows, open->anchor);
        add_at_once(prefix->sums,
                    newton_summary(open->map, &prefix->rows, levels, prefix->weights));
        free(levels);
    }
    free(prefix->weights);
    return prefix->sums;
}

static void fit(OpenRows *open, const Prefix *prefix) {
    if (prefix->rows.count == 0) {
        return;
    }
    Summary *rest = summary_copy(prefix->sums);
    if (open->others) {
        summary_add(rest, open->others);
    } else if (open->limits->prior_weight > 0) {
        Summary *prior = summary_new_plain(open->map, 0);
        prior->rows = 1;
        prior->weight = open->limits->prior_weight;
        prior->squared_weight = prior->weight * prior->weight;
        add_at_once(rest, prior);
    }
    NewtonGoal goal = {open->map, open->lambda, &prefix->rows, rest, open->limits->tolerance, NULL};
    newton_fit_weighted(&goal, prefix->weights, open->anchor);
    summary_free(rest);
}

void open_rows_settle(OpenRows *open) {
    Prefix all = prefix_new(open, open->rows.count);
    fit(open, &all);
    summary_free(all.sums);
    free(all.weights);
}

static void close_oldest(OpenRows *open, size_t count) {
    Prefix oldest = prefix_new(open, count);
    Summary *sums = prefix_finish(open, &oldest);
    Summary former = *open->closed;
    *open->closed = *sums;
    *sums = former;
    summary_free(sums);
    RowBlock newer = block_view(&open->rows, count, open->rows.count - count);
    RowBlock kept = block_new(newer.input_count, newer.target_count);
    block_append(&kept, &newer);
    block_free(&open->rows);
    open->rows = kept;
    if (open->ages) {
        memmove(open->ages, open->ages + count, kept.count * sizeof(double));
    }
}

void open_rows_close(OpenRows *open) {
    if (open->rows.count) {
        open_rows_settle(open);
        close_oldest(open, open->rows.count);
    }
}

/* The count of open rows at which the next fit is due, which is the present one or above. */
static size_t next_fit(const OpenRows *open, size_t count) {
    size_t due = open->closed->rows ? open->capacity : open->limits->first_fit;
    while (due < count) {
        due *= 2;
    }
    return size_min(due, open->capacity);
}

static size_t score_rows(const OpenRows *open, const RowBlock *rows, const Estimate *scorer,
                         double *loss) {
    if (!scorer && cblas_dasum((int)anchor_size(open), open->anchor, 1) == 0) {
        return 0;
    }
    double *levels = newton_levels(open->map, rows, scorer ? scorer->coefficients : open->anchor);
    *loss += newton_loss(open->map, rows, levels);
    free(levels);
    return rows->count;
}

static bool fades(const OpenRows *open) {
    return open->half_life.rows > 0 || open->half_life.seconds > 0;
}

/* A clock that is set back ages nothing. */
static void append(OpenRows *open, const RowBlock *rows, double time_s) {
    size_t first = open->rows.count;
    double passed_s = first || open->closed->rows ? fmax(time_s - open->closed->time_s, 0) : 0;
    open->closed->time_s = time_s;
    block_append(&open->rows, rows);
    if (!fades(open)) {
        return;
    }
    open->ages = mem_resize(open->ages, open->rows.capacity, sizeof(double));
    for (size_t i = first; i < open->rows.count; i++) {
        open->ages[i] = open->half_life.rows > 0 ? 1 / open->half_life.rows
                        : i == first             ? passed_s / open->half_life.seconds
                                                 : 0;
    }
    open->ages[first] = open->has_ended ? -1 : open->ages[first];
    open->has_ended = false;
}

void open_rows_end_stream(OpenRows *open) {
    open->has_ended = true;
}

size_t open_rows_add(OpenRows *open, const RowBlock *rows, double time_s, const Estimate *scorer,
                     double *loss) {
    size_t scored = 0;
    for (size_t first = 0; first < rows->count;) {
        if (open->rows.count == next_fit(open, open->rows.count)) {
            open_rows_settle(open);
        }
        if (open->rows.count == open->capacity) {
            close_oldest(open, open->capacity / 2);
        }
        size_t room = next_fit(open, open->rows.count + 1) - open->rows.count;
        RowBlock run = block_view(rows, first, size_min(rows->count - first, room));
        run.series = NULL;
        run.notes = NULL;
        scored += loss ? score_rows(open, &run, scorer, loss) : 0;
        append(open, &run, time_s);
        first += run.count;
    }
    return scored;
}

Summary *open_rows_summary(const OpenRows *open) {
    Prefix all = prefix_new(open, open->rows.count);
    return prefix_finish(open, &all);
}

/* A row's loss at `to`, as its sums at `from` have it. */
static double stated_loss(const double *from, const double *to, size_t outputs, double label) {
    double responses[SPEC_MAX_CLASSES];
    double weight = logistic_linearise(from, outputs, label, responses);
    double loss = logistic_loss(from, outputs, label);
    for (size_t k = 0; k < outputs; k++) {
        loss += weight * (to[k] - from[k]) * ((to[k] + from[k]) / 2 - responses[k]);
    }
    return loss;
}

/* Some rows on the way from the coefficients that their sums were taken at to others. */
typedef struct {
    RowBlock rows;
    size_t outputs;
    double *from; /* levels */
    double *to;
} Way;

/* How the sums hold at some point of the way. */
typedef struct {
    double loss;
    double understated;
    double misstated; /* either way, row by row */
} Check;

static Way way_new(const OpenRows *open, size_t count, const double *from, const double *to) {
    RowBlock rows = block_view(&open->rows, 0, count);
    return (Way){rows, open->outputs, newton_levels(open->map, &rows, from),
                 newton_levels(open->map, &rows, to)};
}

static void way_free(Way *way) {
    free(way->from);
    free(way->to);
}

static Check check_at(const Way *way, double share) {
    Check check = {.loss = 1};
    for (size_t i = 0; i < way->rows.count; i++) {
        const double *from = way->from + i * way->outputs;
        double levels[SPEC_MAX_CLASSES];
        for (size_t k = 0; k < way->outputs; k++) {
            levels[k] = from[k] + share * (way->to[i * way->outputs + k] - from[k]);
        }
        double label = way->rows.targets[i];
        double loss = logistic_loss(levels, way->outputs, label);
        double excess = loss - stated_loss(from, levels, way->outputs, label);
        check.loss += loss;
        check.understated += excess;
        check.misstated += fabs(excess);
    }
    return check;
}

static bool is_stale(const Way *way, double share) {
    Check check = check_at(way, 1);
    return check.misstated > share * check.loss;
}

/* Nobody has the fleet's loss to search a line on. In its place, each agent goes only as far as its
 * own sums roughly hold. */
static double trusted_share(const Way *way) {
    double most = TRUSTED_SHARE * check_at(way, 0).loss;
    double share = 1;
    while (share > LEAST_STEP && check_at(way, share).understated > most) {
        share /= 2;
    }
    return share;
}

bool open_rows_are_stale(const OpenRows *open, const double *coefficients) {
    Way way = way_new(open, open->rows.count, open->anchor, coefficients);
    bool stale = is_stale(&way, STALE_SHARE);
    way_free(&way);
    return stale;
}

const double *open_rows_anchor(const OpenRows *open) {
    return open->anchor;
}

Summary *open_rows_revise(OpenRows *open, uint64_t rows, const double *anchor,
                          const double *coefficients) {
    if (rows <= open->closed->rows) {
        return NULL;
    }
    size_t count = (size_t)u64_min(rows - open->closed->rows, open->rows.count);
    const double *from = anchor ? anchor : coefficients;
    Way way = way_new(open, count, from, coefficients);
    double stale_share = open->outputs == 1 ? REVISED_SHARE_OF_TWO : STALE_SHARE;
    double share = !anchor ? 1 : is_stale(&way, stale_share) ? trusted_share(&way) : 0;
    way_free(&way);
    if (share == 0) {
        return NULL;
    }
    for (size_t i = 0; i < anchor_size(open); i++) {
        open->anchor[i] = from[i] + share * (coefficients[i] - from[i]);
    }
    Prefix prefix = prefix_new(open, count);
    return prefix_finish(open, &prefix);
}

Estimate *open_rows_fit(const FeatureMap *map, const Learning *learning, const RowBlock *blocks,
                        size_t block_count, Error *error) {
    Summary *total = summary_new(map, learning);
    OpenRows *open = open_rows_new(map, learning, total, OPEN_ROWS_POOLED);
    for (size_t i = 0; i < block_count; i++) {
        open_rows_add(open, &blocks[i], 0, NULL, NULL);
    }
    open_rows_close(open);
    Estimate *estimate = summary_solve(total, map, learning, error);
    open_rows_free(open);
    summary_free(total);
    return estimate;
}

void open_rows_encode(const OpenRows *open, Buffer *out) {
    wire_put_doubles(out, open->anchor, anchor_size(open));
    block_encode(&open->rows, out);
    if (open->ages) {
        wire_put_doubles(out, open->ages, open->rows.count);
    }
}

void open_rows_decode(OpenRows *open, WireReader *reader) {
    wire_get_doubles(reader, open->anchor, anchor_size(open));
    block_decode(&open->rows, reader);
    reader->failed |=
        open->rows.count > open->capacity || !all_finite(open->anchor, anchor_size(open));
    if (fades(open)) {
        open->ages = mem_alloc(open->rows.count, sizeof(double));
        for (size_t i = 0; i < open->rows.count; i++) {
            open->ages[i] = wire_get_f64(reader);
            reader->failed |= !(open->ages[i] >= 0);
        }
    }
}
