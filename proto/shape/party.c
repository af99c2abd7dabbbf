/* One agent's side of a shaping. */
#include "proto/shape/shaping.h"

#include "proto/base/memory.h"
#include "proto/shape/columns/ballot.h"
#include "proto/shape/message.h"
#include "proto/shape/trial.h"

#include <stdlib.h>

struct Party {
    Inputs inputs; /* borrowed */
    Dialect dialect;
    Listener listener;
    bool is_shared;
    uint64_t columns; /* that the sample was read under; see columns_hash() */
    Sample sample;
    Site *site; /* NULL until there is a sample */
    Error problem;
};

Party *party_new(const Input *rows) {
    Party *party = party_new_pooled(&(Inputs){(Input *)rows, 1}, &(Dialect){0}, (Listener){0});
    party->is_shared = true;
    return party;
}

Party *party_new_pooled(const Inputs *files, const Dialect *dialect, Listener listener) {
    return mem_copy(&(Party){*files, *dialect, listener, .is_shared = false}, 1, sizeof(Party));
}

void party_free(Party *party) {
    if (party) {
        site_free(party->site);
        sample_free(&party->sample);
        free(party);
    }
}

const char *party_problem(const Party *party) {
    return party->problem.kind == ERROR_NONE ? NULL : party->problem.message;
}

static uint64_t least_rows(const Party *party) {
    return party->is_shared ? SHAPING_LEAST_ROWS : PLAN_LEAST_ROWS;
}

/* Returns the ballot. `series` is NULL, or a column to read them by; it may gain one to try. */
static cJSON *draft(Party *party, const Recipe *present, char **series, uint64_t *rows) {
    Wishes wishes;
    wishes_read(present, &wishes, &party->problem);
    Plan plan = {.options = wishes.options,
                 .files = party->inputs,
                 .learning = present->learning,
                 .warnings = cJSON_CreateArray()};
    InitOptions *options = &plan.options;
    options->is_shared = party->is_shared;
    options->dialect = party->is_shared ? options->dialect : party->dialect;
    if (*series) {
        options->series = (SeriesSpec){*series, 0, SPEC_DEFAULT_SERIES, SPEC_DEFAULT_IDLE_S};
    }
    bool has_draft = plan_draft(&plan, &party->problem);
    party->problem.kind = has_draft ? ERROR_NONE : party->problem.kind;
    *series = wishes.from && plan.likely_series ? mem_strdup(plan.likely_series) : NULL;
    *rows = plan.profiles.rows;
    cJSON *ballot = *rows >= least_rows(party) ? ballot_new(&plan, has_draft) : NULL;
    plan.files = (Inputs){0};
    plan_free(&plan);
    return ballot;
}

static bool answer_columns(Party *party, const cJSON *question, Answer *answer, Error *error) {
    Recipe *present = recipe_from_json(question, "", error);
    bool ok = present && wishes_check(present, error);
    char *series = NULL;
    for (bool is_first = true; ok && (is_first || series); is_first = false) {
        cJSON_Delete(answer->body);
        answer->body = draft(party, present, &series, &answer->rows);
    }
    if (ok && !party->is_shared && !answer->body && party_problem(party)) {
        *error = party->problem;
        ok = false;
    }
    answer->rows = answer->body ? answer->rows : 0;
    recipe_free(present);
    return ok;
}

typedef struct {
    Sample sample;
    size_t stream;
    RowBlock waiting;
    size_t unit;
} Sampling;

/* A shared sample grows by whole units, so two shapings never differ by a few rows. */
static void add_units(void *context, const Rows *rows) {
    Sampling *sampling = context;
    RowBlock *waiting = &sampling->waiting;
    block_append(waiting, &rows->block);
    size_t whole = waiting->count / sampling->unit * sampling->unit;
    if (whole == 0) {
        return;
    }
    RowBlock head = block_view(waiting, 0, whole);
    RowBlock tail = block_view(waiting, whole, waiting->count - whole);
    RowBlock rest = block_new(waiting->input_count, waiting->target_count);
    sample_add(&sampling->sample, sampling->stream, &head);
    block_append(&rest, &tail);
    block_free(waiting);
    *waiting = rest;
}

/* Free `sample` also after an error. */
static bool read_sample(const Party *party, const ModelSpec *spec, Sample *sample, Error *error) {
    Plan plan = {.options = {.dialect = party->dialect, .listener = party->listener},
                 .spec = *spec};
    Sampling sampling = {sample_new(spec->input_count, spec->target_count, party->inputs.count), 0,
                         block_new(spec->input_count, spec->target_count),
                         party->is_shared ? SHAPING_LEAST_ROWS : 1};
    RowCounts counts = {0};
    bool ok = true;
    for (; ok && sampling.stream < party->inputs.count; sampling.stream++) {
        ok = plan_read(&plan, &party->inputs.items[sampling.stream], &counts, add_units, &sampling,
                       error);
    }
    sample_finish(&sampling.sample);
    *sample = sampling.sample;
    block_free(&sampling.waiting);
    row_counts_free(&counts);
    return ok;
}

/* Of all that the meaning of a row's numbers depends on, within one shaping. */
static uint64_t columns_hash(const ModelSpec *spec) {
    Buffer bytes = {0};
    wire_put_u64(&bytes, spec->input_count);
    for (size_t i = 0; i < spec->input_count + spec->target_count; i++) {
        const ColumnSpec *column =
            i < spec->input_count ? &spec->inputs[i] : &spec->targets[i - spec->input_count];
        wire_put_text(&bytes, column->name);
        wire_put_u64(&bytes, column->level_count);
    }
    uint64_t hash = wire_hash(buffer_slice(&bytes));
    buffer_free(&bytes);
    return hash;
}

static bool have_sample(Party *party, const ModelSpec *spec, Error *error) {
    if (party->site && party->columns == columns_hash(spec)) {
        return true;
    }
    site_free(party->site);
    sample_free(&party->sample);
    party->columns = columns_hash(spec);
    SiteHost host = {.has_threads = !party->is_shared, .progress = party->listener.progress};
    party->site =
        read_sample(party, spec, &party->sample, error) ? site_new(&party->sample, host) : NULL;
    return party->site != NULL;
}

/* A site whose own rows defeat a step drops out, and the others go on. */
static bool answer_tuning(Party *party, const cJSON *question, Answer *answer, Error *error) {
    Terms terms;
    bool ok = terms_from_json(question, &terms, error) && have_sample(party, &terms.spec, error);
    terms.goal.is_shared = party->is_shared;
    Part part = {0};
    if (ok && party->sample.total_rows >= least_rows(party)) {
        if (site_answer(party->site, &terms, &part, party->is_shared ? &party->problem : error)) {
            *answer = answer_of_part(&part, &terms);
        } else {
            ok = party->is_shared;
        }
    }
    part_free(&part);
    spec_free(&terms.spec);
    return ok;
}

static bool answer_trial(Party *party, const cJSON *question, Answer *answer, Error *error) {
    Recipe *old = recipe_from_json(json_get(question, "old"), "", error);
    Recipe *next = old ? recipe_from_json(json_get(question, "new"), "", error) : NULL;
    Sample old_sample = {0};
    bool ok = next &&
              ((old->model.input_count && next->model.input_count) ||
               error_set(error, ERROR_MALFORMED, "a trial needs two whole models")) &&
              have_sample(party, &next->model, error) &&
              read_sample(party, &old->model, &old_sample, error);
    if (ok && party->sample.total_rows >= least_rows(party)) {
        TrialSums sums = trial_sums((const Recipe *[]){old, next},
                                    (const Sample *[]){&old_sample, &party->sample});
        *answer = (Answer){party->sample.total_rows, mem_copy(&sums, 1, sizeof sums),
                           sizeof sums / sizeof(double), NULL};
    }
    sample_free(&old_sample);
    recipe_free(next);
    recipe_free(old);
    return ok;
}

bool party_answer(Party *party, Slice question, Buffer *out, Error *error) {
    static bool (*const ANSWER[STAGE_COUNT])(Party *, const cJSON *, Answer *, Error *) = {
        answer_columns, answer_tuning, answer_trial};
    Stage stage;
    Answer answer = {0};
    cJSON *body = question_decode(question, &stage, error);
    bool ok = body && ANSWER[stage](party, body, &answer, error);
    if (ok) {
        answer_encode(&answer, question, out);
    }
    answer_free(&answer);
    cJSON_Delete(body);
    return ok;
}
