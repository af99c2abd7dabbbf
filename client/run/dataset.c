#include "client/run/dataset.h"

#include "proto/base/memory.h"
#include "proto/fit/shuffle.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HELD_ONE_IN = 5, BLOCKS = 50 };

typedef struct {
    RowBlock *rows;
    RowBlock *last_readings;
} Destination;

static void append_rows(void *context, const Rows *rows) {
    const Destination *to = context;
    if (rows->block.count) {
        block_append(to->rows, &rows->block);
    }
    if (rows->last_readings.count) {
        block_append(to->last_readings, &rows->last_readings);
    }
}

/* A forecast is judged on what comes after all that it has learned. */
static bool is_held_out(const Plan *plan, size_t row, size_t count) {
    if (plan->options.ahead) {
        return row >= count - count / HELD_ONE_IN;
    }
    bool in_blocks = plan->options.hold_out == HOLD_BLOCKS && count > BLOCKS;
    return (in_blocks ? row * BLOCKS / count : row) % HELD_ONE_IN == HELD_ONE_IN - 1;
}

const char *dataset_hold_out_rule(const Plan *plan) {
    bool has_series = spec_has_series(&plan->spec);
    if (plan->options.ahead) {
        return has_series ? "the last fifth of each series" : "the last fifth of each file";
    }
    if (plan->options.hold_out == HOLD_BLOCKS) {
        return has_series ? "every fifth block of each series" : "every fifth block of each file";
    }
    return "every fifth row";
}

/* Each series gives its own share, however the file orders them. For free(). */
static bool *choose_held_rows(const Plan *plan, const RowBlock *stream) {
    NameIndex names = {0};
    size_t *series = mem_alloc(stream->count, sizeof *series);
    for (size_t i = 0; i < stream->count; i++) {
        series[i] = names_add(&names, slice_of(block_series(stream, i)));
    }
    size_t *counts = mem_alloc(2 * names.count, sizeof *counts);
    size_t *passed = counts + names.count;
    for (size_t i = 0; i < stream->count; i++) {
        counts[series[i]]++;
    }
    bool *held = mem_alloc(stream->count, sizeof *held);
    for (size_t i = 0; i < stream->count; i++) {
        held[i] = is_held_out(plan, passed[series[i]]++, counts[series[i]]);
    }
    free(counts);
    free(series);
    names_free(&names);
    return held;
}

/* Splits rows into those to learn and those to test on. `owners` then holds, for each new test row,
 * how many rows to learn came before it. */
static void hold_rows_out(Dataset *dataset, const Plan *plan, RowBlock *stream,
                          const RowBlock *last_readings) {
    RowBlock kept = block_new(stream->input_count, stream->target_count);
    dataset->owners =
        mem_resize(dataset->owners, dataset->test.count + stream->count, sizeof(size_t));
    bool *is_held = choose_held_rows(plan, stream);
    for (size_t i = 0; i < stream->count; i++) {
        bool held = is_held[i];
        RowBlock row = block_view(stream, i, 1);
        if (held) {
            dataset->owners[dataset->test.count] = kept.count;
        }
        block_append(held ? &dataset->test : &kept, &row);
        if (held && last_readings->count) {
            RowBlock last = block_view(last_readings, i, 1);
            block_append(&dataset->last_readings, &last);
        }
    }
    free(is_held);
    block_free(stream);
    *stream = kept;
}

/* A test row of a file that is cut belongs to the part that holds the row before it. */
static void assign_held_rows(Dataset *dataset, size_t first, size_t stream, size_t agents) {
    size_t rows = dataset->streams[stream].count;
    size_t part = 0;
    for (size_t i = first; i < dataset->test.count; i++) {
        while (rows * (part + 1) / agents < dataset->owners[i]) {
            part++;
        }
        dataset->owners[i] = dataset->stream_count == 1 ? part : stream;
    }
}

/* Replaces one file's rows by a stream for each agent, if they hold a series for each. Series go to
 * the agents in turn, in the order of their first rows. */
static void deal_series(Dataset *dataset, size_t agents, RowBlock **last_readings) {
    RowBlock *file = dataset->streams;
    for (size_t i = 0; file->series && i < file->count; i++) {
        names_add(&dataset->series, slice_of(block_series(file, i)));
    }
    if (agents == 0 || dataset->series.count < size_max(agents, 2)) {
        names_free(&dataset->series);
        return;
    }
    RowBlock *streams = mem_alloc(agents, sizeof *streams);
    RowBlock *lasts = mem_alloc(agents, sizeof *lasts);
    for (size_t i = 0; i < agents; i++) {
        streams[i] = block_new(file->input_count, file->target_count);
        lasts[i] = block_new(0, file->target_count);
    }
    for (size_t i = 0; i < file->count; i++) {
        size_t agent = names_add(&dataset->series, slice_of(block_series(file, i))) % agents;
        RowBlock row = block_view(file, i, 1);
        RowBlock last = block_view(*last_readings, i, (*last_readings)->count > 0);
        block_append(&streams[agent], &row);
        block_append(&lasts[agent], &last);
    }
    block_free(file);
    free(file);
    block_free(*last_readings);
    free(*last_readings);
    dataset->streams = streams;
    dataset->stream_count = agents;
    *last_readings = lasts;
}

static bool deal_out(Dataset *dataset, size_t agents, Error *error) {
    if (dataset->rows < agents) {
        return error_set(error, ERROR_INVALID,
                         "%" PRIu64 " rows to learn are too few for %zu agents; lower --agents",
                         dataset->rows, agents);
    }
    dataset->parts = mem_alloc(agents, sizeof *dataset->parts);
    dataset->part_count = agents;
    for (size_t i = 0; i < agents; i++) {
        bool is_cut = dataset->stream_count == 1;
        const RowBlock *stream = &dataset->streams[is_cut ? 0 : i];
        size_t first = is_cut ? stream->count * i / agents : 0;
        size_t end = is_cut ? stream->count * (i + 1) / agents : stream->count;
        dataset->parts[i] = block_view(stream, first, end - first);
    }
    return true;
}

bool dataset_load(Dataset *dataset, Plan *plan, bool hold_out, Error *error) {
    size_t inputs = plan->spec.input_count;
    size_t targets = plan->spec.target_count;
    dataset->test = block_new(inputs, targets);
    dataset->last_readings = block_new(0, targets);
    dataset->stream_count = plan->files.count;
    dataset->streams = mem_alloc(dataset->stream_count, sizeof *dataset->streams);
    RowBlock *last_readings = mem_alloc(dataset->stream_count, sizeof *last_readings);
    bool ok = true;
    for (size_t i = 0; ok && i < dataset->stream_count; i++) {
        dataset->streams[i] = block_new(inputs, targets);
        last_readings[i] = block_new(0, targets);
        Destination to = {&dataset->streams[i], &last_readings[i]};
        ok = plan_read(plan, &plan->files.items[i], &plan->counts, append_rows, &to, error);
    }
    if (ok && dataset->stream_count == 1) {
        deal_series(dataset, plan->agent_count, &last_readings);
    }
    for (size_t i = 0; i < dataset->stream_count; i++) {
        size_t first = dataset->test.count;
        if (ok && hold_out) {
            hold_rows_out(dataset, plan, &dataset->streams[i], &last_readings[i]);
            assign_held_rows(dataset, first, i, plan->agent_count);
        }
        dataset->rows += dataset->streams[i].count;
        block_free(&last_readings[i]);
    }
    free(last_readings);
    if (ok && hold_out && dataset->test.count == 0) {
        return error_set(error, ERROR_INVALID,
                         "no %s has the %d complete rows needed to hold one out; give --test FILE",
                         spec_has_series(&plan->spec) ? "series" : "file", HELD_ONE_IN);
    }
    return ok && deal_out(dataset, plan->agent_count, error);
}

bool dataset_add_test(Dataset *dataset, Plan *plan, const char *name, size_t owner, Error *error) {
    size_t first = dataset->test.count;
    Inputs files = {0};
    RowCounts counts = {0};
    Destination to = {&dataset->test, &dataset->last_readings};
    bool ok = input_files_open(&name, 1, &files, error) &&
              plan_read(plan, &files.items[0], &counts, append_rows, &to, error) &&
              (counts.accepted > 0 ||
               error_set(error, ERROR_INVALID, "%s: it has no complete row to score", name));
    dataset->owners = mem_resize(dataset->owners, dataset->test.count, sizeof(size_t));
    for (size_t i = first; i < dataset->test.count; i++) {
        size_t series =
            names_find(&dataset->series, slice_of(block_series(&dataset->test, i)), NULL);
        dataset->owners[i] = series == NAME_NONE ? owner : series % dataset->part_count;
    }
    row_counts_free(&counts);
    inputs_free(&files);
    return ok;
}

Sample dataset_sample(const Dataset *dataset) {
    Sample sample =
        sample_new(dataset->test.input_count, dataset->test.target_count, dataset->stream_count);
    for (size_t i = 0; i < dataset->stream_count; i++) {
        sample_add(&sample, i, &dataset->streams[i]);
    }
    return sample;
}

void dataset_shuffle(Dataset *dataset) {
    for (size_t i = 0; i < dataset->part_count; i++) {
        shuffle_rows(&dataset->parts[i], i);
    }
}

void dataset_free(Dataset *dataset) {
    for (size_t i = 0; i < dataset->stream_count; i++) {
        block_free(&dataset->streams[i]);
    }
    free(dataset->streams);
    free(dataset->parts);
    free(dataset->owners);
    names_free(&dataset->series);
    block_free(&dataset->test);
    block_free(&dataset->last_readings);
}
