/* Text of any format, read whole and as a stream, under a plain model and one that uses every
 * kind of memory. The short way through CSV must give what the general way gives. */
#include "proto/base/memory.h"
#include "proto/features/spec_json.h"
#include "proto/rows/reader.h"
#include "proto/rows/splitter.h"

#include <math.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char PLAIN[] = "{\"inputs\": [{\"name\": \"a\", \"max\": 99}, {\"name\": \"b\"}], "
                            "\"targets\": [{\"name\": \"y\"}], \"missing\": [-200, \"x\"]}";
static const char TIMED[] = "{\"inputs\": [{\"name\": \"a\"}], \"targets\": [{\"name\": \"y\"}], "
                            "\"time\": {\"columns\": [\"t\"]}}";
static const char RICH[] =
    "{\"inputs\": [{\"name\": \"a\", \"lag\": 2, \"fill\": 0}, {\"name\": \"m.b\", \"levels\": "
    "[\"N\", \"1\"], \"unseen\": \"zero\"}, {\"name\": \"h\", \"derive\": \"season\"}, "
    "{\"name\": \"a[b=N]\", \"fill\": 0}, {\"name\": \"s\", \"on_change\": true, \"fill\": 0}], "
    "\"targets\": "
    "[{\"name\": \"y\", \"ahead\": 1}], \"time\": {\"columns\": [\"t\"], \"step_seconds\": 1}, "
    "\"join\": {\"max_age_seconds\": 9}}";

/* A long table, with a unit and a prefix, averaged over steps. */
static const char SPELLED[] =
    "{\"inputs\": [{\"name\": \"a\", \"unit\": \"W\"}, {\"name\": \"b\", \"levels\": [\"N\"], "
    "\"fill\": \"N\"}], \"targets\": [{\"name\": \"y\", \"ahead\": 1}], \"prefixes\": [\"y\"], "
    "\"long\": {\"name\": \"n\", \"value\": \"v\"}, "
    "\"time\": {\"columns\": [\"t\"], \"step_seconds\": 60, \"resample\": true, \"zone\": "
    "\"Europe/Berlin\"}}";

static void require(bool condition) {
    if (!condition) {
        abort();
    }
}

static ModelSpec spec_of(const char *text) {
    Error error;
    ModelSpec spec;
    cJSON *json = json_parse(slice_of(text), &error);
    spec_read(json_root(json, "", &error), &spec);
    cJSON_Delete(json);
    require(error.kind == ERROR_NONE);
    return spec;
}

/* Appends all that the read gives, as bytes. */
static void read_piece(const ModelSpec *spec, const ReadOptions *options, const Piece *piece,
                       RowHistory *history, Buffer *outcome) {
    RowReader *reader = reader_new(spec, options);
    Rows rows = {0};
    Error error;
    if (reader_read(reader, piece, 0, history, &rows, &error)) {
        const RowCounts *counts = &rows.counts;
        size_t values = rows.block.count * rows.block.input_count;
        for (size_t i = 0; i < values; i++) {
            require(isfinite(rows.block.inputs[i]));
        }
        require(options->mode == READ_PREDICT
                    ? rows.questions.count == counts->accepted + counts->skipped + counts->rejected
                    : rows.block.count == counts->accepted);
        for (size_t i = 0; i < rows.questions.count && options->keep_count; i++) {
            Slice kept = rows_kept(&rows, i, 0);
            buffer_append(outcome, kept.data, kept.size);
        }
        buffer_append(outcome, rows.block.inputs, values * sizeof(double));
        cJSON *json = row_counts_to_json(counts);
        json_print(json, false, outcome);
        cJSON_Delete(json);
    }
    rows_free(&rows);
    reader_free(reader);
}

static void read_stream(const ModelSpec *spec, const Piece *whole, size_t step, Buffer *outcome) {
    char *keep[] = {"a"};
    ReadOptions options = {.mode = step % 3, .keep = keep, .keep_count = 1};
    Splitter *splitter = splitter_new(&whole->dialect, step % 2 ? spec : NULL);
    RowHistory history = {0};
    SplitResult result = SPLIT_NONE;
    for (size_t at = 0; at < whole->text.size && result != SPLIT_ERROR; at += step) {
        splitter_push(splitter,
                      (Slice){whole->text.data + at, size_min(step, whole->text.size - at)});
        if (at + step >= whole->text.size) {
            splitter_end(splitter);
        }
        Piece piece;
        Error error;
        while ((result = splitter_next(splitter, 8, &piece, &error)) == SPLIT_PIECE) {
            read_piece(spec, &options, &piece, &history, outcome);
        }
    }
    row_history_free(&history);
    splitter_free(splitter);
}

/* The first byte picks how the rest is read. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) {
        return 0;
    }
    Piece piece = {.text = {(const char *)data + 1, size - 1},
                   .dialect.columns = slice_of(data[0] % 16 == 1 ? "a,b,y" : ""),
                   .topic = slice_of(data[0] % 16 == 2 ? "room/m" : "")};
    if (data[0] % 16 == 3) {
        Error error;
        require(
            piece_set_parameter(&piece, "encoding", data[0] & 16 ? "utf-16" : "latin1", &error));
    }
    if (data[0] % 16 >= 12) {
        piece.dialect = (Dialect){.format = FORMAT_CSV + data[0] % 4, .separator = ','};
        piece.first_line = 1;
    }
    ModelSpec plain = spec_of(data[0] & 64 ? TIMED : PLAIN);
    ModelSpec rich = spec_of(RICH);
    Buffer short_way = {0};
    Buffer general_way = {0};
    read_piece(&plain, &(ReadOptions){0}, &piece, NULL, &short_way);
    read_piece(&plain, &(ReadOptions){.leave_out = &(TimeSpan){0}, .leave_out_count = 1}, &piece,
               NULL, &general_way);
    require(slice_equal(buffer_slice(&short_way), buffer_slice(&general_way)));
    read_stream(&rich, &piece, 1 + data[0] / 4 + size / 16, &general_way);
    ModelSpec spelled = spec_of(SPELLED);
    read_stream(&spelled, &piece, 1 + data[0] / 4 + size / 16, &general_way);
    spec_free(&spelled);
    buffer_free(&short_way);
    buffer_free(&general_way);
    spec_free(&plain);
    spec_free(&rich);
    return 0;
}
