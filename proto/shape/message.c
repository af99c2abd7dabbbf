#include "proto/shape/message.h"

#include "proto/base/memory.h"
#include "proto/features/spec_json.h"
#include "proto/fit/learning_json.h"
#include "proto/shape/shaping.h"

#include <math.h>
#include <stdlib.h>

enum { VERSION = 1 };

static const double HUGE_NUMBER = 1e150;
static const uint64_t MOST_ROWS = UINT64_C(1) << 48;

static void put_body(const cJSON *body, Buffer *out) {
    Buffer text = {0};
    if (body) {
        json_print(body, false, &text);
    }
    wire_put_slice(out, buffer_slice(&text));
    buffer_free(&text);
}

static WireReader begin_reading(Slice bytes) {
    WireReader reader = {bytes, bytes.size > SHAPING_MAX_BYTES};
    reader.failed |= wire_get_u8(&reader) != VERSION;
    return reader;
}

static bool refuse(Error *error, const char *what) {
    return error_set(error, ERROR_MALFORMED, "%s is malformed, or of another release", what);
}

void question_encode(Stage stage, uint32_t round, const cJSON *body, Buffer *out) {
    wire_put_u8(out, VERSION);
    wire_put_u8(out, (uint8_t)stage);
    wire_put_u32(out, round);
    put_body(body, out);
}

cJSON *question_decode(Slice bytes, Stage *stage, Error *error) {
    WireReader reader = begin_reading(bytes);
    uint8_t number = wire_get_u8(&reader);
    wire_get_u32(&reader);
    Slice text = wire_get_slice(&reader);
    if (!wire_finished(&reader) || number >= STAGE_COUNT) {
        refuse(error, "a question about shaping");
        return NULL;
    }
    *stage = (Stage)number;
    return json_parse(text, error);
}

void answer_encode(const Answer *answer, Slice question, Buffer *out) {
    wire_put_u8(out, VERSION);
    wire_put_u64(out, wire_hash(question));
    wire_put_u64(out, answer->rows);
    wire_put_u32(out, (uint32_t)answer->count);
    for (size_t i = 0; i < answer->count; i++) {
        wire_put_f64(out, fmax(fmin(answer->numbers[i], HUGE_NUMBER), -HUGE_NUMBER));
    }
    put_body(answer->body, out);
}

bool answer_decode(Slice bytes, Slice question, Answer *answer, Error *error) {
    WireReader reader = begin_reading(bytes);
    uint64_t hash = wire_get_u64(&reader);
    answer->rows = wire_get_u64(&reader);
    answer->count = wire_get_count(&reader, sizeof(double));
    answer->numbers = mem_alloc(answer->count, sizeof(double));
    for (size_t i = 0; i < answer->count; i++) {
        answer->numbers[i] = wire_get_f64(&reader);
        reader.failed |= !(fabs(answer->numbers[i]) <= HUGE_NUMBER);
    }
    Slice text = wire_get_slice(&reader);
    if (!wire_finished(&reader) || answer->rows > MOST_ROWS) {
        return refuse(error, "an answer about shaping");
    }
    if (hash != wire_hash(question)) {
        return error_set(error, ERROR_MALFORMED, "the answer is to another question");
    }
    return text.size == 0 || (answer->body = json_parse(text, error));
}

void answer_free(Answer *answer) {
    free(answer->numbers);
    cJSON_Delete(answer->body);
    *answer = (Answer){0};
}

static const struct {
    const char *key;
    size_t offset;
} SWITCHES[] = {{"tunes_lambda", offsetof(Terms, goal.tunes_lambda)},
                {"tunes_personal", offsetof(Terms, goal.tunes_personal)},
                {"tunes_hac_lags", offsetof(Terms, goal.tunes_hac_lags)},
                {"has_trial", offsetof(Terms, goal.has_trial)},
                {"is_learning", offsetof(Terms, is_learning)}};

cJSON *terms_to_json(const Terms *terms) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "step", terms->step);
    json_set(json, "model", spec_to_json(&terms->spec));
    if (terms->step == STEP_SCALES) { /* which needs none, and there may be none yet */
        cJSON_DeleteItemFromObjectCaseSensitive(json_get(json, "model"), "features");
    }
    json_set(json, "learning", learning_to_json(&terms->learning));
    for (size_t i = 0; i < COUNT_OF(SWITCHES); i++) {
        cJSON_AddBoolToObject(json, SWITCHES[i].key,
                              *(const bool *)((const char *)terms + SWITCHES[i].offset));
    }
    json_add_count(json, "hold_out", terms->goal.hold_out);
    json_add_count(json, "agents", terms->goal.agent_count);
    json_add_count(json, "rows", (uint64_t)terms->rows);
    json_add_count(json, "row_limit", terms->row_limit);
    json_add_count(json, "trees", terms->tree_count);
    cJSON_AddNumberToObject(json, "lengthscale", terms->goal.lengthscale);
    cJSON_AddNumberToObject(json, "linear_lambda", terms->linear_lambda);
    cJSON_AddNumberToObject(json, "score", fmin(terms->score, HUGE_NUMBER));
    cJSON *mixes = cJSON_AddArrayToObject(json, "mixes");
    for (const Mix *mix = terms->mixes; mix < terms->mixes + terms->mix_count; mix++) {
        cJSON *entry = json_append_object(mixes);
        json_add_count(entry, "dense", mix->ridge.dense);
        json_add_count(entry, "sparse", mix->ridge.sparse);
        json_add_count(entry, "tree_leaves", mix->tree_leaves);
        cJSON_AddNumberToObject(entry, "lambda", mix->ridge.lambda);
        cJSON_AddNumberToObject(entry, "sparse_lambda", mix->ridge.sparse_lambda);
        cJSON_AddBoolToObject(entry, "follows_linear", mix->follows_linear);
    }
    return json;
}

static double read_amount(JsonNode node, const char *key) {
    return fmax(json_number(json_require(json_member(node, key)), 0), 0);
}

static Mix read_mix(JsonNode node) {
    Mix mix = {.ridge = {json_size(json_member(node, "dense"), 0, 0, FEATURE_MAX_COUNT),
                         json_size(json_member(node, "sparse"), 0, 0, FOREST_MAX_LEAVES),
                         read_amount(node, "lambda"), read_amount(node, "sparse_lambda")},
               .follows_linear = json_bool(json_member(node, "follows_linear"), false)};
    mix.tree_leaves = json_size(json_require(json_member(node, "tree_leaves")), 0,
                                mix.ridge.sparse ? 2 : 0, mix.ridge.sparse);
    return mix;
}

static void check_step(JsonNode root, const Terms *terms) {
    TuneStep step = terms->step;
    bool may_learn = step != STEP_LIMITS;
    bool must_learn = may_learn && step != STEP_SCALES && step != STEP_FIT;
    bool has_features = terms->spec.features.kind == FEATURES_AUTO;
    bool has_rows = terms->rows > 0 && terms->row_limit >= SAMPLE_LEAST_SHARED;
    if (terms->spec.input_count == 0 || (terms->is_learning ? !may_learn : must_learn) ||
        (step > STEP_SCALES && (!has_rows || (terms->is_learning && !has_features))) ||
        (step > STEP_WIDTHS && terms->is_learning && terms->mix_count == 0)) {
        json_fail(json_member(root, "step"), "does not go with the other terms");
    }
}

bool terms_from_json(const cJSON *json, Terms *terms, Error *error) {
    JsonNode root = json_root(json, "", error);
    *terms = (Terms){
        .step = (TuneStep)json_size(json_member(root, "step"), 0, 0, STEP_END - 1),
        .goal = {.hold_out = (HoldOut)json_size(json_member(root, "hold_out"), 0, 0, HOLD_ROWS),
                 .lengthscale = read_amount(root, "lengthscale"),
                 .agent_count = json_size(json_member(root, "agents"), 1, 1, UINT32_MAX)},
        .learning = learning_read(json_member(root, "learning")),
        .rows = (double)json_count(json_member(root, "rows"), 0, 0, UINT64_C(1) << 53),
        .linear_lambda = read_amount(root, "linear_lambda"),
        .score = read_amount(root, "score"),
        .row_limit = json_size(json_member(root, "row_limit"), 0, 0, UINT32_MAX),
        .tree_count = json_size(json_member(root, "trees"), 0, 0, FOREST_MAX_TREES),
        .mix_count = json_array(json_member(root, "mixes"), TUNE_MAX_MIXES)};
    for (size_t i = 0; i < COUNT_OF(SWITCHES); i++) {
        *(bool *)((char *)terms + SWITCHES[i].offset) =
            json_bool(json_member(root, SWITCHES[i].key), false);
    }
    for (size_t i = 0; i < terms->mix_count; i++) {
        terms->mixes[i] = read_mix(json_element(json_member(root, "mixes"), i));
    }
    spec_read(json_member(root, "model"), &terms->spec);
    check_step(root, terms);
    return json_ok(root);
}

Answer answer_of_part(Part *part, const Terms *terms) {
    Answer answer = {(uint64_t)part->rows, part->numbers, terms_part_size(terms),
                     part->forest.tree_count ? forest_to_json(&part->forest) : part->model};
    forest_free(&part->forest);
    *part = (Part){0};
    return answer;
}

bool part_of_answer(Answer *answer, const Terms *terms, Part *part, Error *error) {
    *part = (Part){.rows = (double)answer->rows, .numbers = answer->numbers};
    answer->numbers = NULL;
    JsonNode root = json_root(answer->body, "", error);
    if (answer->count != terms_part_size(terms)) {
        return refuse(error, "an answer about tuning");
    }
    if (terms->step == STEP_TREES) {
        forest_read(root, spec_dimension(&terms->spec), &part->forest);
    } else if (terms->step == STEP_LIMITS) {
        ModelSpec measured;
        spec_read(root, &measured);
        if (measured.input_count != terms->spec.input_count) {
            json_fail(root, "has other inputs than the question");
        }
        spec_free(&measured);
        part->model = answer->body;
        answer->body = NULL;
    }
    return json_ok(root);
}
