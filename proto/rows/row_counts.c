#include "proto/rows/row_counts.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DESCRIBED = 12, MIN_ROWS_ALL_FILLED = 50 };

const char *const REASON_NAMES[REASON_COUNT] = {
    "missing",   "absent",       "unseen", "stale", "late",     "no_history", "repeated",
    "malformed", "out_of_range", "filled", "gap",   "backward", "far",        "mixed"};

ColumnCounts *row_counts_column(RowCounts *counts, const char *name) {
    for (size_t i = 0; i < counts->column_count; i++) {
        if (strcmp(counts->columns[i].name, name) == 0) {
            return &counts->columns[i];
        }
    }
    counts->columns = mem_resize(counts->columns, counts->column_count + 1, sizeof(ColumnCounts));
    counts->columns[counts->column_count] = (ColumnCounts){.name = mem_strdup(name)};
    return &counts->columns[counts->column_count++];
}

void row_counts_add(RowCounts *counts, const RowCounts *more) {
    counts->accepted += more->accepted;
    counts->skipped += more->skipped;
    counts->rejected += more->rejected;
    counts->held += more->held;
    counts->new_class += more->new_class;
    counts->left_out += more->left_out;
    for (size_t i = 0; i < more->error_count && counts->error_count < ROW_COUNTS_MAX_ERRORS; i++) {
        counts->errors[counts->error_count++] = more->errors[i];
    }
    for (size_t i = 0; i < more->column_count; i++) {
        ColumnCounts *column = row_counts_column(counts, more->columns[i].name);
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            column->counts[reason] += more->columns[i].counts[reason];
        }
    }
}

void row_counts_free(RowCounts *counts) {
    for (size_t i = 0; i < counts->column_count; i++) {
        free(counts->columns[i].name);
    }
    free(counts->columns);
    *counts = (RowCounts){0};
}

static void add_nonzero(cJSON *object, const char *key, uint64_t count) {
    if (count > 0) {
        json_add_count(object, key, count);
    }
}

cJSON *row_counts_to_json(const RowCounts *counts) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "accepted", counts->accepted);
    json_add_count(json, "skipped", counts->skipped);
    json_add_count(json, "rejected", counts->rejected);
    add_nonzero(json, "held", counts->held);
    add_nonzero(json, "new_class", counts->new_class);
    add_nonzero(json, "left_out", counts->left_out);
    cJSON *errors = cJSON_AddArrayToObject(json, "errors");
    for (size_t i = 0; i < counts->error_count; i++) {
        cJSON *entry = json_append_object(errors);
        json_add_count(entry, "line", counts->errors[i].line);
        cJSON_AddStringToObject(entry, "message", counts->errors[i].message);
    }
    cJSON *columns = cJSON_AddObjectToObject(json, "columns");
    for (size_t i = 0; i < counts->column_count; i++) {
        cJSON *column = cJSON_AddObjectToObject(columns, counts->columns[i].name);
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            add_nonzero(column, REASON_NAMES[reason], counts->columns[i].counts[reason]);
        }
    }
    return json;
}

void row_counts_add_json(RowCounts *counts, const cJSON *json) {
    counts->accepted += json_get_count(json, "accepted");
    counts->skipped += json_get_count(json, "skipped");
    counts->rejected += json_get_count(json, "rejected");
    counts->held += json_get_count(json, "held");
    counts->new_class += json_get_count(json, "new_class");
    counts->left_out += json_get_count(json, "left_out");
    const cJSON *errors = json_get(json, "errors");
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, errors) {
        if (counts->error_count < ROW_COUNTS_MAX_ERRORS) {
            RowError *error = &counts->errors[counts->error_count++];
            error->line = json_get_count(entry, "line");
            snprintf(error->message, sizeof error->message, "%s", json_get_text(entry, "message"));
        }
    }
    const cJSON *columns = json_get(json, "columns");
    cJSON_ArrayForEach(entry, columns) {
        ColumnCounts *column = row_counts_column(counts, entry->string ? entry->string : "");
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            column->counts[reason] += json_get_count(entry, REASON_NAMES[reason]);
        }
    }
}

void row_counts_describe(const RowCounts *counts, Buffer *out) {
    static const char *const WORDS[REASON_FAR] = {
        "missing",         "absent",        "unseen",    "too old to join", "late and with no time",
        "with no history", "repeated",      "malformed", "out of range",    "filled",
        "after a gap",     "that step back"};
    buffer_printf(out, "%" PRIu64 " skipped, %" PRIu64 " rejected", counts->skipped,
                  counts->rejected);
    if (counts->held > counts->new_class) {
        buffer_printf(out, ", %" PRIu64 " held for a join or a step",
                      counts->held - counts->new_class);
    }
    if (counts->new_class > 0) {
        buffer_printf(out, ", %" PRIu64 " of a new class held for the next version",
                      counts->new_class);
    }
    size_t described = 0;
    for (size_t i = 0; i < counts->column_count; i++) {
        const ColumnCounts *column = &counts->columns[i];
        bool named = false;
        for (Reason reason = 0; reason < REASON_FAR; reason++) {
            if (column->counts[reason] == 0) {
                continue;
            }
            if (named) {
                buffer_append_text(out, ", ");
            } else if (described++ == MAX_DESCRIBED) {
                buffer_append_text(out, "; ...)");
                return;
            } else {
                buffer_printf(out, "%s%s: ", described > 1 ? "; " : " (", column->name);
            }
            named = true;
            buffer_printf(out, "%" PRIu64 " %s", column->counts[reason], WORDS[reason]);
        }
    }
    buffer_append_text(out, described ? ")" : "");
}

char *row_counts_explain_losses(const RowCounts *counts, uint64_t excused) {
    uint64_t lost =
        counts->skipped - size_min(excused, counts->skipped) + counts->rejected + counts->new_class;
    if (lost * 10 <= lost + counts->accepted) {
        return NULL;
    }
    Buffer text = {0};
    buffer_printf(&text, "%" PRIu64 " of %" PRIu64 " rows cannot be used: ", lost,
                  lost + counts->accepted);
    row_counts_describe(counts, &text);
    return text.data;
}

/* For free(); NULL for a reason that needs no warning. */
static char *warning_of(const char *name, Reason reason, uint64_t count, uint64_t accepted) {
    switch (reason) {
    case REASON_FAR:
        return mem_printf("%s is far outside its scaling (over %d scales from its center) "
                          "in %" PRIu64 " of %" PRIu64
                          " rows; check its unit, or set its `center` and `scale`",
                          name, ROW_COUNTS_FAR_SCALES, count, accepted);
    case REASON_FILLED:
        return count < accepted || accepted < MIN_ROWS_ALL_FILLED
                   ? NULL
                   : mem_printf("%s has had its stand-in in all of %" PRIu64
                                " rows; check its name and its sensor",
                                name, accepted);
    case REASON_MIXED:
        return mem_printf(
            "%s has changed its tags or its topic %" PRIu64
            " times; if several sensors are merging, name one, as in %s[TAG=VALUE] or by its topic",
            name, count, name);
    case REASON_LATE:
        return mem_printf(
            "%s was skipped %" PRIu64
            " times, in messages that were retained or queued at the broker and carry no time",
            name, count);
    default:
        return NULL;
    }
}

cJSON *row_counts_warnings(const RowCounts *counts) {
    cJSON *warnings = cJSON_CreateArray();
    for (size_t i = 0; i < counts->column_count; i++) {
        const ColumnCounts *column = &counts->columns[i];
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            uint64_t count = column->counts[reason];
            char *text = count > counts->accepted / 10
                             ? warning_of(column->name, reason, count, counts->accepted)
                             : NULL;
            if (text) {
                cJSON_AddItemToArray(warnings, cJSON_CreateString(text));
            }
            free(text);
        }
    }
    return warnings;
}

bool row_counts_check(const RowCounts *counts, Error *error) {
    if (counts->rejected == 0 || counts->accepted + counts->skipped + counts->held > 0) {
        return true;
    }
    return error_set(error, ERROR_MALFORMED, "every row is rejected: line %" PRIu64 ": %s",
                     counts->errors[0].line, counts->errors[0].message);
}

bool row_counts_check_columns(const RowCounts *counts, Error *error) {
    for (size_t i = 0; i < counts->column_count && counts->accepted == 0 && counts->skipped > 0;
         i++) {
        if (counts->columns[i].counts[REASON_ABSENT] >= counts->skipped) {
            return error_set(
                error, ERROR_MALFORMED,
                "no row has the column \"%s\" (a nested JSON key goes by its dotted path)",
                counts->columns[i].name);
        }
    }
    return true;
}
