/* Moving each round's messages. A request pushes the new ones, and its reply carries whatever the
 * caller lacks, often the next round's that the request has just made possible. An agent that is
 * behind pulls.
 *
 * Body: Heading, Progress, messages or else an estimate to skip ahead with, then votes. */
#include "daemon/learner/consensus/lockstep.h"

#include <inttypes.h>

enum { INBOX_BYTES = 1 << 20, MAX_INBOX_MESSAGES = 16 };

typedef struct {
    uint64_t round;
    uint64_t oldest; /* the sender has messages [oldest, produced) for the receiver */
    uint64_t produced;
    uint64_t durable; /* it will never need messages before this round again */
    uint64_t need;    /* the receiver's first message that it lacks */
    uint64_t rows;    /* behind its estimate */
    uint64_t first;   /* the round of the first message enclosed */
    size_t count;
    bool has_estimate;
} Progress;

void lockstep_clear_link(void *state) {
    RoundsLink *link = state;
    buffer_free(&link->inbox);
    *link = (RoundsLink){0};
}

void lockstep_on_restart(Learner *learner, Peer *peer, bool is_afresh) {
    ((RoundsLink *)peer->link)->floor = is_afresh ? learner->round : 0;
}

static size_t inbox_limit(const Rounds *rounds) {
    return size_min(size_max(1, INBOX_BYTES / rounds->message_bytes), MAX_INBOX_MESSAGES);
}

static uint64_t own_need(const Learner *learner, const RoundsLink *link) {
    return learner->round + link->inbox.size / ((const Rounds *)learner->learning)->message_bytes;
}

/* Only an empty inbox pulls, so that catching up takes few exchanges. */
static bool wants_pull(const Learner *learner, const Peer *peer) {
    const RoundsLink *link = peer->link;
    return peer->weight > 0 && !((const Rounds *)learner->learning)->iterate.has_diverged &&
           link->inbox.size == 0 && learner->round < link->produced;
}

bool lockstep_has_news(Learner *learner, Peer *peer) {
    const Rounds *rounds = learner->learning;
    const RoundsLink *link = peer->link;
    if (lockstep_has_topology_news(learner, link)) {
        return true;
    }
    if (!lockstep_is_in_step(learner, link)) {
        return false;
    }
    if (rounds->votes && link->told_votes != rounds->vote_count) {
        return true;
    }
    return peer->weight > 0 &&
           (!link->has_heard || link->told_produced != lockstep_produced(learner) ||
            link->told_durable != learner->saved.durable_round || wants_pull(learner, peer));
}

static void plan_contents(Learner *learner, Peer *peer, BodyKind kind, Progress *progress) {
    const Rounds *rounds = learner->learning;
    const RoundsLink *link = peer->link;
    if (peer->weight == 0 || !link->has_heard) {
        return;
    }
    if (link->need < progress->oldest) {
        progress->has_estimate = kind == BODY_REPLY && peer_may_send(peer, rounds->message_bytes);
        return;
    }
    progress->first = kind == BODY_REPLY ? link->need : size_max(link->need, link->told_produced);
    if (progress->first < progress->produced) {
        size_t count = size_min(progress->produced - progress->first, inbox_limit(rounds));
        progress->count = peer_may_send(peer, count * rounds->message_bytes) ? count : 0;
    }
}

void lockstep_write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out) {
    const Rounds *rounds = learner->learning;
    RoundsLink *link = peer->link;
    Progress progress = {
        .round = learner->round,
        .oldest = size_max(lockstep_oldest(learner), link->floor),
        .produced = lockstep_produced(learner),
        .durable = learner->saved.durable_round,
        .need = own_need(learner, link),
        .rows = rounds->iterate.estimate->rows,
    };
    plan_contents(learner, peer, kind, &progress);
    lockstep_write_heading(learner, link, out);
    const uint64_t numbers[] = {progress.round,   progress.oldest, progress.produced,
                                progress.durable, progress.need,   progress.rows,
                                progress.first};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        wire_put_u64(out, numbers[i]);
    }
    wire_put_u8(out, (uint8_t)progress.count);
    wire_put_u8(out, progress.has_estimate);
    if (progress.count) {
        size_t skipped =
            (size_t)(progress.first - lockstep_oldest(learner)) * rounds->message_bytes;
        buffer_append(out, rounds->outbox.data + skipped, progress.count * rounds->message_bytes);
    } else if (progress.has_estimate) {
        wire_put_doubles(out, rounds->iterate.estimate->coefficients, rounds->iterate.size);
    }
    lockstep_write_votes(learner, out);
    link->told_produced = progress.produced;
    link->told_durable = progress.durable;
    link->told_votes = rounds->vote_count;
    if (kind == BODY_REQUEST) {
        link->pulled_need = wants_pull(learner, peer) ? progress.need + 1 : 0;
    }
}

static Progress read_progress(WireReader *reader) {
    Progress progress = {0};
    uint64_t *numbers[] = {&progress.round, &progress.oldest, &progress.produced, &progress.durable,
                           &progress.need,  &progress.rows,   &progress.first};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        *numbers[i] = wire_get_u64(reader);
        reader->failed |= *numbers[i] > MAX_ROUND;
    }
    progress.count = wire_get_u8(reader);
    progress.has_estimate = wire_get_u8(reader) != 0;
    reader->failed |= progress.oldest > progress.round || (progress.count && progress.has_estimate);
    return progress;
}

/* Reads on to the end, so that a bad frame is refused before any of it is taken. */
static bool check_rest(Learner *learner, const Progress *progress, WireReader reader,
                       Error *error) {
    Rounds *rounds = learner->learning;
    for (size_t i = 0; i < progress->count + progress->has_estimate; i++) {
        if (!iterate_read_values(&rounds->iterate, &reader, rounds->next, error)) {
            return false;
        }
    }
    lockstep_read_votes(learner, &reader, false);
    return wire_finished(&reader) ||
           error_set(error, ERROR_MALFORMED, "its frame is damaged or cut short");
}

static void take_messages(Learner *learner, Peer *peer, const Progress *progress,
                          WireReader *reader) {
    Rounds *rounds = learner->learning;
    RoundsLink *link = peer->link;
    for (size_t i = 0; i < progress->count + progress->has_estimate; i++) {
        wire_get_doubles(reader, rounds->next, rounds->iterate.size);
        if (peer->weight == 0 || rounds->iterate.has_diverged) {
            continue;
        }
        uint64_t need = own_need(learner, link);
        if (progress->has_estimate && need < progress->oldest) {
            learner_notice(learner, false,
                           "going on from round %" PRIu64 " with the estimate of %s",
                           progress->round, peer->report.id);
            lockstep_skip_to(learner, progress->round, rounds->next);
        } else if (progress->count && progress->first + i == need &&
                   need - learner->round < inbox_limit(rounds)) {
            buffer_append(&link->inbox, rounds->next, rounds->message_bytes);
        }
    }
}

BodyOutcome lockstep_read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes,
                               Error *error) {
    Rounds *rounds = learner->learning;
    RoundsLink *link = peer->link;
    WireReader reader = {.rest = bytes};
    Heading heading = lockstep_read_heading(&reader);
    Progress progress = read_progress(&reader);
    const Neighbour *neighbour = peer->neighbour;
    if (!check_rest(learner, &progress, reader, error) ||
        !lockstep_take_heading(learner, link, &heading, error)) {
        return BODY_REFUSED;
    }
    peer = channel_peer_at(&learner->channel, neighbour);
    if (topology_note_compare(&heading.in_force, lockstep_topology(learner)) != 0) {
        return BODY_TAKEN;
    }
    /* A request may have been overtaken by later frames, but within a session these only grow. */
    link->has_heard = true;
    link->produced = size_max(link->produced, progress.produced);
    link->durable = size_max(link->durable, progress.durable);
    link->need = progress.need;
    take_messages(learner, peer, &progress, &reader);
    iterate_count_rows(&rounds->iterate, learner, learner->round ? progress.rows : 0);
    const Topology *newest = mesh_topology(learner->mesh);
    lockstep_read_votes(learner, &reader,
                        heading.newest_version == newest->version &&
                            heading.newest_hash == newest->hash);
    bool is_fruitless = kind == BODY_REPLY && link->pulled_need == own_need(learner, link) + 1;
    return is_fruitless ? BODY_FRUITLESS : BODY_TAKEN;
}
