/* A machine's log, as the agent reads it back, and the rows that its learner should have of it. */
#include "daemon/learner/state.h"
#include "proto/wire/kept_text.h"
#include "tests/sim/cluster.h"

#include <stdlib.h>

static void write_csv(const ModelSpec *spec, const RowBlock *rows, Buffer *out) {
    size_t width = spec->input_count + spec->target_count;
    for (size_t j = 0; j < width; j++) {
        const ColumnSpec *column =
            j < spec->input_count ? &spec->inputs[j] : &spec->targets[j - spec->input_count];
        buffer_printf(out, "%s%c", column->name, j + 1 < width ? ',' : '\n');
    }
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t j = 0; j < width; j++) {
            char text[NUMBER_TEXT_SIZE];
            double value = j < spec->input_count
                               ? rows->inputs[row * spec->input_count + j]
                               : rows->targets[row * spec->target_count + j - spec->input_count];
            buffer_printf(out, "%s%c", number_text(value, text), j + 1 < width ? ',' : '\n');
        }
    }
}

LogRecord disk_append(Machine *machine, Logged logged, Piece *piece) {
    if (logged.rows.count && logged.csv.size == 0) {
        write_csv(&machine->fleet->recipe->model, &logged.rows, &logged.csv);
    }
    *piece = (Piece){.text = buffer_slice(&logged.csv),
                     .dialect = {.format = FORMAT_CSV, .separator = ',', .decimal = '.'}};
    kept_text_encode(piece, logged.csv.size > 0, &logged.text);
    machine->log =
        mem_reserve(machine->log, &machine->log_capacity, machine->log_count + 1, sizeof logged);
    machine->log[machine->log_count++] = logged;
    return disk_record(machine, machine->log_count);
}

LogRecord disk_record(const Machine *machine, uint64_t sequence) {
    const Logged *logged = &machine->log[sequence - 1];
    return (LogRecord){.sequence = sequence,
                       .time_s = logged->time_s,
                       .ends_stream = logged->ends_stream,
                       .key = slice_of(logged->key),
                       .answer = slice_of("accepted"),
                       .stream = slice_of(""),
                       .text = buffer_slice(&logged->text),
                       .rows = (uint32_t)logged->rows.count};
}

void disk_drop_last_record(Machine *machine) {
    Logged *last = &machine->log[--machine->log_count];
    block_free(&last->rows);
    buffer_free(&last->csv);
    buffer_free(&last->text);
}

/* A few records at a time, so that a rebuild takes many steps. */
static bool read_log(void *context, LogCursor *cursor, uint64_t last, size_t max_bytes,
                     RecordVisitor visit, void *visitor, Error *error) {
    enum { RECORDS = 3 };
    const Machine *machine = context;
    (void)max_bytes;
    if (cursor->sequence <= machine->erased) {
        return error_set(error, ERROR_NOT_FOUND, "the record was erased");
    }
    for (size_t i = 0; i < RECORDS && cursor->sequence <= last; i++) {
        LogRecord record = disk_record(machine, cursor->sequence++);
        visit(visitor, &record);
    }
    return true;
}

static uint64_t hold_log(void *context) {
    return ((const Machine *)context)->erased + 1;
}

static void do_nothing(void *context) {
    (void)context;
}

LogSource disk_source(Machine *machine) {
    return (LogSource){machine,    read_log,   hold_log,
                       do_nothing, do_nothing, machine->fleet->storage.max_log_bytes / 4};
}

static bool is_left_out(const Learner *learner, uint64_t sequence, double time_s) {
    for (size_t i = 0; i < learner->rulings.count; i++) {
        const Ruling *ruling = &learner->rulings.items[i];
        if (sequence <= ruling->through && ruling->leave_out.from_s <= time_s &&
            time_s < ruling->leave_out.to_s) {
            return true;
        }
    }
    return false;
}

void disk_gather_rows(const Machine *machine, const Learner *learner, RowBlock *rows) {
    rows->count = 0;
    for (uint64_t sequence = learner->first_record; sequence <= machine->log_count; sequence++) {
        const Logged *logged = &machine->log[sequence - 1];
        if (!logged->is_duplicate && logged->rows.input_count == rows->input_count &&
            !is_left_out(learner, sequence, logged->time_s)) {
            block_append(rows, &logged->rows);
        }
    }
}
