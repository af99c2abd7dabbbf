#include "client/init/plan.h"

#include "client/common/console.h"
#include "proto/fit/loss.h"

#include <inttypes.h>

enum {
    AGENTS_FOR_ONE_FILE = 4,
};

bool plan_start(Plan *plan, const Arguments *arguments, size_t agent_count, Error *error) {
    plan->warnings = cJSON_CreateArray();
    const InitOptions *options = &plan->options;
    size_t files = cli_operand_count(arguments);
    if (!init_options_read(arguments, &plan->options, error)) {
        return false;
    }
    plan->options.listener = CONSOLE_LISTENER;
    plan->learning = options->learning;
    plan->agent_count = options->agent_count                 ? options->agent_count
                        : agent_count                        ? agent_count
                        : files > 1 || options->has_file_ids ? files
                                                             : AGENTS_FOR_ONE_FILE;
    plan->graph = options->has_graph ? options->graph : graph_default(plan->agent_count);
    bool ok = (plan->files.items || files == 0 ||
               input_files_open(cli_operands(arguments), files, &plan->files, error)) &&
              plan_check_ids(plan, error) && plan_draft(plan, error);
    if (!ok && plan->lacks_inputs) {
        plan_print_columns(plan, true);
    }
    return ok;
}

static void add_column_row(ConsoleTable *table, const Plan *plan, size_t index) {
    const Profile *column = &plan->profiles.columns[index];
    Verdict verdict = plan->verdicts[index];
    table_cell(table, "%s", column->name);
    table_cell(table, "%s", ROLE_NAMES[verdict.role]);
    if (verdict.role == ROLE_LEFT_OUT) {
        table_cell(table, "%s", "");
        table_cell(table, "%s",
                   plan_takes_time_from(plan, column) ? "the time of each row" : verdict.reason);
    } else {
        table_cell(table, "%" PRIu64, plan_rows_lost(plan, column, verdict.role));
        if (verdict.role == ROLE_TARGET && profile_is_text(column)) {
            table_cell(table, "%zu classes", spec_class_count(&plan->spec));
        } else if (profile_is_text(column)) {
            table_cell(table, "a category of %zu levels", column->levels.count);
        } else {
            const char *unit = column->spells_numbers && column->unit ? column->unit : "";
            table_cell(table, "%g to %g%s%s", profile_min(column), profile_max(column),
                       unit[0] ? " " : "", unit);
        }
    }
    table_end_row(table);
}

static void add_made_input_row(ConsoleTable *table, const ColumnSpec *input) {
    table_cell(table, "%s", input->name);
    table_cell(table, "%s", ROLE_NAMES[ROLE_INPUT]);
    table_cell(table, "%s", "");
    if (input->derive != DERIVE_NONE) {
        table_cell(table, "from the time");
    } else if (input->lag) {
        table_cell(table, "%s, %zu row%s before", input->column, input->lag,
                   input->lag == 1 ? "" : "s");
    } else {
        table_cell(table, "the latest %s", input->column);
    }
    table_end_row(table);
}

void plan_print_columns(const Plan *plan, bool as_note) {
    if (plan->files.count == 0) {
        return;
    }
    ConsoleTable table = {0};
    table_cell(&table, "COLUMN");
    table_cell(&table, "USE");
    table_cell(&table, "ROWS LOST");
    table_cell(&table, "NOTE");
    table_end_row(&table);
    for (size_t i = 0; i < plan->profiles.count; i++) {
        add_column_row(&table, plan, i);
    }
    for (size_t i = 0; i < plan->spec.input_count; i++) {
        const ColumnSpec *input = &plan->spec.inputs[i];
        if (input->column || input->derive != DERIVE_NONE) {
            add_made_input_row(&table, input);
        }
    }
    table_print(&table, as_note);
}

void plan_print_model(const Plan *plan) {
    if (plan->spec.input_count == 0) {
        console_line(
            "Model: the agents will find it in their own rows, and improve it as they come.");
        return;
    }
    Buffer model = {0};
    plan_describe_model(plan, &model);
    console_line("\nModel: %s.", model.data);
    console_line("Held-out %s%s while tuning: %.4g (a linear fit %.4g, the mean %.4g).",
                 loss_of(&plan->spec)->score_title,
                 plan->options.transform == TRANSFORM_LOG ? " of the logarithm" : "",
                 plan->scores.model, plan->scores.linear, plan->scores.mean_only);
    buffer_free(&model);
}
