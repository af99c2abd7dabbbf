/* An agent's life, and the events that it passes on to its parts. */
#include "daemon/agent/state.h"
#include "proto/shape/wishes.h"

#include <inttypes.h>
#include <stdlib.h>

bool agent_check_recipe(const Recipe *recipe, Error *error) {
    FeatureMap *map = parse_map_new(&recipe->model, error);
    bool is_sound = map && learner_check_size(recipe, map, error) && wishes_check(recipe, error);
    features_release(map);
    return is_sound;
}

static void answer_question(void *context, uint64_t inquiry, Slice question) {
    Agent *agent = context;
    WireReader reader = {.rest = question};
    if (wire_get_u8(&reader) == QUESTION_STATUS) {
        status_answer(agent, inquiry, &reader);
    } else {
        renewal_answer(agent, inquiry, &reader);
    }
}

Agent *agent_create(const AgentHost *host, uint64_t salt, Instant now) {
    const Fleet *fleet = host->fleet;
    Agent *agent = mem_alloc(1, sizeof *agent);
    *agent = (Agent){*host, .core.now = now, .first_record = 1, .answers = answers_new()};
    MeshConfig config = {host->id,
                         fleet->topology,
                         fleet->path,
                         fleet->gossip.heartbeat,
                         fleet->gossip.max_bytes_per_second,
                         fleet->gossip.news_bytes_per_day};
    agent->mesh = mesh_new(&agent->core, &config, salt);
    agent->home = (LearnerHome){&agent->core, agent->mesh, host->log, host->id};
    inquiries_set_responder(agent->mesh, (Responder){answer_question, agent});
    saver_init(agent);
    return agent;
}

Agent *agent_new(const AgentHost *host, uint64_t incarnation, Instant now, Error *error) {
    Agent *agent = agent_create(host, incarnation, now);
    agent->incarnation = incarnation;
    mesh_resume(agent->mesh, (Membership){.topology = host->fleet->topology});
    models_seed(agent);
    agent_settle(agent);
    for (size_t i = 0; i < agent->slot_count; i++) {
        if (!agent->slots[i]->current.learner) {
            *error = agent->slots[i]->failure;
            agent_free(agent);
            return NULL;
        }
    }
    return agent;
}

void agent_stop(Agent *agent) {
    agent->is_stopping = true;
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        learner_stop(seat->learner);
    }
    agent_settle(agent);
}

void agent_free(Agent *agent) {
    if (!agent) {
        return;
    }
    models_free(agent);
    for (Effect effect; core_next_effect(&agent->core, &effect);) {
        buffer_free(&effect.bytes);
        if (effect.job) {
            job_finish(effect.job);
        }
    }
    mesh_free(agent->mesh);
    free(agent->core.effects);
    answers_free(&agent->answers);
    rulings_free(&agent->rulings);
    free(agent);
}

Seat *agent_next_seat(const Agent *agent, size_t *place) {
    while (*place < 2 * agent->slot_count) {
        Slot *slot = agent->slots[*place / 2];
        Seat *seat = (*place)++ % 2 ? &slot->outgoing : &slot->current;
        if (seat->learner) {
            return seat;
        }
    }
    return NULL;
}

/* The saver looks first, while a learner is between jobs, and again for what they then ask. */
void agent_settle(Agent *agent) {
    saver_advance(agent);
    if (agent->next_incarnation && agent->intakes == 0) {
        succession_reset(agent);
    }
    models_follow_board(agent);
    for (size_t i = 0; i < agent->slot_count; i++) {
        succession_advance(agent, agent->slots[i]);
        renewal_advance(agent, agent->slots[i]);
    }
    succession_release_log(agent);
    saver_advance(agent);
    mesh_advance(agent->mesh);
}

void agent_tick(Agent *agent, Instant now) {
    agent->core.now = now;
    agent_settle(agent);
}

uint64_t agent_tick_ms(const Agent *agent) {
    uint64_t tick_ms = UINT64_MAX;
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        tick_ms = u64_min(tick_ms, learner_recipe(seat->learner)->learning.tick_ms);
    }
    return tick_ms;
}

bool agent_next_effect(Agent *agent, Effect *effect) {
    return core_next_effect(&agent->core, effect);
}

void agent_job_run(Job *job, const GiveWay *give_way) {
    job->give_way = give_way;
    job->run(job);
}

void agent_job_done(Agent *agent, Job *job, Instant now) {
    agent->core.now = now;
    job_finish(job);
    agent_settle(agent);
}

void agent_on_request(Agent *agent, const char *caller, Slice bytes, Instant now, Buffer *reply) {
    agent->core.now = now;
    mesh_on_request(agent->mesh, caller, bytes, reply);
    agent_settle(agent);
}

void agent_on_reply(Agent *agent, const char *id, Slice bytes, Instant now) {
    agent->core.now = now;
    mesh_on_reply(agent->mesh, id, bytes);
    agent_settle(agent);
}

void agent_on_link_failure(Agent *agent, const char *id, const Error *cause, Instant now) {
    agent->core.now = now;
    mesh_on_link_failure(agent->mesh, id, cause);
    agent_settle(agent);
}

void agent_on_line(Agent *agent, const char *id, bool is_borrowed, Instant now) {
    agent->core.now = now;
    mesh_on_line(agent->mesh, id, is_borrowed);
    agent_settle(agent);
}

Topology *agent_topology(const Agent *agent) {
    return mesh_topology(agent->mesh);
}

bool agent_offer_topology(Agent *agent, Topology *topology, Instant now, Error *error) {
    agent->core.now = now;
    bool is_taken = mesh_offer_topology(agent->mesh, topology, error);
    agent_settle(agent);
    return is_taken;
}

void agent_note_watcher(Agent *agent) {
    mesh_note_watcher(agent->mesh);
}

void agent_flush(Agent *agent, uint64_t id, Instant now) {
    agent->core.now = now;
    agent_note_flush(agent, id);
    agent_settle(agent);
}

void agent_note_flush(Agent *agent, uint64_t id) {
    agent_note_watcher(agent);
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        learner_flush(seat->learner, id);
    }
}

/* The models that can forget do, even if another cannot. */
bool agent_forget(Agent *agent, const char *id, Instant now, Error *error) {
    agent->core.now = now;
    bool is_done = true;
    for (size_t i = agent->slot_count; i-- > 0;) {
        const Slot *slot = agent->slots[i];
        Error cause;
        if (slot->outgoing.learner) {
            learner_forget(slot->outgoing.learner, id, &cause);
        }
        if (slot->current.learner && !learner_forget(slot->current.learner, id, &cause) &&
            (i == 0 || cause.kind != ERROR_NOT_FOUND)) {
            *error = cause;
            is_done = i == 0 ? false : error_prefix(error, "model %s", slot->name);
        }
    }
    agent_settle(agent);
    return is_done;
}

void agent_reset(Agent *agent, uint64_t incarnation, Instant now) {
    agent->core.now = now;
    agent->next_incarnation = incarnation;
    agent_settle(agent);
}

bool agent_find_answer(const Agent *agent, Slice key, uint64_t *body_hash, Slice *answer) {
    return answers_find(&agent->answers, key, body_hash, answer);
}

bool agent_accepts_rows(const Agent *agent, Error *error) {
    if (learner_is_forgotten(agent->slots[0]->current.learner)) {
        return error_set(error, ERROR_CONFLICT,
                         "agent %s was forgotten, and takes no rows until `meshfit reset`",
                         agent->host.id);
    }
    if (mesh_membership(agent->mesh).is_retired) {
        return error_set(error, ERROR_CONFLICT,
                         "agent %s is retired: it is no member of topology version %" PRIu64,
                         agent->host.id, agent_topology(agent)->version);
    }
    return true;
}

void agent_note_record(Agent *agent, const LogRecord *record) {
    agent->last_committed = record->sequence;
    agent->committed_bytes += record_bytes(record);
    if (record->key.size) {
        answers_put(&agent->answers, record->key, record->body_hash, record->answer);
    }
    if (record->release.kind == RELEASE_ALL) {
        rulings_add(&agent->rulings, (Ruling){record->sequence, .release = record->release});
    }
}

uint64_t agent_last_committed(const Agent *agent) {
    return agent->last_committed;
}

uint64_t agent_last_erased(const Agent *agent) {
    return agent->first_record - 1;
}

bool agent_is_caught_up(const Agent *agent) {
    bool is_caught_up = true;
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        is_caught_up &= learner_progression(seat->learner).last_learned == agent->last_committed;
    }
    return is_caught_up;
}

uint64_t agent_backlog_bytes(const Agent *agent) {
    uint64_t most = 0;
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        if (!learner_is_held_up(seat->learner)) {
            most = u64_max(most, learner_progression(seat->learner).backlog_bytes);
        }
    }
    return most;
}

bool agent_lacks_rows(const Agent *agent) {
    bool lacks_rows = false;
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        lacks_rows |= learner_lacks_rows(seat->learner);
    }
    return lacks_rows;
}
