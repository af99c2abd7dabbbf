#include "client/common/console.h"
#include "client/common/http.h"
#include "client/common/source.h"
#include "client/model/choice.h"
#include "proto/model/writer.h"

#include <stdio.h>
#include <string.h>

static const Option OPTIONS[] = {
    {"level", 0, "P", "Add prediction intervals of this coverage, such as 0.95"},
    {"keep", 0, "COLS", "Columns to echo before the predictions, such as the time"},
    {"trust", 0, NULL, "Add a column that holds ok, or a word for why the prediction is in doubt"},
    {0},
};

static bool flush(Buffer *text, Error *error) {
    Slice bytes = buffer_slice(text);
    bool written = fwrite(bytes.data, 1, bytes.size, stdout) == bytes.size && fflush(stdout) == 0;
    buffer_truncate(text, 0);
    return written || error_errno(error, "cannot write the predictions");
}

static void open_json(const Model *model, Buffer *text) {
    cJSON *head = predictions_head(model);
    json_print(head, false, text);
    cJSON_Delete(head);
    buffer_truncate(text, text->size - 1); /* reopens the object */
    buffer_append_text(text, ",\"predictions\":[");
}

/* Turns lines of JSON into elements of an array, which has `is_first` until it holds one. */
static void append_elements(Slice lines, bool *is_first, Buffer *text) {
    for (const char *line = lines.data, *end; line < lines.data + lines.size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(lines.data + lines.size - line));
        buffer_append_text(text, *is_first ? "\n" : ",\n");
        buffer_append(text, line, (size_t)(end - line));
        *is_first = false;
    }
}

/* Rows are printed as they are read, so memory stays flat under --json too. */
static bool print_rows(const Model *model, Source *source, const PredictOptions *options,
                       Error *error) {
    bool as_json = options->format == PREDICTIONS_JSON;
    bool is_first = true;
    Buffer text = {0};
    Buffer lines = {0};
    if (as_json) {
        open_json(model, &text);
    } else {
        predictions_write_header(model, options, &text);
    }
    const Rows *rows = NULL;
    bool ok = true;
    while (ok && source_next_rows(source, &rows, error)) {
        ok = predictions_write(model, rows, options, as_json ? &lines : &text, error);
        append_elements(buffer_slice(&lines), &is_first, &text);
        buffer_truncate(&lines, 0);
        ok = ok && flush(&text, error);
    }
    buffer_append_text(&text, as_json ? "\n]}\n" : "");
    ok = error->kind == ERROR_NONE && flush(&text, error);
    buffer_free(&lines);
    buffer_free(&text);
    return ok;
}

static bool print_file(const Model *model, const char *path, const Dialect *dialect,
                       const PredictOptions *options, Error *error) {
    ReadOptions read = {.mode = READ_PREDICT,
                        .keep = options->keep,
                        .keep_count = options->keep_count,
                        .skips_times = true};
    Source *source = source_open(path, dialect, model->spec, &read, error);
    if (!source) {
        return false;
    }
    bool ok = print_rows(model, source, options, error);
    if (ok) {
        source_report(path, source_counts(source));
    }
    source_close(source);
    return ok;
}

static bool run(const Arguments *arguments, Error *error) {
    Dialect dialect;
    Model *model =
        source_dialect(arguments, &dialect, error) ? model_choose(arguments, error) : NULL;
    NameList keep = cli_list(arguments, "keep");
    PredictOptions options = {
        .format = cli_has(arguments, "json") ? PREDICTIONS_JSON : PREDICTIONS_CSV,
        .keep = keep.items,
        .keep_count = keep.count,
        .shows_trust = cli_has(arguments, "trust"),
    };
    bool ok = model && model_level(arguments, model, &options.level, error) &&
              print_file(model, cli_operands(arguments)[0], &dialect, &options, error);
    name_list_free(&keep);
    model_release(model);
    return ok;
}

const Command command_predict = {
    .name = "predict",
    .summary = "Predict the targets of each row",
    .synopsis = "(-c FLEET --agent ID | --model MODEL) FILE [--level P] [--keep COLS] [--trust]",
    .details = "Writes CSV with a header: one line for each input row, and one column for each "
               "target. --level adds TARGET_lower and TARGET_upper, the bounds of a prediction "
               "interval. A kept target is named TARGET_actual. A row that cannot be predicted has "
               "empty cells. An agent is asked for "
               "its model once, and the rows stay on this machine.",
    .example = "meshfit predict --model model.json new.csv --level 0.95 --keep time\n"
               "meshfit predict -c fleet.json --agent a0 new.csv",
    .min_operands = 1,
    .max_operands = 1,
    .options = {MODEL_OPTIONS, REMOTE_OPTIONS, AGENT_OPTIONS, OPTIONS, SOURCE_OPTIONS},
    .run = run,
};
