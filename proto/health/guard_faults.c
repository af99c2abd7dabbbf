/* What passes between guards: the faults that one has found, and at a take-over its alarms. */
#include "proto/health/guard_state.h"

#include "proto/base/memory.h"

#include <stdio.h>

void guard_follow_fault(Guard *guard, Watch *watch, const char *series, const Finding *finding,
                        double place) {
    double change = watch->change.sign ? watch->change_number : 0;
    double blamed = finding->health ? finding->column + 1.0 : 0;
    if (watch->rows == 1 || (watch->blamed > 0 && blamed == 0)) {
        faults_end(&guard->faults, series, place, watch->last_s);
    }
    if (blamed > 0 && blamed != watch->blamed) {
        Fault fault = {.finding = *finding,
                       .from = watch->kept_from,
                       .to = INFINITY,
                       .end_s = INFINITY,
                       .change = change};
        snprintf(fault.series.text, sizeof fault.series.text, "%s", series);
        faults_add(&guard->faults, &fault);
    }
    watch->blamed = blamed;
}

static bool has_admitted(const Guard *guard, const Fault *fault) {
    const char *series = fault->series.text;
    if (faults_cover(&guard->heard, series, fault->from, fault->to) ||
        faults_cover(&guard->faults, series, fault->from, fault->to)) {
        return false;
    }
    for (const RecentEntry *entry = guard->watches.oldest; entry; entry = entry->newer) {
        const Watch *watch = entry->value;
        if (watch->last_admitted >= fault->from && fault_is_of(fault, entry->key.data)) {
            return true;
        }
    }
    return false;
}

bool guard_hear_faults(Guard *guard, const FaultList *faults) {
    bool is_late = false;
    for (size_t i = 0; i < faults->count && !is_late; i++) {
        is_late = has_admitted(guard, &faults->items[i]);
    }
    faults_free(&guard->heard);
    guard->heard = faults_copy(faults);
    guard->barred_until = faults_reach(faults);
    guard->may_unbar = true;
    return is_late;
}

typedef struct {
    const Guard *guard;
    RowBlock *admitted;
} Unbarring;

static bool stays_barred(void *context, const RowBlock *row, WithheldNote *note) {
    const Unbarring *unbarring = context;
    const Guard *guard = unbarring->guard;
    const char *series = block_series(row, 0);
    if (note->verdict != ROW_BARRED || note->place < guard->heard.horizon ||
        faults_cover(&guard->heard, series, note->place, note->place) ||
        faults_cover(&guard->faults, series, note->place, note->place)) {
        return true;
    }
    block_append(unbarring->admitted, row);
    const RecentEntry *entry = recent_map_find(&guard->watches, slice_of(series));
    if (entry) {
        Watch *watch = entry->value;
        watch->last_admitted = fmax(watch->last_admitted, note->place);
    }
    return false;
}

void guard_unbar(Guard *guard, RowBlock *admitted) {
    if (guard->may_unbar) {
        guard->may_unbar = false;
        withheld_sift(&guard->withheld, NULL, stays_barred, &(Unbarring){guard, admitted});
    }
}

static bool reads_targets(const ModelSpec *spec, const ModelSpec *earlier) {
    for (size_t i = 0; i < earlier->target_count; i++) {
        if (watched_twin(spec, &earlier->targets[i]) == SIZE_MAX) {
            return false;
        }
    }
    return true;
}

/* Unless the guard has found as much by itself, or could never see the alarm end. */
static void inherit_watch(Guard *guard, const Guard *old, const RecentEntry *entry) {
    const ModelSpec *spec = guard->judge.spec;
    const char *series = entry->key.data;
    const Watch *before = entry->value;
    const RecentEntry *known = recent_map_find(&guard->watches, entry->key);
    const Watch *own = known ? known->value : &(Watch){0};
    const Judge *judge = &old->judge;
    const Sensor *sensor = before->has_elder != 0 ? elders_find(old->elders, series, &judge)
                                                  : (const Sensor *)before->sensor;
    Watch taken = *before;
    bool is_news = before->blamed > 0
                       ? own->blamed == 0
                       : before->now.health > HEALTH_SPIKING && own->now.health <= HEALTH_SPIKING;
    if (!is_news || !reads_targets(spec, judge->spec) ||
        !finding_restate(&taken.now, old->judge.spec, spec)) {
        return;
    }
    if (!finding_restate(&taken.worst, old->judge.spec, spec)) {
        taken.worst = taken.now;
    }
    taken.blamed = before->blamed > 0 ? taken.now.column + 1.0 : 0;
    taken.has_elder = true;
    taken.rows_under_elder = 0;
    taken.has_pending = own->has_pending;
    taken.last_admitted = own->last_admitted;
    taken.change_arrival_s = NAN;
    taken.earlier = (SensorChange){0};
    guard->incidents_begun += own->worst.health == HEALTH_OK;
    if (taken.change.sign && !own->change.sign) {
        ballot_add(&guard->ballot, &taken.change);
    }
    Watch *watch = recent_map_use(&guard->watches, entry->key, known ? known->tag : entry->tag,
                                  watch_bytes(&guard->judge));
    memset(watch, 0, watch_bytes(&guard->judge));
    *watch = taken;
    elders_add(&guard->elders, spec, judge, guard->false_alarms, series, sensor);
}

void guard_inherit(Guard *guard, const Guard *old) {
    for (const RecentEntry *entry = old->watches.oldest; entry; entry = entry->newer) {
        inherit_watch(guard, old, entry);
    }
    FaultList faults = {0};
    faults_adopt(&faults, guard->judge.spec, &old->faults, old->judge.spec);
    for (size_t i = 0; i < faults.count; i++) {
        Fault *fault = &faults.items[i];
        const RecentEntry *entry = recent_map_find(&guard->watches, slice_of(fault->series.text));
        const Watch *watch = entry ? entry->value : &(Watch){0};
        if (isinf(fault->to) && watch->blamed == 0) {
            fault->to = guard->record + 1;
            fault->end_s = watch->last_s;
        }
        fault->change = isinf(fault->to) && watch->change.sign ? watch->change_number : 0;
        faults_add(&guard->faults, fault);
    }
    faults_free(&faults);
    guard->ballot.sensors = (uint32_t)guard->watches.count;
    guard->has_news = true;
}
