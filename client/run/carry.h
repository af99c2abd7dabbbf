/* A setting is sent only when it changes, so whoever is dealt later records has to be told of it.
 */
#pragma once

#include "proto/base/json.h"
#include "proto/rows/binding.h"

typedef struct {
    const ModelSpec *spec;
    Binding binding; /* the settings, then the time and the series */
    size_t setting_count;
    cJSON **known; /* for each series, by its number: a record of just its settings */
    size_t count;
} Carry;

/* Borrows `spec`. */
Carry carry_new(const ModelSpec *spec);
/* If the record changes a setting, appends one of JSON with all those of its series. */
bool carry_follow(Carry *carry, const Record *record, const Dialect *dialect, size_t series,
                  Buffer *out);
void carry_free(Carry *carry);
