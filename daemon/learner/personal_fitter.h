/* Keeps an agent's personal model up with the fleet's estimate and with its own rows. It is never
 * stored: a restart fits it again from the sums and the kept rows. */
#pragma once

#include "daemon/core/allowance.h"
#include "daemon/learner/learner.h"

/* What a fit starts from. */
typedef struct {
    Estimate *fleet;
    uint64_t rows;
    bool covers_members;
} PersonalBasis;

/* Starts as {0}, and stays so unless learning.personal is set. */
typedef struct {
    Personal *personal; /* NULL until both the fleet and the agent have rows */
    PersonalBasis fitted;
    PersonalBasis latest;
    uint64_t changed_ms; /* when `latest` did */
    bool is_fitting;
    uint64_t fit_ms; /* how long the last took */
    Allowance fit_time;
} PersonalFitter;

void personal_fitter_free(PersonalFitter *fitter);
/* Starts a fit if one is due. It needs a moment between the learner's jobs. */
void personal_fitter_advance(Learner *learner);
/* On the calling thread, so that a restored agent serves its own model from the start. */
void personal_fitter_fit_now(Learner *learner);
void personal_fitter_report(const Learner *learner, AgentReport *report);
