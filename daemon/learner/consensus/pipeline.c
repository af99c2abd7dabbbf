#include "daemon/learner/consensus/pipeline.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK_ROWS = FEATURE_CHUNK_ROWS, MAX_JOBS = 2, CHUNKS_AHEAD = 4 };

struct Chunk {
    Job job;
    Pipeline *pipeline;
    const FeatureMap *map;
    Chunk *next;
    RowBlock rows;
    size_t consumed;
    bool is_mapped;
    double *design;
    double *targets;
};

static void chunk_free(Chunk *chunk) {
    block_free(&chunk->rows);
    free(chunk->design);
    free(chunk->targets);
    free(chunk);
}

void pipeline_free(Pipeline *pipeline) {
    for (Chunk *chunk = pipeline->first, *next; chunk; chunk = next) {
        next = chunk->next;
        chunk_free(chunk);
    }
    block_free(&pipeline->waiting);
    free(pipeline->marks);
    buffer_free(&pipeline->gathered);
}

static size_t waiting_rows(const Pipeline *pipeline) {
    return pipeline->waiting.count - pipeline->waiting_first;
}

/* Small records are joined into a chunk. The end of a large one is a chunk of its own, so that the
 * next need not be copied. */
bool pipeline_wants_record(const Pipeline *pipeline) {
    return waiting_rows(pipeline) == 0 ||
           (pipeline->waiting_first == 0 && waiting_rows(pipeline) < CHUNK_ROWS);
}

static void pass_marks(Pipeline *pipeline, Learner *learner) {
    size_t passed = 0;
    for (; passed < pipeline->mark_count && pipeline->marks[passed].row <= learner->rows_learned;
         passed++) {
        learner->last_learned = pipeline->marks[passed].sequence;
        pipeline->covered_rows = pipeline->marks[passed].row;
    }
    if (passed) {
        pipeline->mark_count -= passed;
        memmove(pipeline->marks, pipeline->marks + passed, pipeline->mark_count * sizeof(Mark));
        core_note_change(learner->core);
    }
}

static void add_mark(Pipeline *pipeline, const ParsedRecord *record) {
    Mark mark = {record->sequence, pipeline->delivered_rows, record->ends_stream};
    if (pipeline->mark_count && record->rows.count == 0) {
        mark.ends_stream |= pipeline->marks[--pipeline->mark_count].ends_stream;
    }
    pipeline->marks = mem_reserve(pipeline->marks, &pipeline->mark_capacity,
                                  pipeline->mark_count + 1, sizeof mark);
    pipeline->marks[pipeline->mark_count++] = mark;
}

void pipeline_take_record(Pipeline *pipeline, Learner *learner, ParsedRecord *record) {
    RowBlock *rows = &record->rows;
    /* A snapshot may have been taken in the middle of this record. */
    size_t learned = learner->rows_learned > pipeline->delivered_rows
                         ? size_min(learner->rows_learned - pipeline->delivered_rows, rows->count)
                         : 0;
    pipeline->delivered_rows += rows->count;
    add_mark(pipeline, record);
    if (waiting_rows(pipeline) == 0) {
        block_free(&pipeline->waiting);
        pipeline->waiting = *rows;
        pipeline->waiting_first = learned;
    } else {
        block_append(&pipeline->waiting, rows);
        block_free(rows);
    }
    pass_marks(pipeline, learner);
}

static void map_chunk(Job *job) {
    Chunk *chunk = (Chunk *)job;
    features_map(chunk->map, &chunk->rows, chunk->design);
    features_scale_targets(chunk->map, &chunk->rows, chunk->targets);
}

static void finish_chunk(Learner *learner, Job *job) {
    (void)learner;
    Chunk *chunk = (Chunk *)job;
    chunk->is_mapped = true;
    chunk->pipeline->job_count--;
}

static void start_chunk(Pipeline *pipeline, Learner *learner, size_t count) {
    RowBlock rows = block_view(&pipeline->waiting, pipeline->waiting_first, count);
    Chunk *chunk = mem_alloc(1, sizeof *chunk);
    *chunk = (Chunk){
        .job = {.run = map_chunk, .finish = finish_chunk},
        .pipeline = pipeline,
        .map = learner->map,
        .rows = block_new(rows.input_count, rows.target_count),
        .design = mem_resize(NULL, count * features_width(learner->map), sizeof(double)),
        .targets = mem_resize(NULL, count * rows.target_count, sizeof(double)),
    };
    block_append(&chunk->rows, &rows);
    *(pipeline->last ? &pipeline->last->next : &pipeline->first) = chunk;
    pipeline->last = chunk;
    pipeline->chunked_rows += count;
    pipeline->job_count++;
    pipeline->waiting_first += count;
    if (waiting_rows(pipeline) == 0) {
        block_free(&pipeline->waiting);
        pipeline->waiting_first = 0;
    }
    learner_start_job(learner, &chunk->job);
}

void pipeline_advance(Pipeline *pipeline, Learner *learner) {
    size_t room = size_max((size_t)CHUNKS_AHEAD * CHUNK_ROWS, learner_settings(learner)->batch);
    while (waiting_rows(pipeline) && pipeline->job_count < MAX_JOBS &&
           pipeline->chunked_rows < room) {
        size_t count = size_min(waiting_rows(pipeline), CHUNK_ROWS);
        bool could_fill = pipeline->job_count || learner->last_delivered < learner->last_committed;
        if (pipeline_wants_record(pipeline) && could_fill) {
            return;
        }
        start_chunk(pipeline, learner, count);
    }
}

static Batch rest_of(const Chunk *chunk, const Learner *learner) {
    if (!chunk || !chunk->is_mapped) {
        return (Batch){0};
    }
    return (Batch){chunk->rows.count - chunk->consumed,
                   chunk->design + chunk->consumed * features_width(learner->map),
                   chunk->targets + chunk->consumed * chunk->rows.target_count};
}

Batch pipeline_peek(const Pipeline *pipeline, const Learner *learner) {
    return rest_of(pipeline->first, learner);
}

static bool gather(Pipeline *pipeline, const Learner *learner, size_t rows, Batch *batch) {
    size_t mapped = 0;
    for (const Chunk *chunk = pipeline->first; chunk && chunk->is_mapped; chunk = chunk->next) {
        mapped += rest_of(chunk, learner).rows;
    }
    if (mapped < rows) {
        return false;
    }
    size_t width = features_width(learner->map);
    size_t target_count = learner->recipe->model.target_count;
    buffer_truncate(&pipeline->gathered, 0);
    double *design = (double *)buffer_extend(&pipeline->gathered,
                                             rows * (width + target_count) * sizeof(double));
    double *targets = design + rows * width;
    size_t done = 0;
    for (const Chunk *chunk = pipeline->first; chunk && done < rows; chunk = chunk->next) {
        size_t count = size_min(chunk->rows.count - chunk->consumed, rows - done);
        memcpy(design + done * width, chunk->design + chunk->consumed * width,
               count * width * sizeof(double));
        memcpy(targets + done * target_count, chunk->targets + chunk->consumed * target_count,
               count * target_count * sizeof(double));
        done += count;
    }
    *batch = (Batch){rows, design, targets};
    return true;
}

bool pipeline_peek_batch(Pipeline *pipeline, const Learner *learner, size_t rows, Batch *batch) {
    for (size_t i = 0; i < pipeline->mark_count; i++) {
        uint64_t distance = pipeline->marks[i].row - learner->rows_learned;
        if (distance >= rows || pipeline->marks[i].ends_stream) {
            rows = size_min(rows, distance);
            break;
        }
    }
    *batch = pipeline_peek(pipeline, learner);
    if (batch->rows < rows) {
        return gather(pipeline, learner, rows, batch);
    }
    batch->rows = rows;
    return true;
}

void pipeline_consume(Pipeline *pipeline, Learner *learner, size_t rows) {
    learner->rows_learned += rows;
    pipeline->chunked_rows -= rows;
    while (rows && pipeline->first) {
        Chunk *chunk = pipeline->first;
        size_t count = size_min(rows, chunk->rows.count - chunk->consumed);
        chunk->consumed += count;
        rows -= count;
        if (chunk->consumed == chunk->rows.count) {
            pipeline->first = chunk->next;
            pipeline->last = chunk->next ? pipeline->last : NULL;
            chunk_free(chunk);
        }
    }
    pass_marks(pipeline, learner);
}

void pipeline_encode(const Pipeline *pipeline, Buffer *out) {
    wire_put_u64(out, pipeline->covered_rows);
}

void pipeline_decode(Pipeline *pipeline, const Learner *learner, WireReader *reader) {
    pipeline->delivered_rows = pipeline->covered_rows = wire_get_u64(reader);
    reader->failed |= pipeline->covered_rows > learner->rows_learned;
}
