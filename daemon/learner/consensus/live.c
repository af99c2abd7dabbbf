/* Live consensus: rows are learned as they come, and each exchange moves both ends of a link
 * towards each other,
 *     theta_i += P_ij (theta_j - theta_i).
 * Every move is convex, so no delay or loss can make it unstable, and the weight of a silent
 * neighbour stays with the agent itself.
 *
 * Body: a Content; then, with an estimate, the rows behind it and its coefficients. */
#include "daemon/learner/consensus/iterate.h"

#include <stdlib.h>
#include <string.h>

/* Estimates this close, relative to their size, need no more mixing. */
static const double AGREEMENT = 1e-9;
/* A pair with a larger weight would overshoot each other. */
static const double MAX_WEIGHT = 0.5;

/* After a record of many rows more are likely to follow, so a short batch waits for them. The
 * estimate then does not depend on how a replay was cut into records. */
enum { BULK_ROWS = 64, BULK_PAUSE_MS = 250 };

typedef enum { CONTENT_NONE, CONTENT_IGNORANCE, CONTENT_ESTIMATE } Content;

typedef struct {
    Iterate iterate;
    uint64_t changes; /* to the estimate, counted from 1 */
    uint64_t bulk_until_ms;
    double *theirs; /* scratch */
    double *before; /* the estimate before the request being answered moved it */
} Live;

typedef struct {
    uint64_t settled_changes; /* live->changes when the two last agreed */
    uint64_t mixed_ms;
    uint64_t mixed_rows; /* the rows learned by then */
    bool expects_answer; /* our request under way asks to mix */
    Content owed;        /* to the request being answered */
} LiveLink;

static void create(Learner *learner) {
    Live *live = mem_alloc(1, sizeof *live);
    iterate_init(&live->iterate, learner);
    live->changes = 1;
    live->theirs = mem_alloc(live->iterate.size, sizeof(double));
    live->before = mem_alloc(live->iterate.size, sizeof(double));
    learner->learning = live;
}

static void destroy(Learner *learner) {
    Live *live = learner->learning;
    iterate_free(&live->iterate);
    free(live->theirs);
    free(live->before);
    free(live);
}

static void take_record(Learner *learner, ParsedRecord *record) {
    if (record->rows.count >= BULK_ROWS) {
        ((Live *)learner->learning)->bulk_until_ms =
            learner->core->now.monotonic_ms + BULK_PAUSE_MS;
    }
    iterate_take_record(learner, record);
}

/* Whole batches, or the last few rows that the agent has. */
static bool peek_rows(Live *live, const Learner *learner, Batch *rows) {
    size_t batch = learner_settings(learner)->batch;
    *rows = pipeline_peek(&live->iterate.pipeline, learner);
    if (rows->rows >= batch) {
        rows->rows -= rows->rows % batch;
        return true;
    }
    uint64_t left = learner->rows - learner->rows_learned;
    return rows->rows > 0 &&
           (left >= batch || learner->core->now.monotonic_ms >= live->bulk_until_ms) &&
           pipeline_peek_batch(&live->iterate.pipeline, learner, size_min(left, batch), rows);
}

static void advance(Learner *learner) {
    Live *live = learner->learning;
    Iterate *iterate = &live->iterate;
    double *theta = iterate->estimate->coefficients;
    size_t batch = learner_settings(learner)->batch;
    while (!iterate->has_diverged) {
        Batch rows;
        if (!peek_rows(live, learner, &rows)) {
            pipeline_advance(&iterate->pipeline, learner);
            return;
        }
        iterate_learn(iterate, learner, rows, theta);
        if (iterate_guard(iterate, learner, theta)) {
            pipeline_consume(&iterate->pipeline, learner, rows.rows);
            iterate_count_rows(iterate, learner, 0);
            learner->round += (rows.rows + batch - 1) / batch;
            live->changes++;
        }
    }
}

static void clear_link(void *link) {
    memset(link, 0, sizeof(LiveLink));
}

static Content own_content(const Live *live) {
    return live->iterate.estimate->rows ? CONTENT_ESTIMATE : CONTENT_IGNORANCE;
}

/* New rows are mixed in as fast as the neighbour answers; disagreement, once a tick. */
static bool has_news(Learner *learner, Peer *peer) {
    const Live *live = learner->learning;
    const LiveLink *link = peer->link;
    uint64_t tick_ms = learner_settings(learner)->tick_ms;
    return link->settled_changes != live->changes && !live->iterate.has_diverged &&
           (link->mixed_rows != learner->rows_learned ||
            learner->core->now.monotonic_ms - link->mixed_ms >= tick_ms - tick_ms / 4);
}

static void write_body(Learner *learner, Peer *peer, BodyKind kind, Buffer *out) {
    const Live *live = learner->learning;
    LiveLink *link = peer->link;
    size_t size = live->iterate.size;
    Content content = link->owed;
    if (kind == BODY_REQUEST) {
        bool mixes = link->settled_changes != live->changes && !live->iterate.has_diverged;
        content = mixes ? own_content(live) : CONTENT_NONE;
        link->expects_answer = mixes;
    }
    if (content != CONTENT_NONE) {
        link->mixed_ms = learner->core->now.monotonic_ms;
        link->mixed_rows = learner->rows_learned;
    }
    if (content == CONTENT_ESTIMATE && !peer_may_send(peer, size * sizeof(double))) {
        content = CONTENT_NONE;
    }
    wire_put_u8(out, (uint8_t)content);
    if (content == CONTENT_ESTIMATE) {
        wire_put_u64(out, live->iterate.estimate->rows);
        wire_put_doubles(
            out, kind == BODY_REPLY ? live->before : live->iterate.estimate->coefficients, size);
    }
}

/* Moves towards live->theirs. Returns false if the two already agree. */
static bool mix(Live *live, double weight) {
    double *theta = live->iterate.estimate->coefficients;
    double distance = 0;
    double norm = 0;
    for (size_t i = 0; i < live->iterate.size; i++) {
        distance += (live->theirs[i] - theta[i]) * (live->theirs[i] - theta[i]);
        norm += theta[i] * theta[i];
    }
    if (distance <= AGREEMENT * AGREEMENT * norm) {
        return false;
    }
    for (size_t i = 0; i < live->iterate.size; i++) {
        theta[i] += weight * (live->theirs[i] - theta[i]);
    }
    return true;
}

/* An agent that has learned nothing adopts its neighbour's estimate, and does not pull at it. */
static void take_estimate(Learner *learner, Peer *peer, uint64_t rows) {
    Live *live = learner->learning;
    bool is_ignorant = own_content(live) == CONTENT_IGNORANCE;
    if (mix(live, is_ignorant ? 1 : fmin(peer->weight, MAX_WEIGHT)) || is_ignorant) {
        live->changes++;
        iterate_count_rows(&live->iterate, learner, rows);
        iterate_guard(&live->iterate, learner, live->iterate.estimate->coefficients);
        core_note_change(learner->core);
    } else {
        ((LiveLink *)peer->link)->settled_changes = live->changes;
    }
}

static BodyOutcome read_body(Learner *learner, Peer *peer, BodyKind kind, Slice bytes,
                             Error *error) {
    Live *live = learner->learning;
    LiveLink *link = peer->link;
    WireReader reader = {.rest = bytes};
    unsigned content = wire_get_u8(&reader);
    uint64_t rows = content == CONTENT_ESTIMATE ? wire_get_u64(&reader) : 0;
    if (content == CONTENT_ESTIMATE &&
        !iterate_read_values(&live->iterate, &reader, live->theirs, error)) {
        return BODY_REFUSED;
    }
    if (!wire_finished(&reader) || content > CONTENT_ESTIMATE) {
        error_format(error, ERROR_MALFORMED, "its frame is damaged or cut short");
        return BODY_REFUSED;
    }
    bool mixes = content != CONTENT_NONE && !live->iterate.has_diverged;
    if (kind == BODY_REQUEST) {
        link->owed = mixes ? own_content(live) : CONTENT_NONE;
        memcpy(live->before, live->iterate.estimate->coefficients,
               live->iterate.size * sizeof(double));
    }
    if (mixes && content == CONTENT_ESTIMATE) {
        take_estimate(learner, peer, rows);
    } else if (mixes && own_content(live) == CONTENT_IGNORANCE) {
        link->settled_changes = live->changes;
    }
    return kind == BODY_REPLY && link->expects_answer && content == CONTENT_NONE ? BODY_FRUITLESS
                                                                                 : BODY_TAKEN;
}

static void encode(const Learner *learner, Buffer *out) {
    iterate_encode(learner->learning, out);
}

static void decode(Learner *learner, WireReader *reader) {
    iterate_decode(learner->learning, learner, reader);
}

static void report(const Learner *learner, AgentReport *report) {
    iterate_report(learner->learning, report);
}

static bool covers_members(const Learner *learner) {
    return learner->last_learned >= learner->take_over_sequence ||
           learner->rows == learner->rows_learned;
}

static bool has_diverged(const Learner *learner) {
    return ((const Live *)learner->learning)->iterate.has_diverged;
}

const MethodOps LIVE_METHOD = {
    .link_size = sizeof(LiveLink),
    .message_bytes = iterate_message_bytes,
    .create = create,
    .destroy = destroy,
    .wants_record = iterate_wants_record,
    .take_record = take_record,
    .advance = advance,
    .clear_link = clear_link,
    .has_news = has_news,
    .write_body = write_body,
    .read_body = read_body,
    .encode = encode,
    .decode = decode,
    .estimate = iterate_estimate,
    .report = report,
    .covers_members = covers_members,
    .is_held_up = has_diverged,
};
