#include "proto/fit/learning_json.h"

#include "proto/fit/publish_rule.h"
#include "proto/fit/settings_check.h"

#include <math.h>
#include <string.h>

const char *const PENALTY_NAMES[] = {"none", "ridge", "lasso", "power", NULL};
static const char *const RULE_NAMES[] = {"auto", "hoerl-kennard", NULL};

enum { MAX_BATCH = 65536, MAX_TICK_MS = 60000, MAX_HAC_LAGS = 10000 };

static const double FALSE_ALARMS = 0.01;
static const double MAX_FALSE_ALARMS = 0.2;
static const Penalty UNIT_RIDGE = {.kind = PENALTY_RIDGE, .rule = LAMBDA_FIXED, .lambda = 1};

Learning learning_default(Method method) {
    Learning learning = {.method = method, .batch = 4, .tick_ms = 100, .max_silence_s = 120};
    const MethodTraits *traits = method_traits(&learning);
    learning.tolerance = traits->tolerance;
    learning.penalty.kind = traits->fits_pooled ? PENALTY_RIDGE : PENALTY_NONE;
    learning.penalty = traits->approaches_fit ? UNIT_RIDGE : learning.penalty;
    learning.min_new_rows = traits->approaches_fit ? 0 : 1;
    learning.guard = traits->fits_pooled;
    learning.false_alarms = FALSE_ALARMS;
    learning.publish = traits->shares_sums ? PUBLISH_DEFAULT : (PublishRule){0};
    return learning;
}

/* What init would choose for that model before it has seen a row. */
static Learning default_for(Method method, const ModelSpec *spec) {
    Learning learning = learning_default(method);
    bool has_classes = spec_class_count(spec) > 0;
    if (method_traits(&learning)->fits_pooled) {
        learning.penalty = has_classes ? UNIT_RIDGE : learning.penalty;
        learning.personal = spec_has_series(spec) && !has_classes;
    }
    return learning;
}

static double read_step(JsonNode node) {
    if (!cJSON_IsString(node.json)) {
        return json_positive(node, 0);
    }
    if (strcmp(json_text(node, ""), "auto") != 0) {
        json_fail(node, "expected \"auto\" or a number above 0");
    }
    return 0;
}

static void read_lambda(JsonNode node, Penalty *penalty) {
    if (!node.json || cJSON_IsString(node.json)) {
        penalty->rule = (LambdaRule)json_choice(node, RULE_NAMES, LAMBDA_AUTO);
    } else {
        penalty->rule = LAMBDA_FIXED;
        penalty->lambda = json_number(node, 0);
    }
    if (penalty->lambda < 0) {
        json_fail(node, "must not be negative");
    }
}

static Penalty read_penalty(JsonNode node, Penalty fallback) {
    if (!json_object(node, "kind lambda s")) {
        return fallback;
    }
    JsonNode kind = json_member(node, "kind");
    Penalty penalty = {.kind = (PenaltyKind)json_choice(kind, PENALTY_NAMES, PENALTY_RIDGE)};
    read_lambda(json_member(node, "lambda"), &penalty);
    JsonNode s = json_member(node, "s");
    double exponent = json_number(penalty.kind == PENALTY_POWER ? json_require(s) : s, 1);
    if (exponent < 1) {
        json_fail(s, "must be at least 1, or the objective is not convex");
    }
    penalty.s = penalty.kind == PENALTY_POWER ? exponent : 0;
    return penalty.kind == PENALTY_NONE ? (Penalty){.kind = PENALTY_NONE} : penalty;
}

static HalfLife read_half_life(JsonNode node) {
    HalfLife half_life = {0};
    if (json_object(node, "rows seconds")) {
        half_life.rows = json_positive(json_member(node, "rows"), 0);
        half_life.seconds = json_positive(json_member(node, "seconds"), 0);
        if ((half_life.rows > 0) == (half_life.seconds > 0)) {
            json_fail(node, "expected either \"rows\" or \"seconds\"");
        }
    }
    return half_life;
}

static PublishRule read_publish(JsonNode node, PublishRule fallback) {
    PublishRule rule = PUBLISH_DEFAULT;
    if (cJSON_IsBool(node.json)) {
        return cJSON_IsTrue(node.json) ? rule : (PublishRule){0};
    }
    if (!json_object(node, "growth max_age_s early_per_day")) {
        return fallback;
    }
    JsonNode early = json_member(node, "early_per_day");
    rule.growth = json_positive(json_member(node, "growth"), rule.growth);
    rule.max_age_s = json_positive(json_member(node, "max_age_s"), rule.max_age_s);
    rule.early_per_day = json_number(early, rule.early_per_day);
    if (rule.early_per_day < 0) {
        json_fail(early, "must not be negative");
    }
    return rule;
}

static Method read_method(JsonNode node) {
    /* Stored files may have `metric`, which agents now find for themselves. */
    json_object(node, "method guard false_alarms schedule batch step tick_ms tolerance penalty "
                      "hac_lags half_life "
                      "min_new_rows personal metric max_silence_s publish renew shape");
    return (Method)json_choice(json_member(node, "method"), METHOD_NAMES, DEFAULT_METHOD);
}

/* Keys of another method may stay in a file, so that switching takes one edit. */
static Learning read_over(JsonNode node, Learning learning) {
    Schedule schedule =
        (Schedule)json_choice(json_member(node, "schedule"), SCHEDULE_NAMES, SCHEDULE_LIVE);
    learning.schedule = method_traits(&learning)->fits_pooled ? SCHEDULE_LIVE : schedule;
    learning.batch = json_size(json_member(node, "batch"), learning.batch, 1, MAX_BATCH);
    learning.step = read_step(json_member(node, "step"));
    learning.tick_ms = json_count(json_member(node, "tick_ms"), learning.tick_ms, 1, MAX_TICK_MS);
    learning.tolerance = json_positive(json_member(node, "tolerance"), learning.tolerance);
    learning.penalty = read_penalty(json_member(node, "penalty"), learning.penalty);
    learning.hac_lags = json_size(json_member(node, "hac_lags"), 0, 0, MAX_HAC_LAGS);
    learning.half_life = read_half_life(json_member(node, "half_life"));
    learning.min_new_rows =
        json_count(json_member(node, "min_new_rows"), learning.min_new_rows, 1, UINT32_MAX);
    learning.guard = json_bool(json_member(node, "guard"), learning.guard);
    JsonNode false_alarms = json_member(node, "false_alarms");
    learning.false_alarms = json_positive(false_alarms, learning.false_alarms);
    if (learning.false_alarms > MAX_FALSE_ALARMS) {
        json_fail(false_alarms, "is a share of the rows, and at most %g", MAX_FALSE_ALARMS);
    }
    learning.personal = json_bool(json_member(node, "personal"), learning.personal);
    learning.publish = read_publish(json_member(node, "publish"), learning.publish);
    learning.max_silence_s =
        json_positive(json_member(node, "max_silence_s"), learning.max_silence_s);
    return learning;
}

Learning learning_read(JsonNode node) {
    Learning bare = learning_default(read_method(node));
    bare.guard = false;
    bare.publish = (PublishRule){0};
    return read_over(node, bare);
}

Learning learning_from_file(JsonNode node, const ModelSpec *spec) {
    Learning learning = read_over(node, default_for(read_method(node), spec));
    bool has_classes = spec_class_count(spec) > 0;
    if (!json_member(node, "method").json && settings_check(&learning, has_classes).key) {
        learning = read_over(node, default_for(METHOD_EXACT, spec));
    }
    Objection objection = settings_check(&learning, has_classes);
    if (objection.key) {
        json_fail(json_member(node, objection.key), "%s", objection.sentence);
    }
    return learning;
}

static cJSON *penalty_to_json(const Penalty *penalty) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "kind", PENALTY_NAMES[penalty->kind]);
    if (penalty->kind != PENALTY_NONE) {
        json_set(json, "lambda",
                 penalty->rule == LAMBDA_FIXED ? cJSON_CreateNumber(penalty->lambda)
                                               : cJSON_CreateString(RULE_NAMES[penalty->rule]));
    }
    if (penalty->kind == PENALTY_POWER) {
        cJSON_AddNumberToObject(json, "s", penalty->s);
    }
    return json;
}

static void add_pooled_keys(cJSON *json, const Learning *learning) {
    json_set(json, "penalty", penalty_to_json(&learning->penalty));
    if (learning->personal) {
        cJSON_AddTrueToObject(json, "personal");
    }
    if (learning->guard) {
        cJSON_AddTrueToObject(json, "guard");
    }
    if (learning->guard && learning->false_alarms != FALSE_ALARMS) {
        cJSON_AddNumberToObject(json, "false_alarms", learning->false_alarms);
    }
    if (learning->hac_lags) {
        json_add_count(json, "hac_lags", learning->hac_lags);
    }
    if (learning->min_new_rows != learning_default(learning->method).min_new_rows) {
        json_add_count(json, "min_new_rows", learning->min_new_rows);
    }
    if (learning->publish.growth > 0) {
        cJSON *rule = cJSON_AddObjectToObject(json, "publish");
        cJSON_AddNumberToObject(rule, "growth", learning->publish.growth);
        if (!isnan(learning->publish.max_age_s)) {
            cJSON_AddNumberToObject(rule, "max_age_s", learning->publish.max_age_s);
        }
        if (!isnan(learning->publish.early_per_day)) {
            cJSON_AddNumberToObject(rule, "early_per_day", learning->publish.early_per_day);
        }
    }
}

static void add_consensus_keys(cJSON *json, const Learning *learning) {
    cJSON_AddStringToObject(json, "schedule", SCHEDULE_NAMES[learning->schedule]);
    json_add_count(json, "batch", learning->batch);
    json_set(json, "step",
             learning->step > 0 ? cJSON_CreateNumber(learning->step) : cJSON_CreateString("auto"));
    cJSON_AddNumberToObject(json, "tolerance", learning->tolerance);
}

cJSON *learning_to_json(const Learning *learning) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "method", METHOD_NAMES[learning->method]);
    if (method_traits(learning)->fits_pooled) {
        add_pooled_keys(json, learning);
    } else {
        add_consensus_keys(json, learning);
    }
    if (method_traits(learning)->approaches_fit) {
        cJSON_AddNumberToObject(json, "tolerance", learning->tolerance);
        cJSON_AddNumberToObject(json, "max_silence_s", learning->max_silence_s);
    }
    json_add_count(json, "tick_ms", learning->tick_ms);
    const HalfLife *half_life = &learning->half_life;
    if (half_life->rows > 0 || half_life->seconds > 0) {
        cJSON_AddNumberToObject(cJSON_AddObjectToObject(json, "half_life"),
                                half_life->rows > 0 ? "rows" : "seconds",
                                half_life->rows + half_life->seconds);
    }
    return json;
}

cJSON *learning_to_file(const Learning *learning, const ModelSpec *spec) {
    Learning usual = default_for(learning->method, spec);
    cJSON *json = learning_to_json(learning);
    cJSON *defaults = learning_to_json(&usual);
    if (learning->method != DEFAULT_METHOD) {
        cJSON_DeleteItemFromObjectCaseSensitive(defaults, "method");
    }
    for (const cJSON *item = defaults->child; item; item = item->next) {
        if (!json_get(json, item->string)) {
            cJSON_AddFalseToObject(json, item->string);
        } else if (cJSON_Compare(item, json_get(json, item->string), true)) {
            cJSON_DeleteItemFromObjectCaseSensitive(json, item->string);
        }
    }
    cJSON_Delete(defaults);
    return json;
}
