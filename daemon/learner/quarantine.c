#include "daemon/learner/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of those that go on, and of those that have ended: reports travel often. */
enum { REPORTED_INCIDENTS = 32 };
enum { TOPIC_SIZE = 2 * MODEL_NAME_SIZE };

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
        finding_explain(worst->value, spec, why);
        if (view->unwell.count > 1) {
            buffer_printf(why, " (%zu of its %zu series are unwell)", view->unwell.count,
                          view->sensor_count);
        }
    }
    return health;
}

void quarantine_set_view(Learner *learner, GuardView *view) {
    Quarantine *quarantine = &learner->quarantine;
    Health before = worst_health(learner, NULL);
    guard_view_release(quarantine->view);
    quarantine->view = view;
    quarantine->is_posted = quarantine->is_consulting = false;

    Buffer why = {0};
    Health health = worst_health(learner, &why);
    if (health != before) {
        learner_notice(learner, health != HEALTH_OK, "health is %s%s%s", HEALTH_NAMES[health],
                       why.size ? ": " : "", buffer_slice(&why).data);
    }
    buffer_free(&why);
}

static void name_topic(const Learner *learner, char topic[TOPIC_SIZE]) {
    snprintf(topic, TOPIC_SIZE, "guard/%s", learner->recipe->name);
}

static Slice note_of(const Learner *learner, const char *id) {
    char topic[TOPIC_SIZE];
    name_topic(learner, topic);
    return board_note(learner->mesh, topic, id);
}

static void post_ballot(Learner *learner) {
    const ChangeBallot *ballot = &learner->quarantine.view->ballot;
    char topic[TOPIC_SIZE];
    name_topic(learner, topic);
    Buffer note = {0};
    if (ballot->sensors) {
        ballot_encode(ballot, &note);
    }
    board_post_note(learner->mesh, topic, buffer_slice(&note));
    buffer_free(&note);
    learner->quarantine.is_posted = true;
}

static void read_board(Learner *learner) {
    Quarantine *quarantine = &learner->quarantine;
    const Topology *topology = mesh_topology(learner->mesh);
    if (quarantine->board_changes == board_changes(learner->mesh) &&
        quarantine->topology_hash == topology->hash) {
        return;
    }
    quarantine->board_changes = board_changes(learner->mesh);
    quarantine->topology_hash = topology->hash;
    quarantine->ballots = 0;
    quarantine->others = 1;
    for (size_t i = 0; i < topology->count; i++) {
        uint64_t hash = wire_hash(note_of(learner, topology->members[i].id));
        quarantine->ballots += hash;
        quarantine->others += strcmp(topology->members[i].id, learner->id) != 0 ? hash : 0;
    }
}

void learner_hear(Learner *learner, const Learner *const *witnesses, size_t count) {
    Quarantine *quarantine = &learner->quarantine;
    uint64_t digest = 0;
    for (size_t i = 0; i < count; i++) {
        digest += witnesses[i]->quarantine.view->faults_digest;
    }
    if (!quarantine->view || digest == quarantine->witnesses) {
        return;
    }
    quarantine->witnesses = digest;
    faults_free(&quarantine->faults);
    for (size_t i = 0; i < count; i++) {
        faults_adopt(&quarantine->faults, &learner->recipe->model,
                     &witnesses[i]->quarantine.view->faults, &witnesses[i]->recipe->model);
    }
    quarantine->faults_digest = faults_digest(&quarantine->faults);
}

static bool has_new_faults(const Quarantine *quarantine) {
    return quarantine->view && quarantine->view->heard_digest != quarantine->faults_digest;
}

static bool has_news(const Quarantine *quarantine) {
    return has_new_faults(quarantine) || (quarantine->view && quarantine->view->is_asking &&
                                          quarantine->others != quarantine->others_heard);
}

/* False if a successor would lack rows that the log has let go. */
static bool ask_for_successor(Learner *learner) {
    const LogSource *log = learner->log;
    learner->wants_successor = log->hold(log->context) <= learner->first_record;
    log->release(log->context);
    return learner->wants_successor;
}

void quarantine_advance(Learner *learner) {
    Quarantine *quarantine = &learner->quarantine;
    if (!quarantine->view) {
        return;
    }
    if (!quarantine->is_posted && channel_is_open(&learner->channel)) {
        post_ballot(learner);
    }
    read_board(learner);
    /* Any job consults, so only an idle guard needs an empty record. */
    const OwnSums *sums = learner->own_sums;
    if (has_news(quarantine) && !sums->is_learning && sums->queue.count == 0 &&
        !learner->is_replaying && !learner->is_stopping) {
        const ModelSpec *spec = &learner->recipe->model;
        own_sums_take_record(
            learner, &(ParsedRecord){.sequence = learner->last_learned + 1,
                                     .time_s = learner->core->now.wall_s,
                                     .rows = block_new(spec->input_count, spec->target_count)});
    }
}

/* Most ballots hold only a count of sensors, and those are added up in the first. */
void quarantine_brief(Learner *learner) {
    Quarantine *quarantine = &learner->quarantine;
    if (has_new_faults(quarantine) &&
        guard_hear_faults(learner->own_sums->guard, &quarantine->faults) &&
        !ask_for_successor(learner)) {
        learner_notice(learner, true,
                       "the first rows of a fault that another model has found stay in until the "
                       "next version, since the log no longer has all that was learned");
    }
    read_board(learner);
    if (quarantine->others == quarantine->others_heard) {
        return;
    }
    const Topology *topology = mesh_topology(learner->mesh);
    ChangeBallot *others = mem_alloc(1, sizeof *others);
    size_t capacity = 1;
    size_t count = 0;
    for (size_t i = 0; i < topology->count; i++) {
        if (strcmp(topology->members[i].id, learner->id) == 0) {
            continue;
        }
        ChangeBallot ballot;
        WireReader reader = {.rest = note_of(learner, topology->members[i].id)};
        ballot_decode(&ballot, &reader);
        count = size_max(count, 1);
        if (wire_finished(&reader) && ballot.count > 0) {
            others = mem_reserve(others, &capacity, count + 1, sizeof *others);
            others[count++] = ballot;
        } else if (wire_finished(&reader)) {
            others->sensors += ballot.sensors;
        }
    }
    guard_hear(learner->own_sums->guard, others, count);
    free(others);
    quarantine->is_consulting = has_news(quarantine);
    quarantine->others_heard = quarantine->others;
}

void quarantine_recall(Learner *learner) {
    uint64_t lost = learner->own_sums->rows_withheld - learner->quarantine.view->kept_rows;
    if (learner->own_sums->rows_withheld > learner->quarantine.view->kept_rows &&
        !ask_for_successor(learner)) {
        learner_notice(learner, true,
                       "%" PRIu64 " withheld rows stay out, since the log no longer has all that "
                       "was learned; `meshfit rebuild` learns what it has",
                       lost);
    }
}

bool learner_guard_is_idle(const Learner *learner) {
    return !learner->own_sums->is_learning &&
           learner->last_learned >= learner->quarantine.release_sequence;
}

void learner_inherit_verdicts(Learner *learner, const Learner *old) {
    guard_inherit(learner->own_sums->guard, old->own_sums->guard);
    quarantine_set_view(learner, guard_view(learner->own_sums->guard));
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
    report->is_releasing = has_news(quarantine) || quarantine->is_consulting ||
                           learner->last_learned < quarantine->release_sequence ||
                           learner->wants_successor;
    if (quarantine->view) {
        report->is_drifting =
            report->health == HEALTH_SHIFTED || report->health == HEALTH_QUARANTINED;
        report->ballots = quarantine->ballots;
        report->incidents = guard_view_incidents(quarantine->view, &learner->recipe->model,
                                                 learner->id, REPORTED_INCIDENTS);
    }
}
