#include "client/run/feeder.h"

#include "client/feed/sender.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    MAX_LANES = 4,
    RETRY_LIMIT_S = 600,
    RETRY_PAUSE_MS = 50,
};

/* A thread. It takes its agents in turn, a request each, so none gets far ahead of the others: in
 * lockstep, an agent with a full log waits for neighbours that must be fed meanwhile. */
typedef struct {
    Feeder *feeder;
    size_t first_agent;
    pthread_t thread;
    bool has_thread;
    Error error;
} Lane;

struct Feeder {
    Remote *const *agents;
    const Pieces *feeds;
    size_t count;
    bool end_streams;
    size_t lane_count;
    Lane lanes[MAX_LANES];
    atomic_size_t lanes_done;
    atomic_uint_fast64_t rows_sent;
    atomic_bool stopping;
};

/* Sends one of an agent's pieces, or after the last the end of its stream. It retries here, and not
 * in the sender, so that a stop is noticed. */
static bool send_piece(Lane *lane, size_t agent, size_t number) {
    Feeder *feeder = lane->feeder;
    const Pieces *pieces = &feeder->feeds[agent];
    Sender sender = {.remote = feeder->agents[agent]};
    RowCounts counts = {0};
    Error error;
    double deadline = clock_seconds() + RETRY_LIMIT_S;
    bool ok = false;
    for (;; clock_sleep_ms(RETRY_PAUSE_MS)) {
        ok = number < pieces->count
                 ? sender_send(&sender, &pieces->items[number], 0, number, &counts, &error)
                 : sender_end(&sender, &error);
        if (ok || feeder->stopping || error.kind != ERROR_UNAVAILABLE ||
            clock_seconds() > deadline) {
            break;
        }
    }
    if (!ok && !feeder->stopping) {
        lane->error = error;
        error_format_prefix(&lane->error, "agent a%zu", agent);
    }
    feeder->rows_sent += counts.accepted;
    row_counts_free(&counts);
    row_counts_free(&sender.total);
    return ok;
}

static void *run_lane(void *context) {
    Lane *lane = context;
    Feeder *feeder = lane->feeder;
    for (size_t number = 0, sent = 1; sent > 0; number++) {
        sent = 0;
        for (size_t agent = lane->first_agent; agent < feeder->count && !feeder->stopping;
             agent += feeder->lane_count) {
            if (number < feeder->feeds[agent].count + feeder->end_streams) {
                sent++;
                if (!send_piece(lane, agent, number)) {
                    feeder->stopping = true;
                }
            }
        }
    }
    feeder->lanes_done++;
    return NULL;
}

Feeder *feeder_start(Remote *const *agents, const Pieces *feeds, size_t count, bool end_streams) {
    Feeder *feeder = mem_alloc(1, sizeof *feeder);
    *feeder = (Feeder){agents, feeds, count, end_streams, .lane_count = size_min(count, MAX_LANES)};
    for (size_t i = 0; i < feeder->lane_count; i++) {
        Lane *lane = &feeder->lanes[i];
        *lane = (Lane){.feeder = feeder, .first_agent = i};
        lane->has_thread = pthread_create(&lane->thread, NULL, run_lane, lane) == 0;
        if (!lane->has_thread) {
            error_format(&lane->error, ERROR_SYSTEM, "cannot start a thread");
            feeder->stopping = true;
            feeder->lanes_done++;
        }
    }
    return feeder;
}

bool feeder_is_done(const Feeder *feeder) {
    return feeder->lanes_done == feeder->lane_count;
}

uint64_t feeder_rows_sent(const Feeder *feeder) {
    return feeder->rows_sent;
}

bool feeder_finish(Feeder *feeder, Error *error) {
    feeder->stopping = true;
    bool ok = true;
    for (size_t i = 0; i < feeder->lane_count; i++) {
        Lane *lane = &feeder->lanes[i];
        if (lane->has_thread) {
            pthread_join(lane->thread, NULL);
        }
        if (ok && lane->error.kind != ERROR_NONE) {
            *error = lane->error;
            ok = false;
        }
    }
    free(feeder);
    return ok;
}
