/* What the parts of an agent share: the time of the present event, the queue of what the host has
 * to do, and the account of what has yet to be saved. */
#pragma once

#include "proto/base/clock.h"
#include "proto/fleet/member.h"

typedef struct Job Job;

typedef enum {
    EFFECT_SEND,   /* send `bytes` to `peer`; one exchange at a time for each peer */
    EFFECT_UNLINK, /* `peer` is no neighbour any more: close its link, and report nothing of it */
    EFFECT_LEND,   /* dial a line for `peer` */
    EFFECT_JOB,    /* run `job` off the loop */
    EFFECT_SAVE,   /* store `bytes`, one save at a time */
    EFFECT_NOTICE, /* log the text in `bytes` */
} EffectKind;

typedef struct {
    EffectKind kind;
    Member peer;
    Buffer bytes; /* the taker frees it */
    Job *job;
    uint64_t covered; /* once saved, no learner needs the log through this record... */
    uint64_t erased;  /* ...and through this one it may not even be kept */
    bool is_warning;
} Effect;

/* Starts as {0}. */
typedef struct {
    Instant now;

    Effect *effects; /* at most a few for each neighbour, since the host drains them */
    size_t effect_count;
    size_t effects_taken;
    size_t effect_capacity;

    /* A ticket stands for the state at the time it was drawn, and is durable once a snapshot made
     * since then is. */
    uint64_t last_ticket;
    uint64_t durable_ticket;
    bool wants_save; /* soon, though nothing waits on a ticket */
    bool is_dirty;   /* there are changes that can wait */
    uint64_t dirty_since_ms;
    uint64_t changed_ms;
} Core;

void core_emit(Core *core, const Effect *effect);
void core_notice(Core *core, bool is_warning, const char *format, ...) PRINTF_LIKE(3, 4);
bool core_next_effect(Core *core, Effect *effect);

/* Asks for a snapshot now, and returns its ticket. */
uint64_t core_draw_ticket(Core *core);
bool core_is_durable(const Core *core, uint64_t ticket);
/* Notes a change that can wait, since the log or the neighbours could supply it again. */
void core_note_change(Core *core);
