/* Sums of classes hold near the model that they were taken at. When the fleet's model has moved far
 * from there, an agent takes those of its open rows anew, and publishes them as a new generation.
 * Over the fleet, these revisions are the steps of a damped Newton's method. */
#include "daemon/learner/exact/exact.h"

/* So many at most, until the fleet's rows have changed by a tenth. This bounds the traffic, and
 * ends any back and forth. */
enum { MAX_REVISIONS = 8, RENEWAL_ONE_IN = 10 };

void revisions_note_solve(Learner *learner, Summary *others) {
    Exact *exact = learner->learning;
    Revisions *revisions = &exact->revisions;
    summary_free(revisions->others);
    revisions->others = others;
    revisions->needs_check = true;
    uint64_t rows = exact->solution->estimate->rows;
    uint64_t change =
        rows > revisions->fleet_rows ? rows - revisions->fleet_rows : revisions->fleet_rows - rows;
    if (change > revisions->fleet_rows / RENEWAL_ONE_IN) {
        revisions->fleet_rows = rows;
        revisions->count = 0;
    }
}

/* The model must hold the agent's latest sums, and no row may be waiting for learning.min_new_rows.
 */
static bool can_revise(const Learner *learner) {
    const Exact *exact = learner->learning;
    Origin own = learner_origin(learner, 0);
    const Origin *covered = origins_find(&exact->solution->covered, &own);
    return covered && covered->generation == own.generation &&
           covered->rows >= exact->captured_rows &&
           exact->shareable_rows == learner->rows_learned &&
           exact->revisions.count < MAX_REVISIONS && !learner->is_dormant &&
           !learner->is_replaying && !salvage_is_pending(learner);
}

void revisions_plan(Learner *learner, LearnPlan *plan) {
    Exact *exact = learner->learning;
    Revisions *revisions = &exact->revisions;
    if (revisions->others) {
        accumulator_set_others(learner->own_sums->accumulator, revisions->others);
        revisions->others = NULL;
    }
    if (revisions->needs_check && !plan->captures && learner->own_sums->queue.count == 0 &&
        !exact->needs_solve && !exact->is_solving) {
        revisions->needs_check = false;
        revisions->is_checking = can_revise(learner);
        plan->checks = revisions->is_checking ? exact->solution->estimate : NULL;
    }
}

void revisions_note_learned(Learner *learner) {
    Revisions *revisions = &((Exact *)learner->learning)->revisions;
    revisions->count += revisions->is_checking && learner->own_sums->is_revised;
    revisions->is_checking = false;
}
