/* The operations of each method and schedule. */
#include "daemon/learner/method.h"

static const MethodOps *const METHODS[METHOD_COUNT][SCHEDULE_COUNT] = {
    [METHOD_EXACT] = {&EXACT_METHOD},
    [METHOD_CONSENSUS] = {[SCHEDULE_LIVE] = &LIVE_METHOD, [SCHEDULE_LOCKSTEP] = &LOCKSTEP_METHOD},
    [METHOD_ADMM] = {&ADMM_METHOD},
};

const MethodOps *method_for(const Learning *learning) {
    return METHODS[learning->method][learning->schedule];
}
