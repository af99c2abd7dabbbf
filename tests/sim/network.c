/* Exchanges between machines. Each ends once: with its reply, or at its deadline. */
#include "proto/base/memory.h"
#include "proto/wire/frame.h"
#include "tests/sim/cluster.h"

Slice cluster_first_body(const Buffer *bytes, Terms *terms) {
    Frame frame;
    Error error;
    WireReader reader = {.failed = !gossip_frame_decode(buffer_slice(bytes), &frame, &error)};
    reader.rest = frame.body;
    wire_get_slice(&reader); /* the board's part */
    wire_get_slice(&reader); /* the name */
    *terms = terms_decode(&(WireReader){.rest = wire_get_slice(&reader)});
    wire_get_u64(&reader); /* the session and the life */
    return wire_get_slice(&reader);
}

uint64_t network_delay(Cluster *cluster) {
    /* Mostly short, with a long tail. */
    double share = random_uniform(&cluster->random);
    return 1 + (uint64_t)(share * share * share * share * (double)cluster->faults.max_delay_ms);
}

static void transmit(Cluster *cluster, size_t sender, Event event) {
    const Faults *faults = &cluster->faults;
    Machine *machine = &cluster->machines[sender];
    machine->bytes_sent += event.bytes.size;
    cluster->machines[sender].frames_sent++;
    if (event.bytes.size >
        features_width(learner_map(machine_learner(cluster, sender))) * sizeof(float)) {
        machine->estimates_sent++;
        machine->estimate_bytes_sent += event.bytes.size;
    }
    if (faults->tamper && sender == faults->tamperer) {
        faults->tamper(&event.bytes);
    }
    if (random_uniform(&cluster->random) < faults->loss) {
        buffer_free(&event.bytes);
        return;
    }
    event.time_ms = cluster->now_ms + network_delay(cluster);
    if (faults->bytes_per_ms > 0) {
        event.time_ms += (uint64_t)((double)event.bytes.size / faults->bytes_per_ms);
    }
    events_push(&cluster->events, event);
}

void network_send(Cluster *cluster, size_t machine, size_t peer, Buffer frame) {
    Machine *sender = &cluster->machines[machine];
    if (sender->exchanges[peer]) {
        cluster_fail(cluster, "a%zu has two exchanges with a%zu under way", machine, peer);
    }
    Event event = {.kind = EVENT_TIMEOUT, .machine = machine, .peer = peer, .run = sender->run};
    event.exchange = sender->exchanges[peer] = cluster->events.pushed + 1;
    event.time_ms = cluster->now_ms + sender->fleet->gossip.timeout_ms;
    event.is_on_line = sender->lines[peer] != 0;
    events_push(&cluster->events, event);
    const Machine *receiver = &cluster->machines[peer];
    if (receiver->is_hidden && sender->lines[peer] != receiver->run + 1) {
        buffer_free(&frame);
        return;
    }
    event.kind = EVENT_REQUEST;
    if (random_uniform(&cluster->random) < cluster->faults.repeats) {
        Event repeat = event;
        repeat.exchange = 0;
        buffer_append(&repeat.bytes, frame.data, frame.size);
        transmit(cluster, machine, repeat);
    }
    event.bytes = frame;
    transmit(cluster, machine, event);
}

void network_lend(Cluster *cluster, size_t machine, size_t peer) {
    Event event = {.kind = EVENT_LINE, .machine = machine, .peer = peer};
    event.run = cluster->machines[machine].run;
    if (!cluster->machines[peer].is_hidden) {
        transmit(cluster, machine, event);
    }
}

static void borrow_line(Cluster *cluster, const Event *line) {
    Machine *borrower = &cluster->machines[line->peer];
    if (borrower->agent && !borrower->lines[line->machine]) {
        borrower->lines[line->machine] = line->run + 1;
        agent_on_line(borrower->agent, cluster->machines[line->machine].id, true,
                      machine_now(cluster, line->peer));
        machine_settle(cluster, line->peer);
    }
}

static void answer(Cluster *cluster, const Event *request) {
    Event reply = *request;
    reply.kind = EVENT_REPLY;
    reply.bytes = (Buffer){0};
    agent_on_request(cluster->machines[request->peer].agent, NULL, buffer_slice(&request->bytes),
                     machine_now(cluster, request->peer), &reply.bytes);
    transmit(cluster, request->peer, reply);
    machine_settle(cluster, request->peer);
}

void network_handle(Cluster *cluster, Event *event) {
    Machine *machine = &cluster->machines[event->machine];
    const Machine *peer = &cluster->machines[event->peer];
    if (event->kind != EVENT_TIMEOUT && machine->side != peer->side) {
        return;
    }
    if (event->kind == EVENT_LINE) {
        borrow_line(cluster, event);
        return;
    }
    if (event->kind == EVENT_REQUEST) {
        if (peer->agent) {
            answer(cluster, event);
        }
        return;
    }
    if (event->run != machine->run || !event->exchange ||
        machine->exchanges[event->peer] != event->exchange) {
        return;
    }
    machine->exchanges[event->peer] = 0;
    Instant now = machine_now(cluster, event->machine);
    if (event->kind == EVENT_REPLY) {
        agent_on_reply(machine->agent, peer->id, buffer_slice(&event->bytes), now);
    } else {
        machine->lines[event->peer] *= !event->is_on_line;
        agent_on_link_failure(machine->agent, peer->id, &(Error){ERROR_UNAVAILABLE, "no answer"},
                              now);
    }
    machine_settle(cluster, event->machine);
}
