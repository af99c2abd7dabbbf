/* The routes that take rows to learn. */
#include "daemon/node/routes/routes.h"

#include "daemon/node/ingest/parts.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_KEY_BYTES = 255 };

typedef struct {
    HttpRequest *request;
    FeatureMap *map; /* that `parts` borrows from */
    RowOptions options;
    Submission submission; /* of the whole body */
    Parts parts;
    Buffer predictions;

    /* Of a body that is cut. */
    size_t submitted;
    Piece piece;
    Buffer part_key;
    RowCounts counts;
} Upload;

static const char *look_up_query(const void *request, const char *name) {
    return http_query(request, name);
}

bool route_read_options(const HttpRequest *request, RowOptions *options, Error *error) {
    bool read = row_options_read(look_up_query, request, options, error);
    options->piece.text = http_body(request);
    return read;
}

/* `counts` are JSON. */
static void answer_upload(Upload *upload, const Error *failure, Slice counts) {
    Buffer *answer = &upload->predictions;
    if (failure) {
        http_answer_error(upload->request, failure);
    } else if (http_route(upload->request)->is_influx) {
        http_answer(upload->request, 204, NULL, slice_of(""));
    } else {
        if (upload->submission.predicts) {
            predictions_make_answer(counts, answer);
        } else {
            buffer_append(answer, counts.data, counts.size);
        }
        buffer_append_text(answer, "\n");
        http_answer_buffer(upload->request, 200, "application/json", answer);
    }
    buffer_free(answer);
    buffer_free(&upload->part_key);
    row_counts_free(&upload->counts);
    parts_free(&upload->parts);
    row_options_free(&upload->options);
    features_release(upload->map);
    free(upload);
}

static void on_whole_taken(void *context, const IngestResult *result) {
    Upload *upload = context;
    buffer_append(&upload->predictions, result->predictions.data, result->predictions.size);
    answer_upload(upload, result->failure, result->answer);
}

static void fail_part(Upload *upload, const Error *cause) {
    Error error = *cause;
    if (upload->counts.accepted) {
        error_format_prefix(&error, "after %" PRIu64 " rows were accepted",
                            upload->counts.accepted);
    }
    answer_upload(upload, &error, slice_of(""));
}

/* What ingest checks of a whole body, it cannot check of a part. */
static void answer_parts(Upload *upload) {
    const Submission *whole = &upload->submission;
    Error error;
    bool ok = whole->is_partial || (row_counts_check(&upload->counts, &error) &&
                                    (whole->allow_absent || upload->predictions.size ||
                                     row_counts_check_columns(&upload->counts, &error)));
    Buffer counts = {0};
    cJSON *json = row_counts_to_json(&upload->counts);
    json_print(json, false, &counts);
    answer_upload(upload, ok ? NULL : &error, buffer_slice(&counts));
    cJSON_Delete(json);
    buffer_free(&counts);
}

static void submit_part(Upload *upload);

/* The stored answer also stands for a part that an earlier try had delivered. */
static void on_part_taken(void *context, const IngestResult *result) {
    Upload *upload = context;
    if (result->failure) {
        fail_part(upload, result->failure);
        return;
    }
    Error ignored;
    cJSON *counts = json_parse(result->answer, &ignored);
    row_counts_add_json(&upload->counts, counts);
    cJSON_Delete(counts);
    buffer_append(&upload->predictions, result->predictions.data, result->predictions.size);
    submit_part(upload);
}

/* Each part has a key of its own, so a request that is sent again goes on where it broke off. */
static void submit_part(Upload *upload) {
    Error error;
    Submission part = upload->submission;
    size_t index = upload->submitted++;
    SplitResult result = parts_next(&upload->parts, &upload->piece, &error);
    if (result == SPLIT_ERROR) {
        fail_part(upload, &error);
        return;
    }
    part.piece_count = result == SPLIT_PIECE;
    part.ends_stream = part.ends_stream && index == upload->parts.count;
    if (!part.piece_count && !part.ends_stream) {
        answer_parts(upload);
        return;
    }
    if (part.key.size && index > 0) {
        buffer_truncate(&upload->part_key, 0);
        buffer_printf(&upload->part_key, "%zu\n%s", index, part.key.data);
        part.key = buffer_slice(&upload->part_key);
    }
    part.pieces = &upload->piece;
    part.is_partial = true;
    part.follows_part = index > 0;
    part.done = on_part_taken;
    ingest_submit(upload->parts.node->ingest, &part);
}

static void start(void *context, const Error *failure) {
    Upload *upload = context;
    if (failure) {
        answer_upload(upload, failure, slice_of(""));
    } else if (upload->parts.is_cut) {
        upload->submission.whole_hash = wire_hash(upload->options.piece.text);
        submit_part(upload);
    } else {
        ingest_submit(upload->parts.node->ingest, &upload->submission);
    }
}

static bool read_key(const HttpRequest *request, Slice *key, Error *error) {
    const char *value = http_header(request, "Idempotency-Key");
    *key = slice_of(value ? value : "");
    return key->size <= MAX_KEY_BYTES ||
           error_set(error, ERROR_USAGE, "Idempotency-Key is longer than %d bytes", MAX_KEY_BYTES);
}

void route_rows(void *context, HttpRequest *request) {
    Node *node = context;
    bool is_influx = http_route(request)->is_influx;
    Upload *upload = mem_alloc(1, sizeof *upload);
    upload->request = request;
    upload->map = features_retain(ingest_widest_map(node->ingest));
    RowOptions *options = &upload->options;
    Slice key;
    Error error;
    if (!route_read_options(request, options, &error) || !read_key(request, &key, &error)) {
        answer_upload(upload, &error, slice_of(""));
        return;
    }
    if (is_influx) {
        options->piece.dialect.format = FORMAT_LINE;
    }
    bool is_bare = options->piece.text.size == 0 && (options->ends_stream || is_influx);
    upload->submission = (Submission){
        .pieces = &options->piece,
        .piece_count = is_bare ? 0 : 1,
        .stream = slice_of(options->stream ? options->stream : "http"),
        .model = options->model,
        .key = key,
        .ends_stream = options->ends_stream,
        .allow_absent = is_influx,
        .is_partial = options->piece.first_line > 0,
        .predicts = options->predicts && !is_influx,
        .predict = options->predict,
        .done = on_whole_taken,
        .context = upload,
    };
    upload->parts = (Parts){node,
                            request,
                            &options->piece,
                            features_spec(upload->map),
                            upload->submission.predicts ? &options->predict : NULL,
                            start,
                            .context = upload};
    parts_prepare(&upload->parts);
}
