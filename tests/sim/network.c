/* Exchanges between nodes. Each ends once: with its reply, or at its deadline. */
#include "proto/base/memory.h"
#include "tests/sim/cluster.h"

uint64_t network_delay(Cluster *cluster) {
    /* Mostly short, with a long tail. */
    double share = random_uniform(&cluster->random);
    return 1 + (uint64_t)(share * share * share * share * (double)cluster->faults.max_delay_ms);
}

static void transmit(Cluster *cluster, size_t sender, Event event) {
    const Faults *faults = &cluster->faults;
    cluster->nodes[sender].bytes_sent += event.bytes.size;
    if (faults->tamper && sender == faults->tamperer) {
        faults->tamper(&event.bytes);
    }
    if (random_uniform(&cluster->random) < faults->loss) {
        buffer_free(&event.bytes);
        return;
    }
    event.time_ms = cluster->now_ms + network_delay(cluster);
    events_push(&cluster->events, event);
}

void network_send(Cluster *cluster, size_t node, size_t peer, Buffer frame) {
    Node *sender = &cluster->nodes[node];
    if (sender->exchanges[peer]) {
        cluster_fail(cluster, "a%zu has two exchanges with a%zu under way", node, peer);
    }
    Event event = {.kind = EVENT_TIMEOUT, .node = node, .peer = peer, .run = sender->run};
    event.exchange = sender->exchanges[peer] = cluster->events.pushed + 1;
    event.time_ms = cluster->now_ms + sender->fleet->gossip.timeout_ms;
    events_push(&cluster->events, event);
    event.kind = EVENT_REQUEST;
    if (random_uniform(&cluster->random) < cluster->faults.repeats) {
        Event repeat = event;
        repeat.exchange = 0;
        buffer_append(&repeat.bytes, frame.data, frame.size);
        transmit(cluster, node, repeat);
    }
    event.bytes = frame;
    transmit(cluster, node, event);
}

static void answer(Cluster *cluster, const Event *request) {
    Event reply = *request;
    reply.kind = EVENT_REPLY;
    reply.bytes = (Buffer){0};
    agent_on_request(cluster->nodes[request->peer].agent, buffer_slice(&request->bytes),
                     node_now(cluster, request->peer), &reply.bytes);
    transmit(cluster, request->peer, reply);
    node_settle(cluster, request->peer);
}

void network_handle(Cluster *cluster, Event *event) {
    Node *node = &cluster->nodes[event->node];
    const Node *peer = &cluster->nodes[event->peer];
    if (event->kind != EVENT_TIMEOUT && node->side != peer->side) {
        return;
    }
    if (event->kind == EVENT_REQUEST) {
        if (peer->agent) {
            answer(cluster, event);
        }
        return;
    }
    if (event->run != node->run || !event->exchange ||
        node->exchanges[event->peer] != event->exchange) {
        return;
    }
    node->exchanges[event->peer] = 0;
    Instant now = node_now(cluster, event->node);
    if (event->kind == EVENT_REPLY) {
        agent_on_reply(node->agent, peer->id, buffer_slice(&event->bytes), now);
    } else {
        agent_on_link_failure(node->agent, peer->id, &(Error){ERROR_UNAVAILABLE, "no answer"}, now);
    }
    node_settle(cluster, event->node);
}
