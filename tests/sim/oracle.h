/* The right answers, reached without the code under test: from the acknowledged rows, by a batch
 * solver and by the recursion as the paper writes it. A mismatch is the cluster's failure. */
#pragma once

#include "tests/sim/cluster.h"

/* The intercept, x1 and x2. */
enum { SIM_WIDTH = 3 };

/* After every event: the estimate is finite, and each new `exact` model is the ridge fit of just
 * the acknowledged rows that it claims to cover. */
void oracle_check_step(Cluster *cluster, size_t index);
/* After healing: `exact` agents cover all rows of every living origin, and all agents agree. */
void oracle_check_rest(Cluster *cluster);
/* How far the worst agent's predictions are from those of the ridge fit of all rows that the first
 * `members` machines acknowledged and still contribute: the root mean square over those rows. */
double oracle_distance(const Cluster *cluster, size_t members);
/* The same of one agent. */
double oracle_distance_of(const Cluster *cluster, size_t machine, size_t members);
/* Judges the fleet. An admm fleet may be `converged` only within 1.5 times its tolerance. */
Verdict oracle_check_verdict(Cluster *cluster);
/* Every agent is at `rounds` of the published recursion, under the fleet file's weights and then
 * under those of the one topology that replaced them. */
void oracle_check_recursion(Cluster *cluster, uint64_t rounds);
