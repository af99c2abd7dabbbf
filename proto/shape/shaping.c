/* The leader's side of a shaping. */
#include "proto/shape/shaping.h"

#include "proto/base/memory.h"
#include "proto/base/sort.h"
#include "proto/features/feature_json.h"
#include "proto/features/spec_json.h"
#include "proto/fit/learning_json.h"
#include "proto/fit/method.h"
#include "proto/shape/columns/ballot.h"
#include "proto/shape/message.h"
#include "proto/shape/trial.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    TUNER_SHARE = 4,  /* a site tunes if the largest has at most so many times its rows, */
    TUNER_ROWS = 100, /* and if it has these, unless none has */
};

typedef struct {
    char *id;
    uint64_t rows;
    uint64_t stake;
    bool is_asked;
    bool has_answered;
    cJSON *ballot;
    Part part; /* also holds the numbers of a trial */
} Voice;

struct Shaping {
    Recipe *present;
    Wishes wishes;
    size_t agent_count;
    bool is_pooled;
    bool may_lose_rows;
    Stage stage; /* STAGE_COUNT after the end */
    uint32_t round;
    Buffer question;
    Voice *voices; /* after the first round, in falling order of rows */
    size_t voice_count;
    size_t capacity;
    Tuning tuning;
    cJSON *recipe;
    cJSON *report;
};

static bool end(Shaping *shaping, bool is_renewed, const char *reason) {
    shaping->stage = STAGE_COUNT;
    if (!is_renewed) {
        cJSON_Delete(shaping->recipe);
        shaping->recipe = NULL;
    }
    cJSON_AddStringToObject(shaping->report, "outcome", is_renewed ? "renewed" : "kept");
    cJSON_AddStringToObject(shaping->report, "reason", reason);
    json_add_count(shaping->report, "rows", (uint64_t)shaping->tuning.terms.rows);
    json_add_count(shaping->report, "agents", shaping->tuning.site_count);
    return false;
}

/* Takes `body`. */
static bool ask(Shaping *shaping, Stage stage, cJSON *body) {
    bool asks_all = stage != STAGE_TUNING || terms_ask_all(&shaping->tuning.terms);
    for (size_t i = 0; i < shaping->voice_count; i++) {
        Voice *voice = &shaping->voices[i];
        uint64_t most = shaping->voices->rows;
        voice->is_asked = asks_all || (i < TUNE_MAX_SITES && voice->rows * TUNER_SHARE >= most &&
                                       (voice->rows >= TUNER_ROWS || most < TUNER_ROWS));
    }
    shaping->stage = stage;
    buffer_truncate(&shaping->question, 0);
    question_encode(stage, shaping->round++, body, &shaping->question);
    cJSON_Delete(body);
    return true;
}

Shaping *shaping_new(const Recipe *present, size_t agent_count) {
    Error ignored;
    Shaping *shaping = mem_alloc(1, sizeof *shaping);
    shaping->present = recipe_from_json(present->document, present->name, &ignored);
    shaping->agent_count = agent_count;
    shaping->report = cJSON_CreateObject();
    wishes_read(shaping->present, &shaping->wishes, &ignored);
    ask(shaping, STAGE_COLUMNS, cJSON_Duplicate(present->document, true));
    return shaping;
}

static void forget_answer(Voice *voice) {
    cJSON_Delete(voice->ballot);
    voice->ballot = NULL;
    part_free(&voice->part);
    voice->has_answered = false;
}

void shaping_free(Shaping *shaping) {
    if (!shaping) {
        return;
    }
    for (size_t i = 0; i < shaping->voice_count; i++) {
        forget_answer(&shaping->voices[i]);
        free(shaping->voices[i].id);
    }
    free(shaping->voices);
    tuning_free(&shaping->tuning);
    cJSON_Delete(shaping->recipe);
    cJSON_Delete(shaping->report);
    buffer_free(&shaping->question);
    wishes_free(&shaping->wishes);
    recipe_free(shaping->present);
    free(shaping);
}

Slice shaping_question(const Shaping *shaping) {
    return buffer_slice(&shaping->question);
}

static Voice *find_voice(const Shaping *shaping, const char *id) {
    for (size_t i = 0; i < shaping->voice_count; i++) {
        if (strcmp(shaping->voices[i].id, id) == 0) {
            return &shaping->voices[i];
        }
    }
    return NULL;
}

bool shaping_asks(const Shaping *shaping, const char *id) {
    const Voice *voice = find_voice(shaping, id);
    return shaping->stage == STAGE_COLUMNS ||
           (shaping->stage != STAGE_COUNT && voice && voice->is_asked);
}

static bool read_answer(const Shaping *shaping, Answer *answer, Voice *voice, Error *error) {
    voice->rows = answer->rows;
    if (answer->rows == 0) {
        return true;
    }
    if (shaping->stage == STAGE_TUNING) {
        return part_of_answer(answer, &shaping->tuning.terms, &voice->part, error);
    }
    voice->ballot = answer->body;
    voice->part.numbers = answer->numbers;
    size_t count = answer->count;
    *answer = (Answer){0};
    return shaping->stage == STAGE_COLUMNS
               ? ballot_check(voice->ballot, error)
               : count * sizeof(double) == sizeof(TrialSums) ||
                     error_set(error, ERROR_MALFORMED, "an answer about a trial is malformed");
}

bool shaping_take(Shaping *shaping, const char *id, Slice bytes, Error *error) {
    Voice *voice = find_voice(shaping, id);
    if (!shaping_asks(shaping, id) || (voice && voice->has_answered)) {
        return true;
    }
    Answer answer = {0};
    Voice heard = {.is_asked = true, .has_answered = true};
    bool ok = answer_decode(bytes, shaping_question(shaping), &answer, error) &&
              read_answer(shaping, &answer, &heard, error);
    answer_free(&answer);
    if (!ok) {
        forget_answer(&heard);
        return false;
    }
    heard.id = voice ? voice->id : mem_strdup(id);
    if (!voice) {
        shaping->voices = mem_reserve(shaping->voices, &shaping->capacity, shaping->voice_count + 1,
                                      sizeof *voice);
        voice = &shaping->voices[shaping->voice_count++];
    }
    *voice = heard;
    return true;
}

void shaping_note_stake(Shaping *shaping, const char *id, uint64_t rows) {
    Voice *voice = find_voice(shaping, id);
    if (voice) {
        voice->stake = rows;
    }
}

void shaping_insist(Shaping *shaping) {
    shaping->may_lose_rows = true;
}

/* The largest batch under which the fleet keeps its shared rows; 0 if it has none. */
static double largest_batch(const Shaping *shaping) {
    double *stakes = mem_alloc(shaping->voice_count, sizeof *stakes);
    double spare = 0;
    for (size_t i = 0; i < shaping->voice_count; i++) {
        stakes[i] = (double)shaping->voices[i].stake;
        spare += SHAPING_MAX_LOST_SHARE * stakes[i];
    }
    sort_numbers(stakes, shaping->voice_count);
    double largest = 0;
    for (size_t i = 0; i < shaping->voice_count && spare >= 0; i++) {
        largest = stakes[i];
        spare -= largest;
    }
    free(stakes);
    return largest;
}

static int compare_voices(const void *left, const void *right) {
    const Voice *a = left;
    const Voice *b = right;
    return a->rows == b->rows ? strcmp(a->id, b->id) : a->rows > b->rows ? -1 : 1;
}

/* The order in which answers came then makes no difference. */
static void drop_silent(Shaping *shaping) {
    size_t kept = 0;
    for (size_t i = 0; i < shaping->voice_count; i++) {
        Voice *voice = &shaping->voices[i];
        if (voice->rows > 0 && (voice->has_answered || !voice->is_asked)) {
            shaping->voices[kept++] = *voice;
        } else {
            free(voice->id);
        }
    }
    shaping->voice_count = kept;
    if (kept) {
        qsort(shaping->voices, kept, sizeof *shaping->voices, compare_voices);
    }
}

static void begin_tuning(Shaping *shaping, ModelSpec *spec) {
    const Wishes *wishes = &shaping->wishes;
    const Recipe *present = shaping->present;
    feature_spec_free(&spec->features);
    plan_draft_features(&wishes->options, spec);
    TuneGoal goal = wishes_goal(&wishes->options, spec);
    if (wishes->keeps_features) {
        spec->features = feature_spec_copy(&present->model.features);
        goal.lengthscale = spec->features.lengthscale;
    }
    goal.agent_count = shaping->agent_count;
    goal.fills_batch &= shaping->agent_count > 1;
    goal.is_shared = !shaping->is_pooled;
    goal.has_trial = goal.is_shared && present->model.input_count > 0;
    shaping->tuning = tuning_new(&goal, spec, &present->learning);
}

static bool count_ballots(Shaping *shaping, Error *error) {
    Ballot *ballots = mem_alloc(shaping->voice_count, sizeof *ballots);
    for (size_t i = 0; i < shaping->voice_count; i++) {
        ballots[i] = (Ballot){shaping->voices[i].ballot, (double)shaping->voices[i].rows};
    }
    cJSON *model = ballots_count(ballots, shaping->voice_count, shaping->present, &shaping->wishes,
                                 cJSON_AddArrayToObject(shaping->report, "columns"), error);
    ModelSpec spec = {0};
    if (model) {
        spec_read(json_root(model, "model", error), &spec);
    }
    bool ok = model && error->kind == ERROR_NONE;
    if (ok) {
        begin_tuning(shaping, &spec);
    }
    spec_free(&spec);
    cJSON_Delete(model);
    free(ballots);
    return ok;
}

/* With no part, the step is asked of the sites that are next in line. */
static bool merge_parts(Shaping *shaping, Error *error) {
    Part *parts = mem_alloc(shaping->voice_count, sizeof *parts);
    size_t count = 0;
    for (size_t i = 0; i < shaping->voice_count; i++) {
        if (shaping->voices[i].has_answered) {
            parts[count++] = shaping->voices[i].part;
        }
    }
    shaping->tuning.most_batch = largest_batch(shaping);
    bool ok = count == 0 || tuning_merge(&shaping->tuning, parts, count, error);
    free(parts);
    return ok;
}

/* The present `learning` as it was written, with what tuning has chosen. */
static bool write_recipe(Shaping *shaping, Error *error) {
    static const char *const TUNED[] = {"penalty", "personal", "hac_lags", "metric", "shape"};
    const Terms *terms = &shaping->tuning.terms;
    const cJSON *was = json_get(shaping->present->document, "learning");
    cJSON *learning = cJSON_IsObject(was) ? cJSON_Duplicate(was, true) : cJSON_CreateObject();
    cJSON *tuned = learning_to_file(&terms->learning, &terms->spec);
    cJSON_AddItemToObject(tuned, "shape",
                          wishes_renewed(&shaping->wishes, &terms->spec, (uint64_t)terms->rows));
    for (size_t i = 0; i < COUNT_OF(TUNED); i++) {
        cJSON_DeleteItemFromObjectCaseSensitive(learning, TUNED[i]);
        cJSON_AddItemToObject(learning, TUNED[i],
                              cJSON_DetachItemFromObjectCaseSensitive(tuned, TUNED[i]));
    }
    cJSON_Delete(tuned);
    shaping->recipe = cJSON_CreateObject();
    json_set(shaping->recipe, "model", spec_to_json(&terms->spec));
    json_set(shaping->recipe, "learning", learning);
    Recipe *checked = recipe_from_json(shaping->recipe, "", error);
    recipe_free(checked);
    return checked != NULL;
}

/* Appends why, if it would. */
static bool would_lose_rows(const Shaping *shaping, Buffer *why) {
    const Terms *terms = &shaping->tuning.terms;
    double largest = largest_batch(shaping);
    Error ignored;
    FeatureMap *map = largest > 0 ? features_new(&terms->spec, &ignored) : NULL;
    uint64_t batch = map ? learning_batch_rows(&terms->learning, map) : 0;
    features_release(map);
    if ((double)batch > largest) {
        buffer_printf(why,
                      "the new version needs batches of %" PRIu64
                      " rows, so an agent that has shared %.0f would drop out of the model; "
                      "`meshfit retune` goes on without it",
                      batch, largest);
    }
    return (double)batch > largest;
}

static bool judge_trial(Shaping *shaping) {
    TrialSums total = {0};
    for (size_t i = 0; i < shaping->voice_count; i++) {
        TrialSums own;
        memcpy(&own, shaping->voices[i].part.numbers, sizeof own);
        trial_add(&total, &own);
    }
    Buffer why = {0};
    bool is_won = (shaping->may_lose_rows || !would_lose_rows(shaping, &why)) &&
                  trial_is_won(&total, &shaping->tuning.terms.spec, &why);
    end(shaping, is_won, why.data);
    buffer_free(&why);
    return false;
}

bool shaping_advance(Shaping *shaping) {
    if (shaping->stage == STAGE_COUNT) {
        return false;
    }
    drop_silent(shaping);
    if (shaping->voice_count == 0) {
        return end(shaping, false, "no agent that answered has enough rows with a target");
    }
    if (shaping->stage == STAGE_TRIAL) {
        return judge_trial(shaping);
    }
    Error error = {0};
    const Terms *terms = &shaping->tuning.terms;
    bool ok = (shaping->stage == STAGE_COLUMNS ? count_ballots : merge_parts)(shaping, &error);
    for (size_t i = 0; i < shaping->voice_count; i++) {
        forget_answer(&shaping->voices[i]);
    }
    if (ok && terms->step != STEP_END) {
        return ask(shaping, STAGE_TUNING, terms_to_json(terms));
    }
    if (!ok || !write_recipe(shaping, &error)) {
        return end(shaping, false, error.message);
    }
    if (!terms->goal.has_trial) {
        return end(shaping, true, shaping->is_pooled ? "made from a sample" : "the first version");
    }
    cJSON *body = cJSON_CreateObject();
    json_set(body, "old", cJSON_Duplicate(shaping->present->document, true));
    json_set(body, "new", cJSON_Duplicate(shaping->recipe, true));
    return ask(shaping, STAGE_TRIAL, body);
}

const cJSON *shaping_recipe(const Shaping *shaping) {
    return shaping->recipe;
}

const cJSON *shaping_report(const Shaping *shaping) {
    return shaping->report;
}

TuneScores shaping_scores(const Shaping *shaping) {
    return shaping->tuning.scores;
}

bool shaping_run_pooled(Shaping *shaping, Party *party, Error *error) {
    shaping->is_pooled = true;
    Buffer answer = {0};
    bool ok = true;
    do {
        buffer_truncate(&answer, 0);
        ok = party_answer(party, shaping_question(shaping), &answer, error) &&
             shaping_take(shaping, "", buffer_slice(&answer), error);
    } while (ok && shaping_advance(shaping));
    buffer_free(&answer);
    return ok && (shaping->recipe ||
                  error_set(error, ERROR_INVALID, "%s", json_get_text(shaping->report, "reason")));
}
