#include "daemon/node/startup.h"

#include "daemon/io/log.h"
#include "daemon/node/routes/routes.h"
#include "daemon/node/store/manifest.h"
#include "proto/base/file.h"
#include "proto/base/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void on_settled(void *node) {
    node_pump(node);
}

static void on_saved(void *context, bool is_durable) {
    Node *node = context;
    agent_save_done(node->agent, is_durable, clock_now());
    node_pump(node);
}

static AgentHost prepare(Node *node, uint64_t generation) {
    const NodeOptions *options = &node->options;
    node->store = (Store){node->loop,
                          manifest_generation_folder(options->state_folder, generation),
                          options->fleet->storage,
                          node,
                          on_settled,
                          .on_saved = on_saved};
    return (AgentHost){options->fleet, options->id, &node->store.source, status_complete, node};
}

static bool create_state(Node *node, Error *error) {
    const char *folder = node->options.state_folder;
    Manifest manifest = {0};
    snprintf(manifest.id, sizeof manifest.id, "%s", node->options.id);
    AgentHost host = prepare(node, 1);
    if (!manifest_write(folder, &manifest, error) || !store_create(&node->store, error) ||
        !(node->agent = agent_new(&host, random_unique(), clock_now(), error))) {
        return false;
    }
    node_pump(node);
    loop_finish_work(node->loop);
    if (node->store.saves.error.kind != ERROR_NONE) {
        *error = node->store.saves.error;
        return false;
    }
    manifest.generation = 1;
    node->is_state_new = true;
    return manifest_write(folder, &manifest, error);
}

/* Always false. */
static bool advise_on_damage(const Node *node, Error *error) {
    bool is_damage = error->kind == ERROR_MALFORMED || error->kind == ERROR_NOT_FOUND;
    return is_damage && error_set(error, error->kind,
                                  "%s. Nothing was changed. Move %s away to start this agent "
                                  "afresh, or put a backup in its place",
                                  error->message, node->options.state_folder);
}

static void replay(void *agent, const LogRecord *record) {
    agent_replay(agent, record);
}

static bool restore_agent(Node *node, const Manifest *manifest, Error *error) {
    AgentHost host = prepare(node, manifest->generation);
    Buffer snapshot = {0};
    uint64_t covered = 0;
    if (store_read_snapshot(&node->store, &snapshot, &covered, error) &&
        !(node->agent =
              agent_restore(&host, buffer_slice(&snapshot), manifest->json, clock_now(), error))) {
        error_format_prefix(error, "%s/snapshot", node->store.folder);
    }
    buffer_free(&snapshot);
    return node->agent && store_open_log(&node->store, covered, agent_last_committed(node->agent),
                                         replay, node->agent, error);
}

/* Of each model whose state does not fit the fleet file. */
static bool rebuild_from_file(Node *node, Error *error) {
    const Fleet *fleet = node->options.fleet;
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        Rebuild rebuild = {.recipe = fleet->recipes[i]};
        if (!agent_conflicts_with(node->agent, rebuild.recipe)) {
            continue;
        }
        KeptRowCounts kept = node_count_kept_rows(node, rebuild.recipe->name);
        if (kept.lost && !node->options.accepts_loss) {
            return error_set(error, ERROR_CONFLICT,
                             "a rebuild would lose %" PRIu64 " of %" PRIu64
                             " rows, whose text is no longer kept; add --yes to go ahead",
                             kept.lost, kept.rows);
        }
        if (!agent_rebuild(node->agent, &rebuild, clock_now(), error)) {
            return false;
        }
    }
    return true;
}

static bool resume_state(Node *node, const Manifest *manifest, Error *error) {
    const NodeOptions *options = &node->options;
    if (strcmp(manifest->id, options->id) != 0) {
        return error_set(error, ERROR_CONFLICT, "%s holds the state of agent %s, not of %s",
                         options->state_folder, manifest->id, options->id);
    }
    if (!restore_agent(node, manifest, error)) {
        return advise_on_damage(node, error);
    }
    if (!manifest_sweep(options->state_folder, manifest, error)) {
        return false;
    }
    /* The log is otherwise trimmed after a save, for which a disk full of kept rows has no room. */
    Error cause;
    if (!record_log_shrink(node->store.log, agent_last_erased(node->agent), &cause)) {
        log_warning("%s", cause.message);
    }
    agent_resume(node->agent, clock_now());
    return !options->rebuilds || rebuild_from_file(node, error);
}

bool startup_open_state(Node *node, Error *error) {
    const NodeOptions *options = &node->options;
    if (!file_make_private_folder(options->state_folder, error) ||
        !disk_lock_folder(&node->lock, options->state_folder, error)) {
        return false;
    }
    Manifest manifest = {0};
    if (!manifest_read(options->state_folder, &manifest, error) && error->kind != ERROR_NOT_FOUND) {
        return advise_on_damage(node, error);
    }
    bool is_open =
        manifest.generation ? resume_state(node, &manifest, error) : create_state(node, error);
    manifest_free(&manifest);
    return is_open;
}
