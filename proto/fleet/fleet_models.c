#include "proto/fleet/fleet_models.h"

#include "proto/base/memory.h"
#include "proto/fleet/fleet_view_private.h"

#include <stdlib.h>
#include <string.h>

/* Agents may differ in their models for a while. */
enum { MAX_OTHERS = 2 * FLEET_MAX_MODELS };

static FleetView *find_other(const FleetView *view, const char *name) {
    for (size_t i = 0; i < view->other_count; i++) {
        if (strcmp(view->others[i]->model, name) == 0) {
            return view->others[i];
        }
    }
    return NULL;
}

void fleet_models_add(FleetView *view, const char *name) {
    Error ignored;
    if (strcmp(name, view->model) != 0 && !find_other(view, name) &&
        view->other_count < MAX_OTHERS && model_name_check(name, &ignored)) {
        view->others = mem_resize(view->others, view->other_count + 1, sizeof(FleetView *));
        view->others[view->other_count++] =
            fleet_view_of_one_model(view->fleet, view->topology, name);
    }
}

static bool is_run_anywhere(const FleetView *view, const FleetView *other) {
    for (size_t i = 0; i < view->topology->count; i++) {
        if (other->entries[i].has_model && fleet_view_report(view, i)) {
            return true;
        }
    }
    return false;
}

static void take_other(FleetView *other, size_t member, cJSON *json, uint64_t asked_ms) {
    const cJSON *names = json_get(json, "models");
    const cJSON *reports = json_get(json, "other_models");
    cJSON *item = NULL;
    bool is_taken = false;
    cJSON_ArrayForEach(item, reports) {
        if (!is_taken && strcmp(json_get_text(item, "model"), other->model) == 0) {
            is_taken = fleet_view_take_status(other, member, item, asked_ms);
        }
    }
    if (!is_taken) {
        fleet_view_clear_entry(&other->entries[member]);
    }
    cJSON_ArrayForEach(item, names) {
        other->entries[member].has_model |=
            cJSON_IsString(item) && strcmp(item->valuestring, other->model) == 0;
    }
}

void fleet_models_take_status(FleetView *view, size_t member, cJSON *json, uint64_t asked_ms) {
    const cJSON *names = json_get(json, "models");
    const cJSON *name = NULL;
    cJSON_ArrayForEach(name, names) {
        fleet_models_add(view, cJSON_IsString(name) ? name->valuestring : "");
    }
    size_t kept = 0;
    for (size_t i = 0; i < view->other_count; i++) {
        FleetView *other = view->others[i];
        take_other(other, member, json, asked_ms);
        if (is_run_anywhere(view, other)) {
            view->others[kept++] = other;
        } else {
            fleet_view_free(other);
        }
    }
    view->other_count = kept;
}

/* One poll brings the reports of all models, so they share its fate. */
static const FleetView *share_polls(const FleetView *view, FleetView *other) {
    other->flush_ms = view->flush_ms;
    for (size_t i = 0; i < view->topology->count; i++) {
        const AgentView *polled = &view->entries[i];
        AgentView *entry = &other->entries[i];
        entry->failure = polled->failure;
        entry->delay_ms = polled->delay_ms;
        entry->is_gathered = polled->is_gathered && entry->has_report;
        if (fleet_view_report(view, i) && !entry->has_report) {
            error_format(&entry->failure, ERROR_UNAVAILABLE, "it does not run the model %s yet",
                         other->model);
        }
    }
    return other;
}

const char *fleet_models_name(const FleetView *view, size_t index) {
    if (index > view->other_count) {
        return NULL;
    }
    return index == 0 ? view->model : view->others[index - 1]->model;
}

const FleetView *fleet_models_find(const FleetView *view, const char *name, Error *error) {
    if (!name || strcmp(name, view->model) == 0) {
        return view;
    }
    FleetView *other = find_other(view, name);
    if (other) {
        return share_polls(view, other);
    }
    Buffer names = {0};
    for (size_t i = 0; i <= view->other_count; i++) {
        buffer_printf(&names, "%s%s", i ? ", " : "", fleet_models_name(view, i));
    }
    error_format(error, ERROR_NOT_FOUND,
                 "no agent runs a model of that name; the fleet has %s, and `meshfit apply` "
                 "publishes a new one",
                 names.data);
    buffer_free(&names);
    return NULL;
}

static bool has_fresh_report(const FleetView *view, StatusQuery query) {
    bool has_any = false;
    for (size_t i = 0; i < view->topology->count; i++) {
        if (fleet_view_report(view, i) && view->entries[i].asked_ms + query.lag_ms < query.now_ms) {
            return false;
        }
        has_any |= fleet_view_report(view, i) != NULL;
    }
    return has_any;
}

static cJSON *status_of(const FleetView *view, StatusQuery query) {
    return (query.is_waiting ? fleet_view_wait_status : fleet_view_status)(view, query.now_ms,
                                                                           query.lag_ms);
}

static bool says(const cJSON *status, const char *key) {
    return cJSON_IsTrue(json_get(status, key));
}

/* The reason is that of a model that has diverged, or else of the first that is not converged. */
static void merge_verdict(cJSON *all, const cJSON *other) {
    bool is_worse = says(all, "converged") ? !says(other, "converged")
                                           : says(other, "diverged") && !says(all, "diverged");
    if (is_worse) {
        char *reason = mem_printf("model %s: %s", json_get_text(other, "model"),
                                  json_get_text(other, "reason"));
        json_set(all, "converged", cJSON_CreateFalse());
        json_set(all, "diverged", cJSON_CreateBool(says(other, "diverged")));
        json_set(all, "reason", cJSON_CreateString(reason));
        free(reason);
    }
    if (says(other, "needs_exchanges")) {
        json_set(all, "needs_exchanges", cJSON_CreateTrue());
    }
}

cJSON *fleet_models_status(const FleetView *view, StatusQuery query, Error *error) {
    const FleetView *named = fleet_models_find(view, query.model, error);
    FleetView *awaited = NULL;
    if (query.is_waiting && !has_fresh_report(view, query) && !named &&
        model_name_check(query.model, &(Error){0})) {
        awaited = fleet_view_of_one_model(view->fleet, view->topology, query.model);
        named = share_polls(view, awaited);
    }
    if (!named) {
        return NULL;
    }
    cJSON *status = status_of(named, query);
    fleet_view_free(awaited);
    cJSON *names = cJSON_AddArrayToObject(status, "models");
    for (size_t i = 0; i <= view->other_count; i++) {
        cJSON_AddItemToArray(names, cJSON_CreateString(fleet_models_name(view, i)));
    }
    if (!query.model && view->other_count > 0) {
        cJSON *others = cJSON_AddArrayToObject(status, "other_models");
        for (size_t i = 0; i < view->other_count; i++) {
            cJSON *other = status_of(share_polls(view, view->others[i]), query);
            merge_verdict(status, other);
            cJSON_AddItemToArray(others, other);
        }
    }
    return status;
}
