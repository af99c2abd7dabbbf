#include "proto/fleet/topology_json.h"

#include "proto/base/memory.h"
#include "proto/features/features.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* `rounds_to_agree` shrinks a disagreement to this fraction. */
static const double AGREEMENT = 1e-3;

static const char *const COMPUTED_KEYS[] = {
    "version",      "hash",         "links",           "lambda_2",   "lambda_min",     "batch",
    "spectral_gap", "optimal_step", "rounds_to_agree", "cut_agents", "variance_bound",
};

/* Past this size a row is one node of text, since a node for each number takes 64 bytes. */
enum { MAX_AGENTS_AS_NODES = 256 };

StepContext step_context_of(const Fleet *fleet) {
    Error ignored;
    FeatureMap *map = features_new(&fleet->recipe->model, &ignored);
    StepContext context = {fleet->recipe->learning.batch, 0, fleet->recipe->learning.step};
    if (map != NULL) {
        context.width = features_width(map);
        features_release(map);
    }
    return context;
}

static cJSON *matrix_row(const double *weights, size_t n) {
    if (n <= MAX_AGENTS_AS_NODES) {
        return cJSON_CreateDoubleArray(weights, (int)n);
    }
    Buffer text = {0};
    char number[NUMBER_TEXT_SIZE];
    for (size_t j = 0; j < n; j++) {
        buffer_append_text(&text, j == 0 ? "[" : ",");
        buffer_append_text(&text, weights[j] == 0 ? "0" : number_text(weights[j], number));
    }
    buffer_append_text(&text, "]");
    cJSON *row = cJSON_CreateRaw(text.data);
    buffer_free(&text);
    return row;
}

/* Wang and Shahrampour bound the second moment of the error when lambda_min < 0, M > 3 and
 * step < min(optimal step, 2 / (c (M + 1))). */
static void add_variance_bound(cJSON *json, Spectrum spectrum, StepContext context) {
    double max_step = fmin(weights_optimal_step(spectrum, context.batch),
                           2 / ((double)context.batch * (double)(context.width + 1)));
    const char *obstacle = NULL;
    if (spectrum.lambda_min > -1e-12) {
        obstacle = "lambda_min is not negative";
    } else if (context.width > 0 && context.width <= 3) {
        obstacle = "the model has fewer than 4 features";
    } else if (context.step >= max_step) {
        obstacle = "learning.step is not below max_step";
    }
    cJSON *bound = cJSON_AddObjectToObject(json, "variance_bound");
    cJSON_AddBoolToObject(bound, "applies", obstacle == NULL);
    cJSON_AddNumberToObject(bound, "max_step", context.width > 0 ? max_step : NAN);
    if (obstacle != NULL) {
        cJSON_AddStringToObject(bound, "reason", obstacle);
    }
}

static void add_analysis(cJSON *json, const Topology *topology, StepContext context) {
    size_t n = topology->count;
    size_t ends = 0;
    for (size_t entry = 0; entry < n * n; entry++) {
        ends += topology_links(topology, entry / n, entry % n);
    }
    json_add_count(json, "links", ends / 2);
    Spectrum spectrum = weights_spectrum(topology->weights, n);
    cJSON_AddNumberToObject(json, "lambda_2", spectrum.lambda_2);
    cJSON_AddNumberToObject(json, "lambda_min", spectrum.lambda_min);
    cJSON_AddNumberToObject(json, "spectral_gap", spectrum.spectral_gap);
    cJSON_AddNumberToObject(json, "rounds_to_agree", weights_rounds_to_agree(spectrum, AGREEMENT));
    json_add_count(json, "batch", context.batch);
    cJSON_AddNumberToObject(json, "optimal_step", weights_optimal_step(spectrum, context.batch));
    add_variance_bound(json, spectrum, context);
    bool *cuts = mem_alloc(n, sizeof *cuts);
    weights_cut_agents(topology->weights, n, cuts);
    cJSON *cut_agents = cJSON_AddArrayToObject(json, "cut_agents");
    for (size_t i = 0; i < n; i++) {
        if (cuts[i]) {
            cJSON_AddItemToArray(cut_agents, cJSON_CreateString(topology->members[i].id));
        }
    }
    free(cuts);
}

cJSON *topology_to_json(const Topology *topology, StepContext context) {
    size_t n = topology->count;
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "version", topology->version);
    json_add_hash(json, "hash", topology->hash);
    cJSON *agents = cJSON_AddArrayToObject(json, "agents");
    cJSON *matrix = cJSON_AddArrayToObject(json, "matrix");
    add_analysis(json, topology, context);
    cJSON *members = cJSON_AddArrayToObject(json, "members");
    for (size_t i = 0; i < n; i++) {
        cJSON_AddItemToArray(agents, cJSON_CreateString(topology->members[i].id));
        cJSON_AddItemToArray(matrix, matrix_row(topology->weights + i * n, n));
        /* A topology that is only being checked has no addresses. */
        if (topology->members[i].http.port != 0) {
            cJSON_AddItemToArray(members, member_to_json(&topology->members[i]));
        }
    }
    return json;
}

static void refuse_shared_addresses(JsonNode entry, const Member *members, size_t index) {
    const Member *own = &members[index];
    const Address *mine[] = {&own->gossip, &own->http, &own->feed};
    for (const Member *other = members; other <= own; other++) {
        const Address *theirs[] = {&other->gossip, &other->http, &other->feed};
        for (size_t pair = 0; pair < 9; pair++) {
            const Address *a = mine[pair / 3];
            const Address *b = theirs[pair % 3];
            if (a != b && a->port != 0 && member_shares_network(own, other) &&
                address_equal(a, b)) {
                char text[ADDRESS_TEXT_SIZE];
                json_fail(entry, "%s is already an address of %s", address_text(a, text),
                          other->id);
            }
        }
    }
}

static Member *read_members(JsonNode node, size_t count) {
    Member *members = mem_alloc(count, sizeof *members);
    for (size_t i = 0; i < count && json_ok(node); i++) {
        JsonNode entry = json_require(json_element(node, i));
        json_object(entry, "id gossip http feed");
        member_read(entry, &members[i]);
        refuse_shared_addresses(entry, members, i);
    }
    return members;
}

static bool is_weights_key(const char *key) {
    for (size_t i = 0; i < COUNT_OF(COMPUTED_KEYS); i++) {
        if (strcmp(key, COMPUTED_KEYS[i]) == 0) {
            return false;
        }
    }
    return strcmp(key, "members") != 0;
}

Topology *topology_from_json(const cJSON *json, uint64_t version, const Member *members,
                             size_t count, Error *error) {
    JsonNode root = json_root(json, "", error);
    if (!cJSON_IsObject(json)) {
        json_fail(root, "a topology is an object, such as {\"graph\": \"ring\"}");
        return NULL;
    }
    JsonNode listed = json_member(root, "members");
    size_t listed_count = json_array(listed, FLEET_MAX_AGENTS);
    Member *own = read_members(listed, listed_count);
    cJSON *weights = cJSON_CreateObject();
    for (cJSON *item = json->child; item != NULL; item = item->next) {
        if (is_weights_key(item->string)) {
            cJSON_AddItemReferenceToObject(weights, item->string, item);
        }
    }
    root.json = weights;
    json_object(root, "graph edges weights matrix agents members");
    /* In a fleet file the ring is a default; here it would replace a graph that someone chose. */
    if (!json_member(root, "graph").json && !json_member(root, "edges").json &&
        !json_member(root, "matrix").json) {
        json_fail(root, "a topology needs one of graph, edges and matrix");
    }
    Topology *topology = listed.json != NULL ? topology_read(root, version, own, listed_count)
                                             : topology_read(root, version, members, count);
    cJSON_Delete(weights);
    free(own);
    return topology;
}
