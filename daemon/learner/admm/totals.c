#include "daemon/learner/admm/totals.h"

#include "proto/fleet/member.h"

#include <float.h>
#include <math.h>

enum { MAX_SCALE = 53, MAX_PLACES = 1 << 16 };
enum { STEPS_PER_STAGE = 64, SOFTNESS_PER_STAGE = 3 };
#define MAX_ROWS (UINT64_C(1) << MAX_SCALE)
/* In powers of two. Above a half, so that a fleet near the middle does not go to and fro. */
static const double SCALE_SLACK = 0.6;
/* Of the next stage's links: rows that are less stiff than this would still not outweigh them. */
static const double HELD_BACK_SHARE = 0.25;
static const double NEWS_SHARE = 0.05;
/* Errors change a little with every step, and only set the width of intervals. */
static const double ERROR_NEWS_SHARE = 0.01;

double totals_decay(double from_s, double to_s, double half_life_s) {
    return half_life_s > 0 && to_s > from_s ? exp2((from_s - to_s) / half_life_s) : 1;
}

/* While the tree changes an agent may be counted twice, so the sums are held to their limits. */
void totals_add(Totals *sum, const Totals *part, const TreeSetting *setting) {
    double time_s = fmax(sum->time_s, part->time_s);
    sum->weight = sum->weight * totals_decay(sum->time_s, time_s, setting->half_life_s) +
                  part->weight * totals_decay(part->time_s, time_s, setting->half_life_s);
    sum->weight = fmin(sum->weight, (double)MAX_ROWS);
    sum->time_s = time_s;
    sum->agents = (uint32_t)fmin(sum->agents + part->agents, setting->member_count);
    sum->places = fminf(sum->places + part->places, MAX_PLACES);
    sum->unsettled = (uint32_t)fmin(sum->unsettled + part->unsettled, setting->member_count);
    sum->stiffness = fminf(sum->stiffness + part->stiffness, FLT_MAX);
    sum->rows = sum->rows + part->rows < MAX_ROWS ? sum->rows + part->rows : MAX_ROWS;
    for (size_t t = 0; t < setting->target_count; t++) {
        sum->squared_errors[t] = fminf(sum->squared_errors[t] + part->squared_errors[t], FLT_MAX);
    }
}

static uint8_t choose_scale(const Totals *fleet, uint8_t present) {
    double wanted = log2(fmax(fleet->weight / fleet->places, 1));
    return (uint8_t)(fabs(wanted - present) > SCALE_SLACK ? round(wanted) : present);
}

/* A fleet that is still on its way long after its last rows may be moving where those hold the fit
 * far less firmly than the links do. Links then soften, stage by stage, until that is not so. What
 * soft links let drift apart is settled by starting again with firm ones. */
static uint8_t choose_softness(Tree *tree, const Totals *before) {
    const Totals *fleet = &tree->fleet;
    bool has_grown = fleet->rows != before->rows;
    if (!has_grown && tree->steps < STEPS_PER_STAGE + fleet->agents) {
        return before->softness;
    }
    tree->steps = 0;
    int softer = before->softness + SOFTNESS_PER_STAGE;
    bool is_held_back = ldexp(fleet->stiffness, softer) < HELD_BACK_SHARE * fleet->agents;
    return !has_grown && is_held_back && softer <= MAX_SOFTNESS ? (uint8_t)softer : 0;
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
        if (tree_has_child(tree, heard[i])) {
            totals_add(&tree->subtree, &heard[i]->totals, setting);
        }
    }
    Totals before = tree->fleet;
    tree->fleet = tree->parent ? tree->parent->totals : tree->subtree;
    if (!tree->parent) {
        tree->fleet.scale = choose_scale(&tree->fleet, before.scale);
        tree->fleet.softness = choose_softness(tree, &before);
    }
    if (tree->fleet.rows != before.rows || tree->fleet.softness > tree->softest) {
        tree->softest = tree->fleet.softness;
    }
}

double tree_least_stiffness(const Tree *tree) {
    return tree->softest ? ldexp(HELD_BACK_SHARE, -tree->softest) : INFINITY;
}

bool tree_has_child(const Tree *tree, const TreeNote *theirs) {
    return theirs->is_child && theirs->root == tree->root && theirs->depth == tree->depth + 1;
}

TreeNote tree_note(const Tree *tree, const TreeNote *theirs, const Totals *own, size_t place,
                   size_t count) {
    bool is_child = theirs == tree->parent;
    float share = 1 / (float)count;
    TreeNote note = {tree->root,
                     tree->depth,
                     is_child,
                     is_child ? tree->subtree : tree->fleet,
                     share,
                     .stake = {.places = share * own->places,
                               .rows = (own->rows + place) / count,
                               .time_s = own->time_s,
                               .weight = own->weight / (double)count}};
    for (size_t t = 0; t < SPEC_MAX_TARGETS; t++) {
        note.stake.squared_errors[t] = share * own->squared_errors[t];
    }
    return note;
}

static bool differs(double a, double b, double share) {
    return fabs(a - b) > share * fmax(a, b);
}

bool totals_are_news(const Totals *was, const Totals *is, const TreeSetting *setting,
                     bool is_exact) {
    double share = is_exact ? 0 : NEWS_SHARE;
    bool is_news = was->agents != is->agents || was->places != is->places ||
                   !was->unsettled != !is->unsettled || was->scale != is->scale ||
                   was->softness != is->softness ||
                   differs((double)was->rows, (double)is->rows, share) ||
                   differs(was->weight, is->weight, share) ||
                   differs(1, totals_decay(was->time_s, is->time_s, setting->half_life_s), share);
    for (size_t t = 0; is_exact && t < setting->target_count; t++) {
        is_news |= differs(was->squared_errors[t], is->squared_errors[t], ERROR_NEWS_SHARE);
    }
    return is_news;
}

bool tree_note_is_news(const TreeNote *told, const TreeNote *note, const TreeSetting *setting,
                       bool is_exact) {
    return told->root != note->root || told->depth != note->depth ||
           told->is_child != note->is_child ||
           totals_are_news(&told->totals, &note->totals, setting, is_exact) ||
           totals_are_news(&told->stake, &note->stake, setting, is_exact);
}

static void encode_totals(const Totals *totals, size_t target_count, Buffer *out) {
    wire_put_u32(out, totals->agents);
    wire_put_u32(out, totals->unsettled);
    wire_put_u64(out, totals->rows);
    wire_put_f64(out, totals->time_s);
    wire_put_f64(out, totals->weight);
    wire_put_u8(out, totals->scale);
    for (size_t t = 0; t < target_count; t++) {
        wire_put_f32(out, totals->squared_errors[t]);
    }
    wire_put_f32(out, totals->places);
    wire_put_f32(out, totals->stiffness);
    wire_put_u8(out, totals->softness);
}

void tree_note_encode(const TreeNote *note, size_t target_count, Buffer *out) {
    wire_put_u32(out, note->root);
    wire_put_u32(out, note->depth);
    wire_put_u8(out, note->is_child);
    encode_totals(&note->totals, target_count, out);
    wire_put_f32(out, note->share);
    encode_totals(&note->stake, target_count, out);
}

static Totals decode_totals(WireReader *reader, size_t target_count, bool is_first_format) {
    Totals totals = {0};
    totals.agents = wire_get_u32(reader);
    totals.unsettled = wire_get_u32(reader);
    totals.rows = wire_get_u64(reader);
    totals.time_s = wire_get_f64(reader);
    totals.weight = wire_get_f64(reader);
    totals.scale = wire_get_u8(reader);
    bool is_sound = totals.agents <= FLEET_MAX_AGENTS && totals.unsettled <= FLEET_MAX_AGENTS &&
                    totals.rows <= MAX_ROWS && isfinite(totals.time_s) && totals.weight >= 0 &&
                    totals.weight <= (double)MAX_ROWS && totals.scale <= MAX_SCALE;
    for (size_t t = 0; t < target_count; t++) {
        totals.squared_errors[t] = wire_get_f32(reader);
        is_sound &= totals.squared_errors[t] >= 0 && totals.squared_errors[t] <= FLT_MAX;
    }
    totals.places = (float)totals.agents;
    if (!is_first_format) {
        totals.places = wire_get_f32(reader);
        totals.stiffness = wire_get_f32(reader);
        totals.softness = wire_get_u8(reader);
    }
    reader->failed |= !is_sound || !(totals.places >= 0 && totals.places <= MAX_PLACES) ||
                      !(totals.stiffness >= 0) || totals.softness > MAX_SOFTNESS;
    return totals;
}

TreeNote tree_note_decode(WireReader *reader, size_t target_count, bool is_first_format) {
    TreeNote note = {0};
    note.root = wire_get_u32(reader);
    note.depth = wire_get_u32(reader);
    note.is_child = wire_get_u8(reader) != 0;
    note.totals = decode_totals(reader, target_count, is_first_format);
    if (!is_first_format) {
        note.share = wire_get_f32(reader);
        note.stake = decode_totals(reader, target_count, false);
    }
    reader->failed |= note.depth >= FLEET_MAX_AGENTS || note.totals.agents < 1 ||
                      note.stake.agents > 0 || !(note.share >= 0 && note.share <= 1);
    return note;
}
