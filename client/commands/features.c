#include "proto/features/features.h"
#include "client/common/console.h"
#include "client/common/http.h"
#include "client/common/source.h"
#include "proto/base/memory.h"
#include "proto/features/feature_json.h"
#include "proto/rows/formats/csv_write.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const Option OPTIONS[] = {
    {"targets", 0, NULL, "add the scaled targets as the last columns"},
    {"all", 0, NULL, "a line for every row, as predict writes; targets need not be there"},
    {"weights", 0, NULL, "print the random weights as JSON, and read no file"},
    {0},
};

typedef struct {
    const FeatureMap *map;
    size_t target_count; /* that are written */
    bool is_json;
    bool has_started;
    uint64_t rows;
    double *design;
    double *targets;
    Buffer text;
} Writer;

static void write_header(Writer *writer) {
    size_t width = features_width(writer->map);
    cJSON *names = cJSON_CreateArray();
    for (size_t i = 0; i < width + writer->target_count; i++) {
        Buffer name = {0};
        if (i < width) {
            features_name(writer->map, i, &name);
        } else {
            buffer_append_text(&name, features_spec(writer->map)->targets[i - width].name);
        }
        if (writer->is_json) {
            cJSON_AddItemToArray(names, cJSON_CreateString(buffer_slice(&name).data));
        } else {
            buffer_append_text(&writer->text, i ? "," : "");
            csv_write_text(&writer->text, buffer_slice(&name));
        }
        buffer_free(&name);
    }
    if (writer->is_json) {
        buffer_append_text(&writer->text, "{\"columns\":");
        json_print(names, false, &writer->text);
    }
    buffer_append_text(&writer->text, writer->is_json ? ",\"rows\":[" : "\n");
    cJSON_Delete(names);
    writer->has_started = true;
}

static void write_row(Writer *writer, const double *design, const double *targets, bool is_usable) {
    size_t width = features_width(writer->map);
    if (writer->is_json) {
        buffer_append_text(&writer->text, writer->rows ? ",\n[" : "\n[");
    }
    for (size_t i = 0; i < width + writer->target_count; i++) {
        double value = i < width ? design[i] : targets[i - width];
        buffer_append_text(&writer->text, i ? "," : "");
        if (is_usable && isfinite(value)) {
            buffer_printf(&writer->text, "%.17g", value);
        } else if (writer->is_json) {
            buffer_append_text(&writer->text, "null");
        }
    }
    buffer_append_text(&writer->text, writer->is_json ? "]" : "\n");
    writer->rows++;
}

static bool flush(Writer *writer, Error *error) {
    Slice text = buffer_slice(&writer->text);
    bool ok = fwrite(text.data, 1, text.size, stdout) == text.size;
    buffer_truncate(&writer->text, 0);
    return ok || error_errno(error, "cannot write the result");
}

static bool write_block(Writer *writer, const RowBlock *block, Error *error) {
    for (size_t first = 0; first < block->count; first += FEATURE_CHUNK_ROWS) {
        if (!writer->has_started) {
            write_header(writer);
        }
        RowBlock rows =
            block_view(block, first, size_min(FEATURE_CHUNK_ROWS, block->count - first));
        features_map(writer->map, &rows, writer->design);
        features_scale_targets(writer->map, &rows, writer->targets);
        for (size_t row = 0; row < rows.count; row++) {
            write_row(writer, writer->design + row * features_width(writer->map),
                      writer->targets + row * rows.target_count,
                      !isnan(rows.inputs[row * rows.input_count]));
        }
        if (!flush(writer, error)) {
            return false;
        }
    }
    return true;
}

static bool write_file(Writer *writer, const char *path, const Dialect *dialect, ReadMode mode,
                       Error *error) {
    ReadOptions options = {.mode = mode};
    Source *source = source_open(path, dialect, features_spec(writer->map), &options, error);
    if (!source) {
        return false;
    }
    const Rows *rows = NULL;
    bool ok = true;
    while (ok && source_next_rows(source, &rows, error)) {
        ok = write_block(writer, mode == READ_LEARN ? &rows->block : &rows->questions, error);
    }
    ok = ok && error->kind == ERROR_NONE;
    if (ok) {
        source_report(path, source_counts(source));
    }
    source_close(source);
    return ok;
}

static bool write_design(const Arguments *arguments, const FeatureMap *map, Error *error) {
    Dialect dialect;
    if (!source_dialect(arguments, &dialect, error)) {
        return false;
    }
    size_t targets = features_spec(map)->target_count;
    Writer writer = {
        .map = map,
        .target_count = cli_has(arguments, "targets") ? targets : 0,
        .is_json = cli_has(arguments, "json"),
        .design = mem_alloc(FEATURE_CHUNK_ROWS * features_width(map), sizeof(double)),
        .targets = mem_alloc(FEATURE_CHUNK_ROWS * targets, sizeof(double)),
    };
    const char *path = cli_operands(arguments)[0];
    ReadMode mode = cli_has(arguments, "all") ? READ_PREDICT : READ_LEARN;
    bool ok = write_file(&writer, path, &dialect, mode, error);
    /* A file of inputs alone has no row to learn, but still has features. */
    if (!ok && mode == READ_LEARN && !writer.has_started && !writer.target_count &&
        access(path, R_OK) == 0 && error->kind != ERROR_SYSTEM) {
        console_note("%s; going on as with --all", error->message);
        ok = write_file(&writer, path, &dialect, READ_PREDICT, error);
    }
    if (ok && !writer.has_started) {
        write_header(&writer);
    }
    buffer_append_text(&writer.text, writer.is_json ? "]}\n" : "");
    ok = ok && flush(&writer, error);
    free(writer.design);
    free(writer.targets);
    buffer_free(&writer.text);
    return ok;
}

static bool run(const Arguments *arguments, Error *error) {
    bool wants_weights = cli_has(arguments, "weights");
    if (wants_weights == (cli_operand_count(arguments) == 1)) {
        return error_set(error, ERROR_USAGE, "give either FILE or --weights");
    }
    Fleet *fleet = cli_fleet(arguments, error);
    if (!fleet) {
        return false;
    }
    FeatureMap *map = features_new(&fleet->recipe->model, error);
    bool ok = map && (wants_weights || write_design(arguments, map, error));
    if (ok && wants_weights) {
        cJSON *result = cJSON_CreateObject();
        cJSON_AddItemToObject(result, "features",
                              feature_spec_to_json(&fleet->recipe->model.features));
        features_add_weights(map, result);
        console_json(result);
        cJSON_Delete(result);
    }
    features_release(map);
    fleet_free(fleet);
    return ok;
}

const Command command_features = {
    .name = "features",
    .summary = "Write the design matrix, so that any tool can check a fit",
    .synopsis = "-c FLEET (FILE [--targets] [--all] | --weights)",
    .details = "Writes CSV with 17 digits: the intercept, the linear terms, the random "
               "features h1, h2, ..., then any trees' leaves. It has a line for each row that a "
               "fit would learn. With "
               "--all it has one for every row, with empty cells where an input is missing.",
    .example = "meshfit features -c fleet.json rows.csv --targets > design.csv\n"
               "meshfit features -c fleet.json --weights > weights.json",
    .max_operands = 1,
    .options = {FLEET_OPTIONS, NAME_OPTIONS, OPTIONS, SOURCE_OPTIONS},
    .run = run,
};
