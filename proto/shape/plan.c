#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/features/spec_json.h"
#include "proto/fit/learning_json.h"
#include "proto/fit/loss.h"
#include "proto/fit/method.h"
#include "proto/fleet/weights.h"
#include "proto/shape/columns/event.h"
#include "proto/shape/economy.h"
#include "proto/shape/wishes.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

/* A gain smaller than this, on held-out rows, is as likely to be luck. */
static const double CLEAR_GAIN = 0.995;

void plan_warn(Plan *plan, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = mem_vprintf(format, arguments);
    va_end(arguments);
    tell(plan->options.listener.note, "Warning: %s", text);
    cJSON_AddItemToArray(plan->warnings, cJSON_CreateString(text));
    free(text);
}

/* The fleet file's own reader knows the limits, and finds names that clash. */
static bool check_spec(const ModelSpec *spec, Error *error) {
    cJSON *json = spec_to_json(spec);
    ModelSpec parsed = {0};
    JsonNode root = json_root(json, "model", error);
    spec_read(root, &parsed);
    spec_free(&parsed);
    cJSON_Delete(json);
    return json_ok(root);
}

void plan_draft_features(const InitOptions *options, ModelSpec *spec) {
    size_t dimension = spec_dimension(spec);
    size_t count = options->feature_count ? options->feature_count
                                          : tune_default_count(options->feature_kind, dimension);
    spec->features = feature_spec_default(options->feature_kind, dimension, count, options->seed);
    /* Until the scales are known, no reading is to count as far outside them. */
    for (size_t i = 0; i < spec->input_count; i++) {
        spec->inputs[i].scale = spec->inputs[i].level_count ? 1 : FLT_MAX;
    }
}

bool plan_draft(Plan *plan, Error *error) {
    const InitOptions *options = &plan->options;
    ModelSpec *spec = &plan->spec;
    if (plan->files.count == 0) {
        *spec = wishes_bare_model(options);
        plan->learning.penalty = options->tune_lambda
                                     ? learning_default(options->learning.method).penalty
                                     : options->learning.penalty;
        return init_options_check(options, options->classifies, error) && check_spec(spec, error);
    }
    spec->intercept = options->intercept;
    spec->join_max_age_s = options->join_max_age_s;
    spec->series = options->series;
    spec->series.column = options->series.column ? mem_strdup(options->series.column) : NULL;
    spec->missing_count = options->missing.count;
    spec->missing = mem_alloc(spec->missing_count, sizeof *spec->missing);
    for (size_t i = 0; i < spec->missing_count; i++) {
        spec->missing[i] = mem_strdup(options->missing.items[i]);
    }
    ColumnSpec event = {0};
    bool ok = profiles_read(&plan->files, options, &plan->profiles, error) &&
              plan_find_event(plan, &event, error) && plan_choose_columns(plan, error) &&
              plan_choose_time(plan, error) && plan_choose_repairs(plan, error);
    if (ok && event.name) {
        plan_make_event(plan, &event);
    }
    column_spec_free(&event);
    if (!ok) {
        return false;
    }
    plan_draft_features(options, spec);
    return options->is_shared || check_spec(spec, error);
}

void plan_free(Plan *plan) {
    cJSON_Delete(plan->warnings);
    row_counts_free(&plan->counts);
    spec_free(&plan->spec);
    free(plan->verdicts);
    profiles_free(&plan->profiles);
    inputs_free(&plan->files);
    init_options_free(&plan->options);
}

static void warn_of_file(Plan *plan, const Input *file, const RowCounts *counts) {
    if (counts->accepted == 0) {
        Buffer causes = {0};
        row_counts_describe(counts, &causes);
        plan_warn(plan, "No row of %s can be used: %s.", file->name, buffer_slice(&causes).data);
        buffer_free(&causes);
    }
    cJSON *warnings = row_counts_warnings(counts);
    for (const cJSON *warning = warnings->child; warning; warning = warning->next) {
        plan_warn(plan, "%s: %s.", file->name, warning->valuestring);
    }
    cJSON_Delete(warnings);
}

bool plan_read(Plan *plan, const Input *file, RowCounts *counts, RowSink *sink, void *context,
               Error *error) {
    const Listener *listener = &plan->options.listener;
    Pass *pass = pass_open(file, &plan->options.dialect, &plan->spec, NULL, NULL, error);
    for (const Rows *rows = NULL; pass_next_rows(pass, &rows, error);) {
        sink(context, rows);
        tell(listener->progress, "Reading: %" PRIu64 " rows",
             counts->accepted + pass_counts(pass)->accepted);
    }
    bool ok = pass && error->kind == ERROR_NONE;
    if (ok) {
        const RowCounts *own = pass_counts(pass);
        if (counts == &plan->counts && plan->files.count > 1) {
            warn_of_file(plan, file, own);
        }
        /* Rows with a missing value are in the table of columns. Rejected ones need their lines. */
        if (own->rejected) {
            tell_counts(listener, file->name, own);
        }
        row_counts_add(counts, own);
    }
    pass_close(pass);
    return ok;
}

static void note_rows(const Plan *plan) {
    const RowCounts *counts = &plan->counts;
    uint64_t records = counts->accepted + counts->skipped + counts->rejected;
    char *losses = row_counts_explain_losses(counts, 0);
    if (losses && counts->accepted >= PLAN_LEAST_ROWS) {
        tell(plan->options.listener.note, "%s.", losses);
    }
    free(losses);
    if (counts->accepted < records) {
        tell(plan->options.listener.note, "%" PRIu64 " of %" PRIu64 " rows can be used.",
             counts->accepted, records);
    }
}

static bool refuse_few_rows(const Plan *plan, Error *error) {
    Buffer causes = {0};
    row_counts_describe(&plan->counts, &causes);
    error_format(error, ERROR_INVALID, "at least %d complete rows are needed: %s%s",
                 PLAN_LEAST_ROWS, buffer_slice(&causes).data,
                 plan->counts.skipped ? "; see --ignore, --fill and --join" : "");
    buffer_free(&causes);
    return false;
}

bool plan_finish(Plan *plan, Sample *sample, Error *error) {
    const InitOptions *options = &plan->options;
    note_rows(plan);
    plan_warn_of_merged_sensors(plan);
    sample_finish(sample);
    if (sample->total_rows < PLAN_LEAST_ROWS) {
        return refuse_few_rows(plan, error);
    }
    TuneGoal goal = wishes_goal(options, &plan->spec);
    goal.agent_count = plan->agent_count;
    goal.fills_batch &= plan->agent_count > 1 && !plan->lowers_batch;
    plan->learning.personal = options->personal == PERSONAL_ON;
    bool *linked = graph_new(plan->graph, plan->agent_count);
    double *weights = mem_alloc(plan->agent_count * plan->agent_count, sizeof(double));
    weights_metropolis(linked, plan->agent_count, weights);
    Tuning tuning = tuning_new(&goal, &plan->spec, &plan->learning);
    SiteHost host = {weights, plan->is_shuffled, true, options->listener.progress};
    bool ok = tuning_run(&tuning, sample, host, STEP_END, error);
    free(weights);
    free(linked);
    spec_free(&plan->spec);
    plan->spec = tuning.terms.spec;
    plan->learning = tuning.terms.learning;
    plan->scores = tuning.scores;
    return ok && plan_choose_publishing(plan, error);
}

cJSON *plan_wishes(const Plan *plan) {
    if (plan->spec.input_count == 0) {
        return wishes_before_rows(&plan->options);
    }
    NameList later = {mem_alloc(plan->profiles.count, sizeof(char *)), 0};
    for (size_t i = 0; i < plan->profiles.count; i++) {
        if (plan->verdicts[i].is_undecided) {
            later.items[later.count++] = plan->profiles.columns[i].name;
        }
    }
    cJSON *json = wishes_after_sample(&plan->options, &later, plan->counts.accepted);
    free(later.items);
    return json;
}

typedef struct {
    Sample sample;
    size_t stream;
} Sampling;

static void add_to_sample(void *context, const Rows *rows) {
    Sampling *sampling = context;
    sample_add(&sampling->sample, sampling->stream, &rows->block);
}

bool plan_tune_on_files(Plan *plan, Error *error) {
    if (plan->files.count == 0) {
        return plan_choose_publishing(plan, error);
    }
    Sampling sampling = {
        .sample = sample_new(plan->spec.input_count, plan->spec.target_count, plan->files.count)};
    bool ok = true;
    for (; ok && sampling.stream < plan->files.count; sampling.stream++) {
        ok = plan_read(plan, &plan->files.items[sampling.stream], &plan->counts, add_to_sample,
                       &sampling, error);
    }
    ok = ok && plan_finish(plan, &sampling.sample, error);
    sample_free(&sampling.sample);
    return ok;
}

void plan_judge(Plan *plan, TuneScores scores, double alone) {
    static const char TRY_EXACT[] = "Try --method exact, which learns more from the same rows.";
    bool is_pooled = method_traits(&plan->learning)->fits_pooled;
    const char *title = loss_of(&plan->spec)->score_title;
    if (plan->files.count == 0) {
        return;
    }
    if (plan->learning.step > 0 && isinf(plan->scores.model)) {
        plan_warn(plan, "--step %g diverges on these rows. Leave it out, for an automatic step.",
                  plan->learning.step);
    } else if (!(scores.model < scores.mean_only * CLEAR_GAIN)) {
        plan_warn(plan,
                  "The model does not beat the mean%s on held-out rows (%s %.4g against %.4g). %s",
                  scores.model < scores.mean_only ? " by much" : "", title, scores.model,
                  scores.mean_only,
                  is_pooled ? "The inputs may say little about the target." : TRY_EXACT);
    } else if (plan->spec.features.kind != FEATURES_LINEAR &&
               !(scores.model < scores.linear * CLEAR_GAIN)) {
        plan_warn(
            plan,
            "The model does not beat a linear fit%s on held-out rows (%s %.4g against %.4g). %s",
            scores.model < scores.linear ? " by much" : "", title, scores.model, scores.linear,
            is_pooled ? "--features linear does as well, with a smaller model." : TRY_EXACT);
    } else if (!is_pooled && alone < scores.model * CLEAR_GAIN) {
        plan_warn(plan,
                  "One pass of consensus does not beat a full fit of one agent's rows (RMSE %.4g "
                  "against %.4g). %s",
                  scores.model, alone, TRY_EXACT);
    }
}
