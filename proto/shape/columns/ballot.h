/* How sites that cannot see each other's rows agree on columns. Each drafts a model as init would,
 * and tells that, less all that describes a few rows. */
#pragma once

#include "proto/base/json_read.h"
#include "proto/shape/plan.h"
#include "proto/shape/wishes.h"

/* {"model": its draft, unless that failed, "columns": [{"name", "use", "reason", "is_undecided",
 * "typical", "levels"}]}, for a plan that has been through plan_draft(). */
cJSON *ballot_new(const Plan *plan, bool has_draft);
bool ballot_check(const cJSON *ballot, Error *error);
/* The column that an input or a target of a `model` reads. */
const char *ballot_source(const cJSON *column);
/* Whether an array, which may be NULL, holds the name in any letter case. */
bool ballot_lists(const cJSON *names, const char *name);

typedef struct {
    const cJSON *json;
    double rows;
} Ballot;

/* The next version's `model`, with no features; NULL if the ballots give none, and `error` then
 * says why. They come in falling order of rows. `columns` gains the verdict on each. */
cJSON *ballots_count(const Ballot *ballots, size_t count, const Recipe *present,
                     const Wishes *wishes, cJSON *columns, Error *error);
