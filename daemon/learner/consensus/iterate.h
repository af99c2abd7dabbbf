/* What both consensus schedules keep: an estimate, its step rule, its rows, and the guard. It is
 * the first member of each one's state. */
#pragma once

#include "daemon/learner/consensus/pipeline.h"

typedef struct {
    Pipeline pipeline;
    Stepper stepper;
    Estimate *estimate;
    size_t size;            /* of the coefficients */
    uint64_t borrowed_rows; /* behind a neighbour's estimate; shown while it has none of its own */
    bool has_diverged;      /* the estimate is zero, and rows wait until the step is changed */
    double suggested_step;
    double *errors; /* scratch: batch x targets, then a sum for each target */
} Iterate;

size_t iterate_message_bytes(const FeatureMap *map, const Learning *learning);
void iterate_init(Iterate *iterate, const Learner *learner);
void iterate_free(Iterate *iterate);
bool iterate_wants_record(const Learner *learner);
void iterate_take_record(Learner *learner, ParsedRecord *record);
const Estimate *iterate_estimate(const Learner *learner);

/* Scores the rows at the estimate, and adds the steps on them to `into`, a batch at a time. `into`
 * may be the estimate's coefficients. */
void iterate_learn(Iterate *iterate, Learner *learner, Batch rows, double *into);
/* Whether `values` may be stored, served and sent. If not, the agent has diverged. */
bool iterate_guard(Iterate *iterate, Learner *learner, const double *values);
/* Call when rows were learned, or with the rows behind a neighbour's estimate. */
void iterate_count_rows(Iterate *iterate, const Learner *learner, uint64_t borrowed_rows);
/* Reads one estimate's worth of numbers from a peer or a snapshot. */
bool iterate_read_values(const Iterate *iterate, WireReader *reader, double *values, Error *error);

void iterate_encode(const Iterate *iterate, Buffer *out);
/* Returns whether the stored estimate was dropped: it had blown up, and the step has changed. */
bool iterate_decode(Iterate *iterate, Learner *learner, WireReader *reader);
void iterate_report(const Iterate *iterate, AgentReport *report);
