/* From rows to predictions, their intervals and their trust. */
#include "proto/base/memory.h"
#include "proto/features/mapped_rows.h"
#include "proto/features/scaling.h"
#include "proto/fit/classes/logistic.h"
#include "proto/fit/held_out.h"
#include "proto/model/quantiles.h"
#include "proto/model/recent/tracks.h"

#include <math.h>
#include <stdlib.h>

/* Student's quantile is slow, and seldom changes from one row to the next. */
typedef struct {
    double degrees_of_freedom;
    double value;
} Quantile;

/* One call, on its way through the rows. */
typedef struct {
    const Model *model;
    const ModelQuery *query;
    Guesser guesser;
    TrackCopies *copies; /* NULL where recent errors are not to be used */
    Quantile *quantiles; /* for each target; NULL without intervals */
    double most_degrees; /* of freedom */
    double recent_score; /* Student's quantile for recent errors */
    size_t forecasts_done;
    Predictions *out;
    /* Of the present row. */
    size_t row;
    const char *fault;
    SeriesTracks *series;
    double age;
} Answer;

static bool is_complete(const RowBlock *row) {
    for (size_t i = 0; i < row->input_count; i++) {
        if (isnan(row->inputs[i])) {
            return false;
        }
    }
    return true;
}

static double quantile_for(const Answer *answer, size_t target, const Spread *spread) {
    Quantile *known = &answer->quantiles[target];
    double degrees = fmin(spread->degrees_of_freedom, answer->most_degrees);
    if (known->degrees_of_freedom != degrees) {
        *known = (Quantile){degrees, student_quantile(answer->query->level, degrees)};
    }
    return known->value;
}

/* What is served of one output. Its `reach` is NaN without an interval. */
static Outlook outlook_of(const Answer *answer, size_t output) {
    const ModelSpec *spec = answer->model->spec;
    const Guess *guess = &answer->guesser.guesses[output];
    Outlook outlook = {.level = guess->level};
    if (answer->age < TRACK_END_AGE) {
        outlook = track_predict(series_tracks_of(answer->series, spec, output), guess, answer->age,
                                answer->recent_score);
    }
    double held_out[2] = {NAN, NAN};
    double deviation = guess->usual * guess->shape;
    if (answer->quantiles && guess->spread) {
        float quantiles[SPEC_QUANTILES];
        quantiles_of_target(&spec->targets[output], quantiles);
        double score = quantile_for(answer, output, guess->spread);
        quantiles_reach(quantiles, score, held_out);
        if (answer->guesser
                .personal) { /* the quantiles are of the fleet's errors, not of its own */
            deviation *= fmax(2 * score / (guess->growth * (held_out[0] + held_out[1])), 1);
        }
        deviation = answer->fault ? doubt_widen_for_fault(guess->usual, deviation) : deviation;
    }
    for (size_t side = 0; side < 2; side++) {
        outlook.reach[side] = outlook.freshness * outlook.reach[side] +
                              (1 - outlook.freshness) * held_out[side] * deviation;
    }
    return outlook;
}

static void predict_class(const Answer *answer) {
    size_t outputs = answer->model->estimate->target_count;
    double levels[SPEC_MAX_CLASSES];
    for (size_t k = 0; k < outputs; k++) {
        levels[k] = outlook_of(answer, k).level;
    }
    size_t classes = spec_class_count(answer->model->spec);
    double *probabilities = answer->out->probabilities + answer->row * classes;
    logistic_probabilities(levels, outputs, probabilities);
    size_t likeliest = 0;
    for (size_t k = 1; k < classes; k++) {
        likeliest = probabilities[k] > probabilities[likeliest] ? k : likeliest;
    }
    answer->out->values[answer->row] = (double)likeliest;
}

static void write_amount(const Answer *answer, size_t target, double value, double lower,
                         double upper) {
    size_t cell = answer->row * answer->model->spec->target_count + target;
    answer->out->values[cell] = value;
    if (answer->quantiles) {
        answer->out->lower[cell] = lower;
        answer->out->upper[cell] = upper;
    }
}

/* The interval is laid around the prediction as it is served, so it has a width at a floor too. */
static void predict_amount(const Answer *answer, size_t output) {
    const ColumnSpec *target = &answer->model->spec->targets[output];
    Outlook outlook = outlook_of(answer, output);
    double level = guess_within(&answer->guesser.guesses[output], outlook.level);
    write_amount(answer, output, column_prediction(target, outlook.level),
                 column_prediction(target, level - outlook.reach[0]),
                 column_prediction(target, level + outlook.reach[1]));
}

/* The errors of the sine and the cosine together make a chord of the circle. Both targets get the
 * angle, and its bounds may pass the circle's ends. */
static void predict_angle(const Answer *answer, size_t output) {
    const ColumnSpec *pair = &answer->model->spec->targets[output];
    double parts[2];
    double chord = 0;
    for (size_t k = 0; k < 2; k++) {
        Outlook outlook = outlook_of(answer, output + k);
        parts[k] = pair[k].center + pair[k].scale * outlook.level;
        chord = hypot(chord, pair[k].scale * (outlook.reach[0] + outlook.reach[1]) / 2);
    }
    double radian = column_period(pair) / (2 * M_PI);
    double angle = column_on_circle(pair, radian * atan2(parts[0], parts[1]));
    double reach = radian * 2 * asin(chord > 2 ? 1 : chord / 2);
    for (size_t k = 0; k < 2; k++) {
        write_amount(answer, output + k, angle, angle - reach, angle + reach);
    }
}

static const char *trust_of(const Answer *answer, RowNote note) {
    const char *doubt = answer->guesser.doubt.word;
    if (answer->fault) {
        return answer->fault;
    }
    return doubt ? doubt : note.stand_ins ? TRUST_FILLED : TRUST_OK;
}

static void follow_forecasts(Answer *answer, double time_s) {
    const ModelSpec *spec = answer->model->spec;
    const RowBlock *forecasts = answer->query->forecasts;
    double made_s = time_s - ((double)spec_max_ahead(spec) - 0.5) * spec->time.step_s;
    while (answer->forecasts_done < forecasts->count &&
           block_note(forecasts, answer->forecasts_done).time_s < made_s) {
        RowBlock row = block_view(forecasts, answer->forecasts_done++, 1);
        if (guesser_guess(&answer->guesser, &row, NULL)) {
            series_tracks_learn(track_copies_find(answer->copies, block_series(&row, 0)),
                                answer->copies, &answer->guesser, &row);
        }
    }
}

static void predict_row(Answer *answer, const RowBlock *row, const MappedRow *features) {
    const ModelSpec *spec = answer->model->spec;
    bool follows = answer->copies && answer->query->follows;
    if (follows && answer->query->forecasts && spec_max_ahead(spec) > 0) {
        follow_forecasts(answer, block_note(row, 0).time_s);
    }
    if (!is_complete(row) || !guesser_guess(&answer->guesser, row, features)) {
        return;
    }
    answer->fault = answer->query->faults ? answer->query->faults[answer->row] : NULL;
    if (answer->copies) {
        answer->series = track_copies_find(answer->copies, block_series(row, 0));
        answer->age = series_tracks_ask(answer->series, answer->copies, block_note(row, 0));
    }
    for (size_t t = 0; t < spec->target_count; t++) {
        if (spec->targets[t].level_count) {
            predict_class(answer);
        } else if (spec->targets[t].transform == TRANSFORM_SIN) {
            predict_angle(answer, t++);
        } else {
            predict_amount(answer, t);
        }
    }
    if (!isnan(answer->out->values[answer->row * spec->target_count])) {
        answer->out->trust[answer->row] = trust_of(answer, block_note(row, 0));
    }
    if (follows) {
        series_tracks_learn(answer->series, answer->copies, &answer->guesser, row);
    }
}

static void predict_rows(Answer *answer, const RowBlock *rows) {
    const double *given = answer->query->design;
    size_t width = answer->model->estimate->width;
    MappedRows mapped = {.map = answer->model->features, .rows = rows};
    for (size_t i = 0; i < rows->count; i++) {
        RowBlock row = block_view(rows, i, 1);
        answer->row = i;
        MappedRow features =
            given ? (MappedRow){.features = given + i * width} : mapped_rows_at(&mapped, i);
        predict_row(answer, &row, &features);
    }
    mapped_rows_free(&mapped);
}

static double *unknown_values(size_t count) {
    double *values = mem_resize(NULL, count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        values[i] = NAN;
    }
    return values;
}

bool model_check_level(const Model *model, double level, Error *error) {
    if (!(level >= 0 && level < 1)) {
        return error_set(error, ERROR_INVALID, "level: must lie between 0 and 1, such as 0.95");
    }
    if (level > 0 && spec_class_count(model->spec)) {
        return error_set(error, ERROR_INVALID,
                         "level: classes have no intervals; each comes with its probability");
    }
    if (level > 0 && !model->estimate->spreads && !estimate_warning(model->estimate)) {
        return error_set(error, ERROR_INVALID,
                         "level: this model has no prediction intervals; they need the method "
                         "exact, or meshfit fit");
    }
    return true;
}

bool model_answer(const Model *model, const RowBlock *rows, const ModelQuery *query,
                  Predictions *out, Error *error) {
    *out = (Predictions){0};
    if (!model_check_level(model, query->level, error)) {
        return false;
    }
    size_t cells = rows->count * model->spec->target_count;
    size_t classes = spec_class_count(model->spec);
    out->values = unknown_values(cells);
    out->probabilities = classes ? unknown_values(rows->count * classes) : NULL;
    out->trust = mem_alloc(rows->count, sizeof *out->trust);
    if (query->level > 0) {
        out->lower = unknown_values(cells);
        out->upper = unknown_values(cells);
    }
    bool is_tracked = model->tracks && !query->skips_personal;
    bool wants_deviations = query->level > 0 || (is_tracked && query->follows);
    Answer answer = {model, query, guesser_new(model, query->skips_personal, wants_deviations),
                     .out = out, .age = INFINITY};
    TrackCopies copies;
    if (is_tracked) {
        copies = track_copies_new(model, query->now_s);
        answer.copies = &copies;
    }
    if (query->level > 0) {
        answer.quantiles = mem_alloc(model->spec->target_count, sizeof(Quantile));
        answer.most_degrees =
            is_tracked ? held_out_degrees(model->spec, model->estimate) : INFINITY;
        answer.recent_score = is_tracked ? student_quantile(query->level, answer.most_degrees) : 0;
    }
    if (model->spec->input_count > 0) {
        predict_rows(&answer, rows);
    }
    if (is_tracked) {
        track_copies_free(&copies);
    }
    guesser_free(&answer.guesser);
    free(answer.quantiles);
    return true;
}

bool model_predict(const Model *model, const RowBlock *rows, double level, Predictions *out,
                   Error *error) {
    return model_answer(model, rows, &(ModelQuery){.level = level}, out, error);
}

void predictions_free(Predictions *predictions) {
    free(predictions->values);
    free(predictions->lower);
    free(predictions->upper);
    free(predictions->probabilities);
    free(predictions->trust);
    *predictions = (Predictions){0};
}
