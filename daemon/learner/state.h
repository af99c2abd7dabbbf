/* The inside of a learner, for the files of this folder and of the methods. */
#pragma once

#include "daemon/learner/backlog.h"
#include "daemon/learner/method.h"
#include "daemon/learner/own_sums.h"
#include "daemon/learner/personal_fitter.h"
#include "daemon/learner/quarantine.h"
#include "daemon/learner/running_error.h"
#include "daemon/learner/terms.h"
#include "daemon/mesh/board.h"
#include "proto/base/memory.h"

/* Rounds travel in JSON, whose numbers hold 53 bits. */
#define MAX_ROUND (UINT64_C(1) << 53)

/* What the last snapshot holds of a learner. */
typedef struct {
    uint64_t rows;
    uint64_t records;
    uint64_t bytes; /* of the log */
    size_t size;    /* its own */
    uint64_t round;
    uint64_t durable_round; /* no restart goes back beyond it */
} Saved;

struct Learner {
    Core *core;
    Mesh *mesh;
    const LogSource *log;
    const char *id;
    size_t references; /* its owner's, and one for each job */
    bool is_retired;
    bool is_stopping;

    Recipe *recipe;
    FeatureMap *map;
    uint64_t version;
    const MethodOps *method;
    void *learning;    /* the method's state */
    OwnSums *own_sums; /* NULL unless the method fits the pooled rows */
    Channel channel;

    uint64_t incarnation;
    uint64_t generation;
    uint64_t identity_ticket; /* nothing is published under the two above until this is durable */
    bool is_dormant;          /* before its take-over */
    uint64_t take_over_sequence; /* the last record that it had then */
    bool is_replaying;           /* restored, and perhaps not yet told of every record */
    bool is_of_format_1;         /* it was restored from such a snapshot */
    bool wants_successor;
    bool has_successor;

    Rulings rulings;
    bool takes_stored_rows; /* see LogReader */
    Backlog backlog;
    uint64_t first_record;
    uint64_t last_committed;
    uint64_t last_delivered;
    uint64_t last_learned; /* the last record with no row left to learn */
    uint64_t rows;
    uint64_t rows_learned;
    uint64_t rows_read_before; /* see Progression */
    uint64_t round;            /* the method's solves, steps or rounds so far */
    bool has_end;              /* some record has ended the stream */
    uint64_t rows_at_end;      /* `rows` after the last that did */
    Saved saved;

    PersonalFitter personal;
    Quarantine quarantine;
    RunningError error;
    Origins forgotten;

    Flush flush;
    uint64_t flush_heard_ms;
    uint64_t awaited_until_ms;
};

static inline const Learning *learner_settings(const Learner *learner) {
    return &learner->recipe->learning;
}

/* learner.c */

/* Takes the recipe. The learner has no identity and no place in the log yet. */
Learner *learner_create(const LearnerHome *home, Recipe *recipe, Error *error);
/* Finishes what learner_create() began, once those are set. */
void learner_start(Learner *learner);
void learner_start_job(Learner *learner, Job *job);
/* A line for the log, which names the model unless that is the default. */
void learner_notice(Learner *learner, bool is_warning, const char *format, ...) PRINTF_LIKE(3, 4);
/* Its own origin, at the given number of rows. */
Origin learner_origin(const Learner *learner, uint64_t rows);
/* Whether someone has lately said that they wait for the fleet. */
bool learner_is_awaited(const Learner *learner);

/* gossip.c */

extern const ChannelOps LEARNER_CHANNEL;

/* forgetting.c */

/* Adds to learner->forgotten. False when that is full. */
bool learner_forget_origin(Learner *learner, const Origin *origin);

/* snapshot.c */

/* Reads what the snapshots of every format end with. Their `learning` said which parts there are.
 */
void snapshot_read_learned(Learner *learner, WireReader *reader, bool has_kept_rows,
                           bool has_guard);
/* The recipe to go on under: `wanted` if it fits what `stored` has learned. Frees the other. */
Recipe *snapshot_choose_recipe(Recipe *stored, Recipe *wanted);
/* Follows the reading of a whole snapshot. False, and the learner is freed, if that has failed. */
bool snapshot_finish(Learner *learner, const WireReader *reader, Error *error);
