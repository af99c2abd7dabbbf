#include "proto/shape/tune/boost.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_LEAF_ROWS = 20,
    MAX_DEPTH = 12,
    TREE_TARGETS = 8, /* that one tree looks at; more targets take turns */
};

/* The share of a tree's fit that leaves the residuals. */
static const double LEARNING_RATE = 0.3;

typedef struct {
    size_t first; /* its rows, in Booster.order */
    size_t count;
    size_t depth;
    double gain; /* of its best split; 0 for none */
    size_t input;
    size_t bin;   /* the last that goes left */
    size_t child; /* the left one; 0 in a leaf */
} Node;

typedef struct {
    const BoostPlan *plan;
    size_t row_count;
    uint32_t *order;
    uint32_t *spare;
    double *residuals;   /* shaped as the targets */
    size_t first_target; /* of the present tree */
    size_t target_count;
    double weights[TREE_TARGETS];
    double *gathered; /* the residuals of one node's rows, in their order */
    Node *nodes;
    size_t node_count;
} Booster;

static double *residuals_of(const Booster *booster, size_t place) {
    return booster->residuals + booster->order[place] * booster->plan->target_count +
           booster->first_target;
}

/* Fills `gathered` with the node's weighted residuals about their mean. */
static void gather(Booster *booster, const Node *node) {
    size_t targets = booster->target_count;
    for (size_t t = 0; t < targets; t++) {
        double *values = booster->gathered + t * node->count;
        double sum = 0;
        for (size_t i = 0; i < node->count; i++) {
            values[i] = booster->weights[t] * residuals_of(booster, node->first + i)[t];
            sum += values[i];
        }
        double mean = sum / (double)node->count;
        for (size_t i = 0; i < node->count; i++) {
            values[i] -= mean;
        }
    }
}

/* With residuals that sum to 0, a split whose left side sums to s removes s^2 n / (left right) from
 * their squares. */
static void try_input(const Booster *booster, Node *node, size_t input) {
    const BinnedRows *rows = booster->plan->rows;
    const uint8_t *bins = rows->bins + input * rows->count;
    const uint32_t *order = booster->order + node->first;
    size_t cuts = rows->cut_count[input];
    uint32_t counts[BIN_MAX_CUTS + 1];
    double squares[BIN_MAX_CUTS];
    memset(counts, 0, (cuts + 1) * sizeof *counts);
    memset(squares, 0, cuts * sizeof *squares);
    for (size_t t = 0; t < booster->target_count; t++) {
        const double *values = booster->gathered + t * node->count;
        double sums[BIN_MAX_CUTS + 1];
        memset(sums, 0, (cuts + 1) * sizeof *sums);
        for (size_t i = 0; i < node->count; i++) {
            uint8_t bin = bins[order[i]];
            sums[bin] += values[i];
            counts[bin] += t == 0;
        }
        double sum = 0;
        for (size_t bin = 0; bin < cuts; bin++) {
            sum += sums[bin];
            squares[bin] += sum * sum;
        }
    }
    for (size_t bin = 0, left = 0; bin < cuts; bin++) {
        left += counts[bin];
        size_t right = node->count - left;
        if (counts[bin] && size_min(left, right) >= MIN_LEAF_ROWS) {
            double gain = squares[bin] * (double)node->count / (double)(left * right);
            if (gain > node->gain) {
                node->gain = gain;
                node->input = input;
                node->bin = bin;
            }
        }
    }
}

static void add_node(Booster *booster, size_t first, size_t count, size_t depth) {
    Node *node = &booster->nodes[booster->node_count++];
    *node = (Node){.first = first, .count = count, .depth = depth};
    if (depth == MAX_DEPTH || count < (size_t)2 * MIN_LEAF_ROWS) {
        return;
    }
    gather(booster, node);
    for (size_t input = 0; input < booster->plan->rows->dimension; input++) {
        try_input(booster, node, input);
    }
}

static void split(Booster *booster, Node *node) {
    const BinnedRows *rows = booster->plan->rows;
    const uint8_t *bins = rows->bins + node->input * rows->count;
    uint32_t *order = booster->order + node->first;
    size_t left = 0;
    for (size_t i = 0; i < node->count; i++) {
        uint32_t row = order[i];
        booster->spare[i - left] = order[left] = row;
        left += bins[row] <= node->bin;
    }
    memcpy(order + left, booster->spare, (node->count - left) * sizeof *order);
    if (booster->plan->gains) {
        booster->plan->gains[node->input] += node->gain;
    }
    node->child = booster->node_count;
    add_node(booster, node->first, left, node->depth + 1);
    add_node(booster, node->first + left, node->count - left, node->depth + 1);
}

/* Each target counts by the share of its remaining error that a split removes. */
static void choose_targets(Booster *booster) {
    size_t all = booster->plan->target_count;
    booster->first_target = (booster->first_target + booster->target_count) % all;
    booster->target_count = size_min(TREE_TARGETS, all - booster->first_target);
    for (size_t t = 0; t < booster->target_count; t++) {
        double squares = 0;
        for (size_t i = 0; i < booster->row_count; i++) {
            double residual = residuals_of(booster, i)[t];
            squares += residual * residual;
        }
        booster->weights[t] = squares > 0 ? 1 / sqrt(squares) : 0;
    }
}

static void grow_tree(Booster *booster, size_t leaves) {
    choose_targets(booster);
    booster->node_count = 0;
    add_node(booster, 0, booster->row_count, 0);
    while (booster->node_count + 1 < 2 * leaves) {
        Node *best = NULL;
        for (Node *node = booster->nodes; node < booster->nodes + booster->node_count; node++) {
            best = !node->child && node->gain > (best ? best->gain : 0) ? node : best;
        }
        if (!best) {
            return;
        }
        split(booster, best);
    }
}

static void learn_leaf(Booster *booster, const Node *leaf) {
    for (size_t t = 0; t < booster->target_count; t++) {
        double sum = 0;
        for (size_t i = 0; i < leaf->count; i++) {
            sum += residuals_of(booster, leaf->first + i)[t];
        }
        double step = LEARNING_RATE * sum / (double)leaf->count;
        for (size_t i = 0; i < leaf->count; i++) {
            residuals_of(booster, leaf->first + i)[t] -= step;
        }
    }
}

/* Goes through the tree level by level, which is the forest's order. */
static void keep_tree(Booster *booster, Forest *forest) {
    size_t count = booster->node_count;
    size_t *queue = mem_alloc(count, sizeof *queue);
    int *inputs = mem_alloc(count, sizeof *inputs);
    double *thresholds = mem_alloc(count, sizeof(double));
    for (size_t i = 0, splits = 0; i < count; i++) {
        const Node *node = &booster->nodes[queue[i]];
        inputs[i] = node->child ? (int)node->input : TREE_LEAF;
        if (node->child) {
            queue[2 * splits + 1] = node->child;
            queue[2 * splits + 2] = node->child + 1;
            thresholds[splits++] =
                booster->plan->rows->cuts[node->input * BIN_MAX_CUTS + node->bin];
        } else {
            learn_leaf(booster, node);
        }
    }
    forest_add(forest, inputs, count, thresholds);
    free(queue);
    free(inputs);
    free(thresholds);
}

Forest boost_forest(const BoostPlan *plan) {
    size_t count = plan->rows->count - plan->skip_count;
    Booster booster = {
        .plan = plan,
        .row_count = count,
        .order = mem_alloc(count, sizeof(uint32_t)),
        .spare = mem_alloc(count, sizeof(uint32_t)),
        .residuals =
            mem_copy(plan->targets, plan->rows->count * plan->target_count, sizeof(double)),
        .gathered = mem_alloc(count * TREE_TARGETS, sizeof(double)),
        .nodes = mem_alloc(2 * plan->tree_leaves, sizeof(Node)),
    };
    for (size_t i = 0; i < count; i++) {
        booster.order[i] = (uint32_t)(i < plan->skip_first ? i : i + plan->skip_count);
    }
    Forest forest = {0};
    for (size_t tree = 0; tree < plan->tree_count; tree++) {
        grow_tree(&booster, plan->tree_leaves);
        if (booster.node_count > 1) {
            keep_tree(&booster, &forest);
        }
    }
    free(booster.order);
    free(booster.spare);
    free(booster.residuals);
    free(booster.gathered);
    free(booster.nodes);
    return forest;
}

void boost_replay(const Forest *forest, const double *scaled, size_t dimension, size_t rows,
                  double *targets, size_t target_count) {
    size_t trees = forest->tree_count;
    uint32_t *leaves = mem_alloc(rows * trees, sizeof *leaves);
    double *sums = mem_alloc(2 * forest->leaf_count, sizeof *sums);
    double *counts = sums + forest->leaf_count;
    forest_walk(forest, scaled, dimension, rows, leaves);
    for (size_t t = 0; t < target_count; t++) {
        memset(sums, 0, 2 * forest->leaf_count * sizeof *sums);
        for (size_t tree = 0; tree < trees; tree++) {
            for (size_t i = 0; i < rows; i++) {
                sums[leaves[i * trees + tree]] += targets[i * target_count + t];
                counts[leaves[i * trees + tree]]++;
            }
            for (size_t i = 0; i < rows; i++) {
                uint32_t leaf = leaves[i * trees + tree];
                targets[i * target_count + t] -= LEARNING_RATE * sums[leaf] / counts[leaf];
            }
        }
    }
    free(leaves);
    free(sums);
}
