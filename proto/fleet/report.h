/* What an agent says of itself in GET /v1/status. Convergence is judged from these alone. */
#pragma once

#include "proto/fit/admm/progress.h"
#include "proto/fit/method.h"
#include "proto/fleet/peer_report.h"
#include "proto/health/health.h"

enum { REPORT_PROBE_ROWS = 32 };
/* An agent that gathers others' reports answers by then, with those that it has. */
enum { INQUIRY_LIMIT_MS = 120000 };

/* One life of one agent, and how much of it is meant. Versions order by (generation, rows,
 * checksum). */
typedef struct {
    char id[AGENT_ID_SIZE];
    uint64_t incarnation;
    uint64_t generation; /* grows with each rebuild, which may lower `rows` */
    uint64_t rows;
    uint64_t checksum; /* of the summary; it travels only in digests, and is 0 where unknown */
} Origin;

/* Under learning.personal. */
typedef struct {
    uint64_t rows;   /* of the agent's own, that it was fitted on */
    uint64_t series; /* that have a correction */
    bool is_behind;  /* the agent's rows or the fleet's model have changed since */
} PersonalReport;

/* The latest request of someone who waits for the fleet. */
typedef struct {
    uint64_t id;   /* chosen by the asker; 0 for none */
    uint64_t rows; /* accepted when the agent first heard of it */
} Flush;

typedef struct {
    char id[AGENT_ID_SIZE];
    uint64_t incarnation;
    uint64_t generation;
    uint64_t fingerprint;
    Learning learning;
    uint64_t version;         /* of the model: 1 in a fleet file */
    char change[REASON_SIZE]; /* how it is getting the next one, in words; else empty */
    bool serves_old_version;  /* until this one has the fleet's rows */

    uint64_t rows; /* accepted by this incarnation */
    uint64_t rows_learned;
    uint64_t rows_held_back; /* by a partial lockstep batch, or by learning.min_new_rows */
    uint64_t rows_deferred;  /* that learning.publish lets wait */
    uint64_t rows_shared;    /* exact: that a neighbour is known to hold */
    uint64_t model_rows;     /* behind the served model */
    uint64_t round;          /* solves, live steps, or lockstep rounds */
    Flush flush;
    bool is_forgotten; /* it refuses rows until it is reset, and no model covers it */
    bool is_solving;   /* exact: the served model lags behind the summaries held */
    bool is_releasing; /* withheld rows are about to be learned */
    bool is_member;    /* of the newest topology it knows */

    uint64_t topology_version; /* in force */
    uint64_t topology_hash;
    uint64_t topology_round;           /* lockstep: the first round under it */
    uint64_t pending_topology_version; /* lockstep: known but not yet in force, or 0 */

    /* An agent that lacks a batch names itself. */
    char waiting_for[AGENT_ID_SIZE]; /* lockstep: who holds up its round, if anyone */
    bool stream_ended;               /* lockstep: it goes on with empty batches */
    bool is_paused;                  /* lockstep: ended, and in agreement with its neighbours */

    double rmse;      /* of recent rows, each scored before it was learned; NaN before any */
    double past_rmse; /* its long-run level; NaN before there is one */
    double log_loss;  /* for classes, in the place of rmse; otherwise NaN or 0 */
    bool is_drifting; /* a sensor has changed; or, without a guard, rmse has left past_rmse */
    bool has_diverged;

    PersonalReport personal;

    Health health; /* under learning.guard: that of its worst sensor */
    char health_reason[REASON_SIZE];
    uint64_t rows_withheld; /* of rows_learned */
    uint64_t ballots;       /* a digest of the fleet's, as it knows them; 0 without a guard */
    cJSON *incidents;       /* an array, or NULL */

    double suggested_step;     /* one that would work, once it has diverged */
    char problem[REASON_SIZE]; /* why it cannot learn, in words; empty when it can */

    PeerReport *peers; /* its neighbours */
    size_t peer_count;
    PeerReport *strangers; /* callers lately refused that are not those neighbours */
    size_t stranger_count;

    Origin *origins; /* exact: what the served model covers */
    size_t origin_count;
    Origin *forgotten; /* what it leaves out for good; only id and incarnation count */
    size_t forgotten_count;

    uint64_t contributed_rows; /* admm: its own rows that its last step took in */
    AdmmProgress progress;     /* admm */

    /* Scaled predictions at REPORT_PROBE_ROWS inputs that depend only on the model's
     * definition, so the same index means the same input and target at every agent. */
    double *probes;
    size_t probe_count;
} AgentReport;

/* Adds `health`, which is null without a guard, `health_reason` and `withheld`. */
void report_add_health(const AgentReport *report, cJSON *json);
cJSON *report_to_json(const AgentReport *report);
/* Ignores keys that it does not know. Free `report` also after an error. */
bool report_from_json(const cJSON *json, AgentReport *report, Error *error);
void report_free(AgentReport *report);

/* Orders by (id, incarnation). */
int origin_compare(const Origin *a, const Origin *b);
/* Orders two versions of one origin. */
int origin_compare_versions(const Origin *a, const Origin *b);
/* The agent's own origin, with every row that it has accepted. */
Origin report_own_origin(const AgentReport *report);
/* Whether the two would compute the same model from the same rows. */
bool report_same_settings(const AgentReport *a, const AgentReport *b);
