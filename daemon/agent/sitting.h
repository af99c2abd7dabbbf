/* An agent's part in one shaping of one model: it answers the leader's questions, off the loop,
 * from the records that its log held at the first of them. */
#pragma once

#include "daemon/agent/agent.h"

typedef struct Sitting Sitting;

/* The log stays whole until the sitting has ended. Rows that the guard of `learner`, which may be
 * NULL, keeps from the fleet are left out. */
Sitting *sitting_new(Agent *agent, const Learner *learner);
/* Answers the inquiry with this agent's id and its answer, each as a byte string, and its
 * learner_stake(). */
void sitting_answer(Sitting *sitting, uint64_t inquiry, Slice question, uint64_t stake);
/* A job under way ends soon, and answers nothing. Takes NULL too. */
void sitting_end(Sitting *sitting);
/* The same form of answer, from an agent that has nothing to say. */
void sitting_pass(Agent *agent, uint64_t inquiry);
