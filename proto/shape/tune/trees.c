/* The trees that the model keeps. Sites grow them in a few turns, each on what the trees so far
 * leave over in its own rows, and the merge takes one from each site in rotation. */
#include "proto/base/memory.h"
#include "proto/features/kinds/auto.h"
#include "proto/fit/method.h"
#include "proto/shape/tune/grower.h"

#include <math.h>
#include <stdlib.h>

enum { TURNS = 4 };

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

static bool answer(Site *site, const Terms *terms, Part *part, Error *error) {
    Search search;
    bool ok = search_open(&search, site, terms, error);
    if (ok) {
        Grower grower = grower_new(&search);
        Growth growth = growth_of(terms->mixes, SIZE_MAX);
        growth.tree_count = terms->tree_count;
        growth.before = &((const AutoFeatures *)terms->spec.features.learned)->forest;
        part->forest = grower_grow(&grower, growth);
        grower_free(&grower);
    }
    search_close(&search);
    return ok;
}

static void append_tree(Forest *forest, const Forest *other, size_t tree) {
    size_t first = other->trees[tree].first_node;
    size_t count = 2 * (forest_leaves_of(other, tree + 1) - forest_leaves_of(other, tree)) - 1;
    int *inputs = mem_alloc(count, sizeof *inputs);
    double *thresholds = mem_alloc(count, sizeof *thresholds);
    for (size_t i = 0, splits = 0; i < count; i++) {
        const TreeNode *node = &other->nodes[first + i];
        inputs[i] = node->next == first + i ? TREE_LEAF : (int)node->input;
        thresholds[splits] = node->threshold;
        splits += inputs[i] != TREE_LEAF;
    }
    forest_add(forest, inputs, count, thresholds);
    free(inputs);
    free(thresholds);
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
                append_tree(forest, own, tree);
                break;
            }
        }
    }
    tuning->tree_turns--;
    next_turn(tuning);
    return true;
}

const Step TREES_STEP = {"growing trees", false, part_size, answer, merge};
