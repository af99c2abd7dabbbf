#include "daemon/node/prediction.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One member of every prediction. */
typedef struct {
    Buffer key;           /* as JSON, with the colon and what comes before it */
    const double *values; /* NULL for an echoed column */
    size_t index;         /* of its target or its echoed column */
} Field;

typedef struct {
    Field *fields;
    size_t count;
} Layout;

static void add_field(Layout *layout, const char *name, const char *suffix, const double *values,
                      size_t index) {
    Field *field = &layout->fields[layout->count];
    *field = (Field){.values = values, .index = index};
    buffer_append_text(&field->key, layout->count++ ? "," : "{");
    char *key = mem_printf("%s%s", name, suffix);
    json_print_text(slice_of(key), &field->key);
    free(key);
    buffer_append_text(&field->key, ":");
}

static bool is_predicted(const ModelSpec *spec, bool has_bounds, const char *name) {
    for (size_t i = 0; i < spec->target_count; i++) {
        size_t length = strlen(spec->targets[i].name);
        if (strncmp(spec->targets[i].name, name, length) != 0) {
            continue;
        }
        const char *suffix = name + length;
        if (!*suffix ||
            (has_bounds && (strcmp(suffix, "_lower") == 0 || strcmp(suffix, "_upper") == 0))) {
            return true;
        }
    }
    return false;
}

static Layout layout_new(const ModelSpec *spec, const PredictOptions *options,
                         const Predictions *predictions) {
    Layout layout = {mem_alloc(options->keep_count + 3 * spec->target_count, sizeof(Field)), 0};
    for (size_t i = 0; i < options->keep_count; i++) {
        const char *name = options->keep[i];
        bool is_taken = is_predicted(spec, predictions->lower != NULL, name);
        add_field(&layout, name, is_taken ? "_actual" : "", NULL, i);
    }
    for (size_t i = 0; i < spec->target_count; i++) {
        add_field(&layout, spec->targets[i].name, "", predictions->values, i);
        if (predictions->lower) {
            add_field(&layout, spec->targets[i].name, "_lower", predictions->lower, i);
            add_field(&layout, spec->targets[i].name, "_upper", predictions->upper, i);
        }
    }
    return layout;
}

static void write_row(const Layout *layout, const Rows *rows, size_t row, size_t target_count,
                      Buffer *out) {
    for (const Field *field = layout->fields; field < layout->fields + layout->count; field++) {
        buffer_append(out, field->key.data, field->key.size);
        if (field->values) {
            char text[NUMBER_TEXT_SIZE];
            double value = field->values[row * target_count + field->index];
            buffer_append_text(out, isfinite(value) ? number_text(value, text) : "null");
        } else {
            json_print_text(rows_kept(rows, row, field->index), out);
        }
    }
    buffer_append_text(out, "}\n");
}

bool prediction_write_lines(const Estimate *estimate, const FeatureMap *map, const Rows *rows,
                            const PredictOptions *options, Buffer *out, Error *error) {
    Predictions predictions;
    if (rows->questions.count == 0) {
        return true;
    }
    if (!estimate_predict(estimate, map, &rows->questions, options->level, &predictions, error)) {
        return false;
    }
    const ModelSpec *spec = features_spec(map);
    Layout layout = layout_new(spec, options, &predictions);
    for (size_t row = 0; row < rows->questions.count; row++) {
        if (isnan(predictions.values[row * spec->target_count])) {
            buffer_append_text(out, "null\n");
        } else {
            write_row(&layout, rows, row, spec->target_count, out);
        }
    }
    for (size_t i = 0; i < layout.count; i++) {
        buffer_free(&layout.fields[i].key);
    }
    free(layout.fields);
    predictions_free(&predictions);
    return true;
}

void prediction_write_answer(Slice object, Slice lines, Buffer *out) {
    buffer_append(out, object.data, object.size - 1);
    buffer_append_text(out, ",\"predictions\":[");
    char *array = buffer_extend(out, lines.size ? lines.size - 1 : 0);
    for (size_t i = 0; i + 1 < lines.size; i++) {
        array[i] = (char)(lines.data[i] == '\n' ? ',' : lines.data[i]);
    }
    buffer_append_text(out, "]}");
}
