#include "client/simulate/stream.h"

#include "client/common/console.h"
#include "client/common/http.h"
#include "client/simulate/sensor.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/random.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { PAUSE_MS = 100 };
/* Agents are served in turn, so one that hangs holds up the others for this long. */
static const double REQUEST_TIMEOUT_S = 5;
static const double RETRY_PAUSE_S = 0.5;

typedef struct {
    char *name;
    Remote *remote;
    Sensor sensor;
    Buffer batch; /* not acknowledged yet; it is sent again under the same key */
    uint64_t key;
    double failing_since; /* NaN while the agent answers */
    double retry_at;
    uint64_t accepted;
} Stream;

typedef struct {
    Stream *items;
    size_t count;
} Streams;

/* A signal handler can reach nothing but a global. */
static volatile sig_atomic_t interrupted;

static void on_signal(int number) {
    (void)number;
    interrupted = 1;
}

static bool streams_add(Streams *streams, Remote *remote, const char *name,
                        const Scenario *scenario, uint64_t object) {
    if (!remote) {
        return false;
    }
    streams->items = mem_resize(streams->items, streams->count + 1, sizeof(Stream));
    streams->items[streams->count++] =
        (Stream){.name = mem_strdup(name),
                 .remote = remote,
                 .sensor = sensor_new(scenario, object, (ExtraColumns){0}),
                 .failing_since = NAN};
    return true;
}

/* Object i goes to the fleet file's agent i, whether one process feeds it or all. */
static bool streams_open(const Arguments *arguments, const StreamPlan *plan, Streams *streams,
                         Error *error) {
    const char *url = cli_text(arguments, "url");
    if (url) {
        return streams_add(streams, remote_open_agent(arguments, error), url, &plan->scenario,
                           plan->object);
    }
    Fleet *fleet = fleet_load(cli_text(arguments, "config"), error);
    if (!fleet) {
        return false;
    }
    const char *id = cli_text(arguments, "agent");
    size_t first = 0;
    bool ok = !id || fleet_find_agent(fleet, id, &first, error);
    for (size_t i = first; ok && i < (id ? first + 1 : fleet->agent_count); i++) {
        const Member *member = &fleet->members[i];
        Remote *remote =
            id ? remote_open_agent(arguments, error) : remote_open(fleet, &member->http, error);
        ok = streams_add(streams, remote, member->id, &plan->scenario, i);
    }
    fleet_free(fleet);
    return ok;
}

static bool send_batch(Stream *stream, Error *error) {
    char header[64];
    snprintf(header, sizeof header, "Idempotency-Key: simulate-%016" PRIx64, stream->key);
    Request request = {.method = "POST",
                       .path = "/v1/rows",
                       .content_type = "text/csv",
                       .header = header,
                       .body = buffer_slice(&stream->batch),
                       .timeout_s = REQUEST_TIMEOUT_S};
    cJSON *answer = remote_call_json(stream->remote, &request, error);
    if (!answer) {
        return false;
    }
    stream->accepted += json_get_count(answer, "accepted");
    buffer_truncate(&stream->batch, 0);
    cJSON_Delete(answer);
    return true;
}

/* Sends one batch of the first `due` rows, if any is left. An agent that is out of reach falls
 * behind, and catches up when it is back. */
static bool stream_advance(Stream *stream, uint64_t due, double patience_s, Error *error) {
    if (stream->batch.size == 0 && stream->sensor.rows < due) {
        sensor_write_header(&stream->sensor, &stream->batch);
        sensor_write_rows(&stream->sensor, due, &stream->batch);
        stream->key = random_unique();
    }
    if (stream->batch.size == 0 || clock_seconds() < stream->retry_at) {
        return true;
    }
    if (send_batch(stream, error)) {
        stream->failing_since = NAN;
        return true;
    }
    double now = clock_seconds();
    if (error->kind != ERROR_UNAVAILABLE || now - stream->failing_since >= patience_s) {
        return error_prefix(error, "%s", stream->name);
    }
    if (isnan(stream->failing_since)) {
        console_note("waiting for %s: %s", stream->name, error->message);
        stream->failing_since = now;
    }
    stream->retry_at = now + RETRY_PAUSE_S;
    return true;
}

static uint64_t rows_due(const StreamPlan *plan, double elapsed_s) {
    double due = 1 + plan->rate * elapsed_s;
    return due < (double)plan->rows ? (uint64_t)due : plan->rows;
}

static bool streams_run(Streams *streams, const StreamPlan *plan, Error *error) {
    double start = clock_seconds();
    for (bool is_done = false; !is_done && !interrupted;) {
        uint64_t due = rows_due(plan, clock_seconds() - start);
        uint64_t accepted = 0;
        bool is_behind = false;
        is_done = true;
        for (size_t i = 0; i < streams->count && !interrupted; i++) {
            Stream *stream = &streams->items[i];
            if (!stream_advance(stream, due, plan->patience_s, error)) {
                return false;
            }
            accepted += stream->accepted;
            is_behind |= stream->batch.size == 0 && stream->sensor.rows < due;
            is_done &= stream->batch.size == 0 && stream->sensor.rows == plan->rows;
        }
        console_progress("%" PRIu64 " rows accepted", accepted);
        if (!is_behind && !is_done) {
            clock_sleep_ms(PAUSE_MS);
        }
    }
    return true;
}

bool stream_objects(const Arguments *arguments, const StreamPlan *plan, uint64_t *accepted,
                    Error *error) {
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    Streams streams = {0};
    bool ok = streams_open(arguments, plan, &streams, error) && streams_run(&streams, plan, error);
    *accepted = 0;
    for (size_t i = 0; i < streams.count; i++) {
        Stream *stream = &streams.items[i];
        *accepted += stream->accepted;
        remote_close(stream->remote);
        sensor_free(&stream->sensor);
        buffer_free(&stream->batch);
        free(stream->name);
    }
    free(streams.items);
    return ok;
}
