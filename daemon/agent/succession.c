/* How a new version of a model replaces the old. Its learner reads the log beside the one that
 * serves, takes over the model's channel, and serves once it has the fleet's rows. Adding a model,
 * a rebuild, a renewal and a release all go this way. */
#include "daemon/agent/state.h"

#include <inttypes.h>
#include <stdio.h>

/* New rows wait for a successor once no more than this is left for it to read. */
enum { FINAL_BYTES = 2 << 20 };

void seat_clear(Seat *seat) {
    learner_retire(seat->learner);
    buffer_free(&seat->staged);
    *seat = (Seat){0};
}

void succession_demand(Agent *agent, Slot *slot) {
    slot->demand++;
    core_draw_ticket(&agent->core);
}

uint64_t succession_hold_log(Agent *agent) {
    const LogSource *log = agent->host.log;
    uint64_t oldest = log->hold(log->context);
    if (agent->holds_log) {
        log->release(log->context);
    }
    agent->holds_log = true;
    return u64_min(u64_max(oldest, agent->first_record), agent->last_committed + 1);
}

/* Only a snapshot tells the log what a learner that has taken over has yet to learn. */
void succession_release_log(Agent *agent) {
    bool is_needed = false;
    for (size_t i = 0; agent->holds_log && i < agent->slot_count; i++) {
        const Slot *slot = agent->slots[i];
        is_needed |= slot->successor || !core_is_durable(&agent->core, slot->take_over_ticket);
    }
    if (agent->holds_log && !is_needed) {
        agent->holds_log = false;
        agent->host.log->release(agent->host.log->context);
    }
}

static void drop_successor(Slot *slot) {
    learner_retire(slot->successor);
    slot->successor = NULL;
    slot->chase = (Chase){0};
}

static void give_up(Agent *agent, Slot *slot) {
    core_notice(&agent->core, true, "cannot learn version %" PRIu64 " of the model %s: %s",
                edition_version(&slot->edition), slot->name, slot->failure.message);
    drop_successor(slot);
}

static void begin(Agent *agent, Slot *slot) {
    drop_successor(slot);
    slot->successor_demand = slot->demand;
    Error error;
    LearnerPlan plan = {edition_recipe(&slot->edition, slot->name, &error),
                        edition_version(&slot->edition), agent->incarnation,
                        succession_hold_log(agent), &agent->rulings};
    slot->successor = plan.recipe ? learner_new(&agent->home, &plan, &error) : NULL;
    slot->failure = slot->successor ? (Error){0} : error;
    slot->chase = (Chase){agent->last_committed, agent->committed_bytes, UINT64_MAX, false};
    if (slot->successor) {
        learner_follow(slot->successor, slot->current.learner, false);
    } else {
        give_up(agent, slot);
    }
}

bool succession_keeps_forgetting(const Agent *agent, const Recipe *recipe, Error *error) {
    const Learner *learner = agent->slots[0]->current.learner;
    return !learner || !learner_is_forgotten(learner) ||
           method_traits(&recipe->learning)->fits_pooled ||
           error_set(error, ERROR_CONFLICT,
                     "it was forgotten, and under consensus its rows would return to the model; "
                     "run `meshfit reset` on it first");
}

/* A renewal has had its trial, and an agent may well have no rows for a new model. */
static bool may_take_over(const Agent *agent, Slot *slot) {
    const Learner *old = slot->current.learner;
    const Recipe *recipe = learner_recipe(slot->successor);
    bool is_changed_by_owner =
        old && learner_progression(old).rows > 0 && !edition_is_renewal(&slot->edition) &&
        !cJSON_Compare(learner_recipe(old)->document, recipe->document, true);
    return (!is_changed_by_owner || learner_check_yield(slot->successor, &slot->failure)) &&
           succession_keeps_forgetting(agent, recipe, &slot->failure);
}

/* Whether the learner that serves has verdicts that the successor should reach too. */
static bool has_verdicts(const Slot *slot) {
    const GuardView *guard = slot->current.learner ? learner_guard(slot->current.learner) : NULL;
    return guard && guard->incident_count + guard->faults.count > 0 &&
           learner_guard(slot->successor);
}

/* And whether the log has lost rows that it would need for that. */
static bool needs_verdicts(const Agent *agent, const Slot *slot) {
    return has_verdicts(slot) &&
           learner_progression(slot->successor).first_record > agent->first_record;
}

/* One verdict on each sensor holds for all of the agent's models. */
static void tell_faults(const Agent *agent, const Slot *slot, Learner *learner) {
    const Learner *witnesses[FLEET_MAX_MODELS];
    size_t count = 0;
    for (size_t i = 0; i < agent->slot_count; i++) {
        const Learner *other = agent->slots[i]->current.learner;
        bool counts =
            agent->slots[i] != slot || (learner == slot->successor && needs_verdicts(agent, slot));
        if (counts && other && learner_guard(other)) {
            witnesses[count++] = other;
        }
    }
    learner_hear(learner, witnesses, count);
}

/* An outgoing learner stays the one that serves, however many versions follow. */
static void take_over(Agent *agent, Slot *slot) {
    Learner *old = slot->current.learner;
    if (needs_verdicts(agent, slot)) {
        learner_inherit_verdicts(slot->successor, old);
    }
    learner_follow(slot->successor, old, true);
    learner_take_over(slot->successor, old ? old : agent->slots[0]->current.learner);
    if (old && learner_progression(slot->successor).rows > learner_progression(old).rows) {
        stall_end(&slot->stall);
    }
    if (old) {
        cJSON_Delete(slot->outcome);
        slot->outcome = learner_describe_reading(slot->successor);
    }
    if (slot->outgoing.learner) {
        seat_clear(&slot->current);
    } else {
        slot->outgoing = slot->current;
    }
    slot->current = (Seat){.learner = slot->successor};
    slot->successor = NULL;
    slot->chase = (Chase){0};
    slot->met_demand = slot->successor_demand;
    slot->take_over_ticket = core_draw_ticket(&agent->core);
}

/* The last record that the successor is done with. Where there are incidents, it must have judged
 * its rows too, or they would vanish when it takes over, and then begin all over again. */
static uint64_t last_done(const Slot *slot) {
    Progression progression = learner_progression(slot->successor);
    return has_verdicts(slot) ? progression.last_learned : progression.last_read;
}

/* Rows go on coming while each pass is at most half the one before, so it ends under any feed. */
static void chase_log(const Agent *agent, Slot *slot) {
    Chase *chase = &slot->chase;
    if (!chase->is_final && last_done(slot) >= chase->goal) {
        uint64_t left = agent->committed_bytes - chase->bytes_at_goal;
        *chase = (Chase){agent->last_committed, agent->committed_bytes, left,
                         left <= FINAL_BYTES || left > chase->pass_bytes / 2};
    }
    learner_read_log(slot->successor, agent->last_committed);
}

static void advance_successor(Agent *agent, Slot *slot) {
    tell_faults(agent, slot, slot->successor);
    learner_advance(slot->successor);
    Progression progression = learner_progression(slot->successor);
    bool has_read_all = last_done(slot) == agent->last_committed && !progression.is_reading;
    bool can_inherit =
        !needs_verdicts(agent, slot) ||
        (learner_guard_is_idle(slot->successor) && learner_guard_is_idle(slot->current.learner));
    if (progression.failure) {
        slot->failure = *progression.failure;
        give_up(agent, slot);
    } else if (!has_read_all || !can_inherit || agent->intakes > 0) {
        chase_log(agent, slot);
    } else if (may_take_over(agent, slot)) {
        take_over(agent, slot);
    } else {
        give_up(agent, slot);
    }
}

static void advance_outgoing(Agent *agent, Slot *slot) {
    const Learner *current = slot->current.learner;
    if (learner_estimate(slot->outgoing.learner)->rows > 0 &&
        (recipe_is_bare(learner_recipe(current)) || !learner_covers_members(current))) {
        tell_faults(agent, slot, slot->outgoing.learner);
        learner_advance(slot->outgoing.learner);
        return;
    }
    core_notice(&agent->core, false, "version %" PRIu64 " of the model %s now serves predictions",
                learner_version(current), slot->name);
    seat_clear(&slot->outgoing);
    core_draw_ticket(&agent->core);
}

void succession_advance(Agent *agent, Slot *slot) {
    if (slot->current.learner && learner_wants_successor(slot->current.learner) &&
        slot->met_demand == slot->demand) {
        succession_demand(agent, slot);
    }
    if (agent->is_stopping) {
        drop_successor(slot);
    } else if (slot->demand != slot->met_demand && slot->demand != slot->successor_demand) {
        begin(agent, slot);
    }
    if (slot->successor) {
        advance_successor(agent, slot);
    }
    if (slot->outgoing.learner) {
        mesh_survey(agent->mesh);
    }
    if (slot->current.learner) {
        learner_note_successor(slot->current.learner, slot->successor != NULL);
        tell_faults(agent, slot, slot->current.learner);
        learner_advance(slot->current.learner);
    }
    if (slot->outgoing.learner) {
        advance_outgoing(agent, slot);
    }
}

/* With no record to read, each successor takes over at once. */
void succession_reset(Agent *agent) {
    agent->host.log->cut(agent->host.log->context);
    agent->incarnation = agent->next_incarnation;
    agent->next_incarnation = 0;
    agent->first_record = agent->last_committed + 1;
    answers_free(&agent->answers);
    rulings_free(&agent->rulings);
    for (size_t i = 0; i < agent->slot_count; i++) {
        Slot *slot = agent->slots[i];
        renewal_leave(slot->renewal);
        succession_demand(agent, slot);
        begin(agent, slot);
        if (slot->successor) {
            take_over(agent, slot);
        }
        seat_clear(&slot->outgoing);
        cJSON_Delete(slot->outcome);
        cJSON_Delete(slot->recent_rows);
        slot->outcome = NULL;
        slot->recent_rows = cJSON_CreateArray();
    }
    core_notice(&agent->core, false, "reset: this agent starts afresh");
}

static const char *state_name(const Agent *agent, const Slot *slot) {
    if (slot->failure.kind != ERROR_NONE) {
        return "failed";
    }
    if (slot->demand != slot->met_demand) {
        return "relearning";
    }
    if (slot->outcome && !core_is_durable(&agent->core, slot->take_over_ticket)) {
        return "switching";
    }
    return slot->outgoing.learner ? "gathering" : NULL;
}

cJSON *succession_status(const Agent *agent, const Slot *slot) {
    const char *state = state_name(agent, slot);
    if (!state) {
        return cJSON_CreateNull();
    }
    uint64_t total = slot->current.learner ? learner_progression(slot->current.learner).rows : 0;
    uint64_t done = slot->successor ? learner_progression(slot->successor).rows_before : total;
    cJSON *status = cJSON_CreateObject();
    cJSON_AddStringToObject(status, "state", state);
    json_add_count(status, "version", edition_version(&slot->edition));
    json_add_count(status, "rows_done", done);
    json_add_count(status, "rows_total", u64_max(done, total));
    cJSON_AddStringToObject(status, "error", slot->failure.message);
    return status;
}

void succession_report(const Slot *slot, AgentReport *report) {
    uint64_t version = edition_version(&slot->edition);
    if (slot->failure.kind != ERROR_NONE) {
        snprintf(report->change, sizeof report->change, "cannot learn version %" PRIu64 ": %.250s",
                 version, slot->failure.message);
    } else if (slot->demand != slot->met_demand) {
        snprintf(report->change, sizeof report->change,
                 "is reading its kept rows for version %" PRIu64, version);
    }
    report->serves_old_version = slot->outgoing.learner != NULL;
}
