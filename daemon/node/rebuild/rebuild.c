/* How a rebuild or a reset begins, and what it reports. */
#include "daemon/node/rebuild/rebuild_private.h"

#include "daemon/io/log.h"
#include "daemon/node/rebuild/previous_model.h"
#include "proto/base/json_read.h"
#include "proto/base/memory.h"
#include "proto/base/random.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

Rebuild *rebuild_new(Node *node) {
    Rebuild *rebuild = mem_alloc(1, sizeof *rebuild);
    rebuild->node = node;
    return rebuild;
}

void rebuild_stop(Rebuild *rebuild) {
    rebuild->is_stopped = true;
}

void rebuild_free(Rebuild *rebuild) {
    if (rebuild) {
        generation_retire(rebuild->successor, rebuild->phase != REBUILD_SWITCHING);
        replay_free(&rebuild->replay);
        cJSON_Delete(rebuild->outcome);
        free(rebuild);
    }
}

static bool read_span(const cJSON *intent, TimeSpan *span, Error *error) {
    JsonNode node = json_member(json_root(intent, "", error), "exclude");
    *span = (TimeSpan){0};
    if (json_object(node, "from to")) {
        span->from_s = json_number(json_member(node, "from"), -INFINITY);
        span->to_s = json_number(json_member(node, "to"), INFINITY);
        if (span->from_s >= span->to_s || (isinf(span->from_s) && isinf(span->to_s))) {
            json_fail(node, "needs a `from` that is before its `to`");
        }
    }
    return json_ok(node);
}

static bool check_idle(const Rebuild *rebuild, Error *error) {
    return rebuild_allows_commands(rebuild, error) &&
           ((rebuild->phase == REBUILD_IDLE && !rebuild->is_rehearsing) ||
            error_set(error, ERROR_CONFLICT,
                      "a rebuild, a dry run or a reset is under way; wait for its end"));
}

static bool is_under_way(const Rebuild *rebuild, const cJSON *intent) {
    return rebuild->phase != REBUILD_IDLE &&
           cJSON_Compare(intent, rebuild->node->manifest.rebuild, true);
}

static Agent *make_successor(const Rebuild *rebuild, const Setup *setup, uint64_t incarnation,
                             Error *error) {
    Succession succession = {setup->fleet, setup->map, incarnation, .first_sequence = 1};
    return agent_succeed(rebuild->node->generation->agent, &succession, clock_now(), error);
}

static Setup *intended_setup(const Rebuild *rebuild, const cJSON *intent, Error *error) {
    return setup_new(rebuild->node->options.fleet, json_get(intent, "fleet"), error);
}

bool rebuild_keeps_forgetting(const Rebuild *rebuild, const Setup *setup, Error *error) {
    AgentReport report = agent_report(rebuild->node->generation->agent, clock_now());
    bool is_forgotten = report.is_forgotten;
    report_free(&report);
    return !is_forgotten || method_traits(&setup->fleet->recipe->learning)->fits_pooled ||
           error_set(error, ERROR_CONFLICT,
                     "it was forgotten, and under consensus its rows would return to the model; "
                     "run `meshfit reset` on it first");
}

bool rebuild_check(const Rebuild *rebuild, const cJSON *intent, Error *error) {
    TimeSpan span;
    if (is_under_way(rebuild, intent)) {
        return true;
    }
    if (!check_idle(rebuild, error) || !read_span(intent, &span, error)) {
        return false;
    }
    Setup *setup = intended_setup(rebuild, intent, error);
    Agent *agent = setup ? make_successor(rebuild, setup, 0, error) : NULL;
    bool is_possible = agent && rebuild_keeps_forgetting(rebuild, setup, error);
    if (agent) {
        agent_free(agent);
    }
    setup_release(setup);
    return is_possible;
}

void rebuild_rehearse(Rebuild *rebuild, const cJSON *intent, RehearsalDone done, void *context) {
    Error error;
    TimeSpan span;
    if (!rebuild_check(rebuild, intent, &error) || !read_span(intent, &span, &error)) {
        done(context, NULL, &error);
    } else if (is_under_way(rebuild, intent) || span.from_s == span.to_s) {
        done(context, NULL, NULL);
    } else {
        rehearsal_start(rebuild, intended_setup(rebuild, intent, &error), span, done, context);
    }
}

static bool begin(Rebuild *rebuild, Setup *setup, uint64_t incarnation, Error *error) {
    Node *node = rebuild->node;
    Agent *agent = make_successor(rebuild, setup, incarnation, error);
    /* A discarded folder may still be going, so no number is used twice. */
    rebuild->last_number = size_max(rebuild->last_number, node->generation->number) + 1;
    if (!agent || !(rebuild->successor = generation_create(
                        &node->generation_host, rebuild->last_number, setup, agent, error))) {
        error->kind = agent ? ERROR_UNAVAILABLE : error->kind;
        return false;
    }
    record_log_hold(node->generation->log, true);
    RecordLogStats stats = record_log_stats(node->generation->log);
    rebuild->phase = REBUILD_RELEARNING;
    rebuild->failure = (Error){0};
    rebuild->replay = (Replay){.log = node->generation->log,
                               .map = setup->map,
                               .is_guarded = setup->fleet->recipe->learning.guard,
                               .cursor = stats.kept};
    rebuild->start = rebuild->reached = stats.kept;
    rebuild->end_at_start = stats.end;
    rebuild->rows_before = stats.rows - stats.kept_rows;
    rebuild->rows_done = 0;
    return true;
}

static bool begin_rebuild(Rebuild *rebuild, const cJSON *intent, Error *error) {
    Setup *setup = intended_setup(rebuild, intent, error);
    TimeSpan span;
    bool begun = setup && read_span(intent, &span, error) && begin(rebuild, setup, 0, error);
    setup_release(setup);
    if (begun) {
        rebuild->replay.leave_out = span;
        log_info("rebuilding from %" PRIu64 " kept rows",
                 record_log_stats(rebuild->replay.log).kept_rows);
    }
    return begun;
}

bool rebuild_start(Rebuild *rebuild, const cJSON *intent, Error *error) {
    Node *node = rebuild->node;
    if (is_under_way(rebuild, intent)) {
        return true;
    }
    if (!rebuild_check(rebuild, intent, error) || !begin_rebuild(rebuild, intent, error)) {
        return false;
    }
    cJSON_Delete(node->manifest.rebuild);
    node->manifest.rebuild = cJSON_Duplicate(intent, true);
    if (!manifest_write(node->options.state_folder, &node->manifest, error)) {
        error->kind = ERROR_UNAVAILABLE;
        rebuild->failure = *error;
        return false;
    }
    return true;
}

bool rebuild_start_reset(Rebuild *rebuild, CommitDone done, void *context, Error *error) {
    if (!check_idle(rebuild, error) ||
        !begin(rebuild, rebuild->node->generation->setup, random_unique() | 1, error)) {
        return false;
    }
    rebuild->on_reset = done;
    rebuild->reset_context = context;
    return true;
}

void rebuild_resume(Rebuild *rebuild) {
    const cJSON *intent = rebuild->node->manifest.rebuild;
    previous_model_load(rebuild->node->generation);
    Error error;
    if (intent && rebuild->phase == REBUILD_IDLE && !begin_rebuild(rebuild, intent, &error)) {
        rebuild->failure = error;
        log_error("cannot resume the rebuild: %s", error.message);
    }
}

bool rebuild_allows_commands(const Rebuild *rebuild, Error *error) {
    if (rebuild->is_stopped) {
        return error_set(error, ERROR_UNAVAILABLE, "the agent is stopping");
    }
    return rebuild->phase < REBUILD_SAVING ||
           error_set(error, ERROR_UNAVAILABLE, "the agent is switching to its new state");
}

static const char *state_name(const Rebuild *rebuild) {
    if (rebuild->phase != REBUILD_IDLE) {
        return rebuild->phase == REBUILD_RELEARNING ? "relearning" : "switching";
    }
    if (rebuild->failure.kind != ERROR_NONE) {
        return "failed";
    }
    return rebuild->node->generation->previous_model ? "gathering" : NULL;
}

cJSON *rebuild_status(const Rebuild *rebuild) {
    const char *state = state_name(rebuild);
    if (!state) {
        return cJSON_CreateNull();
    }
    uint64_t total = rebuild->rows_done;
    if (rebuild->phase != REBUILD_IDLE) {
        total = record_log_stats(rebuild->node->generation->log).rows - rebuild->rows_before;
    }
    cJSON *status = cJSON_CreateObject();
    cJSON_AddStringToObject(status, "state", state);
    json_add_count(status, "rows_done", rebuild->rows_done);
    json_add_count(status, "rows_total", total);
    cJSON_AddStringToObject(status, "error", rebuild->failure.message);
    return status;
}

cJSON *rebuild_describe(const Replay *replay) {
    cJSON *outcome = row_counts_to_json(&replay->counts);
    json_add_count(outcome, "rows_before", replay->rows_done);
    return outcome;
}

cJSON *rebuild_outcome(const Rebuild *rebuild) {
    return rebuild->outcome ? cJSON_Duplicate(rebuild->outcome, true) : cJSON_CreateNull();
}
