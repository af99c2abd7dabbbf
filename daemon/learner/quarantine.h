/* The guard's way to the fleet: it posts its ballot as a note on the board, and hears the others'.
 * It also hears the faults that the agent's other learners have found. */
#pragma once

#include "daemon/learner/learner.h"

/* Starts as {0}. */
typedef struct {
    GuardView *view; /* after the last rows learned; NULL without a guard */
    bool is_posted;  /* that view's ballot */

    uint64_t board_changes; /* these two are as of the next two */
    uint64_t topology_hash;
    uint64_t ballots;          /* a digest of all members' notes... */
    uint64_t others;           /* ...and of all but this agent's */
    uint64_t others_heard;     /* by the guard */
    bool is_consulting;        /* a job is to apply those */
    uint64_t release_sequence; /* of the last release in the log */

    uint64_t witnesses; /* a digest of those learners' faults */
    FaultList faults;   /* of them, the ones in this model's columns */
    uint64_t faults_digest;
} Quarantine;

/* Takes the reference. */
void quarantine_set_view(Learner *learner, GuardView *view);
/* Call after every event. */
void quarantine_advance(Learner *learner);
/* Gives the guard the others' ballots and faults. No job may be under way. */
void quarantine_brief(Learner *learner);
/* Follows a release, after which only the log has the rows that are still withheld. */
void quarantine_recall(Learner *learner);
void quarantine_report(const Learner *learner, AgentReport *report);
