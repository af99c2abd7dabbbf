/* One version of one model at one agent: its recipe, its place in the log, its sums, its channel
 * and its part of the snapshot. Of other learners, it knows only what its owner shows it.
 *
 * It does no I/O and reads no clock. Its owner calls learner_advance() after every event. */
#pragma once

#include "daemon/core/log_source.h"
#include "daemon/learner/parse.h"
#include "daemon/learner/rulings.h"
#include "daemon/mesh/mesh.h"
#include "proto/fleet/recipe.h"
#include "proto/fleet/report.h"

typedef struct Learner Learner;

/* Slow work, as the first member of whatever it needs. */
struct Job {
    void (*run)(Job *job);
    void (*finish)(Learner *learner, Job *job);
    /* Follows finish(), or stands in for both when the agent is freed first. May be NULL. */
    void (*release)(Job *job);
    const GiveWay *give_way; /* for run() */
    Learner *learner;        /* NULL for a job of the agent itself */
};

/* Calls finish() and release(). */
void job_finish(Job *job);

/* Where a learner lives. All of it must outlive the learner. */
typedef struct {
    Core *core;
    Mesh *mesh;
    const LogSource *log;
    const char *id;
} LearnerHome;

/* Refuses a model too large to gossip, naming its size and the limit. */
bool learner_check_size(const Recipe *recipe, const FeatureMap *map, Error *error);

/* What a learner starts from. */
typedef struct {
    Recipe *recipe; /* the learner's, also if it cannot be made */
    uint64_t version;
    uint64_t incarnation;
    uint64_t first_record;
    const Rulings *rulings;
} LearnerPlan;

/* It is dormant: it reads and learns, but shares nothing until learner_take_over(). */
Learner *learner_new(const LearnerHome *home, const LearnerPlan *plan, Error *error);
/* Shows it the learner of the same model that it is to replace, or NULL: when it is new, and again
 * just before it takes over. */
void learner_follow(Learner *learner, const Learner *old, bool takes_over);
/* Whether another is reading the log in order to replace it. */
void learner_note_successor(Learner *learner, bool has_successor);
/* Call once it has read every record. From then on it has the model's channel. It gets the
 * forgotten origins of `old`, and what that holds of its peers if it still fits; `old` may be NULL,
 * or of another model. Its sums replace those of `old` everywhere once it has learned and saved
 * them. */
void learner_take_over(Learner *learner, const Learner *old);
/* Ends its work, and drops its owner's reference. Takes NULL too. */
void learner_retire(Learner *learner);
/* For whoever borrows from it across events. */
Learner *learner_retain(Learner *learner);
void learner_release(Learner *learner);
/* Does all that the last event has made possible. */
void learner_advance(Learner *learner);
/* It takes up no more rows, so that its jobs come to an end. */
void learner_stop(Learner *learner);

/* Rows. */

/* For the next record, once the learner has read all before it. Run it on any thread. */
Parse learner_begin_parse(const Learner *learner, Slice stream);
/* Tells of the next record, which is durable. It takes the rows of `parse`; without one, it reads
 * the text on the calling thread. */
void learner_commit(Learner *learner, const LogRecord *record, Parse *parse);
/* Reads on in the log, towards that record. */
void learner_read_log(Learner *learner, uint64_t last);

/* Verdicts on sensors. The other learners here must have guards. */

/* It keeps out what these have kept out for a fault in a column that it reads. Call it before each
 * learner_advance(). */
void learner_hear(Learner *learner, const Learner *const *witnesses, size_t count);
/* Whether no job has its guard, and no release waits for that. */
bool learner_guard_is_idle(const Learner *learner);
/* As guard_inherit(), just before it takes over. Both guards must be idle. */
void learner_inherit_verdicts(Learner *learner, const Learner *old);

/* How far a learner has come. */
typedef struct {
    uint64_t first_record;
    uint64_t first_time_s; /* when that came; 0 if it is not known */
    uint64_t last_read;
    uint64_t last_learned;
    uint64_t read_bytes;    /* of records, since the process or the learner started */
    uint64_t backlog_bytes; /* of those, what the method has yet to be given */
    uint64_t rows;          /* in the records read */
    uint64_t rows_before;   /* that those read back from the log gave when they came */
    bool is_reading;
    const Error *failure; /* of the last read, or NULL */
} Progression;

Progression learner_progression(const Learner *learner);
/* These two are about the records that learner_read_log() has read. It must not be reading. */
bool learner_check_yield(const Learner *learner, Error *error);
cJSON *learner_describe_reading(const Learner *learner);
/* Whether rows wait for something other than the learner's own work, such as its neighbours. */
bool learner_is_held_up(const Learner *learner);
/* Whether the log must take more rows before the learner can let go of any. */
bool learner_lacks_rows(const Learner *learner);
/* Whether it asks to be replaced by one that reads the log again. */
bool learner_wants_successor(const Learner *learner);

typedef struct {
    uint64_t rows;    /* with a target, whether or not the model can use them */
    uint64_t strange; /* to the model, since `epoch` last changed */
} RowsSeen;

RowsSeen learner_rows_seen(Learner *learner, uint64_t epoch);

/* Commands. */

/* Someone waits for the fleet: rows accepted so far are to be shared, whatever learning.publish
 * says. The asker repeats `id` while it waits, and later rows are left to the rule. */
void learner_flush(Learner *learner, uint64_t id);
/* Removes every known origin of that agent id. */
bool learner_forget(Learner *learner, const char *id, Error *error);
bool learner_is_forgotten(const Learner *learner);

/* Snapshots. */

/* Whether its records have grown to what the log should not hold on to, or would be slow to learn
 * again after a crash. */
bool learner_has_outgrown_snapshot(const Learner *learner);
bool learner_replay_is_slow(const Learner *learner);
/* Appends its state, unless a job holds part of that. */
bool learner_encode(Learner *learner, Buffer *out);
/* What it last encoded is durable. */
void learner_saved(Learner *learner);
/* `wanted`, which it takes and which may be NULL, replaces the stored recipe if what was learned
 * fits it. Before any
 * other event, the learner must be told of each record after the last that it has learned, and then
 * be given learner_resume(). */
Learner *learner_decode(const LearnerHome *home, const char *name, Recipe *wanted, Slice bytes,
                        Error *error);
/* What a snapshot of format 1 holds of its one learner, before the memories of its reader. */
typedef struct {
    Recipe *recipe; /* the learner's */
    bool has_kept_rows;
    bool has_guard;
    uint64_t incarnation, generation, take_over_sequence, last_learned, rows_learned, rows_at_end;
    uint64_t round, switch_round;
    bool has_end, is_established;
    const Topology *in_force;
} LearnerFormat1;

/* As learner_decode(), for the rest of that snapshot. */
Learner *learner_decode_format_1(const LearnerHome *home, const LearnerFormat1 *head,
                                 Recipe *wanted, WireReader *reader, Error *error);
/* `shares` is false for one that only serves, since another has taken over. */
void learner_resume(Learner *learner, bool shares);

/* Views, valid until the next event. */

const Recipe *learner_recipe(const Learner *learner);
const FeatureMap *learner_map(const Learner *learner);
uint64_t learner_version(const Learner *learner);
/* What to predict with, for model_release(). */
Model *learner_model(const Learner *learner);
/* The fleet's estimate. It is finite, and has 0 rows before anything is learned. */
const Estimate *learner_estimate(const Learner *learner);
/* After the last record read. */
const ReadMemory *learner_memory(const Learner *learner);
/* NULL without learning.guard. */
const GuardView *learner_guard(const Learner *learner);
/* Whether its model has the rows of every member within reach, or under consensus this agent's own
 * up to the take-over. */
bool learner_covers_members(const Learner *learner);
/* What its model has of agents that are out of reach or retired. Another version would lack it. */
typedef struct {
    double share;
    bool has_retired;
} Absence;

Absence learner_absence(const Learner *learner);
/* The own rows that it shares or is about to. A version with a larger batch than that would take
 * them out of the fleet's model. 0 under a method without batches. */
uint64_t learner_stake(const Learner *learner);
/* For report_free(). */
AgentReport learner_report(const Learner *learner);
