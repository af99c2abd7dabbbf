#include "proto/health/faults.h"

#include "proto/base/memory.h"

#include <stdlib.h>

static bool overlaps(const Fault *a, const Fault *b) {
    return a->from <= b->to && b->from <= a->to && a->finding.column == b->finding.column &&
           strcmp(a->series.text, b->series.text) == 0;
}

void faults_add(FaultList *faults, const Fault *fault) {
    Fault added = *fault;
    bool is_full = faults->count >= FAULTS_MAX;
    size_t kept = 0;
    for (size_t i = 0; i < faults->count; i++) {
        const Fault *other = &faults->items[i];
        if (overlaps(other, &added)) {
            added.finding.start_s = fmin(added.finding.start_s, other->finding.start_s);
            added.from = fmin(added.from, other->from);
            added.to = fmax(added.to, other->to);
            added.end_s = fmax(added.end_s, other->end_s);
        } else if (is_full && isfinite(other->to)) {
            is_full = false;
            faults->horizon = fmax(faults->horizon, other->to);
        } else {
            faults->items[kept++] = *other;
        }
    }
    faults->items = mem_resize(faults->items, kept + 1, sizeof added);
    faults->items[kept] = added;
    faults->count = kept + 1;
}

void faults_adopt(FaultList *faults, const ModelSpec *own, const FaultList *others,
                  const ModelSpec *theirs) {
    faults->horizon = fmax(faults->horizon, others->horizon);
    for (size_t i = 0; i < others->count; i++) {
        Fault fault = others->items[i];
        if (finding_restate(&fault.finding, theirs, own)) {
            faults_add(faults, &fault);
        }
    }
}

void faults_end(FaultList *faults, const char *series, double place, double time_s) {
    for (size_t i = 0; i < faults->count; i++) {
        Fault *fault = &faults->items[i];
        if (isinf(fault->to) && strcmp(fault->series.text, series) == 0) {
            fault->to = place;
            fault->end_s = time_s;
        }
    }
}

void faults_remove(FaultList *faults, const char *series, double first, double last) {
    size_t kept = 0;
    for (size_t i = 0; i < faults->count; i++) {
        const Fault *fault = &faults->items[i];
        if ((series && strcmp(fault->series.text, series) != 0) || fault->change < first ||
            fault->change > last) {
            faults->items[kept++] = *fault;
        }
    }
    faults->count = kept;
}

bool faults_cover(const FaultList *faults, const char *series, double from, double to) {
    for (size_t i = 0; i < faults->count; i++) {
        const Fault *fault = &faults->items[i];
        if (from < fault->to && to <= fault->to && fault->from <= from &&
            fault_is_of(fault, series)) {
            return true;
        }
    }
    return false;
}

double faults_reach(const FaultList *faults) {
    double reach = 0;
    for (size_t i = 0; i < faults->count; i++) {
        reach = fmax(reach, faults->items[i].to);
    }
    return reach;
}

uint64_t faults_digest(const FaultList *faults) {
    uint64_t digest = 0;
    for (size_t i = 0; i < faults->count; i++) {
        digest += wire_hash((Slice){(const char *)&faults->items[i], sizeof(Fault)});
    }
    return digest;
}

FaultList faults_copy(const FaultList *faults) {
    return (FaultList){mem_copy(faults->items, faults->count, sizeof(Fault)), faults->count,
                       faults->horizon};
}

void faults_free(FaultList *faults) {
    free(faults->items);
    *faults = (FaultList){0};
}

void faults_encode(const FaultList *faults, Buffer *out) {
    wire_put_slice(out, (Slice){(const char *)faults->items, faults->count * sizeof(Fault)});
    wire_put_f64(out, faults->horizon);
}

FaultList faults_decode(WireReader *reader, const ModelSpec *spec) {
    Slice bytes = wire_get_slice(reader);
    size_t count = bytes.size / sizeof(Fault);
    FaultList faults = {mem_copy(bytes.data, count, sizeof(Fault)), count, wire_get_f64(reader)};
    reader->failed |= bytes.size % sizeof(Fault) != 0;
    for (size_t i = 0; i < count; i++) {
        reader->failed |= faults.items[i].series.text[SERIES_MAX_NAME_BYTES] != '\0' ||
                          !finding_is_sound(&faults.items[i].finding, spec);
    }
    return faults;
}
