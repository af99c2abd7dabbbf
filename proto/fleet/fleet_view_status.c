/* From a view to the body of the coordinator's /v1/status. */
#include "proto/base/memory.h"
#include "proto/fit/learning_json.h"
#include "proto/fleet/fleet_view_private.h"
#include "proto/fleet/targets.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* What agents must share to gossip at all. */
typedef struct {
    uint64_t fingerprint;
    const Learning *learning;
    uint64_t version;
} Breed;

typedef char Cause[REASON_SIZE];

static Breed breed_of(const AgentReport *report) {
    return (Breed){report->fingerprint, &report->learning, report->version};
}

/* The name of the first thing that differs, or NULL. */
static const char *breed_difference(Breed a, Breed b) {
    const HalfLife *x = &a.learning->half_life;
    const HalfLife *y = &b.learning->half_life;
    if (a.learning->method != b.learning->method) {
        return "method";
    }
    if (a.fingerprint != b.fingerprint) {
        return "fingerprint";
    }
    if (a.learning->schedule != b.learning->schedule) {
        return "schedule";
    }
    return x->rows != y->rows || x->seconds != y->seconds ? "half-life" : NULL;
}

static size_t count_breed(const Sighting *sightings, size_t count, Breed breed) {
    size_t votes = 0;
    for (size_t i = 0; i < count; i++) {
        votes += sightings[i].standing == STANDING_UP &&
                 sightings[i].report->version == breed.version &&
                 breed_difference(breed, breed_of(sightings[i].report)) == NULL;
    }
    return votes;
}

/* Among those of the newest version. Our own fleet file may be out of date, so it only breaks ties.
 */
static Breed commonest_breed(const FleetView *view, const Sighting *sightings) {
    size_t count = view->topology->count;
    const Recipe *recipe = fleet_find_recipe(view->fleet, view->model);
    Breed best = {recipe ? recipe->fingerprint : 0,
                  &(recipe ? recipe : view->fleet->recipe)->learning, 0};
    for (size_t i = 0; i < count; i++) {
        best.version = u64_max(best.version, view->entries[i].report.version);
    }
    size_t best_votes = count_breed(sightings, count, best);
    for (size_t i = 0; i < count && 2 * best_votes < count; i++) {
        const AgentReport *report = sightings[i].report;
        if (report && report->version == best.version) {
            size_t votes = count_breed(sightings, count, breed_of(report));
            best = votes > best_votes || best_votes == 0 ? breed_of(report) : best;
            best_votes = size_max(votes, best_votes);
        }
    }
    return best;
}

static bool is_stale(const AgentView *entry, uint64_t now_ms) {
    return !entry->is_gathered && now_ms > entry->asked_ms + FLEET_VIEW_STALE_MS + entry->delay_ms;
}

static Sighting sight(const AgentView *entry, uint64_t now_ms, uint64_t moment_ms, Cause cause) {
    Sighting sighting = {.standing = STANDING_DOWN, .cause = cause};
    sighting.report = entry->has_report ? &entry->report : NULL;
    ErrorKind failure = entry->failure.kind;
    if (failure != ERROR_NONE) {
        bool turned_away = failure == ERROR_UNAUTHORIZED || failure == ERROR_FORBIDDEN ||
                           failure == ERROR_CONFLICT;
        sighting.standing = turned_away ? STANDING_REFUSED : STANDING_DOWN;
        snprintf(cause, sizeof(Cause), "%s", entry->failure.message);
    } else if (!entry->has_report) {
        snprintf(cause, sizeof(Cause), "it has not answered yet");
    } else if (is_stale(entry, now_ms)) {
        snprintf(cause, sizeof(Cause), "its last report is %" PRIu64 " s old",
                 (now_ms - entry->asked_ms) / 1000);
    } else {
        sighting.standing = STANDING_UP;
    }
    /* A poll sent in the same millisecond may have left before the moment. */
    sighting.is_early = entry->asked_ms <= moment_ms;
    sighting.noted_rows = entry->report.rows;
    for (size_t i = entry->count_length; i-- > 0 && entry->counts[i].until_ms > moment_ms;) {
        /* A fleet that has just got its first rows has not converged on having none. */
        sighting.noted_rows =
            entry->counts[i].rows > 0 ? entry->counts[i].rows : sighting.noted_rows;
    }
    sighting.closest_approach = INFINITY;
    for (size_t i = entry->approach_count; i-- > 0 && entry->approaches[i].asked_ms > moment_ms;) {
        sighting.closest_approach = entry->approaches[i].distance;
    }
    return sighting;
}

/* A wait asks for no more than its flush has made the agent share; others ask for what is due. */
static uint64_t rows_owed(const FleetView *view, const AgentReport *report, bool is_waiting) {
    if (is_waiting) {
        return report->flush.id == view->flush_ms ? report->flush.rows : report->rows;
    }
    return report->rows - report->rows_deferred;
}

static bool is_refused_by_every_peer(const AgentReport *report) {
    for (size_t i = 0; i < report->peer_count; i++) {
        if (report->peers[i].state != PEER_REFUSED) {
            return false;
        }
    }
    return report->peer_count > 0;
}

/* An agent whose only neighbour is of another breed is refused on every link too, but is not the
 * one at fault. So links decide only when no breed differs, as with a wrong certificate. An agent
 * with an older version is about to follow. */
static void mark_refused(Sighting *sightings, size_t count, Breed breed, Cause *causes) {
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        const char *difference = sightings[i].standing == STANDING_UP
                                     ? breed_difference(breed, breed_of(sightings[i].report))
                                     : NULL;
        found |= difference != NULL;
        if (difference != NULL && sightings[i].report->version == breed.version) {
            sightings[i].standing = STANDING_REFUSED;
            snprintf(causes[i], sizeof(Cause), "its %s differs from the fleet's", difference);
        }
    }
    for (size_t i = 0; i < count && !found; i++) {
        if (sightings[i].standing == STANDING_UP && is_refused_by_every_peer(sightings[i].report)) {
            sightings[i].standing = STANDING_REFUSED;
            snprintf(causes[i], sizeof(Cause), "%s", sightings[i].report->peers[0].reason);
        }
    }
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Of the RMSE, or else of the log loss. NaN unless some agent has one. */
static double median_error(const Sighting *sightings, size_t count, bool of_rmse) {
    double *errors = mem_alloc(count, sizeof *errors);
    size_t known = 0;
    for (size_t i = 0; i < count; i++) {
        const AgentReport *report = sightings[i].report;
        if (sightings[i].standing == STANDING_UP) {
            errors[known] = of_rmse ? report->rmse : report->log_loss;
            known += isfinite(errors[known]) ? 1 : 0;
        }
    }
    qsort(errors, known, sizeof *errors, compare_doubles);
    double median = known > 0 ? (errors[(known - 1) / 2] + errors[known / 2]) / 2 : NAN;
    free(errors);
    return median;
}

static void add_drift(cJSON *json, const AgentReport *report) {
    cJSON_AddBoolToObject(json, "drift", report->is_drifting);
    if (report->is_drifting) {
        char *reason = report->learning.guard
                           ? mem_strdup(report->health_reason)
                           : mem_printf("its running error is %.3g, against %.3g in its past",
                                        report->rmse, report->past_rmse);
        cJSON_AddStringToObject(json, "drift_reason", reason);
        free(reason);
    }
}

static void add_links(cJSON *json, const char *key, const PeerReport *peers, size_t count) {
    cJSON *array = cJSON_AddArrayToObject(json, key);
    for (size_t i = 0; i < count; i++) {
        cJSON *link = json_append_object(array);
        cJSON_AddStringToObject(link, "id", peers[i].id);
        cJSON_AddStringToObject(link, "state", PEER_STATE_NAMES[peers[i].state]);
        if (peers[i].reason[0] != '\0') {
            cJSON_AddStringToObject(link, "reason", peers[i].reason);
        }
    }
}

/* An agent that is down keeps its last counts, but its links and warnings are no longer news. */
static void add_agent(cJSON *json, const AgentView *entry, const Sighting *sighting) {
    const AgentReport *report = &entry->report;
    bool is_heard = sighting->standing != STANDING_DOWN && entry->failure.kind == ERROR_NONE;
    cJSON_AddStringToObject(json, "state", STANDING_NAMES[sighting->standing]);
    if (sighting->standing != STANDING_UP) {
        cJSON_AddStringToObject(json, "reason", sighting->cause);
    }
    json_add_count(json, "rows", report->rows);
    json_add_count(json, "rows_learned", report->rows_learned);
    json_add_count(json, "rows_held_back", report->rows_held_back);
    json_add_count(json, "model_rows", report->model_rows);
    cJSON_AddNumberToObject(json, "rows_per_second", is_heard ? entry->rows_per_second : 0);
    json_add_count(json, "round", report->round);
    cJSON_AddNumberToObject(json, "rmse", entry->has_report ? report->rmse : NAN);
    if (report->log_loss > 0) {
        cJSON_AddNumberToObject(json, "log_loss", report->log_loss);
    }
    json_add_count(json, "version", report->version);
    json_add_count(json, "topology_version", report->topology_version);
    cJSON_AddBoolToObject(json, "forgotten", report->is_forgotten);
    json_add_count(json, "skipped", entry->skipped);
    json_add_count(json, "rejected", entry->rejected);
    report_add_health(report, json);
    add_drift(json, report);
    add_links(json, "peers", report->peers, is_heard ? report->peer_count : 0);
    add_links(json, "strangers", report->strangers, is_heard ? report->stranger_count : 0);
    cJSON_AddItemToObject(json, "warnings",
                          is_heard && cJSON_IsArray(entry->warnings)
                              ? cJSON_Duplicate(entry->warnings, true)
                              : cJSON_CreateArray());
}

static void add_sharing(cJSON *json, const AgentReport *report, const Sighting *sighting) {
    if (learning_defers_rows(&report->learning)) {
        bool is_shared = report->rows_shared + report->rows_held_back >= sighting->noted_rows;
        cJSON_AddBoolToObject(json, "has_shared",
                              !sighting->is_early && (is_shared || report->is_forgotten));
    }
}

/* As an agent of that breed has told of them, or else the fleet file. For the caller to delete. */
static cJSON *describe_targets(const FleetView *view, Breed breed) {
    for (const AgentView *entry = view->entries; entry < view->entries + view->topology->count;
         entry++) {
        if (json_get(entry->targets, "targets") && entry->report.fingerprint == breed.fingerprint) {
            return targets_copy(entry->targets);
        }
    }
    const Recipe *recipe = fleet_find_recipe(view->fleet, view->model);
    cJSON *json = cJSON_CreateObject();
    targets_describe(recipe && recipe->fingerprint == breed.fingerprint ? &recipe->model
                                                                        : &(ModelSpec){0},
                     json);
    return json;
}

/* That of an agent which is up, and has heard of the most. */
static void add_renewal(cJSON *json, const FleetView *view, const Sighting *sightings) {
    const cJSON *latest = NULL;
    for (size_t i = 0; i < view->topology->count; i++) {
        const cJSON *renewal = view->entries[i].renewal;
        if (sightings[i].standing == STANDING_UP &&
            (!latest || json_get_count(renewal, "ended") > json_get_count(latest, "ended"))) {
            latest = renewal;
        }
    }
    json_set(json, "renewal", latest ? cJSON_Duplicate(latest, true) : cJSON_CreateNull());
}

static cJSON *verdict_to_json(const Verdict *verdict, const Learning *learning) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddBoolToObject(json, "converged", verdict->converged);
    if (!verdict->converged) {
        cJSON_AddStringToObject(json, "reason", verdict->reason);
    }
    if (verdict->waiting_for[0] != '\0') {
        cJSON_AddStringToObject(json, "waiting_for", verdict->waiting_for);
    }
    cJSON_AddBoolToObject(json, "diverged", verdict->diverged);
    cJSON_AddStringToObject(json, "method", METHOD_NAMES[learning->method]);
    if (!method_traits(learning)->fits_pooled) {
        cJSON_AddStringToObject(json, "schedule", SCHEDULE_NAMES[learning->schedule]);
    }
    if (!method_traits(learning)->shares_sums) {
        cJSON_AddNumberToObject(json, "tolerance", learning->tolerance);
    }
    if (method_traits(learning)->approaches_fit) {
        cJSON_AddNumberToObject(json, "distance", verdict->distance);
        cJSON_AddBoolToObject(json, "needs_exchanges", verdict->needs_exchanges);
    }
    cJSON_AddNumberToObject(json, "disagreement", verdict->disagreement);
    json_add_count(json, "rows", verdict->rows);
    json_add_count(json, "rows_held_back", verdict->rows_held_back);
    return json;
}

static cJSON *status_of(const FleetView *view, uint64_t now_ms, uint64_t lag_ms, bool is_waiting) {
    const Topology *topology = view->topology;
    size_t count = topology->count;
    Sighting *sightings = mem_alloc(count, sizeof *sightings);
    Cause *causes = mem_alloc(count, sizeof *causes);
    uint64_t moment_ms = now_ms > lag_ms ? now_ms - lag_ms : 0;
    for (size_t i = 0; i < count; i++) {
        sightings[i] = sight(&view->entries[i], now_ms, moment_ms, causes[i]);
        uint64_t owed = rows_owed(view, &view->entries[i].report, is_waiting);
        sightings[i].noted_rows = owed < sightings[i].noted_rows ? owed : sightings[i].noted_rows;
    }
    Breed breed = commonest_breed(view, sightings);
    mark_refused(sightings, count, breed, causes);
    cJSON *targets = describe_targets(view, breed);
    Agreement agreement = {breed.learning->tolerance, json_get_number(targets, "target_scale")};
    Verdict verdict = convergence_judge(topology, sightings, agreement);

    cJSON *json = verdict_to_json(&verdict, breed.learning);
    cJSON_AddNumberToObject(json, "rmse", median_error(sightings, count, true));
    if (cJSON_IsTrue(json_get(targets, "has_classes"))) {
        cJSON_AddNumberToObject(json, "log_loss", median_error(sightings, count, false));
    }
    json_add_count(json, "topology_version", topology->version);
    json_add_hash(json, "topology_hash", topology->hash);
    json_add_hash(json, "fingerprint", breed.fingerprint);
    json_add_count(json, "recent_rows", view->fleet->recent_rows);
    cJSON_AddStringToObject(json, "model", view->model);
    json_add_count(json, "version", breed.version);
    json_set(json, "targets", cJSON_DetachItemFromObjectCaseSensitive(targets, "targets"));
    cJSON_Delete(targets);
    add_renewal(json, view, sightings);
    cJSON *agents = cJSON_AddArrayToObject(json, "agents");
    for (size_t i = 0; i < count; i++) {
        cJSON *agent = json_append_object(agents);
        cJSON_AddStringToObject(agent, "id", topology->members[i].id);
        add_agent(agent, &view->entries[i], &sightings[i]);
        if (is_waiting) {
            add_sharing(agent, &view->entries[i].report, &sightings[i]);
        }
        if (view->entries[i].is_gathered) {
            json_add_count(agent, "report_age_s", (now_ms - view->entries[i].asked_ms) / 1000);
        }
    }
    free(causes);
    free(sightings);
    return json;
}

/* The verdict is about no later a moment than the slowest reports can tell of. */
cJSON *fleet_view_status(const FleetView *view, uint64_t now_ms, uint64_t lag_ms) {
    for (size_t i = 0; i < view->topology->count; i++) {
        const AgentView *entry = &view->entries[i];
        if ((entry->is_gathered || entry->delay_ms) && fleet_view_report(view, i) &&
            !is_stale(entry, now_ms) && entry->asked_ms + lag_ms <= now_ms) {
            lag_ms = now_ms - entry->asked_ms + 1;
        }
    }
    return status_of(view, now_ms, lag_ms, false);
}

cJSON *fleet_view_wait_status(const FleetView *view, uint64_t now_ms, uint64_t waited_ms) {
    return status_of(view, now_ms, waited_ms, true);
}
