/* Every origin that any agent of an `exact` fleet reports, and how much of it each model needs. */
#pragma once

#include "proto/format/convergence.h"

typedef struct {
    Origin newest; /* the highest version reported anywhere */
    Origin needed; /* a running agent's noted rows; all of an origin that no longer grows */
    bool is_live;
    bool is_forgotten;
} LedgerEntry;

typedef struct {
    LedgerEntry *entries; /* in the order of origin_compare() */
    size_t count;
    size_t capacity;
} Ledger;

Ledger ledger_gather(const Sighting *sightings, size_t count);
void ledger_free(Ledger *ledger);
/* The rows that are not forgotten. */
uint64_t ledger_rows(const Ledger *ledger);
/* False, with the first shortfall in words, unless the report's model holds all that is needed and
 * leaves out all that is forgotten. */
bool ledger_is_met(const Ledger *ledger, const AgentReport *report, Buffer *shortfall);
