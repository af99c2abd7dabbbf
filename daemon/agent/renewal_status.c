/* What an agent says of a model's renewals. */
#include "daemon/agent/renewal_state.h"

#include <stdio.h>
#include <string.h>

static const char *state_name(const Slot *slot) {
    const Renewal *renewal = slot->renewal;
    return *leader_of(slot)                                                 ? "running"
           : is_about_edition(slot) && json_get(renewal->state, "setbacks") ? "held_up"
           : renewal->due                                                   ? "due"
           : renewal->renews                                                ? "on"
                                                                            : "off";
}

cJSON *renewal_status(const Slot *slot) {
    const cJSON *state = slot->renewal->state;
    cJSON *status = cJSON_CreateObject();
    cJSON_AddStringToObject(status, "state", state_name(slot));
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
