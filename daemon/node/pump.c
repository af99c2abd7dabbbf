/* Carrying out what the agent asks of its host. */
#include "daemon/io/log.h"
#include "daemon/node/ingest/ingest.h"
#include "daemon/node/ingest/mqtt.h"
#include "daemon/node/routes/commands.h"
#include "daemon/node/routes/relay.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_OVERDRAFT_BYTES = 512 << 20 };

typedef struct {
    Node *node;
    Job *job;
} Task;

static void run_job(void *context) {
    const Task *task = context;
    agent_job_run(task->job, &task->node->give_way);
}

static void finish_job(void *context) {
    Task *task = context;
    Node *node = task->node;
    agent_job_done(node->agent, task->job, clock_now());
    free(task);
    node->running_jobs--;
    node_pump(node);
}

static void use_links(Node *node, Effect *effect) {
    if (effect->kind == EFFECT_SEND) {
        links_send(node->links, &effect->peer, buffer_slice(&effect->bytes));
    } else if (effect->kind == EFFECT_LEND) {
        links_lend(node->links, &effect->peer);
    } else {
        links_unlink(node->links, effect->peer.id);
    }
    buffer_free(&effect->bytes);
}

void node_drop_unsent(Node *node) {
    for (size_t i = 0; i < node->unsent_count; i++) {
        buffer_free(&node->unsent[i].bytes);
    }
    free(node->unsent);
    node->unsent = NULL;
    node->unsent_count = 0;
}

static void carry_out(Node *node, Effect *effect) {
    switch (effect->kind) {
    case EFFECT_SEND:
    case EFFECT_UNLINK:
    case EFFECT_LEND:
        if (node->links) {
            use_links(node, effect);
        } else {
            node->unsent = mem_resize(node->unsent, node->unsent_count + 1, sizeof *effect);
            node->unsent[node->unsent_count++] = *effect;
        }
        break;
    case EFFECT_JOB:
        node->running_jobs++;
        loop_work(node->loop, run_job, finish_job,
                  mem_copy(&(Task){node, effect->job}, 1, sizeof(Task)));
        break;
    case EFFECT_SAVE:
        store_save(&node->store, effect);
        break;
    case EFFECT_NOTICE:
        log_write(effect->is_warning ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%s",
                  buffer_slice(&effect->bytes).data);
        buffer_free(&effect->bytes);
        break;
    }
}

bool node_has_room(const Node *node, Error *error) {
    uint64_t limit = node->store.storage.max_log_bytes;
    uint64_t used = store_uncovered_bytes(&node->store);
    return used < limit ||
           (used - limit < MAX_OVERDRAFT_BYTES && agent_is_saved(node->agent) &&
            agent_lacks_rows(node->agent)) ||
           error_set(error, ERROR_UNAVAILABLE,
                     "the log is full: rows that wait to be learned and saved have reached "
                     "storage.max_log_bytes (%" PRIu64 ")",
                     limit);
}

/* Asks for a save when only that keeps senders waiting. */
static void make_room(Node *node) {
    Error full;
    if (node->running_jobs == 0 && !node->store.is_saving &&
        committer_is_idle(node->store.committer) && agent_is_saved(node->agent) &&
        agent_is_caught_up(node->agent) && !node_has_room(node, &full)) {
        agent_request_save(node->agent);
    }
}

void node_pump(Node *node) {
    if (node->links) {
        for (size_t i = 0; i < node->unsent_count; i++) {
            use_links(node, &node->unsent[i]);
        }
        node->unsent_count = 0;
    }
    make_room(node);
    for (Effect effect; agent_next_effect(node->agent, &effect);) {
        carry_out(node, &effect);
    }
    if (node->ingest) {
        commands_poll(node->commands);
        relay_poll(node->relay);
        ingest_poll(node->ingest);
        node_mqtt_poll(node->mqtt);
    }
}
