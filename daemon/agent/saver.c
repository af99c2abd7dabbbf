/* When to take a snapshot. Promises and commands are saved at once. All else the log or the
 * neighbours could supply again, so it waits for a lull, and then for room in the day's bytes or
 * for a replay to become slow.
 *
 * Each learner stages its part when it is next between jobs. A ticket that is drawn meanwhile
 * starts that over, so the parts always fit one another. */
#include "daemon/agent/state.h"

enum {
    RETRY_MS = 500,
    LULL_MS = 1000,
    MAX_WAIT_FOR_LULL_MS = 30000,
    MAX_BURST_BYTES = 16 << 20,
    FILE_OVERHEAD_BYTES = 16 << 10, /* that a file system writes to replace a file */
};

void saver_init(Agent *agent) {
    double per_day = (double)agent->host.fleet->storage.snapshot_bytes_per_day;
    double burst = fmin(MAX_BURST_BYTES, per_day / 4);
    agent->saver.writes = (Allowance){per_day / 86400, burst, burst, agent->core.now.monotonic_ms};
}

static bool holds_for_any(const Agent *agent, bool (*test)(const Learner *learner)) {
    bool holds = false;
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        holds |= test(seat->learner);
    }
    return holds;
}

static void begin_if_due(Agent *agent) {
    Saver *saver = &agent->saver;
    Core *core = &agent->core;
    uint64_t now_ms = core->now.monotonic_ms;
    bool is_urgent = core->wants_save || core->last_ticket > core->durable_ticket ||
                     holds_for_any(agent, learner_has_outgrown_snapshot);
    bool has_budget = allowance_balance(&saver->writes, now_ms) > 0;
    bool is_ripe = core->is_dirty && (now_ms - core->changed_ms >= LULL_MS ||
                                      now_ms - core->dirty_since_ms >= MAX_WAIT_FOR_LULL_MS);
    if (is_urgent || (is_ripe && (has_budget || holds_for_any(agent, learner_replay_is_slow)))) {
        saver->is_staging = true;
        saver->is_budgeted = !is_urgent && has_budget;
    }
}

/* Returns whether all have. */
static bool stage(Agent *agent) {
    bool is_stale = agent->saver.ticket != agent->core.last_ticket;
    bool is_first = true;
    bool is_complete = true;
    agent->saver.ticket = agent->core.last_ticket;
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        if (is_stale) {
            buffer_truncate(&seat->staged, 0);
        }
        is_first &= seat->staged.size == 0;
    }
    if (is_first) {
        agent->core.wants_save = agent->core.is_dirty = false;
    }
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        if (seat->staged.size == 0 && learner_encode(seat->learner, &seat->staged)) {
            seat->staged_through = learner_progression(seat->learner).last_learned;
        }
        is_complete &= seat->staged.size > 0;
    }
    return is_complete;
}

static void save(Agent *agent) {
    Saver *saver = &agent->saver;
    Effect effect = {
        .kind = EFFECT_SAVE, .covered = agent->last_committed, .erased = agent_last_erased(agent)};
    snapshot_encode(agent, &effect.bytes);
    Seat *seat;
    for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
        effect.covered = u64_min(effect.covered, seat->staged_through);
        buffer_free(&seat->staged);
    }
    if (saver->is_budgeted) {
        allowance_spend(&saver->writes, (double)(effect.bytes.size + FILE_OVERHEAD_BYTES),
                        agent->core.now.monotonic_ms);
    }
    saver->is_staging = false;
    saver->is_saving = true;
    core_emit(&agent->core, &effect);
}

void saver_advance(Agent *agent) {
    Saver *saver = &agent->saver;
    if (saver->is_saving || agent->core.now.monotonic_ms < saver->retry_at_ms ||
        !agent->slots[0]->current.learner) {
        return;
    }
    if (!saver->is_staging) {
        begin_if_due(agent);
    }
    if (saver->is_staging && stage(agent)) {
        save(agent);
    }
}

void agent_save_done(Agent *agent, bool durable, Instant now) {
    Saver *saver = &agent->saver;
    agent->core.now = now;
    saver->is_saving = false;
    if (durable) {
        agent->core.durable_ticket = saver->ticket;
        Seat *seat;
        for (size_t place = 0; (seat = agent_next_seat(agent, &place));) {
            learner_saved(seat->learner);
        }
    } else {
        agent->core.wants_save = true;
        saver->retry_at_ms = now.monotonic_ms + RETRY_MS;
    }
    agent_settle(agent);
}

void agent_request_save(Agent *agent) {
    core_draw_ticket(&agent->core);
    agent_settle(agent);
}

bool agent_is_saved(const Agent *agent) {
    return core_is_durable(&agent->core, agent->core.last_ticket) && !agent->next_incarnation;
}
