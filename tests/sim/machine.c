/* What the daemon does around an agent: its log, snapshots, jobs and ticks. */
#include "daemon/agent/intake.h"
#include "daemon/learner/exact/exact.h"
#include "tests/sim/oracle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double EPOCH_S = 1.7e9;

Instant machine_now(const Cluster *cluster, size_t machine) {
    double wall_s =
        EPOCH_S + (double)cluster->now_ms / 1000 + cluster->machines[machine].clock_error_s;
    return (Instant){cluster->now_ms, wall_s};
}

static void schedule(Cluster *cluster, size_t machine, uint64_t delay_ms, Event event) {
    event.time_ms = cluster->now_ms + delay_ms;
    event.machine = machine;
    event.run = cluster->machines[machine].run;
    events_push(&cluster->events, event);
}

const Learner *machine_learner(const Cluster *cluster, size_t index) {
    Error never;
    return agent_learner(cluster->machines[index].agent, NULL, &never);
}

const Estimate *machine_estimate(const Cluster *cluster, size_t index) {
    return learner_estimate(machine_learner(cluster, index));
}

static void carry_out(Cluster *cluster, size_t index, Effect *effect) {
    Machine *machine = &cluster->machines[index];
    size_t peer = effect->peer.gossip.port / 2U;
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
                         .covered = effect->covered,
                         .erased = effect->erased});
        break;
    case EFFECT_NOTICE:
        buffer_printf(&machine->notices, "%s\n", effect->bytes.data);
        break;
    }
    buffer_free(&effect->bytes);
}

/* A new learner has a life of its own. One that a crash undid may be lived again. */
static void follow_learner(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    const Learner *learner = machine_learner(cluster, index);
    if (learner == machine->learner) {
        return;
    }
    bool is_reset = learner->incarnation != cluster->lives[machine->life].incarnation;
    cluster->resets += machine->learner && is_reset;
    cluster->rebuilds += machine->learner && !is_reset;
    machine->learner = learner;
    machine->checked_round = UINT64_MAX;
    machine->life = 0;
    while (machine->life < cluster->life_count &&
           (cluster->lives[machine->life].incarnation != learner->incarnation ||
            cluster->lives[machine->life].generation != learner->generation)) {
        machine->life++;
    }
    if (machine->life == cluster->life_count) {
        cluster_add_life(cluster, learner->incarnation, learner->generation);
    }
    disk_gather_rows(machine, learner, &cluster->lives[machine->life].rows);
}

void machine_settle(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    if (!machine->agent) {
        return;
    }
    follow_learner(cluster, index);
    Effect effect;
    while (agent_next_effect(machine->agent, &effect)) {
        carry_out(cluster, index, &effect);
    }
    oracle_check_step(cluster, index);
}

static void store(Machine *machine, Event *save) {
    buffer_free(&machine->snapshot);
    machine->snapshot = buffer_take(&save->bytes);
    machine->covered = save->covered;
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
        schedule(cluster, event->machine, agent_tick_ms(machine->agent), *event);
    } else if (event->kind == EVENT_JOB) {
        agent_job_run(event->job, NULL);
        agent_job_done(machine->agent, event->job, now);
    } else {
        /* A save that reports failure may still have reached the disk. */
        bool durable = random_uniform(&cluster->random) >= cluster->faults.failed_saves;
        if (durable || flip_coin(cluster)) {
            store(machine, event);
        }
        machine->erased = durable ? event->erased : machine->erased;
        agent_save_done(machine->agent, durable, now);
    }
    machine_settle(cluster, event->machine);
}

static Agent *open_state(Cluster *cluster, Machine *machine, Instant now, Error *error) {
    machine->source = disk_source(machine);
    AgentHost host = {machine->fleet, machine->id, .log = &machine->source};
    if (machine->snapshot.size == 0) {
        uint64_t incarnation = random_bits(&cluster->random);
        machine->life = cluster_add_life(cluster, incarnation, 0);
        return agent_new(&host, incarnation, now, error);
    }
    Agent *agent = agent_restore(&host, buffer_slice(&machine->snapshot), NULL, now, error);
    for (uint64_t next = machine->covered + 1; agent && next <= machine->log_count; next++) {
        LogRecord record = disk_record(machine, next);
        agent_replay(agent, &record);
    }
    if (agent) {
        agent_resume(agent, now);
    }
    return agent;
}

void machine_start(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    if (machine->agent) {
        return;
    }
    Error error;
    cluster->now_ms += machine->run > 0; /* no restart is instant */
    machine->agent = open_state(cluster, machine, machine_now(cluster, index), &error);
    if (!machine->agent) {
        cluster_fail(cluster, "%s does not start: %s", machine->id, error.message);
        return;
    }
    machine->run = ++cluster->runs;
    machine->exchanges = mem_alloc(cluster->count, sizeof *machine->exchanges);
    machine->lines = mem_alloc(cluster->count, sizeof *machine->lines);
    schedule(cluster, index, random_below(&cluster->random, agent_tick_ms(machine->agent)),
             (Event){.kind = EVENT_TICK});
    machine_settle(cluster, index);
}

/* Beside a solve, an exact agent has two jobs only for two records. */
static bool learns_side_by_side(const Cluster *cluster, size_t index) {
    const Machine *machine = &cluster->machines[index];
    if (!machine->agent || machine->learner->method != &EXACT_METHOD) {
        return false;
    }
    size_t jobs = 0;
    for (size_t i = 0; i < cluster->events.count; i++) {
        const Event *event = &cluster->events.items[i];
        jobs += event->kind == EVENT_JOB && event->machine == index && event->run == machine->run;
    }
    return jobs - ((const Exact *)machine->learner->learning)->is_solving == 2;
}

void machine_crash(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    machine->crashes_side_by_side += learns_side_by_side(cluster, index);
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
    machine->agent = NULL;
    machine->learner = NULL;
    machine->exchanges = machine->lines = NULL;
    machine->run = ++cluster->runs;
}

void machine_lose_disk(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    while (machine->log_count) {
        disk_drop_last_record(machine);
    }
    free(machine->log);
    buffer_free(&machine->snapshot);
    machine->log = NULL;
    machine->log_capacity = machine->covered = machine->erased = 0;
}

void machine_commit(Cluster *cluster, size_t index, Logged logged) {
    Machine *machine = &cluster->machines[index];
    Instant now = machine_now(cluster, index);
    Piece piece;
    Error error;
    LogRecord record = disk_append(machine, logged, &piece);
    Intake *intake =
        intake_begin(machine->agent, &(IntakeOptions){.stream = record.stream}, &error);
    if (!intake_run(intake, &record, &piece, piece.text.size > 0, &error)) {
        cluster_fail(cluster, "%s refuses rows: %s", machine->id, error.message);
    }
    intake_commit(intake, &record, now);
    intake_end(intake, NULL, now);
    machine_settle(cluster, index);
}

bool machine_feed(Cluster *cluster, size_t index, size_t rows, double slope, bool ends_stream) {
    Machine *machine = &cluster->machines[index];
    Error refusal;
    if (!machine->agent || !machine->snapshot.size ||
        !agent_accepts_rows(machine->agent, &refusal)) {
        return false;
    }
    Logged logged = {block_new(2, 1), "", machine_now(cluster, index).wall_s,
                     .ends_stream = ends_stream};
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
    if (!machine->agent || machine->log_count < machine->learner->first_record) {
        return;
    }
    const Logged *last = &machine->log[machine->log_count - 1];
    uint64_t body_hash = 0;
    Slice answer;
    if (cluster->faults.ignores_keys ||
        !agent_find_answer(machine->agent, slice_of(last->key), &body_hash, &answer)) {
        Logged again = *last;
        again.is_duplicate = true;
        again.csv = again.text = (Buffer){0};
        again.rows = block_new(2, 1);
        block_append(&again.rows, &last->rows);
        machine_commit(cluster, index, again);
    }
}
