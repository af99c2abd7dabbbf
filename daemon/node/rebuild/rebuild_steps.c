/* How a rebuild or a reset goes on, from its first batch to the switch. */
#include "daemon/node/rebuild/rebuild_private.h"

#include "daemon/io/log.h"
#include "daemon/node/rebuild/previous_model.h"

#include <inttypes.h>

enum {
    FINAL_BYTES = 2 << 20,     /* new rows wait once no more than this is left to replay */
    MAX_AHEAD_BYTES = 8 << 20, /* of the successor's log over its learning */
};

static void end_reset(Rebuild *rebuild, const Error *failure) {
    if (rebuild->on_reset && rebuild->reset_context) {
        rebuild->on_reset(rebuild->reset_context, failure);
        rebuild->reset_context = NULL;
    }
}

static void become_idle(Rebuild *rebuild) {
    rebuild->phase = REBUILD_IDLE;
    rebuild->successor = NULL;
    rebuild->on_reset = NULL;
    replay_free(&rebuild->replay);
    ingest_refuse(rebuild->node->ingest, NULL);
    ingest_pause(rebuild->node->ingest, false);
}

static void abandon(Rebuild *rebuild) {
    Node *node = rebuild->node;
    log_error("the %s failed, and the state is as before: %s",
              rebuild->on_reset ? "reset" : "rebuild", rebuild->failure.message);
    generation_retire(rebuild->successor, true);
    record_log_hold(node->generation->log, false);
    cJSON_Delete(node->manifest.rebuild);
    node->manifest.rebuild = NULL;
    Error error;
    if (rebuild->on_reset) {
        end_reset(rebuild, &rebuild->failure);
        rebuild->failure = (Error){0};
    } else if (!manifest_write(node->options.state_folder, &node->manifest, &error)) {
        log_warning("the next start may try the rebuild again: %s", error.message);
    }
    become_idle(rebuild);
}

static void finish_batch(void *context, const Error *failure) {
    Rebuild *rebuild = context;
    rebuild->is_replaying = false;
    rebuild->reached = rebuild->replay.cursor;
    rebuild->rows_done = rebuild->replay.rows_done;
    if (failure) {
        rebuild->failure = *failure;
    }
    rebuild_poll(rebuild);
}

static void read_batch(void *context) {
    replay_next_batch(&((Rebuild *)context)->replay);
}

static void commit_batch(void *context) {
    Rebuild *rebuild = context;
    Replay *replay = &rebuild->replay;
    if (replay->failure.kind != ERROR_NONE) {
        finish_batch(rebuild, &replay->failure);
    } else if (replay->record_count == 0) {
        finish_batch(rebuild, NULL);
    } else {
        committer_add(rebuild->successor->committer, replay->records, replay->record_count,
                      finish_batch, rebuild);
    }
}

/* A misspelt column would otherwise trade all that was learned for nothing. */
static bool check_yield(Rebuild *rebuild) {
    const RowCounts *counts = &rebuild->replay.counts;
    if (rebuild->rows_done == 0 || counts->accepted || counts->left_out) {
        return true;
    }
    Buffer described = {0};
    row_counts_describe(counts, &described);
    error_format(&rebuild->failure, ERROR_INVALID, "no kept row is usable under the new model: %s",
                 buffer_slice(&described).data);
    buffer_free(&described);
    return false;
}

static void take_over(Rebuild *rebuild) {
    Generation *successor = rebuild->successor;
    if (rebuild->on_reset ||
        (check_yield(rebuild) &&
         rebuild_keeps_forgetting(rebuild, successor->setup, &rebuild->failure) &&
         previous_model_hand_over(rebuild->node->generation, successor, &rebuild->failure))) {
        rebuild->phase = REBUILD_SAVING;
        agent_take_over(successor->agent, rebuild->node->generation->agent, clock_now());
        agent_request_save(successor->agent);
        generation_pump(successor);
    }
}

static void relearn(Rebuild *rebuild) {
    Node *node = rebuild->node;
    const Fleet *fleet = rebuild->successor->setup->fleet;
    uint64_t end = record_log_stats(node->generation->log).end.position;
    uint64_t left = rebuild->on_reset ? 0 : end - rebuild->reached.position;
    /* New rows may come at half the pace of the replay, so that it ends under any feed. */
    bool is_outpaced = end - rebuild->end_at_start.position >
                       (rebuild->reached.position - rebuild->start.position) / 2 + FINAL_BYTES;
    ingest_pause(node->ingest, left <= FINAL_BYTES || is_outpaced || !fleet->storage.keep_bytes);
    /* Under lockstep nothing is learned before the neighbours take part. */
    bool is_ahead = !learning_is_lockstep(&fleet->recipe->learning) &&
                    generation_backlog_bytes(rebuild->successor) > MAX_AHEAD_BYTES;
    if (rebuild->is_replaying || is_ahead) {
        return;
    }
    if (left) {
        rebuild->is_replaying = true;
        loop_work(node->loop, read_batch, commit_batch, rebuild);
    } else if (ingest_is_idle(node->ingest)) {
        take_over(rebuild);
    }
}

static void put_in_force(Rebuild *rebuild) {
    Node *node = rebuild->node;
    Generation *old = node->generation;
    if (rebuild->on_reset) {
        log_info("reset: this agent starts afresh");
    } else {
        const RowCounts *counts = &rebuild->replay.counts;
        log_info("rebuilt: %" PRIu64 " rows accepted, %" PRIu64 " skipped (%" PRIu64
                 " of them left out), %" PRIu64 " rejected",
                 counts->accepted, counts->skipped, counts->left_out, counts->rejected);
        cJSON_Delete(rebuild->outcome);
        rebuild->outcome = rebuild_describe(&rebuild->replay);
    }
    /* Replies that are still on their way were meant for the old agent. */
    const Topology *topology = agent_topology(old->agent);
    for (size_t i = 0; i < topology->count; i++) {
        links_unlink(node->links, topology->members[i].id);
    }
    node->generation = rebuild->successor;
    generation_link(node->generation, node->links);
    ingest_switch(node->ingest, node->generation);
    generation_retire(old, true);
    rebuild->failure = (Error){0};
    end_reset(rebuild, NULL);
    become_idle(rebuild);
}

/* A write that fails may have switched the generations all the same. So there is no way back: the
 * write is repeated, and until it succeeds nothing is acknowledged. */
static void switch_generations(Rebuild *rebuild) {
    Node *node = rebuild->node;
    Manifest manifest = manifest_copy(&node->manifest);
    cJSON *settings = settings_of(rebuild->successor->setup->fleet->document);
    Buffer why = {0};
    if (recipe_conflict(node->generation->setup->fleet->recipe,
                        rebuild->successor->setup->fleet->recipe, &why)) {
        cJSON_Delete(manifest.replaced);
        manifest.replaced = cJSON_Duplicate(manifest.settings, true);
    }
    buffer_free(&why);
    cJSON_Delete(manifest.settings);
    cJSON_Delete(manifest.rebuild);
    manifest.settings = settings;
    manifest.rebuild = NULL;
    manifest.generation = rebuild->successor->number;

    Error error;
    if (manifest_write(node->options.state_folder, &manifest, &error)) {
        manifest_free(&node->manifest);
        node->manifest = manifest;
        put_in_force(rebuild);
        return;
    }
    manifest_free(&manifest);
    if (rebuild->phase != REBUILD_SWITCHING) {
        rebuild->phase = REBUILD_SWITCHING;
        error_format(&rebuild->failure, ERROR_UNAVAILABLE,
                     "the switch to the new state waits for the disk: %s", error.message);
        log_error("%s", rebuild->failure.message);
        ingest_refuse(node->ingest, &rebuild->failure);
        end_reset(rebuild, &rebuild->failure);
    }
}

static void note_successor_failure(Rebuild *rebuild) {
    const Generation *successor = rebuild->successor;
    if (successor->saves.error.kind != ERROR_NONE) {
        rebuild->failure = successor->saves.error;
    } else if (backlog_failure(successor->backlog)) {
        rebuild->failure = *backlog_failure(successor->backlog);
    }
}

void rebuild_poll(Rebuild *rebuild) {
    Node *node = rebuild->node;
    if (rebuild->is_stopped || rebuild->phase == REBUILD_SWITCHING) {
        return;
    }
    if (node->generation->previous_model && agent_covers_members(node->generation->agent)) {
        previous_model_drop(node->generation);
        log_info("the rebuilt model now serves predictions");
    }
    if (rebuild->phase == REBUILD_IDLE) {
        return;
    }
    note_successor_failure(rebuild);
    if (rebuild->failure.kind != ERROR_NONE) {
        if (!rebuild->is_replaying) {
            abandon(rebuild);
        }
    } else if (rebuild->phase == REBUILD_RELEARNING) {
        relearn(rebuild);
    } else if (agent_is_saved(rebuild->successor->agent)) {
        switch_generations(rebuild);
    }
}

void rebuild_tick(Rebuild *rebuild) {
    if (!rebuild->successor) {
        return;
    }
    agent_tick(rebuild->successor->agent, clock_now());
    generation_pump(rebuild->successor);
    if (rebuild->phase == REBUILD_SWITCHING) {
        switch_generations(rebuild);
    }
}
