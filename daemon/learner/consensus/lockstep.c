#include "daemon/learner/consensus/lockstep.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOW_BYTES = 2 << 20,
    MIN_WINDOW = 8,
    MAX_WINDOW = 1024,
    SAVES_PER_WINDOW = 4,
    LEASE_ROUNDS = 256,
    /* How long a change of topology waits for an agent's rows before it goes on without. */
    PATIENCE_MS = 2000,
};

/* Empty rounds pause once they move the estimate by less than this share of its size. */
static const double REST = 1e-13;

static void create(Learner *learner) {
    Rounds *rounds = mem_alloc(1, sizeof *rounds);
    iterate_init(&rounds->iterate, learner);
    rounds->message_bytes = rounds->iterate.size * sizeof(double);
    rounds->window =
        size_min(size_max(WINDOW_BYTES / rounds->message_bytes, MIN_WINDOW), MAX_WINDOW);
    rounds->correction = mem_alloc(rounds->iterate.size, sizeof(double));
    rounds->next = mem_alloc(rounds->iterate.size, sizeof(double));
    learner->learning = rounds;
    channel_pin(&learner->channel, mesh_topology(learner->mesh));
}

static void destroy(Learner *learner) {
    Rounds *rounds = learner->learning;
    iterate_free(&rounds->iterate);
    free(rounds->correction);
    free(rounds->next);
    buffer_free(&rounds->outbox);
    free(rounds->votes);
    free(rounds);
}

/* Whether the log holds a batch: a full one, or a short one before an end of stream. */
static bool has_batch(const Learner *learner) {
    return learner->rows - learner->rows_learned >= learner_settings(learner)->batch ||
           learner->rows_at_end > learner->rows_learned;
}

static bool has_ended(const Learner *learner) {
    return learner->has_end && learner->rows_at_end == learner->rows;
}

/* One agent's reason to go on draws all the others along, so they pause at the same round. */
static bool wants_round(const Learner *learner) {
    const Rounds *rounds = learner->learning;
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        const Peer *peer = &learner->channel.peers[i];
        if (peer->weight > 0 && ((const RoundsLink *)peer->link)->produced > learner->round) {
            return true;
        }
    }
    return rounds->is_restless || rounds->votes || has_batch(learner);
}

static void set_lease(Learner *learner, uint64_t lease) {
    Rounds *rounds = learner->learning;
    rounds->lease = lease;
    rounds->lease_ticket = core_draw_ticket(learner->core);
}

static bool is_out_of_patience(Learner *learner) {
    Rounds *rounds = learner->learning;
    if (!rounds->votes) {
        return false;
    }
    if (!rounds->starved_since_ms) {
        rounds->starved_since_ms = learner->core->now.monotonic_ms;
    }
    return learner->core->now.monotonic_ms - rounds->starved_since_ms >= PATIENCE_MS;
}

/* A change to the lease that is not known to be durable may or may not survive a crash, so no
 * batch is taken until it is. */
static bool choose_batch(Learner *learner, Batch *batch) {
    Rounds *rounds = learner->learning;
    uint64_t unpromised = size_max(learner->round, rounds->lease_floor);
    if (has_batch(learner) && rounds->lease > unpromised) {
        set_lease(learner, unpromised);
    } else if (!has_batch(learner) && rounds->lease <= learner->round && !learner->is_replaying) {
        if (has_ended(learner)) {
            set_lease(learner, learner->round + LEASE_ROUNDS);
        } else if (is_out_of_patience(learner)) {
            set_lease(learner, lockstep_limit(learner));
        }
    }
    *batch = (Batch){0};
    return core_is_durable(learner->core, rounds->lease_ticket) &&
           (learner->round < rounds->lease ||
            (has_batch(learner) && pipeline_peek_batch(&rounds->iterate.pipeline, learner,
                                                       learner_settings(learner)->batch, batch)));
}

static void trim_outbox(Learner *learner) {
    Rounds *rounds = learner->learning;
    uint64_t needed = learner->round;
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        const RoundsLink *link = learner->channel.peers[i].link;
        if (learner->channel.peers[i].weight > 0) {
            needed = size_min(needed, size_max(link->durable, link->floor));
        }
    }
    uint64_t oldest = lockstep_oldest(learner);
    if (needed > oldest) {
        buffer_consume(&rounds->outbox, (size_t)(needed - oldest) * rounds->message_bytes);
    }
}

/* The published recursion sends the estimate; the automatic step sends it adapted. */
static bool begin_round(Learner *learner) {
    Rounds *rounds = learner->learning;
    Iterate *iterate = &rounds->iterate;
    Batch batch;
    if (rounds->outbox.size >= rounds->window * rounds->message_bytes || !wants_round(learner) ||
        !choose_batch(learner, &batch)) {
        return false;
    }
    memset(rounds->correction, 0, rounds->message_bytes);
    iterate_learn(iterate, learner, batch, rounds->correction);
    for (size_t i = 0; i < iterate->size; i++) {
        rounds->next[i] = iterate->estimate->coefficients[i] + rounds->correction[i];
    }
    if (!iterate_guard(iterate, learner, rounds->next)) {
        memset(rounds->correction, 0, rounds->message_bytes);
        return false;
    }
    buffer_append(&rounds->outbox,
                  iterate->stepper.step > 0 ? iterate->estimate->coefficients : rounds->next,
                  rounds->message_bytes);
    pipeline_consume(&iterate->pipeline, learner, batch.rows);
    rounds->has_begun = true;
    rounds->batch_rows = batch.rows;
    return true;
}

static const Peer *silent_neighbour(const Learner *learner) {
    const Peer *silent = NULL;
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        const Peer *peer = &learner->channel.peers[i];
        if (peer->weight > 0 && ((const RoundsLink *)peer->link)->inbox.size == 0 &&
            (!silent || (silent->report.state == PEER_UP && peer->report.state != PEER_UP))) {
            silent = peer;
        }
    }
    return silent;
}

/* With rows of P that sum to one, both forms of the recursion are
 *     theta_i(t+1) = theta_i(t) + correction + sum_j P_ij (message_j - message_i),
 * and in this form agreement is an exact fixed point in floating point. */
static void complete_round(Learner *learner) {
    Rounds *rounds = learner->learning;
    size_t size = rounds->iterate.size;
    double *theta = rounds->iterate.estimate->coefficients;
    double *move = rounds->correction;
    const double *own =
        (const double *)(rounds->outbox.data + rounds->outbox.size - rounds->message_bytes);
    for (size_t j = 0; j < learner->channel.peer_count; j++) {
        double weight = learner->channel.peers[j].weight;
        Buffer *inbox = &((RoundsLink *)learner->channel.peers[j].link)->inbox;
        if (weight > 0) {
            const double *theirs = (const double *)inbox->data;
            for (size_t i = 0; i < size; i++) {
                move[i] += weight * (theirs[i] - own[i]);
            }
            buffer_consume(inbox, rounds->message_bytes);
        }
    }
    double moved = 0;
    double norm = 0;
    for (size_t i = 0; i < size; i++) {
        theta[i] += move[i];
        moved += move[i] * move[i];
        norm += theta[i] * theta[i];
    }
    memset(move, 0, rounds->message_bytes);
    rounds->is_restless = moved > REST * REST * norm;
    rounds->has_begun = false;
    learner->round++;
    rounds->is_established = true;
    iterate_guard(&rounds->iterate, learner, theta);
    iterate_count_rows(&rounds->iterate, learner, 0);
    core_note_change(learner->core);
}

static bool step(Learner *learner) {
    const Rounds *rounds = learner->learning;
    if (rounds->iterate.has_diverged || learner->round >= lockstep_limit(learner)) {
        return false;
    }
    trim_outbox(learner);
    if ((!rounds->has_begun && !begin_round(learner)) || silent_neighbour(learner)) {
        return false;
    }
    complete_round(learner);
    return true;
}

/* An agent outside the topology has no neighbours, but must keep its rows for when it joins. */
static bool takes_part(const Learner *learner) {
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        if (learner->channel.peers[i].weight > 0) {
            return true;
        }
    }
    return topology_has(lockstep_topology(learner), learner->id);
}

static void advance(Learner *learner) {
    Rounds *rounds = learner->learning;
    if (!channel_is_open(&learner->channel)) {
        return;
    }
    lockstep_count_votes(learner);
    while (takes_part(learner) && step(learner)) {
    }
    lockstep_count_votes(learner);
    uint64_t saved = learner->saved.round;
    bool has_arrived =
        rounds->votes && learner->round > saved && learner->round >= lockstep_limit(learner);
    if (has_arrived || learner->round - saved >= rounds->window / SAVES_PER_WINDOW) {
        learner->core->wants_save = true;
    }
    pipeline_advance(&rounds->iterate.pipeline, learner);
}

void lockstep_skip_to(Learner *learner, uint64_t round, const double *estimate) {
    Rounds *rounds = learner->learning;
    double *theta = rounds->iterate.estimate->coefficients;
    for (size_t i = 0; i < rounds->iterate.size; i++) {
        theta[i] = estimate[i] + rounds->correction[i];
    }
    memset(rounds->correction, 0, rounds->message_bytes);
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        Buffer *inbox = &((RoundsLink *)learner->channel.peers[i].link)->inbox;
        size_t skipped = size_min(inbox->size / rounds->message_bytes, round - learner->round);
        buffer_consume(inbox, skipped * rounds->message_bytes);
    }
    buffer_truncate(&rounds->outbox, 0);
    rounds->has_begun = false;
    rounds->is_restless = true;
    learner->round = round;
    learner->core->wants_save = true;
    iterate_guard(&rounds->iterate, learner, theta);
    iterate_count_rows(&rounds->iterate, learner, 0);
}

/* Messages in hand may stem from rounds that a neighbour ran, under the old weights, before a
 * crash. The agent's own message for this round does not depend on weights, and stays. */
void lockstep_on_switch(Learner *learner) {
    Rounds *rounds = learner->learning;
    buffer_consume(&rounds->outbox,
                   rounds->outbox.size - (rounds->has_begun ? rounds->message_bytes : 0));
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        RoundsLink *link = learner->channel.peers[i].link;
        TopologyLink topology = link->topology;
        lockstep_clear_link(link);
        link->topology = topology;
    }
    lockstep_restart_vote(learner);
}

static void encode(const Learner *learner, Buffer *out) {
    const Rounds *rounds = learner->learning;
    lockstep_encode_topology(learner, out);
    iterate_encode(&rounds->iterate, out);
    wire_put_u64(out, rounds->lease);
    wire_put_u64(out, rounds->paused_at);
    wire_put_u8(out, rounds->is_restless);
    wire_put_u8(out, rounds->has_begun);
    wire_put_u32(out, (uint32_t)rounds->batch_rows);
    wire_put_doubles(out, rounds->correction, rounds->iterate.size);
    wire_put_u32(out, (uint32_t)(rounds->outbox.size / rounds->message_bytes));
    buffer_append(out, rounds->outbox.data, rounds->outbox.size);
}

static void decode(Learner *learner, WireReader *reader) {
    Rounds *rounds = learner->learning;
    Iterate *iterate = &rounds->iterate;
    Error ignored;
    lockstep_decode_topology(learner, reader);
    bool is_dropped = iterate_decode(iterate, learner, reader);
    rounds->lease = rounds->lease_floor = wire_get_u64(reader);
    uint64_t paused_at = wire_get_u64(reader);
    rounds->is_restless = wire_get_u8(reader) != 0;
    rounds->has_begun = wire_get_u8(reader) != 0;
    rounds->batch_rows = size_min(wire_get_u32(reader), learner->rows_learned);
    reader->failed |= !iterate_read_values(iterate, reader, rounds->correction, &ignored);
    size_t count = wire_get_count(reader, rounds->message_bytes);
    for (size_t i = 0; i < count; i++) {
        double *message = (double *)buffer_extend(&rounds->outbox, rounds->message_bytes);
        reader->failed |= !iterate_read_values(iterate, reader, message, &ignored);
    }
    reader->failed |= count > lockstep_produced(learner) || (rounds->has_begun && count == 0) ||
                      paused_at > learner->round;
    if (is_dropped) {
        rounds->has_begun = false;
        memset(rounds->correction, 0, rounds->message_bytes);
        buffer_truncate(&rounds->outbox, 0);
    }
    if (mesh_topology(learner->mesh) != lockstep_topology(learner)) {
        lockstep_restart_vote(learner);
        rounds->paused_at = paused_at;
    }
}

/* The neighbour whose last snapshot lies furthest back, when that is what fills the outbox. */
static const char *slow_saver(const Learner *learner) {
    const Rounds *rounds = learner->learning;
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        const RoundsLink *link = learner->channel.peers[i].link;
        if (learner->channel.peers[i].weight > 0 &&
            size_max(link->durable, link->floor) + rounds->window <= learner->round) {
            return learner->channel.peers[i].report.id;
        }
    }
    return "";
}

static const char *awaited(const Learner *learner) {
    const Rounds *rounds = learner->learning;
    if (learner->round >= lockstep_limit(learner)) {
        const char *voter = lockstep_missing_voter(learner);
        return voter ? voter : "";
    }
    if (rounds->has_begun) {
        const Peer *silent = silent_neighbour(learner);
        return silent ? silent->report.id : "";
    }
    bool lacks_batch = !has_batch(learner) && !has_ended(learner);
    return lacks_batch || rounds->iterate.has_diverged ? learner->id : slow_saver(learner);
}

static void report(const Learner *learner, AgentReport *report) {
    const Rounds *rounds = learner->learning;
    iterate_report(&rounds->iterate, report);
    snprintf(report->waiting_for, sizeof report->waiting_for, "%s", awaited(learner));
    report->rows_held_back =
        (learner->rows - size_max(learner->rows_at_end, learner->rows_learned)) %
        learner_settings(learner)->batch;
    report->rows_learned -= rounds->has_begun ? rounds->batch_rows : 0;
    report->topology_round = rounds->switch_round;
    report->stream_ended = has_ended(learner);
    report->is_paused = has_ended(learner) && !rounds->has_begun && !wants_round(learner);
}

/* The rows of a last, partial batch cannot be learned until more arrive. */
static bool covers_members(const Learner *learner) {
    return learner->last_learned >= learner->take_over_sequence ||
           learner->rows - learner->rows_learned < learner_settings(learner)->batch;
}

static bool waits_for_neighbours(const Learner *learner) {
    (void)learner;
    return true;
}

/* A batch that is not full holds its record in the log, and only more rows release it. */
static bool lacks_rows(const Learner *learner) {
    uint64_t unlearned = learner->rows - learner->rows_learned;
    return unlearned > 0 && unlearned < learner_settings(learner)->batch;
}

const MethodOps LOCKSTEP_METHOD = {
    .link_size = sizeof(RoundsLink),
    .message_bytes = iterate_message_bytes,
    .create = create,
    .destroy = destroy,
    .wants_record = iterate_wants_record,
    .take_record = iterate_take_record,
    .advance = advance,
    .clear_link = lockstep_clear_link,
    .has_news = lockstep_has_news,
    .write_body = lockstep_write_body,
    .read_body = lockstep_read_body,
    .encode = encode,
    .decode = decode,
    .estimate = iterate_estimate,
    .report = report,
    .covers_members = covers_members,
    .on_restart = lockstep_on_restart,
    .on_topology = lockstep_on_topology,
    .inherit = lockstep_inherit,
    .is_held_up = waits_for_neighbours,
    .lacks_rows = lacks_rows,
};
