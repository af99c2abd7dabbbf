#include "daemon/learner/screening.h"

#include "proto/base/memory.h"

#include <stdlib.h>

/* Writes the releases that are about that record, and counts them. */
static size_t releases_ahead(const Rulings *rulings, uint64_t sequence, Release *releases) {
    size_t count = 0;
    for (const Ruling *ruling = rulings->items; ruling < rulings->items + rulings->count;
         ruling++) {
        if (ruling->release.kind == RELEASE_ALL && sequence <= ruling->through) {
            releases[count++] = ruling->release;
        }
    }
    return count;
}

void screening_run(Screening *screening, const ParsedRecord *records, size_t count) {
    Guard *guard = screening->guard;
    Release *ahead = mem_alloc(screening->rulings->count, sizeof *ahead);
    screening->admitted = mem_alloc(count, sizeof(RowBlock));
    screening->count = count;
    for (size_t i = 0; i < count; i++) {
        const ParsedRecord *record = &records[i];
        RowBlock *admitted = &screening->admitted[i];
        size_t foreseen = releases_ahead(screening->rulings, record->sequence, ahead);
        *admitted = block_new(record->rows.input_count, record->rows.target_count);
        guard_turn_to(guard, record->sequence, ahead, foreseen);
        guard_screen(guard, &record->rows, &record->partial, record->time_s, admitted);
        size_t by_rows = record->rows.count ? admitted->count : 0;
        guard_consult(guard, admitted);
        if (record->release.kind != RELEASE_NONE) {
            guard_release(guard, record->release, admitted);
        }
        screening->has_new_release |= record->release.kind == RELEASE_ALL && foreseen == 0;
        screening->is_revised |= admitted->count > by_rows;
    }
    guard_turn_to(guard, count ? records[count - 1].sequence : 0, NULL, 0);
    free(ahead);
    screening->view = guard_view(guard);
}

void screening_free(Screening *screening) {
    for (size_t i = 0; i < screening->count; i++) {
        block_free(&screening->admitted[i]);
    }
    free(screening->admitted);
    guard_view_release(screening->view);
}
