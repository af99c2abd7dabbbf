/* What the daemon does around an agent: its log, snapshots, jobs and ticks. */
#include "daemon/agent/exact/exact.h"
#include "tests/sim/oracle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double EPOCH_S = 1.7e9;

Instant machine_now(const Cluster *cluster, size_t machine) {
    double wall_s = EPOCH_S + (double)cluster->now_ms / 1000 +
                    cluster->machines[machine % cluster->count].clock_error_s;
    return (Instant){cluster->now_ms, wall_s};
}

static void schedule(Cluster *cluster, size_t machine, uint64_t delay_ms, Event event) {
    event.time_ms = cluster->now_ms + delay_ms;
    event.machine = machine;
    event.run = cluster->machines[machine].run;
    events_push(&cluster->events, event);
}

static LogRecord read_record(const Machine *machine, uint64_t sequence) {
    const Logged *logged = &machine->log[sequence - 1];
    return (LogRecord){
        .sequence = sequence,
        .time_s = logged->time_s,
        .ends_stream = logged->ends_stream,
        .rows = logged->rows,
        .key = slice_of(logged->is_replayed ? "" : logged->key),
        .answer = slice_of("accepted"),
    };
}

static void carry_out(Cluster *cluster, size_t index, AgentEffect *effect) {
    Machine *machine = &cluster->machines[index];
    size_t peer = effect->peer.gossip.port / 2U;
    if (index >= cluster->count && (effect->kind == EFFECT_SEND || effect->kind == EFFECT_UNLINK)) {
        machine->unsent = mem_resize(machine->unsent, machine->unsent_count + 1, sizeof *effect);
        machine->unsent[machine->unsent_count++] = *effect;
        return;
    }
    switch (effect->kind) {
    case EFFECT_SEND:
        network_send(cluster, index, peer, buffer_take(&effect->bytes));
        break;
    case EFFECT_UNLINK:
        machine->exchanges[peer] = machine->lines[peer] = 0;
        break;
    case EFFECT_LEND:
        network_lend(cluster, index, peer);
        break;
    case EFFECT_JOB:
        schedule(cluster, index, network_delay(cluster),
                 (Event){.kind = EVENT_JOB, .job = effect->job});
        break;
    case EFFECT_SAVE:
        machine->bytes_saved += effect->bytes.size;
        machine->saves++;
        schedule(cluster, index, network_delay(cluster),
                 (Event){.kind = EVENT_SAVE,
                         .bytes = buffer_take(&effect->bytes),
                         .covered = effect->covered});
        break;
    case EFFECT_NOTICE:
        buffer_printf(&machine->notices, "%s\n", effect->bytes.data);
        break;
    }
    buffer_free(&effect->bytes);
}

void machine_link(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    for (size_t i = 0; i < machine->unsent_count; i++) {
        carry_out(cluster, index, &machine->unsent[i]);
    }
    machine->unsent_count = 0;
}

void machine_settle(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    if (!machine->agent) {
        return;
    }
    for (uint64_t wanted = 0; (wanted = agent_wanted_record(machine->agent));) {
        if (wanted <= machine->covered) {
            cluster_fail(cluster, "%s wants a record that its snapshot let go", machine->id);
        }
        LogRecord record = read_record(machine, wanted);
        record.rows = block_new(record.rows.input_count, record.rows.target_count);
        block_append(&record.rows, &machine->log[wanted - 1].rows);
        agent_deliver(machine->agent, &record, machine_now(cluster, index));
    }
    AgentEffect effect;
    while (agent_next_effect(machine->agent, &effect)) {
        carry_out(cluster, index, &effect);
    }
    oracle_check_step(cluster, index);
}

static void store(Machine *machine, Event *save) {
    buffer_free(&machine->snapshot);
    machine->snapshot = buffer_take(&save->bytes);
}

static bool flip_coin(Cluster *cluster) {
    return random_below(&cluster->random, 2);
}

void machine_handle(Cluster *cluster, Event *event) {
    Machine *machine = &cluster->machines[event->machine];
    Instant now = machine_now(cluster, event->machine);
    if (event->run != machine->run) {
        return;
    }
    if (event->kind == EVENT_TICK) {
        agent_tick(machine->agent, now);
        schedule(cluster, event->machine, machine->fleet->recipe->learning.tick_ms, *event);
    } else if (event->kind == EVENT_JOB) {
        agent_job_run(event->job, NULL);
        agent_job_done(machine->agent, event->job, now);
    } else {
        /* A save that reports failure may still have reached the disk. */
        bool durable = random_uniform(&cluster->random) >= cluster->faults.failed_saves;
        if (durable || flip_coin(cluster)) {
            store(machine, event);
        }
        machine->covered = durable ? event->covered : machine->covered;
        agent_save_done(machine->agent, durable, now);
    }
    machine_settle(cluster, event->machine);
    if (event->machine >= cluster->count) {
        rebuild_advance(cluster, event->machine - cluster->count);
    }
}

static Agent *begin_life(Cluster *cluster, Machine *machine, Instant now, Error *error) {
    uint64_t incarnation = random_bits(&cluster->random);
    machine->life = cluster_add_life(cluster, incarnation, 0);
    return agent_new(machine->fleet, machine->map, machine->id, incarnation, now, error);
}

void machine_start(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    if (machine->agent) {
        return;
    }
    Error error;
    cluster->now_ms += machine->run > 0; /* no restart is instant */
    Instant now = machine_now(cluster, index);
    machine->agent = machine->snapshot.size
                         ? agent_restore(machine->fleet, machine->map, machine->id,
                                         buffer_slice(&machine->snapshot), now, &error)
                         : begin_life(cluster, machine, now, &error);
    if (!machine->agent) {
        cluster_fail(cluster, "%s does not start: %s", machine->id, error.message);
        return;
    }
    machine_boot(cluster, index);
}

void machine_boot(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    Instant now = machine_now(cluster, index);
    machine->run = ++cluster->runs;
    machine->exchanges = mem_alloc(cluster->count, sizeof *machine->exchanges);
    machine->lines = mem_alloc(cluster->count, sizeof *machine->lines);
    machine->checked_round = UINT64_MAX;
    while (agent_last_committed(machine->agent) < machine->log_count) {
        LogRecord record = read_record(machine, agent_last_committed(machine->agent) + 1);
        agent_committed(machine->agent, &record, now);
    }
    agent_tick(machine->agent, now);
    schedule(cluster, index,
             random_below(&cluster->random, machine->fleet->recipe->learning.tick_ms),
             (Event){.kind = EVENT_TICK});
    machine_settle(cluster, index);
}

/* Beside a solve, an exact agent has two jobs only for two records. */
static bool learns_side_by_side(const Cluster *cluster, size_t index) {
    const Machine *machine = &cluster->machines[index];
    if (!machine->agent || machine->agent->learner != &EXACT_LEARNER) {
        return false;
    }
    size_t jobs = 0;
    for (size_t i = 0; i < cluster->events.count; i++) {
        const Event *event = &cluster->events.items[i];
        jobs += event->kind == EVENT_JOB && event->machine == index && event->run == machine->run;
    }
    return jobs - ((const Exact *)machine->agent->learning)->is_solving == 2;
}

void machine_halt(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    for (size_t i = 0; machine->agent && i < cluster->events.count; i++) {
        Event *event = &cluster->events.items[i];
        if (event->machine != index || event->run != machine->run) {
            continue;
        }
        if (event->kind == EVENT_JOB) { /* only to free it: its effects go nowhere */
            agent_job_run(event->job, NULL);
            agent_job_done(machine->agent, event->job, machine_now(cluster, index));
        } else if (event->kind == EVENT_SAVE && flip_coin(cluster)) {
            store(machine, event);
        }
    }
    agent_free(machine->agent);
    free(machine->exchanges);
    free(machine->lines);
    for (size_t i = 0; i < machine->unsent_count; i++) {
        buffer_free(&machine->unsent[i].bytes);
    }
    free(machine->unsent);
    machine->agent = NULL;
    machine->exchanges = machine->lines = NULL;
    machine->unsent = NULL;
    machine->unsent_count = 0;
    machine->run = ++cluster->runs;
}

void machine_crash(Cluster *cluster, size_t index) {
    cluster->machines[index].crashes_side_by_side += learns_side_by_side(cluster, index);
    rebuild_abandon(cluster, index);
    machine_halt(cluster, index);
}

void machine_lose_disk(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    for (size_t i = 0; i < machine->log_count; i++) {
        block_free(&machine->log[i].rows);
    }
    free(machine->log);
    buffer_free(&machine->snapshot);
    machine->log = NULL;
    machine->log_count = machine->log_capacity = machine->covered = 0;
}

void machine_commit(Cluster *cluster, size_t index, Logged logged) {
    Machine *machine = &cluster->machines[index];
    machine->log =
        mem_reserve(machine->log, &machine->log_capacity, machine->log_count + 1, sizeof logged);
    machine->log[machine->log_count++] = logged;
    LogRecord record = read_record(machine, machine->log_count);
    agent_committed(machine->agent, &record, machine_now(cluster, index));
    machine_settle(cluster, index);
}

bool machine_feed(Cluster *cluster, size_t index, size_t rows, double slope, bool ends_stream) {
    Machine *machine = &cluster->machines[index];
    Error refusal;
    if (!machine->agent || !machine->snapshot.size || machine->change.has_taken_over ||
        !agent_accepts_rows(machine->agent, &refusal)) {
        return false;
    }
    Logged logged = {block_new(2, 1), "", machine_now(cluster, index).wall_s, ends_stream, false};
    snprintf(logged.key, sizeof logged.key, "%zu", machine->log_count);
    block_extend(&logged.rows, rows);
    for (size_t i = 0; i < rows; i++) {
        double x1 = logged.rows.inputs[2 * i] = random_normal(&cluster->random);
        double x2 = logged.rows.inputs[2 * i + 1] = random_normal(&cluster->random);
        logged.rows.targets[i] = slope * x1 - x2 / 2 + 0.1 * random_normal(&cluster->random);
    }
    block_append(&cluster->lives[machine->life].rows, &logged.rows);
    machine_commit(cluster, index, logged);
    return true;
}

void machine_retry(Cluster *cluster, size_t index) {
    const Machine *machine = &cluster->machines[index];
    if (!machine->agent || machine->log_count == 0 || machine->change.has_taken_over) {
        return;
    }
    const Logged *last = &machine->log[machine->log_count - 1];
    uint64_t body_hash = 0;
    Slice answer;
    if (cluster->faults.ignores_keys ||
        !agent_find_answer(machine->agent, slice_of(last->key), &body_hash, &answer)) {
        Logged again = *last;
        again.is_replayed = false;
        again.rows = block_new(2, 1);
        block_append(&again.rows, &last->rows);
        machine_commit(cluster, index, again);
    }
}
