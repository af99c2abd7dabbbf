/* How a fleet gives a model its next version by itself. Whoever first sees that one is due leads a
 * shaping (proto/shape/shaping.h), with an inquiry for each round, and posts the result as an
 * edition. The board says where that stands, under "renewal/NAME":
 *
 *     {"leader": ID, "cause": "...", "edition": HASH}   while it runs; the last claim wins
 *     {"setbacks": 2}                                   in a row: too few answered, or no leader
 *     {"ended": 3, "rows_at_last": 8000, "last": {...}} of those that came to an end
 */
#pragma once

#include "daemon/agent/signs.h"
#include "daemon/agent/sitting.h"
#include "daemon/agent/state.h"

/* For a small device with a long log; a dead one is noticed sooner. */
enum { ROUND_LIMIT_MS = 900000 };

/* Names one shaping. A later one has a higher (rank, hash). */
typedef struct {
    uint64_t rank;
    uint64_t hash;
} Claim;

struct Renewal {
    /* What it last saw of the edition, and of the board. */
    uint64_t demand; /* the slot's, and 1 more */
    Recipe *recipe;  /* NULL if that cannot be read */
    bool renews;
    bool has_newest; /* it has not turned a later edition down */
    uint64_t board_changes;
    Claim posted;
    cJSON *state;
    uint64_t pause_until_ms;
    ShapingSigns signs;
    const char *due;    /* why, or NULL */
    bool awaits_absent; /* it is due, but would lose the rows of agents that are away */

    Shaping *shaping; /* while it leads */
    Claim led;
    bool is_asked_for; /* by the owner */
    uint64_t inquiry;

    Sitting *sitting;
    Claim sat;
    uint64_t sat_ms;
};

static inline int claim_compare(Claim a, Claim b) {
    return a.rank != b.rank ? (a.rank > b.rank) - (a.rank < b.rank)
                            : (a.hash > b.hash) - (a.hash < b.hash);
}

/* The same at every agent, also for the edition of a fleet file. */
static inline uint64_t edition_mark(const Slot *slot) {
    return slot->edition.hash + slot->edition.rank + 1;
}

static inline bool is_about_edition(const Slot *slot) {
    return json_get_hash(slot->renewal->state, "edition") == edition_mark(slot);
}

/* "" if none runs. A claim for another edition is void. */
static inline const char *leader_of(const Slot *slot) {
    return is_about_edition(slot) ? json_get_text(slot->renewal->state, "leader") : "";
}

static inline bool is_settled(const Slot *slot) {
    return slot->current.learner && slot->demand == slot->met_demand;
}

/* renewal.c */

/* Its key on the board, for free(). */
char *renewal_key(const Slot *slot);
void renewal_follow_board(const Agent *agent, Slot *slot);

/* renewal_leader.c */

/* Takes the lead if it should, and goes on with a shaping that it leads. */
void renewal_advance_leader(Agent *agent, Slot *slot);
void renewal_stop_leading(Renewal *renewal);

/* renewal_party.c */

void renewal_drop_void_claim(const Agent *agent, const Slot *slot);
