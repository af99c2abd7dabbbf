#include "daemon/coordinator/history.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Kept as text, so that an answer is a concatenation. */
typedef struct {
    double time_s;
    char *fleet;  /* a JSON object without its closing brace */
    char *agents; /* a JSON array; NULL once it has made way */
} Point;

struct History {
    char *model; /* NULL for the default, which comes first */
    History *next;
    Point points[HISTORY_MAX_POINTS]; /* point k is at k % HISTORY_MAX_POINTS */
    uint64_t end;
    uint64_t first_with_agents;
    size_t agent_bytes;
};

static const char *const FLEET_KEYS[] = {"converged", "disagreement",     "rows", "rmse",
                                         "log_loss",  "topology_version", NULL};
static const char *const AGENT_KEYS[] = {"id",       "state",           "rows", "round", "rmse",
                                         "log_loss", "rows_per_second", NULL};

History *history_new(void) {
    return mem_alloc(1, sizeof(History));
}

void history_free(History *history) {
    for (size_t i = 0; history != NULL && i < HISTORY_MAX_POINTS; i++) {
        free(history->points[i].fleet);
        free(history->points[i].agents);
    }
    if (history != NULL) {
        history_free(history->next);
        free(history->model);
    }
    free(history);
}

static void copy_keys(cJSON *to, const cJSON *from, const char *const *keys) {
    for (; *keys != NULL; keys++) {
        cJSON_AddItemToObject(to, *keys, cJSON_Duplicate(json_get(from, *keys), true));
    }
}

/* Deletes the tree. */
static char *print_without(cJSON *json, size_t last_bytes) {
    Buffer text = {0};
    json_print(json, false, &text);
    char *copy = slice_strdup((Slice){text.data, text.size - last_bytes});
    buffer_free(&text);
    cJSON_Delete(json);
    return copy;
}

static Point point_of(double time_s, const cJSON *status) {
    cJSON *fleet = cJSON_CreateObject();
    cJSON *agents = cJSON_CreateArray();
    uint64_t up = 0;
    double rate = 0;
    const cJSON *reported = json_get(status, "agents");
    const cJSON *agent = NULL;
    cJSON_ArrayForEach(agent, reported) {
        copy_keys(json_append_object(agents), agent, AGENT_KEYS);
        up += strcmp(json_get_text(agent, "state"), "up") == 0;
        rate += json_get_number(agent, "rows_per_second");
    }
    cJSON_AddNumberToObject(fleet, "time", time_s);
    copy_keys(fleet, status, FLEET_KEYS);
    cJSON_AddNumberToObject(fleet, "rows_per_second", rate);
    json_add_count(fleet, "agents_up", up);
    return (Point){time_s, print_without(fleet, 1), print_without(agents, 0)};
}

void history_add(History *history, double time_s, const cJSON *status) {
    double previous_s =
        history->points[(history->end + HISTORY_MAX_POINTS - 1) % HISTORY_MAX_POINTS].time_s;
    Point point = point_of(round(1000 * fmax(time_s, previous_s + 0.001)) / 1000, status);
    history->agent_bytes += strlen(point.agents);
    /* A large fleet keeps the full span of its own figures, and a shorter one of its agents'. */
    while (history->first_with_agents < history->end &&
           (history->agent_bytes > HISTORY_MAX_BYTES ||
            history->end - history->first_with_agents == HISTORY_MAX_POINTS)) {
        Point *old = &history->points[history->first_with_agents++ % HISTORY_MAX_POINTS];
        history->agent_bytes -= strlen(old->agents);
        free(old->agents);
        old->agents = NULL;
    }
    Point *slot = &history->points[history->end++ % HISTORY_MAX_POINTS];
    free(slot->fleet);
    *slot = point;
}

History *history_of_other(const History *history, const char *name) {
    History *other = history->next;
    while (other && strcmp(other->model, name) != 0) {
        other = other->next;
    }
    return other;
}

/* Takes it out of the list, or else makes it. */
static History *take_other(History **list, const char *name) {
    while (*list && strcmp((*list)->model, name) != 0) {
        list = &(*list)->next;
    }
    History *other = *list ? *list : history_new();
    other->model = other->model ? other->model : mem_strdup(name);
    *list = other->next;
    return other;
}

void history_add_others(History *history, double time_s, const cJSON *status) {
    History *old = history->next;
    history->next = NULL;
    const cJSON *others = json_get(status, "other_models");
    const cJSON *other = NULL;
    cJSON_ArrayForEach(other, others) {
        History *own = take_other(&old, json_get_text(other, "model"));
        history_add(own, time_s, other);
        own->next = history->next;
        history->next = own;
    }
    history_free(old);
}

void history_print(const History *history, double since_s, bool with_agents, Buffer *out) {
    const char *separator = "";
    uint64_t end = history ? history->end : 0;
    buffer_append_text(out, "{\"points\":[");
    for (uint64_t k = end - size_min(end, HISTORY_MAX_POINTS); k < end; k++) {
        const Point *point = &history->points[k % HISTORY_MAX_POINTS];
        if (point->time_s > since_s) {
            bool agents = with_agents && point->agents != NULL;
            buffer_printf(out, "%s%s%s%s}", separator, point->fleet, agents ? ",\"agents\":" : "",
                          agents ? point->agents : "");
            separator = ",";
        }
    }
    buffer_append_text(out, "]}\n");
}
