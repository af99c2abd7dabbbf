/* When to take a snapshot. Promises and commands are saved at once. All else the log or the peers
 * could supply again, so it waits for a lull, and then for room in the day's bytes or for a replay
 * to become slow. */
#include "daemon/agent/state.h"

enum {
    RETRY_MS = 500,
    LULL_MS = 1000,
    MAX_WAIT_FOR_LULL_MS = 30000,
    MAX_BURST_BYTES = 16 << 20,
    FILE_OVERHEAD_BYTES = 16 << 10, /* that a file system writes to replace a file */
    /* Learned rows that a restart would have to learn again. */
    MAX_REPLAY_BYTES = 64 << 20,
};

/* A row costs about width^2 multiplications to learn, and a record as much as so many rows. */
static const double MAX_REPLAY_PRODUCTS = 2e9;
static const double ROWS_PER_RECORD = 8;

void saver_init(Agent *agent) {
    double per_day = (double)agent->fleet->storage.snapshot_bytes_per_day;
    double burst = fmin(MAX_BURST_BYTES, per_day / 4);
    agent->saver.writes = (Allowance){per_day / 86400, burst, burst, agent->now.monotonic_ms};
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
    const ModelSpec *model = &agent->fleet->recipe->model;
    uint64_t row_bytes = (model->input_count + model->target_count) * sizeof(double);
    uint64_t limit = size_min(size_max(MAX_REPLAY_BYTES, 4 * agent->saver.last_bytes),
                              agent->fleet->storage.max_log_bytes / 4);
    return (agent->rows_learned - agent->saver.rows_saved) * row_bytes > limit;
}

static bool replay_is_slow(const Agent *agent) {
    const Saver *saver = &agent->saver;
    double width = (double)features_width(agent->map);
    double rows = (double)(agent->rows_learned - saver->rows_saved) +
                  ROWS_PER_RECORD * (double)(agent->last_learned - saver->records_saved);
    return rows * width * width > MAX_REPLAY_PRODUCTS;
}

static bool is_due(const Agent *agent) {
    const Saver *saver = &agent->saver;
    uint64_t now_ms = agent->now.monotonic_ms;
    if (saver->is_wanted || saver->last_ticket > saver->durable_ticket || log_has_grown(agent)) {
        return true;
    }
    return saver->is_dirty &&
           (allowance_balance(&saver->writes, now_ms) > 0 || replay_is_slow(agent)) &&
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
    if (!saver->is_wanted && saver->last_ticket == saver->durable_ticket && !log_has_grown(agent) &&
        allowance_balance(&saver->writes, agent->now.monotonic_ms) > 0) {
        allowance_spend(&saver->writes, (double)(effect.bytes.size + FILE_OVERHEAD_BYTES),
                        agent->now.monotonic_ms);
    }
    saver->is_saving = true;
    saver->is_wanted = saver->is_dirty = false;
    saver->saving_ticket = saver->last_ticket;
    saver->saving_round = agent->round;
    saver->rows_saved = agent->rows_learned;
    saver->records_saved = agent->last_learned;
    saver->last_bytes = effect.bytes.size;
    agent_emit(agent, &effect);
}

void agent_save_done(Agent *agent, bool durable, Instant now) {
    Saver *saver = &agent->saver;
    agent->now = now;
    saver->is_saving = false;
    if (durable) {
        if (!saver_is_durable(agent, agent->changeover.ticket)) {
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
