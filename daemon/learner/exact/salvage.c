#include "daemon/learner/exact/exact.h"

#include <inttypes.h>

/* The peer that holds the fuller summary may be gone for good. */
enum { MAX_WAIT_MS = 600000 };

void salvage_free(Salvage *salvage) {
    summary_free(salvage->start_sums);
    blob_release(salvage->fuller);
    *salvage = (Salvage){0};
}

bool salvage_is_pending(const Learner *learner) {
    const Exact *exact = learner->learning;
    const Salvage *salvage = &exact->salvage;
    return salvage->is_watching && exact->echo.generation == salvage->start.generation &&
           exact->echo.rows > salvage->start.rows && !learner_is_forgotten(learner);
}

bool salvage_allows_record(const Learner *learner) {
    const Salvage *salvage = &((const Exact *)learner->learning)->salvage;
    return !salvage->is_watching || salvage->start_sums ||
           learner->last_delivered < salvage->start_sequence;
}

bool salvage_wants(const Learner *learner, const Origin *version) {
    const Exact *exact = learner->learning;
    return salvage_is_pending(learner) && !exact->salvage.fuller &&
           origin_compare_versions(version, &exact->echo) >= 0;
}

void salvage_take(Learner *learner, Slice summary) {
    ((Exact *)learner->learning)->salvage.fuller = blob_new(summary);
}

bool salvage_lets_send(Learner *learner, const Origin *version, bool knows_peer) {
    Salvage *salvage = &((Exact *)learner->learning)->salvage;
    if (version->generation <= salvage->start.generation && version->rows <= salvage->start.rows) {
        return true;
    }
    if (knows_peer && !salvage_is_pending(learner)) {
        salvage_free(salvage);
    }
    return !salvage->is_watching;
}

/* NULL if they cannot be told apart from the others, or are too few to be shared. Under a half-life
 * in rows they would never fade. */
static Blob *sum_lost_rows(const Learner *learner, const Salvage *salvage, uint64_t *rows) {
    const Learning *settings = learner_settings(learner);
    Error ignored;
    Summary *lost = summary_decode(blob_slice(salvage->fuller), learner->map, settings, &ignored);
    Buffer bytes = {0};
    if (lost && settings->half_life.rows == 0 && summary_remove(lost, salvage->start_sums) &&
        summary_rows(lost) >= settings->min_new_rows) {
        *rows = summary_rows(lost);
        summary_encode(lost, &bytes);
    }
    Blob *blob = blob_new(buffer_slice(&bytes));
    buffer_free(&bytes);
    summary_free(lost);
    return blob;
}

static void finish(Learner *learner) {
    Exact *exact = learner->learning;
    Salvage *salvage = &exact->salvage;
    /* The same origin again, should a crash make the agent do this twice. */
    Origin lost = learner_origin(learner, exact->echo.rows - salvage->start.rows);
    uint64_t seed[] = {learner->incarnation, salvage->start.generation};
    lost.incarnation = wire_hash((Slice){(const char *)seed, sizeof seed});
    lost.generation = 0;
    Blob *summary = salvage->start_sums ? sum_lost_rows(learner, salvage, &lost.rows) : NULL;
    learner_notice(learner, true,
                   "the fleet holds %" PRIu64 " rows of this agent that its state lacks, as after "
                   "restoring a backup or losing the end of the log; %s",
                   lost.rows,
                   summary ? "they stay in the model, so do not send them again"
                           : "they leave the model, so send them again");
    if (summary && !origins_find(&learner->forgotten, &lost) && exact_can_take(learner, &lost)) {
        summary_set_put(&exact->summaries, &lost, blob_retain(summary),
                        learner->core->now.monotonic_ms);
        exact_note_change(learner);
    }
    blob_release(summary);
    salvage_free(salvage);
    learner->generation++;
    learner->identity_ticket = core_draw_ticket(learner->core);
}

void salvage_advance(Learner *learner) {
    Salvage *salvage = &((Exact *)learner->learning)->salvage;
    if (learner->is_replaying) {
        salvage->is_watching = true;
        salvage->start = learner_origin(learner, learner->rows);
        salvage->start_sequence = learner->last_committed;
        return;
    }
    if (salvage->is_watching && !salvage->start_sums && !learner->own_sums->is_learning &&
        learner->last_learned == salvage->start_sequence) {
        salvage->start_sums = accumulator_summary(learner->own_sums->accumulator);
        summary_count_withheld(salvage->start_sums, learner->own_sums->rows_withheld);
        salvage->start.generation = learner->generation;
    }
    if (!salvage_is_pending(learner)) {
        return;
    }
    salvage->noticed_ms =
        salvage->noticed_ms ? salvage->noticed_ms : learner->core->now.monotonic_ms;
    if (salvage->fuller ? salvage->start_sums != NULL
                        : learner->core->now.monotonic_ms - salvage->noticed_ms > MAX_WAIT_MS) {
        finish(learner);
    }
}
