/* Whether a fleet has converged, from its agents' reports alone. The coordinator, `meshfit wait`
 * and the simulator share this one test. */
#pragma once

#include "proto/fleet/report.h"
#include "proto/fleet/topology.h"

typedef enum { STANDING_UP, STANDING_DOWN, STANDING_REFUSED } Standing;
/* Indexed by Standing. */
extern const char *const STANDING_NAMES[];

/* What is known of one member. */
typedef struct {
    Standing standing;
    const char *cause;         /* of not being up */
    const AgentReport *report; /* the latest; may be NULL unless it is up */
    uint64_t noted_rows;       /* the accepted rows that the fleet must have learned */
    bool is_early;             /* the report predates the moment that is being judged */
    double closest_approach;   /* its least distance since that moment; INFINITY if not known */
} Sighting;

typedef struct {
    double tolerance;
    double target_scale; /* turns a reported rmse into scaled units; 0 when not known */
} Agreement;

typedef struct {
    bool converged;
    bool diverged;
    char reason[ERROR_MESSAGE_SIZE]; /* the first thing missing; empty when converged */
    char waiting_for[AGENT_ID_SIZE]; /* the agent that holds up a lockstep fleet, or empty */
    double disagreement;             /* NaN when no agent is up */
    uint64_t rows_held_back;         /* of `rows`: those that stay home for want of a full batch */
    double distance;                 /* admm: from the pooled fit; NaN when it cannot be told */
    bool needs_exchanges;            /* admm: all is well, and only more gossip is missing */
    uint64_t rows; /* accepted; under exact with those of retired agents, less the forgotten */
} Verdict;

/* Fills `distances` with how far each agent's predictions at the probes are from their mean, as a
 * root mean square: NaN for a NULL report, or one with other probes. Returns the mean's own size.
 */
double convergence_distances(const AgentReport *const *reports, size_t count, double *distances);

/* `sightings` are in the order of the topology's members. */
Verdict convergence_judge(const Topology *topology, const Sighting *sightings, Agreement agreement);
