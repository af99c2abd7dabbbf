/* An agent's state machine: a mesh, and a learner for each of its models. Events go in, and effects
 * come out. It does no I/O and reads no clock, so the daemon and the simulator drive the same code.
 * One thread calls it; after any event, that thread takes effects until there are none.
 *
 * Wherever a model is named, NULL means the default one. */
#pragma once

#include "daemon/agent/stall.h"
#include "daemon/learner/learner.h"
#include "daemon/mesh/inquiries.h"
#include "proto/fleet/fleet.h"

typedef struct Agent Agent;

/* All that it points to must outlive the agent. */
typedef struct {
    const Fleet *fleet;
    const char *id;
    const LogSource *log;
    /* Optional. Adds what only the host knows to the status of a model. It may take views. */
    void (*complete_status)(void *context, cJSON *status);
    void *context;
} AgentHost;

/* Whether an agent can learn that model. */
bool agent_check_recipe(const Recipe *recipe, Error *error);
/* Its log is empty. Its first effect is a save; the host acknowledges no row before that is
 * durable.
 */
Agent *agent_new(const AgentHost *host, uint64_t incarnation, Instant now, Error *error);
/* The host has checked the snapshot's checksum. It then calls agent_replay() for each record that
 * the snapshot does not cover, and agent_resume() before any other event. `manifest` is that of a
 * snapshot of format 1, which has the model's settings and any rebuild under way. */
Agent *agent_restore(const AgentHost *host, Slice snapshot, const cJSON *manifest, Instant now,
                     Error *error);
void agent_replay(Agent *agent, const LogRecord *record);
void agent_resume(Agent *agent, Instant now);
/* It starts no more work on rows, but still saves. */
void agent_stop(Agent *agent);
/* No job may be running. Takes NULL too. */
void agent_free(Agent *agent);

/* Rows: see also intake.h. */

/* The answer that `key` got before, if it is within the window, and the hash of that body. */
bool agent_find_answer(const Agent *agent, Slice key, uint64_t *body_hash, Slice *answer);
/* False, with the reason, while rows must be refused, as after `forget`. */
bool agent_accepts_rows(const Agent *agent, Error *error);
/* The records through this one are known to have been durable. */
uint64_t agent_last_committed(const Agent *agent);
/* And those through this one are from before a reset. */
uint64_t agent_last_erased(const Agent *agent);
/* Whether every model has learned them all. Under lockstep that takes the neighbours. */
bool agent_is_caught_up(const Agent *agent);
/* Of records that a learner which sets its own pace has yet to take up. */
uint64_t agent_backlog_bytes(const Agent *agent);
/* Whether the log must take more rows before any can leave it. */
bool agent_lacks_rows(const Agent *agent);

/* Gossip: as in mesh.h. */

void agent_on_request(Agent *agent, const char *caller, Slice bytes, Instant now, Buffer *reply);
void agent_on_reply(Agent *agent, const char *id, Slice bytes, Instant now);
void agent_on_link_failure(Agent *agent, const char *id, const Error *cause, Instant now);
void agent_on_line(Agent *agent, const char *id, bool is_borrowed, Instant now);

/* Asks for its own status, and for those of the named agents that it reaches through one another.
 * Each first takes `flush`, unless that is 0. Returns the inquiry's id, or 0 if too many are open.
 * The answers are lines of JSON. */
uint64_t agent_inquire(Agent *agent, const char *const *ids, size_t count, uint64_t flush,
                       Instant now);
InquiryState agent_inquiry_state(Agent *agent, uint64_t id, Slice *answers);

/* Time, and the ends of slow work. */

/* Call every agent_tick_ms(). */
void agent_tick(Agent *agent, Instant now);
uint64_t agent_tick_ms(const Agent *agent);
bool agent_next_effect(Agent *agent, Effect *effect);
/* Runs on any thread, beside other jobs and the agent's own thread. `give_way` may be NULL, and
 * must outlive the agent. */
void agent_job_run(Job *job, const GiveWay *give_way);
/* Frees the job. */
void agent_job_done(Agent *agent, Job *job, Instant now);
void agent_save_done(Agent *agent, bool durable, Instant now);
/* Asks for an EFFECT_SAVE soon: before a stop, or to free log space. */
void agent_request_save(Agent *agent);
/* As mesh_note_watcher(). It takes effect at the next event. */
void agent_note_watcher(Agent *agent);
/* As learner_flush(), for every model. */
void agent_flush(Agent *agent, uint64_t id, Instant now);

/* Commands. Each is durable once agent_is_saved() is true. */

bool agent_is_saved(const Agent *agent);
/* As mesh_offer_topology(). */
bool agent_offer_topology(Agent *agent, Topology *topology, Instant now, Error *error);
/* Removes every known origin of that agent id, from every model. */
bool agent_forget(Agent *agent, const char *id, Instant now, Error *error);
/* Starts afresh under a new incarnation, with none of the rows so far. */
void agent_reset(Agent *agent, uint64_t incarnation, Instant now);

/* What the owner wants of a model, which may be a new one. */
typedef struct {
    const Recipe *recipe;
    /* The version that the fleet is to have, so that several agents can be told the same. With 0,
     * only this agent relearns, unless the recipe makes what the others have learned useless. */
    uint64_t version;
    TimeSpan leave_out; /* of this agent's rows so far, from every model; empty for none */
} Rebuild;

/* Whether what the agent has learned of that model, if it has it, is of no use under the recipe. */
bool agent_conflicts_with(const Agent *agent, const Recipe *recipe);
bool agent_check_rebuild(const Agent *agent, const Rebuild *rebuild, Error *error);
/* A new learner reads the kept rows, and then takes over. */
bool agent_rebuild(Agent *agent, const Rebuild *rebuild, Instant now, Error *error);
/* Leads a renewal now. `wishes` is an object of keys for learning.shape. */
bool agent_renew(Agent *agent, const char *name, const cJSON *wishes, Instant now, Error *error);
/* Has the whole fleet drop the model. One that it does not have is no error. */
bool agent_remove_model(Agent *agent, const char *name, Instant now, Error *error);

/* Counts what a rebuild would make of the kept rows, and changes nothing. */
typedef struct Rehearsal Rehearsal;
Rehearsal *agent_rehearse(const Agent *agent, const Rebuild *rebuild, Error *error);
/* Reads a batch, on any thread. False once it has ended. */
bool rehearsal_run(Rehearsal *rehearsal);
/* Frees it. The counts are as `last_rebuild` in the status. */
cJSON *rehearsal_finish(Rehearsal *rehearsal, Error *error);

/* Views, valid until the next event. */

/* The learner whose model answers predictions. The error says that the agent has no such model, or
 * that it is still reading the log. */
const Learner *agent_serving(const Agent *agent, const char *name, Error *error);
/* The learner that gossips. It is another while a new version gathers the fleet's rows. */
const Learner *agent_learner(const Agent *agent, const char *name, Error *error);
/* {model, learning, version} of the newest version, for the caller to delete. */
cJSON *agent_recipe(const Agent *agent, const char *name, Error *error);
/* The names of its models, from index 0, and then NULL. */
const char *agent_model_name(const Agent *agent, size_t index);
/* What became of the rows since the process started. These take a name that the agent has. */
const RowCounts *agent_counts(const Agent *agent, const char *name);
const Stall *agent_stall(const Agent *agent, const char *name);
/* See recent_rows.h. */
const cJSON *agent_recent_rows(const Agent *agent, const char *name);
/* For report_free(). */
AgentReport agent_report(const Agent *agent, const char *name);
/* The body of GET /v1/status, for the caller to delete. Without a name, it holds those of the other
 * models too. */
cJSON *agent_status(const Agent *agent, const char *name, Error *error);
/* Takes out the errors that may quote a cell, for whoever is to see no reading. */
void agent_status_hide_cells(cJSON *status);
/* The newest known. */
Topology *agent_topology(const Agent *agent);
