#include "proto/model/written_fields.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/features/scaling.h"
#include "proto/rows/formats/line_protocol.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { FIELDS_OF_TARGET = 5, FIELDS_OF_ROW = 5 };

static bool has_field(const WrittenFields *fields, size_t first, const char *name) {
    for (size_t i = first; i < fields->count; i++) {
        if (strcmp(fields->items[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

static void add_field(WrittenFields *fields, WrittenKind kind, size_t index, const char *name,
                      const char *suffix) {
    fields->items[fields->count++] =
        (WrittenField){kind, index, mem_printf("%s%s", name, suffix), {0}};
}

static void add_target(WrittenFields *fields, const ModelSpec *spec, size_t index,
                       const PredictOptions *options) {
    const ColumnSpec *target = &spec->targets[index];
    add_field(fields, target->level_count ? WRITTEN_CLASS : WRITTEN_VALUE, index, target->name, "");
    for (size_t k = 0; k < target->level_count; k++) {
        char *suffix = mem_printf("_p_%s", target->levels[k]);
        add_field(fields, WRITTEN_PROBABILITY, k, target->name, suffix);
        free(suffix);
    }
    if (options->level > 0) {
        add_field(fields, WRITTEN_LOWER, index, target->name, "_lower");
        add_field(fields, WRITTEN_UPPER, index, target->name, "_upper");
    }
    if (options->agent && target->ahead == 0 && !target->level_count) {
        add_field(fields, WRITTEN_RESIDUAL, index, target->name, "_residual");
    } else if (options->agent && target->ahead > 0 && spec->time.step_s > 0) {
        add_field(fields, WRITTEN_FORECAST_TIME, index, target->name, "_time");
    }
}

static void spell_key(WrittenField *field, PredictionFormat format, bool is_first) {
    if (format == PREDICTIONS_JSON) {
        buffer_append_text(&field->key, is_first ? "{" : ",");
        json_print_text(slice_of(field->name), &field->key);
        buffer_append_text(&field->key, ":");
    } else if (format == PREDICTIONS_LINE) {
        line_protocol_write_name(&field->key, slice_of(field->name), false);
        buffer_append_text(&field->key, "=");
    }
}

/* The kept columns come first. Where names clash, a target keeps its own and a kept column yields.
 */
WrittenFields written_fields_new(const ModelSpec *spec, const PredictOptions *options) {
    size_t kept = options->keep_count;
    size_t most =
        kept + FIELDS_OF_TARGET * spec->target_count + spec_class_count(spec) + FIELDS_OF_ROW;
    WrittenFields fields = {mem_alloc(most, sizeof(WrittenField)), kept};
    for (size_t i = 0; i < spec->target_count; i++) {
        if (column_is_shown(&spec->targets[i])) {
            add_target(&fields, spec, i, options);
        }
    }
    const struct {
        bool is_wanted;
        WrittenKind kind;
        const char *name;
        const char *clash_suffix;
    } of_row[FIELDS_OF_ROW] = {
        {options->shows_trust, WRITTEN_TRUST, "trust", "_word"},
        {options->shows_alarm, WRITTEN_ALARM, "alarm", "_state"},
        {options->agent, WRITTEN_AGENT, "agent", "_id"},
        {options->agent && spec_has_series(spec), WRITTEN_SERIES, "series", "_name"},
        {options->agent, WRITTEN_TIME, "time", "_of_row"},
    };
    for (size_t i = 0; i < FIELDS_OF_ROW; i++) {
        if (of_row[i].is_wanted) {
            bool clashes = has_field(&fields, kept, of_row[i].name);
            add_field(&fields, of_row[i].kind, 0, of_row[i].name,
                      clashes ? of_row[i].clash_suffix : "");
        }
    }
    WrittenFields echoes = {fields.items, 0};
    for (size_t i = 0; i < kept; i++) {
        const char *name = options->keep[i];
        bool is_taken = has_field(&fields, kept, name) ||
                        (options->format == PREDICTIONS_LINE && strcmp(name, "ahead") == 0);
        add_field(&echoes, WRITTEN_KEPT, i, name, is_taken ? "_actual" : "");
    }
    for (size_t i = 0; i < fields.count; i++) {
        spell_key(&fields.items[i], options->format, i == 0);
    }
    return fields;
}

void written_fields_free(WrittenFields *fields) {
    for (size_t i = 0; i < fields->count; i++) {
        free(fields->items[i].name);
        buffer_free(&fields->items[i].key);
    }
    free(fields->items);
}

double written_number(const WrittenField *field, const WrittenRow *row) {
    const Predictions *predictions = row->predictions;
    size_t at = row->index * row->spec->target_count + field->index;
    switch (field->kind) {
    case WRITTEN_PROBABILITY:
        return predictions->probabilities[row->index * spec_class_count(row->spec) + field->index];
    case WRITTEN_ALARM:
        return row->findings && row->findings[row->index].health != HEALTH_OK;
    case WRITTEN_LOWER:
        return predictions->lower[at];
    case WRITTEN_UPPER:
        return predictions->upper[at];
    case WRITTEN_RESIDUAL:
        return column_difference(&row->spec->targets[field->index],
                                 row->rows->questions.targets[at], predictions->values[at]);
    default:
        return predictions->values[at];
    }
}

static double row_time_s(const WrittenRow *row) {
    double time_s = 0;
    memcpy(&time_s, row->rows->question_times.data + row->index * sizeof time_s, sizeof time_s);
    return time_s;
}

double written_time_s(const WrittenRow *row, size_t target) {
    return row_time_s(row) + (double)row->spec->targets[target].ahead * row->spec->time.step_s;
}

/* RFC 3339, to the microsecond; empty for a time outside its years. */
static Slice time_text(double time_s, WrittenRow *row) {
    if (!(time_s > -CALENDAR_END_S / 10 && time_s < CALENDAR_END_S)) {
        return slice_of("");
    }
    double whole_us = round(time_s * 1e6);
    time_t seconds = (time_t)floor(whole_us / 1e6);
    int micros = (int)(whole_us - 1e6 * (double)seconds);
    struct tm parts;
    char *text = row->time_text;
    size_t size = strftime(text, sizeof row->time_text, "%FT%T", gmtime_r(&seconds, &parts));
    snprintf(text + size, sizeof row->time_text - size, micros > 0 ? ".%06dZ" : "Z", micros);
    return slice_of(text);
}

static Slice class_text(const WrittenRow *row) {
    double index = row->predictions->values[row->index];
    return slice_of(isnan(index) ? "" : row->spec->targets[0].levels[(size_t)index]);
}

Slice written_text(const WrittenField *field, WrittenRow *row) {
    const char *trust = row->predictions->trust[row->index];
    switch (field->kind) {
    case WRITTEN_KEPT:
        return rows_kept(row->rows, row->index, field->index);
    case WRITTEN_CLASS:
        return class_text(row);
    case WRITTEN_AGENT:
        return slice_of(row->options->agent);
    case WRITTEN_SERIES:
        return slice_of(block_series(&row->rows->questions, row->index));
    case WRITTEN_TIME:
        return time_text(row_time_s(row), row);
    case WRITTEN_FORECAST_TIME:
        return time_text(written_time_s(row, field->index), row);
    default:
        return slice_of(trust ? trust : "");
    }
}
