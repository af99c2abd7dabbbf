#include "daemon/agent/state.h"

#include <stdio.h>
#include <string.h>

/* That of the sensor that is worst off. */
static Health worst_health(const Agent *agent, Buffer *why) {
    const GuardView *view = agent->quarantine.view;
    const ModelSpec *spec = &agent->fleet->recipe->model;
    const RecentEntry *worst = NULL;
    Health health = HEALTH_OK;
    for (const RecentEntry *entry = view ? view->unwell.oldest : NULL; entry;
         entry = entry->newer) {
        Health own = (Health)entry->tag;
        worst = own > health ? entry : worst;
        health = own > health ? own : health;
    }
    if (worst && why) {
        if (worst->key.size) {
            buffer_printf(why, "series %s: ", worst->key.data);
        }
        sensor_watch_health(worst->value, spec, why);
        if (view->unwell.count > 1) {
            buffer_printf(why, " (%zu of its %zu series are unwell)", view->unwell.count,
                          view->sensor_count);
        }
    }
    return health;
}

static uint16_t clamped(uint64_t count) {
    return count < UINT16_MAX ? (uint16_t)count : UINT16_MAX;
}

/* Once it has released a change, an agent goes on voting for it with all its sensors, so that
 * neighbours that meet it later still find a majority. */
static ChangeVote vote_of(const GuardView *view) {
    uint64_t round = view->recent_changes + (view->changed_count > 0);
    size_t changed = view->changed_count;
    if (changed == 0 && view->recent_changes > 0) {
        changed = view->judged_count;
    }
    return (ChangeVote){.judged = clamped(size_max(view->judged_count, changed)),
                        .changed = clamped(changed),
                        .round = (uint16_t)(round < UINT8_MAX ? round : UINT8_MAX)};
}

void quarantine_set_view(Agent *agent, GuardView *view) {
    Quarantine *quarantine = &agent->quarantine;
    Health before = worst_health(agent, NULL);
    guard_view_release(quarantine->view);
    quarantine->view = view;
    quarantine->is_checked = quarantine->is_explained = false;

    Buffer why = {0};
    Health health = worst_health(agent, &why);
    if (health != before) {
        agent_notice(agent, health != HEALTH_OK, "health is %s%s%s", HEALTH_NAMES[health],
                     why.size ? ": " : "", buffer_slice(&why).data);
    }
    buffer_free(&why);

    ChangeVote vote = vote_of(view);
    if (memcmp(&vote, &agent->quarantine.vote, sizeof vote) != 0) {
        agent->quarantine.vote = vote;
        peers_dial_soon(agent);
    }
}

void quarantine_advance(Agent *agent) {
    Quarantine *quarantine = &agent->quarantine;
    if (quarantine->view && quarantine->view->changed_count > 0 &&
        (!quarantine->is_checked || quarantine->checked_round != agent->round)) {
        const Estimate *estimate = agent_estimate(agent);
        quarantine->is_explained =
            estimate->rows > 0 && guard_view_is_explained(quarantine->view, agent->map, estimate);
        quarantine->checked_round = agent->round;
        quarantine->is_checked = true;
    }
}

/* The voters are the other sensors in sight: the neighbours', and this agent's own. */
static bool is_shared_change(const Agent *agent) {
    const GuardView *view = agent->quarantine.view;
    size_t judged = agent->quarantine.vote.judged - 1U;
    size_t changed = agent->quarantine.vote.changed - 1U;
    for (const Peer *peer = agent->peers; peer < agent->peers + agent->peer_count; peer++) {
        judged += peer->vote.judged;
        changed += peer->vote.round >= agent->quarantine.vote.round ? peer->vote.changed : 0;
    }
    bool is_whole_fleet = agent->topology->count == 1 && view->sensor_count == 1;
    return is_whole_fleet ? worst_health(agent, NULL) == HEALTH_QUARANTINED : 2 * changed > judged;
}

bool agent_wants_release(const Agent *agent) {
    const Quarantine *quarantine = &agent->quarantine;
    return quarantine->view && quarantine->view->changed_count > 0 && !agent->is_replaying &&
           agent->last_learned >= quarantine->release_sequence && !agent_is_forgotten(agent) &&
           !agent->is_retired && (quarantine->is_explained || is_shared_change(agent));
}

const GuardView *agent_guard(const Agent *agent) {
    return agent->quarantine.view;
}

void quarantine_report(const Agent *agent, AgentReport *report) {
    const Quarantine *quarantine = &agent->quarantine;
    Buffer why = {0};
    report->health = worst_health(agent, &why);
    snprintf(report->health_reason, sizeof report->health_reason, "%s", buffer_slice(&why).data);
    buffer_free(&why);
    report->rows_withheld = agent->own_sums ? agent->own_sums->rows_withheld : 0;
    report->is_releasing =
        agent_wants_release(agent) || agent->last_learned < quarantine->release_sequence;
}
