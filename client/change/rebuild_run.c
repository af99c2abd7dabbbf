/* A rebuild as its user sees it: what it would lose, the question, and the outcome. */
#include "client/change/rebuild.h"

#include "client/common/console.h"
#include "proto/base/file.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

static void note_loss(const RebuildPart *part) {
    char since[64] = "it keeps none";
    if (isfinite(part->kept_since_s)) {
        struct tm calendar;
        strftime(since, sizeof since, "it keeps those that came since %F %T UTC",
                 gmtime_r(&(time_t){(time_t)part->kept_since_s}, &calendar));
    }
    console_note("%s would lose %" PRIu64 " of its %" PRIu64 " rows: %s (storage.keep_bytes).",
                 part->member->id, part->lost, part->rows, since);
}

/* Tells of every loss, and returns the plan as the command's result. */
static cJSON *describe(const RebuildPlan *plan) {
    cJSON *result = cJSON_CreateObject();
    cJSON *agents = cJSON_AddArrayToObject(result, "agents");
    uint64_t lost = plan->orphaned;
    for (const RebuildPart *part = plan->parts; part < plan->parts + plan->count; part++) {
        if (part->request) {
            cJSON *agent = json_append_object(agents);
            cJSON_AddStringToObject(agent, "id", part->member->id);
            json_add_count(agent, "rows", part->rows);
            json_add_count(agent, "lost_rows", part->lost);
        }
        if (part->lost) {
            note_loss(part);
        }
        lost += part->lost;
    }
    if (plan->orphaned) {
        console_note("%" PRIu64 " rows of retired or reset agents would leave the model: no agent "
                     "keeps them.",
                     plan->orphaned);
    }
    json_add_count(result, "lost_rows", lost);
    return result;
}

/* A new input, range or span can cost rows that were kept, which only the relearning shows. */
static void note_outcome(const RebuildPart *part, bool is_real, cJSON *agent) {
    const RowCounts *outcome = &part->outcome;
    json_add_count(agent, "relearned_rows", outcome->accepted);
    if (outcome->accepted == part->rows_before) {
        return;
    }
    Buffer counts = {0};
    row_counts_describe(outcome, &counts);
    if (outcome->left_out) {
        buffer_printf(&counts, "; %" PRIu64 " of the skipped lie in excluded spans",
                      outcome->left_out);
    }
    console_note("%s %s %" PRIu64 " rows in place of %" PRIu64 ": %s.", part->member->id,
                 is_real ? "now has" : "would have", outcome->accepted, part->rows_before,
                 buffer_slice(&counts).data);
    buffer_free(&counts);
}

static void note_outcomes(const Fleet *fleet, const RebuildPlan *plan, bool is_real,
                          cJSON *result) {
    cJSON *agent = NULL;
    cJSON_ArrayForEach(agent, json_get(result, "agents")) {
        const char *id = json_get_text(agent, "id");
        const RebuildPart *part = &plan->parts[member_find(fleet->members, plan->count, id)];
        if (part->has_outcome) {
            note_outcome(part, is_real, agent);
        }
    }
}

static void note_earlier_rows(const RebuildPart *part) {
    if (part->earlier_rows) {
        console_note("The span cannot reach the %" PRIu64
                     " rows that %s shared before it was reset "
                     "or lost them from its disk. Only `meshfit forget` takes them out.",
                     part->earlier_rows, part->member->id);
    }
}

static bool check_span(const Fleet *fleet, const RebuildPart *part, Error *error) {
    const RowCounts *outcome = &part->outcome;
    return !part->has_outcome || (outcome->left_out && outcome->accepted != part->rows_before) ||
           error_set(error, ERROR_NOT_FOUND,
                     "the span holds none of the %" PRIu64 " rows that %s keeps%s",
                     part->rows_before, part->member->id,
                     fleet->recipe->model.time.column_count
                         ? ""
                         : ": the model has no `time`, so it is matched against line-protocol "
                           "timestamps or the time of arrival, in UTC");
}

static bool carry_out(const Arguments *arguments, const Fleet *fleet, const RebuildScope *scope,
                      RebuildPlan *plan, double timeout_s, Error *error) {
    cJSON *result = describe(plan);
    uint64_t lost = json_get_count(result, "lost_rows");
    bool is_real = !cli_has(arguments, "dry-run");
    const RebuildPart *named =
        scope->excludes ? &plan->parts[member_find(fleet->members, plan->count, scope->agent)]
                        : NULL;
    if (scope->excludes) {
        note_earlier_rows(named);
    }
    bool ok = !scope->excludes || check_span(fleet, named, error) ||
              error_prefix(error, "nothing was changed");
    if (ok && is_real) {
        ok = (lost == 0 || console_confirm(arguments, "Rebuild without those rows?", error)) &&
             (!scope->saves_fleet || file_replace_json(fleet->path, fleet->document, error)) &&
             rebuild_start(plan, error) && rebuild_await(plan, timeout_s, error);
    }
    if (ok) {
        note_outcomes(fleet, plan, is_real, result);
    }
    cJSON_AddBoolToObject(result, "rebuilt", is_real);
    if (ok && cli_has(arguments, "json")) {
        console_json(result);
    } else if (ok) {
        console_line("%s %d of %zu agents. Rows that are no longer kept: %" PRIu64 ".",
                     is_real ? "Rebuilt" : "Would rebuild",
                     cJSON_GetArraySize(json_get(result, "agents")), plan->count, lost);
    }
    cJSON_Delete(result);
    return ok;
}

bool rebuild_run(const Arguments *arguments, const Fleet *fleet, const RebuildScope *scope,
                 double timeout_s, Error *error) {
    RebuildPlan plan = {0};
    bool ok = rebuild_plan(fleet, scope, &plan, error) &&
              carry_out(arguments, fleet, scope, &plan, timeout_s, error);
    rebuild_plan_free(&plan);
    return ok;
}
