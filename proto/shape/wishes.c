#include "proto/shape/wishes.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/features/feature_json.h"
#include "proto/features/spec_json.h"

#include <stdlib.h>
#include <string.h>

static const char KEYS[] = "rows features count seed lengthscale tune fixed later from classify "
                           "inputs ignore categorical fill lagged lags ahead derive";
static const char *const HOLD_OUT_NAMES[] = {"blocks", "rows", NULL};

enum { PENALTY, PERSONAL, HAC_LAGS };
static const char *const SETTING_NAMES[] = {"penalty", "personal", "hac_lags", NULL};

static const struct {
    const char *key;
    size_t offset;
} LISTS[] = {{"inputs", offsetof(InitOptions, inputs)},
             {"ignore", offsetof(InitOptions, ignored)},
             {"categorical", offsetof(InitOptions, categorical)},
             {"fill", offsetof(InitOptions, fills)},
             {"lagged", offsetof(InitOptions, lagged)}};

static NameList *list_at(const InitOptions *options, size_t index) {
    return (NameList *)((char *)options + LISTS[index].offset);
}

static void add_name(NameList *list, const char *name) {
    if (name && !name_list_has(list, name)) {
        name_list_add(list, name);
    }
}

static void read_names(JsonNode node, NameList *list) {
    for (size_t i = 0, count = json_array(node, SPEC_MAX_INPUTS); i < count; i++) {
        add_name(list, json_text(json_require(json_element(node, i)), ""));
    }
}

static void add_distance(size_t *distances, size_t *count, size_t room, size_t distance) {
    for (size_t i = 0; i < *count; i++) {
        distance = distances[i] == distance ? 0 : distance;
    }
    if (distance && *count < room) {
        distances[(*count)++] = distance;
    }
}

static void read_distances(JsonNode node, size_t *distances, size_t *count, size_t room) {
    for (size_t i = 0, length = json_array(node, room); i < length; i++) {
        add_distance(distances, count, room,
                     json_size(json_require(json_element(node, i)), 1, 1, SPEC_MAX_LAG));
    }
}

/* A bit for each of the names that the list holds. */
static unsigned read_choices(JsonNode node, const char *const *names) {
    unsigned bits = 0;
    for (size_t i = 0, count = json_array(node, 32); i < count; i++) {
        bits |= 1U << json_choice(json_require(json_element(node, i)), names, 0);
    }
    return bits;
}

/* The flags under which init reads rows as this model does. */
static void follow_model(const ModelSpec *spec, InitOptions *options) {
    for (size_t i = 0; i < spec->target_count; i++) {
        add_name(&options->targets, spec->targets[i].event.side
                                        ? spec->targets[i].name
                                        : column_spec_source(&spec->targets[i]));
        add_distance(options->horizons, &options->horizon_count, COUNT_OF(options->horizons),
                     spec->input_count ? 0 : spec->targets[i].ahead);
    }
    for (size_t i = 0; i < spec->input_count; i++) {
        add_name(&options->categorical,
                 spec->inputs[i].level_count ? column_spec_source(&spec->inputs[i]) : NULL);
    }
    for (size_t i = 0; i < spec->missing_count; i++) {
        add_name(&options->missing, spec->missing[i]);
    }
    for (size_t i = 0; i < spec->time.column_count; i++) {
        add_name(&options->time_columns, spec->time.columns[i]);
    }
    options->classifies |= spec_class_count(spec) > 0;
    options->transform = spec->targets->transform;
    options->intercept = spec->intercept;
    options->join_max_age_s = spec->join_max_age_s;
    options->time_unit = spec->time.unit;
    options->utc_offset_hours = spec->time.utc_offset_hours;
    options->zone = spec->time.zone;
    options->dialect.dates = spec->time.order;
    options->resample_s = spec->time.resample ? spec->time.step_s : 0;
    options->series = spec->series;
    options->series.column = spec->series.column ? mem_strdup(spec->series.column) : NULL;
}

static void read_columns(JsonNode node, const Recipe *recipe, Wishes *wishes) {
    InitOptions *options = &wishes->options;
    JsonNode from = json_member(node, "from");
    ModelSpec bare = {0};
    if (from.json) {
        spec_read(from, &bare);
    }
    wishes->from = recipe->model.input_count ? from.json : json_get(recipe->document, "model");
    if (json_ok(node)) {
        follow_model(from.json && recipe->model.input_count ? &bare : &recipe->model, options);
    }
    spec_free(&bare);
    for (size_t i = 0; i < COUNT_OF(LISTS); i++) {
        read_names(json_member(node, LISTS[i].key), list_at(options, i));
    }
    read_names(json_member(node, "later"), &options->later);
    read_distances(json_member(node, "lags"), options->lags, &options->lag_count,
                   COUNT_OF(options->lags));
    read_distances(json_member(node, "ahead"), options->horizons, &options->horizon_count,
                   COUNT_OF(options->horizons));
    for (size_t i = 0; i < options->horizon_count; i++) {
        options->ahead = size_max(options->ahead, options->horizons[i]);
    }
    options->derives = read_choices(json_member(node, "derive"), DERIVE_NAMES);
    options->classifies |= json_bool(json_member(node, "classify"), false);
}

/* Without a record, a setting is the person's if the file has it. But a ridge beside inputs has
 * always been tuned anew. */
static unsigned fixed_by_hand(const Recipe *recipe) {
    const cJSON *learning = json_get(recipe->document, "learning");
    unsigned fixed = recipe->model.input_count ? 1U << PERSONAL | 1U << HAC_LAGS : 0;
    for (unsigned i = 0; !recipe->model.input_count && SETTING_NAMES[i]; i++) {
        fixed |= json_get(learning, SETTING_NAMES[i]) ? 1U << i : 0;
    }
    return fixed;
}

static void read_tuning(JsonNode node, const Recipe *recipe, Wishes *wishes) {
    InitOptions *options = &wishes->options;
    const Learning *learning = &recipe->learning;
    const FeatureSpec *features = &recipe->model.features;
    bool is_pooled = method_traits(learning)->fits_pooled;
    bool is_named = recipe->model.input_count || json_get(wishes->from, "features");
    options->feature_kind = json_choice(json_member(node, "features"), FEATURE_KIND_NAMES,
                                        is_named    ? features->kind
                                        : is_pooled ? FEATURES_AUTO
                                                    : FEATURES_FOURIER);
    const cJSON *named = json_get(wishes->from, "features");
    options->feature_count = json_size(
        json_member(node, "count"), (size_t)json_get_count(named, "count"), 1, FEATURE_MAX_COUNT);
    options->seed =
        json_count(json_member(node, "seed"),
                   features->kind == FEATURES_LINEAR ? 1 : features->seed, 0, UINT64_C(1) << 53);
    options->lengthscale =
        json_positive(json_member(node, "lengthscale"),
                      json_get(named, "lengthscale") ? json_get_number(named, "lengthscale") : 0);
    options->hold_out = json_choice(json_member(node, "tune"), HOLD_OUT_NAMES, HOLD_BLOCKS);
    wishes->keeps_features = !wishes->from && options->feature_kind != FEATURES_AUTO &&
                             !json_member(node, "features").json;
    unsigned fixed = read_choices(json_member(node, "fixed"), SETTING_NAMES) |
                     (wishes->rows ? 0 : fixed_by_hand(recipe));
    options->learning = *learning;
    options->tune_lambda = !(fixed >> PENALTY & 1) && learning->penalty.kind == PENALTY_RIDGE;
    options->hac = fixed >> HAC_LAGS & 1 ? HAC_GIVEN : HAC_DEFAULT;
    options->personal = is_pooled && !(fixed >> PERSONAL & 1) ? PERSONAL_AUTO
                        : learning->personal                  ? PERSONAL_ON
                                                              : PERSONAL_OFF;
}

bool wishes_read(const Recipe *recipe, Wishes *wishes, Error *error) {
    *wishes = (Wishes){0};
    JsonNode learning = json_member(json_root(recipe->document, "", error), "learning");
    JsonNode node = json_member(learning, "shape");
    wishes->is_recorded = json_object(node, KEYS);
    wishes->rows = json_count(json_member(node, "rows"), 0, 0, UINT64_C(1) << 53);
    read_columns(node, recipe, wishes);
    read_tuning(node, recipe, wishes);
    wishes->renews =
        json_bool(json_member(learning, "renew"), wishes->is_recorded) && !wishes->keeps_features;
    return json_ok(node);
}

void wishes_free(Wishes *wishes) {
    init_options_free(&wishes->options);
}

bool wishes_check(const Recipe *recipe, Error *error) {
    Wishes wishes;
    bool ok = wishes_read(recipe, &wishes, error);
    wishes_free(&wishes);
    return ok;
}

/* Robust errors double a summary and slow learning. That is worth it unasked only where the
 * coefficients mean something, and there it costs little. */
TuneGoal wishes_goal(const InitOptions *options, const ModelSpec *spec) {
    const MethodTraits *traits = method_traits(&options->learning);
    bool has_amounts = spec_class_count(spec) == 0;
    bool wants_lags = options->hac == HAC_AUTO ||
                      (options->hac == HAC_DEFAULT && options->feature_kind == FEATURES_LINEAR);
    return (TuneGoal){.hold_out = options->hold_out,
                      .lengthscale = options->lengthscale,
                      .tunes_lambda = options->tune_lambda,
                      .tunes_personal = has_amounts && options->personal == PERSONAL_AUTO,
                      .tunes_hac_lags = has_amounts && traits->shares_sums && wants_lags,
                      .fills_batch = traits->approaches_fit && !options->learning.min_new_rows};
}

static void write_names(cJSON *json, const char *key, const NameList *list) {
    cJSON_DeleteItemFromObjectCaseSensitive(json, key);
    if (list->count) {
        json_set(json, key,
                 cJSON_CreateStringArray((const char *const *)list->items, (int)list->count));
    }
}

static void write_choices(cJSON *json, const char *key, const char *const *names, unsigned bits) {
    cJSON *array = bits ? cJSON_AddArrayToObject(json, key) : NULL;
    for (unsigned i = 0; names[i]; i++) {
        if (bits >> i & 1) {
            cJSON_AddItemToArray(array, cJSON_CreateString(names[i]));
        }
    }
}

static void write_distances(cJSON *json, const char *key, const size_t *distances, size_t count) {
    cJSON *array = count ? cJSON_AddArrayToObject(json, key) : NULL;
    for (size_t i = 0; i < count; i++) {
        cJSON_AddItemToArray(array, cJSON_CreateNumber((double)distances[i]));
    }
}

static cJSON *tuning_to_json(const InitOptions *options) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "features", FEATURE_KIND_NAMES[options->feature_kind]);
    if (options->feature_count) {
        json_add_count(json, "count", options->feature_count);
    }
    if (options->seed != 1) {
        json_add_count(json, "seed", options->seed);
    }
    if (options->lengthscale > 0) {
        cJSON_AddNumberToObject(json, "lengthscale", options->lengthscale);
    }
    if (options->hold_out != HOLD_BLOCKS) {
        cJSON_AddStringToObject(json, "tune", HOLD_OUT_NAMES[options->hold_out]);
    }
    write_choices(json, "fixed", SETTING_NAMES,
                  (options->tune_lambda ? 0 : 1U << PENALTY) |
                      (options->personal == PERSONAL_AUTO ? 0 : 1U << PERSONAL) |
                      (options->hac == HAC_GIVEN ? 1U << HAC_LAGS : 0));
    return json;
}

cJSON *wishes_after_sample(const InitOptions *options, const NameList *later, uint64_t rows) {
    if (options->feature_kind != FEATURES_AUTO) {
        return NULL;
    }
    cJSON *json = tuning_to_json(options);
    write_names(json, "later", later);
    json_add_count(json, "rows", rows);
    return json;
}

static char **copy_names(const NameList *list, size_t *count) {
    char **names = mem_alloc(list->count, sizeof *names);
    for (*count = 0; *count < list->count; ++*count) {
        names[*count] = mem_strdup(list->items[*count]);
    }
    return names;
}

ModelSpec wishes_bare_model(const InitOptions *options) {
    ModelSpec spec = {.intercept = options->intercept,
                      .join_max_age_s = options->join_max_age_s,
                      .series = options->series,
                      .features = feature_spec_default(FEATURES_LINEAR, 0, 0, 0),
                      .time = {.step_s = options->resample_s,
                               .resample = options->resample_s > 0,
                               .utc_offset_hours = options->utc_offset_hours,
                               .zone = options->zone,
                               .order = options->dialect.dates,
                               .unit = options->time_unit},
                      .targets = mem_alloc(options->targets.count, sizeof(ColumnSpec))};
    spec.series.column = options->series.column ? mem_strdup(options->series.column) : NULL;
    spec.missing = copy_names(&options->missing, &spec.missing_count);
    spec.time.columns = copy_names(&options->time_columns, &spec.time.column_count);
    for (; spec.target_count < options->targets.count; spec.target_count++) {
        spec.targets[spec.target_count] =
            column_spec_new(options->targets.items[spec.target_count]);
        spec.targets[spec.target_count].transform = options->transform;
    }
    return spec;
}

cJSON *wishes_before_rows(const InitOptions *options) {
    cJSON *json = tuning_to_json(options);
    for (size_t i = 0; i < COUNT_OF(LISTS); i++) {
        write_names(json, LISTS[i].key, list_at(options, i));
    }
    write_distances(json, "lags", options->lags, options->lag_count);
    write_distances(json, "ahead", options->horizons, options->horizon_count);
    write_choices(json, "derive", DERIVE_NAMES, options->derives);
    if (options->classifies) {
        cJSON_AddTrueToObject(json, "classify");
    }
    return json;
}

cJSON *wishes_renewed(const Wishes *wishes, const ModelSpec *spec, uint64_t rows) {
    const NameList *open = &wishes->options.later;
    NameList later = {0};
    for (size_t i = 0; i < open->count; i++) {
        bool is_taken = false;
        for (size_t k = 0; k < spec->input_count; k++) {
            const char *source = column_spec_source(&spec->inputs[k]);
            is_taken |= source && name_list_has(&(NameList){&open->items[i], 1}, source);
        }
        add_name(&later, is_taken ? NULL : open->items[i]);
    }
    cJSON *json = wishes->from ? wishes_before_rows(&wishes->options)
                               : wishes_after_sample(&wishes->options, &later, rows);
    if (wishes->from) {
        json_set(json, "from", cJSON_Duplicate(wishes->from, true));
        json_add_count(json, "rows", rows);
    }
    name_list_free(&later);
    return json;
}

static cJSON *object_at(cJSON *object, const char *key) {
    if (!cJSON_IsObject(json_get(object, key))) {
        json_set(object, key, cJSON_CreateObject());
    }
    return json_get(object, key);
}

/* Whoever asks for new features no longer wants those that were named by hand. */
Recipe *wishes_apply(const Recipe *recipe, const cJSON *keys, Error *error) {
    cJSON *document = cJSON_Duplicate(recipe->document, true);
    cJSON *wishes = object_at(object_at(document, "learning"), "shape");
    if (!json_get(wishes, "features")) {
        bool fits_pooled = method_traits(&recipe->learning)->fits_pooled;
        cJSON_AddStringToObject(wishes, "features",
                                FEATURE_KIND_NAMES[fits_pooled ? FEATURES_AUTO : FEATURES_FOURIER]);
    }
    const cJSON *key = NULL;
    cJSON_ArrayForEach(key, keys) {
        json_set(wishes, key->string, cJSON_Duplicate(key, true));
    }
    Recipe *wished = recipe_from_json(document, recipe->name, error);
    cJSON_Delete(document);
    if (wished && !wishes_check(wished, error)) {
        recipe_free(wished);
        return NULL;
    }
    return wished;
}
