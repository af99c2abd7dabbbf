/* What the daemon does around an agent: its log, snapshots, jobs and ticks. */
#include "proto/base/memory.h"
#include "tests/sim/oracle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double EPOCH_S = 1.7e9;

Instant node_now(const Cluster *cluster, size_t node) {
    double wall_s = EPOCH_S + (double)cluster->now_ms / 1000 + cluster->nodes[node].clock_error_s;
    return (Instant){cluster->now_ms, wall_s};
}

static void schedule(Cluster *cluster, size_t node, uint64_t delay_ms, Event event) {
    event.time_ms = cluster->now_ms + delay_ms;
    event.node = node;
    event.run = cluster->nodes[node].run;
    events_push(&cluster->events, event);
}

static LogRecord read_record(const Node *node, uint64_t sequence) {
    const Logged *logged = &node->log[sequence - 1];
    return (LogRecord){
        .sequence = sequence,
        .time_s = logged->time_s,
        .ends_stream = logged->ends_stream,
        .rows = logged->rows,
        .key = slice_of(logged->key),
        .answer = slice_of("accepted"),
    };
}

static void carry_out(Cluster *cluster, size_t index, AgentEffect *effect) {
    Node *node = &cluster->nodes[index];
    size_t peer = effect->peer.gossip.port / 2U;
    switch (effect->kind) {
    case EFFECT_SEND:
        network_send(cluster, index, peer, buffer_take(&effect->bytes));
        break;
    case EFFECT_UNLINK:
        node->exchanges[peer] = 0;
        break;
    case EFFECT_JOB:
        schedule(cluster, index, network_delay(cluster),
                 (Event){.kind = EVENT_JOB, .job = effect->job});
        break;
    case EFFECT_SAVE:
        schedule(cluster, index, network_delay(cluster),
                 (Event){.kind = EVENT_SAVE,
                         .bytes = buffer_take(&effect->bytes),
                         .covered = effect->covered});
        break;
    case EFFECT_NOTICE:
        buffer_printf(&node->notices, "%s\n", effect->bytes.data);
        break;
    }
    buffer_free(&effect->bytes);
}

void node_settle(Cluster *cluster, size_t index) {
    Node *node = &cluster->nodes[index];
    if (!node->agent) {
        return;
    }
    for (uint64_t wanted = 0; (wanted = agent_wanted_record(node->agent));) {
        if (wanted <= node->covered) {
            cluster_fail(cluster, "%s wants a record that its snapshot let go", node->id);
        }
        LogRecord record = read_record(node, wanted);
        record.rows = block_new(record.rows.input_count, record.rows.target_count);
        block_append(&record.rows, &node->log[wanted - 1].rows);
        agent_deliver(node->agent, &record, node_now(cluster, index));
    }
    AgentEffect effect;
    while (agent_next_effect(node->agent, &effect)) {
        carry_out(cluster, index, &effect);
    }
    oracle_check_step(cluster, index);
}

static void store(Node *node, Event *save) {
    buffer_free(&node->snapshot);
    node->snapshot = buffer_take(&save->bytes);
}

static bool flip_coin(Cluster *cluster) {
    return random_below(&cluster->random, 2);
}

void node_handle(Cluster *cluster, Event *event) {
    Node *node = &cluster->nodes[event->node];
    Instant now = node_now(cluster, event->node);
    if (event->run != node->run) {
        return;
    }
    if (event->kind == EVENT_TICK) {
        agent_tick(node->agent, now);
        schedule(cluster, event->node, node->fleet->learning.tick_ms, *event);
    } else if (event->kind == EVENT_JOB) {
        agent_job_run(event->job);
        agent_job_done(node->agent, event->job, now);
    } else {
        /* A save that reports failure may still have reached the disk. */
        bool durable = random_uniform(&cluster->random) >= cluster->faults.failed_saves;
        if (durable || flip_coin(cluster)) {
            store(node, event);
        }
        node->covered = durable ? event->covered : node->covered;
        agent_save_done(node->agent, durable, now);
    }
    node_settle(cluster, event->node);
}

static Agent *begin_life(Cluster *cluster, Node *node, Instant now, Error *error) {
    node->life = cluster->life_count++;
    cluster->lives = mem_resize(cluster->lives, cluster->life_count, sizeof *cluster->lives);
    Life *life = &cluster->lives[node->life];
    *life = (Life){random_bits(&cluster->random), block_new(2, 1)};
    return agent_new(node->fleet, node->map, node->id, life->incarnation, now, error);
}

void node_start(Cluster *cluster, size_t index) {
    Node *node = &cluster->nodes[index];
    if (node->agent) {
        return;
    }
    Error error;
    cluster->now_ms += node->run > 0; /* no restart is instant */
    Instant now = node_now(cluster, index);
    node->agent = node->snapshot.size ? agent_restore(node->fleet, node->map, node->id,
                                                      buffer_slice(&node->snapshot), now, &error)
                                      : begin_life(cluster, node, now, &error);
    if (!node->agent) {
        cluster_fail(cluster, "%s does not start: %s", node->id, error.message);
        return;
    }
    node->exchanges = mem_alloc(cluster->count, sizeof *node->exchanges);
    node->checked_round = UINT64_MAX;
    while (agent_last_committed(node->agent) < node->log_count) {
        LogRecord record = read_record(node, agent_last_committed(node->agent) + 1);
        agent_committed(node->agent, &record, now);
    }
    schedule(cluster, index, random_below(&cluster->random, node->fleet->learning.tick_ms),
             (Event){.kind = EVENT_TICK});
    node_settle(cluster, index);
}

void node_crash(Cluster *cluster, size_t index) {
    Node *node = &cluster->nodes[index];
    for (size_t i = 0; node->agent && i < cluster->events.count; i++) {
        Event *event = &cluster->events.items[i];
        if (event->node != index || event->run != node->run) {
            continue;
        }
        if (event->kind == EVENT_JOB) { /* only to free it: its effects go nowhere */
            agent_job_run(event->job);
            agent_job_done(node->agent, event->job, node_now(cluster, index));
        } else if (event->kind == EVENT_SAVE && flip_coin(cluster)) {
            store(node, event);
        }
    }
    agent_free(node->agent);
    free(node->exchanges);
    node->agent = NULL;
    node->exchanges = NULL;
    node->run++;
}

void node_lose_disk(Cluster *cluster, size_t index) {
    Node *node = &cluster->nodes[index];
    for (size_t i = 0; i < node->log_count; i++) {
        block_free(&node->log[i].rows);
    }
    free(node->log);
    buffer_free(&node->snapshot);
    node->log = NULL;
    node->log_count = node->log_capacity = node->covered = 0;
}

static void commit(Cluster *cluster, size_t index, Logged logged) {
    Node *node = &cluster->nodes[index];
    node->log = mem_reserve(node->log, &node->log_capacity, node->log_count + 1, sizeof logged);
    node->log[node->log_count++] = logged;
    LogRecord record = read_record(node, node->log_count);
    agent_committed(node->agent, &record, node_now(cluster, index));
    node_settle(cluster, index);
}

bool node_feed(Cluster *cluster, size_t index, size_t rows, double slope, bool ends_stream) {
    Node *node = &cluster->nodes[index];
    Error refusal;
    if (!node->agent || !node->snapshot.size || !agent_accepts_rows(node->agent, &refusal)) {
        return false;
    }
    Logged logged = {block_new(2, 1), "", node_now(cluster, index).wall_s, ends_stream};
    snprintf(logged.key, sizeof logged.key, "%zu", node->log_count);
    block_extend(&logged.rows, rows);
    for (size_t i = 0; i < rows; i++) {
        double x1 = logged.rows.inputs[2 * i] = random_normal(&cluster->random);
        double x2 = logged.rows.inputs[2 * i + 1] = random_normal(&cluster->random);
        logged.rows.targets[i] = slope * x1 - x2 / 2 + 0.1 * random_normal(&cluster->random);
    }
    block_append(&cluster->lives[node->life].rows, &logged.rows);
    commit(cluster, index, logged);
    return true;
}

void node_retry(Cluster *cluster, size_t index) {
    const Node *node = &cluster->nodes[index];
    if (!node->agent || node->log_count == 0) {
        return;
    }
    const Logged *last = &node->log[node->log_count - 1];
    uint64_t body_hash = 0;
    Slice answer;
    if (cluster->faults.ignores_keys ||
        !agent_recall(node->agent, slice_of(last->key), &body_hash, &answer)) {
        Logged again = *last;
        again.rows = block_new(2, 1);
        block_append(&again.rows, &last->rows);
        commit(cluster, index, again);
    }
}
