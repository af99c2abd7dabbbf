#include "daemon/learner/admm/admm.h"

#include <stdlib.h>

enum {
    LULL_MS = 2000,
    /* A backlog is captured this often, for the agent's own predictions. */
    BACKLOG_CAPTURE_MS = 4000,
    WRITE_BYTES_PER_SECOND = 2000,
    WRITE_BURST_BYTES = 32 << 20,
};

/* Rows that add this much to the shared weight are worth any snapshot. */
static const double URGENT_GROWTH = 0.25;

static Batches *batches_of(const Learner *learner) {
    return &((Admm *)learner->learning)->batches;
}

Capture *capture_retain(Capture *capture) {
    if (capture) {
        capture->references++;
    }
    return capture;
}

void capture_release(Capture *capture) {
    if (capture && --capture->references == 0) {
        summary_free(capture->sums);
        free(capture->anchor);
        free(capture);
    }
}

static void set(Capture **place, Capture *capture) {
    capture_retain(capture);
    capture_release(*place);
    *place = capture;
}

/* Takes the sums and the anchor of `value`. */
static void set_new(const Batches *batches, Capture **place, Capture value) {
    const Summary *sums = value.sums;
    Slice numbers = {(const char *)sums->means,
                     (size_t)(sums->bins - sums->means) * sizeof(double)};
    value.secret = batches->size > 1 ? wire_hash(numbers) | 1 : 0;
    value.references = 0;
    set(place, mem_copy(&value, 1, sizeof value));
}

void batches_init(Batches *batches, const Learner *learner) {
    accumulator_allow_rounding(learner->own_sums->accumulator, learner_settings(learner));
    *batches = (Batches){
        .size = learning_batch_rows(learner_settings(learner), learner->map),
        .writes = {WRITE_BYTES_PER_SECOND, WRITE_BURST_BYTES, WRITE_BURST_BYTES,
                   learner->core->now.monotonic_ms},
    };
}

void batches_free(Batches *batches) {
    capture_release(batches->latest);
    capture_release(batches->reserve);
    capture_release(batches->released);
    capture_release(batches->shared);
    capture_release(batches->at_cut);
    moments_release(batches->moments);
}

/* Of all the rows that are learned. No job may have the accumulator. */
static void set_latest(Learner *learner, Summary *sums) {
    Batches *batches = batches_of(learner);
    Accumulator *accumulator = learner->own_sums->accumulator;
    const OpenRows *open = accumulator_open_rows(accumulator);
    size_t size = sums->target_count * sums->width;
    set_new(
        batches, &batches->latest,
        (Capture){.sums = sums,
                  .rows = accumulator_rows(accumulator),
                  .log_rows = learner->rows_learned,
                  .sequence = learner->last_learned,
                  .anchor = open ? mem_copy(open_rows_anchor(open), size, sizeof(double)) : NULL});
}

/* Whether the records handed over end at a cut that only an earlier version has made. */
static bool is_at_cut(const Learner *learner) {
    const Batches *batches = batches_of(learner);
    return learner->last_delivered == batches->cut.sequence &&
           learner->last_learned < batches->cut.sequence;
}

bool batches_want_record(const Learner *learner) {
    return own_sums_want_record(learner) && !is_at_cut(learner);
}

static void on_learned(Learner *learner, Summary *captured) {
    Batches *batches = batches_of(learner);
    if (captured) {
        set_latest(learner, captured);
    }
    if (captured && learner->last_learned == batches->cut.sequence &&
        (batches->is_borrowed || !batches->shared)) {
        set(&batches->at_cut, batches->latest);
    }
}

void batches_follow(Learner *learner, const Learner *old, bool is_alike) {
    Batches *batches = batches_of(learner);
    const Batches *before = batches_of(old);
    if (batches->size == 1 || before->cut.sequence < learner->first_record) {
        return;
    }
    /* The log may have lost its start since, so rows are counted back from its end. */
    uint64_t later_rows = old->rows - u64_min(before->cut.log_rows, old->rows);
    batches->cut = (Cut){before->cut.sequence, learner->rows - u64_min(later_rows, learner->rows),
                         before->cut.size};
    bool has_cut = (batches->at_cut && batches->at_cut->sequence == batches->cut.sequence) ||
                   learner->last_learned < batches->cut.sequence;
    if (is_alike && has_cut && before->shared) {
        set(&batches->shared, before->released ? before->released : before->shared);
        batches->is_borrowed = true;
        batches->moments = moments_retain(before->moments);
    }
}

static uint64_t rows_of(const Capture *capture) {
    return capture ? capture->rows : 0;
}

static uint64_t learned_rows(const Learner *learner) {
    return learner->rows_learned - learner->own_sums->rows_withheld;
}

void batches_learn(Learner *learner) {
    Batches *batches = batches_of(learner);
    const OwnSums *sums = learner->own_sums;
    if (sums->is_learning) {
        return;
    }
    uint64_t now_ms = learner->core->now.monotonic_ms;
    uint64_t rows = learner->rows_learned + sums->queue.rows;
    bool is_behind = rows != (batches->latest ? batches->latest->log_rows : 0) ||
                     learned_rows(learner) != rows_of(batches->latest);
    bool is_asked = learner_is_awaited(learner) && rows >= learner->flush.rows &&
                    (!batches->latest || batches->latest->log_rows < learner->flush.rows);
    bool is_due = now_ms >= batches->capture_at_ms &&
                  (rows == learner->rows || now_ms - batches->captured_ms >= BACKLOG_CAPTURE_MS);
    bool captures =
        is_at_cut(learner) || (is_behind && (is_due || is_asked) && !admm_is_fitting_own(learner));
    batches->captured_ms = captures || !is_behind ? now_ms : batches->captured_ms;
    own_sums_learn(learner, (LearnPlan){captures, sums->queue.count, NULL, on_learned});
}

bool batches_are_alone(const Learner *learner) {
    return mesh_topology(learner->mesh)->count == 1 && learner->channel.peer_count == 0 &&
           !mesh_membership(learner->mesh).is_retired;
}

uint64_t batches_counted_rows(const Learner *learner, const Capture *capture) {
    return capture->rows +
           u64_min(capture->log_rows - capture->rows, learner->own_sums->rows_withheld);
}

uint64_t batches_home_rows(const Batches *batches, const Capture *capture) {
    return rows_of(capture) > rows_of(batches->shared) ? capture->rows - rows_of(batches->shared)
                                                       : 0;
}

bool batches_is_full(const Batches *batches, const Capture *capture) {
    const Cut *cut = &batches->cut;
    return batches_home_rows(batches, capture) >= batches->size &&
           ((batches->shared && batches->shared->sequence == cut->sequence) ||
            capture->log_rows == cut->log_rows ||
            capture->log_rows >= cut->log_rows + u64_min(cut->size, batches->size) ||
            batches->size == 1);
}

/* Rows beyond the cut are of no use to a new version until they are a batch of this one. */
uint64_t batches_stake(const Learner *learner) {
    const Batches *batches = batches_of(learner);
    if (batches_are_alone(learner) || learner_is_forgotten(learner)) {
        return 0;
    }
    uint64_t rows = learner->rows - learner->own_sums->rows_withheld;
    uint64_t shared = u64_max(rows_of(batches->shared),
                              u64_max(rows_of(batches->released), rows_of(batches->at_cut)));
    uint64_t stake = rows >= shared + batches->size ? rows : shared;
    return stake >= batches->size ? stake : 0;
}

static bool is_in_lull(const Learner *learner) {
    return learner->core->now.monotonic_ms - batches_of(learner)->row_ms >= LULL_MS;
}

static bool can_afford(const Learner *learner) {
    const Batches *batches = batches_of(learner);
    return !batches->shared ||
           allowance_balance(&batches->writes, learner->core->now.monotonic_ms) > 0 ||
           (double)batches_home_rows(batches, batches->latest) >=
               URGENT_GROWTH * summary_of_inputs(batches->shared->sums)->weight;
}

static bool is_streaming(const Learner *learner) {
    const Batches *batches = batches_of(learner);
    return !is_in_lull(learner) && batches->row_ms - batches->stream_ms >= LULL_MS;
}

bool batches_may_wait(const Learner *learner) {
    return batches_of(learner)->size > 1 && (is_streaming(learner) || !can_afford(learner));
}

/* The coordinator's own flush asks only for more gossip. */
static bool is_asked_for(const Learner *learner) {
    const Batches *batches = batches_of(learner);
    bool is_flushed = learner_is_awaited(learner) && learner->flush.id != FLUSH_FOR_GOSSIP;
    uint64_t asked = u64_max(is_flushed ? learner->flush.rows : 0, learner->rows_at_end);
    uint64_t shared = batches->shared ? batches->shared->log_rows : 0;
    return batches->latest->log_rows >= asked && (shared < asked || asked == learner->rows);
}

/* A snapshot holds the shared sums beside those of all rows. */
static bool spend_snapshot(Learner *learner) {
    Allowance *writes = &batches_of(learner)->writes;
    uint64_t now_ms = learner->core->now.monotonic_ms;
    size_t bytes = summary_encoded_bytes(learner->map, learner_settings(learner));
    bool has_room = allowance_balance(writes, now_ms) > 0;
    allowance_spend(writes, has_room ? 2 * (double)bytes : 0, now_ms);
    return has_room;
}

void batches_save(Learner *learner) {
    if (spend_snapshot(learner)) {
        core_draw_ticket(learner->core);
    }
}

static void release(Learner *learner, Capture *capture) {
    Batches *batches = batches_of(learner);
    set(&batches->released, capture);
    if (capture->sequence >= batches->cut.sequence) {
        batches->cut = (Cut){capture->sequence, capture->log_rows, batches->size};
    }
    set(&batches->reserve, NULL);
    if (batches->size > 1) {
        batches->ticket = core_draw_ticket(learner->core);
        spend_snapshot(learner);
    }
}

/* Rows that a release has added wait for a batch like any others. Rows that the owner has taken out
 * must not stay in the model for that long. Returns whether it has withdrawn the shared sums. */
static bool share_at_cut(Learner *learner) {
    Batches *batches = batches_of(learner);
    Capture *capture = batches->at_cut;
    uint64_t added = batches->is_borrowed ? batches_home_rows(batches, capture) : 0;
    bool keeps = added > 0 && added < batches->size;
    bool withdraws = !keeps && capture->rows < batches->size;
    if (keeps || withdraws) {
        batches->is_borrowed = false;
        set(&batches->shared, keeps ? batches->shared : NULL);
    } else {
        release(learner, capture);
    }
    set(&batches->at_cut, NULL);
    return withdraws;
}

static void choose(Learner *learner) {
    Batches *batches = batches_of(learner);
    Capture *latest = batches->latest;
    if (batches->is_borrowed || !batches_is_full(batches, latest)) {
        return;
    }
    bool is_whole = is_in_lull(learner) && latest->log_rows == learner->rows;
    if (batches->size == 1 || is_asked_for(learner) || (is_whole && can_afford(learner))) {
        release(learner, latest);
    } else if (batches->reserve &&
               learned_rows(learner) - batches->reserve->rows >= batches->size) {
        release(learner, batches->reserve);
    } else if (!batches->reserve && is_streaming(learner) && can_afford(learner)) {
        set(&batches->reserve, latest);
    }
}

/* Each blurred copy says a little more, so there are few. */
static void renew_moments(Learner *learner) {
    Batches *batches = batches_of(learner);
    const Capture *shared = batches->shared;
    InputMoments *moments = shared ? summary_moments(shared->sums, learner->map) : NULL;
    if (shared && !moments && !batches->moments && shared->sums->weight > 0) {
        /* The first format of snapshots had none for a model without linear terms. */
        moments = moments_standard(features_spec(learner->map), shared->rows, shared->sums->time_s);
    }
    if (!shared ||
        (moments && (!shared->secret || moments_have_turned(batches->moments, moments)))) {
        moments_release(batches->moments);
        batches->moments = moments && shared->secret ? moments_blur(moments, shared->secret)
                                                     : moments_retain(moments);
    }
    moments_release(moments);
}

bool batches_advance(Learner *learner) {
    Batches *batches = batches_of(learner);
    if (learner->rows != batches->rows_seen) {
        batches->stream_ms =
            is_in_lull(learner) ? learner->core->now.monotonic_ms : batches->stream_ms;
        batches->row_ms = learner->core->now.monotonic_ms;
        batches->rows_seen = learner->rows;
    }
    bool has_company = !batches_are_alone(learner) || admm_has_edges(learner);
    bool withdraws = false;
    if (learner_is_forgotten(learner)) {
        set(&batches->released, NULL);
        withdraws = batches->shared != NULL;
    } else if (!batches->released && has_company && !learner->is_dormant &&
               !learner->is_replaying) {
        if (batches->at_cut) {
            withdraws = share_at_cut(learner);
        } else if (!learner->has_successor) {
            choose(learner);
        }
    }
    if (!withdraws && (!batches->released || !core_is_durable(learner->core, batches->ticket))) {
        return false;
    }
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow the count of references
    set(&batches->shared, batches->released);
    set(&batches->released, NULL);
    batches->is_borrowed = false;
    renew_moments(learner);
    return true;
}

void batches_revise(Batches *batches, Summary *sums, double *anchor) {
    Capture revised = *batches->shared;
    sums->time_s = revised.sums->time_s;
    revised.sums = sums;
    revised.anchor = anchor;
    set_new(batches, &batches->shared, revised);
}

/* Sums of all the rows so far can be taken again, unless they are of classes. */
void batches_encode(const Learner *learner, Buffer *out) {
    const Batches *batches = batches_of(learner);
    const Capture *shared = batches->released ? batches->released : batches->shared;
    moments_encode(batches->moments, out);
    wire_put_u64(out, batches->cut.sequence);
    wire_put_u64(out, batches->cut.log_rows);
    wire_put_u64(out, batches->cut.size);
    wire_put_u8(out, batches->is_borrowed && learner->last_learned < batches->cut.sequence);
    wire_put_u8(out, shared != NULL);
    if (shared) {
        Buffer sums = {0};
        if (shared->rows != learned_rows(learner) || shared->sums->unweighted ||
            batches->is_borrowed) {
            summary_encode(shared->sums, &sums);
        }
        wire_put_u64(out, shared->rows);
        wire_put_u64(out, shared->log_rows);
        wire_put_u64(out, shared->sequence);
        wire_put_slice(out, buffer_slice(&sums));
        buffer_free(&sums);
    }
}

static void decode_shared(Learner *learner, WireReader *reader) {
    Batches *batches = batches_of(learner);
    Capture shared = {0};
    shared.rows = wire_get_u64(reader);
    shared.log_rows = wire_get_u64(reader);
    shared.sequence = wire_get_u64(reader);
    Slice bytes = wire_get_slice(reader);
    Error ignored;
    shared.sums = bytes.size
                      ? summary_decode(bytes, learner->map, learner_settings(learner), &ignored)
                      : accumulator_summary(learner->own_sums->accumulator);
    reader->failed |= !shared.sums || shared.rows > shared.log_rows;
    if (shared.sums) {
        set_new(batches, &batches->shared, shared);
    }
}

void batches_decode(Learner *learner, WireReader *reader) {
    Batches *batches = batches_of(learner);
    accumulator_allow_rounding(learner->own_sums->accumulator, learner_settings(learner));
    if (learner->rows_learned) {
        set_latest(learner, accumulator_summary(learner->own_sums->accumulator));
    }
    batches->rows_seen = learner->rows;
    batches->row_ms = batches->stream_ms = learner->core->now.monotonic_ms;
    if (!reader) {
        set(&batches->shared, batches->latest);
        batches->cut = (Cut){learner->last_learned, learner->rows_learned, batches->size};
    } else {
        batches->moments = moments_decode(reader, features_spec(learner->map));
        batches->cut.sequence = wire_get_u64(reader);
        batches->cut.log_rows = wire_get_u64(reader);
        batches->cut.size = wire_get_u64(reader);
        batches->is_borrowed = wire_get_u8(reader) != 0;
        if (wire_get_u8(reader)) {
            decode_shared(learner, reader);
        }
    }
    renew_moments(learner);
}
