#include "proto/model/onnx.h"

#include "proto/base/memory.h"
#include "proto/base/onnx_graph.h"
#include "proto/features/scaling.h"
#include "proto/features/spec_json.h"
#include "proto/fit/fade.h"
#include "proto/model/guess.h"

#include <math.h>
#include <stdlib.h>

static OnnxValue fill_missing(OnnxGraph *graph, const ModelSpec *spec, OnnxValue inputs) {
    double *fills = mem_alloc(spec->input_count, sizeof(double));
    bool has_fill = false;
    for (size_t i = 0; i < spec->input_count; i++) {
        fills[i] = spec->inputs[i].fill;
        has_fill |= !isnan(fills[i]);
    }
    if (has_fill) {
        OnnxValue is_missing = onnx_unary(graph, "IsNaN", inputs);
        OnnxValue filler = onnx_doubles(graph, fills, 0, spec->input_count);
        inputs = onnx_where(graph, is_missing, filler, inputs);
    }
    free(fills);
    return inputs;
}

/* Applies the columns' transforms, or undoes them. */
static OnnxValue transform(OnnxGraph *graph, const ColumnSpec *columns, size_t count, bool undoes,
                           OnnxValue values) {
    double *shifts = mem_alloc(count, sizeof(double));
    bool has_log = false;
    for (size_t i = 0; i < count; i++) {
        shifts[i] = columns[i].transform == TRANSFORM_LOG ? columns[i].shift : NAN;
        has_log |= columns[i].transform == TRANSFORM_LOG;
    }
    if (has_log) {
        OnnxValue shift = onnx_doubles(graph, shifts, 0, count);
        OnnxValue changed =
            undoes ? onnx_binary(graph, "Sub", onnx_unary(graph, "Exp", values), shift)
                   : onnx_unary(graph, "Log", onnx_binary(graph, "Add", values, shift));
        values = onnx_where(graph, onnx_unary(graph, "IsNaN", shift), values, changed);
    }
    free(shifts);
    return values;
}

/* Runtimes have the sine of doubles, but not their cosine. */
static OnnxValue turn_angles(OnnxGraph *graph, const ModelSpec *spec, OnnxValue values) {
    size_t count = spec->input_count;
    double *rates = mem_alloc(2 * count, sizeof(double));
    double *phases = rates + count;
    bool has_angle = false;
    for (size_t i = 0; i < count; i++) {
        double period = column_period(&spec->inputs[i]);
        rates[i] = period > 0 ? 2 * M_PI / period : NAN;
        phases[i] = spec->inputs[i].transform == TRANSFORM_COS ? M_PI_2 : 0;
        has_angle |= period > 0;
    }
    if (has_angle) {
        OnnxValue rate = onnx_doubles(graph, rates, 0, count);
        OnnxValue radians =
            onnx_with_vector(graph, "Add", onnx_binary(graph, "Mul", values, rate), phases, count);
        values = onnx_where(graph, onnx_unary(graph, "IsNaN", rate), values,
                            onnx_unary(graph, "Sin", radians));
    }
    free(rates);
    return values;
}

/* Each scaled input is (x - center) / scale + (x == level): a category has an infinite scale, and
 * a number has the level NaN, which equals nothing. */
static OnnxValue scale_inputs(OnnxGraph *graph, const ModelSpec *spec, OnnxValue inputs) {
    inputs =
        turn_angles(graph, spec, transform(graph, spec->inputs, spec->input_count, false, inputs));
    size_t dimension = spec_dimension(spec);
    uint32_t *sources = mem_alloc(dimension, sizeof *sources);
    double *centers = mem_alloc(3 * dimension, sizeof(double));
    double *scales = centers + dimension;
    double *levels = scales + dimension;
    bool has_category = false;
    for (size_t i = 0, at = 0; i < spec->input_count; i++) {
        const ColumnSpec *column = &spec->inputs[i];
        has_category |= column->level_count > 0;
        for (size_t level = 0; level < size_max(column->level_count, 1); level++, at++) {
            sources[at] = (uint32_t)i;
            centers[at] = column->center;
            scales[at] = column->level_count ? INFINITY : column->scale;
            levels[at] = column->level_count ? (double)level : NAN;
        }
    }
    if (has_category) {
        inputs = onnx_gather(graph, inputs, onnx_indices(graph, sources, 0, dimension));
    }
    OnnxValue centred = onnx_with_vector(graph, "Sub", inputs, centers, dimension);
    OnnxValue scaled = onnx_with_vector(graph, "Div", centred, scales, dimension);
    if (has_category) {
        OnnxValue matches = onnx_with_vector(graph, "Equal", inputs, levels, dimension);
        scaled = onnx_binary(graph, "Add", scaled, onnx_to_double(graph, matches));
    }
    free(sources);
    free(centers);
    return scaled;
}

/* Every output of classes goes by the one target, which has no centre and no scale. */
static const ColumnSpec *target_of(const ModelSpec *spec, size_t output) {
    return &spec->targets[spec_class_count(spec) ? 0 : output];
}

typedef struct {
    const double *coefficients; /* targets x width */
    size_t width;
} Fit;

/* Coefficients [first, first + count) as a constant of count x targets, times `gain` and in the
 * targets' units. */
static OnnxValue slopes(OnnxGraph *graph, const ModelSpec *spec, Fit fit, size_t first,
                        size_t count, double gain) {
    size_t targets = spec_output_count(spec);
    double *matrix = mem_alloc(count * targets, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < targets; k++) {
            matrix[i * targets + k] =
                gain * target_of(spec, k)->scale * fit.coefficients[k * fit.width + first + i];
        }
    }
    OnnxValue value = onnx_doubles(graph, matrix, count, targets);
    free(matrix);
    return value;
}

static OnnxValue add_product(OnnxGraph *graph, OnnxValue sum, OnnxValue left, OnnxValue right) {
    return onnx_binary(graph, "Add", onnx_binary(graph, "MatMul", left, right), sum);
}

/* sum + the terms of the columns that follow the linear ones. */
static OnnxValue add_kind_terms(OnnxGraph *graph, const FeatureMap *map, Fit fit,
                                FeatureTensors tensors, OnnxValue sum) {
    const ModelSpec *spec = features_spec(map);
    FeatureColumns columns = features_columns(map);
    size_t first = spec->intercept + features_linear_count(map);
    if (columns.dense) {
        sum = add_product(graph, sum, tensors.dense,
                          slopes(graph, spec, fit, first, columns.dense, 1));
    }
    if (columns.sparse) {
        OnnxValue table = slopes(graph, spec, fit, first + columns.dense, columns.sparse, 1);
        sum = add_product(graph, sum, onnx_filled(graph, columns.value, columns.active),
                          onnx_look_up(graph, table, tensors.active));
    }
    return sum;
}

/* The intercept and the linear terms. */
static OnnxValue linear_terms(OnnxGraph *graph, const FeatureMap *map, Fit fit, OnnxValue scaled) {
    const ModelSpec *spec = features_spec(map);
    double offsets[SPEC_MAX_TARGETS];
    for (size_t k = 0; k < spec_output_count(spec); k++) {
        double intercept = spec->intercept ? fit.coefficients[k * fit.width] : 0;
        offsets[k] = target_of(spec, k)->center + target_of(spec, k)->scale * intercept;
    }
    OnnxValue sum = onnx_doubles(graph, offsets, 0, spec_output_count(spec));
    size_t linear = features_linear_count(map);
    return linear ? add_product(graph, sum, scaled,
                                slopes(graph, spec, fit, spec->intercept, linear,
                                       spec->features.linear_gain))
                  : sum;
}

/* domain_distance(), for a domain over the linear terms. */
static OnnxValue distance_of(OnnxGraph *graph, const Domain *domain, double gain,
                             OnnxValue scaled) {
    size_t joint = domain->joint;
    double *matrix = mem_alloc(domain->count * joint, sizeof(double));
    const double *entry = domain->whitening;
    for (size_t i = 0; i < joint; i++) {
        for (size_t j = 0; j <= i; j++) {
            matrix[j * joint + i] = *entry++;
        }
    }
    OnnxValue terms = onnx_with_number(graph, "Mul", scaled, gain);
    OnnxValue offsets = onnx_with_vector(graph, "Sub", terms, domain->means, domain->count);
    OnnxValue white =
        onnx_binary(graph, "MatMul", offsets, onnx_doubles(graph, matrix, domain->count, joint));
    free(matrix);
    OnnxValue mean = onnx_reduce(graph, "ReduceMean", onnx_binary(graph, "Mul", white, white));
    return onnx_with_number(graph, "Mul", mean, (double)joint);
}

/* fade_limit(), for rows whose `distance` is above 1. */
static OnnxValue limit(OnnxGraph *graph, const ModelSpec *spec, OnnxValue distance, OnnxValue sum) {
    size_t outputs = spec_output_count(spec);
    double lows[SPEC_MAX_TARGETS];
    double highs[SPEC_MAX_TARGETS];
    for (size_t k = 0; k < outputs; k++) {
        const ColumnSpec *target = target_of(spec, k);
        lows[k] = target->center + target->scale * fade_limit(target, -INFINITY);
        highs[k] = target->center + target->scale * fade_limit(target, INFINITY);
    }
    OnnxValue limited = onnx_with_vector(
        graph, "Min", onnx_with_vector(graph, "Max", sum, lows, outputs), highs, outputs);
    return onnx_where(graph, onnx_with_number(graph, "Greater", distance, 1), limited, sum);
}

/* fade_levels(), and the linear fit's share of the blend. */
static OnnxValue fade(OnnxGraph *graph, const Model *model, OnnxValue scaled, OnnxValue full) {
    const ModelSpec *spec = model->spec;
    const Estimate *estimate = model_served(model);
    double shares[SPEC_MAX_TARGETS];
    for (size_t k = 0; k < estimate->target_count; k++) {
        shares[k] = 1 - guess_weights(model, model->personal != NULL, k).linear;
    }
    OnnxValue linear = linear_terms(
        graph, model->features, (Fit){estimate->linear, estimate_linear_width(estimate)}, scaled);
    OnnxValue distance = distance_of(graph, estimate->domain, spec->features.linear_gain, scaled);
    distance = onnx_with_number(graph, "Div", distance, estimate->domain->fade_from);
    distance = onnx_with_number(graph, "Max", distance, 1);
    OnnxValue curved = onnx_with_vector(graph, "Mul", onnx_binary(graph, "Sub", full, linear),
                                        shares, estimate->target_count);
    OnnxValue square = onnx_binary(graph, "Mul", distance, distance);
    return limit(graph, spec, distance,
                 onnx_binary(graph, "Add", linear, onnx_binary(graph, "Div", curved, square)));
}

/* The last reading's share of the blend. */
static OnnxValue add_last_readings(OnnxGraph *graph, const Model *model, OnnxValue scaled,
                                   OnnxValue sum) {
    const ModelSpec *spec = model->spec;
    size_t targets = spec->target_count;
    uint32_t places[SPEC_MAX_TARGETS] = {0};
    double kept[SPEC_MAX_TARGETS];
    double gains[SPEC_MAX_TARGETS];
    double offsets[SPEC_MAX_TARGETS];
    bool has_any = false;
    for (size_t k = 0; k < targets; k++) {
        size_t last = guess_last_input(spec, k);
        double weight =
            last == SIZE_MAX ? 0 : guess_weights(model, model->personal != NULL, k).last;
        kept[k] = 1 - weight;
        gains[k] = offsets[k] = 0;
        if (weight > 0) {
            has_any = true;
            places[k] =
                (uint32_t)spec_dimension(&(ModelSpec){.inputs = spec->inputs, .input_count = last});
            gains[k] = weight * spec->inputs[last].scale;
            offsets[k] = weight * spec->inputs[last].center;
        }
    }
    if (!has_any) {
        return sum;
    }
    OnnxValue readings = onnx_gather(graph, scaled, onnx_indices(graph, places, 0, targets));
    readings = onnx_with_vector(
        graph, "Add", onnx_with_vector(graph, "Mul", readings, gains, targets), offsets, targets);
    return onnx_binary(graph, "Add", onnx_with_vector(graph, "Mul", sum, kept, targets), readings);
}

/* For each target: the weight of the term `constant`, plus the scaled inputs under the weights from
 * `first` on. */
static OnnxValue sum_terms(OnnxGraph *graph, const FeatureMap *map, const Correction *series,
                           size_t constant, size_t first, OnnxValue scaled) {
    size_t targets = features_spec(map)->target_count;
    size_t inputs = terms_input_count(map);
    bool counts = constant != TERM_OFFSET || features_spec(map)->intercept;
    double *weights = mem_alloc((1 + inputs) * targets, sizeof(double));
    for (size_t k = 0; k < targets; k++) {
        weights[k] = counts ? series[k].weights[constant] : 0;
        for (size_t j = 0; j < inputs; j++) {
            weights[(1 + j) * targets + k] = series[k].weights[first + j];
        }
    }
    OnnxValue sum = onnx_doubles(graph, weights, 0, targets);
    if (inputs) {
        sum = add_product(graph, sum, scaled,
                          onnx_doubles(graph, weights + targets, inputs, targets));
    }
    free(weights);
    return sum;
}

/* correction_apply(), on a sum in the targets' units. */
static OnnxValue correct(OnnxGraph *graph, const FeatureMap *map, const Correction *series,
                         OnnxValue scaled, OnnxValue sum) {
    const ModelSpec *spec = features_spec(map);
    double centers[SPEC_MAX_TARGETS];
    double scales[SPEC_MAX_TARGETS];
    for (size_t k = 0; k < spec->target_count; k++) {
        centers[k] = spec->targets[k].center;
        scales[k] = spec->targets[k].scale;
    }
    OnnxValue offset = sum_terms(graph, map, series, TERM_OFFSET, TERM_FIRST_SLOPE, scaled);
    OnnxValue gain =
        sum_terms(graph, map, series, TERM_GAIN, TERM_FIRST_SLOPE + terms_input_count(map), scaled);
    OnnxValue level = onnx_with_vector(graph, "Sub", sum, centers, spec->target_count);
    sum = onnx_binary(graph, "Add", sum, onnx_binary(graph, "Mul", level, gain));
    return onnx_binary(graph, "Add", sum,
                       onnx_with_vector(graph, "Mul", offset, scales, spec->target_count));
}

static OnnxValue levels_of(OnnxGraph *graph, const Model *model, OnnxValue scaled) {
    const FeatureMap *map = model->features;
    const Estimate *estimate = model_served(model);
    Fit fit = {estimate->coefficients, estimate->width};
    OnnxValue sum = linear_terms(graph, map, fit, scaled);
    sum = add_kind_terms(graph, map, fit, features_to_onnx(map, graph, scaled), sum);
    return estimate->linear ? fade(graph, model, scaled, sum) : sum;
}

/* The first of two classes has the level 0. */
static OnnxValue probabilities_of(OnnxGraph *graph, size_t classes, OnnxValue levels) {
    if (classes == 2) {
        levels = onnx_with_vector(graph, "Mul", levels, (const double[]){0, 1}, 2);
    }
    return onnx_unary(graph, "Softmax", levels);
}

static OnnxValue amounts_of(OnnxGraph *graph, const ModelSpec *spec, OnnxValue sum) {
    size_t targets = spec->target_count;
    double lows[SPEC_MAX_TARGETS];
    double highs[SPEC_MAX_TARGETS];
    for (size_t k = 0; k < targets; k++) {
        bool is_angle = column_period(&spec->targets[k]) > 0; /* it stays a sine and a cosine */
        lows[k] = is_angle ? -INFINITY : column_lowest_prediction(&spec->targets[k]);
        highs[k] = is_angle ? INFINITY : spec->targets[k].max;
    }
    sum = transform(graph, spec->targets, targets, true, sum);
    sum = onnx_with_vector(graph, "Max", sum, lows, targets);
    return onnx_with_vector(graph, "Min", sum, highs, targets);
}

void onnx_encode(const Model *model, const Correction *series, Buffer *out) {
    const FeatureMap *map = model->features;
    const ModelSpec *spec = features_spec(map);
    OnnxGraph graph = {0};
    OnnxValue inputs = fill_missing(&graph, spec, onnx_input(&graph, "inputs", spec->input_count));
    OnnxValue scaled = scale_inputs(&graph, spec, inputs);
    OnnxValue sum = levels_of(&graph, model, scaled);
    sum = series ? correct(&graph, map, series, scaled, sum) : sum;
    sum = add_last_readings(&graph, model, scaled, sum);
    size_t classes = spec_class_count(spec);
    OnnxValue predictions =
        classes ? probabilities_of(&graph, classes, sum) : amounts_of(&graph, spec, sum);
    /* Runtimes differ in what Max and Min make of NaN. This term is NaN for a row with a missing
     * input, and otherwise 0. */
    OnnxValue gaps = onnx_reduce(&graph, "ReduceMean", onnx_with_number(&graph, "Mul", inputs, 0));
    onnx_output(&graph, classes ? "probabilities" : "predictions",
                classes ? classes : spec->target_count,
                onnx_binary(&graph, "Add", predictions, gaps));

    cJSON *json = spec_to_json(spec);
    Buffer text = {0};
    json_print(json, false, &text);
    onnx_add_metadata(&graph, "model", buffer_slice(&text));
    buffer_free(&text);
    cJSON_Delete(json);
    onnx_finish(&graph, out);
}
