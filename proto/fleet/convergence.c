/* Each check below returns true when it has found something missing, and has said what. They run
 * from causes to symptoms, so the reason is the thing to mend first. */
#include "proto/fleet/convergence.h"

#include "proto/base/memory.h"
#include "proto/fleet/coverage.h"
#include "proto/fleet/distance.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const STANDING_NAMES[] = {"up", "down", "refused"};

enum { MAX_NAMED_AGENTS = 4, STREAM_SLACK = 7, MAX_DISAGREEMENT = 1000 };

typedef struct {
    const Topology *topology;
    const Sighting *sightings;
    size_t count;
    Coverage coverage;
    Buffer reason;
} Trial;

/* NULL unless the agent is up. */
static const AgentReport *live_report(const Trial *trial, size_t agent) {
    const Sighting *sighting = &trial->sightings[agent];
    return sighting->standing == STANDING_UP ? sighting->report : NULL;
}

/* Appends "a, b, c, d and 3 more". Returns how many were chosen. */
static size_t name_agents(Trial *trial, const bool *chosen) {
    size_t named = 0;
    for (size_t i = 0; i < trial->count; i++) {
        if (chosen[i] && named++ < MAX_NAMED_AGENTS) {
            buffer_printf(&trial->reason, "%s%s", named > 1 ? ", " : "",
                          trial->topology->members[i].id);
        }
    }
    if (named > MAX_NAMED_AGENTS) {
        buffer_printf(&trial->reason, " and %zu more", named - MAX_NAMED_AGENTS);
    }
    return named;
}

static bool find_divergence(Trial *trial) {
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = live_report(trial, i);
        if (report != NULL && report->has_diverged) {
            buffer_printf(&trial->reason, "%s is diverging: %s", report->id, report->problem);
            return true;
        }
    }
    return false;
}

static bool find_standing(Trial *trial, Standing standing) {
    bool *chosen = mem_alloc(trial->count, sizeof *chosen);
    size_t first = trial->count;
    for (size_t i = trial->count; i-- > 0;) {
        chosen[i] = trial->sightings[i].standing == standing;
        first = chosen[i] ? i : first;
    }
    if (first < trial->count) {
        buffer_append_text(&trial->reason, trial->reason.size > 0 ? "; " : "");
        bool several = name_agents(trial, chosen) > 1;
        const char *cause = trial->sightings[first].cause;
        buffer_printf(&trial->reason, " %s %s (%s%s%.200s)", several ? "are" : "is",
                      STANDING_NAMES[standing], several ? trial->topology->members[first].id : "",
                      several ? ": " : "", cause != NULL ? cause : "no report");
    }
    free(chosen);
    return first < trial->count;
}

static bool find_absence(Trial *trial) {
    bool refused = find_standing(trial, STANDING_REFUSED);
    return find_standing(trial, STANDING_DOWN) || refused;
}

static bool find_other_topology(Trial *trial) {
    const Topology *current = trial->topology;
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        if (report->topology_version != current->version ||
            report->topology_hash != current->hash) {
            buffer_printf(&trial->reason, "%s is on %stopology %" PRIu64 ", not on %s%" PRIu64,
                          report->id,
                          report->topology_version == current->version ? "another " : "",
                          report->topology_version,
                          report->topology_version == current->version ? "the fleet's " : "",
                          current->version);
            return true;
        }
    }
    return false;
}

/* Marks the agents that no chain of working links joins to the first, or else the rest, whichever
 * are fewer. Returns whether there are any. */
static bool mark_cut_off(const Trial *trial, bool *cut_off) {
    size_t *queue = mem_alloc(trial->count, sizeof *queue);
    size_t reached = 1;
    for (size_t i = 0; i < trial->count; i++) {
        cut_off[i] = i > 0;
    }
    for (size_t next = 0; next < reached; next++) {
        const AgentReport *report = trial->sightings[queue[next]].report;
        for (size_t p = 0; p < report->peer_count; p++) {
            size_t peer = member_find(trial->topology->members, trial->count, report->peers[p].id);
            if (peer < trial->count && cut_off[peer] && report->peers[p].state == PEER_UP) {
                cut_off[peer] = false;
                queue[reached++] = peer;
            }
        }
    }
    for (size_t i = 0; i < trial->count && 2 * reached < trial->count; i++) {
        cut_off[i] = !cut_off[i];
    }
    free(queue);
    return reached < trial->count;
}

/* A link that is down keeps a change of model from ending, while the change itself has links
 * refused for a time. So the first are named before it, and the others after. */
static bool find_broken_link(Trial *trial, bool only_down) {
    const PeerReport *worst = NULL;
    const char *from = NULL;
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        for (size_t p = 0; p < report->peer_count; p++) {
            const PeerReport *peer = &report->peers[p];
            bool counts = only_down ? peer->state == PEER_DOWN : peer->state != PEER_UP;
            if (counts && (worst == NULL || peer->state > worst->state)) {
                worst = peer;
                from = report->id;
            }
        }
    }
    if (worst == NULL) {
        return false;
    }
    bool *cut_off = mem_alloc(trial->count, sizeof *cut_off);
    if (worst->state != PEER_CONNECTING && mark_cut_off(trial, cut_off)) {
        buffer_append_text(&trial->reason, "a partition cuts off ");
        name_agents(trial, cut_off);
        buffer_append_text(&trial->reason, "; ");
    }
    free(cut_off);
    buffer_printf(&trial->reason, "the link from %s to %s is %s", from, worst->id,
                  PEER_STATE_NAMES[worst->state]);
    if (worst->reason[0] != '\0') {
        buffer_printf(&trial->reason, " (%s)", worst->reason);
    }
    return true;
}

static bool find_change_of_model(Trial *trial) {
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        if (report->change[0] != '\0') {
            buffer_printf(&trial->reason, "%s %s", report->id, report->change);
            return true;
        }
        const AgentReport *first = trial->sightings[0].report;
        if (report->version != first->version) {
            buffer_printf(&trial->reason,
                          "%s has version %" PRIu64 " of the model, and %s version %" PRIu64,
                          first->id, first->version, report->id, report->version);
            return true;
        }
    }
    return false;
}

static bool find_trouble_at_an_agent(Trial *trial) {
    const AgentReport *first = trial->sightings[0].report;
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        if (!report_same_settings(first, report)) {
            bool same_model = first->fingerprint == report->fingerprint;
            buffer_printf(&trial->reason, "%s and %s have different %s", first->id, report->id,
                          same_model ? "penalties or other learning settings" : "fingerprints");
            return true;
        }
        if (report->problem[0] != '\0') {
            buffer_printf(&trial->reason, "%s cannot learn: %s", report->id, report->problem);
            return true;
        }
    }
    return false;
}

static bool find_early_report(Trial *trial) {
    for (size_t i = 0; i < trial->count; i++) {
        if (trial->sightings[i].is_early) {
            buffer_printf(&trial->reason, "waiting for a fresh report from %s",
                          trial->topology->members[i].id);
            return true;
        }
    }
    return false;
}

static bool find_held_rows(Trial *trial) {
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        bool may_hold = report->is_forgotten || method_traits(&report->learning)->approaches_fit;
        uint64_t held = may_hold ? 0 : report->rows_held_back;
        if (held > 0 && trial->sightings[i].noted_rows + held > report->rows) {
            buffer_printf(&trial->reason, "%s has %" PRIu64 " row%s held back by %s", report->id,
                          held, held == 1 ? "" : "s",
                          !learning_is_lockstep(&report->learning)
                              ? "learning.min_new_rows"
                              : "a partial batch (feed more, or end its stream with feed --end)");
            return true;
        }
    }
    return false;
}

/* A ballot that is on its way may yet clear a sensor. */
static bool find_unheard_ballot(Trial *trial) {
    const AgentReport *asking = NULL;
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        asking = report->ballots && (report->health || report->rows_withheld) ? report : asking;
    }
    for (size_t i = 0; asking && i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        if (report->ballots && report->ballots != asking->ballots) {
            buffer_printf(&trial->reason, "%s and %s have yet to agree on which sensors changed",
                          report->id, asking->id);
            return true;
        }
    }
    return false;
}

static bool find_unlearned_rows(Trial *trial) {
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        uint64_t noted = trial->sightings[i].noted_rows;
        if (report->is_releasing) {
            buffer_printf(&trial->reason, "%s is about to learn rows that it had withheld",
                          report->id);
            return true;
        }
        if (!report->is_forgotten && report->rows_learned < noted) {
            buffer_printf(&trial->reason, "%s has learned %" PRIu64 " of its %" PRIu64 " rows",
                          report->id, report->rows_learned, noted);
            return true;
        }
    }
    return false;
}

/* While rows keep coming a personal model is always a little behind. Then it is enough that it has
 * the agent's own. */
static bool find_stale_personal_model(Trial *trial) {
    bool is_at_rest = true;
    for (size_t i = 0; i < trial->count; i++) {
        is_at_rest &= trial->sightings[i].report->rows <= trial->sightings[i].noted_rows;
    }
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        if (report->personal.is_behind && !report->is_forgotten &&
            (is_at_rest || report->personal.rows < trial->sightings[i].noted_rows)) {
            buffer_printf(&trial->reason, "%s is fitting its personal model", report->id);
            return true;
        }
    }
    return false;
}

static bool find_old_version(Trial *trial) {
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = trial->sightings[i].report;
        if (report->serves_old_version) {
            buffer_printf(&trial->reason, "%s does not serve version %" PRIu64 " yet", report->id,
                          report->version);
            return true;
        }
    }
    return false;
}

static bool find_shortfall(Trial *trial, Verdict *verdict, double tolerance) {
    const MethodTraits *method = method_traits(&trial->sightings[0].report->learning);
    if (find_early_report(trial) || find_held_rows(trial) || find_unlearned_rows(trial) ||
        find_unheard_ballot(trial)) {
        return true;
    }
    for (size_t i = 0; i < trial->count && method->shares_sums; i++) {
        if (!coverage_is_met(&trial->coverage, trial->sightings[i].report, &trial->reason)) {
            return true;
        }
    }
    if (method->approaches_fit) {
        verdict->distance = distance_measure(trial->sightings, trial->count);
        verdict->needs_exchanges = !distance_is_met(trial->sightings, trial->count,
                                                    verdict->distance, tolerance, &trial->reason);
        return verdict->needs_exchanges;
    }
    if (!method->fits_pooled && !(verdict->disagreement <= tolerance)) {
        buffer_printf(&trial->reason, "the disagreement of %.3g is above the tolerance of %.3g",
                      verdict->disagreement, tolerance);
        return true;
    }
    return false;
}

/* A lockstep fleet waits for an agent that is not up, or else for the one furthest behind among
 * those that lack a batch. */
static const char *find_lockstep_blocker(const Trial *trial) {
    const AgentReport *blocker = NULL;
    const char *absent = NULL;
    bool is_lockstep = false;
    for (size_t i = trial->count; i-- > 0;) {
        const AgentReport *report = live_report(trial, i);
        if (report == NULL) {
            absent = trial->topology->members[i].id;
            continue;
        }
        is_lockstep |= learning_is_lockstep(&report->learning);
        if (strcmp(report->waiting_for, report->id) == 0 &&
            (blocker == NULL || report->round <= blocker->round)) {
            blocker = report;
        }
    }
    if (is_lockstep && absent != NULL) {
        return absent;
    }
    return blocker != NULL ? blocker->id : NULL;
}

static bool is_consensus_under_a_stream(const Trial *trial) {
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = live_report(trial, i);
        if (report != NULL && !method_traits(&report->learning)->fits_pooled &&
            report->rows > trial->sightings[i].noted_rows) {
            return true;
        }
    }
    return false;
}

double convergence_distances(const AgentReport *const *reports, size_t count, double *distances) {
    const AgentReport *first = NULL;
    double compared = 0;
    for (size_t i = 0; i < count; i++) {
        bool has_probes = reports[i] != NULL && reports[i]->probe_count > 0;
        first = first == NULL && has_probes ? reports[i] : first;
        bool is_compared = has_probes && reports[i]->probe_count == first->probe_count;
        distances[i] = is_compared ? 0 : NAN;
        compared += is_compared;
    }
    if (first == NULL) {
        return NAN;
    }
    double size = 0;
    for (size_t k = 0; k < first->probe_count; k++) {
        double offset = 0; /* from the first agent, so that equal models give exactly zero */
        for (size_t i = 0; i < count; i++) {
            offset +=
                isnan(distances[i]) ? 0 : (reports[i]->probes[k] - first->probes[k]) / compared;
        }
        for (size_t i = 0; i < count; i++) {
            distances[i] +=
                isnan(distances[i]) ? 0 : pow(reports[i]->probes[k] - first->probes[k] - offset, 2);
        }
        size += pow(first->probes[k] + offset, 2);
    }
    for (size_t i = 0; i < count; i++) {
        distances[i] = sqrt(distances[i] / (double)first->probe_count);
    }
    return sqrt(size / (double)first->probe_count);
}

/* With d_i the distance of agent i from the mean prediction p, and e the mean running error:
 *
 *   disagreement = max_i d_i / sqrt(rms(p)^2 + (c e)^2)
 *
 * At rest c is 1, and the divisor estimates the size of the target. Under a stream each consensus
 * step throws an agent off by up to its row's error, so a healthy fleet is never close all at once.
 * But each of its agents keeps coming back, which one that really disagrees does not. Then d_i is
 * the agent's closest approach since the moment being judged, and c is STREAM_SLACK. */
static double measure_disagreement(const Trial *trial, double target_scale) {
    const AgentReport **reports = mem_alloc(trial->count, sizeof(const AgentReport *));
    double *distances = mem_alloc(trial->count, sizeof *distances);
    for (size_t i = 0; i < trial->count; i++) {
        reports[i] = live_report(trial, i);
    }
    double size = convergence_distances(reports, trial->count, distances);
    bool is_shaken = is_consensus_under_a_stream(trial);
    double worst = NAN;
    double errors = 0;
    double compared = 0;
    for (size_t i = 0; i < trial->count; i++) {
        if (isnan(distances[i])) {
            continue;
        }
        double closest = is_shaken ? trial->sightings[i].closest_approach : INFINITY;
        worst = fmax(worst, fmin(distances[i], closest));
        /* One sensor that sends rubbish must not make every distance look small. */
        bool known = target_scale > 0 && isfinite(reports[i]->rmse);
        errors += known ? fmin(reports[i]->rmse / target_scale, fmax(1, size)) : 0;
        compared++;
    }
    free(distances);
    free(reports);
    if (!(worst > 0)) {
        return worst;
    }
    double yardstick = hypot(size, (is_shaken ? STREAM_SLACK : 1) * errors / compared);
    return worst / fmax(yardstick, worst / MAX_DISAGREEMENT);
}

/* Retired agents send no reports, so their rows are known only from their stand-ins. */
static void count_absent_rows(const Trial *trial, Verdict *verdict) {
    uint64_t stand_in_rows = 0;
    bool are_all_up = true;
    for (size_t i = 0; i < trial->count; i++) {
        const AgentReport *report = live_report(trial, i);
        are_all_up &= report != NULL;
        stand_in_rows += report ? report->progress.stand_in_rows : 0;
        verdict->rows_held_back += report && !report->is_forgotten ? report->rows_held_back : 0;
    }
    verdict->rows += are_all_up ? stand_in_rows : 0;
}

Verdict convergence_judge(const Topology *topology, const Sighting *sightings,
                          Agreement agreement) {
    Trial trial = {.topology = topology, .sightings = sightings, .count = topology->count};
    trial.coverage = coverage_gather(sightings, trial.count);
    Verdict verdict = {
        .rows = coverage_rows(&trial.coverage),
        .disagreement = measure_disagreement(&trial, agreement.target_scale),
        .distance = NAN,
        .diverged = find_divergence(&trial),
    };
    count_absent_rows(&trial, &verdict);
    /* From find_other_topology() on, every agent is up and has a report. */
    verdict.converged = !(verdict.diverged || find_absence(&trial) || find_other_topology(&trial) ||
                          find_broken_link(&trial, true) || find_change_of_model(&trial) ||
                          find_broken_link(&trial, false) || find_trouble_at_an_agent(&trial) ||
                          find_shortfall(&trial, &verdict, agreement.tolerance) ||
                          find_stale_personal_model(&trial) || find_old_version(&trial));
    const char *blocker = find_lockstep_blocker(&trial);
    if (!verdict.converged && !verdict.diverged && blocker != NULL) {
        snprintf(verdict.waiting_for, sizeof verdict.waiting_for, "%s", blocker);
        buffer_printf(&trial.reason, "; the lockstep rounds wait for %s", blocker);
    }
    snprintf(verdict.reason, sizeof verdict.reason, "%s", buffer_slice(&trial.reason).data);
    buffer_free(&trial.reason);
    coverage_free(&trial.coverage);
    return verdict;
}
