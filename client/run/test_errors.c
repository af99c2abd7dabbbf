#include "client/run/test_errors.h"

#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/fit/loss.h"
#include "proto/model/class_score.h"

#include <math.h>
#include <stdlib.h>

/* Few enough that their features stay in cache from one model to the next. */
enum { CHUNK_ROWS = 64 };

typedef struct {
    RowBlock rows;
    const size_t *owners;
    double *design;
} Chunk;

void test_errors_finish(double *list, const ModelSpec *spec, double rows) {
    size_t targets = spec->target_count;
    double total = 0;
    for (size_t k = 0; k < targets; k++) {
        total += list[k];
        list[k] = loss_of(spec)->score(list[k] / rows);
    }
    list[targets] = loss_of(spec)->score(total / (rows * (double)targets));
}

static bool is_own(const Chunk *chunk, size_t row, size_t agent) {
    return chunk->owners[row] == agent || chunk->owners[row] == OWNER_ALL;
}

static bool has_own(const Chunk *chunk, size_t agent) {
    size_t row = 0;
    while (row < chunk->rows.count && !is_own(chunk, row, agent)) {
        row++;
    }
    return row < chunk->rows.count;
}

/* Until it is finished, a list's last place counts its rows. */
static void add_row(double *list, const RowBlock *rows, const Predictions *predictions,
                    const ModelSpec *spec, size_t row) {
    size_t classes = spec_class_count(spec);
    size_t targets = rows->target_count;
    for (size_t k = 0; k < targets; k++) {
        double miss = column_difference(&spec->targets[k], predictions->values[row * targets + k],
                                        rows->targets[row * targets + k]);
        list[k] +=
            classes ? class_log_loss(predictions->probabilities + row * classes, rows->targets[row])
                    : miss * miss;
    }
    list[targets]++;
}

static void add_chunk(const Chunk *chunk, const Model *model, size_t agent,
                      const ErrorLists *lists) {
    size_t at = agent * (chunk->rows.target_count + 1);
    Predictions predictions;
    Error unused; /* only a level can be refused */
    model_answer(model, &chunk->rows, &(ModelQuery){.design = chunk->design}, &predictions,
                 &unused);
    for (size_t row = 0; row < chunk->rows.count; row++) {
        if (lists->all) {
            add_row(lists->all + at, &chunk->rows, &predictions, model->spec, row);
        }
        if (lists->own && is_own(chunk, row, agent)) {
            add_row(lists->own + at, &chunk->rows, &predictions, model->spec, row);
            add_row(lists->all_own, &chunk->rows, &predictions, model->spec, row);
        }
    }
    predictions_free(&predictions);
}

static void finish_lists(double *lists, size_t count, const ModelSpec *spec) {
    size_t targets = spec->target_count;
    for (size_t i = 0; lists && i < count; i++) {
        double *list = lists + i * (targets + 1);
        test_errors_finish(list, spec, list[targets]);
    }
}

void test_errors_measure(Model *const *models, size_t count, const Dataset *dataset,
                         const ErrorLists *lists) {
    const RowBlock *test = &dataset->test;
    const FeatureMap *map = models[0]->features;
    Chunk chunk = {.design = mem_alloc(CHUNK_ROWS * features_width(map), sizeof(double))};
    for (size_t first = 0; first < test->count; first += CHUNK_ROWS) {
        chunk.rows = block_view(test, first, size_min(CHUNK_ROWS, test->count - first));
        chunk.owners = dataset->owners + first;
        features_map(map, &chunk.rows, chunk.design);
        for (size_t i = 0; i < count; i++) {
            if (lists->all || has_own(&chunk, i)) {
                add_chunk(&chunk, models[i], i, lists);
            }
        }
    }
    free(chunk.design);
    finish_lists(lists->all, count, models[0]->spec);
    finish_lists(lists->own, count, models[0]->spec);
    finish_lists(lists->all_own, 1, models[0]->spec);
}
