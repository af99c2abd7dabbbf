#include "proto/features/forest/forest.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Rows that walk a tree side by side, so that the processor overlaps their loads. */
enum { LANES = 16 };

/* More than TREE_MAX_DEPTH if the nodes are not one tree. */
static uint32_t depth_of(const int *inputs, size_t node_count) {
    size_t reached = 1;
    size_t level_end = 1;
    uint32_t depth = 0;
    size_t node = 0;
    for (; node < size_min(reached, node_count); node++) {
        if (node == level_end) {
            depth++;
            level_end = reached;
        }
        reached += inputs[node] == TREE_LEAF ? 0 : 2;
    }
    return reached == node_count ? depth : UINT32_MAX;
}

bool forest_add(Forest *forest, const int *inputs, size_t node_count, const double *thresholds) {
    Tree tree = {(uint32_t)forest->node_count, (uint32_t)forest->leaf_count,
                 depth_of(inputs, node_count)};
    if (tree.depth > TREE_MAX_DEPTH) {
        return false;
    }
    forest->node_count += node_count;
    forest->trees = mem_resize(forest->trees, forest->tree_count + 1, sizeof(Tree));
    forest->nodes = mem_resize(forest->nodes, forest->node_count, sizeof(TreeNode));
    forest->leaf_of_node = mem_resize(forest->leaf_of_node, forest->node_count, sizeof(uint32_t));
    forest->trees[forest->tree_count++] = tree;
    uint32_t next = tree.first_node + 1;
    for (uint32_t node = tree.first_node; node < forest->node_count; node++, inputs++) {
        forest->leaf_of_node[node] = (uint32_t)forest->leaf_count;
        if (*inputs == TREE_LEAF) {
            forest->nodes[node] = (TreeNode){INFINITY, 0, node};
            forest->leaf_count++;
        } else {
            forest->nodes[node] = (TreeNode){*thresholds++, (uint32_t)*inputs, next};
            next += 2;
        }
    }
    return true;
}

size_t forest_leaves_of(const Forest *forest, size_t tree_count) {
    return tree_count < forest->tree_count ? forest->trees[tree_count].first_leaf
                                           : forest->leaf_count;
}

Forest forest_copy(const Forest *forest, size_t tree_count) {
    if (tree_count == 0) {
        return (Forest){0};
    }
    size_t leaves = forest_leaves_of(forest, tree_count);
    size_t nodes = 2 * leaves - tree_count;
    return (Forest){.tree_count = tree_count,
                    .node_count = nodes,
                    .leaf_count = leaves,
                    .trees = mem_copy(forest->trees, tree_count, sizeof(Tree)),
                    .nodes = mem_copy(forest->nodes, nodes, sizeof(TreeNode)),
                    .leaf_of_node = mem_copy(forest->leaf_of_node, nodes, sizeof(uint32_t))};
}

void forest_free(Forest *forest) {
    free(forest->trees);
    free(forest->nodes);
    free(forest->leaf_of_node);
    *forest = (Forest){0};
}

/* Inlined for each constant count of `lanes`. */
__attribute__((always_inline)) static inline void walk_rows(const Forest *forest,
                                                            const double *scaled, size_t dimension,
                                                            size_t lanes, uint32_t *leaves) {
    const TreeNode *nodes = forest->nodes;
    size_t trees = forest->tree_count;
    for (size_t tree = 0; tree < trees; tree++) {
        uint32_t at[LANES];
        for (size_t lane = 0; lane < lanes; lane++) {
            at[lane] = forest->trees[tree].first_node;
        }
        for (uint32_t level = forest->trees[tree].depth; level > 0; level--) {
            const double *inputs = scaled;
#pragma GCC unroll LANES
            for (size_t lane = 0; lane < lanes; lane++, inputs += dimension) {
                const TreeNode *node = &nodes[at[lane]];
                at[lane] = node->next + (inputs[node->input] > node->threshold);
            }
        }
#pragma GCC unroll LANES
        for (size_t lane = 0; lane < lanes; lane++) {
            leaves[lane * trees + tree] = forest->leaf_of_node[at[lane]];
        }
    }
}

void forest_walk(const Forest *forest, const double *scaled, size_t dimension, size_t rows,
                 uint32_t *leaves) {
    size_t trees = forest->tree_count;
    size_t row = 0;
    for (; trees > 0 && row + LANES <= rows; row += LANES) {
        walk_rows(forest, scaled + row * dimension, dimension, LANES, leaves + row * trees);
    }
    for (; trees > 0 && row < rows; row++) {
        walk_rows(forest, scaled + row * dimension, dimension, 1, leaves + row * trees);
    }
}
