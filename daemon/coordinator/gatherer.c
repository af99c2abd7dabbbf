#include "daemon/coordinator/gatherer.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MIN_PAUSE_MS = 1000, HURRIED_PAUSE_MS = 100, METERED_PAUSE_MS = 500, CALL_SLACK_MS = 10000 };

typedef struct Errand {
    Gatherer *gatherer;
    const cJSON *ids;
} Errand;

void gatherer_free(Gatherer *gatherer) {
    cJSON_Delete(gatherer->plan);
    free(gatherer->errands);
    gatherer->plan = NULL;
    gatherer->errands = NULL;
}

static void end_round(Gatherer *gatherer) {
    gatherer->ended_ms = clock_now().monotonic_ms;
    bool is_well = !gatherer->has_failed && fleet_view_is_whole(gatherer->view);
    if (!gatherer->has_failed || !fleet_view_is_whole(gatherer->view)) {
        gatherer->heard_ms = gatherer->started_ms;
    }
    if (is_well || !gatherer->troubled_ms) {
        gatherer->troubled_ms = is_well ? 0 : gatherer->ended_ms;
    }
    gatherer_free(gatherer);
}

static void on_answer(void *context, const HttpResult *result) {
    const Errand *errand = context;
    Gatherer *gatherer = errand->gatherer;
    if (result->error) {
        gatherer->has_failed = true;
        fleet_view_add_relay_failure(gatherer->view, errand->ids, result->error);
    } else {
        fleet_view_add_relayed(gatherer->view, errand->ids, result->body, gatherer->started_ms);
    }
    if (--gatherer->open_errands == 0) {
        end_round(gatherer);
    }
}

/* Rounds keep a slow link busy at most half the time. Where bytes cost, they come ever more seldom
 * while a wait or a fault lasts. */
static uint64_t pause_ms(const Gatherer *gatherer, uint64_t paced_ms, uint64_t hurried_ms) {
    uint64_t ended_ms = gatherer->ended_ms;
    uint64_t pause = hurried_ms ? HURRIED_PAUSE_MS : u64_max(paced_ms, MIN_PAUSE_MS);
    if (gatherer->report_ms) {
        uint64_t lasted_ms = gatherer->report_ms;
        if (hurried_ms) {
            lasted_ms = ended_ms > hurried_ms ? (ended_ms - hurried_ms) / 8 : 0;
        } else if (gatherer->troubled_ms) {
            lasted_ms = ended_ms - gatherer->troubled_ms;
        }
        pause =
            lasted_ms < gatherer->report_ms ? METERED_PAUSE_MS + lasted_ms : gatherer->report_ms;
    }
    uint64_t took_ms = gatherer->has_failed ? 0 : ended_ms - gatherer->started_ms;
    return took_ms > pause ? took_ms : pause;
}

void gatherer_tick(Gatherer *gatherer, const Topology *topology, uint64_t paced_ms,
                   uint64_t hurried_ms, uint64_t flush) {
    uint64_t now_ms = clock_now().monotonic_ms;
    if (gatherer->plan ||
        (gatherer->ended_ms &&
         now_ms < gatherer->ended_ms + pause_ms(gatherer, paced_ms, hurried_ms))) {
        return;
    }
    gatherer->plan = fleet_view_plan_relays(gatherer->view);
    gatherer->errands = mem_alloc((size_t)cJSON_GetArraySize(gatherer->plan), sizeof(Errand));
    gatherer->started_ms = now_ms;
    gatherer->has_failed = false;
    char path[64];
    snprintf(path, sizeof path, "/v1/reports?flush=%" PRIu64, flush);
    for (const cJSON *ids = gatherer->plan->child; ids; ids = ids->next) {
        Errand *errand = &gatherer->errands[gatherer->open_errands++];
        *errand = (Errand){gatherer, ids};
        Buffer body = {0};
        fleet_view_relay_body(ids, &body);
        HttpCall call = {
            .agent =
                &topology->members[member_find(topology->members, topology->count, ids->string)],
            .method = "POST",
            .path = path,
            .body = buffer_slice(&body),
            .timeout_ms = INQUIRY_LIMIT_MS + CALL_SLACK_MS};
        http_client_call(gatherer->client, &call, on_answer, errand);
        buffer_free(&body);
    }
    if (gatherer->open_errands == 0) {
        end_round(gatherer);
    }
}
