#include "daemon/learner/state.h"

#include <stdio.h>
#include <string.h>

/* That of the sensor that is worst off. */
static Health worst_health(const Learner *learner, Buffer *why) {
    const GuardView *view = learner->quarantine.view;
    const ModelSpec *spec = &learner->recipe->model;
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

void quarantine_set_view(Learner *learner, GuardView *view) {
    Quarantine *quarantine = &learner->quarantine;
    Health before = worst_health(learner, NULL);
    guard_view_release(quarantine->view);
    quarantine->view = view;
    quarantine->is_checked = quarantine->is_explained = false;

    Buffer why = {0};
    Health health = worst_health(learner, &why);
    if (health != before) {
        learner_notice(learner, health != HEALTH_OK, "health is %s%s%s", HEALTH_NAMES[health],
                       why.size ? ": " : "", buffer_slice(&why).data);
    }
    buffer_free(&why);

    quarantine->vote = vote_of(view);
}

static void name_topic(const Learner *learner, char topic[2 * MODEL_NAME_SIZE]) {
    snprintf(topic, 2 * MODEL_NAME_SIZE, "guard/%s", learner->recipe->name);
}

static ChangeVote vote_of_peer(const Learner *learner, const Peer *peer) {
    char topic[2 * MODEL_NAME_SIZE];
    name_topic(learner, topic);
    Slice note = board_note(learner->mesh, topic, peer->report.id);
    ChangeVote vote = {0};
    memcpy(&vote, note.data, note.size == sizeof vote ? sizeof vote : 0);
    return vote;
}

void quarantine_advance(Learner *learner) {
    if (learner->quarantine.view && channel_is_open(&learner->channel)) {
        char topic[2 * MODEL_NAME_SIZE];
        name_topic(learner, topic);
        const ChangeVote *vote = &learner->quarantine.vote;
        board_post_note(learner->mesh, topic,
                        (Slice){(const char *)vote, vote->judged ? sizeof *vote : 0});
    }
    Quarantine *quarantine = &learner->quarantine;
    if (quarantine->view && quarantine->view->changed_count > 0 &&
        (!quarantine->is_checked || quarantine->checked_round != learner->round)) {
        const Estimate *estimate = learner_estimate(learner);
        quarantine->is_explained =
            estimate->rows > 0 && guard_view_is_explained(quarantine->view, learner->map, estimate);
        quarantine->checked_round = learner->round;
        quarantine->is_checked = true;
    }
}

/* The voters are the other sensors in sight: the neighbours', and this agent's own. */
static bool is_shared_change(const Learner *learner) {
    const GuardView *view = learner->quarantine.view;
    size_t judged = learner->quarantine.vote.judged - 1U;
    size_t changed = learner->quarantine.vote.changed - 1U;
    for (const Peer *peer = learner->channel.peers;
         peer < learner->channel.peers + learner->channel.peer_count; peer++) {
        ChangeVote vote = vote_of_peer(learner, peer);
        judged += vote.judged;
        changed += vote.round >= learner->quarantine.vote.round ? vote.changed : 0;
    }
    bool is_whole_fleet = mesh_topology(learner->mesh)->count == 1 && view->sensor_count == 1;
    return is_whole_fleet ? worst_health(learner, NULL) == HEALTH_QUARANTINED
                          : 2 * changed > judged;
}

bool learner_wants_release(const Learner *learner) {
    const Quarantine *quarantine = &learner->quarantine;
    return quarantine->view && quarantine->view->changed_count > 0 && !learner->is_replaying &&
           learner->last_learned >= quarantine->release_sequence &&
           !learner_is_forgotten(learner) && !mesh_membership(learner->mesh).is_retired &&
           (quarantine->is_explained || is_shared_change(learner));
}

const GuardView *learner_guard(const Learner *learner) {
    return learner->quarantine.view;
}

void quarantine_report(const Learner *learner, AgentReport *report) {
    const Quarantine *quarantine = &learner->quarantine;
    Buffer why = {0};
    report->health = worst_health(learner, &why);
    snprintf(report->health_reason, sizeof report->health_reason, "%s", buffer_slice(&why).data);
    buffer_free(&why);
    report->rows_withheld = learner->own_sums ? learner->own_sums->rows_withheld : 0;
    report->is_releasing =
        learner_wants_release(learner) || learner->last_learned < quarantine->release_sequence;
}
