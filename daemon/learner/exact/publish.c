/* When an agent's own sums are captured as a summary, and when that is published. */
#include "daemon/learner/exact/exact.h"

#include "proto/fit/loss.h"
#include "proto/fit/publish_rule.h"

#include <inttypes.h>

enum {
    /* Every version reaches every agent. Origins that are changing share this rate of arrival. */
    PUBLISH_BYTES_PER_MS = 8 << 10,
    CHANGING_FOR_MS = 10000,
    MAX_PUBLISH_INTERVAL_MS = 10000,
};

static void on_learned(Learner *learner, Summary *captured) {
    Exact *exact = learner->learning;
    revisions_note_learned(learner);
    exact->shareable_rows = exact->planned_rows;
    if (captured) {
        Buffer bytes = {0};
        summary_encode(captured, &bytes);
        summary_free(captured);
        blob_release(exact->captured);
        exact->captured = blob_new(buffer_slice(&bytes));
        exact->captured_rows = exact->shareable_rows;
        buffer_free(&bytes);
    }
    if (learner->own_sums->is_revised && exact->shareable_rows == learner->rows_learned) {
        blob_release(exact->captured);
        exact->captured = NULL;
        exact->captured_rows = exact->captured_sequence = 0;
    }
    if (exact->captured_rows == exact->shareable_rows) {
        exact->captured_sequence = learner->last_learned;
    }
}

/* Under a half-life a summary stops growing, at this many half-lives' worth of rows. */
static const double MEAN_LIFE = 1 / M_LN2;

/* About one row in several hundred gets this far by chance. */
static const double MIN_SURPRISE = 10;
/* Early publications that go unused are saved up for no longer than either of these. */
static const double MAX_SAVED_S = 8 * 3600;
static const double MAX_SAVED_AGES = 1.5;

void exact_init_publisher(Learner *learner) {
    Exact *exact = learner->learning;
    const Learning *settings = learner_settings(learner);
    PublishRule rule = publish_rule(settings, summary_encoded_bytes(learner->map, settings),
                                    mesh_topology(learner->mesh)->count);
    double per_day = rule.early_per_day;
    double saved_s = fmin(MAX_SAVED_S, MAX_SAVED_AGES * rule.max_age_s);
    double burst = per_day > 0 ? fmax(1, per_day * saved_s / 86400) : 0;
    exact->max_age_s = rule.max_age_s;
    exact->early = (Allowance){per_day / 86400, burst, burst, learner->core->now.monotonic_ms};
}

/* Errors come in runs, and the first rows of a run help every agent with the rest. The fewer early
 * publications are left, the greater the surprise that one takes. */
static bool is_surprised(const Learner *learner) {
    const Allowance *early = &((const Exact *)learner->learning)->early;
    double left = allowance_balance(early, learner->core->now.monotonic_ms);
    return left >= 1 && learner->error.surprise >= MIN_SURPRISE * early->max / left;
}

/* Whether a version of so many rows answers a wait or the end of the stream, as far as any can. */
static bool is_asked_for(const Learner *learner, const Origin *held, uint64_t rows) {
    uint64_t asked =
        learner->flush.rows > learner->rows_at_end ? learner->flush.rows : learner->rows_at_end;
    return held->rows < asked && (rows >= asked || learner->rows_learned >= asked);
}

/* What a version of so many rows would add, unless growth, age or a wait calls for it. */
static uint64_t rows_not_due(const Learner *learner, uint64_t rows) {
    const Exact *exact = learner->learning;
    const Learning *settings = learner_settings(learner);
    Origin own = learner_origin(learner, rows);
    const Origin *held = origins_find(&exact->summaries.origins, &own);
    /* After a start, the fleet may hold a later version than the snapshot did. */
    if (!held || !exact->published_ms || held->generation != own.generation || held->rows > rows ||
        is_asked_for(learner, held, rows) || origin_compare_versions(&exact->echo, held) > 0) {
        return 0;
    }
    double weight = (double)held->rows;
    double max_age_s = exact->max_age_s;
    if (settings->half_life.rows > 0) {
        weight = fmin(weight, MEAN_LIFE * settings->half_life.rows);
    } else if (settings->half_life.seconds > 0) {
        max_age_s =
            fmin(max_age_s, settings->publish.growth * MEAN_LIFE * settings->half_life.seconds);
    }
    uint64_t gained = own.rows - held->rows;
    bool is_due =
        (double)gained >= settings->publish.growth * weight ||
        (double)(learner->core->now.monotonic_ms - exact->published_ms) >= 1000 * max_age_s;
    return is_due ? 0 : gained;
}

uint64_t exact_deferred_rows(const Learner *learner) {
    return is_surprised(learner) ? 0 : rows_not_due(learner, learner->rows);
}

static bool may_publish(const Learner *learner, uint64_t rows) {
    const Exact *exact = learner->learning;
    if (learner->is_dormant || learner_is_forgotten(learner) ||
        !core_is_durable(learner->core, learner->identity_ticket) ||
        (rows_not_due(learner, rows) > 0 && !is_surprised(learner))) {
        return false;
    }
    uint64_t now_ms = learner->core->now.monotonic_ms;
    uint64_t changing_bytes = 0;
    for (size_t i = 0; i < exact->summaries.origins.count; i++) {
        const HeldSummary *holding = &exact->summaries.items[i];
        if (holding->changed_ms && now_ms - holding->changed_ms < CHANGING_FOR_MS) {
            changing_bytes += blob_slice(holding->summary).size;
        }
    }
    return now_ms - exact->published_ms >=
           size_min(changing_bytes / PUBLISH_BYTES_PER_MS, MAX_PUBLISH_INTERVAL_MS);
}

/* A successor's first version replaces a summary of all its rows, so it waits for all of them. */
static void publish(Learner *learner) {
    Exact *exact = learner->learning;
    Origin own = learner_origin(learner, exact->captured_rows);
    bool is_complete = exact->captured_sequence >= learner->take_over_sequence ||
                       (learner->last_learned >= learner->take_over_sequence &&
                        exact->captured_rows == exact->shareable_rows);
    if (is_complete && summary_set_lack(&exact->summaries, &own) &&
        may_publish(learner, own.rows) && exact_can_take(learner, &own)) {
        allowance_spend(&exact->early, rows_not_due(learner, own.rows) > 0,
                        learner->core->now.monotonic_ms);
        learner->error.surprise = 0;
        summary_set_put(&exact->summaries, &own, blob_retain(exact->captured),
                        learner->core->now.monotonic_ms);
        exact->published_ms = exact->captured ? learner->core->now.monotonic_ms : 0;
        exact_note_change(learner);
    }
}

/* The fleet can hold more of this origin than its own log does, or as much but with other contents,
 * only if the state folder was put back from a copy. Where nothing can be salvaged, as when the
 * copy is from before a rebuild, a new generation replaces what it holds.
 * For classes any replay gives the same rows other sums, so that alone is no cause for alarm. */
static void check_echo(Learner *learner) {
    const Exact *exact = learner->learning;
    Origin own = learner_origin(learner, learner->rows);
    const Origin *held = origins_find(&exact->summaries.origins, &own);
    bool is_published = held && origin_compare_versions(held, &own) >= 0;
    own.checksum = is_published ? held->checksum : UINT64_MAX;
    if (origin_compare_versions(&exact->echo, &own) <= 0 || salvage_is_pending(learner)) {
        return;
    }
    if (loss_of(&learner->recipe->model)->is_quadratic ||
        exact->echo.generation != own.generation || exact->echo.rows != own.rows) {
        learner_notice(learner, true,
                       "the fleet holds another summary of this agent (%" PRIu64 " rows) than its "
                       "state does (%" PRIu64
                       "), as after restoring a backup; the state's replaces it",
                       exact->echo.rows, own.rows);
    }
    learner->generation = exact->echo.generation + 1;
    learner->identity_ticket = core_draw_ticket(learner->core);
}

/* Shareable points follow from the log alone, so a restart cannot publish two versions that lie
 * closer together than learning.min_new_rows. Such a point is captured as it passes; without a
 * minimum every record ends at one, and the capture can wait until it is wanted. */
static LearnPlan plan_capture(Learner *learner) {
    Exact *exact = learner->learning;
    const RecordQueue *queue = &learner->own_sums->queue;
    uint64_t minimum = learner_settings(learner)->min_new_rows;
    uint64_t rows = learner->rows_learned;
    LearnPlan plan = {.on_learned = on_learned};
    exact->planned_rows = exact->shareable_rows;
    for (size_t i = 0; i <= queue->count; i++) {
        if (rows - exact->planned_rows >= minimum || rows == exact->planned_rows) {
            exact->planned_rows = rows;
            plan.capture_after = i;
            plan.captures = rows > exact->captured_rows;
        }
        rows += i < queue->count ? queue->records[i].rows.count : 0;
    }
    plan.captures = plan.captures && (minimum > 1 || may_publish(learner, exact->planned_rows));
    return plan;
}

void exact_learn(Learner *learner) {
    publish(learner);
    check_echo(learner);
    if (!learner->own_sums->is_learning) {
        LearnPlan plan = plan_capture(learner);
        revisions_plan(learner, &plan);
        own_sums_learn(learner, plan);
    }
}
