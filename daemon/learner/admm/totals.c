#include "daemon/learner/admm/totals.h"

#include "proto/fleet/member.h"

#include <float.h>
#include <math.h>

enum { MAX_SCALE = 53 };
#define MAX_ROWS (UINT64_C(1) << MAX_SCALE)
/* In powers of two. Above a half, so that a fleet near the middle does not go to and fro. */
static const double SCALE_SLACK = 0.6;
static const double NEWS_SHARE = 0.05;
/* Errors change a little with every step, and only set the width of intervals. */
static const double ERROR_NEWS_SHARE = 0.01;

double totals_decay(double from_s, double to_s, double half_life_s) {
    return half_life_s > 0 && to_s > from_s ? exp2((from_s - to_s) / half_life_s) : 1;
}

/* While the tree changes an agent may be counted twice, so the sums are held to their limits. */
static void add(Totals *sum, const Totals *part, const TreeSetting *setting) {
    double time_s = fmax(sum->time_s, part->time_s);
    sum->weight = sum->weight * totals_decay(sum->time_s, time_s, setting->half_life_s) +
                  part->weight * totals_decay(part->time_s, time_s, setting->half_life_s);
    sum->weight = fmin(sum->weight, (double)MAX_ROWS);
    sum->time_s = time_s;
    sum->agents = (uint32_t)fmin(sum->agents + part->agents, setting->member_count);
    sum->unsettled = (uint32_t)fmin(sum->unsettled + part->unsettled, setting->member_count);
    sum->rows = sum->rows + part->rows < MAX_ROWS ? sum->rows + part->rows : MAX_ROWS;
    for (size_t t = 0; t < setting->target_count; t++) {
        sum->squared_errors[t] = fminf(sum->squared_errors[t] + part->squared_errors[t], FLT_MAX);
    }
}

static uint8_t choose_scale(const Totals *fleet, uint8_t present) {
    double wanted = log2(fmax(fleet->weight / fleet->agents, 1));
    return (uint8_t)(fabs(wanted - present) > SCALE_SLACK ? round(wanted) : present);
}

/* The claim of a root that is gone grows deeper as it goes round, until no fleet is that deep. */
void tree_update(Tree *tree, const TreeSetting *setting, const Totals *own,
                 const TreeNote *const *heard, size_t count) {
    tree->root = setting->place;
    tree->depth = 0;
    tree->parent = NULL;
    for (size_t i = 0; i < count; i++) {
        const TreeNote *note = heard[i];
        bool is_nearer =
            note->root < tree->root || (note->root == tree->root && note->depth + 1 < tree->depth);
        if (is_nearer && !note->is_child && note->depth + 1 < setting->member_count) {
            tree->root = note->root;
            tree->depth = note->depth + 1;
            tree->parent = note;
        }
    }
    tree->subtree = *own;
    for (size_t i = 0; i < count; i++) {
        const TreeNote *note = heard[i];
        if (note->is_child && note->root == tree->root && note->depth == tree->depth + 1) {
            add(&tree->subtree, &note->totals, setting);
        }
    }
    uint8_t scale = tree->fleet.scale;
    tree->fleet = tree->parent ? tree->parent->totals : tree->subtree;
    if (!tree->parent) {
        tree->fleet.scale = choose_scale(&tree->fleet, scale);
    }
}

TreeNote tree_note(const Tree *tree, const TreeNote *theirs) {
    bool is_child = theirs == tree->parent;
    return (TreeNote){tree->root, tree->depth, is_child, is_child ? tree->subtree : tree->fleet};
}

static bool differs(double a, double b, double share) {
    return fabs(a - b) > share * fmax(a, b);
}

bool tree_note_is_news(const TreeNote *told, const TreeNote *note, const TreeSetting *setting,
                       bool is_exact) {
    const Totals *was = &told->totals;
    const Totals *is = &note->totals;
    double share = is_exact ? 0 : NEWS_SHARE;
    bool is_news = told->root != note->root || told->depth != note->depth ||
                   told->is_child != note->is_child || was->agents != is->agents ||
                   !was->unsettled != !is->unsettled || was->scale != is->scale ||
                   differs((double)was->rows, (double)is->rows, share) ||
                   differs(was->weight, is->weight, share) ||
                   differs(1, totals_decay(was->time_s, is->time_s, setting->half_life_s), share);
    for (size_t t = 0; is_exact && t < setting->target_count; t++) {
        is_news |= differs(was->squared_errors[t], is->squared_errors[t], ERROR_NEWS_SHARE);
    }
    return is_news;
}

void tree_note_encode(const TreeNote *note, size_t target_count, Buffer *out) {
    wire_put_u32(out, note->root);
    wire_put_u32(out, note->depth);
    wire_put_u8(out, note->is_child);
    wire_put_u32(out, note->totals.agents);
    wire_put_u32(out, note->totals.unsettled);
    wire_put_u64(out, note->totals.rows);
    wire_put_f64(out, note->totals.time_s);
    wire_put_f64(out, note->totals.weight);
    wire_put_u8(out, note->totals.scale);
    for (size_t t = 0; t < target_count; t++) {
        wire_put_f32(out, note->totals.squared_errors[t]);
    }
}

TreeNote tree_note_decode(WireReader *reader, size_t target_count) {
    TreeNote note = {0};
    Totals *totals = &note.totals;
    note.root = wire_get_u32(reader);
    note.depth = wire_get_u32(reader);
    note.is_child = wire_get_u8(reader) != 0;
    totals->agents = wire_get_u32(reader);
    totals->unsettled = wire_get_u32(reader);
    totals->rows = wire_get_u64(reader);
    totals->time_s = wire_get_f64(reader);
    totals->weight = wire_get_f64(reader);
    totals->scale = wire_get_u8(reader);
    bool is_sound = note.depth < FLEET_MAX_AGENTS && totals->agents >= 1 &&
                    totals->agents <= FLEET_MAX_AGENTS && totals->unsettled <= FLEET_MAX_AGENTS &&
                    totals->rows <= MAX_ROWS && isfinite(totals->time_s) && totals->weight >= 0 &&
                    totals->weight <= (double)MAX_ROWS && totals->scale <= MAX_SCALE;
    for (size_t t = 0; t < target_count; t++) {
        totals->squared_errors[t] = wire_get_f32(reader);
        is_sound &= totals->squared_errors[t] >= 0 && totals->squared_errors[t] <= FLT_MAX;
    }
    reader->failed |= !is_sound;
    return note;
}
