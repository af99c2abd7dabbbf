#include "daemon/node/startup.h"

#include "daemon/io/log.h"
#include "daemon/node/rebuild/rebuild.h"
#include "proto/base/file.h"
#include "proto/base/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool create_state(Node *node, Setup *setup, Error *error) {
    const char *folder = node->options.state_folder;
    manifest_free(&node->manifest);
    snprintf(node->manifest.id, sizeof node->manifest.id, "%s", node->options.id);
    node->manifest.settings = settings_of(setup->fleet->document);
    if (!manifest_write(folder, &node->manifest, error)) {
        return false;
    }
    Agent *agent =
        agent_new(setup->fleet, setup->map, node->options.id, random_unique(), clock_now(), error);
    if (!agent ||
        !(node->generation = generation_create(&node->generation_host, 1, setup, agent, error))) {
        return false;
    }
    generation_pump(node->generation);
    loop_finish_work(node->loop);
    if (node->generation->saves.error.kind != ERROR_NONE) {
        *error = node->generation->saves.error;
        return false;
    }
    node->manifest.generation = 1;
    node->is_state_new = true;
    return manifest_write(folder, &node->manifest, error);
}

static bool settings_suit(const Fleet *file, const cJSON *settings) {
    Error error;
    Buffer why = {0};
    Setup *setup = settings ? setup_new(file, settings, &error) : NULL;
    bool suit = setup && !recipe_conflict(setup->fleet->recipe, file->recipe, &why);
    setup_release(setup);
    buffer_free(&why);
    return suit;
}

/* The fleet file conflicts with the state. That is in order on either side of a rebuild. */
static bool excuse_conflict(const Node *node, const char *why, Error *error) {
    const NodeOptions *options = &node->options;
    if (options->rebuilds ||
        settings_suit(options->fleet, json_get(node->manifest.rebuild, "fleet"))) {
        return true;
    }
    if (settings_suit(options->fleet, node->manifest.replaced)) {
        log_warning("%s has the settings that a rebuild replaced (%s); the rebuilt ones are in "
                    "force, so update the file",
                    options->fleet->path, why);
        return true;
    }
    return error_set(error, ERROR_CONFLICT,
                     "the state in %s has another fingerprint or method than the fleet file, and "
                     "was left untouched: %.250s. To relearn from the kept rows, run `%s "
                     "--rebuild`; or start under the old file, and run `meshfit rebuild -c "
                     "NEW_FILE`",
                     options->state_folder, why, options->command);
}

/* Settings that need no relearning, such as the penalty, follow the fleet file. */
static void note_settings(Node *node, const Setup *setup) {
    cJSON *settings = settings_of(setup->fleet->document);
    bool is_changed = !cJSON_Compare(settings, node->manifest.settings, true);
    cJSON_Delete(node->manifest.settings);
    node->manifest.settings = settings;
    Error error;
    if (is_changed && !manifest_write(node->options.state_folder, &node->manifest, &error)) {
        log_warning("%s", error.message);
    }
}

static bool begin_rebuild(Node *node, const Setup *wanted, Error *error) {
    RecordLogStats stats = record_log_stats(node->generation->log);
    if (stats.kept_rows < stats.rows && !node->options.accepts_loss) {
        return error_set(error, ERROR_CONFLICT,
                         "a rebuild would lose %" PRIu64 " of %" PRIu64
                         " rows, whose text is no longer kept; add --yes to go ahead",
                         stats.rows - stats.kept_rows, stats.rows);
    }
    cJSON *intent = cJSON_CreateObject();
    cJSON_AddItemToObject(intent, "fleet", settings_of(wanted->fleet->document));
    bool started = rebuild_start(node->rebuild, intent, error);
    cJSON_Delete(intent);
    return started;
}

/* Always false. */
static bool advise_on_damage(const Node *node, Error *error) {
    bool is_damage = error->kind == ERROR_MALFORMED || error->kind == ERROR_NOT_FOUND;
    return is_damage && error_set(error, error->kind,
                                  "%s. Nothing was changed. Move %s away to start this agent "
                                  "afresh, or put a backup in its place",
                                  error->message, node->options.state_folder);
}

static bool open_generation(Node *node, Setup *setup, Error *error) {
    node->generation =
        generation_open(&node->generation_host, node->manifest.generation, setup, error);
    if (!node->generation) {
        return advise_on_damage(node, error);
    }
    if (!manifest_sweep(node->options.state_folder, &node->manifest, error)) {
        return false;
    }
    uint64_t torn_bytes = record_log_stats(node->generation->log).torn_bytes;
    if (torn_bytes) {
        log_warning("cut %" PRIu64 " bytes of an unfinished write off the log", torn_bytes);
    }
    note_settings(node, setup);
    return true;
}

/* The log is otherwise trimmed after a save, for which a disk full of kept rows has no room. */
static void apply_keep_bytes(RecordLog *log) {
    Error error;
    if (!record_log_shrink(log, &error)) {
        log_warning("%s", error.message);
    }
}

static bool resume_state(Node *node, Setup *wanted, Error *error) {
    const NodeOptions *options = &node->options;
    if (strcmp(node->manifest.id, options->id) != 0) {
        return error_set(error, ERROR_CONFLICT, "%s holds the state of agent %s, not of %s",
                         options->state_folder, node->manifest.id, options->id);
    }
    Setup *stored = setup_new(options->fleet, node->manifest.settings, error);
    if (!stored) {
        return error_prefix(error, "the settings stored in %s", options->state_folder);
    }
    Buffer why = {0};
    bool conflicts = recipe_conflict(stored->fleet->recipe, wanted->fleet->recipe, &why);
    bool is_pending = settings_suit(options->fleet, json_get(node->manifest.rebuild, "fleet"));
    bool resumed = (!conflicts || excuse_conflict(node, buffer_slice(&why).data, error)) &&
                   open_generation(node, conflicts ? stored : wanted, error);
    if (resumed && conflicts && options->rebuilds && !is_pending) {
        resumed = begin_rebuild(node, wanted, error);
    }
    if (resumed) {
        rebuild_resume(node->rebuild);
        apply_keep_bytes(node->generation->log);
    }
    buffer_free(&why);
    setup_release(stored);
    return resumed;
}

bool startup_open_state(Node *node, Error *error) {
    const NodeOptions *options = &node->options;
    if (!file_make_private_folder(options->state_folder, error) ||
        !disk_lock_folder(&node->lock, options->state_folder, error)) {
        return false;
    }
    if (!manifest_read(options->state_folder, &node->manifest, error) &&
        error->kind != ERROR_NOT_FOUND) {
        return advise_on_damage(node, error);
    }
    Setup *setup = setup_new(options->fleet, options->fleet->document, error);
    bool opened = setup && (node->manifest.generation ? resume_state(node, setup, error)
                                                      : create_state(node, setup, error));
    setup_release(setup);
    return opened;
}
