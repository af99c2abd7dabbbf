#include "daemon/node/generation.h"

#include "daemon/io/log.h"
#include "daemon/node/recent_rows.h"
#include "daemon/node/store/manifest.h"
#include "daemon/node/store/seal.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"
#include "proto/fit/exact/row_clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    MAX_OVERDRAFT_BYTES = 512 << 20,
    FADED_HALF_LIVES = 10,
};

/* An effect that runs on the pool. */
typedef struct {
    Generation *generation;
    AgentEffect effect;
    bool is_durable;
    Error error;
} Task;

static void remove_folder(void *folder) {
    Error error;
    if (!file_remove_tree(folder, &error)) {
        log_warning("%s", error.message);
    }
}

static void generation_free(Generation *generation) {
    for (size_t i = 0; i < generation->unsent_count; i++) {
        buffer_free(&generation->unsent[i].bytes);
    }
    free(generation->unsent);
    backlog_free(generation->backlog);
    committer_free(generation->committer);
    record_log_close(generation->log);
    if (generation->agent) {
        agent_free(generation->agent);
    }
    cJSON_Delete(generation->recent_rows);
    model_release(generation->previous_model);
    setup_release(generation->setup);
    if (generation->is_discarded) {
        loop_work(generation->host.loop, remove_folder, free, generation->folder);
    } else {
        free(generation->folder);
    }
    free(generation);
}

/* Follows all work on the pool. */
static void settle(void *context) {
    Generation *generation = context;
    if (!generation->is_retired) {
        generation_pump(generation);
        generation->host.on_change(generation->host.context);
    } else if (generation->running == 0 && committer_is_idle(generation->committer) &&
               backlog_is_idle(generation->backlog)) {
        generation_free(generation);
    }
}

void generation_retire(Generation *generation, bool discard) {
    if (generation) {
        generation->is_retired = true;
        generation->is_discarded = discard;
        settle(generation);
    }
}

Model *generation_model(const Generation *generation) {
    return generation->previous_model ? model_retain(generation->previous_model)
                                      : agent_model(generation->agent);
}

/* Logs only changes, since a full disk fails every write. */
static void note_health(WriteHealth *health, const char *what, const Error *failure) {
    if (failure && health->error.kind == ERROR_NONE) {
        log_error("%s fails: %s", what, failure->message);
    } else if (!failure && health->error.kind != ERROR_NONE) {
        log_info("%s works again", what);
    }
    health->failures += failure != NULL;
    health->error = failure ? *failure : (Error){0};
}

static void run_job(void *context) {
    const Task *task = context;
    agent_job_run(task->effect.job, task->generation->host.give_way);
}

/* Only a snapshot lets the log shrink, so the log must leave room for the next, which may have
 * grown. */
static void reserve_for_snapshot(RecordLog *log, size_t last_bytes) {
    record_log_reserve(log, 2 * (uint64_t)last_bytes);
}

static void run_save(void *context) {
    Task *task = context;
    char *path = mem_printf("%s/snapshot", task->generation->folder);
    wire_put_u64(&task->effect.bytes, task->effect.covered);
    reserve_for_snapshot(task->generation->log, task->effect.bytes.size);
    task->is_durable = seal_write_file(SEAL_SNAPSHOT, path, &task->effect.bytes, &task->error);
    buffer_free(&task->effect.bytes);
    free(path);
    Error error;
    if (task->is_durable && !record_log_trim(task->generation->log, task->effect.covered, &error)) {
        log_warning("%s", error.message);
    }
}

static void finish_task(void *context) {
    Task *task = context;
    Generation *generation = task->generation;
    if (task->effect.kind == EFFECT_JOB) {
        agent_job_done(generation->agent, task->effect.job, clock_now());
    } else {
        task->error.kind = ERROR_UNAVAILABLE;
        note_health(&generation->saves, "saving the state", task->is_durable ? NULL : &task->error);
        agent_save_done(generation->agent, task->is_durable, clock_now());
    }
    free(task);
    generation->running--;
    settle(generation);
}

static void start_task(Generation *generation, const AgentEffect *effect, LoopCallback work) {
    Task task = {.generation = generation, .effect = *effect};
    generation->running++;
    loop_work(generation->host.loop, work, finish_task, mem_copy(&task, 1, sizeof task));
}

static void use_links(Generation *generation, AgentEffect *effect) {
    if (!generation->links) {
        generation->unsent =
            mem_resize(generation->unsent, generation->unsent_count + 1, sizeof *effect);
        generation->unsent[generation->unsent_count++] = *effect;
        return;
    }
    if (effect->kind == EFFECT_SEND) {
        links_send(generation->links, &effect->peer, buffer_slice(&effect->bytes));
    } else if (effect->kind == EFFECT_LEND) {
        links_lend(generation->links, &effect->peer);
    } else {
        links_unlink(generation->links, effect->peer.id);
    }
    buffer_free(&effect->bytes);
}

void generation_link(Generation *generation, Links *links) {
    generation->links = links;
    if (links) {
        for (size_t i = 0; i < generation->unsent_count; i++) {
            use_links(generation, &generation->unsent[i]);
        }
        generation->unsent_count = 0;
    }
}

static void carry_out(Generation *generation, AgentEffect *effect) {
    switch (effect->kind) {
    case EFFECT_SEND:
    case EFFECT_UNLINK:
    case EFFECT_LEND:
        use_links(generation, effect);
        break;
    case EFFECT_JOB:
        start_task(generation, effect, run_job);
        break;
    case EFFECT_SAVE:
        start_task(generation, effect, run_save);
        break;
    case EFFECT_NOTICE:
        log_write(effect->is_warning ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%s",
                  buffer_slice(&effect->bytes).data);
        buffer_free(&effect->bytes);
        break;
    }
}

static bool deliver_next(Generation *generation) {
    uint64_t wanted = generation->is_stopping ? 0 : agent_wanted_record(generation->agent);
    LogRecord record;
    if (!wanted || !backlog_take(generation->backlog, wanted, &record)) {
        return false;
    }
    agent_deliver(generation->agent, &record, clock_now());
    record_free(&record);
    return true;
}

/* Asks for a save well before the log or the disk is full of records that the agent has had, and at
 * once when only that keeps senders waiting. */
static void make_room(Generation *generation) {
    Agent *agent = generation->agent;
    uint64_t position = backlog_position(generation->backlog);
    RecordLogStats stats = record_log_stats(generation->log);
    uint64_t most =
        u64_min(generation->setup->fleet->storage.max_log_bytes / 4, stats.disk_bytes / 8);
    Error error;
    if (position - generation->save_asked_at > most ||
        (generation->running == 0 && committer_is_idle(generation->committer) &&
         agent_is_caught_up(agent) && agent_is_saved(agent) &&
         position > stats.uncovered.position && !generation_has_room(generation, &error))) {
        generation->save_asked_at = position;
        agent_request_save(agent);
    }
}

void generation_pump(Generation *generation) {
    do {
        make_room(generation);
        for (AgentEffect effect; agent_next_effect(generation->agent, &effect);) {
            carry_out(generation, &effect);
        }
    } while (deliver_next(generation));
}

/* A lockstep batch that is not full holds its record in the log, and only more rows release it. */
static bool lacks_rows_for_batch(const Generation *generation) {
    const Learning *learning = &generation->setup->fleet->recipe->learning;
    if (!learning_is_lockstep(learning) || !agent_is_saved(generation->agent)) {
        return false;
    }
    AgentReport report = agent_report(generation->agent, clock_now());
    uint64_t unlearned = report.rows - report.rows_learned;
    report_free(&report);
    return unlearned > 0 && unlearned < learning->batch;
}

bool generation_has_room(const Generation *generation, Error *error) {
    RecordLogStats stats = record_log_stats(generation->log);
    uint64_t limit = generation->setup->fleet->storage.max_log_bytes;
    uint64_t used = stats.end.position - stats.uncovered.position;
    return used < limit ||
           (used - limit < MAX_OVERDRAFT_BYTES && lacks_rows_for_batch(generation)) ||
           error_set(error, ERROR_UNAVAILABLE,
                     "the log is full: rows that wait to be learned and saved have reached "
                     "storage.max_log_bytes (%" PRIu64 ")",
                     limit);
}

uint64_t generation_backlog_bytes(const Generation *generation) {
    return record_log_stats(generation->log).end.position - backlog_position(generation->backlog);
}

static void tell_agent(void *context, LogRecord *record) {
    agent_committed(((Generation *)context)->agent, record, clock_now());
}

static void watch_clock(Generation *generation, double time_s) {
    double half_life_s = generation->setup->fleet->recipe->learning.half_life.seconds;
    double slack_s = row_clock_slack(half_life_s);
    double step_s = time_s - generation->last_row_s;
    generation->last_row_s = time_s;
    if (half_life_s > 0 && (step_s < -slack_s || step_s > FADED_HALF_LIVES * slack_s)) {
        generation->stepped_s = time_s;
        error_format(&generation->clock_step, ERROR_INVALID,
                     "the clock went %s by %.0f s between two rows; if it is wrong now, the "
                     "half-life weighs rows wrongly until it is set right and a row arrives",
                     step_s < 0 ? "back" : "forward", fabs(step_s));
        log_warning("%s", generation->clock_step.message);
    } else if (time_s - generation->stepped_s > half_life_s) {
        generation->clock_step = (Error){0};
    }
}

/* Not in a rebuild, whose rows are old, and whose served model may read other columns. */
static void show_recent(Generation *generation, const LogRecord *record) {
    size_t limit = generation->setup->fleet->recent_rows;
    if (limit && generation->links && !generation->previous_model) {
        Model *model = generation_model(generation);
        recent_rows_add(generation->recent_rows, limit, model, record);
        model_release(model);
    }
}

static void on_durable(void *context, LogRecord *record, LogCursor end) {
    if (record->rows.count) {
        watch_clock(context, record->time_s);
    }
    show_recent(context, record);
    tell_agent(context, record);
    backlog_add(((Generation *)context)->backlog, record, end);
}

static void on_written(void *context, const Error *failure) {
    note_health(&((Generation *)context)->appends, "writing the log", failure);
}

static Generation *generation_new(const GenerationHost *host, uint64_t number, Setup *setup) {
    Generation generation = {.host = *host,
                             .number = number,
                             .folder = manifest_generation_folder(host->state_folder, number),
                             .recent_rows = cJSON_CreateArray(),
                             .setup = setup_retain(setup)};
    return mem_copy(&generation, 1, sizeof generation);
}

static RecordLogOptions log_options(Generation *generation) {
    const Fleet *fleet = generation->setup->fleet;
    return (RecordLogOptions){.folder = generation->folder,
                              .storage = fleet->storage,
                              .input_count = fleet->recipe->model.input_count,
                              .target_count = fleet->recipe->model.target_count,
                              .visit = tell_agent,
                              .context = generation};
}

/* Frees the generation if it got no log. */
static Generation *attach_log(Generation *generation) {
    if (!generation->log) {
        generation_free(generation);
        return NULL;
    }
    Loop *loop = generation->host.loop;
    agent_set_status_source(generation->agent, (StatusSource){generation->host.complete_status,
                                                              generation->host.context});
    generation->committer = committer_new(
        loop, generation->log, (CommitterEvents){generation, on_durable, on_written, settle});
    generation->backlog = backlog_new(loop, generation->log, settle, generation);
    generation->save_asked_at = backlog_position(generation->backlog);
    RecordLogStats stats = record_log_stats(generation->log);
    generation->last_row_s = stats.last_row_time_s;
    if (stats.missing_rows) {
        error_format(&generation->lost_rows, ERROR_MALFORMED,
                     "the log in %s was cut short: %" PRIu64
                     " acknowledged rows are missing from it",
                     generation->folder, stats.missing_rows);
        log_error("%s", generation->lost_rows.message);
    }
    return generation;
}

Generation *generation_create(const GenerationHost *host, uint64_t number, Setup *setup,
                              Agent *agent, Error *error) {
    Generation *generation = generation_new(host, number, setup);
    generation->agent = agent;
    RecordLogOptions options = log_options(generation);
    if (file_remove_tree(generation->folder, error) &&
        file_make_folder(generation->folder, 0700, error)) {
        generation->log = record_log_create(&options, error);
    }
    return attach_log(generation);
}

static bool restore_agent(Generation *generation, const char *path, uint64_t *covered,
                          size_t *bytes, Error *error) {
    Buffer snapshot = {0};
    if (seal_read_file(SEAL_SNAPSHOT, path, &snapshot, error)) {
        size_t size = snapshot.size - size_min(snapshot.size, sizeof *covered);
        *covered =
            wire_get_u64(&(WireReader){.rest = {snapshot.data + size, snapshot.size - size}});
        generation->agent =
            agent_restore(generation->setup->fleet, generation->setup->map, generation->host.id,
                          (Slice){snapshot.data, size}, clock_now(), error);
        if (!generation->agent) {
            error_format_prefix(error, "%s", path);
        }
    }
    *bytes = snapshot.size;
    buffer_free(&snapshot);
    return generation->agent != NULL;
}

Generation *generation_open(const GenerationHost *host, uint64_t number, Setup *setup,
                            Error *error) {
    Generation *generation = generation_new(host, number, setup);
    RecordLogOptions options = log_options(generation);
    char *path = mem_printf("%s/snapshot", generation->folder);
    size_t snapshot_bytes = 0;
    if (restore_agent(generation, path, &options.covered, &snapshot_bytes, error)) {
        options.committed = agent_last_committed(generation->agent);
        generation->log = record_log_open(&options, error);
    }
    if (generation->log) {
        reserve_for_snapshot(generation->log, snapshot_bytes);
        agent_tick(generation->agent, clock_now()); /* which ends its replay */
    }
    free(path);
    return attach_log(generation);
}
