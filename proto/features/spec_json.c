#include "proto/features/spec_json.h"

#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/base/zone.h"
#include "proto/features/feature_json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char INPUT_KEYS[] =
    "name center scale min max fill levels unseen column derive lag "
    "hold on_change optional outside transform shift unit reach circle";
static const char TARGET_KEYS[] =
    "name center scale min max column ahead classes floor outside transform shift unit "
    "above below circle fade_min fade_max held_out";

static const char *const OUTSIDE_NAMES[] = {"reject", "missing", NULL};

static const char *read_name(JsonNode node, const char *fallback) {
    const char *name = json_text(node, fallback);
    if (node.json && json_ok(node) && (!*name || cell_trim(slice_of(name)).size != strlen(name))) {
        json_fail(node, "must not be empty, nor start or end with a blank");
    }
    return name;
}

/* A table's category is taken as it is, blanks and all. */
static const char *read_level(JsonNode node, const char *fallback) {
    const char *level = json_text(node, fallback);
    return *level ? level : read_name(node, fallback);
}

static char **read_names(JsonNode node, const char *(*read)(JsonNode, const char *),
                         size_t max_count, size_t *count) {
    *count = json_array(node, max_count);
    char **names = mem_alloc(*count, sizeof *names);
    for (size_t i = 0; i < *count; i++) {
        JsonNode element = json_require(json_element(node, i));
        names[i] = mem_strdup(read(element, ""));
        for (size_t j = 0; j < i; j++) {
            if (strcmp(names[i], names[j]) == 0) {
                json_fail(element, "\"%s\" appears twice", names[i]);
            }
        }
    }
    if (node.json && *count == 0) {
        json_fail(node, "must not be empty");
    }
    return names;
}

static void forbid(JsonNode node, const char *keys[], const char *why) {
    for (size_t i = 0; keys[i]; i++) {
        JsonNode member = json_member(node, keys[i]);
        if (member.json) {
            json_fail(member, "%s", why);
        }
    }
}

static void read_category(JsonNode node, ColumnSpec *column) {
    forbid(node,
           (const char *[]){"center", "scale", "min", "max", "derive", "outside", "transform",
                            "shift", "unit", "reach", "circle", NULL},
           "does not go with `levels`");
    column->levels =
        read_names(json_member(node, "levels"), read_level, SPEC_MAX_LEVELS, &column->level_count);
    column->unseen = json_choice(json_member(node, "unseen"), UNSEEN_NAMES, UNSEEN_SKIP);
    const char *fill = json_text(json_member(node, "fill"), NULL);
    for (size_t i = 0; fill && i < column->level_count; i++) {
        if (strcmp(fill, column->levels[i]) == 0) {
            column->fill = (double)i;
        }
    }
    if (fill && isnan(column->fill)) {
        json_fail(json_member(node, "fill"), "\"%s\" is not one of the levels", fill);
    }
}

/* A row of another class is rejected, so that its sender hears of it. */
static void read_classes(JsonNode node, ColumnSpec *column) {
    forbid(node,
           (const char *[]){"center", "scale", "min", "max", "floor", "outside", "transform",
                            "shift", "unit", "circle", "fade_min", "fade_max", NULL},
           "does not go with `classes`");
    JsonNode classes = json_member(node, "classes");
    column->levels = read_names(classes, read_level, SPEC_MAX_CLASSES, &column->level_count);
    column->unseen = UNSEEN_REJECT;
    if (column->level_count < 2) {
        json_fail(classes, "needs at least two entries");
    }
}

static void read_transform(JsonNode node, ColumnSpec *column) {
    column->transform =
        json_choice(json_member(node, "transform"), TRANSFORM_NAMES, TRANSFORM_NONE);
    column->shift = json_number(json_member(node, "shift"), 0);
    if (column->transform == TRANSFORM_SIN || column->transform == TRANSFORM_COS) {
        JsonNode circle = json_require(json_member(node, "circle"));
        json_doubles(circle, column->circle, 2);
        if (!isnormal(column_period(column)) || column_period(column) < 0) {
            json_fail(circle, "expected where a turn starts and ends, such as [0, 360]");
        }
        forbid(node, (const char *[]){"floor", "fade_min", "fade_max", NULL},
               "does not go with an angle");
    } else {
        forbid(node, (const char *[]){"circle", NULL}, "needs the `transform` sin or cos");
    }
    if (column->transform != TRANSFORM_LOG) {
        forbid(node, (const char *[]){"shift", NULL}, "needs `transform` to be log");
    } else if (column->fill + column->shift <= 0) {
        json_fail(json_member(node, "fill"), "has no logarithm: it must be above %g",
                  0 - column->shift);
    }
}

static void read_reach(JsonNode node, double reach[2]) {
    if (node.json) {
        json_doubles(node, reach, 2);
    }
    if (!(reach[0] < 0 && reach[1] > 0)) {
        json_fail(node, "expected a number below 0, then one above 0");
    }
}

static double read_share(JsonNode node) {
    double share = json_number(node, 0);
    if (share < 0 || share > 1) {
        json_fail(node, "expected a number from 0 to 1");
    }
    return share;
}

static void read_held_out(JsonNode node, HeldOut *held_out) {
    json_object(node, "linear last growth quantiles");
    held_out->linear = read_share(json_member(node, "linear"));
    held_out->last = read_share(json_member(node, "last"));
    held_out->growth = read_share(json_member(node, "growth"));
    JsonNode quantiles = json_member(node, "quantiles");
    if (quantiles.json) {
        json_doubles(quantiles, held_out->quantiles, SPEC_QUANTILES);
    }
    for (size_t i = 1; quantiles.json && i < SPEC_QUANTILES; i++) {
        if (held_out->quantiles[i] < held_out->quantiles[i - 1]) {
            json_fail(quantiles, "must not fall");
        }
    }
}

static void read_quantity(JsonNode node, bool intercept, ColumnSpec *column) {
    forbid(node, (const char *[]){"unseen", NULL}, "needs `levels`");
    double center = json_number(json_member(node, "center"), 0);
    column->center = intercept ? center : 0;
    column->scale = json_positive(json_member(node, "scale"), 1);
    column->min = json_number(json_member(node, "min"), -INFINITY);
    column->max = json_number(json_member(node, "max"), INFINITY);
    column->fill = json_number(json_member(node, "fill"), NAN);
    column->derive = json_choice(json_member(node, "derive"), DERIVE_NAMES, DERIVE_NONE);
    column->floor = json_number(json_member(node, "floor"), -INFINITY);
    const char *unit = read_name(json_member(node, "unit"), NULL);
    column->unit = unit ? mem_strdup(unit) : NULL;
    column->skips_outside = json_choice(json_member(node, "outside"), OUTSIDE_NAMES, 0);
    read_transform(node, column);
    read_reach(json_member(node, "reach"), column->reach);
    column->fade_range[0] = json_number(json_member(node, "fade_min"), -INFINITY);
    column->fade_range[1] = json_number(json_member(node, "fade_max"), INFINITY);
    if (column->fade_range[0] > column->fade_range[1]) {
        json_fail(json_member(node, "fade_min"), "is above fade_max");
    }
    if (column->floor > column->max) {
        json_fail(json_member(node, "floor"), "%g is above max, %g", column->floor, column->max);
    }
    if (column->min > column->max) {
        json_fail(json_member(node, "min"), "%g is above max, %g", column->min, column->max);
    }
    if (!isfinite(1 / column->scale)) {
        json_fail(json_member(node, "scale"), "is too small to divide by");
    }
    if (fabs((column->fill - column->center) / column->scale) > SPEC_MAX_SCALED) {
        json_fail(json_member(node, "fill"), "is too far from the center");
    }
    if (column->derive != DERIVE_NONE) {
        forbid(node,
               (const char *[]){"column", "lag", "fill", "hold", "on_change", "transform", "unit",
                                NULL},
               "does not go with `derive`");
    }
}

static void read_event(JsonNode node, ColumnSpec *column) {
    forbid(node,
           (const char *[]){"center", "scale", "floor", "transform", "fade_min", "fade_max", NULL},
           "does not go with an event");
    bool is_above = json_member(node, "above").json;
    if (is_above) {
        forbid(node, (const char *[]){"below", NULL}, "does not go with `above`");
    }
    read_quantity(node, false, column);
    double value = json_number(json_member(node, is_above ? "above" : "below"), 0);
    column_spec_make_event(column, (EventRule){is_above ? 1 : -1, value});
    JsonNode classes = json_member(node, "classes");
    for (size_t i = 0; i < json_array(classes, column->level_count); i++) {
        if (strcmp(json_text(json_element(classes, i), ""), column->levels[i]) != 0) {
            json_fail(classes, "those of an event are \"false\" and \"true\"");
        }
    }
}

static ColumnSpec read_column(JsonNode node, const char *keys, bool intercept) {
    json_object(json_require(node), keys);
    ColumnSpec column = column_spec_new(read_name(json_require(json_member(node, "name")), ""));
    const char *source = read_name(json_member(node, "column"), column.name);
    column.column = strcmp(source, column.name) != 0 ? mem_strdup(source) : NULL;
    column.lag = json_size(json_member(node, "lag"), 0, 0, SPEC_MAX_LAG);
    column.ahead = json_size(json_member(node, "ahead"), 0, 0, SPEC_MAX_LAG);
    column.hold = json_size(json_member(node, "hold"), 0, 0, SPEC_MAX_LAG);
    column.is_optional = json_bool(json_member(node, "optional"), false);
    column.is_on_change = json_bool(json_member(node, "on_change"), false);
    if (column.is_on_change) {
        forbid(node, (const char *[]){"hold", NULL}, "does not go with `on_change`");
    }
    read_held_out(json_member(node, "held_out"), &column.held_out);
    if (json_member(node, "levels").json) {
        read_category(node, &column);
    } else if (json_member(node, "above").json || json_member(node, "below").json) {
        read_event(node, &column);
    } else if (json_member(node, "classes").json) {
        read_classes(node, &column);
    } else {
        read_quantity(node, intercept, &column);
    }
    return column;
}

static ColumnSpec *read_columns(JsonNode node, const char *keys, size_t max_count, bool intercept,
                                size_t *count) {
    *count = json_array(json_require(node), max_count);
    if (*count == 0) {
        json_fail(node, "needs at least one entry");
    }
    ColumnSpec *columns = mem_alloc(*count, sizeof *columns);
    for (size_t i = 0; i < *count; i++) {
        columns[i] = read_column(json_element(node, i), keys, intercept);
        for (size_t j = 0; j < i; j++) {
            if (strcmp(columns[i].name, columns[j].name) == 0) {
                json_fail(json_member(json_element(node, i), "name"), "\"%s\" appears twice",
                          columns[i].name);
            }
        }
    }
    return columns;
}

static void read_missing(JsonNode node, ModelSpec *spec) {
    spec->missing_count = json_array(node, SPEC_MAX_SENTINELS);
    spec->missing = mem_alloc(spec->missing_count, sizeof *spec->missing);
    for (size_t i = 0; i < spec->missing_count; i++) {
        JsonNode element = json_require(json_element(node, i));
        char number[NUMBER_TEXT_SIZE];
        spec->missing[i] =
            mem_strdup(cJSON_IsNumber(element.json) ? number_text(json_number(element, 0), number)
                                                    : json_text(element, ""));
    }
}

static void read_zone(JsonNode node, TimeSpec *time) {
    const char *name = json_text(json_member(node, "zone"), NULL);
    time->zone = name ? zone_find(slice_of(name)) : NULL;
    if (name && !time->zone) {
        json_fail(json_member(node, "zone"), "\"%s\" %s", name, ZONE_UNKNOWN);
    }
    if (name) {
        forbid(node, (const char *[]){"utc_offset_hours", NULL}, "does not go with `zone`");
    }
    time->uses_written_zone = json_bool(json_member(node, "written_zone"), false);
}

static void read_time(JsonNode node, TimeSpec *time) {
    json_object(node, "columns step_seconds utc_offset_hours order unit resample warm_start zone "
                      "written_zone day_of_year midnight_ends_day");
    read_zone(node, time);
    time->has_day_of_year = json_bool(json_member(node, "day_of_year"), false);
    time->midnight_ends_day = json_bool(json_member(node, "midnight_ends_day"), false);
    time->columns = read_names(json_member(node, "columns"), read_name, SPEC_MAX_TIME_COLUMNS,
                               &time->column_count);
    time->step_s = json_positive(json_member(node, "step_seconds"), 0);
    time->utc_offset_hours = json_number(json_member(node, "utc_offset_hours"), 0);
    time->order = json_choice(json_member(node, "order"), DATE_ORDER_NAMES, DATES_AUTO);
    time->unit = json_choice(json_member(node, "unit"), TIME_UNIT_NAMES, TIME_AUTO);
    time->resample = json_bool(json_member(node, "resample"), false);
    if (time->resample && time->step_s == 0) {
        json_fail(json_member(node, "resample"), "needs `step_seconds`");
    }
    if (fabs(time->utc_offset_hours) > 24) {
        json_fail(json_member(node, "utc_offset_hours"), "expected a number from -24 to 24");
    }
}

static void read_series(JsonNode node, SeriesSpec *series) {
    if (!json_object(node, "column topic_level max idle_seconds")) {
        return;
    }
    const char *column = read_name(json_member(node, "column"), NULL);
    series->column = column ? mem_strdup(column) : NULL;
    series->topic_level = json_size(json_member(node, "topic_level"), 0, 1, SPEC_MAX_TOPIC_LEVEL);
    series->max_count =
        json_size(json_member(node, "max"), SPEC_DEFAULT_SERIES, 1, SPEC_MAX_SERIES);
    series->idle_s =
        json_size(json_member(node, "idle_seconds"), SPEC_DEFAULT_IDLE_S, 1, UINT32_MAX);
    if (!series->column && series->topic_level == 0) {
        json_fail(node, "needs `column` or `topic_level`");
    }
}

static void read_long_table(JsonNode node, ModelSpec *spec) {
    if (!json_object(node, "name value")) {
        return;
    }
    spec->long_table.name = mem_strdup(read_name(json_require(json_member(node, "name")), ""));
    spec->long_table.value = mem_strdup(read_name(json_require(json_member(node, "value")), ""));
    if (spec->join_max_age_s == 0 && !spec->time.resample) {
        json_fail(node, "needs `join` or `time.resample`, to make rows of the readings");
    }
}

static bool is_angle_pair(const ColumnSpec *sine, const ColumnSpec *cosine) {
    return sine->transform == TRANSFORM_SIN && cosine->transform == TRANSFORM_COS &&
           strcmp(column_spec_source(sine), column_spec_source(cosine)) == 0 &&
           sine->ahead == cosine->ahead && column_period(sine) == column_period(cosine);
}

static void check_angle_targets(JsonNode node, const ModelSpec *spec) {
    for (size_t j = 0; j < spec->target_count; j++) {
        if (j + 1 < spec->target_count && is_angle_pair(&spec->targets[j], &spec->targets[j + 1])) {
            j++;
        } else if (column_period(&spec->targets[j]) > 0) {
            json_fail(json_element(node, j),
                      "an angle takes two targets of one column: its sin, and next its cos");
        }
    }
}

static void check_whole(JsonNode node, const ModelSpec *spec) {
    JsonNode inputs = json_member(node, "inputs");
    for (size_t i = 0; i < spec->input_count; i++) {
        const char *source = column_spec_source(&spec->inputs[i]);
        for (size_t j = 0; source && j < spec->target_count; j++) {
            const ColumnSpec *target = &spec->targets[j];
            if (spec->inputs[i].lag + target->ahead == 0 &&
                strcmp(source, target->column ? target->column : target->name) == 0) {
                json_fail(json_element(inputs, i),
                          "\"%s\" is also a target; that needs `lag` here or `ahead` there",
                          source);
            }
        }
    }
    for (size_t j = 0; spec->target_count > 1 && j < spec->target_count; j++) {
        if (spec->targets[j].level_count) {
            json_fail(json_element(json_member(node, "targets"), j),
                      "has classes, so it must be the only target");
        }
    }
    if (json_ok(node)) {
        check_angle_targets(json_member(node, "targets"), spec);
    }
    if (spec_dimension(spec) > SPEC_MAX_DIMENSION) {
        json_fail(inputs, "come to %zu with their levels, but the limit is %d",
                  spec_dimension(spec), SPEC_MAX_DIMENSION);
    }
    size_t span = spec_max_lag(spec) + spec_max_ahead(spec);
    if ((span + 1) * (spec->input_count + spec->target_count) > SPEC_MAX_HISTORY_VALUES) {
        json_fail(inputs, "columns times the rows that `lag` and `ahead` span must not pass %d",
                  SPEC_MAX_HISTORY_VALUES);
    }
    if (span > 0 && spec->time.column_count > 0 && spec->time.step_s == 0) {
        json_fail(json_member(json_member(node, "time"), "step_seconds"),
                  "is required with `lag` or `ahead`, to tell a gap from the next row");
    }
}

/* Normal rows lie about the root of their dimension from their mean, give or take 0.7. */
static double default_edge(const ModelSpec *spec) {
    enum { MARGIN = 3, MAX_JOINT = 64 /* so many are judged together */ };
    return ceil(sqrt((double)size_min(spec_dimension(spec), MAX_JOINT))) + MARGIN;
}

/* Of a model whose inputs the agents are to find. */
static void read_bare_features(JsonNode node, ModelSpec *spec) {
    json_object(node, "kind count seed lengthscale");
    spec->features = feature_spec_default(
        json_choice(json_member(node, "kind"), FEATURE_KIND_NAMES, FEATURES_FOURIER), 1, 0,
        json_count(json_member(node, "seed"), 1, 0, UINT64_C(1) << 53));
    json_size(json_member(node, "count"), 1, 1, FEATURE_MAX_COUNT);
    json_positive(json_member(node, "lengthscale"), 1);
}

void spec_read(JsonNode node, ModelSpec *spec) {
    *spec = (ModelSpec){0};
    if (!json_object(json_require(node), "inputs targets missing intercept features time series "
                                         "join long prefixes edge held_out fade fade_edge")) {
        return;
    }
    spec->intercept = json_bool(json_member(node, "intercept"), true);
    bool is_bare = !json_member(node, "inputs").json;
    if (!is_bare) {
        spec->inputs = read_columns(json_member(node, "inputs"), INPUT_KEYS, SPEC_MAX_INPUTS,
                                    spec->intercept, &spec->input_count);
    }
    spec->targets = read_columns(json_member(node, "targets"), TARGET_KEYS, SPEC_MAX_TARGETS,
                                 spec->intercept, &spec->target_count);
    read_missing(json_member(node, "missing"), spec);
    read_time(json_member(node, "time"), &spec->time);
    read_series(json_member(node, "series"), &spec->series);
    JsonNode join = json_member(node, "join");
    if (json_object(join, "max_age_seconds")) {
        spec->join_max_age_s = json_positive(json_require(json_member(join, "max_age_seconds")), 0);
    }
    read_long_table(json_member(node, "long"), spec);
    spec->prefixes =
        read_names(json_member(node, "prefixes"), read_name, SPEC_MAX_INPUTS, &spec->prefix_count);
    spec->time.warm_start = json_bool(json_member(json_member(node, "time"), "warm_start"),
                                      spec_warms_by_default(spec));
    spec->edge = json_positive(json_member(node, "edge"), default_edge(spec));
    spec->fade = json_bool(json_member(node, "fade"), true);
    /* Where nobody has measured what fading costs, it waits until a row is clearly far. */
    double cautious = json_member(node, "edge").json ? 0 : 1.5 * spec->edge;
    spec->fade_edge = json_positive(json_member(node, "fade_edge"), cautious);
    JsonNode held_out = json_member(node, "held_out");
    if (json_object(held_out, "rmse rows")) {
        spec->held_out.rmse = json_positive(json_require(json_member(held_out, "rmse")), 0);
        spec->held_out.rows =
            json_size(json_require(json_member(held_out, "rows")), 0, 1, UINT32_MAX);
    }
    if (is_bare) {
        read_bare_features(json_member(node, "features"), spec);
        return;
    }
    check_whole(node, spec);
    if (json_ok(node)) {
        spec->features = feature_spec_read(json_member(node, "features"), spec_dimension(spec));
    }
}

static void add_unless(cJSON *object, const char *key, double value, double fallback) {
    if (value != fallback && isfinite(value)) {
        cJSON_AddNumberToObject(object, key, value + 0.0); /* -0 becomes 0 */
    }
}

static void add_choice(cJSON *object, const char *key, const char *const *names, unsigned choice) {
    if (choice != 0) {
        cJSON_AddStringToObject(object, key, names[choice]);
    }
}

static void add_flag(cJSON *object, const char *key, bool is_set) {
    if (is_set) {
        cJSON_AddTrueToObject(object, key);
    }
}

static void add_texts(cJSON *object, const char *key, char *const *texts, size_t count) {
    if (count > 0) {
        cJSON_AddItemToObject(object, key,
                              cJSON_CreateStringArray((const char *const *)texts, (int)count));
    }
}

static void add_held_out(cJSON *column, const HeldOut *held_out) {
    bool has_quantiles = held_out->quantiles[0] < held_out->quantiles[SPEC_QUANTILES - 1];
    if (has_quantiles || held_out->linear + held_out->last + held_out->growth > 0) {
        cJSON *json = cJSON_AddObjectToObject(column, "held_out");
        add_unless(json, "linear", held_out->linear, 0);
        add_unless(json, "last", held_out->last, 0);
        add_unless(json, "growth", held_out->growth, 0);
        if (has_quantiles) {
            json_add_doubles(json, "quantiles", held_out->quantiles, SPEC_QUANTILES);
        }
    }
}

static void add_range(cJSON *json, const ColumnSpec *column) {
    add_unless(json, "min", column->min, -INFINITY);
    add_unless(json, "max", column->max, INFINITY);
    add_choice(json, "outside", OUTSIDE_NAMES, column->skips_outside);
}

static void add_column(cJSON *array, const ColumnSpec *column, bool is_target, bool intercept) {
    cJSON *json = json_append_object(array);
    cJSON_AddStringToObject(json, "name", column->name);
    if (column->column && strcmp(column->column, column->name) != 0) {
        cJSON_AddStringToObject(json, "column", column->column);
    }
    if (column->unit) {
        cJSON_AddStringToObject(json, "unit", column->unit);
    }
    add_choice(json, "derive", DERIVE_NAMES, column->derive);
    add_unless(json, "lag", (double)column->lag, 0);
    add_unless(json, "ahead", (double)column->ahead, 0);
    add_unless(json, "hold", (double)column->hold, 0);
    add_flag(json, "optional", column->is_optional);
    add_flag(json, "on_change", column->is_on_change);
    if (column->level_count > 0 && is_target) {
        add_texts(json, "classes", column->levels, column->level_count);
        if (column->event.side) {
            add_unless(json, column->event.side > 0 ? "above" : "below", column->event.value, NAN);
            add_range(json, column);
        }
        add_held_out(json, &column->held_out);
        return;
    }
    if (column->level_count > 0) {
        add_texts(json, "levels", column->levels, column->level_count);
        add_choice(json, "unseen", UNSEEN_NAMES, column->unseen);
        if (!isnan(column->fill)) {
            cJSON_AddStringToObject(json, "fill", column->levels[(size_t)column->fill]);
        }
        return;
    }
    add_choice(json, "transform", TRANSFORM_NAMES, column->transform);
    add_unless(json, "shift", column->shift, 0);
    if (column_period(column) > 0) {
        json_add_doubles(json, "circle", column->circle, 2);
    }
    add_unless(json, "center", intercept ? column->center : 0, 0);
    add_unless(json, "scale", column->scale, 1);
    add_range(json, column);
    add_unless(json, "fill", column->fill, NAN);
    add_unless(json, "floor", column->floor, -INFINITY);
    if (isfinite(column->reach[0])) {
        json_add_doubles(json, "reach", column->reach, 2);
    }
    add_unless(json, "fade_min", column->fade_range[0], -INFINITY);
    add_unless(json, "fade_max", column->fade_range[1], INFINITY);
    add_held_out(json, &column->held_out);
}

static void add_series(cJSON *json, const SeriesSpec *series) {
    if (series->column) {
        cJSON_AddStringToObject(json, "column", series->column);
    }
    add_unless(json, "topic_level", (double)series->topic_level, 0);
    add_unless(json, "max", (double)series->max_count, SPEC_DEFAULT_SERIES);
    add_unless(json, "idle_seconds", (double)series->idle_s, SPEC_DEFAULT_IDLE_S);
}

cJSON *spec_to_json(const ModelSpec *spec) {
    cJSON *json = cJSON_CreateObject();
    cJSON *inputs = cJSON_AddArrayToObject(json, "inputs");
    for (size_t i = 0; i < spec->input_count; i++) {
        add_column(inputs, &spec->inputs[i], false, spec->intercept);
    }
    cJSON *targets = cJSON_AddArrayToObject(json, "targets");
    for (size_t i = 0; i < spec->target_count; i++) {
        add_column(targets, &spec->targets[i], true, spec->intercept);
    }
    add_texts(json, "missing", spec->missing, spec->missing_count);
    cJSON *time = cJSON_AddObjectToObject(json, "time");
    add_texts(time, "columns", spec->time.columns, spec->time.column_count);
    add_unless(time, "step_seconds", spec->time.step_s, 0);
    add_unless(time, "utc_offset_hours", spec->time.utc_offset_hours, 0);
    add_choice(time, "order", DATE_ORDER_NAMES, spec->time.order);
    add_choice(time, "unit", TIME_UNIT_NAMES, spec->time.unit);
    if (spec->time.zone) {
        cJSON_AddStringToObject(time, "zone", zone_name(spec->time.zone));
    }
    add_flag(time, "written_zone", spec->time.uses_written_zone);
    add_flag(time, "day_of_year", spec->time.has_day_of_year);
    add_flag(time, "midnight_ends_day", spec->time.midnight_ends_day);
    add_flag(time, "resample", spec->time.resample);
    if (spec->time.warm_start != spec_warms_by_default(spec)) {
        cJSON_AddBoolToObject(time, "warm_start", spec->time.warm_start);
    }
    if (cJSON_GetArraySize(time) == 0) {
        cJSON_DeleteItemFromObjectCaseSensitive(json, "time");
    }
    if (spec_has_series(spec)) {
        add_series(cJSON_AddObjectToObject(json, "series"), &spec->series);
    }
    if (spec->join_max_age_s > 0) {
        cJSON_AddNumberToObject(cJSON_AddObjectToObject(json, "join"), "max_age_seconds",
                                spec->join_max_age_s);
    }
    if (spec->long_table.name) {
        cJSON *table = cJSON_AddObjectToObject(json, "long");
        cJSON_AddStringToObject(table, "name", spec->long_table.name);
        cJSON_AddStringToObject(table, "value", spec->long_table.value);
    }
    add_texts(json, "prefixes", spec->prefixes, spec->prefix_count);
    add_unless(json, "edge", spec->edge, 0);
    if (!spec->fade && spec->edge > 0 && spec->features.kind != FEATURES_LINEAR) {
        cJSON_AddFalseToObject(json, "fade");
    }
    add_unless(json, "fade_edge", spec->fade_edge, 0);
    if (spec->held_out.rmse > 0) {
        cJSON *held_out = cJSON_AddObjectToObject(json, "held_out");
        cJSON_AddNumberToObject(held_out, "rmse", spec->held_out.rmse);
        json_add_count(held_out, "rows", spec->held_out.rows);
    }
    cJSON_AddBoolToObject(json, "intercept", spec->intercept);
    if (spec->input_count == 0) {
        cJSON_DeleteItemFromObjectCaseSensitive(json, "inputs");
    } else {
        cJSON_AddItemToObject(json, "features", feature_spec_to_json(&spec->features));
    }
    return json;
}
