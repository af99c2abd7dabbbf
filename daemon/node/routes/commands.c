#include "daemon/node/routes/commands.h"

#include "daemon/node/ingest/ingest.h"
#include "proto/base/memory.h"
#include "proto/base/random.h"

#include <stdlib.h>

typedef struct {
    HttpRequest *request;
    cJSON *answer;
    uint64_t failed_saves; /* when it began to wait */
} Waiting;

struct Commands {
    Node *node;
    Waiting *waiting; /* no more than there are connections */
    size_t count;
    size_t capacity;
};

Commands *commands_new(Node *node) {
    Commands *commands = mem_alloc(1, sizeof *commands);
    commands->node = node;
    return commands;
}

void commands_free(Commands *commands) {
    if (!commands) {
        return;
    }
    for (size_t i = 0; i < commands->count; i++) {
        cJSON_Delete(commands->waiting[i].answer);
    }
    free(commands->waiting);
    free(commands);
}

void commands_poll(Commands *commands) {
    const WriteHealth *saves = &commands->node->store.saves;
    size_t kept = 0;
    for (size_t i = 0; i < commands->count; i++) {
        Waiting waiting = commands->waiting[i];
        if (agent_is_saved(commands->node->agent)) {
            http_answer_json(waiting.request, 200, waiting.answer);
        } else if (saves->failures > waiting.failed_saves && saves->error.kind != ERROR_NONE) {
            http_answer_error(waiting.request, &saves->error);
        } else {
            commands->waiting[kept++] = waiting;
            continue;
        }
        cJSON_Delete(waiting.answer);
    }
    commands->count = kept;
}

bool commands_are_taken(const Node *node, Error *error) {
    return !ingest_is_closed(node->ingest) ||
           error_set(error, ERROR_UNAVAILABLE, "the agent is stopping");
}

void commands_answer_once_saved(Node *node, HttpRequest *request, cJSON *answer) {
    Commands *commands = node->commands;
    commands->waiting =
        mem_reserve(commands->waiting, &commands->capacity, commands->count + 1, sizeof(Waiting));
    commands->waiting[commands->count++] = (Waiting){request, answer, node->store.saves.failures};
    node_pump(node);
}

void route_put_topology(void *context, HttpRequest *request) {
    Node *node = context;
    Agent *agent = node->agent;
    Error error;
    Topology *topology = NULL;
    if (commands_are_taken(node, &error) &&
        (topology = topology_decode(http_body(request), &error)) &&
        (agent_offer_topology(agent, topology, clock_now(), &error) || error.kind == ERROR_STALE)) {
        cJSON *answer = cJSON_CreateObject();
        json_add_count(answer, "version", agent_topology(agent)->version);
        commands_answer_once_saved(node, request, answer);
    } else {
        http_answer_error(request, &error);
    }
    topology_release(topology);
}

static const char *read_id(const cJSON *body, Error *error) {
    JsonNode root = json_require(json_root(body, "", error));
    json_object(root, "id");
    const char *id = json_text(json_require(json_member(root, "id")), "");
    return json_ok(root) && member_id_check(id, error) ? id : NULL;
}

void route_forget(void *context, HttpRequest *request) {
    Node *node = context;
    Error error;
    cJSON *body = http_body_json(request, &error);
    const char *id = body ? read_id(body, &error) : NULL;
    if (id && commands_are_taken(node, &error) &&
        agent_forget(node->agent, id, clock_now(), &error)) {
        cJSON *answer = cJSON_CreateObject();
        cJSON_AddStringToObject(answer, "forgotten", id);
        commands_answer_once_saved(node, request, answer);
    } else {
        http_answer_error(request, &error);
    }
    cJSON_Delete(body);
}

void route_reset(void *context, HttpRequest *request) {
    Node *node = context;
    Error error;
    if (!commands_are_taken(node, &error)) {
        http_answer_error(request, &error);
        return;
    }
    agent_reset(node->agent, random_unique() | 1, clock_now());
    cJSON *answer = cJSON_CreateObject();
    cJSON_AddTrueToObject(answer, "reset");
    commands_answer_once_saved(node, request, answer);
}
