/* When to take a snapshot. Promises and commands are saved at once. All else waits for a lull and
 * is paced by the snapshot's size, since a hundred agents may share one disk. */
#include "daemon/agent/state.h"

enum {
    RETRY_MS = 500,
    LULL_MS = 1000,
    MAX_WAIT_FOR_LULL_MS = 30000,
    WRITE_BYTES_PER_SECOND = 64 << 10,
    WRITE_BURST_BYTES = 16 << 20,
    /* Learned rows that a restart would have to learn again. */
    MAX_REPLAY_BYTES = 64 << 20,
};

void saver_init(Agent *agent) {
    agent->saver.writes = (Allowance){WRITE_BYTES_PER_SECOND, WRITE_BURST_BYTES, WRITE_BURST_BYTES,
                                      agent->now.monotonic_ms};
}

uint64_t saver_draw_ticket(Agent *agent) {
    return ++agent->saver.last_ticket;
}

bool saver_is_durable(const Agent *agent, uint64_t ticket) {
    return agent->saver.durable_ticket >= ticket;
}

void saver_note_change(Agent *agent) {
    Saver *saver = &agent->saver;
    saver->changed_ms = agent->now.monotonic_ms;
    if (!saver->is_dirty) {
        saver->is_dirty = true;
        saver->dirty_since_ms = saver->changed_ms;
    }
}

static bool log_has_grown(const Agent *agent) {
    const ModelSpec *model = &agent->fleet->model;
    uint64_t row_bytes = (model->input_count + model->target_count) * sizeof(double);
    uint64_t limit = size_min(size_max(MAX_REPLAY_BYTES, 4 * agent->saver.last_bytes),
                              agent->fleet->storage.max_log_bytes / 4);
    return (agent->rows_learned - agent->saver.rows_saved) * row_bytes > limit;
}

static bool is_due(const Agent *agent) {
    const Saver *saver = &agent->saver;
    uint64_t now_ms = agent->now.monotonic_ms;
    if (saver->is_wanted || saver->last_ticket > saver->durable_ticket || log_has_grown(agent)) {
        return true;
    }
    return saver->is_dirty && allowance_balance(&saver->writes, now_ms) > 0 &&
           (now_ms - saver->changed_ms >= LULL_MS ||
            now_ms - saver->dirty_since_ms >= MAX_WAIT_FOR_LULL_MS);
}

void saver_advance(Agent *agent) {
    Saver *saver = &agent->saver;
    if (saver->is_saving || agent->now.monotonic_ms < saver->retry_at_ms || !is_due(agent) ||
        (agent->learner->can_encode && !agent->learner->can_encode(agent))) {
        return;
    }
    AgentEffect effect = {.kind = EFFECT_SAVE, .covered = agent->last_learned};
    snapshot_encode(agent, &effect.bytes);
    if (!saver->is_wanted && saver->last_ticket == saver->durable_ticket && !log_has_grown(agent)) {
        allowance_spend(&saver->writes, (double)effect.bytes.size, agent->now.monotonic_ms);
    }
    saver->is_saving = true;
    saver->is_wanted = saver->is_dirty = false;
    saver->saving_ticket = saver->last_ticket;
    saver->saving_round = agent->round;
    saver->rows_saved = agent->rows_learned;
    saver->last_bytes = effect.bytes.size;
    agent_emit(agent, &effect);
}

void agent_save_done(Agent *agent, bool durable, Instant now) {
    Saver *saver = &agent->saver;
    agent->now = now;
    saver->is_saving = false;
    if (durable) {
        if (!saver_is_durable(agent, agent->in_force_ticket)) {
            peers_dial_soon(agent);
        }
        saver->durable_ticket = saver->saving_ticket;
        saver->durable_round = saver->saving_round;
    } else {
        saver->is_wanted = true;
        saver->retry_at_ms = now.monotonic_ms + RETRY_MS;
    }
    agent_settle(agent);
}

void agent_request_save(Agent *agent) {
    saver_draw_ticket(agent);
    agent_settle(agent);
}

bool agent_is_saved(const Agent *agent) {
    return saver_is_durable(agent, agent->saver.last_ticket);
}
