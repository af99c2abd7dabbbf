/* The rows of a run, in memory: each agent's, and those that only ever get scored. */
#pragma once

#include "client/init/plan.h"
#include "client/run/deck.h"

/* The owner of a test row that is no more one agent's than another's. */
#define OWNER_ALL SIZE_MAX

typedef struct {
    const ModelSpec *draft; /* borrowed: what records are dealt by, if not the plan's model */
    Pieces *hands;
    Pieces *feeds;     /* among those: the records that each agent is sent */
    RowBlock *streams; /* the rows that they make, of each file or of each agent's series */
    size_t stream_count;
    RowBlock *parts; /* each agent's; views of the streams */
    size_t part_count;
    uint64_t rows;
    RowBlock test;
    RowBlock last_readings; /* beside `test`, for a forecast */
    size_t *owners;         /* beside `test`: the agent whose own row it is */
    NameIndex series;       /* of a single file that is dealt out by them; else empty */
} Dataset;

/* Reads the plan's files, holds a fifth of their records out if `hold_out`, and deals out the rest.
 * `dataset` starts as {0} but for `draft`. Free it also after an error. */
bool dataset_load(Dataset *dataset, Plan *plan, bool hold_out, Error *error);
/* Adds a file to the test rows. Rows of a series that was dealt out are its agent's, and the rest
 * are `owner`'s. */
bool dataset_add_test(Dataset *dataset, Plan *plan, const char *name, size_t owner, Error *error);
/* Of the rows to learn alone. */
Sample dataset_sample(const Dataset *dataset);
void dataset_free(Dataset *dataset);

/* Whether a row is made of several records, which then cannot be shuffled. */
bool dataset_needs_order(const ModelSpec *spec);
/* Which rows are held out, in words. */
const char *dataset_hold_out_rule(const Plan *plan);
