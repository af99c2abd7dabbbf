#include "proto/features/partial_rows.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

void partial_rows_add(PartialRows *partial, const RowBlock *row, size_t place) {
    RowBlock *rows = &partial->rows;
    size_t at = block_extend(rows, 1);
    memcpy(rows->inputs + at * rows->input_count, row->inputs, rows->input_count * sizeof(double));
    for (size_t t = 0; t < rows->target_count; t++) {
        rows->targets[at * rows->target_count + t] = row->target_count ? row->targets[t] : NAN;
    }
    block_set_series(rows, at, slice_of(block_series(row, 0)));
    block_set_note(rows, at, block_note(row, 0));
    partial->places = mem_reserve(partial->places, &partial->capacity, at + 1, sizeof place);
    partial->places[at] = place;
}

void partial_rows_append(PartialRows *partial, const PartialRows *more, size_t complete) {
    for (size_t i = 0; i < more->rows.count; i++) {
        RowBlock row = block_view(&more->rows, i, 1);
        partial_rows_add(partial, &row, complete + more->places[i]);
    }
}

bool row_turns_next(RowTurns *turns, RowBlock *row, bool *is_partial) {
    const PartialRows *partial = turns->partial;
    bool has_complete = turns->complete_done < turns->complete->count;
    *is_partial = partial && turns->partial_done < partial->rows.count &&
                  (!has_complete || partial->places[turns->partial_done] <= turns->complete_done);
    if (*is_partial) {
        *row = block_view(&partial->rows, turns->partial_done++, 1);
    } else if (has_complete) {
        *row = block_view(turns->complete, turns->complete_done++, 1);
    }
    return *is_partial || has_complete;
}

void partial_rows_free(PartialRows *partial) {
    block_free(&partial->rows);
    free(partial->places);
    *partial = (PartialRows){.rows = partial->rows};
}
