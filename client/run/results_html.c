#include "client/run/results.h"

#include "client/common/chart.h"
#include "client/run/class_charts.h"
#include "proto/base/embed.h"
#include "proto/base/memory.h"
#include "proto/base/version.h"
#include "proto/fit/loss.h"
#include "proto/model/explain.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

EMBED_FILE(report_style, "client/run/assets/report.css")

enum {
    MAX_DOTS = 1500,
    MAX_CHARTED_TARGETS = 12,
    MAX_BAR_AGENTS = 24,
    MAX_CHARTED_INPUTS = 8,
    CALIBRATION_BINS = 10
};

static void element(Buffer *out, const char *tag, const char *attributes, const char *text) {
    buffer_printf(out, "<%s%s>", tag, attributes);
    markup_escape(text, out);
    buffer_printf(out, "</%s>", tag);
}

static void number_cell(Buffer *out, double value) {
    buffer_printf(out, isnan(value) ? "<td class=number>-</td>" : "<td class=number>%#.4g</td>",
                  value);
}

static void figure(Buffer *out, const Chart *chart) {
    buffer_append_text(out, "<div>");
    chart_to_svg(chart, out);
    buffer_append_text(out, "</div>\n");
}

static void write_opening(const Run *run, Buffer *out) {
    Buffer text = {0};
    buffer_append_text(&text, run->plan.options.ahead ? "Forecasting " : "Predicting ");
    for (size_t k = 0; k < run->plan.spec.target_count; k++) {
        buffer_printf(&text, "%s%s", k ? ", " : "", run->plan.spec.targets[k].name);
    }
    buffer_append_text(out, "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
                            "<meta name=viewport content=\"width=device-width,initial-scale=1\">\n"
                            "<link rel=icon href=\"data:,\">\n");
    element(out, "title", "", text.data);
    buffer_printf(out, "\n<style>%s</style>\n", report_style().data);
    element(out, "h1", "", text.data);
    buffer_truncate(&text, 0);
    results_describe(run, &text);
    for (char *rest = text.data; rest;) {
        element(out, "p", "", strsep(&rest, "\n"));
    }
    buffer_free(&text);
    for (const cJSON *warning = run->plan.warnings->child; warning; warning = warning->next) {
        element(out, "p", " class=warning", warning->valuestring);
    }
}

static void write_ways(const Run *run, Way first, size_t end, Buffer *out) {
    const Comparison *comparison = &run->comparison;
    buffer_append_text(out, "<div><table><tr>");
    element(out, "th", "", results_rows_heading(run, first));
    for (size_t k = 0; k < results_error_columns(run); k++) {
        element(out, "th", " class=number", results_error_heading(run, k));
    }
    for (size_t way = first; way < end; way++) {
        buffer_printf(out, "</tr>\n<tr%s>", way == first ? " class=lead" : "");
        element(out, "td", "", WAY_LABELS[way]);
        for (size_t k = 0; k < results_error_columns(run); k++) {
            number_cell(out, comparison_rmse(comparison, comparison->ways, way, k));
        }
    }
    buffer_append_text(out, "</tr></table></div>\n");
}

static void write_agent_chart(const Run *run, Buffer *out) {
    const Comparison *comparison = &run->comparison;
    size_t count = comparison->agent_count;
    double *values = mem_alloc(2 * count, sizeof(double));
    char **ids = mem_alloc(count, sizeof *ids);
    double worst_ratio = 1;
    for (size_t i = 0; i < count; i++) {
        ids[i] = mem_strdup(run->trial.members[i].id);
        values[i] = comparison_of_agent(comparison, WAY_OWN, i);
        values[count + i] = comparison_of_agent(comparison, WAY_ALONE_OWN, i);
        worst_ratio = fmax(worst_ratio, values[count + i] / values[i]);
    }
    bool as_bars = count <= MAX_BAR_AGENTS;
    SeriesStyle style = as_bars ? SERIES_BARS : SERIES_MARKED_LINE;
    Series series[] = {{"joined", style, count, NULL, values},
                       {"alone", style, count, NULL, values + count}};
    Chart chart = {.title = "Each agent's error on its own rows",
                   .x = {.label = "agent"},
                   .y = {.label = loss_of(&run->plan.spec)->score_title,
                         .is_log = !as_bars && worst_ratio > 10},
                   .categories = as_bars ? (const char *const *)ids : NULL,
                   .category_count = as_bars ? count : 0,
                   .series = series,
                   .series_count = COUNT_OF(series)};
    figure(out, &chart);
    mem_free_strings(ids, count);
    free(values);
}

static void write_target_charts(const char *name, const RowBlock *rows, const double *predictions,
                                size_t target, Buffer *out) {
    double *actual = mem_alloc(3 * rows->count, sizeof(double));
    double *predicted = actual + rows->count;
    double *residuals = predicted + rows->count;
    double actual_ends[] = {INFINITY, -INFINITY};
    double predicted_ends[] = {INFINITY, -INFINITY};
    for (size_t i = 0; i < rows->count; i++) {
        actual[i] = rows->targets[i * rows->target_count + target];
        predicted[i] = predictions[i * rows->target_count + target];
        residuals[i] = actual[i] - predicted[i];
        actual_ends[0] = fmin(actual_ends[0], actual[i]);
        actual_ends[1] = fmax(actual_ends[1], actual[i]);
        predicted_ends[0] = fmin(predicted_ends[0], predicted[i]);
        predicted_ends[1] = fmax(predicted_ends[1], predicted[i]);
    }
    const double zeros[] = {0, 0};
    Series fit[] = {{NULL, SERIES_SCATTER, rows->count, actual, predicted},
                    {NULL, SERIES_DASHED, 2, actual_ends, actual_ends}};
    Series misses[] = {{NULL, SERIES_SCATTER, rows->count, predicted, residuals},
                       {NULL, SERIES_DASHED, 2, predicted_ends, zeros}};
    element(out, "h2", "", name);
    buffer_append_text(out, "<div class=pair>");
    figure(out, &(Chart){.title = "Predicted against actual",
                         .x = {.label = "actual"},
                         .y = {.label = "predicted"},
                         .series = fit,
                         .series_count = COUNT_OF(fit)});
    figure(out, &(Chart){.title = "Residuals",
                         .x = {.label = "predicted"},
                         .y = {.label = "actual minus predicted"},
                         .series = misses,
                         .series_count = COUNT_OF(misses)});
    buffer_append_text(out, "</div>\n");
    free(actual);
}

static void write_effects(const Explanation *explanation, size_t target, Buffer *out) {
    const ModelSpec *spec = explanation->spec;
    const Effect *effects = explanation_of(explanation, target);
    buffer_append_text(out, "<div class=curves><div><table><tr><th>The fleet's model leans on</th>"
                            "<th class=number>Importance</th><th class=number>Share</th></tr>\n");
    for (size_t j = 0; j < spec->input_count; j++) {
        buffer_append_text(out, "<tr>");
        element(out, "td", "", spec->inputs[effects[j].input].name);
        number_cell(out, effects[j].importance);
        buffer_printf(out, "<td class=number>%.1f%%</td></tr>\n", 100 * effects[j].share);
    }
    buffer_append_text(out, "</table></div>\n");
    for (size_t j = 0; j < size_min(spec->input_count, MAX_CHARTED_INPUTS); j++) {
        const ColumnSpec *input = &spec->inputs[effects[j].input];
        char *title = mem_printf("Response to %s", input->name);
        Series curve = {NULL, input->level_count ? SERIES_BARS : SERIES_LINE,
                        effects[j].point_count, effects[j].x, effects[j].y};
        figure(out, &(Chart){.title = title,
                             .x = {.label = input->name},
                             .y = {.label = spec_class_count(spec) ? "probability"
                                                                   : spec->targets[target].name},
                             .categories =
                                 input->level_count ? (const char *const *)input->levels : NULL,
                             .category_count = input->level_count,
                             .series = &curve,
                             .series_count = 1});
        free(title);
    }
    buffer_append_text(out, "</div>\n");
}

/* Each row is predicted by the agent whose own it is. */
static bool write_targets(const Run *run, Buffer *out, Error *error) {
    const RowBlock *test = &run->dataset.test;
    size_t dots = size_min(test->count, MAX_DOTS);
    size_t targets = test->target_count;
    RowBlock rows = block_new(test->input_count, targets);
    double *values = mem_alloc(dots * targets, sizeof(double));
    bool ok = true;
    for (size_t i = 0; ok && i < dots; i++) {
        size_t at = i * test->count / dots;
        size_t owner = run->dataset.owners[at];
        RowBlock row = block_view(test, at, 1);
        block_append(&rows, &row);
        Predictions predictions;
        ok = model_predict(
            run->trial.models[owner == OWNER_ALL ? run->comparison.median_agent : owner], &row, 0,
            &predictions, error);
        if (ok) {
            memcpy(values + i * targets, predictions.values, targets * sizeof(double));
        }
        predictions_free(&predictions);
    }
    Model *shared =
        model_without_personal(model_retain(run->trial.models[run->comparison.median_agent]));
    Explanation explanation = explain(shared, test);
    for (size_t k = 0; ok && k < size_min(targets, MAX_CHARTED_TARGETS); k++) {
        write_target_charts(run->plan.spec.targets[k].name, &rows, values, k, out);
        write_effects(&explanation, k, out);
    }
    explanation_free(&explanation);
    model_release(shared);
    if (dots < test->count) {
        buffer_printf(out, "<p>The dots are %zu of the test rows, evenly spaced.</p>\n", dots);
    }
    free(values);
    block_free(&rows);
    return ok;
}

static bool write_classes(const Run *run, Buffer *out, Error *error) {
    const RowBlock *test = &run->dataset.test;
    const Model *model = run->trial.models[run->comparison.median_agent];
    Predictions predictions;
    if (!model_predict(model, test, 0, &predictions, error)) {
        return false;
    }
    Buffer text = {0};
    results_describe_classes(run, &text);
    element(out, "h2", "", run->plan.spec.targets[0].name);
    element(out, "p", "", text.data);
    buffer_append_text(out, "<div class=pair>");
    class_charts_confusion(run->comparison.classes, out);
    class_charts_calibration(test, predictions.probabilities, spec_class_count(model->spec), out);
    buffer_append_text(out, "</div>\n");
    if (spec_class_count(model->spec) == 2) {
        Explanation explanation = explain(model, test);
        write_effects(&explanation, 0, out);
        explanation_free(&explanation);
    }
    buffer_free(&text);
    predictions_free(&predictions);
    return true;
}

static void write_convergence(const Run *run, Buffer *out) {
    const Timeline *timeline = &run->trial.timeline;
    /* Under `exact` the disagreement ends at zero, which a log axis cannot show. */
    bool is_log = run->plan.learning.method == METHOD_CONSENSUS && run->plan.agent_count > 1;
    Series series = {NULL, timeline->count > 40 ? SERIES_LINE : SERIES_MARKED_LINE, timeline->count,
                     timeline->seconds, timeline->disagreement};
    buffer_append_text(out, "<div>");
    figure(out, &(Chart){.title = "Disagreement between the agents",
                         .x = {.label = "seconds since the first row"},
                         .y = {.label = "relative disagreement", .is_log = is_log},
                         .series = &series,
                         .series_count = 1});
    if (is_log) {
        buffer_append_text(out, "<p>While rows arrive, the distance between the agents is measured "
                                "on a looser scale, so the line may jump after the last row.</p>");
    }
    buffer_append_text(out, "</div>\n");
}

static void write_agent_table(const Run *run, Buffer *out) {
    const Comparison *comparison = &run->comparison;
    buffer_append_text(out,
                       "<div><table><tr><th>Agent</th><th>Source</th><th class=number>Rows</th>"
                       "<th class=number>Joined</th><th class=number>Alone</th>"
                       "<th class=number>Shared model</th></tr>\n");
    for (size_t i = 0; i < comparison->agent_count; i++) {
        Buffer source = {0};
        results_describe_source(run, i, &source);
        buffer_append_text(out, "<tr>");
        element(out, "td", "", run->trial.members[i].id);
        element(out, "td", " class=source", source.data);
        buffer_printf(out, "<td class=number>%zu</td>", run->dataset.parts[i].count);
        for (Way way = WAY_OWN; way <= WAY_FLEET_OWN; way++) {
            number_cell(out, comparison_of_agent(comparison, way, i));
        }
        buffer_append_text(out, "</tr>\n");
        buffer_free(&source);
    }
    buffer_append_text(out, "</table></div>\n");
}

static void write_columns(const Run *run, Buffer *out) {
    cJSON *columns = results_columns(run);
    buffer_append_text(out, "<div class=pair><table><tr><th>Column</th><th>Use</th>"
                            "<th>Why left out</th><th class=number>Rows lost</th></tr>\n");
    for (const cJSON *column = columns->child; column; column = column->next) {
        buffer_append_text(out, "<tr>");
        element(out, "td", "", json_get_text(column, "name"));
        element(out, "td", "", json_get_text(column, "use"));
        element(out, "td", "", json_get_text(column, "reason"));
        buffer_append_text(out, "<td class=number>");
        if (json_get(column, "rows_lost")) {
            buffer_printf(out, "%" PRIu64, json_get_count(column, "rows_lost"));
        }
        buffer_append_text(out, "</td></tr>\n");
    }
    buffer_append_text(out, "</table></div>\n");
    cJSON_Delete(columns);
}

bool results_to_html(const Run *run, Buffer *out, Error *error) {
    write_opening(run, out);
    buffer_append_text(out, "\n<h2>Joined against alone</h2><div class=pair><div>");
    write_ways(run, WAY_OWN, WAY_FLEET, out);
    write_ways(run, WAY_FLEET, run->comparison.way_count, out);
    buffer_append_text(out, "</div>");
    write_agent_chart(run, out);
    buffer_append_text(out, "</div>\n");
    if (!(run->comparison.classes ? write_classes : write_targets)(run, out, error)) {
        return false;
    }
    buffer_append_text(out, "<h2>The agents</h2><div class=pair>");
    write_agent_table(run, out);
    write_convergence(run, out);
    buffer_append_text(out, "</div>\n<h2>Columns</h2>");
    write_columns(run, out);
    buffer_append_text(out, "<footer>Written by meshfit " MESHFIT_VERSION "</footer></html>\n");
    return true;
}
