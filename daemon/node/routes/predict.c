#include "daemon/node/routes/routes.h"

#include "daemon/node/ingest/parts.h"
#include "proto/base/memory.h"

#include <stdlib.h>

enum {
    /* A body up to this size is answered on the loop, so that it never queues behind learning. */
    MAX_INLINE_BYTES = 4096,
    MAX_RUNNING = 64,
};

typedef struct {
    Node *node;
    HttpRequest *request;
    RowOptions options;
    Parts parts;
    Model *model;
    RowReader *reader;  /* borrowed, or NULL to make one */
    RowHistory history; /* a copy: asking leaves the stream as it is */
    size_t row_count;
    bool is_answered;
    Buffer answer;
    Error error;
} Question;

static void finish_answer(Question *question, const RowCounts *all) {
    cJSON *head = predictions_head(question->model);
    if (all->error_count || all->column_count) {
        cJSON *counts = row_counts_to_json(all);
        cJSON_AddItemToObject(head, "errors", cJSON_DetachItemFromObject(counts, "errors"));
        cJSON_AddItemToObject(head, "columns", cJSON_DetachItemFromObject(counts, "columns"));
        cJSON_Delete(counts);
    }
    Buffer text = {0};
    json_print(head, false, &text);
    predictions_make_answer(buffer_slice(&text), &question->answer);
    buffer_append_text(&question->answer, "\n");
    buffer_free(&text);
    cJSON_Delete(head);
}

static bool predict_parts(Question *question, RowReader *reader, RowCounts *counts, Error *error) {
    double now_s = question->options.predict.now_s = clock_now().wall_s;
    Rows rows = {0};
    Piece piece;
    SplitResult result;
    while ((result = parts_next(&question->parts, &piece, error)) == SPLIT_PIECE &&
           reader_read(reader, &piece, now_s, &question->history, &rows, error) &&
           predictions_write(question->model, &rows, &question->options.predict, &question->answer,
                             error)) {
        question->row_count += rows.questions.count;
        row_counts_add(counts, &rows.counts);
    }
    rows_free(&rows);
    return result == SPLIT_NONE &&
           (question->options.piece.first_line > 0 || row_counts_check_columns(counts, error));
}

static void compute(void *context) {
    Question *question = context;
    const PredictOptions *predict = &question->options.predict;
    ReadOptions options = {
        .mode = READ_PREDICT, .keep = predict->keep, .keep_count = predict->keep_count};
    RowReader *own = question->reader ? NULL : reader_new(question->model->spec, &options);
    RowCounts counts = {0};
    question->is_answered =
        predict_parts(question, own ? own : question->reader, &counts, &question->error);
    if (question->is_answered) {
        finish_answer(question, &counts);
    }
    row_counts_free(&counts);
    reader_free(own);
}

static void finish(void *context) {
    Question *question = context;
    if (question->is_answered) {
        http_answer_buffer(question->request, 200, "application/json", &question->answer);
    } else {
        http_answer_error(question->request, &question->error);
    }
    question->node->predicted_rows += question->row_count;
    question->node->running_predictions--;
    guard_view_release(question->options.predict.guard);
    parts_free(&question->parts);
    buffer_free(&question->answer);
    row_options_free(&question->options);
    model_release(question->model);
    row_history_free(&question->history);
    free(question);
}

static RowReader *kept_reader(Node *node, const Model *model) {
    if (node->question_features != model->features) {
        reader_free(node->question_reader);
        features_release(node->question_features);
        node->question_features = features_retain(model->features);
        node->question_reader = reader_new(model->spec, &(ReadOptions){.mode = READ_PREDICT});
    }
    return node->question_reader;
}

static void start(void *context, const Error *failure) {
    Question *question = context;
    Node *node = question->node;
    RowOptions *options = &question->options;
    /* A large question was counted meanwhile, and the model may have changed or gone. */
    const Learner *learner =
        failure ? NULL : agent_serving(node->agent, options->model, &question->error);
    if (!learner) {
        question->error = failure ? *failure : question->error;
        finish(question);
        return;
    }
    if (learner_map(learner) == question->model->features) {
        options->predict.guard = guard_view_retain(learner_guard(learner));
    }
    question->history = row_history_resume(question->model->spec, &learner_memory(learner)->streams,
                                           slice_of(options->stream ? options->stream : ""));
    if (options->piece.text.size <= MAX_INLINE_BYTES) {
        question->reader = options->predict.keep_count ? NULL : kept_reader(node, question->model);
        compute(question);
        finish(question);
    } else if (node->running_predictions > MAX_RUNNING || ingest_is_closed(node->ingest)) {
        error_format(&question->error, ERROR_UNAVAILABLE, "the agent is too busy to predict");
        finish(question);
    } else {
        row_history_detach(&question->history);
        loop_work(node->loop, compute, finish, question);
    }
}

void route_predict(void *context, HttpRequest *request) {
    Node *node = context;
    Question *question = mem_alloc(1, sizeof *question);
    question->node = node;
    question->request = request;
    node->running_predictions++;
    give_way_ask(&node->give_way);
    const RowOptions *options = &question->options;
    const Learner *learner = route_read_options(request, &question->options, &question->error)
                                 ? agent_serving(node->agent, options->model, &question->error)
                                 : NULL;
    question->model = learner ? learner_model(learner) : NULL;
    if (!learner || !model_check_level(question->model, options->predict.level, &question->error)) {
        finish(question);
        return;
    }
    question->parts = (Parts){node,
                              request,
                              &options->piece,
                              question->model->spec,
                              &options->predict,
                              start,
                              .context = question};
    parts_prepare(&question->parts);
}
