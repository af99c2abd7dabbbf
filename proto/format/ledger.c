#include "proto/format/ledger.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static size_t position_of(const Ledger *ledger, const Origin *origin) {
    size_t low = 0;
    size_t high = ledger->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (origin_compare(&ledger->entries[middle].newest, origin) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static LedgerEntry *enter(Ledger *ledger, const Origin *origin) {
    size_t at = position_of(ledger, origin);
    if (at >= ledger->count || origin_compare(&ledger->entries[at].newest, origin) != 0) {
        ledger->entries =
            mem_reserve(ledger->entries, &ledger->capacity, ledger->count + 1, sizeof(LedgerEntry));
        memmove(ledger->entries + at + 1, ledger->entries + at,
                (ledger->count++ - at) * sizeof(LedgerEntry));
        ledger->entries[at] = (LedgerEntry){.newest = *origin, .needed = *origin};
    }
    LedgerEntry *entry = &ledger->entries[at];
    if (origin_compare_versions(origin, &entry->newest) > 0) {
        entry->newest = *origin;
    }
    if (!entry->is_live) {
        entry->needed = entry->newest;
    }
    return entry;
}

Ledger ledger_gather(const Sighting *sightings, size_t count) {
    Ledger ledger = {0};
    for (const Sighting *sighting = sightings; sighting < sightings + count; sighting++) {
        const AgentReport *report = sighting->report;
        if (report == NULL || sighting->standing == STANDING_REFUSED) {
            continue;
        }
        Origin own = report_own_origin(report);
        LedgerEntry *entry = enter(&ledger, &own);
        entry->is_live = true;
        entry->needed = own;
        entry->needed.rows = sighting->noted_rows;
        for (size_t i = 0; i < report->origin_count; i++) {
            enter(&ledger, &report->origins[i]);
        }
        for (size_t i = 0; i < report->forgotten_count; i++) {
            enter(&ledger, &report->forgotten[i])->is_forgotten = true;
        }
    }
    return ledger;
}

void ledger_free(Ledger *ledger) {
    free(ledger->entries);
    *ledger = (Ledger){0};
}

uint64_t ledger_rows(const Ledger *ledger) {
    uint64_t rows = 0;
    for (size_t i = 0; i < ledger->count; i++) {
        rows += ledger->entries[i].is_forgotten ? 0 : ledger->entries[i].newest.rows;
    }
    return rows;
}

/* `held` is NULL when the model has nothing of the origin. */
static bool entry_is_met(const LedgerEntry *entry, const Origin *held, const char *holder,
                         Buffer *shortfall) {
    const Origin *needed = &entry->needed;
    if (entry->is_forgotten) {
        if (held != NULL) {
            buffer_printf(shortfall, "the model of %s still holds the forgotten rows of %s", holder,
                          needed->id);
        }
        return held == NULL;
    }
    if (held != NULL ? origin_compare_versions(held, needed) >= 0 : needed->rows == 0) {
        return true;
    }
    if (held != NULL && held->generation < needed->generation) {
        buffer_printf(shortfall, "the model of %s lacks the rebuilt rows of %s", holder,
                      needed->id);
    } else {
        buffer_printf(shortfall, "the model of %s covers %" PRIu64 " of the %" PRIu64 " rows of %s",
                      holder, held != NULL ? held->rows : 0, needed->rows, needed->id);
    }
    return false;
}

bool ledger_is_met(const Ledger *ledger, const AgentReport *report, Buffer *shortfall) {
    const Origin **held = mem_alloc(ledger->count + 1, sizeof(const Origin *));
    for (size_t i = 0; i < report->origin_count; i++) {
        held[position_of(ledger, &report->origins[i])] = &report->origins[i];
    }
    bool met = true;
    for (size_t i = 0; i < ledger->count && met; i++) {
        met = entry_is_met(&ledger->entries[i], held[i], report->id, shortfall);
    }
    free(held);
    return met;
}
