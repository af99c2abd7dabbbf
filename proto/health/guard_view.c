#include "proto/health/guard_state.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

/* A view is made after every job, so it copies only the sensors that spoke last. */
enum { MAX_SENSOR_BYTES = 256 << 10 };

/* The incident stays with the guard that has found it. */
static void show_heard_faults(GuardView *view) {
    for (size_t i = 0; i < view->heard.count; i++) {
        const Fault *fault = &view->heard.items[i];
        const Finding *own = guard_view_finding(view, fault->series.text);
        if (isinf(fault->to) && (!own || own->health < fault->finding.health)) {
            recent_map_put(&view->unwell, slice_of(fault->series.text), fault->finding.health,
                           (Slice){(const char *)&fault->finding, sizeof fault->finding});
        }
    }
}

GuardView *guard_view(const Guard *guard) {
    GuardView *view = mem_alloc(1, sizeof *view);
    size_t ended = size_min(guard->incidents_ended, GUARD_MAX_INCIDENTS);
    *view = (GuardView){
        .references = 1,
        .false_alarms = guard->false_alarms,
        .is_alone = guard_is_alone(guard),
        .sensor_count = guard->watches.count,
        .ballot = guard->ballot,
        .latest = withheld_copy_latest(&guard->withheld, GUARD_VIEW_ROWS),
        .kept_rows = guard->withheld.withheld,
        .faults = faults_copy(&guard->faults),
        .heard = faults_copy(&guard->heard),
        .faults_digest = faults_digest(&guard->faults),
        .heard_digest = faults_digest(&guard->heard),
        .incidents = mem_alloc(ended + size_min(guard->watches.count, GUARD_MAX_INCIDENTS),
                               sizeof(Incident)),
        .incidents_begun = guard->incidents_begun,
        .incidents_ended = guard->incidents_ended,
    };
    for (const RecentEntry *entry = guard->watches.newest; entry; entry = entry->older) {
        const Watch *watch = entry->value;
        if (view->latest_sensors.bytes < MAX_SENSOR_BYTES && watch->has_elder == 0) {
            recent_map_put(&view->latest_sensors, entry->key, 0, recent_entry_value(entry));
        }
        view->is_asking |= watch->change.sign != SIGN_NONE;
        if (watch->now.health) {
            recent_map_put(&view->unwell, entry->key, watch->now.health,
                           (Slice){(const char *)&watch->now, sizeof watch->now});
        }
        if (watch->now.health && view->incident_count < GUARD_MAX_INCIDENTS) {
            view->incidents[view->incident_count++] = watch_incident(watch, entry->key.data);
        }
    }
    show_heard_faults(view);
    for (size_t i = 1; i <= ended; i++) {
        view->incidents[view->incident_count++] =
            guard->ended[(guard->incidents_ended - i) % GUARD_MAX_INCIDENTS];
    }
    for (size_t i = 0; i < view->incident_count; i++) {
        view->is_asking |= view->incidents[i].change.sign != SIGN_NONE;
        view->incident_digest += incident_digest(&view->incidents[i]);
    }
    return view;
}

GuardView *guard_view_retain(const GuardView *view) {
    GuardView *shared = (GuardView *)view;
    if (shared) {
        shared->references++;
    }
    return shared;
}

void guard_view_release(const GuardView *view) {
    GuardView *shared = (GuardView *)view;
    if (shared && --shared->references == 0) {
        recent_map_free(&shared->unwell);
        recent_map_free(&shared->latest_sensors);
        withheld_free(&shared->latest);
        faults_free(&shared->faults);
        faults_free(&shared->heard);
        free(shared->incidents);
        free(shared);
    }
}

const Finding *guard_view_finding(const GuardView *view, const char *series) {
    const RecentEntry *entry = recent_map_find(&view->unwell, slice_of(series));
    return entry ? entry->value : NULL;
}

cJSON *guard_view_incidents(const GuardView *view, const ModelSpec *spec, const char *agent,
                            size_t most) {
    cJSON *array = cJSON_CreateArray();
    size_t counts[2] = {0, 0};
    for (size_t i = 0; i < view->incident_count; i++) {
        if (counts[view->incidents[i].outcome != ENDING_NONE]++ < most) {
            cJSON_AddItemToArray(array, incident_to_json(&view->incidents[i], spec, agent));
        }
    }
    return array;
}

void guard_view_foretell(const GuardView *view, const ModelSpec *spec, RecentMap *sensors,
                         RowTurns rows, Finding *findings) {
    Judge judge = judge_new(spec, view->false_alarms);
    RowBlock row;
    bool is_partial = false;
    while (row_turns_next(&rows, &row, &is_partial)) {
        Slice series = slice_of(block_series(&row, 0));
        const RecentEntry *known = recent_map_find(&view->latest_sensors, series);
        bool is_new = !recent_map_find(sensors, series);
        Watch *watch = recent_map_use(sensors, series, 0, watch_bytes(&judge));
        const Finding *standing = guard_view_finding(view, series.data);
        if (is_new && known && known->size == watch_bytes(&judge)) {
            memcpy(watch, known->value, known->size);
        }
        if (is_new && standing && standing->health > watch->now.health) {
            watch->inherited = *standing;
        }
        *findings++ =
            watch_judge(watch, &judge, NULL, &row, (SensorRow){.is_alone = view->is_alone}).finding;
    }
    judge_free(&judge);
}
