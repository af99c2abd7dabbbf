/* Anti-entropy for summaries. Each side names the hash of its digest. Where they differ, digests
 * follow; then each asks for the versions that it lacks, of one neighbour at a time.
 *
 * Body: own hash, the hash of the receiver's digest last seen, a digest or nothing, and then
 * origins: in a request those wanted, in a reply those enclosed, each followed by its summary. */
#include "daemon/learner/exact/exact.h"

#include <string.h>

/* Summaries asked for at a time, unless one alone is larger. */
enum { FETCH_BYTES = 2 << 20 };
static const double MIN_CLOCK_SKEW_S = 10;

void exact_on_no_reply(void *state) {
    ExactLink *link = state;
    link->asked.count = 0;
}

void exact_clear_link(void *state) {
    ExactLink *link = state;
    origins_free(&link->offers);
    origins_free(&link->asked);
    origins_free(&link->wanted);
    *link = (ExactLink){0};
}

static uint64_t own_hash(Learner *learner) {
    Exact *exact = learner->learning;
    if (exact->digest.size == 0) {
        origins_encode(&exact->summaries.origins, &exact->digest);
        for (size_t i = 0; i < exact->summaries.origins.count; i++) {
            wire_put_u64(&exact->digest, exact->summaries.origins.items[i].checksum);
        }
        origins_encode(&learner->forgotten, &exact->digest);
        exact->digest_hash = wire_hash(buffer_slice(&exact->digest));
    }
    return exact->digest_hash;
}

static bool is_own(const Learner *learner, const Origin *origin) {
    return origin->incarnation == learner->incarnation && strcmp(origin->id, learner->id) == 0;
}

static bool is_lacking(Learner *learner, const Origin *origin) {
    return is_own(learner, origin)
               ? salvage_wants(learner, origin)
               : !origins_find(&learner->forgotten, origin) && exact_can_take(learner, origin);
}

static bool is_being_fetched(const Learner *learner, const Origin *origin) {
    for (size_t i = 0; i < learner->channel.peer_count; i++) {
        if (origins_find(&((const ExactLink *)learner->channel.peers[i].link)->asked, origin)) {
            return true;
        }
    }
    return false;
}

static void prune_offers(Learner *learner, Origins *offers) {
    size_t kept = 0;
    for (size_t i = 0; i < offers->count; i++) {
        if (is_lacking(learner, &offers->items[i])) {
            offers->items[kept++] = offers->items[i];
        }
    }
    offers->count = kept;
}

static bool lacks_digest(Learner *learner, const ExactLink *link) {
    return link->peer_hash != own_hash(learner) && link->peer_hash != link->known_hash;
}

bool exact_has_news(Learner *learner, Peer *peer) {
    ExactLink *link = peer->link;
    if (link->told_hash != own_hash(learner) || lacks_digest(learner, link)) {
        return true;
    }
    prune_offers(learner, &link->offers);
    for (size_t i = 0; i < link->offers.count; i++) {
        if (!is_being_fetched(learner, &link->offers.items[i])) {
            return true;
        }
    }
    return false;
}

static size_t summaries_in(const Learner *learner, size_t bytes) {
    return size_max(1, bytes / summary_encoded_bytes(learner->map, learner_settings(learner)));
}

/* A slow link brings them one at a time, so that each can travel on as soon as it has come. */
static void write_wants(Learner *learner, Peer *peer, Buffer *out) {
    ExactLink *link = peer->link;
    prune_offers(learner, &link->offers);
    size_t limit = summaries_in(learner, size_min(FETCH_BYTES, peer_piece_bytes(peer)));
    for (size_t i = 0; i < link->offers.count && link->asked.count < limit; i++) {
        const Origin *offer = &link->offers.items[(link->next_offer + i) % link->offers.count];
        if (!is_being_fetched(learner, offer)) {
            origins_put(&link->asked, offer);
        }
    }
    link->next_offer++;
    link->is_pulling = link->asked.count > 0 || lacks_digest(learner, link);
    origins_encode(&link->asked, out);
}

/* Leaves in link->wanted the versions to enclose. The cap serves them before any digest. */
static void choose_summaries(Learner *learner, Peer *peer) {
    const SummarySet *summaries = &((const Exact *)learner->learning)->summaries;
    ExactLink *link = peer->link;
    Origins *wanted = &link->wanted;
    size_t limit = summaries_in(learner, FETCH_BYTES);
    size_t kept = 0;
    for (size_t i = 0; i < wanted->count && kept < limit; i++) {
        const Origin *held = origins_find(&summaries->origins, &wanted->items[i]);
        if (!held ||
            (is_own(learner, held) && !salvage_lets_send(learner, held, link->known_hash))) {
            continue;
        }
        const Blob *summary = summaries->items[held - summaries->origins.items].summary;
        if (summary && !peer_may_send(peer, summary->size)) {
            break;
        }
        wanted->items[kept++] = *held;
    }
    wanted->count = kept;
}

static void write_summaries(const Learner *learner, ExactLink *link, Buffer *out) {
    const SummarySet *summaries = &((const Exact *)learner->learning)->summaries;
    origins_encode(&link->wanted, out);
    for (size_t i = 0; i < link->wanted.count; i++) {
        size_t index = origins_position(&summaries->origins, &link->wanted.items[i]);
        wire_put_slice(out, blob_slice(summaries->items[index].summary));
    }
    origins_free(&link->wanted);
}

void exact_write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out) {
    const Exact *exact = learner->learning;
    ExactLink *link = peer->link;
    uint64_t hash = own_hash(learner);
    if (kind == BODY_REPLY) {
        choose_summaries(learner, peer);
    }
    bool is_news = hash != link->peer_hash && hash != link->peer_knows;
    bool sends_digest = is_news && (kind == BODY_REPLY || hash != link->told_hash) &&
                        peer_may_send(peer, exact->digest.size);
    link->told_hash = hash;
    wire_put_u64(out, hash);
    wire_put_u64(out, link->known_hash);
    wire_put_slice(out, sends_digest ? buffer_slice(&exact->digest) : (Slice){"", 0});
    if (kind == BODY_REPLY) {
        write_summaries(learner, link, out);
    } else {
        write_wants(learner, peer, out);
    }
}

bool exact_check_summary(const Learner *learner, const Origin *origin, Slice bytes, double *time_s,
                         Error *error) {
    *time_s = 0;
    if (origin->rows == 0 && bytes.size == 0) {
        return true;
    }
    Summary *summary = summary_decode(bytes, learner->map, learner_settings(learner), error);
    if (!summary) {
        return error_prefix(error, "the summary of %s", origin->id);
    }
    *time_s = summary_time(summary);
    summary_free(summary);
    return true;
}

/* Every other summary would decay to that time, and vanish. */
static bool check_time(const Learner *learner, const Origin *origin, double time_s, Error *error) {
    double half_life_s = learner_settings(learner)->half_life.seconds;
    double ahead_s = time_s - learner->core->now.wall_s;
    return half_life_s == 0 || ahead_s <= fmax(half_life_s, MIN_CLOCK_SKEW_S) ||
           error_set(error, ERROR_INVALID,
                     "the summary of %s has a time %.0f s in the future; check both clocks",
                     origin->id, ahead_s);
}

/* No agent could supply again what a retired agent has shared, or one that has since lost its disk.
 */
static bool may_orphan(const Learner *learner, const Origin *origin) {
    const Origins *held = &((const Exact *)learner->learning)->summaries.origins;
    return !topology_has(mesh_topology(learner->mesh), origin->id) ||
           (!origins_find(held, origin) && origins_have_id(held, origin->id));
}

/* A bad summary is left out, but does not hold up those of other origins. */
static bool take_summaries(Learner *learner, Origins *enclosed, WireReader reader, Error *error) {
    Exact *exact = learner->learning;
    bool are_good = true;
    for (size_t i = 0; i < enclosed->count; i++) {
        Origin *origin = &enclosed->items[i];
        Slice bytes = wire_get_slice(&reader);
        origin->checksum = wire_hash(bytes);
        double time_s;
        if (!exact_check_summary(learner, origin, bytes, &time_s, error) ||
            !check_time(learner, origin, time_s, error)) {
            are_good = false;
        } else if (is_own(learner, origin) && is_lacking(learner, origin)) {
            salvage_take(learner, bytes);
        } else if (is_lacking(learner, origin)) {
            if (may_orphan(learner, origin)) {
                core_draw_ticket(learner->core);
            }
            summary_set_put(&exact->summaries, origin, blob_new(bytes),
                            learner->core->now.monotonic_ms);
            exact_note_change(learner);
        }
    }
    return are_good;
}

static void note_echo(Learner *learner, const Origins *offers) {
    Exact *exact = learner->learning;
    Origin own = learner_origin(learner, 0);
    const Origin *theirs = origins_find(offers, &own);
    if (theirs && origin_compare_versions(theirs, &exact->echo) > 0) {
        exact->echo = *theirs;
    }
}

typedef struct {
    uint64_t hash;
    uint64_t known_hash;
    bool has_digest;
    Origins offers;
    Origins forgotten;
    Origins listed;
    WireReader summaries;
} Body;

static bool parse_body(Slice bytes, BodyKind kind, Body *body) {
    WireReader reader = {.rest = bytes};
    body->hash = wire_get_u64(&reader);
    body->known_hash = wire_get_u64(&reader);
    WireReader digest = {.rest = wire_get_slice(&reader)};
    body->has_digest = digest.rest.size > 0;
    if (body->has_digest) {
        reader.failed |= wire_hash(digest.rest) != body->hash;
        body->offers = origins_decode(&digest);
        for (size_t i = 0; i < body->offers.count; i++) {
            body->offers.items[i].checksum = wire_get_u64(&digest);
        }
        body->forgotten = origins_decode(&digest);
    }
    body->listed = origins_decode(&reader);
    body->summaries = reader;
    for (size_t i = 0; kind == BODY_REPLY && i < body->listed.count; i++) {
        wire_get_slice(&reader);
    }
    return wire_finished(&reader) && wire_finished(&digest);
}

static void swap_origins(Origins *a, Origins *b) {
    Origins held = *a;
    *a = *b;
    *b = held;
}

static BodyOutcome take_body(Learner *learner, ExactLink *link, BodyKind kind, Body *body,
                             Error *error) {
    link->peer_hash = body->hash;
    link->peer_knows = body->known_hash;
    if (body->has_digest) {
        for (size_t i = 0; i < body->forgotten.count; i++) {
            exact_forget_origin(learner, &body->forgotten.items[i]);
        }
        note_echo(learner, &body->offers);
        swap_origins(&link->offers, &body->offers);
        link->known_hash = body->hash;
    } else if (body->hash == own_hash(learner)) {
        note_echo(learner, &((const Exact *)learner->learning)->summaries.origins);
        link->offers.count = 0;
        link->known_hash = body->hash;
    }
    if (kind == BODY_REQUEST) {
        swap_origins(&link->wanted, &body->listed);
        return BODY_TAKEN;
    }
    link->asked.count = 0;
    if (!take_summaries(learner, &body->listed, body->summaries, error)) {
        return BODY_REFUSED;
    }
    bool is_fruitless = link->is_pulling && !body->has_digest && body->listed.count == 0 &&
                        body->hash != own_hash(learner);
    return is_fruitless ? BODY_FRUITLESS : BODY_TAKEN;
}

BodyOutcome exact_read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes,
                            Error *error) {
    Body body = {0};
    BodyOutcome outcome = BODY_REFUSED;
    if (parse_body(bytes, kind, &body)) {
        outcome = take_body(learner, peer->link, kind, &body, error);
    } else {
        error_format(error, ERROR_MALFORMED, "its frame is damaged or cut short");
    }
    origins_free(&body.offers);
    origins_free(&body.forgotten);
    origins_free(&body.listed);
    return outcome;
}
