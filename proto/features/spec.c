#include "proto/features/spec.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_STREAMS = 1024, MAX_STREAM_BYTES = 8 << 20, MAX_SERIES_BYTES = 64 << 20 };

const char *const DERIVE_NAMES[] = {"none",    "hour",        "hour_sin",    "hour_cos",
                                    "weekday", "weekday_sin", "weekday_cos", "weekend",
                                    "season",  "season_sin",  "season_cos",  NULL};
const char *const UNSEEN_NAMES[] = {"skip", "reject", "zero", NULL};
const char *const TRANSFORM_NAMES[] = {"none", "log", "sin", "cos", NULL};
const char *const DATE_ORDER_NAMES[] = {"auto", "dmy", "mdy", "ymd", NULL};
const char *const TIME_UNIT_NAMES[] = {"auto", "s", "ms", "us", "ns", "days", NULL};

static char *copy_text(const char *text) {
    return text ? mem_strdup(text) : NULL;
}

static char **copy_texts(char *const *texts, size_t count) {
    char **copy = count ? mem_alloc(count, sizeof *copy) : NULL;
    for (size_t i = 0; i < count; i++) {
        copy[i] = mem_strdup(texts[i]);
    }
    return copy;
}

static void free_texts(char **texts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(texts[i]);
    }
    free(texts);
}

ColumnSpec column_spec_new(const char *name) {
    return (ColumnSpec){.name = mem_strdup(name),
                        .scale = 1,
                        .min = -INFINITY,
                        .max = INFINITY,
                        .fill = NAN,
                        .floor = -INFINITY,
                        .reach = {-INFINITY, INFINITY},
                        .fade_range = {-INFINITY, INFINITY}};
}

void column_spec_make_event(ColumnSpec *column, EventRule threshold) {
    column->event = threshold;
    column->level_count = 2;
    column->levels = mem_alloc(column->level_count, sizeof *column->levels);
    column->levels[0] = mem_strdup("false");
    column->levels[1] = mem_strdup("true");
}

const char *column_spec_source(const ColumnSpec *column) {
    if (column->derive != DERIVE_NONE) {
        return NULL;
    }
    return column->column ? column->column : column->name;
}

void column_spec_free(ColumnSpec *column) {
    free(column->name);
    free(column->column);
    free(column->unit);
    free_texts(column->levels, column->level_count);
    *column = (ColumnSpec){0};
}

size_t spec_dimension(const ModelSpec *spec) {
    size_t dimension = 0;
    for (size_t i = 0; i < spec->input_count; i++) {
        dimension += size_max(spec->inputs[i].level_count, 1);
    }
    return dimension;
}

size_t spec_class_count(const ModelSpec *spec) {
    return spec->target_count ? spec->targets[0].level_count : 0;
}

size_t spec_output_count(const ModelSpec *spec) {
    return spec_class_count(spec) > 2 ? spec_class_count(spec) : spec->target_count;
}

size_t spec_max_lag(const ModelSpec *spec) {
    size_t lag = 0;
    for (size_t i = 0; i < spec->input_count; i++) {
        lag = size_max(lag, spec->inputs[i].lag);
    }
    return lag;
}

size_t spec_max_ahead(const ModelSpec *spec) {
    size_t ahead = 0;
    for (size_t i = 0; i < spec->target_count; i++) {
        ahead = size_max(ahead, spec->targets[i].ahead);
    }
    return ahead;
}

bool spec_needs_history(const ModelSpec *spec) {
    bool holds = false;
    for (size_t i = 0; i < spec->input_count; i++) {
        holds |= spec->inputs[i].hold > 0 || spec->inputs[i].is_on_change;
    }
    return holds || spec->time.resample || spec->join_max_age_s > 0 || spec_max_lag(spec) > 0 ||
           spec_max_ahead(spec) > 0;
}

bool spec_has_series(const ModelSpec *spec) {
    return spec->series.column || spec->series.topic_level > 0;
}

bool spec_warms_by_default(const ModelSpec *spec) {
    return spec_max_lag(spec) + spec_max_ahead(spec) > 0 && !spec_has_series(spec);
}

RecentMap spec_series_table(const ModelSpec *spec) {
    return (RecentMap){.max_count = spec_has_series(spec) ? spec->series.max_count : MAX_STREAMS,
                       .max_bytes = spec_has_series(spec) ? MAX_SERIES_BYTES : MAX_STREAM_BYTES,
                       .max_age = spec->series.idle_s};
}

static ColumnSpec *copy_columns(const ColumnSpec *columns, size_t count) {
    ColumnSpec *copy = mem_alloc(count, sizeof *copy);
    for (size_t i = 0; i < count; i++) {
        copy[i] = columns[i];
        copy[i].name = mem_strdup(columns[i].name);
        copy[i].column = copy_text(columns[i].column);
        copy[i].unit = copy_text(columns[i].unit);
        copy[i].levels = copy_texts(columns[i].levels, columns[i].level_count);
    }
    return copy;
}

ModelSpec spec_copy(const ModelSpec *spec) {
    ModelSpec copy = *spec;
    copy.features = feature_spec_copy(&spec->features);
    copy.inputs = copy_columns(spec->inputs, spec->input_count);
    copy.targets = copy_columns(spec->targets, spec->target_count);
    copy.missing = copy_texts(spec->missing, spec->missing_count);
    copy.time.columns = copy_texts(spec->time.columns, spec->time.column_count);
    copy.series.column = copy_text(spec->series.column);
    copy.prefixes = copy_texts(spec->prefixes, spec->prefix_count);
    copy.long_table =
        (LongSpec){copy_text(spec->long_table.name), copy_text(spec->long_table.value)};
    return copy;
}

static void free_columns(ColumnSpec *columns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        column_spec_free(&columns[i]);
    }
    free(columns);
}

void spec_free(ModelSpec *spec) {
    free_columns(spec->inputs, spec->input_count);
    free_columns(spec->targets, spec->target_count);
    free_texts(spec->missing, spec->missing_count);
    free_texts(spec->time.columns, spec->time.column_count);
    free(spec->series.column);
    free_texts(spec->prefixes, spec->prefix_count);
    free(spec->long_table.name);
    free(spec->long_table.value);
    feature_spec_free(&spec->features);
    *spec = (ModelSpec){0};
}
