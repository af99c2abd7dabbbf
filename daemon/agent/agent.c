/* An agent's life, and the way of its rows from the log to the learner. */
#include "daemon/agent/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_AWAITED_MS = 1500,
    MAX_FLUSH_GAP_MS = 30000,
    /* Leaves room in a frame for a digest and two topologies. */
    MAX_MESSAGE_BYTES = GOSSIP_MAX_FRAME_BYTES - (8 << 20),
};

bool agent_check_size(const Fleet *fleet, const FeatureMap *map, Error *error) {
    size_t bytes =
        learner_for(&fleet->recipe->learning)->message_bytes(map, &fleet->recipe->learning);
    if (bytes <= MAX_MESSAGE_BYTES) {
        return true;
    }
    return error_set(error, ERROR_TOO_LARGE,
                     "the model is too large to gossip: one message takes %zu bytes, and the "
                     "limit is %d; lower model.features.count%s",
                     bytes, MAX_MESSAGE_BYTES,
                     method_traits(&fleet->recipe->learning)->shares_sums ? ", or use admm" : "");
}

Agent *agent_create(const Fleet *fleet, const FeatureMap *map, const char *id, Instant now,
                    Error *error) {
    if (!member_id_check(id, error) || !agent_check_size(fleet, map, error)) {
        return NULL;
    }
    double rate = (double)fleet->gossip.max_bytes_per_second;
    Agent *agent = mem_alloc(1, sizeof *agent);
    *agent = (Agent){
        .fleet = fleet,
        .map = map,
        .learner = learner_for(&fleet->recipe->learning),
        .now = now,
        .terms = terms_of(fleet->recipe->fingerprint, &fleet->recipe->learning),
        .answers = answers_new(),
        .streams = spec_series_table(&fleet->recipe->model),
        .bandwidth = {rate, rate, rate, now.monotonic_ms},
    };
    snprintf(agent->id, sizeof agent->id, "%s", id);
    snapshot_write_label(agent, &agent->label);
    saver_init(agent);
    agent->own_sums =
        method_traits(&fleet->recipe->learning)->fits_pooled ? own_sums_new(agent) : NULL;
    agent->learner->create(agent);
    return agent;
}

void agent_start(Agent *agent) {
    uint64_t parts[] = {agent->incarnation, agent->generation, agent->now.monotonic_ms, 0};
    memcpy(&parts[3], &agent->now.wall_s, sizeof(double));
    agent->session = wire_hash((Slice){(const char *)parts, sizeof parts}) | 1;
    peers_follow_topology(agent);
    if (agent_settings(agent)->guard) {
        quarantine_set_view(agent, guard_view(agent->own_sums->guard));
    }
    agent_settle(agent);
}

Agent *agent_new(const Fleet *fleet, const FeatureMap *map, const char *id, uint64_t incarnation,
                 Instant now, Error *error) {
    Agent *agent = agent_create(fleet, map, id, now, error);
    if (agent) {
        agent->incarnation = incarnation;
        agent->identity_ticket = saver_draw_ticket(agent);
        agent->topology = topology_retain(fleet->topology);
        agent->in_force = topology_retain(fleet->topology);
        agent_start(agent);
    }
    return agent;
}

void agent_free(Agent *agent) {
    if (!agent) {
        return;
    }
    agent_drop_effects(agent);
    peers_free(agent);
    inquiries_free(&agent->inquiries);
    agent->learner->destroy(agent);
    personal_fitter_free(&agent->personal);
    guard_view_release(agent->quarantine.view);
    own_sums_free(agent->own_sums);
    topology_release(agent->topology);
    topology_release(agent->in_force);
    answers_free(&agent->answers);
    recent_map_free(&agent->streams);
    origins_free(&agent->forgotten);
    buffer_free(&agent->label);
    free(agent);
}

/* The saver looks first, while the learner is between jobs, and again for what it then asks. */
void agent_settle(Agent *agent) {
    saver_advance(agent);
    quarantine_advance(agent);
    personal_fitter_advance(agent);
    agent->learner->advance(agent);
    saver_advance(agent);
    inquiries_advance(agent);
    gossip_dial(agent);
}

void agent_tick(Agent *agent, Instant now) {
    agent->now = now;
    agent->is_replaying = false;
    agent_settle(agent);
}

Origin agent_origin(const Agent *agent, uint64_t rows) {
    Origin origin = {
        .incarnation = agent->incarnation, .generation = agent->generation, .rows = rows};
    memcpy(origin.id, agent->id, sizeof origin.id);
    return origin;
}

/* A wait repeats its flush, and the slower the link, the more seldom. */
void agent_note_flush(Agent *agent, uint64_t id) {
    uint64_t now_ms = agent->now.monotonic_ms;
    uint64_t gap_ms = now_ms - agent->flush_heard_ms;
    if (id != agent->flush.id) {
        agent->flush = (Flush){id, agent->rows};
        gap_ms = 0;
        peers_retry_failed(agent);
    }
    agent->flush_heard_ms = now_ms;
    agent->awaited_until_ms =
        now_ms + MIN_AWAITED_MS + 2 * (gap_ms < MAX_FLUSH_GAP_MS ? gap_ms : MAX_FLUSH_GAP_MS);
}

void agent_flush(Agent *agent, uint64_t id, Instant now) {
    agent->now = now;
    agent_note_flush(agent, id);
    agent_settle(agent);
}

bool agent_is_awaited(const Agent *agent) {
    return agent->now.monotonic_ms < agent->awaited_until_ms;
}

bool agent_find_answer(const Agent *agent, Slice key, uint64_t *body_hash, Slice *answer) {
    return answers_find(&agent->answers, key, body_hash, answer);
}

const RecentMap *agent_memories(const Agent *agent) {
    return &agent->streams;
}

bool agent_accepts_rows(const Agent *agent, Error *error) {
    if (agent_is_forgotten(agent)) {
        return error_set(error, ERROR_CONFLICT,
                         "agent %s was forgotten, and takes no rows until `meshfit reset`",
                         agent->id);
    }
    if (agent->is_retired) {
        return error_set(error, ERROR_CONFLICT,
                         "agent %s is retired: it is no member of topology version %" PRIu64,
                         agent->id, agent->topology->version);
    }
    return true;
}

void agent_committed(Agent *agent, const LogRecord *record, Instant now) {
    agent->now = now;
    agent->last_committed = record->sequence;
    agent->rows += record->rows.count;
    if (record->release.kind != RELEASE_NONE) {
        agent->quarantine.release_sequence = record->sequence;
    }
    if (record->ends_stream) {
        agent->has_end = true;
        agent->rows_at_end = agent->rows;
    }
    if (record->key.size) {
        answers_put(&agent->answers, record->key, record->body_hash, record->answer);
    }
    if (record->history.size) {
        recent_map_put(&agent->streams, record->stream, 0, record->history);
    }
    recent_map_decode(&agent->streams, &(WireReader){.rest = record->memories});
    agent_settle(agent);
}

uint64_t agent_last_committed(const Agent *agent) {
    return agent->last_committed;
}

bool agent_is_caught_up(const Agent *agent) {
    return agent->last_learned == agent->last_committed;
}

uint64_t agent_wanted_record(const Agent *agent) {
    bool is_wanted =
        agent->last_delivered < agent->last_committed && agent->learner->wants_record(agent);
    return is_wanted ? agent->last_delivered + 1 : 0;
}

void agent_deliver(Agent *agent, LogRecord *record, Instant now) {
    agent->now = now;
    agent->last_delivered = record->sequence;
    agent->learner->take_record(agent, record);
    record->rows = block_new(record->rows.input_count, record->rows.target_count);
    agent_settle(agent);
}
