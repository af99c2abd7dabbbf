#include "daemon/node/routes/relay.h"

#include "daemon/node/routes/routes.h"
#include "proto/base/memory.h"

#include <stdlib.h>

typedef struct {
    HttpRequest *request;
    uint64_t inquiry;
} Waiting;

struct Relay {
    Node *node;
    Waiting *waiting; /* no more than the agent has open inquiries */
    size_t count;
    size_t capacity;
};

Relay *relay_new(Node *node) {
    return mem_copy(&(Relay){.node = node}, 1, sizeof(Relay));
}

void relay_free(Relay *relay) {
    if (relay) {
        free(relay->waiting);
        free(relay);
    }
}

void relay_poll(Relay *relay) {
    for (size_t i = relay->count; i-- > 0;) {
        const Waiting *waiting = &relay->waiting[i];
        Slice reports = {0};
        InquiryState state = agent_inquiry_state(relay->node->agent, waiting->inquiry, &reports);
        if (state == INQUIRY_OPEN) {
            continue;
        }
        if (state == INQUIRY_COMPLETE) {
            http_answer(waiting->request, 200, "application/zlib", reports);
        } else {
            http_answer_error(waiting->request,
                              &(Error){ERROR_UNAVAILABLE, "the agent is busy; ask again"});
        }
        relay->waiting[i] = relay->waiting[--relay->count];
    }
}

/* Returns 0 for an agent that is busy, and after an error. */
static uint64_t inquire(Agent *agent, const cJSON *body, uint64_t flush, Error *error) {
    JsonNode root = json_require(json_root(body, "", error));
    json_object(root, "agents");
    JsonNode agents = json_require(json_member(root, "agents"));
    size_t count = json_array(agents, FLEET_MAX_AGENTS);
    const char **ids = mem_alloc(count, sizeof *ids);
    for (size_t i = 0; i < count; i++) {
        Error cause;
        JsonNode id = json_require(json_element(agents, i));
        ids[i] = json_text(id, "");
        if (!member_id_check(ids[i], &cause)) {
            json_fail(id, "%s", cause.message);
        }
    }
    uint64_t inquiry = json_ok(root) ? agent_inquire(agent, ids, count, flush, clock_now()) : 0;
    free(ids);
    return inquiry;
}

void route_reports(void *context, HttpRequest *request) {
    Node *node = context;
    Relay *relay = node->relay;
    Error error;
    uint64_t flush = 0;
    cJSON *body = read_flush(request, &flush, &error) ? http_body_json(request, &error) : NULL;
    uint64_t inquiry = body ? inquire(node->agent, body, flush, &error) : 0;
    cJSON_Delete(body);
    if (error.kind != ERROR_NONE) {
        http_answer_error(request, &error);
        return;
    }
    relay->waiting =
        mem_reserve(relay->waiting, &relay->capacity, relay->count + 1, sizeof(Waiting));
    relay->waiting[relay->count++] = (Waiting){request, inquiry};
    node_pump(node);
}
