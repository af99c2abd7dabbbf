#include "client/change/membership.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { FIRST_PORT = 7401, PORTS_PER_AGENT = 3, DEFAULT_PEERS = 2 };

static bool lists_links(const Fleet *fleet) {
    const cJSON *topology = json_get(fleet->document, "topology");
    return cJSON_IsArray(json_get(topology, "edges")) ||
           cJSON_IsArray(json_get(topology, "matrix"));
}

static const char *id_at(const cJSON *agents, size_t index) {
    return json_get_text(cJSON_GetArrayItem(agents, (int)index), "id");
}

/* Writes n x n weights in the form that the document uses: whole, or as the edges alone. */
static void write_links(cJSON *document, const double *weights, size_t n) {
    cJSON *topology = json_get(document, "topology");
    const cJSON *agents = json_get(document, "agents");
    bool as_matrix = cJSON_IsArray(json_get(topology, "matrix"));
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < n; i++) {
        if (as_matrix) {
            cJSON_AddItemToArray(list, json_doubles_array(weights + i * n, n));
        }
        for (size_t j = i + 1; !as_matrix && j < n; j++) {
            if (weights[i * n + j] > 0) {
                const char *ends[] = {id_at(agents, i), id_at(agents, j)};
                cJSON_AddItemToArray(list, cJSON_CreateStringArray(ends, 2));
            }
        }
    }
    json_set(topology, as_matrix ? "matrix" : "edges", list);
    cJSON_DeleteItemFromObjectCaseSensitive(topology, "agents");
}

/* The weights as the file gives them. `fastest` may put zero on a listed edge, which must stay. */
static double *listed_weights(const Fleet *fleet, size_t n) {
    size_t count = fleet->agent_count;
    double *weights = mem_alloc(n * n, sizeof *weights);
    for (size_t i = 0; i < count; i++) {
        memcpy(weights + i * n, fleet->topology->weights + i * count, count * sizeof *weights);
    }
    const cJSON *edge = NULL;
    cJSON_ArrayForEach(edge, json_get(json_get(fleet->document, "topology"), "edges")) {
        size_t i = member_find(fleet->members, count, edge->child->valuestring);
        size_t j = member_find(fleet->members, count, edge->child->next->valuestring);
        weights[i * n + j] = weights[j * n + i] = 1;
    }
    return weights;
}

static Fleet *finish(const Fleet *fleet, cJSON *document, bool ok, Error *error) {
    Fleet *edited = ok ? fleet_from_json(document, fleet->path, error) : NULL;
    cJSON_Delete(document);
    return edited;
}

static uint64_t next_free_port(const Fleet *fleet, const char *host) {
    uint64_t port = FIRST_PORT;
    for (size_t i = 0; i < fleet->agent_count; i++) {
        const Member *member = &fleet->members[i];
        const Address *used[] = {&member->gossip, &member->http, &member->feed,
                                 &fleet->coordinator};
        for (size_t k = 0; k < COUNT_OF(used); k++) {
            if (strcasecmp(used[k]->host, host) == 0 && used[k]->port >= port) {
                port = used[k]->port + 1U;
            }
        }
    }
    return port;
}

static bool make_member(const Fleet *fleet, const Newcomer *newcomer, Member *member,
                        Error *error) {
    if (!member_id_check(newcomer->id, error) || !host_check(newcomer->host, error)) {
        return false;
    }
    if (member_find(fleet->members, fleet->agent_count, newcomer->id) < fleet->agent_count) {
        return error_set(error, ERROR_CONFLICT, "%s already has an agent \"%s\"", fleet->path,
                         newcomer->id);
    }
    uint64_t port =
        newcomer->base_port ? newcomer->base_port : next_free_port(fleet, newcomer->host);
    if (port + PORTS_PER_AGENT - 1 > UINT16_MAX) {
        return error_set(error, ERROR_USAGE, "no three ports are left there; give --base-port");
    }
    snprintf(member->id, sizeof member->id, "%s", newcomer->id);
    Address *addresses[] = {&member->gossip, &member->http, &member->feed};
    for (size_t k = 0; k < PORTS_PER_AGENT; k++) {
        snprintf(addresses[k]->host, HOST_SIZE, "%s", newcomer->host);
        addresses[k]->port = (uint16_t)(port + k);
    }
    return true;
}

static size_t least_linked(const Topology *topology, const bool *taken) {
    size_t best = 0;
    size_t best_degree = SIZE_MAX;
    for (size_t i = 0; i < topology->count; i++) {
        size_t degree = 0;
        for (size_t j = 0; j < topology->count; j++) {
            degree += topology_links(topology, i, j);
        }
        if (!taken[i] && degree < best_degree) {
            best = i;
            best_degree = degree;
        }
    }
    return best;
}

/* Each neighbour gives the newcomer a part of its weight on itself, so no other entry changes. */
static bool link_newcomer(const Fleet *fleet, const Newcomer *newcomer, cJSON *document,
                          Error *error) {
    size_t n = fleet->agent_count + 1;
    size_t last = n - 1;
    size_t degree = newcomer->peer_count ? newcomer->peer_count : size_min(DEFAULT_PEERS, last);
    double *weights = listed_weights(fleet, n);
    bool *taken = mem_alloc(n, sizeof *taken);
    bool ok = true;
    weights[last * n + last] = 1;
    for (size_t k = 0; ok && k < degree; k++) {
        size_t peer = least_linked(fleet->topology, taken);
        ok = !newcomer->peer_count || fleet_find_agent(fleet, newcomer->peers[k], &peer, error);
        if (ok && !taken[peer]) {
            double weight = fmin(weights[peer * n + peer] / 2, 1 / (double)(degree + 1));
            weights[peer * n + last] = weights[last * n + peer] = weight;
            weights[peer * n + peer] -= weight;
            weights[last * n + last] -= weight;
            taken[peer] = true;
        }
    }
    write_links(document, weights, n);
    free(taken);
    free(weights);
    return ok;
}

Fleet *membership_add(const Fleet *fleet, const Newcomer *newcomer, Error *error) {
    Member member = {0};
    if (!make_member(fleet, newcomer, &member, error)) {
        return NULL;
    }
    cJSON *document = cJSON_Duplicate(fleet->document, true);
    cJSON_AddItemToArray(json_get(document, "agents"), member_to_json(&member));
    cJSON *order = json_get(json_get(document, "topology"), "agents");
    if (cJSON_IsArray(order)) {
        cJSON_AddItemToArray(order, cJSON_CreateString(member.id));
    }
    bool ok = true;
    if (lists_links(fleet)) {
        ok = link_newcomer(fleet, newcomer, document, error);
    } else if (newcomer->peer_count) {
        ok = error_set(error, ERROR_USAGE,
                       "--peers needs a topology of edges or a matrix; this fleet's graph chooses "
                       "the neighbours itself");
    }
    return finish(fleet, document, ok, error);
}

/* Takes a member out of n x n weights. Its neighbours form a chain, in which each link takes half
 * the smaller weight that its ends gave the member; what is left of that weight returns to self. */
static double *close_gap(double *weights, size_t n, size_t gone) {
    const double *lost = weights + gone * n;
    size_t previous = n;
    for (size_t i = 0; i < n; i++) {
        if (i == gone || lost[i] <= 0) {
            continue;
        }
        weights[i * n + i] += lost[i];
        if (previous < n) {
            double link = fmin(lost[previous], lost[i]) / 2;
            weights[previous * n + i] += link;
            weights[i * n + previous] += link;
            weights[previous * n + previous] -= link;
            weights[i * n + i] -= link;
        }
        previous = i;
    }
    size_t kept = 0;
    for (size_t k = 0; k < n * n; k++) {
        if (k / n != gone && k % n != gone) {
            weights[kept++] = weights[k];
        }
    }
    return weights;
}

static void remove_from_order(cJSON *order, const char *id) {
    cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, order) {
        if (strcmp(entry->valuestring, id) == 0) {
            cJSON_Delete(cJSON_DetachItemViaPointer(order, entry));
            return;
        }
    }
}

Fleet *membership_retire(const Fleet *fleet, const char *id, Error *error) {
    size_t n = fleet->agent_count;
    size_t gone = 0;
    if (!fleet_find_agent(fleet, id, &gone, error)) {
        return NULL;
    }
    if (n == 1) {
        error_format(error, ERROR_CONFLICT, "%s is the fleet's only agent", id);
        return NULL;
    }
    cJSON *document = cJSON_Duplicate(fleet->document, true);
    cJSON_DeleteItemFromArray(json_get(document, "agents"), (int)gone);
    remove_from_order(json_get(json_get(document, "topology"), "agents"), id);
    if (lists_links(fleet)) {
        double *weights = close_gap(listed_weights(fleet, n), n, gone);
        write_links(document, weights, n - 1);
        free(weights);
    }
    return finish(fleet, document, true, error);
}
