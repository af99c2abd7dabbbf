#include "client/change/handover.h"

#include "client/watch/wait.h"

#include <string.h>

enum { TIMEOUT_S = 1800 };

typedef struct {
    const Fleet *fleet;
    bool is_over;
} Handover;

static bool leaves(const Fleet *fleet, const char *id) {
    return member_find(fleet->members, fleet->agent_count, id) == fleet->agent_count;
}

static bool has_working_link(const cJSON *agent) {
    const cJSON *peers = json_get(agent, "peers");
    const cJSON *peer = NULL;
    cJSON_ArrayForEach(peer, peers) {
        if (strcmp(json_get_text(peer, "state"), "up") == 0) {
            return true;
        }
    }
    return false;
}

/* The rest of the fleet need not converge, so this ends the wait itself. */
static bool is_under_way(void *context, const cJSON *status, Error *error) {
    Handover *handover = context;
    const cJSON *agents = json_get(status, "agents");
    const cJSON *agent = NULL;
    cJSON_ArrayForEach(agent, agents) {
        if (leaves(handover->fleet, json_get_text(agent, "id")) && has_working_link(agent) &&
            cJSON_IsFalse(json_get(agent, "has_shared"))) {
            return true;
        }
    }
    handover->is_over = status != NULL;
    return status == NULL || error_set(error, ERROR_UNAVAILABLE, "the rows are handed over");
}

bool handover_await(Remote *coordinator, const Fleet *fleet, const Topology *current,
                    Error *error) {
    bool is_anyone_leaving = false;
    for (size_t i = 0; i < current->count; i++) {
        is_anyone_leaving |= leaves(fleet, current->members[i].id);
    }
    if (!is_anyone_leaving || !learning_defers_rows(&fleet->recipe->learning)) {
        return true;
    }
    Handover handover = {.fleet = fleet};
    WaitOptions options = {.timeout_s = TIMEOUT_S, .on_status = is_under_way, .context = &handover};
    Error cause;
    cJSON *status = wait_for_convergence(coordinator, NULL, &options, &cause);
    cJSON_Delete(status);
    return handover.is_over ||
           error_set(error, cause.kind, "an agent that is to leave has rows left to share: %s",
                     cause.message);
}
