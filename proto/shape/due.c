/* When a fleet shapes. */
#include "proto/shape/shaping.h"

#include "proto/base/memory.h"
#include "proto/shape/trial.h"
#include "proto/shape/wishes.h"

enum {
    /* Strange rows that no version can mend cost at most one shaping for each such share of growth.
     */
    LEAST_GROWTH = 16,
    STRANGE_ONE_IN = 20,
    /* A young model always meets some strange rows. Unless they are most of the new ones, it gets
     * this many more rows first, or half as many again. */
    YOUNG_GROWTH_ROWS = 512,
};

const char *shaping_is_due(const Recipe *present, const ShapingSigns *signs) {
    if (present->model.input_count == 0) {
        bool has_more = 4 * signs->rows >= 5 * signs->rows_at_last;
        return signs->most_rows >= SHAPING_FIRST_ROWS && has_more ? "the first rows have come"
                                                                  : NULL;
    }
    Wishes wishes;
    Error ignored;
    bool renews = wishes_read(present, &wishes, &ignored) && wishes.renews;
    uint64_t last = wishes.rows > signs->rows_at_last ? wishes.rows : signs->rows_at_last;
    wishes_free(&wishes);
    if (!renews || signs->rows < last + SHAPING_LEAST_ROWS) {
        return NULL;
    }
    /* An agent may have a quarter more rows than it has told. */
    if (5 * signs->rows >= 8 * last) {
        return "the rows have about doubled";
    }
    uint64_t fresh = signs->rows - last;
    bool has_grown =
        fresh * LEAST_GROWTH >= last &&
        (2 * signs->strange_rows > fresh || fresh >= u64_min(last / 2, YOUNG_GROWTH_ROWS));
    return signs->strange_rows >= SHAPING_LEAST_ROWS && has_grown &&
                   signs->strange_rows * STRANGE_ONE_IN >= size_min(fresh, last / LEAST_GROWTH)
               ? "rows have left what the model was made from"
               : NULL;
}

static uint64_t count_of(const RowCounts *counts, const ColumnSpec *column, Reason reason) {
    for (size_t i = 0; i < counts->column_count; i++) {
        if (name_list_has(&(NameList){&counts->columns[i].name, 1}, column_spec_source(column))) {
            return counts->columns[i].counts[reason];
        }
    }
    return 0;
}

uint64_t shaping_strange_rows(const ModelSpec *spec, const Rows *rows) {
    const RowCounts *counts = &rows->counts;
    uint64_t lost = 0;
    for (const ColumnSpec *input = spec->inputs; input < spec->inputs + spec->input_count;
         input++) {
        if (counts->skipped && column_spec_source(input)) {
            uint64_t own = count_of(counts, input, REASON_MISSING) +
                           count_of(counts, input, REASON_ABSENT) +
                           count_of(counts, input, REASON_UNSEEN);
            lost = own > lost ? own : lost;
        }
    }
    uint64_t unlabelled = count_of(counts, spec->targets, REASON_MISSING) +
                          count_of(counts, spec->targets, REASON_ABSENT);
    lost = lost > counts->skipped ? counts->skipped : lost;
    Familiar familiar = familiar_rows(spec, &rows->block);
    return (lost > unlabelled ? lost - unlabelled : 0) +
           count_of(counts, spec->targets, REASON_UNSEEN) + rows->block.count - familiar.within;
}
