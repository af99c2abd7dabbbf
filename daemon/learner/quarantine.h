/* The part of the guard that takes the fleet: whether a change that this agent's sensors have seen
 * is their fault, or the world's. */
#pragma once

#include "daemon/learner/learner.h"

/* What the guard of an agent makes of its sensors. It is the agent's note on the board. */
typedef struct {
    uint16_t judged;  /* sensors with enough of a past */
    uint16_t changed; /* of those, the ones that have lately left it */
    uint16_t round;   /* 1 for a first change, 2 for one that follows it closely, and so on */
} ChangeVote;

/* Starts as {0}. */
typedef struct {
    GuardView *view; /* after the last rows learned; NULL without a guard */
    ChangeVote vote;
    bool is_explained;         /* the fleet's model fits the pending rows... */
    uint64_t checked_round;    /* ...as of this round... */
    bool is_checked;           /* ...and of this view */
    uint64_t release_sequence; /* of the last release in the log */
} Quarantine;

/* Takes the reference. */
void quarantine_set_view(Learner *learner, GuardView *view);
/* Call after every event. */
void quarantine_advance(Learner *learner);
void quarantine_report(const Learner *learner, AgentReport *report);
