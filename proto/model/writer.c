#include "proto/model/writer.h"

#include "proto/base/memory.h"
#include "proto/model/written_fields.h"
#include "proto/rows/formats/csv_write.h"
#include "proto/rows/formats/line_protocol.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A timestamp counts nanoseconds in 64 bits. */
static const double MAX_TIMESTAMP_US = 9.2e15;

static bool is_predicted(const WrittenRow *row) {
    return !isnan(written_number(&(WrittenField){.kind = WRITTEN_VALUE}, row));
}

static const char *spell_number(const WrittenField *field, double value, char *text) {
    return field->kind != WRITTEN_ALARM ? number_text(value, text) : value != 0 ? "true" : "false";
}

/* A row that has no prediction may still have an alarm. */
static void write_json(const WrittenFields *fields, WrittenRow *row, Buffer *out) {
    if (!is_predicted(row) && (row->options->agent || !row->options->shows_alarm)) {
        buffer_append_text(out, row->options->agent ? "" : "null\n");
        return;
    }
    for (const WrittenField *field = fields->items; field < fields->items + fields->count;
         field++) {
        char text[NUMBER_TEXT_SIZE];
        double value = written_is_text(field) ? 0 : written_number(field, row);
        if (field->kind == WRITTEN_RESIDUAL && isnan(value)) {
            continue;
        }
        buffer_append(out, field->key.data, field->key.size);
        if (written_is_text(field)) {
            json_print_text(written_text(field, row), out);
        } else {
            buffer_append_text(out, isfinite(value) ? spell_number(field, value, text) : "null");
        }
    }
    buffer_append_text(out, "}\n");
}

static void write_csv(const WrittenFields *fields, WrittenRow *row, Buffer *out) {
    size_t start = out->size;
    for (const WrittenField *field = fields->items; field < fields->items + fields->count;
         field++) {
        buffer_append_text(out, field == fields->items ? "" : ",");
        if (written_is_text(field)) {
            csv_write_text(out, written_text(field, row));
        } else if (field->kind == WRITTEN_ALARM) {
            buffer_append_text(out, spell_number(field, written_number(field, row), NULL));
        } else {
            csv_write_number(out, written_number(field, row));
        }
    }
    /* Readers drop a blank line, which would shift every later row against its input. */
    buffer_append_text(out, out->size == start ? "\"\"\n" : "\n");
}

static void write_tag(const WrittenField *field, WrittenRow *row, Buffer *out) {
    Slice value = written_text(field, row);
    if (value.size > 0) {
        buffer_append_text(out, ",");
        buffer_append(out, field->key.data, field->key.size);
        line_protocol_write_name(out, value, false);
    }
}

/* Returns false, and writes nothing, for a number that is not there. */
static bool write_point_field(const WrittenField *field, WrittenRow *row, const char *separator,
                              Buffer *out) {
    char text[NUMBER_TEXT_SIZE];
    double value = written_is_text(field) ? 0 : written_number(field, row);
    if (!isfinite(value)) {
        return false;
    }
    buffer_append_text(out, separator);
    buffer_append(out, field->key.data, field->key.size);
    if (written_is_text(field)) {
        line_protocol_write_string(out, written_text(field, row));
    } else {
        buffer_append_text(out, spell_number(field, value, text));
    }
    return true;
}

/* Of all targets that are as far ahead as this one. */
static void write_point(const WrittenFields *fields, WrittenRow *row, size_t target, Buffer *out) {
    const ColumnSpec *targets = row->spec->targets;
    const WrittenField *end = fields->items + fields->count;
    line_protocol_write_name(out, slice_of(row->options->measurement), true);
    if (row->options->model_name) {
        buffer_append_text(out, "_");
        line_protocol_write_name(out, slice_of(row->options->model_name), true);
    }
    for (const WrittenField *field = fields->items; field < end; field++) {
        if (field->kind == WRITTEN_AGENT || field->kind == WRITTEN_SERIES ||
            field->kind == WRITTEN_KEPT) {
            write_tag(field, row, out);
        }
    }
    if (targets[target].ahead > 0) {
        buffer_printf(out, ",ahead=%zu", (size_t)targets[target].ahead);
    }
    const char *separator = " ";
    for (const WrittenField *field = fields->items; field < end; field++) {
        bool belongs = written_is_text(field)
                           ? field->kind == WRITTEN_CLASS || field->kind == WRITTEN_TRUST
                           : field->kind == WRITTEN_PROBABILITY || field->kind == WRITTEN_ALARM ||
                                 targets[field->index].ahead == targets[target].ahead;
        if (belongs && write_point_field(field, row, separator, out)) {
            separator = ",";
        }
    }
    double time_us = round(1e6 * written_time_s(row, target));
    if (fabs(time_us) < MAX_TIMESTAMP_US) {
        buffer_printf(out, " %" PRId64, (int64_t)time_us * 1000);
    }
    buffer_append_text(out, "\n");
}

static void write_points(const WrittenFields *fields, WrittenRow *row, Buffer *out) {
    const ColumnSpec *targets = row->spec->targets;
    for (size_t i = 0; is_predicted(row) && i < row->spec->target_count; i++) {
        size_t first = 0;
        while (targets[first].ahead != targets[i].ahead) {
            first++;
        }
        if (first == i) {
            write_point(fields, row, i, out);
        }
    }
}

/* Of each question's sensor, for free(); NULL while all are well. */
static Finding *find_findings(const ModelSpec *spec, const PredictOptions *options,
                              const Rows *rows) {
    const GuardView *guard = options->guard;
    if (!guard || (guard->unwell.count == 0 && !options->foretold)) {
        return NULL;
    }
    const RowBlock *questions = &rows->questions;
    size_t turns = options->foretold ? rows->block.count + rows->partial.rows.count : 0;
    Finding *findings = mem_alloc(questions->count + turns, sizeof *findings);
    if (turns) {
        guard_view_foretell(guard, spec, options->foretold,
                            (RowTurns){.complete = &rows->block, .partial = &rows->partial},
                            findings + questions->count);
    }
    for (size_t i = 0; i < questions->count; i++) {
        const char *series = block_series(questions, i);
        const Finding *standing = guard_view_finding(guard, series);
        const Finding *finding = standing ? standing : &findings[i];
        size_t turn = SIZE_MAX;
        if (turns) {
            memcpy(&turn, rows->question_turns.data + i * sizeof turn, sizeof turn);
        }
        if (turn < turns) {
            finding = &findings[questions->count + turn];
        } else if (i > 0 && strcmp(block_series(questions, i - 1), series) == 0) {
            finding = &findings[i - 1];
        }
        findings[i] = *finding;
    }
    return findings;
}

/* As in ModelQuery, for free(). */
static const char **find_faults(const Finding *findings, size_t count) {
    const char **faults = findings ? mem_alloc(count, sizeof *faults) : NULL;
    for (size_t i = 0; findings && i < count; i++) {
        faults[i] =
            finding_spoils_predictions(&findings[i]) ? HEALTH_NAMES[findings[i].health] : NULL;
    }
    return faults;
}

bool predictions_write(const Model *model, const Rows *rows, const PredictOptions *options,
                       Buffer *out, Error *error) {
    Predictions predictions;
    if (rows->questions.count == 0) {
        return true;
    }
    Finding *findings = find_findings(model->spec, options, rows);
    const char **faults = find_faults(findings, rows->questions.count);
    ModelQuery query = {.level = options->level,
                        .skips_personal = options->skips_personal,
                        .faults = faults,
                        .now_s = options->now_s,
                        .follows = options->follows,
                        .forecasts = &rows->block};
    bool is_answered = model_answer(model, &rows->questions, &query, &predictions, error);
    free(faults);
    if (!is_answered) {
        free(findings);
        return false;
    }
    WrittenFields fields = written_fields_new(model->spec, options);
    static void (*const WRITE[])(const WrittenFields *, WrittenRow *,
                                 Buffer *) = {[PREDICTIONS_JSON] = write_json,
                                              [PREDICTIONS_CSV] = write_csv,
                                              [PREDICTIONS_LINE] = write_points};
    WrittenRow row = {.spec = model->spec,
                      .options = options,
                      .rows = rows,
                      .predictions = &predictions,
                      .findings = findings};
    for (; row.index < rows->questions.count; row.index++) {
        WRITE[options->format](&fields, &row, out);
    }
    written_fields_free(&fields);
    predictions_free(&predictions);
    free(findings);
    return true;
}

size_t predictions_line_bytes(const ModelSpec *spec, const PredictOptions *options) {
    static const char LONGEST[] = "-1.2345678901234567e-100";
    WrittenFields fields = written_fields_new(spec, options);
    size_t bytes = strlen("}\n");
    for (const WrittenField *field = fields.items; field < fields.items + fields.count; field++) {
        bytes += field->key.size + strlen(field->kind == WRITTEN_KEPT ? "\"\"" : LONGEST);
        /* A class is spelled in the key of its probability. */
        bytes += field->kind == WRITTEN_PROBABILITY ? field->key.size : 0;
    }
    written_fields_free(&fields);
    return bytes;
}

void predictions_write_header(const Model *model, const PredictOptions *options, Buffer *out) {
    WrittenFields fields = written_fields_new(model->spec, options);
    for (size_t i = 0; i < fields.count; i++) {
        csv_write_text(out, slice_of(fields.items[i].name));
        buffer_append_text(out, i + 1 < fields.count ? "," : "\n");
    }
    written_fields_free(&fields);
}

cJSON *predictions_head(const Model *model) {
    cJSON *head = cJSON_CreateObject();
    json_add_hash(head, "fingerprint", model->fingerprint);
    json_add_count(head, "rows", model->estimate->rows);
    const char *warning =
        model->spec->input_count
            ? estimate_warning(model->estimate)
            : "there is no model yet: `meshfit status` says what the fleet waits for";
    if (warning) {
        cJSON_AddStringToObject(head, "warning", warning);
    }
    return head;
}

void predictions_make_answer(Slice object, Buffer *lines) {
    static const char KEY[] = ",\"predictions\":[";
    size_t size = lines->size ? lines->size - 1 : 0;
    size_t head = object.size - 1 + strlen(KEY);
    buffer_truncate(lines, size);
    buffer_extend(lines, head);
    for (size_t i = size; i-- > 0;) {
        lines->data[head + i] = (char)(lines->data[i] == '\n' ? ',' : lines->data[i]);
    }
    memcpy(lines->data, object.data, object.size - 1);
    memcpy(lines->data + object.size - 1, KEY, sizeof KEY - 1);
    buffer_append_text(lines, "]}");
}
