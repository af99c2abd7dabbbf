#include "proto/base/memory.h"
#include "proto/fleet/fleet_view_private.h"
#include "proto/fleet/targets.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RATE_SPAN_MS = 2000 };

FleetView *fleet_view_of_one_model(const Fleet *fleet, Topology *topology, const char *name) {
    FleetView *view = mem_alloc(1, sizeof *view);
    view->fleet = fleet;
    snprintf(view->model, sizeof view->model, "%s", name);
    view->topology = topology_retain(topology);
    view->entries = mem_alloc(topology->count, sizeof *view->entries);
    return view;
}

FleetView *fleet_view_new(const Fleet *fleet, Topology *topology) {
    FleetView *view = fleet_view_of_one_model(fleet, topology, DEFAULT_MODEL_NAME);
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        fleet_models_add(view, fleet->recipes[i]->name);
    }
    return view;
}

static void drop_report(AgentView *entry) {
    report_free(&entry->report);
    cJSON_Delete(entry->warnings);
    cJSON_Delete(entry->targets);
    cJSON_Delete(entry->renewal);
}

void fleet_view_clear_entry(AgentView *entry) {
    drop_report(entry);
    *entry = (AgentView){0};
}

static void drop_entries(FleetView *view) {
    for (size_t i = 0; i < view->topology->count; i++) {
        drop_report(&view->entries[i]);
    }
    free(view->entries);
    topology_release(view->topology);
}

void fleet_view_free(FleetView *view) {
    if (view != NULL) {
        for (size_t i = 0; i < view->other_count; i++) {
            fleet_view_free(view->others[i]);
        }
        free(view->others);
        drop_entries(view);
        free(view);
    }
}

static AgentView *find_entry(const FleetView *view, const char *id) {
    size_t member = member_find(view->topology->members, view->topology->count, id);
    return member < view->topology->count ? &view->entries[member] : NULL;
}

void fleet_view_set_topology(FleetView *view, Topology *topology) {
    AgentView *entries = mem_alloc(topology->count, sizeof *entries);
    for (size_t i = 0; i < topology->count; i++) {
        const Topology *before = view->topology;
        size_t old = member_find(before->members, before->count, topology->members[i].id);
        if (old < before->count) {
            entries[i] = view->entries[old];
            view->entries[old] = (AgentView){0};
        }
    }
    topology_retain(topology);
    drop_entries(view);
    view->topology = topology;
    view->entries = entries;
    for (size_t i = 0; i < view->other_count; i++) {
        fleet_view_set_topology(view->others[i], topology);
    }
}

/* Dropping the oldest count is safe: a later one then stands in for it, and asks for more rows. */
static void note_count(AgentView *entry, PastCount count) {
    if (entry->count_length == 0) {
        entry->rate_start = count;
        entry->rows_per_second = 0;
    } else if (entry->counts[entry->count_length - 1].rows == count.rows) {
        entry->count_length--;
    } else if (entry->count_length == FLEET_VIEW_COUNTS) {
        memmove(entry->counts, entry->counts + 1, --entry->count_length * sizeof count);
    }
    entry->counts[entry->count_length++] = count;
    uint64_t span_ms = count.until_ms - entry->rate_start.until_ms;
    if (span_ms >= RATE_SPAN_MS) {
        entry->rows_per_second =
            1000 * (double)(count.rows - entry->rate_start.rows) / (double)span_ms;
        entry->rate_start = count;
    }
}

/* Dropping the oldest is safe here too: a later one is further off. */
static void note_approach(AgentView *entry, Approach approach) {
    while (entry->approach_count > 0 &&
           entry->approaches[entry->approach_count - 1].distance >= approach.distance) {
        entry->approach_count--;
    }
    if (entry->approach_count == FLEET_VIEW_APPROACHES) {
        memmove(entry->approaches, entry->approaches + 1,
                --entry->approach_count * sizeof approach);
    }
    entry->approaches[entry->approach_count++] = approach;
}

/* Whether an answer to a poll sent at `asked_ms` begins a new round. If so, the reports held are
 * as nearly of one time as they get. */
static bool begins_round(const FleetView *view, uint64_t asked_ms) {
    for (size_t i = 0; i < view->topology->count; i++) {
        const AgentView *entry = &view->entries[i];
        if (fleet_view_report(view, i) && (entry->is_measured || entry->asked_ms >= asked_ms)) {
            return false;
        }
    }
    return true;
}

static void measure_distances(FleetView *view) {
    size_t count = view->topology->count;
    const AgentReport **reports = mem_alloc(count, sizeof(const AgentReport *));
    double *distances = mem_alloc(count, sizeof *distances);
    for (size_t i = 0; i < count; i++) {
        reports[i] = fleet_view_report(view, i);
    }
    convergence_distances(reports, count, distances);
    for (size_t i = 0; i < count; i++) {
        AgentView *entry = &view->entries[i];
        entry->is_measured = true;
        /* Agents that know nothing yet agree, but that says nothing of what comes after. */
        if (!isnan(distances[i]) && entry->report.model_rows > 0) {
            note_approach(entry, (Approach){entry->asked_ms, distances[i]});
        }
    }
    free(distances);
    free(reports);
}

static void take_report(AgentView *entry, const AgentReport *report, cJSON *json,
                        uint64_t asked_ms) {
    if (report->incarnation != entry->report.incarnation ||
        report->version != entry->report.version ||
        report->generation != entry->report.generation || report->rows < entry->report.rows) {
        entry->count_length = entry->approach_count = 0;
    }
    drop_report(entry);
    entry->has_report = true;
    entry->is_measured = false;
    entry->report = *report;
    entry->warnings = cJSON_DetachItemFromObjectCaseSensitive(json, "warnings");
    entry->targets = targets_copy(json);
    entry->renewal = cJSON_DetachItemFromObjectCaseSensitive(json, "renewal");
    entry->skipped = json_get_count(json_get(json, "ingest"), "skipped");
    entry->rejected = json_get_count(json_get(json, "ingest"), "rejected");
    entry->asked_ms = asked_ms;
    entry->failure.kind = ERROR_NONE;
    note_count(entry, (PastCount){asked_ms, report->rows});
}

bool fleet_view_take_status(FleetView *view, size_t member, cJSON *json, uint64_t asked_ms) {
    AgentView *entry = &view->entries[member];
    Error error;
    AgentReport report = {0};
    if (!report_from_json(json, &report, &error)) {
        error_format(&entry->failure, ERROR_MALFORMED, "its answer is not an agent's status: %s",
                     error.message);
    } else if (asked_ms >= entry->asked_ms) {
        if (begins_round(view, asked_ms)) {
            measure_distances(view);
        }
        take_report(entry, &report, json, asked_ms);
        fleet_models_take_status(view, member, json, asked_ms);
        return true;
    }
    report_free(&report);
    return false;
}

void fleet_view_add_answer(FleetView *view, const char *id, Slice body, uint64_t asked_ms) {
    AgentView *entry = find_entry(view, id);
    if (entry == NULL) {
        return;
    }
    Error error;
    cJSON *json = json_parse(body, &error);
    const char *speaker = json_get_text(json, "id");
    if (json == NULL) {
        error_format(&entry->failure, ERROR_MALFORMED, "its answer is not an agent's status: %s",
                     error.message);
    } else if (*speaker && strcmp(speaker, id) != 0) {
        error_format(&error, ERROR_CONFLICT, "%s answers at its address", speaker);
        fleet_view_add_failure(view, id, &error);
    } else {
        entry->is_out_of_reach = false;
        if (fleet_view_take_status(view, (size_t)(entry - view->entries), json, asked_ms)) {
            entry->is_gathered = entry->is_relayed = false;
        }
    }
    cJSON_Delete(json);
}

/* An agent that turns the poll away has a fault of its own, which a relayed report would hide. */
void fleet_view_add_failure(FleetView *view, const char *id, const Error *cause) {
    AgentView *entry = find_entry(view, id);
    if (entry == NULL) {
        return;
    }
    entry->is_out_of_reach = cause->kind == ERROR_UNAVAILABLE || cause->kind == ERROR_CONFLICT;
    entry->is_relayed = entry->is_relayed && entry->is_out_of_reach;
    if (!entry->is_relayed) {
        entry->failure = *cause;
    }
}

void fleet_view_note_delay(FleetView *view, size_t member, uint64_t delay_ms) {
    view->entries[member].delay_ms = delay_ms;
}

void fleet_view_note_wait(FleetView *view, uint64_t now_ms, uint64_t waited_ms) {
    if (waited_ms >= now_ms) {
        view->flush_ms = u64_max(view->flush_ms, FLUSH_FOR_GOSSIP);
    } else if (view->flush_ms <= FLUSH_FOR_GOSSIP || view->flush_ms + waited_ms < now_ms) {
        view->flush_ms = now_ms;
    }
}

uint64_t fleet_view_flush(const FleetView *view) {
    return view->flush_ms;
}

const AgentReport *fleet_view_report(const FleetView *view, size_t member) {
    const AgentView *entry = &view->entries[member];
    return entry->has_report && entry->failure.kind == ERROR_NONE ? &entry->report : NULL;
}

bool fleet_view_is_lockstep(const FleetView *view) {
    const Learning *learning = &view->fleet->recipe->learning;
    for (size_t i = 0; i < view->topology->count; i++) {
        learning = fleet_view_report(view, i) ? &view->entries[i].report.learning : learning;
    }
    return learning_is_lockstep(learning);
}
