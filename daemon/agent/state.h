/* The inside of an agent, for the files of this folder alone. */
#pragma once

#include "daemon/agent/agent.h"
#include "daemon/agent/answers.h"
#include "daemon/agent/edition.h"
#include "daemon/core/allowance.h"
#include "proto/base/memory.h"

/* A learner that reads each record as it comes, and is saved. */
typedef struct {
    Learner *learner; /* NULL for none */
    Buffer staged;    /* its part of the snapshot that is being put together */
    uint64_t staged_through;
} Seat;

/* How a successor gains on a log that keeps growing. It reads in passes, each up to the record that
 * was the last when the pass began. */
typedef struct {
    uint64_t goal;
    uint64_t bytes_at_goal;
    uint64_t pass_bytes;
    bool is_final; /* new rows wait for it */
} Chase;

typedef struct Renewal Renewal;

/* One model, through its versions. A new version passes through all three places. */
typedef struct {
    char name[MODEL_NAME_SIZE];
    Edition edition;
    uint64_t file_hash;         /* of the last recipe in the fleet file that needed no warning */
    char mismatch[REASON_SIZE]; /* how the file's differs from the owner's in force, if it does */

    /* Whatever calls for a new learner counts up `demand`. */
    uint64_t demand;
    uint64_t successor_demand;
    uint64_t met_demand;
    Error failure; /* of the last successor */

    Learner *successor; /* reads the log; it is not saved, and after a restart begins again */
    Chase chase;
    Seat current;  /* gossips */
    Seat outgoing; /* serves until the current one has the fleet's rows */
    uint64_t take_over_ticket;
    cJSON *outcome; /* what the last successor made of the log, or NULL */

    Renewal *renewal;

    RowCounts counts;
    Stall stall;
    cJSON *recent_rows;
} Slot;

typedef struct {
    bool is_staging;
    bool is_saving;
    bool is_budgeted; /* it could have waited, so it is charged to `writes` */
    uint64_t ticket;  /* that it stands for */
    uint64_t retry_at_ms;
    Allowance writes; /* bytes */
} Saver;

/* What neighbours get to see of an agent's rows. */
typedef struct {
    bool has_sums;
    uint64_t batch_rows; /* 0 for the default, which hides them */
} Sharing;

struct Agent {
    AgentHost host;
    Core core;
    Mesh *mesh;
    LearnerHome home;
    Saver saver;
    bool is_stopping;

    uint64_t incarnation;
    uint64_t next_incarnation; /* of a reset that waits for the intakes under way; or 0 */
    uint64_t first_record;     /* of this incarnation */
    uint64_t last_committed;
    uint64_t committed_bytes; /* since the process started */
    size_t intakes;           /* under way */
    Answers answers;
    Rulings rulings;
    bool holds_log;

    Slot *slots[FLEET_MAX_MODELS]; /* the default model's first */
    size_t slot_count;
    uint64_t board_changes; /* that it has followed */
    Sharing consent;        /* of the last recipe that the owner has given this very agent */
    bool has_withheld_consent;
};

static inline Learner *slot_serving(const Slot *slot) {
    return slot->outgoing.learner ? slot->outgoing.learner : slot->current.learner;
}

/* agent.c */

/* With no membership or models yet. */
Agent *agent_create(const AgentHost *host, uint64_t salt, Instant now);
/* Does all that the last event has made possible. */
void agent_settle(Agent *agent);
/* agent_flush(), from inside another event. */
void agent_note_flush(Agent *agent, uint64_t id);
/* Steps through the seats that are taken. `*place` starts at 0. */
Seat *agent_next_seat(const Agent *agent, size_t *place);
/* What a durable record means to the agent itself, whatever its models make of it. */
void agent_note_record(Agent *agent, const LogRecord *record);

/* models.c */

/* NULL if there is none. */
Slot *models_find(const Agent *agent, const char *name);
/* The same, but NULL also for a model of which the agent has no learner. */
const Slot *models_require(const Agent *agent, const char *name, Error *error);
/* Takes the edition. NULL if there is no room. */
Slot *models_add(Agent *agent, const char *name, Edition edition);
void models_free(Agent *agent);
/* Adds the models of the fleet file that the fleet has never had. */
void models_seed(Agent *agent);
/* Lets the fleet file amend the model, or notes that it cannot. */
void models_compare_file(Agent *agent, Slot *slot);
/* Takes up the editions that have reached the board. */
void models_follow_board(Agent *agent);

/* consent.c */

/* The owner has given this agent the recipe. Editions that it has ignored get another look. */
void consent_give(Agent *agent, const Recipe *recipe);
/* Whether the agent may follow an edition from the board. If not, it says why. */
bool consent_covers(Agent *agent, const char *name, const Edition *edition);

/* succession.c */

void seat_clear(Seat *seat);
/* Only a method that fits the pooled rows can leave out those of a forgotten agent. */
bool succession_keeps_forgetting(const Agent *agent, const Recipe *recipe, Error *error);
/* Calls for a new learner. */
void succession_demand(Agent *agent, Slot *slot);
void succession_advance(Agent *agent, Slot *slot);
/* The oldest record that a new learner would read. The log then stays whole until none needs it. */
uint64_t succession_hold_log(Agent *agent);
void succession_release_log(Agent *agent);
/* Carries out agent_reset(), once no intake is under way. */
void succession_reset(Agent *agent);
/* {state, rows_done, rows_total, error}, or null when there is nothing to tell. */
cJSON *succession_status(const Agent *agent, const Slot *slot);
void succession_report(const Slot *slot, AgentReport *report);

/* renewal*.c */

Renewal *renewal_new(void);
void renewal_free(Renewal *renewal);
/* Whether the model renews by itself. */
bool renewal_is_on(const Renewal *renewal);
void renewal_advance(Agent *agent, Slot *slot);
/* Stops reading the log for any shaping under way. */
void renewal_leave(Renewal *renewal);
/* Answers a QUESTION_SHAPING. */
void renewal_answer(Agent *agent, uint64_t inquiry, WireReader *reader);
/* {state, waits_for, has_retired, ended, last, versions}. */
cJSON *renewal_status(const Slot *slot);
void renewal_report(const Slot *slot, AgentReport *report);

/* saver.c */

void saver_init(Agent *agent);
void saver_advance(Agent *agent);

/* snapshot.c */

/* Every seat is staged. */
void snapshot_encode(const Agent *agent, Buffer *out);
bool snapshot_fail_damaged(Error *error);

/* snapshot_format_1.c */

/* `reader` stands after the agent's id. */
bool snapshot_decode_format_1(Agent *agent, WireReader *reader, const cJSON *manifest,
                              Error *error);

/* status.c */

/* Answers the questions of agent_inquire(). */
void status_answer(Agent *agent, uint64_t inquiry, WireReader *question);

typedef enum { QUESTION_STATUS, QUESTION_SHAPING } QuestionKind;
