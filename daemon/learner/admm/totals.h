/* The few numbers that an admm agent needs of the whole fleet. They are summed up a spanning tree,
 * and come back down it. The root is the first member in reach, and each agent's parent is its
 * neighbour nearest to the root, so the tree mends itself from whatever the neighbours last said.
 */
#pragma once

#include "proto/base/wire.h"
#include "proto/features/spec.h"

enum { MAX_SOFTNESS = 9 };

typedef struct {
    uint32_t agents;    /* in reach */
    float places;       /* those, and the ones that have stand-ins: they share the penalty */
    uint32_t unsettled; /* of them: those that have not yet come to rest since they started */
    uint64_t rows;
    double time_s;   /* of the newest row */
    double weight;   /* of the rows at that time */
    float stiffness; /* the sum of each agent's progress_stiffness() */
    /* The root's choices. 2 to the power of the first is about the weight of an average agent. */
    uint8_t scale;
    uint8_t softness; /* see AdmmScale */
    float squared_errors[SPEC_MAX_TARGETS];
} Totals;

/* What an agent tells one neighbour. */
typedef struct {
    uint32_t root; /* its place among the members */
    uint32_t depth;
    bool is_child; /* of the receiver. The totals are then its subtree's, and else the fleet's. */
    Totals totals;
    /* What the receiver is to stand in for, should the sender go: this share of what that stands
     * for, with no agents. */
    float share;
    Totals stake;
} TreeNote;

typedef struct {
    uint32_t root;
    uint32_t depth;
    const TreeNote *parent; /* one of the notes heard; NULL at the root */
    Totals subtree;
    Totals fleet;
    unsigned steps;  /* that the agent has taken since it last chose a softness */
    uint8_t softest; /* since the fleet's rows last changed */
} Tree;

typedef struct {
    uint32_t place; /* of this agent among the members */
    uint32_t member_count;
    size_t target_count;
    double half_life_s;
} TreeSetting;

/* The share of their weight that rows of one time still have at a later one. */
double totals_decay(double from_s, double to_s, double half_life_s);
void totals_add(Totals *sum, const Totals *part, const TreeSetting *setting);
/* Whether the difference is worth a message of its own. Unless `is_exact`, a slight growth is not.
 */
bool totals_are_news(const Totals *was, const Totals *is, const TreeSetting *setting,
                     bool is_exact);

void tree_update(Tree *tree, const TreeSetting *setting, const Totals *own,
                 const TreeNote *const *heard, size_t count);
/* The stiffness that the fleet has shown itself to be below somewhere, or infinity. */
double tree_least_stiffness(const Tree *tree);
bool tree_has_child(const Tree *tree, const TreeNote *theirs);
/* For the neighbour whose note is `theirs`, which has that place among `count`. */
TreeNote tree_note(const Tree *tree, const TreeNote *theirs, const Totals *own, size_t place,
                   size_t count);
/* See totals_are_news(). */
bool tree_note_is_news(const TreeNote *told, const TreeNote *note, const TreeSetting *setting,
                       bool is_exact);

void tree_note_encode(const TreeNote *note, size_t target_count, Buffer *out);
/* Numbers that no fleet can have fail the reader. The first format of snapshots had no stakes. */
TreeNote tree_note_decode(WireReader *reader, size_t target_count, bool is_first_format);
