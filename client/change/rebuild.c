#include "client/change/rebuild.h"

#include "client/common/console.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/fleet/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { POLL_MS = 50, POLL_TIMEOUT_S = 3, ABSENCE_S = 30, REHEARSAL_TIMEOUT_S = 3600 };

/* A model that the agent has yet to get has an empty report. */
static bool fetch_report(Remote *remote, AgentReport *report, Error *error) {
    cJSON *status = remote_get(remote, "/v1/status", error);
    bool ok = status ? report_from_json(status, report, error) : error->kind == ERROR_NOT_FOUND;
    report->version =
        u64_max(report->version, json_get_count(json_get(status, "rebuild"), "version"));
    cJSON_Delete(status);
    return ok;
}

static uint64_t count_orphans(const Fleet *fleet, const AgentReport *reports,
                              const AgentReport *holder) {
    uint64_t rows = 0;
    for (size_t i = 0; i < holder->origin_count; i++) {
        const Origin *origin = &holder->origins[i];
        size_t owner = member_find(fleet->members, fleet->agent_count, origin->id);
        if (owner == fleet->agent_count ||
            (*reports[owner].id && reports[owner].incarnation != origin->incarnation)) {
            rows += origin->rows;
        }
    }
    return rows;
}

/* Under admm. While a member is away, its rows cannot be told from those of retired agents. */
static uint64_t count_stand_ins(const AgentReport *reports, size_t count) {
    uint64_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        if (!*reports[i].id) {
            return 0;
        }
        rows += reports[i].progress.stand_in_rows;
    }
    return rows;
}

static uint64_t count_earlier_rows(const AgentReport *report) {
    uint64_t rows = 0;
    for (size_t i = 0; i < report->origin_count; i++) {
        const Origin *origin = &report->origins[i];
        if (strcmp(origin->id, report->id) == 0 && origin->incarnation != report->incarnation) {
            rows += origin->rows;
        }
    }
    return rows;
}

static void note_outcome(RebuildPart *part, const cJSON *outcome) {
    if (cJSON_IsObject(outcome)) {
        part->has_outcome = true;
        row_counts_free(&part->outcome);
        row_counts_add_json(&part->outcome, outcome);
        part->rows_before = json_get_count(outcome, "rows_before");
    }
}

/* A large fleet's members and weights would not fit, and the agent has no use for them. */
static cJSON *without_members(const Fleet *fleet) {
    cJSON *document = cJSON_Duplicate(fleet->document, true);
    cJSON_DeleteItemFromObject(document, "agents");
    cJSON_DeleteItemFromObject(document, "topology");
    return document;
}

static bool rehearse(const Fleet *fleet, const RebuildScope *span, RebuildPart *part,
                     Error *error) {
    part->request = cJSON_CreateObject();
    json_set(part->request, "fleet", without_members(fleet));
    if (span) {
        cJSON *exclude = cJSON_AddObjectToObject(part->request, "exclude");
        cJSON_AddNumberToObject(exclude, "from", span->from_s);
        cJSON_AddNumberToObject(exclude, "to", span->to_s);
    }
    json_set(part->request, "dry_run", cJSON_CreateTrue());
    Buffer body = {0};
    json_print(part->request, false, &body);
    Request request = {"POST", "/v1/rebuild", "application/json", .body = buffer_slice(&body),
                       .timeout_s = span ? REHEARSAL_TIMEOUT_S : 0};
    cJSON *answer = remote_call_json(part->remote, &request, error);
    buffer_free(&body);
    json_set(part->request, "dry_run", cJSON_CreateFalse());
    note_outcome(part, json_get(answer, "outcome"));
    part->rows = json_get_count(answer, "rows");
    part->conflicts = cJSON_IsTrue(json_get(answer, "conflicts"));
    part->lost = json_get_count(answer, "lost_rows");
    part->kept_since_s = json_get_number(answer, "kept_since");
    bool ok = answer != NULL;
    cJSON_Delete(answer);
    return ok;
}

static bool is_named(const RebuildScope *scope, const RebuildPart *part) {
    return scope->agent && strcmp(scope->agent, part->member->id) == 0;
}

static void note_absence(RebuildPart *part) {
    console_note("%s does not answer. It follows the others when it returns.", part->member->id);
    part->is_absent = true;
    cJSON_Delete(part->request);
    part->request = NULL;
}

static bool plan_part(const Fleet *fleet, const RebuildScope *scope, RebuildPart *part,
                      AgentReport *report, Error *error) {
    part->remote = remote_open(fleet, &part->member->http, error);
    if (!part->remote || !fetch_report(part->remote, report, error)) {
        part->is_absent = error->kind == ERROR_UNAVAILABLE && !is_named(scope, part);
        return part->is_absent;
    }
    part->earlier_rows = count_earlier_rows(report);
    return rehearse(fleet, is_named(scope, part) && scope->excludes ? scope : NULL, part, error);
}

/* Under consensus, each estimate holds something of every agent's rows. */
static void choose_parts(const Fleet *fleet, const RebuildScope *scope, const AgentReport *reports,
                         RebuildPlan *plan) {
    bool is_for_all = !scope->agent || !method_traits(&fleet->recipe->learning)->fits_pooled;
    uint64_t version = 1;
    uint64_t stand_ins = count_stand_ins(reports, plan->count);
    for (size_t i = 0; i < plan->count; i++) {
        version = u64_max(version, reports[i].version + 1);
        if (plan->parts[i].conflicts) {
            is_for_all = true;
            plan->orphaned =
                u64_max(plan->orphaned, stand_ins + count_orphans(fleet, reports, &reports[i]));
        }
    }
    for (RebuildPart *part = plan->parts; part < plan->parts + plan->count; part++) {
        if (is_for_all && part->is_absent) {
            note_absence(part);
        } else if (is_for_all) {
            json_add_count(part->request, "version", version);
        } else if (!is_named(scope, part)) {
            cJSON_Delete(part->request);
            part->request = NULL;
            part->lost = 0;
        }
    }
}

bool rebuild_plan(const Fleet *fleet, const RebuildScope *scope, RebuildPlan *plan, Error *error) {
    size_t count = fleet->agent_count;
    *plan = (RebuildPlan){.parts = mem_alloc(count, sizeof *plan->parts), .count = count};
    AgentReport *reports = mem_alloc(count, sizeof *reports);
    bool ok = true;
    size_t absent = 0;
    for (size_t i = 0; ok && i < count; i++) {
        plan->parts[i].member = &fleet->members[i];
        ok = plan_part(fleet, scope, &plan->parts[i], &reports[i], error);
        absent += plan->parts[i].is_absent;
        ok = (ok && absent < count) ||
             error_prefix(error, "nothing was changed: agent %s", fleet->members[i].id);
    }
    if (ok) {
        choose_parts(fleet, scope, reports, plan);
    }
    for (size_t i = 0; i < count; i++) {
        report_free(&reports[i]);
    }
    free(reports);
    return ok;
}

/* One that has just gone down hears of a new version from its neighbours, but not of a span. */
bool rebuild_start(const RebuildPlan *plan, Error *error) {
    bool is_heard = false;
    for (const RebuildPart *part = plan->parts; part < plan->parts + plan->count; part++) {
        if (!part->request) {
            continue;
        }
        cJSON *answer = remote_send(part->remote, "POST", "/v1/rebuild", part->request, error);
        bool can_follow = json_get(part->request, "version") && !json_get(part->request, "exclude");
        if (!answer && !(can_follow && error->kind == ERROR_UNAVAILABLE)) {
            return error_prefix(error, "run this command again once agent %s is mended",
                                part->member->id);
        }
        is_heard |= answer != NULL;
        cJSON_Delete(answer);
    }
    return is_heard;
}

/* A diverged agent learns no more, so its new model would never take over. */
static bool has_diverged(RebuildPart *part, const cJSON *status, Error *error) {
    AgentReport report = {0};
    bool diverged = report_from_json(status, &report, error) && report.has_diverged;
    part->rows = report.rows;
    part->lacks_batch = !diverged && strcmp(report.waiting_for, part->member->id) == 0;
    if (diverged) {
        error_format(error, ERROR_CONFLICT, "%s", report.problem);
    }
    report_free(&report);
    return diverged;
}

/* True when the agent is done. While it is not, the error is ERROR_UNAVAILABLE and says where it
 * stands. */
static bool is_done(RebuildPart *part, Error *error) {
    Request request = {.path = "/v1/status", .timeout_s = POLL_TIMEOUT_S};
    cJSON *status = remote_call_json(part->remote, &request, error);
    if (status || part->heard_s == 0) {
        part->heard_s = clock_seconds();
    } else if (clock_seconds() > part->heard_s + ABSENCE_S) {
        note_absence(part);
        return true;
    }
    const cJSON *rebuild = json_get(status, "rebuild");
    bool done = status && !cJSON_IsObject(rebuild) &&
                json_get_count(status, "version") >= json_get_count(part->request, "version");
    part->is_gathering = strcmp(json_get_text(rebuild, "state"), "gathering") == 0;
    if (json_get_text(rebuild, "error")[0]) {
        error_format(error, ERROR_CONFLICT,
                     "%s. Agents that have switched keep serving the old model. Mend the cause, "
                     "or undo the change, and run this command again",
                     json_get_text(rebuild, "error"));
    } else if ((done || part->is_gathering) && has_diverged(part, status, error)) {
        done = false;
    } else if (part->is_gathering) {
        error_format(error, ERROR_UNAVAILABLE, "waiting until its new model covers the fleet");
    } else if (done) {
        note_outcome(part, json_get(status, "last_rebuild"));
    } else if (status && !cJSON_IsObject(rebuild)) {
        error_format(error, ERROR_UNAVAILABLE, "it has yet to hear of the new version");
    } else if (status) {
        error_format(error, ERROR_UNAVAILABLE, "%s, %" PRIu64 " of %" PRIu64 " rows",
                     json_get_text(rebuild, "state"), json_get_count(rebuild, "rows_done"),
                     json_get_count(rebuild, "rows_total"));
    }
    cJSON_Delete(status);
    return done || error_prefix(error, "agent %s", part->member->id);
}

/* Under lockstep, the agent with the fewest rows keeps the others from learning the rest of theirs.
 */
static void note_short_streams(RebuildPlan *plan) {
    uint64_t most_rows = 0;
    for (const RebuildPart *part = plan->parts; part < plan->parts + plan->count; part++) {
        most_rows = part->is_gathering ? size_max(most_rows, part->rows) : most_rows;
    }
    for (RebuildPart *part = plan->parts; part < plan->parts + plan->count; part++) {
        if (part->lacks_batch && part->rows < most_rows && !part->is_noted_as_short) {
            part->is_noted_as_short = true;
            console_note("The lockstep rounds wait for more rows at %s. If it has none, end its "
                         "stream: `meshfit feed -c FLEET --agent %s --end`.",
                         part->member->id, part->member->id);
        }
    }
}

bool rebuild_await(RebuildPlan *plan, double timeout_s, Error *error) {
    double deadline_s = clock_seconds() + timeout_s;
    for (;;) {
        /* All are asked each time: one agent's failure leaves the others waiting for it. */
        Error pending = {0};
        for (RebuildPart *part = plan->parts; part < plan->parts + plan->count; part++) {
            if (!part->request || is_done(part, error)) {
                continue;
            }
            if (error->kind != ERROR_UNAVAILABLE) {
                return false;
            }
            pending = pending.kind == ERROR_NONE ? *error : pending;
        }
        if (pending.kind == ERROR_NONE) {
            return true;
        }
        note_short_streams(plan);
        if (clock_seconds() > deadline_s) {
            return error_set(error, ERROR_UNAVAILABLE, "the rebuild goes on past the timeout: %s",
                             pending.message);
        }
        console_progress("%s", pending.message);
        clock_sleep_ms(POLL_MS);
    }
}

void rebuild_plan_free(RebuildPlan *plan) {
    for (size_t i = 0; i < plan->count; i++) {
        remote_close(plan->parts[i].remote);
        cJSON_Delete(plan->parts[i].request);
        row_counts_free(&plan->parts[i].outcome);
    }
    free(plan->parts);
}
