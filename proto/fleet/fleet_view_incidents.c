/* The incidents of all agents, as their latest reports have them. */
#include "proto/base/memory.h"
#include "proto/fleet/fleet_view_private.h"

#include <stdlib.h>
#include <string.h>

static int compare_incidents(const void *left, const void *right) {
    const cJSON *a = *(const cJSON *const *)left;
    const cJSON *b = *(const cJSON *const *)right;
    double a_s = json_get_number(a, "start");
    double b_s = json_get_number(b, "start");
    int order = cJSON_IsNull(json_get(b, "end")) - cJSON_IsNull(json_get(a, "end"));
    order = order ? order : (a_s < b_s) - (a_s > b_s);
    order = order ? order : strcmp(json_get_text(a, "agent"), json_get_text(b, "agent"));
    return order ? order : strcmp(json_get_text(a, "series"), json_get_text(b, "series"));
}

cJSON *fleet_view_incidents(const FleetView *view) {
    const cJSON **all = mem_alloc(1, sizeof(cJSON *));
    size_t capacity = 1;
    size_t count = 0;
    for (size_t i = 0; i < view->topology->count; i++) {
        const cJSON *incident = NULL;
        cJSON_ArrayForEach(incident, view->entries[i].report.incidents) {
            all = mem_reserve(all, &capacity, count + 1, sizeof(cJSON *));
            all[count++] = incident;
        }
    }
    qsort(all, count, sizeof(cJSON *), compare_incidents);
    cJSON *incidents = cJSON_CreateArray();
    for (size_t i = 0; i < count; i++) {
        cJSON_AddItemToArray(incidents, cJSON_Duplicate(all[i], true));
    }
    free(all);
    return incidents;
}
