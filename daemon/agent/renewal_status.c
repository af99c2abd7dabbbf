/* What an agent says of a model's renewals. */
#include "daemon/agent/renewal_state.h"

#include <stdio.h>
#include <string.h>

static const char *state_name(const Slot *slot) {
    const Renewal *renewal = slot->renewal;
    return *leader_of(slot)                                                 ? "running"
           : is_about_edition(slot) && json_get(renewal->state, "setbacks") ? "held_up"
           : renewal->awaits_absent                                         ? "waiting"
           : renewal->due                                                   ? "due"
           : renewal->recipe && recipe_is_bare(renewal->recipe)             ? "no_model"
           : renewal->renews                                                ? "on"
                                                                            : "off";
}

/* Empty if it waits for nothing that a person could give it. */
static void describe_wait(const Slot *slot, const char *state, Buffer *out) {
    const Renewal *renewal = slot->renewal;
    if (renewal->awaits_absent && !*leader_of(slot)) {
        buffer_append_text(out, "agents that are down or retired, whose rows a new version would "
                                "lack; `meshfit forget` or `meshfit retune` goes on without them");
    } else if (strcmp(state, "no_model") == 0 && renewal->signs.rows_at_last > 0) {
        buffer_printf(out, "more rows, since %s",
                      json_get_text(json_get(renewal->state, "last"), "reason"));
    } else if (strcmp(state, "no_model") == 0) {
        buffer_printf(out, "%d rows with %s at one agent", SHAPING_FIRST_ROWS,
                      renewal->recipe->model.targets->name);
    }
}

cJSON *renewal_status(const Slot *slot) {
    const cJSON *state = slot->renewal->state;
    cJSON *status = cJSON_CreateObject();
    cJSON_AddStringToObject(status, "state", state_name(slot));
    Buffer wait = {0};
    describe_wait(slot, state_name(slot), &wait);
    if (wait.size) {
        cJSON_AddStringToObject(status, "waits_for", wait.data);
    }
    buffer_free(&wait);
    if (slot->current.learner && learner_absence(slot->current.learner).has_retired) {
        cJSON_AddTrueToObject(status, "has_retired");
    }
    json_add_count(status, "ended", json_get_count(state, "ended"));
    const cJSON *last = json_get(state, "last");
    json_set(status, "last", last ? cJSON_Duplicate(last, true) : cJSON_CreateNull());
    const cJSON *versions = json_get(state, "versions");
    json_set(status, "versions", versions ? cJSON_Duplicate(versions, true) : cJSON_CreateArray());
    return status;
}

void renewal_report(const Slot *slot, AgentReport *report) {
    const char *state = state_name(slot);
    if (!*report->change && (strcmp(state, "running") == 0 || strcmp(state, "due") == 0)) {
        snprintf(report->change, sizeof report->change, "is renewing the model with the fleet: %s",
                 *leader_of(slot) ? json_get_text(slot->renewal->state, "cause")
                                  : slot->renewal->due);
    }
}
