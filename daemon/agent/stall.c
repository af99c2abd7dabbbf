#include "daemon/agent/stall.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE_ROWS = 10, MIN_RECENT_ROWS = 100, RECENT_ROWS = 1000 };

static uint64_t judged_rows(const RowCounts *counts) {
    return counts->accepted + counts->skipped + counts->rejected + counts->new_class;
}

/* What came before the end of a long stall has had its warning. */
static void add_recent(Stall *stall, const RowCounts *counts) {
    RowCounts *recent = stall->recent;
    if (counts->accepted > 0 && judged_rows(&stall->unused) >= MIN_RECENT_ROWS) {
        row_counts_free(&recent[0]);
        row_counts_free(&recent[1]);
    }
    row_counts_add(&recent[1], counts);
    if (judged_rows(&recent[1]) >= RECENT_ROWS) {
        row_counts_free(&recent[0]);
        recent[0] = recent[1];
        recent[1] = (RowCounts){0};
    }
}

void stall_add(Stall *stall, const RowCounts *counts) {
    add_recent(stall, counts);
    if (counts->accepted > 0) {
        row_counts_free(&stall->unused);
        stall->has_accepted = true;
        stall->last_error[0] = '\0';
        return;
    }
    row_counts_add(&stall->unused, counts);
    if (counts->error_count > 0) {
        snprintf(stall->last_error, sizeof stall->last_error, "%s", counts->errors[0].message);
    }
}

void stall_add_refusal(Stall *stall, const Error *cause) {
    stall->unused.rejected++;
    snprintf(stall->last_error, sizeof stall->last_error, "%.*s", ROW_COUNTS_MESSAGE_SIZE - 1,
             cause->message);
}

void stall_end(Stall *stall) {
    stall_free(stall);
    *stall = (Stall){.has_accepted = true};
}

void stall_free(Stall *stall) {
    row_counts_free(&stall->unused);
    row_counts_free(&stall->recent[0]);
    row_counts_free(&stall->recent[1]);
}

/* Every series needs some rows before its first can be learned, and a join some readings. */
static uint64_t rows_to_start(const ModelSpec *spec, size_t memories) {
    bool joins = spec->join_max_age_s > 0;
    uint64_t rows = spec_max_lag(spec) + spec_max_ahead(spec) + joins;
    return rows * (joins ? spec->input_count + spec->target_count : 1) *
           (spec_has_series(spec) ? size_max(memories, 1) : 1);
}

StallCause stall_cause(const Stall *stall, const ModelSpec *spec, size_t memories) {
    const RowCounts *counts = &stall->unused;
    /* Once a join has made a row, any number of readings may wait for the next target. */
    uint64_t held = stall->has_accepted ? counts->new_class : counts->held;
    uint64_t rows = counts->skipped + counts->rejected + held;
    bool is_mostly_bad = counts->rejected * 2 > rows;
    StallCause cause = {.reason = REASON_NAMES[is_mostly_bad ? REASON_MALFORMED : REASON_STALE],
                        .column = ""};
    if (counts->rejected >= PATIENCE_ROWS ||
        rows >= PATIENCE_ROWS + rows_to_start(spec, memories)) {
        cause.rows = rows;
    }
    uint64_t most = 0;
    for (size_t i = 0; i < counts->column_count; i++) {
        for (Reason reason = 0; reason < REASON_FILLED; reason++) {
            if (counts->columns[i].counts[reason] > most) {
                most = counts->columns[i].counts[reason];
                cause.reason = REASON_NAMES[reason];
                cause.column = counts->columns[i].name;
            }
        }
    }
    return cause;
}

static void advise(const Stall *stall, const ModelSpec *spec, const char *reason, Buffer *out) {
    if (reason == REASON_NAMES[REASON_HISTORY]) {
        buffer_append_text(out, "; lags and forecasts need consecutive rows of one device");
        if (spec->time.step_s > 0) {
            buffer_printf(out, ", %g s apart", spec->time.step_s);
        }
        if (!spec_has_series(spec)) {
            buffer_append_text(out,
                               "; if several share a stream, set model.series (init --series)");
        }
    } else if (reason == REASON_NAMES[REASON_STALE]) {
        buffer_printf(out, "; a join needs a reading of every column within %g s",
                      spec->join_max_age_s);
    } else if (stall->last_error[0]) {
        buffer_printf(out, "%s%s", STALL_LAST_ERROR, stall->last_error);
    }
}

/* Repeats lose nothing, and a row without its target is a question. */
static void warn_of_losses(const Stall *stall, const ModelSpec *spec, size_t memories,
                           cJSON *warnings) {
    RowCounts counts = {0};
    row_counts_add(&counts, &stall->recent[0]);
    row_counts_add(&counts, &stall->recent[1]);
    uint64_t excused = rows_to_start(spec, memories);
    for (size_t i = 0; i < counts.column_count; i++) {
        const ColumnCounts *column = &counts.columns[i];
        excused += column->counts[REASON_REPEATED];
        if (strcmp(column->name, column_spec_source(&spec->targets[0])) == 0) {
            excused += column->counts[REASON_MISSING] + column->counts[REASON_ABSENT];
        }
    }
    char *text = judged_rows(&counts) >= MIN_RECENT_ROWS
                     ? row_counts_explain_losses(&counts, excused)
                     : NULL;
    if (text) {
        cJSON_AddItemToArray(warnings, cJSON_CreateString(text));
    }
    free(text);
    row_counts_free(&counts);
}

void stall_warn(const Stall *stall, const ModelSpec *spec, size_t memories, cJSON *warnings) {
    StallCause cause = stall_cause(stall, spec, memories);
    if (cause.rows == 0) {
        warn_of_losses(stall, spec, memories, warnings);
        return;
    }
    Buffer text = {0};
    buffer_printf(&text, "it has learned none of the last %" PRIu64 " rows: ", cause.rows);
    row_counts_describe(&stall->unused, &text);
    advise(stall, spec, cause.reason, &text);
    cJSON_AddItemToArray(warnings, cJSON_CreateString(text.data));
    buffer_free(&text);
}
