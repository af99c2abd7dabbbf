#include "client/run/trial.h"

#include "client/change/renew.h"
#include "client/common/console.h"
#include "client/init/document.h"
#include "client/local/supervisor.h"
#include "client/run/feeder.h"
#include "client/watch/wait.h"
#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/features/spec_json.h"
#include "proto/fit/method.h"
#include "proto/model/model_file.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>

enum { WATCH_MS = 20, STATUS_TIMEOUT_S = 1, DEATH_NOTICE_MS = 200 };

static const double FIRST_SPACING_S = 0.1;

typedef struct {
    Trial *trial;
    const Plan *bare; /* NULL unless the agents shape the model */
    Supervisor *supervisor;
    Fleet *fleet;
    Remote *coordinator;
    Remote **agents;
    double started_s;
    double looked_s;
    bool is_broken; /* by a daemon's death or a signal */
} Session;

/* Half of the fewest rows, so that the guard may withhold some. */
static void lower_batch(const Session *session, const Plan *plan, const Dataset *dataset,
                        cJSON *document) {
    uint64_t batch = learning_batch_rows(&plan->learning, session->trial->features);
    uint64_t fewest = batch;
    for (size_t i = 0; i < dataset->part_count; i++) {
        fewest = dataset->parts[i].count ? u64_min(fewest, dataset->parts[i].count) : fewest;
    }
    if (fewest < batch && plan->agent_count > 1) {
        uint64_t lowered = u64_max(fewest / 2, 1);
        json_add_count(json_get(document, "learning"), "min_new_rows", lowered);
        console_note("An agent has only %" PRIu64 " rows, too few for a batch of %" PRIu64
                     ", so this run lowers learning.min_new_rows to %" PRIu64
                     ". A real fleet would keep those rows at home.",
                     fewest, batch, lowered);
    }
}

static bool write_fleet(Session *session, const Plan *plan, const Dataset *dataset, Error *error) {
    Address coordinator;
    Member *members = session->trial->members;
    bool ok = supervisor_reserve(session->supervisor, &coordinator, error);
    for (size_t i = 0; ok && i < plan->agent_count; i++) {
        ok = supervisor_reserve(session->supervisor, &members[i].gossip, error) &&
             supervisor_reserve(session->supervisor, &members[i].http, error);
    }
    if (ok) {
        const Plan *given = session->bare ? session->bare : plan;
        cJSON *document = plan_document(given, &given->spec, &coordinator, members);
        lower_batch(session, plan, dataset, document);
        if (!session->bare) {
            json_set(json_get(document, "learning"), "renew", cJSON_CreateFalse());
            json_add_count(cJSON_AddObjectToObject(document, "storage"), "keep_bytes", 0);
        }
        char *path = mem_printf("%s/fleet.json", supervisor_folder(session->supervisor));
        session->fleet = fleet_from_json(document, path, error);
        ok = session->fleet && file_replace_json(path, document, error);
        free(path);
        cJSON_Delete(document);
    }
    return ok;
}

static bool start_daemons(Session *session, Error *error) {
    const Fleet *fleet = session->fleet;
    bool ok = true;
    for (size_t i = 0; ok && i < fleet->agent_count; i++) {
        console_progress("Starting agents: %zu of %zu", i + 1, fleet->agent_count);
        session->agents[i] = remote_open(fleet, &fleet->members[i].http, error);
        ok = session->agents[i] &&
             supervisor_start(session->supervisor, fleet, fleet->members[i].id, NULL, error) &&
             supervisor_watch(session->supervisor, 0, error);
    }
    session->coordinator = ok ? remote_open(fleet, &fleet->coordinator, error) : NULL;
    return session->coordinator &&
           supervisor_start(session->supervisor, fleet, NULL, NULL, error) &&
           supervisor_wait_ready(session->supervisor, error);
}

static void record_status(Session *session, const cJSON *status) {
    Timeline *timeline = &session->trial->timeline;
    if (timeline->count == TIMELINE_MAX_POINTS) {
        timeline->count /= 2;
        timeline->spacing_s *= 2;
        for (size_t i = 0; i < timeline->count; i++) {
            timeline->seconds[i] = timeline->seconds[2 * i];
            timeline->disagreement[i] = timeline->disagreement[2 * i];
        }
    }
    timeline->seconds[timeline->count] = clock_seconds() - session->started_s;
    timeline->disagreement[timeline->count++] = json_get_number(status, "disagreement");
}

static bool is_time_to_look(Session *session) {
    double now = clock_seconds();
    bool is_due = now - session->looked_s >= session->trial->timeline.spacing_s;
    session->looked_s = is_due ? now : session->looked_s;
    return is_due;
}

static bool watch(Session *session, uint64_t duration_ms, Error *error) {
    session->is_broken = !supervisor_watch(session->supervisor, duration_ms, error);
    return !session->is_broken;
}

static bool feed(Session *session, const Plan *plan, const Dataset *dataset, Error *error) {
    Feeder *feeder = feeder_start(session->agents, dataset->feeds, dataset->part_count,
                                  !method_traits(&plan->learning)->fits_pooled);
    Error ignored;
    while (!feeder_is_done(feeder) && watch(session, WATCH_MS, error)) {
        console_progress("Feeding: %" PRIu64 " of %" PRIu64 " rows", feeder_rows_sent(feeder),
                         dataset->rows);
        Request request = {.path = "/v1/status", .timeout_s = STATUS_TIMEOUT_S};
        cJSON *status = is_time_to_look(session)
                            ? remote_call_json(session->coordinator, &request, &ignored)
                            : NULL;
        if (status) {
            record_status(session, status);
            cJSON_Delete(status);
        }
    }
    session->trial->accepted_rows = feeder_rows_sent(feeder);
    if (session->is_broken) {
        supervisor_kill(session->supervisor);
    }
    return feeder_finish(feeder, session->is_broken ? &ignored : error) && !session->is_broken;
}

static bool on_status(void *context, const cJSON *status, Error *error) {
    Session *session = context;
    if (status && is_time_to_look(session)) {
        record_status(session, status);
    }
    return watch(session, 0, error);
}

static bool await_convergence(Session *session, double timeout_s, Error *error) {
    Trial *trial = session->trial;
    WaitOptions options = {.timeout_s = timeout_s, .on_status = on_status, .context = session};
    cJSON *status = wait_for_convergence(session->coordinator, session->fleet, &options, error);
    trial->seconds = clock_seconds() - session->started_s;
    trial->converged = status != NULL;
    const cJSON *agent = NULL;
    cJSON_ArrayForEach(agent, json_get(status, "agents")) {
        trial->withheld_rows += json_get_count(agent, "withheld");
    }
    if (status) {
        record_status(session, status);
        cJSON_Delete(status);
        return true;
    }
    trial->why_not = *error;
    return error->kind == ERROR_UNAVAILABLE;
}

static bool renew(Session *session, double timeout_s, Error *error) {
    console_progress("The agents tune the model");
    return renew_now(session->fleet, NULL, timeout_s > 0 ? timeout_s : INFINITY,
                     &session->trial->renewal, error);
}

static bool fetch_recipe(Session *session, Error *error) {
    Trial *trial = session->trial;
    trial->shaped = fleet_as_it_runs(session->fleet, error);
    if (trial->shaped && trial->shaped->recipe->model.input_count == 0) {
        return error_set(error, ERROR_INVALID, "the agents found no model: %s",
                         json_get_text(trial->renewal, "reason"));
    }
    features_release(trial->features);
    trial->features = trial->shaped ? features_new(&trial->shaped->recipe->model, error) : NULL;
    return trial->features != NULL;
}

static bool fetch_models(Session *session, Error *error) {
    Trial *trial = session->trial;
    for (size_t i = 0; i < trial->agent_count; i++) {
        cJSON *json = remote_get(session->agents[i], "/v1/model", error);
        Model *model = json ? model_from_json(json, error) : NULL;
        cJSON_Delete(json);
        if (!model) {
            return error_prefix(error, "agent %s", session->fleet->members[i].id);
        }
        if (model->fingerprint == spec_fingerprint(features_spec(trial->features))) {
            trial->models[i] =
                model_new_personal(trial->features, model->estimate, model->personal);
        }
        model_release(model);
        if (!trial->models[i]) {
            return error_set(error, ERROR_UNAVAILABLE,
                             "agent %s serves another version of the model",
                             session->fleet->members[i].id);
        }
    }
    return watch(session, 0, error);
}

static void end_session(Session *session) {
    int number = supervisor_signal(session->supervisor);
    for (size_t i = 0; i < session->trial->agent_count; i++) {
        remote_close(session->agents[i]);
    }
    free(session->agents);
    remote_close(session->coordinator);
    fleet_free(session->fleet);
    supervisor_free(session->supervisor);
    if (number) {
        /* A shell stops its script only if the command died of the signal. */
        console_note("Interrupted. The fleet is stopped.");
        signal(number, SIG_DFL);
        raise(number);
    }
}

bool trial_run(Trial *trial, const Plan *plan, const Plan *bare, const Dataset *dataset,
               double timeout_s, Error *error) {
    ModelSpec first = plan->spec; /* borrows */
    first.features = bare ? feature_spec_default(FEATURES_LINEAR, 0, 0, 0) : first.features;
    trial->features = features_new(&first, error);
    if (!trial->features) {
        return false;
    }
    trial->agent_count = plan->agent_count;
    trial->members = plan_members(plan);
    trial->models = mem_alloc(plan->agent_count, sizeof(Model *));
    trial->timeline.spacing_s = FIRST_SPACING_S;
    Session session = {
        .trial = trial, .bare = bare, .supervisor = supervisor_new(SUPERVISE_THROWAWAY, error)};
    if (!session.supervisor) {
        return false;
    }
    session.agents = mem_alloc(plan->agent_count, sizeof(Remote *));
    bool ok = write_fleet(&session, plan, dataset, error) && start_daemons(&session, error);
    if (ok) {
        console_note("Started %zu agent%s and a coordinator.", plan->agent_count,
                     plan->agent_count == 1 ? "" : "s");
        session.started_s = clock_seconds();
        ok = feed(&session, plan, dataset, error) && (!bare || renew(&session, timeout_s, error)) &&
             await_convergence(&session, timeout_s, error) &&
             (!bare || fetch_recipe(&session, error)) && fetch_models(&session, error);
        /* A request can fail before we hear that its daemon died, which is the better message. */
        if (!ok && !session.is_broken) {
            watch(&session, DEATH_NOTICE_MS, error);
        }
    }
    end_session(&session);
    return ok;
}

void trial_free(Trial *trial) {
    for (size_t i = 0; i < trial->agent_count; i++) {
        model_release(trial->models[i]);
    }
    free(trial->models);
    free(trial->members);
    fleet_free(trial->shaped);
    cJSON_Delete(trial->renewal);
    features_release(trial->features);
}
