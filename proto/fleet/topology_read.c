/* The `topology` object of a fleet file or a request, resolved into weights. */
#include "proto/base/memory.h"
#include "proto/fleet/topology.h"
#include "proto/fleet/weights.h"

#include <stdlib.h>

enum { RULE_METROPOLIS, RULE_FASTEST };
static const char *const RULE_NAMES[] = {"metropolis", "fastest", NULL};

typedef struct {
    const Member *members;
    size_t count;
    size_t *order; /* for each position in the object's graph or matrix, the member */
} Roster;

static size_t read_member(JsonNode node, const Roster *roster) {
    const char *id = json_text(json_require(node), "");
    size_t index = member_find(roster->members, roster->count, id);
    if (index == roster->count) {
        json_fail(node, "no agent has the id \"%s\"", id);
        return 0;
    }
    return index;
}

static void read_order(JsonNode node, Roster *roster) {
    for (size_t i = 0; i < roster->count; i++) {
        roster->order[i] = i;
    }
    size_t length = json_array(node, FLEET_MAX_AGENTS);
    if (node.json == NULL) {
        return;
    }
    if (length != roster->count) {
        json_fail(node, "wrong size: it lists %zu ids, but the fleet has %zu agents", length,
                  roster->count);
    }
    bool *seen = mem_alloc(roster->count, sizeof *seen);
    for (size_t i = 0; i < length && json_ok(node); i++) {
        size_t member = read_member(json_element(node, i), roster);
        if (seen[member]) {
            json_fail(json_element(node, i), "%s is listed twice", roster->members[member].id);
        }
        seen[member] = true;
        roster->order[i] = member;
    }
    free(seen);
}

static void read_matrix(JsonNode node, const Roster *roster, double *weights) {
    size_t n = roster->count;
    size_t rows = json_array(node, SIZE_MAX);
    if (rows != n) {
        json_fail(node, "wrong size: it has %zu rows, but the fleet has %zu agents", rows, n);
    }
    double *values = mem_alloc(n, sizeof *values);
    for (size_t i = 0; i < n && json_ok(node); i++) {
        JsonNode row = json_element(node, i);
        size_t length = json_array(row, SIZE_MAX);
        if (length != n) {
            json_fail(row, "wrong size: the row has %zu entries, but the fleet has %zu agents",
                      length, n);
        }
        json_doubles(row, values, n);
        for (size_t j = 0; j < n; j++) {
            weights[i * n + j] = values[j];
        }
    }
    free(values);
}

/* An edge may be listed twice, or from both ends. */
static bool *read_edges(JsonNode node, const Roster *roster) {
    size_t n = roster->count;
    bool *linked = mem_alloc(n * n, sizeof *linked);
    size_t *position = mem_alloc(n, sizeof *position);
    for (size_t i = 0; i < n; i++) {
        position[roster->order[i]] = i;
    }
    size_t count = json_array(node, TOPOLOGY_MAX_LISTED_EDGES);
    for (size_t e = 0; e < count && json_ok(node); e++) {
        JsonNode edge = json_element(node, e);
        if (json_array(edge, SIZE_MAX) != 2) {
            json_fail(edge, "an edge is a pair of agent ids, such as [\"a0\", \"a1\"]");
        }
        size_t i = position[read_member(json_element(edge, 0), roster)];
        size_t j = position[read_member(json_element(edge, 1), roster)];
        if (i == j) {
            json_fail(edge, "it links %s to itself", roster->members[roster->order[i]].id);
        }
        linked[i * n + j] = linked[j * n + i] = true;
    }
    free(position);
    return linked;
}

/* Records the failure of a check that has no path of its own. */
static void fail_with(JsonNode node, bool passed, const Error *cause) {
    if (!passed) {
        json_fail(node, "%s", cause->message);
    }
}

/* Fills `weights` in the object's own order, so that errors name the entries as they were written.
 */
static void read_weights(JsonNode node, const Roster *roster, double *weights) {
    size_t n = roster->count;
    JsonNode graph = json_member(node, "graph");
    JsonNode edges = json_member(node, "edges");
    JsonNode matrix = json_member(node, "matrix");
    JsonNode rule = json_member(node, "weights");
    if ((graph.json != NULL) + (edges.json != NULL) + (matrix.json != NULL) > 1) {
        json_fail(node, "give only one of graph, edges and matrix");
    }
    bool *linked = NULL;
    if (matrix.json == NULL) {
        linked = edges.json != NULL
                     ? read_edges(edges, roster)
                     : graph_new(json_choice(graph, GRAPH_NAMES, graph_default(n)), n);
        weights_metropolis(linked, n, weights);
    } else if (rule.json != NULL) {
        json_fail(rule, "a matrix holds its own weights; this key goes with graph or edges");
    } else {
        read_matrix(matrix, roster, weights);
    }
    const char **ids = mem_alloc(n, sizeof *ids);
    for (size_t i = 0; i < n; i++) {
        ids[i] = roster->members[roster->order[i]].id;
    }
    Error cause;
    fail_with(matrix.json != NULL ? matrix : edges, weights_validate(weights, n, ids, &cause),
              &cause);
    if (json_choice(rule, RULE_NAMES, RULE_METROPOLIS) == RULE_FASTEST && json_ok(node)) {
        fail_with(rule, weights_fastest(linked, n, weights, &cause), &cause);
    }
    free(ids);
    free(linked);
}

Topology *topology_read(JsonNode node, uint64_t version, const Member *members, size_t count) {
    json_object(node, "graph edges weights matrix agents");
    if (count == 0 || count > FLEET_MAX_AGENTS) {
        json_fail(node, "a fleet has 1 to %d agents, not %zu", FLEET_MAX_AGENTS, count);
        return NULL;
    }
    Roster roster = {members, count, mem_alloc(count, sizeof *roster.order)};
    double *written = mem_alloc(count * count, sizeof *written);
    Topology *topology = NULL;
    read_order(json_member(node, "agents"), &roster);
    if (json_ok(node)) {
        read_weights(node, &roster, written);
    }
    if (json_ok(node)) {
        double *weights = mem_alloc(count * count, sizeof *weights);
        for (size_t i = 0; i < count; i++) {
            for (size_t j = 0; j < count; j++) {
                weights[roster.order[i] * count + roster.order[j]] = written[i * count + j];
            }
        }
        Error cause;
        topology = topology_new(version, members, count, weights, &cause);
        fail_with(node, topology != NULL, &cause);
        free(weights);
    }
    free(written);
    free(roster.order);
    return topology;
}
