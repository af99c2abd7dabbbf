#include "proto/rows/tally.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DESCRIBED = 12 };

const char *const REASON_NAMES[REASON_COUNT] = {"missing",      "absent",     "unseen",
                                                "stale",        "no_history", "malformed",
                                                "out_of_range", "filled",     "far"};

ColumnTally *tally_column(Tally *tally, const char *name) {
    for (size_t i = 0; i < tally->column_count; i++) {
        if (strcmp(tally->columns[i].name, name) == 0) {
            return &tally->columns[i];
        }
    }
    tally->columns = mem_resize(tally->columns, tally->column_count + 1, sizeof(ColumnTally));
    tally->columns[tally->column_count] = (ColumnTally){.name = mem_strdup(name)};
    return &tally->columns[tally->column_count++];
}

void tally_add(Tally *tally, const Tally *more) {
    tally->accepted += more->accepted;
    tally->skipped += more->skipped;
    tally->rejected += more->rejected;
    tally->held += more->held;
    tally->left_out += more->left_out;
    for (size_t i = 0; i < more->error_count && tally->error_count < TALLY_MAX_ERRORS; i++) {
        tally->errors[tally->error_count++] = more->errors[i];
    }
    for (size_t i = 0; i < more->column_count; i++) {
        ColumnTally *column = tally_column(tally, more->columns[i].name);
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            column->counts[reason] += more->columns[i].counts[reason];
        }
    }
}

void tally_free(Tally *tally) {
    for (size_t i = 0; i < tally->column_count; i++) {
        free(tally->columns[i].name);
    }
    free(tally->columns);
    *tally = (Tally){0};
}

static void add_nonzero(cJSON *object, const char *key, uint64_t count) {
    if (count > 0) {
        json_add_count(object, key, count);
    }
}

cJSON *tally_to_json(const Tally *tally) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "accepted", tally->accepted);
    json_add_count(json, "skipped", tally->skipped);
    json_add_count(json, "rejected", tally->rejected);
    add_nonzero(json, "held", tally->held);
    add_nonzero(json, "left_out", tally->left_out);
    cJSON *errors = cJSON_AddArrayToObject(json, "errors");
    for (size_t i = 0; i < tally->error_count; i++) {
        cJSON *entry = json_append_object(errors);
        json_add_count(entry, "line", tally->errors[i].line);
        cJSON_AddStringToObject(entry, "message", tally->errors[i].message);
    }
    cJSON *columns = cJSON_AddObjectToObject(json, "columns");
    for (size_t i = 0; i < tally->column_count; i++) {
        cJSON *column = cJSON_AddObjectToObject(columns, tally->columns[i].name);
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            add_nonzero(column, REASON_NAMES[reason], tally->columns[i].counts[reason]);
        }
    }
    return json;
}

void tally_add_json(Tally *tally, const cJSON *json) {
    tally->accepted += json_get_count(json, "accepted");
    tally->skipped += json_get_count(json, "skipped");
    tally->rejected += json_get_count(json, "rejected");
    tally->held += json_get_count(json, "held");
    tally->left_out += json_get_count(json, "left_out");
    const cJSON *errors = json_get(json, "errors");
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, errors) {
        if (tally->error_count < TALLY_MAX_ERRORS) {
            RowError *error = &tally->errors[tally->error_count++];
            error->line = json_get_count(entry, "line");
            snprintf(error->message, sizeof error->message, "%s", json_get_text(entry, "message"));
        }
    }
    const cJSON *columns = json_get(json, "columns");
    cJSON_ArrayForEach(entry, columns) {
        ColumnTally *column = tally_column(tally, entry->string ? entry->string : "");
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
            column->counts[reason] += json_get_count(entry, REASON_NAMES[reason]);
        }
    }
}

void tally_describe(const Tally *tally, Buffer *out) {
    static const char *const WORDS[REASON_FAR] = {"missing",         "absent",          "unseen",
                                                  "too old to join", "with no history", "malformed",
                                                  "out of range",    "filled"};
    buffer_printf(out, "%" PRIu64 " skipped, %" PRIu64 " rejected", tally->skipped,
                  tally->rejected);
    if (tally->held > 0) {
        buffer_printf(out, ", %" PRIu64 " held for a join", tally->held);
    }
    size_t described = 0;
    for (size_t i = 0; i < tally->column_count; i++) {
        const ColumnTally *column = &tally->columns[i];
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

cJSON *tally_warnings(const Tally *tally) {
    cJSON *warnings = cJSON_CreateArray();
    for (size_t i = 0; i < tally->column_count; i++) {
        uint64_t far = tally->columns[i].counts[REASON_FAR];
        if (far > tally->accepted / 10) {
            char *text =
                mem_printf("%s is far outside its scaling (over %d scales from its center) "
                           "in %" PRIu64 " of %" PRIu64 " rows; check its unit",
                           tally->columns[i].name, TALLY_FAR_SCALES, far, tally->accepted);
            cJSON_AddItemToArray(warnings, cJSON_CreateString(text));
            free(text);
        }
    }
    return warnings;
}

bool tally_check(const Tally *tally, Error *error) {
    if (tally->rejected == 0 || tally->accepted + tally->skipped + tally->held > 0) {
        return true;
    }
    return error_set(error, ERROR_MALFORMED, "every row is rejected: line %" PRIu64 ": %s",
                     tally->errors[0].line, tally->errors[0].message);
}

bool tally_check_columns(const Tally *tally, Error *error) {
    for (size_t i = 0; i < tally->column_count && tally->accepted == 0 && tally->skipped > 0; i++) {
        if (tally->columns[i].counts[REASON_ABSENT] >= tally->skipped) {
            return error_set(
                error, ERROR_MALFORMED,
                "no row has the column \"%s\" (a nested JSON key goes by its dotted path)",
                tally->columns[i].name);
        }
    }
    return true;
}
