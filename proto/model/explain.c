/* Neither measure asks the model about a mix of inputs that never occurs, where it may say
 * anything. A number's curve is Apley and Zhu's accumulated local effect, which moves each row only
 * a little. Importance is that curve's deviation over the rows, or Jansen's total effect if that is
 * larger: half the mean squared change of a prediction when the input is taken from the row that is
 * nearest in all other inputs. The second finds inputs that matter only together. */
#include "proto/model/explain.h"

#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/features/scaling.h"
#include "proto/fit/shuffle.h"

#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SEED = 1,
    /* Each input costs three predictions of all rows, so a wide model gets fewer rows. */
    ROWS_TIMES_INPUTS = 100000,
    MIN_ROWS = 100,
};

/* Of an input's reach. The rest is about its margin, where there were no rows. */
static const double SEEN_SHARE = 0.87;

typedef struct {
    const Model *model;
    RowBlock rows;    /* one input at a time is changed here, and put back */
    double *usual;    /* the predictions of the rows as they are */
    size_t *partners; /* for each row and input: the nearest row in all other inputs */
    size_t input;
    double *values; /* of that input */
} Study;

/* Scaled inputs with the learned rows' means and covariances, as far as the model knows them. */
static void draw_scaled(const Model *model, Random *random, size_t dimension, double *scaled) {
    const Domain *domain = model->estimate->domain;
    for (size_t j = 0; j < dimension; j++) {
        scaled[j] = sqrt(3) * (2 * random_uniform(random) - 1);
    }
    if (domain && features_linear_count(model->features) && model->spec->edge > 0) {
        double white[DOMAIN_MAX_JOINT];
        for (size_t j = 0; j < domain->joint; j++) {
            white[j] = scaled[j] / model->spec->edge;
        }
        domain_unwhiten(domain, white, scaled);
        for (size_t j = 0; j < domain->joint; j++) {
            scaled[j] /= model->spec->features.linear_gain;
        }
    }
}

RowBlock explain_typical_rows(const Model *model) {
    const ModelSpec *spec = model->spec;
    RowBlock rows = block_new(spec->input_count, spec->target_count);
    block_extend(&rows, EXPLAIN_MAX_ROWS);
    memset(rows.targets, 0, rows.count * rows.target_count * sizeof(double));
    size_t dimension = spec_dimension(spec);
    double *scaled = mem_alloc(dimension, sizeof(double));
    Random random = random_new(SEED, 0);
    for (double *value = rows.inputs; value < rows.inputs + rows.count * rows.input_count;) {
        draw_scaled(model, &random, dimension, scaled);
        for (size_t i = 0, at = 0; i < spec->input_count; i++) {
            const ColumnSpec *input = &spec->inputs[i];
            double within =
                fmin(fmax(scaled[at], SEEN_SHARE * input->reach[0]), SEEN_SHARE * input->reach[1]);
            *value++ = input->level_count ? (double)random_below(&random, input->level_count)
                                          : column_unscaled(input, within);
            at += size_max(input->level_count, 1);
        }
    }
    free(scaled);
    return rows;
}

static double *cell(const Study *study, size_t row) {
    return study->rows.inputs + row * study->rows.input_count + study->input;
}

/* Of the first `count` rows as they stand now. For free(). */
static double *predict(const Study *study, size_t count) {
    RowBlock rows = block_view(&study->rows, 0, count);
    Predictions predictions;
    Error unused; /* only a level can be refused */
    model_predict(study->model, &rows, 0, &predictions, &unused);
    double *values = predictions.values;
    for (size_t i = 0; predictions.probabilities && i < count; i++) {
        values[i] = predictions.probabilities[2 * i + 1];
    }
    for (size_t at = 0; at < count * rows.target_count; at++) { /* an angle has no mean */
        const ColumnSpec *target = &study->model->spec->targets[at % rows.target_count];
        values[at] =
            column_period(target) > 0 ? column_transformed(target, values[at]) : values[at];
    }
    predictions.values = NULL;
    predictions_free(&predictions);
    return values;
}

static double mean_of(const double *predictions, size_t count, size_t targets, size_t target) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += predictions[i * targets + target];
    }
    return sum / (double)count;
}

static Effect *effect_of(const Study *study, Effect *effects, size_t target) {
    return &effects[target * study->rows.input_count + study->input];
}

static double squared_gap(const ColumnSpec *input, double a, double b) {
    double gap = input->level_count ? a != b : column_scaled(input, a) - column_scaled(input, b);
    return gap * gap;
}

static size_t *find_partners(const ModelSpec *spec, const RowBlock *rows) {
    size_t inputs = rows->input_count;
    size_t *partners = mem_alloc(rows->count * inputs, sizeof *partners);
    double *gaps = mem_alloc(2 * inputs, sizeof(double));
    double *nearest = gaps + inputs;
    for (size_t i = 0; i < rows->count; i++) {
        for (size_t j = 0; j < inputs; j++) {
            nearest[j] = INFINITY;
        }
        /* From the next row on, so that ties do not give all rows one partner. */
        for (size_t step = 1; step < rows->count; step++) {
            size_t other = (i + step) % rows->count;
            double distance = 0;
            for (size_t j = 0; j < inputs; j++) {
                gaps[j] = squared_gap(&spec->inputs[j], rows->inputs[i * inputs + j],
                                      rows->inputs[other * inputs + j]);
                distance += gaps[j];
            }
            for (size_t j = 0; j < inputs; j++) {
                if (distance - gaps[j] < nearest[j]) {
                    nearest[j] = distance - gaps[j];
                    partners[i * inputs + j] = other;
                }
            }
        }
    }
    free(gaps);
    return partners;
}

double effect_at(const Effect *effect, double x) {
    size_t k = 0;
    while (k + 1 < effect->point_count && effect->x[k] < x) {
        k++;
    }
    double part = k ? fmax(effect->x[k] - x, 0) / (effect->x[k] - effect->x[k - 1]) : 0;
    return effect->y[k] + (k ? part * (effect->y[k - 1] - effect->y[k]) : 0);
}

static double curve_mean(const Study *study, const Effect *effect) {
    double sum = 0;
    for (size_t i = 0; i < study->rows.count; i++) {
        sum += effect_at(effect, study->values[i]);
    }
    return sum / (double)study->rows.count;
}

static double curve_variance(const Study *study, const Effect *effect) {
    double mean = curve_mean(study, effect);
    double sum = 0;
    for (size_t i = 0; i < study->rows.count; i++) {
        sum += pow(effect_at(effect, study->values[i]) - mean, 2);
    }
    return sum / (double)study->rows.count;
}

/* The curves come first. */
static void find_importance(const Study *study, Effect *effects) {
    size_t count = study->rows.count;
    size_t targets = study->rows.target_count;
    for (size_t i = 0; i < count; i++) {
        *cell(study, i) =
            study->values[study->partners[i * study->rows.input_count + study->input]];
    }
    double *changes = predict(study, count);
    for (size_t at = 0; at < count * targets; at++) {
        changes[at] = pow(changes[at] - study->usual[at], 2) / 2;
    }
    for (size_t t = 0; t < targets; t++) {
        Effect *effect = effect_of(study, effects, t);
        effect->input = study->input;
        effect->importance =
            sqrt(fmax(mean_of(changes, count, targets, t), curve_variance(study, effect)));
    }
    free(changes);
}

static void start_curves(const Study *study, const double *x, size_t count, Effect *effects) {
    for (size_t t = 0; t < study->rows.target_count; t++) {
        Effect *effect = effect_of(study, effects, t);
        effect->point_count = count;
        effect->x = mem_copy(x, count, sizeof(double));
        effect->y = mem_alloc(count, sizeof(double));
    }
}

/* The mean prediction with the rows put at each level. */
static void find_level_means(const Study *study, size_t levels, Effect *effects) {
    size_t count = size_min(size_max(4 * study->rows.count / levels, MIN_ROWS), study->rows.count);
    size_t targets = study->rows.target_count;
    double *x = mem_alloc(levels, sizeof(double));
    start_curves(study, x, levels, effects);
    free(x);
    for (size_t level = 0; level < levels; level++) {
        for (size_t i = 0; i < count; i++) {
            *cell(study, i) = (double)level;
        }
        double *predictions = predict(study, count);
        for (size_t t = 0; t < targets; t++) {
            effect_of(study, effects, t)->x[level] = (double)level;
            effect_of(study, effects, t)->y[level] = mean_of(predictions, count, targets, t);
        }
        free(predictions);
    }
}

/* Distinct quantiles from the 1st to the 99th percentile. Returns their number. */
static size_t find_points(const Study *study, double points[EXPLAIN_MAX_POINTS]) {
    double *sorted = mem_copy(study->values, study->rows.count, sizeof(double));
    LAPACKE_dlasrt_work('I', (int)study->rows.count, sorted);
    size_t count = 0;
    for (size_t k = 0; k < EXPLAIN_MAX_POINTS; k++) {
        double share = 0.01 + 0.98 * (double)k / (EXPLAIN_MAX_POINTS - 1);
        points[count] = sorted[(size_t)(share * (double)study->rows.count)];
        count += count == 0 || points[count] > points[count - 1];
    }
    free(sorted);
    return count;
}

/* Sums each step's mean rise, and then moves the curve so that its mean is that of the rows. */
static void find_local_effects(const Study *study, Effect *effects) {
    size_t count = study->rows.count;
    size_t targets = study->rows.target_count;
    double points[EXPLAIN_MAX_POINTS];
    double members[EXPLAIN_MAX_POINTS] = {0}; /* of the step that ends at each point */
    size_t last = find_points(study, points) - 1;
    start_curves(study, points, last + 1, effects);
    size_t *steps = mem_alloc(count, sizeof *steps);
    for (size_t i = 0; i < count; i++) {
        while (steps[i] < last && (steps[i] == 0 || study->values[i] > points[steps[i]])) {
            steps[i]++;
        }
        members[steps[i]]++;
        *cell(study, i) = points[steps[i]];
    }
    double *highs = predict(study, count);
    for (size_t i = 0; i < count; i++) {
        *cell(study, i) = points[steps[i] - (last > 0)];
    }
    double *lows = predict(study, count);
    for (size_t t = 0; t < targets; t++) {
        double *y = effect_of(study, effects, t)->y;
        for (size_t i = 0; i < count; i++) {
            y[steps[i]] += (highs[i * targets + t] - lows[i * targets + t]) / members[steps[i]];
        }
        for (size_t k = 1; k <= last; k++) {
            y[k] += y[k - 1];
        }
        double shift = mean_of(study->usual, count, targets, t) -
                       curve_mean(study, effect_of(study, effects, t));
        for (size_t k = 0; k <= last; k++) {
            y[k] += shift;
        }
    }
    free(steps);
    free(highs);
    free(lows);
}

static int compare_effects(const void *a, const void *b) {
    const Effect *left = a;
    const Effect *right = b;
    int order = (left->importance < right->importance) - (left->importance > right->importance);
    return order ? order : (left->input > right->input) - (left->input < right->input);
}

static void rank(Effect *effects, size_t count) {
    double total = 0;
    for (size_t j = 0; j < count; j++) {
        total += effects[j].importance * effects[j].importance;
    }
    for (size_t j = 0; total > 0 && j < count; j++) {
        effects[j].share = effects[j].importance * effects[j].importance / total;
    }
    qsort(effects, count, sizeof *effects, compare_effects);
}

static RowBlock pick_rows(const RowBlock *rows) {
    size_t wanted = size_max(ROWS_TIMES_INPUTS / size_max(rows->input_count, 1), MIN_ROWS);
    size_t count = size_min(size_min(wanted, EXPLAIN_MAX_ROWS), rows->count);
    RowBlock picked = block_new(rows->input_count, rows->target_count);
    for (size_t i = 0; i < count; i++) {
        RowBlock row = block_view(rows, i * rows->count / count, 1);
        block_append(&picked, &row);
    }
    shuffle_rows(&picked, SEED);
    return picked;
}

Explanation explain(const Model *model, const RowBlock *rows) {
    const ModelSpec *spec = model->spec;
    Study study = {model, .rows = pick_rows(rows)};
    size_t count = study.rows.count;
    Effect *effects = mem_alloc(spec->target_count * spec->input_count, sizeof *effects);
    study.usual = predict(&study, count);
    study.partners = find_partners(spec, &study.rows);
    study.values = mem_alloc(count, sizeof(double));
    for (; study.input < spec->input_count; study.input++) {
        for (size_t i = 0; i < count; i++) {
            study.values[i] = *cell(&study, i);
        }
        if (spec->inputs[study.input].level_count) {
            find_level_means(&study, spec->inputs[study.input].level_count, effects);
        } else {
            find_local_effects(&study, effects);
        }
        find_importance(&study, effects);
        for (size_t i = 0; i < count; i++) {
            *cell(&study, i) = study.values[i];
        }
    }
    for (size_t t = 0; t < spec->target_count; t++) {
        rank(effects + t * spec->input_count, spec->input_count);
    }
    free(study.values);
    free(study.usual);
    free(study.partners);
    block_free(&study.rows);
    return (Explanation){spec, count, effects};
}

void explanation_free(Explanation *explanation) {
    for (size_t i = 0; i < explanation->spec->target_count * explanation->spec->input_count; i++) {
        free(explanation->effects[i].x);
        free(explanation->effects[i].y);
    }
    free(explanation->effects);
}

static void add_effect(cJSON *json, const Effect *effect, const ColumnSpec *input) {
    cJSON_AddStringToObject(json, "name", input->name);
    cJSON_AddNumberToObject(json, "importance", effect->importance);
    cJSON_AddNumberToObject(json, "share", effect->share);
    cJSON *curve = cJSON_AddObjectToObject(json, "curve");
    if (input->level_count) {
        json_set(
            curve, "x",
            cJSON_CreateStringArray((const char *const *)input->levels, (int)input->level_count));
    } else {
        json_add_doubles(curve, "x", effect->x, effect->point_count);
    }
    json_add_doubles(curve, "y", effect->y, effect->point_count);
}

cJSON *explanation_to_json(const Explanation *explanation) {
    const ModelSpec *spec = explanation->spec;
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "rows", explanation->rows);
    cJSON *targets = cJSON_AddObjectToObject(json, "targets");
    for (size_t t = 0; t < spec->target_count; t++) {
        cJSON *target = cJSON_AddObjectToObject(targets, spec->targets[t].name);
        cJSON *inputs = cJSON_AddArrayToObject(target, "inputs");
        for (size_t j = 0; j < spec->input_count; j++) {
            const Effect *effect = &explanation_of(explanation, t)[j];
            add_effect(json_append_object(inputs), effect, &spec->inputs[effect->input]);
        }
    }
    return json;
}
