/* The trees that the model keeps. Sites grow them in a few turns, each on what the trees so far
 * leave over in its own rows, and the merge takes one from each site in rotation. */
#include "proto/base/memory.h"
#include "proto/base/sort.h"
#include "proto/features/kinds/auto.h"
#include "proto/fit/method.h"
#include "proto/shape/tune/grower.h"

#include <math.h>
#include <stdlib.h>

enum { TURNS = 4, OUTSIDE_ONE_IN = 20 };

/* In deviations: how far a site's mean lies from that of all, for it to have a place of its own. */
static const double APART = 0.5;

static size_t part_size(const Terms *terms) {
    (void)terms;
    return 0;
}

static void end_learning(Tuning *tuning) {
    Terms *terms = &tuning->terms;
    FeatureSpec *features = &terms->spec.features;
    AutoFeatures *learned = features->learned;
    const Ridge *ridge = &terms->mixes->ridge;
    if (ridge->dense + learned->forest.tree_count == 0) {
        become_linear(tuning);
        return;
    }
    features->count = ridge->dense;
    terms->is_learning = false;
    terms->mix_count = 0;
    if (!method_traits(&terms->learning)->fits_pooled) {
        features->linear_gain = 1;
        begin_fit(tuning);
        return;
    }
    if (learned->forest.tree_count) {
        learned->leaf_gain = tune_round(sqrt(ridge->lambda / ridge->sparse_lambda));
    }
    if (terms_have_many_inputs(terms) && !spec_class_count(&terms->spec)) {
        features->linear_gain = tune_round(sqrt(fmax(ridge->lambda, 1e-6) / terms->linear_lambda));
    }
    set_lambda(terms, ridge->lambda);
    terms->step = STEP_LIMITS;
}

static void next_turn(Tuning *tuning) {
    Terms *terms = &tuning->terms;
    const Forest *forest = &((const AutoFeatures *)terms->spec.features.learned)->forest;
    size_t left = growth_of(terms->mixes, SIZE_MAX).tree_count - forest->tree_count;
    if (left == 0 || tuning->tree_turns == 0) {
        end_learning(tuning);
        return;
    }
    terms->step = STEP_TREES;
    terms->row_limit = SAMPLE_MAX_ROWS;
    terms->tree_count = (left + tuning->tree_turns - 1) / tuning->tree_turns;
}

void begin_trees(Tuning *tuning) {
    tuning->tree_turns = tuning->site_count > 1 ? TURNS : 1;
    next_turn(tuning);
}

/* A split with nearly all of a site's rows on one side, and many of the others' on the other. */
typedef struct {
    int side; /* of the site's rows: -1 or 1. 0 if there is no such split. */
    size_t input;
    double threshold;
} Gate;

/* Scaled inputs have a mean of 0 and a deviation of 1 over all sites. */
static Gate find_gate(const Grower *grower, const ModelSpec *spec) {
    size_t count = grower->binned.count;
    size_t dimension = grower->binned.dimension;
    size_t outer = size_max(count / OUTSIDE_ONE_IN, SAMPLE_LEAST_SHARED);
    double *values = mem_alloc(count, sizeof *values);
    Gate gate = {0};
    double furthest = -APART;
    for (size_t i = 0, j = 0; 2 * outer < count && i < spec->input_count; i++) {
        double mean = 0;
        for (size_t row = 0; !spec->inputs[i].level_count && row < count; row++) {
            values[row] = grower->scaled[row * dimension + j];
            mean += values[row] / (double)count;
        }
        if (fabs(mean) >= APART) {
            sort_numbers(values, count);
            int side = mean > 0 ? 1 : -1;
            double start =
                floor(10 * side * values[side > 0 ? outer : count - 1 - outer] - 0.5) / 10;
            gate = start > furthest ? (Gate){side, j, side * start} : gate;
            furthest = fmax(furthest, start);
        }
        j += size_max(spec->inputs[i].level_count, 1);
    }
    free(values);
    return gate;
}

/* Behind a gate, the rows of the other side are one leaf. */
static void append_tree(Forest *forest, const Forest *other, size_t tree, Gate gate) {
    size_t first = other->trees[tree].first_node;
    size_t count = 2 * (forest_leaves_of(other, tree + 1) - forest_leaves_of(other, tree)) - 1;
    int *inputs = mem_alloc(count + 2, sizeof *inputs);
    double *thresholds = mem_alloc(count + 1, sizeof *thresholds);
    size_t nodes = 0;
    size_t splits = 0;
    if (gate.side) {
        inputs[nodes++] = (int)gate.input;
        thresholds[splits++] = gate.threshold;
    }
    for (size_t i = 0; i < count; i++) {
        const TreeNode *node = &other->nodes[first + i];
        if (gate.side && i == (gate.side < 0)) {
            inputs[nodes++] = TREE_LEAF;
        }
        inputs[nodes] = node->next == first + i ? TREE_LEAF : (int)node->input;
        thresholds[splits] = node->threshold;
        splits += inputs[nodes++] != TREE_LEAF;
    }
    forest_add(forest, inputs, nodes, thresholds);
    free(inputs);
    free(thresholds);
}

/* No site can split on what is constant at home, such as the year. But the sites' first trees are
 * much alike, so each goes behind a gate to where its site's rows lie. The main effects can then
 * differ from place to place, and the later turns find what holds everywhere. */
static bool answer(Site *site, const Terms *terms, Part *part, Error *error) {
    Search search;
    bool ok = search_open(&search, site, terms, error);
    if (ok) {
        Grower grower = grower_new(&search);
        Growth growth = growth_of(terms->mixes, SIZE_MAX);
        growth.before = &((const AutoFeatures *)terms->spec.features.learned)->forest;
        bool is_first = 2 * growth.before->tree_count + terms->tree_count < growth.tree_count;
        Gate gate =
            is_first && growth.tree_leaves > 2 ? find_gate(&grower, &terms->spec) : (Gate){0};
        growth.tree_count = terms->tree_count;
        growth.tree_leaves -= gate.side != 0;
        Forest forest = grower_grow(&grower, growth);
        for (size_t tree = 0; tree < forest.tree_count; tree++) {
            append_tree(&part->forest, &forest, tree, gate);
        }
        forest_free(&forest);
        grower_free(&grower);
    }
    search_close(&search);
    return ok;
}

static bool merge(Tuning *tuning, const Part *parts, size_t count, Error *error) {
    (void)error;
    Terms *terms = &tuning->terms;
    Forest *forest = &((AutoFeatures *)terms->spec.features.learned)->forest;
    for (size_t tree = 0; tree < terms->tree_count; tree++) {
        for (size_t i = 0; i < count; i++) {
            const Forest *own = &parts[(forest->tree_count + i) % count].forest;
            if (tree < own->tree_count &&
                forest_leaves_of(own, tree + 1) - forest_leaves_of(own, tree) <=
                    terms->mixes->tree_leaves) {
                append_tree(forest, own, tree, (Gate){0});
                break;
            }
        }
    }
    tuning->tree_turns--;
    next_turn(tuning);
    return true;
}

const Step TREES_STEP = {"growing trees", false, part_size, answer, merge};
