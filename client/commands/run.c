/* meshfit run: from files to a trained fleet and its report, in one command. */
#include "client/common/console.h"
#include "client/common/output.h"
#include "client/run/results.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/fit/loss.h"
#include "proto/fit/method.h"
#include "proto/model/model_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TIMEOUT_S = 600 };

static const double CLEAR_LOSS = 1.05;

static bool check_usage(const Arguments *arguments, Error *error) {
    size_t files = cli_operand_count(arguments);
    uint64_t agents = files;
    uint64_t port = 0;
    if (!cli_count(arguments, "agents", 1, UINT32_MAX, &agents, error) ||
        !cli_count(arguments, "base-port", 1, UINT16_MAX, &port, error)) {
        return false;
    }
    if (files > 1 && agents != files) {
        return error_set(error, ERROR_USAGE,
                         "--agents: each of the %zu files is one agent; only a single file is cut",
                         files);
    }
    const char *model = cli_text(arguments, "output");
    const char *report = cli_text(arguments, "report");
    if (model && report && strcmp(model, report) == 0) {
        return error_set(error, ERROR_USAGE, "-o and --report both name %s", model);
    }
    return output_check(arguments, "output", error) && output_check(arguments, "report", error);
}

/* Gradient steps favour the latest rows, so in the files' order they end on a fit of the last
 * season. A half-life says that the latest rows should count most. */
static bool should_shuffle(const Plan *plan, const Arguments *arguments) {
    return !method_traits(&plan->learning)->fits_pooled && !cli_has(arguments, "in-order") &&
           !dataset_needs_order(&plan->spec) && !cli_has(arguments, "half-life");
}

static bool prepare(Run *run, const Arguments *arguments, Error *error) {
    Plan *plan = &run->plan;
    if (!plan_start(plan, arguments, 0, error)) {
        return false;
    }
    /* A replay is over long before live agents have mixed much. */
    if (!method_traits(&plan->learning)->fits_pooled && !cli_has(arguments, "schedule")) {
        plan->learning.schedule = SCHEDULE_LOCKSTEP;
    }
    plan->lowers_batch = true;
    plan->is_shuffled = should_shuffle(plan, arguments);
    for (size_t i = 0; plan->is_shuffled && i < plan->spec.input_count; i++) {
        plan->spec.inputs[i].hold = 0; /* the reading before would be any row's */
    }
    if (!cli_has(arguments, "no-sample")) {
        plan_print_columns(plan, true);
        plan_advise(plan);
    }
    while (cli_text_at(arguments, "test", run->test_file_count)) {
        run->test_file_count++;
    }
    return dataset_load(&run->dataset, plan, run->test_file_count == 0, error);
}

static bool add_tests(Run *run, const Arguments *arguments, Error *error) {
    bool is_paired = run->test_file_count == run->plan.agent_count;
    bool ok = true;
    for (size_t i = 0; ok && i < run->test_file_count; i++) {
        ok = dataset_add_test(&run->dataset, &run->plan, cli_text_at(arguments, "test", i),
                              is_paired ? i : OWNER_ALL, error);
    }
    return ok;
}

static bool try_with_sample(Run *run, const Arguments *arguments, double timeout_s, Error *error) {
    run->sample = dataset_sample(&run->dataset);
    return plan_finish(&run->plan, &run->sample, error) && add_tests(run, arguments, error) &&
           trial_run(&run->trial, &run->plan, NULL, &run->dataset, timeout_s, error);
}

/* The same records go to the same agents and the same test, and are read under the agents' model.
 */
static bool adopt_recipe(Run *run, Error *error) {
    Plan *plan = &run->plan;
    const Recipe *recipe = run->trial.shaped->recipe;
    ModelSpec draft = plan->spec;
    plan->spec = spec_copy(&recipe->model);
    plan->learning = recipe->learning;
    row_counts_free(&plan->counts);
    plan->counts = (RowCounts){0};
    dataset_free(&run->dataset);
    run->dataset = (Dataset){.draft = &draft};
    bool ok = dataset_load(&run->dataset, plan, run->test_file_count == 0, error);
    run->dataset.draft = NULL;
    spec_free(&draft);
    if (ok) {
        run->sample = dataset_sample(&run->dataset);
        sample_finish(&run->sample);
    }
    return ok;
}

/* The plan serves only to deal the records out. The fleet file is that of init with no files. */
static bool try_without_sample(Run *run, const Arguments *arguments, double timeout_s,
                               Error *error) {
    const Plan *plan = &run->plan;
    Plan bare = {
        .learning = plan->learning, .agent_count = plan->agent_count, .graph = plan->graph};
    bool ok = init_options_read(arguments, &bare.options, error) && plan_draft(&bare, error) &&
              trial_run(&run->trial, plan, &bare, &run->dataset, timeout_s, error) &&
              adopt_recipe(run, error) && add_tests(run, arguments, error);
    plan_free(&bare);
    return ok;
}

static void judge(Run *run) {
    const Comparison *comparison = &run->comparison;
    double errors[WAY_COUNT];
    for (size_t way = 0; way < WAY_COUNT; way++) {
        errors[way] = comparison_rmse(comparison, comparison->ways, way, comparison->target_count);
    }
    plan_judge(&run->plan,
               (TuneScores){errors[WAY_FLEET], errors[WAY_LINEAR], errors[WAY_MEAN_ONLY]},
               errors[WAY_ALONE]);
    if (run->plan.options.ahead && !(errors[WAY_FLEET] < errors[WAY_LAST_READING])) {
        plan_warn(&run->plan,
                  "The forecast does not beat repeating the last reading (%s %.4g against %.4g).",
                  loss_of(&run->plan.spec)->score_title, errors[WAY_FLEET],
                  errors[WAY_LAST_READING]);
    }
    if (!run->trial.shaped && run->trial.accepted_rows != run->dataset.rows) {
        plan_warn(&run->plan, "The agents took %" PRIu64 " rows, and their rivals %" PRIu64 ".",
                  run->trial.accepted_rows, run->dataset.rows);
    }
    if (run->trial.withheld_rows > 0) {
        plan_warn(&run->plan,
                  "The guard withheld %" PRIu64 " rows as a bad sensor's; --guard off learns them.",
                  run->trial.withheld_rows);
    }
    if (method_traits(&run->plan.learning)->fits_pooled && !run->plan.learning.personal &&
        errors[WAY_OWN] > CLEAR_LOSS * errors[WAY_ALONE_OWN]) {
        plan_warn(&run->plan,
                  "On their own rows the agents do better alone (RMSE %.4g against %.4g). Try "
                  "--personal on.",
                  errors[WAY_ALONE_OWN], errors[WAY_OWN]);
    }
    const char *warning = run->trial.models[comparison->median_agent]->estimate->warning;
    if (warning[0]) {
        plan_warn(&run->plan, "The agents say: %s.", warning);
    }
}

static bool save_model(const Run *run, const char *path, Error *error) {
    Model *model =
        model_new(run->trial.features, run->trial.models[run->comparison.median_agent]->estimate);
    bool ok = model_save(model, path, error);
    model_release(model);
    if (ok) {
        console_note("Wrote the model%s. Next: meshfit predict --model %s FILE",
                     run->plan.learning.personal ? " that the agents share" : "", path);
    }
    return ok;
}

static bool save_report(const Run *run, const char *path, Error *error) {
    Buffer page = {0};
    bool ok =
        results_to_html(run, &page, error) && file_replace(path, buffer_slice(&page), 0666, error);
    buffer_free(&page);
    if (ok) {
        console_note("Wrote the report to %s", path);
    }
    return ok;
}

static bool deliver(Run *run, const Arguments *arguments, Error *error) {
    bool as_json = cli_has(arguments, "json");
    if (!as_json) {
        results_print(run);
    }
    judge(run);
    if (as_json) {
        cJSON *json = results_to_json(run);
        console_json(json);
        cJSON_Delete(json);
    }
    const char *model = cli_text(arguments, "output");
    const char *report = cli_text(arguments, "report");
    bool ok = !report || save_report(run, report, error);
    if (ok && !run->trial.converged) {
        *error = run->trial.why_not;
        ok = false;
    }
    return ok && (!model || save_model(run, model, error));
}

static bool run_run(const Arguments *arguments, Error *error) {
    double timeout_s = DEFAULT_TIMEOUT_S;
    Run *run = mem_alloc(1, sizeof *run);
    bool ok = cli_number(arguments, "timeout", 0, 1e9, &timeout_s, error) &&
              check_usage(arguments, error) && prepare(run, arguments, error) &&
              (cli_has(arguments, "no-sample") ? try_without_sample : try_with_sample)(
                  run, arguments, timeout_s, error) &&
              comparison_make(&run->comparison, &run->plan, &run->sample, &run->dataset,
                              &run->trial, error) &&
              deliver(run, arguments, error);
    comparison_free(&run->comparison);
    trial_free(&run->trial);
    sample_free(&run->sample);
    dataset_free(&run->dataset);
    plan_free(&run->plan);
    free(run);
    return ok;
}

static const Option OPTIONS[] = {
    {"test", 0, "FILE",
     "rows to score on; repeat it for each agent's own (default: a fifth is held out)"},
    {"output", 'o', "MODEL", "save the fleet's model"},
    {"report", 0, "FILE", "write the results as one HTML page, with charts"},
    {"no-sample", 0, NULL, "start from nothing: the agents choose and tune on their own rows"},
    {"in-order", 0, NULL, "consensus: feed rows in the files' order, as live sensors would"},
    {"timeout", 0, "SECONDS",
     "to wait for convergence after the last row (default 600; 0: no limit)"},
    {"base-port", 0, "P", "accepted as in init, but run always picks free ports"},
    {0},
};

const Command command_run = {
    .name = "run",
    .summary = "Train a fleet on files and report how it did, in one command",
    .synopsis = "FILE... --target COLS [--test FILE] [-o MODEL]",
    .details =
        "Chooses and tunes a model as init does, starts real daemons on this machine, feeds "
        "them, waits until they converge, and stops them. It then prints each agent's error "
        "on its own rows that no agent saw, joined against alone; and the fleet's error on all of "
        "them, beside the pooled fit, a linear fit and the mean.\n"
        "\n"
        "Several files are one agent each. One file is cut into --agents consecutive parts, "
        "or dealt out by its --series. As many --test files as agents pair up with them in order. "
        "Consensus runs in lockstep unless --schedule says otherwise, and learns each agent's rows "
        "shuffled unless they have lags or joins, or --in-order or --half-life is given. All rows "
        "are held in memory; for more than that, use init, up and feed.",
    .example = "meshfit run north.csv south.csv east.csv --target power\n"
               "meshfit run log.csv --target temp --agents 8 -o model.json --report report.html",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .options = {OPTIONS, COLUMN_OPTIONS, LEARNING_OPTIONS, SOURCE_OPTIONS},
    .usual = "target inputs ignore ahead test output report no-sample",
    .run = run_run,
};
