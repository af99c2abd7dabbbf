#include "proto/fit/classes/newton.h"

#include "proto/base/memory.h"
#include "proto/fit/classes/logistic.h"
#include "proto/fit/exact/problem.h"
#include "proto/fit/exact/single.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STEPS = 200, MAX_HALVINGS = 30, MAX_DOUBLINGS = 3 };
/* Few enough that their features stay in the cache for every output. */
enum { CHUNK_ROWS = 64 };

typedef struct {
    const NewtonGoal *goal;
    const double *weights;
    size_t width;
    size_t outputs;
    size_t size;    /* of a point's numbers */
    Problem others; /* all zero without any */
    bool rounds;    /* its steps are aimed in single precision; the objective never is */
} Newton;

/* Levels are linear in the coefficients, so a line through two points needs no features. */
typedef struct {
    double *numbers; /* the coefficients, then the levels */
    double loss;     /* of the rows */
    double objective;
} Point;

double *newton_levels(const FeatureMap *map, const RowBlock *rows, const double *coefficients) {
    int width = (int)features_width(map);
    size_t outputs = spec_output_count(features_spec(map));
    size_t step = size_min(rows->count, CHUNK_ROWS);
    double *levels = mem_alloc(rows->count * outputs, sizeof(double));
    double *design = mem_resize(NULL, step * (size_t)width + 1, sizeof(double));
    for (size_t first = 0; first < rows->count; first += step) {
        RowBlock chunk = block_view(rows, first, size_min(step, rows->count - first));
        features_map(map, &chunk, design);
        /* For so few outputs, dgemm would spend longer packing the design than multiplying. */
        for (size_t k = 0; k < outputs; k++) {
            cblas_dgemv(CblasRowMajor, CblasNoTrans, (int)chunk.count, width, 1, design, width,
                        coefficients + k * (size_t)width, 1, 1, levels + first * outputs + k,
                        (int)outputs);
        }
    }
    free(design);
    return levels;
}

static double weighted_loss(const FeatureMap *map, const RowBlock *rows, const double *levels,
                            const double *weights) {
    size_t outputs = spec_output_count(features_spec(map));
    double sum = 0;
    for (size_t i = 0; i < rows->count; i++) {
        sum += (weights ? weights[i] : 1) *
               logistic_loss(levels + i * outputs, outputs, rows->targets[i]);
    }
    return sum;
}

double newton_loss(const FeatureMap *map, const RowBlock *rows, const double *levels) {
    return weighted_loss(map, rows, levels, NULL);
}

Summary *newton_summary(const FeatureMap *map, const RowBlock *rows, const double *levels,
                        const double *weights) {
    return segment_summary(&(SegmentPlan){.map = map, .levels = levels, .weights = weights}, rows);
}

static double *levels_of(const Newton *newton, Point point) {
    return point.numbers + newton->outputs * newton->width;
}

/* Twice what the penalty and the other rows add to the objective for one output, but for a
 * constant. */
static double quadratic_part(const Newton *newton, size_t output, const double *coefficients) {
    bool intercept = features_spec(newton->goal->map)->intercept;
    const double *slopes = coefficients + intercept;
    int columns = (int)(newton->width - intercept);
    double sum = newton->goal->lambda * cblas_ddot(columns, slopes, 1, slopes, 1);
    const Problem *others = &newton->others;
    if (others->center) {
        double miss = others->center[others->columns + output] - (intercept ? *coefficients : 0) -
                      cblas_ddot(columns, others->center, 1, slopes, 1);
        double *pull = mem_resize(NULL, others->columns, sizeof *pull);
        problem_pull(others, output, slopes, pull);
        sum += others->weight * miss * miss - cblas_ddot(columns, slopes, 1, pull, 1) -
               cblas_ddot(columns, slopes, 1, others->cross + output * others->columns, 1);
        free(pull);
    }
    return sum;
}

/* Takes `numbers`. */
static Point point_of(const Newton *newton, double *numbers) {
    Point point = {.numbers = numbers};
    point.loss = weighted_loss(newton->goal->map, newton->goal->rows, levels_of(newton, point),
                               newton->weights);
    point.objective = point.loss;
    for (size_t k = 0; k < newton->outputs; k++) {
        point.objective += quadratic_part(newton, k, numbers + k * newton->width) / 2;
    }
    return point;
}

static Point point_at(const Newton *newton, const double *coefficients) {
    size_t count = newton->outputs * newton->width;
    double *levels = newton_levels(newton->goal->map, newton->goal->rows, coefficients);
    double *numbers = mem_resize(NULL, newton->size, sizeof(double));
    memcpy(numbers, coefficients, count * sizeof(double));
    memcpy(numbers + count, levels, (newton->size - count) * sizeof(double));
    free(levels);
    return point_of(newton, numbers);
}

static Point point_between(const Newton *newton, Point from, Point to, double share) {
    double *numbers = mem_resize(NULL, newton->size, sizeof(double));
    for (size_t i = 0; i < newton->size; i++) {
        numbers[i] = from.numbers[i] + share * (to.numbers[i] - from.numbers[i]);
    }
    return point_of(newton, numbers);
}

/* Takes `tried`, which replaces `best` if it is better. */
static bool keep_better(Point *best, Point tried) {
    bool is_better = tried.objective < best->objective;
    free(is_better ? best->numbers : tried.numbers);
    *best = is_better ? tried : *best;
    return is_better;
}

/* A new point on the line through both, no worse than `from`. The share `first` of the way to `to`
 * is doubled while that helps, or else halved. */
static Point search_line(const Newton *newton, Point from, Point to, double first, int halvings) {
    Point best = from;
    best.numbers = mem_copy(from.numbers, newton->size, sizeof(double));
    int doublings = 0;
    while (doublings <= MAX_DOUBLINGS &&
           keep_better(&best, point_between(newton, from, to, ldexp(first, doublings)))) {
        doublings++;
    }
    for (int i = 1; doublings < 2 && i <= halvings; i++) {
        if (!keep_better(&best, point_between(newton, from, to, ldexp(first, -i))) &&
            best.objective < from.objective) {
            break;
        }
    }
    return best;
}

static Summary *sums_near(const Newton *newton, const double *levels) {
    const NewtonGoal *goal = newton->goal;
    if (!newton->rounds) {
        return newton_summary(goal->map, goal->rows, levels, newton->weights);
    }
    SegmentPlan plan = {.map = goal->map, .levels = levels};
    Segment segment = single_learn(&plan, goal->rows, NULL, NULL);
    free(segment.squared_errors);
    return segment.summary;
}

/* The minimum of the loss as it is linearised at `levels`. NULL if that overflows. */
static Estimate *solve_near(const Newton *newton, const double *levels) {
    const NewtonGoal *goal = newton->goal;
    Summary *total = sums_near(newton, levels);
    if (goal->others) {
        summary_add(total, goal->others);
    }
    Error ignored;
    Learning learning = {.penalty = {PENALTY_RIDGE, LAMBDA_FIXED, goal->lambda, 0}};
    Estimate *estimate = summary_solve(total, goal->map, &learning, &ignored);
    summary_free(total);
    return estimate;
}

/* Steps that overstate the curvature zigzag. Going on along the line from the point before last
 * undoes that: the parallel tangents of Shah, Buehler and Kempthorne. */
static Point step_from(const Newton *newton, Point before, Point now, const double *aim) {
    Point full = point_at(newton, aim);
    Point next = search_line(newton, now, full, 1, MAX_HALVINGS);
    free(full.numbers);
    if (before.numbers) {
        keep_better(&next, search_line(newton, next, before, -0.25, 1));
    }
    return next;
}

void newton_fit(const NewtonGoal *goal, double *coefficients) {
    newton_fit_weighted(goal, NULL, coefficients);
}

void newton_fit_weighted(const NewtonGoal *goal, const double *weights, double *coefficients) {
    Newton newton = {.goal = goal,
                     .weights = weights,
                     .width = features_width(goal->map),
                     .outputs = spec_output_count(features_spec(goal->map))};
    newton.size = newton.outputs * (newton.width + goal->rows->count);
    newton.rounds = !weights && single_is_sound(goal->map, goal->lambda) &&
                    single_can_take(goal->map, goal->rows);
    if (goal->others && goal->others->weight > 0) {
        newton.others = problem_new(goal->others);
    }
    Point before = {0};
    Point now = point_at(&newton, coefficients);
    for (int step = 0; step < MAX_STEPS; step++) {
        bool is_hinted = step == 0 && goal->hint;
        Estimate *aim = solve_near(&newton, is_hinted ? goal->hint : levels_of(&newton, now));
        if (!aim && newton.rounds) {
            newton.rounds = false;
            continue;
        }
        if (!aim) {
            break;
        }
        Point next = step_from(&newton, before, now, aim->coefficients);
        estimate_release(aim);
        free(before.numbers);
        before = now;
        now = next;
        double gain = before.objective - now.objective;
        if (is_hinted || gain > goal->tolerance * (now.loss + 1)) {
            continue;
        }
        /* What ended the progress may have been the rounding. */
        if (!newton.rounds || (gain > 0 && goal->tolerance >= SINGLE_MIN_TOLERANCE)) {
            break;
        }
        newton.rounds = false;
    }
    memcpy(coefficients, now.numbers, newton.outputs * newton.width * sizeof(double));
    free(before.numbers);
    free(now.numbers);
    problem_free(&newton.others);
}
