/* Gossip frames and snapshots, against an agent that then has to go on working.
 *
 * Two agents exchange frames. The first byte picks the method and what is damaged: a request, a
 * reply or a snapshot. The second says after how many frames. The rest is a list of edits to the
 * real bytes, which reach far deeper than bytes made from nothing. */
#include "daemon/agent/agent.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"

#include <math.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { AGENTS = 2, TICKS = 6, MAX_EFFECTS = 400, ROWS = 5 };

typedef enum { DAMAGE_REQUEST, DAMAGE_REPLY, DAMAGE_SNAPSHOT, DAMAGE_COUNT } Damage;

typedef struct {
    Fleet *fleet;
    FeatureMap *map;
    Agent *agents[AGENTS];
    Instant now;
    Damage damage;
    size_t countdown;
    Slice edits;
} Pair;

static Fleet *make_fleet(size_t method) {
    static const char *const LEARNING[] = {
        "\"hac_lags\": 2, \"half_life\": {\"seconds\": 9}",
        "\"method\": \"consensus\"",
        "\"method\": \"consensus\", \"schedule\": \"lockstep\", \"batch\": 2",
        "\"method\": \"admm\", \"half_life\": {\"seconds\": 9}",
    };
    char *text = mem_printf(
        "{\"version\": 1, \"learning\": {%s}, \"model\": {\"inputs\": [{\"name\": \"x\"}],"
        " \"targets\": [{\"name\": \"y\"}], \"features\": {\"kind\": \"linear\"}}, \"agents\": ["
        " {\"id\": \"0\", \"gossip\": \"h:1\", \"http\": \"h:2\"},"
        " {\"id\": \"1\", \"gossip\": \"h:3\", \"http\": \"h:4\"}]}",
        LEARNING[method % COUNT_OF(LEARNING)]);
    Error error;
    cJSON *document = json_parse(slice_of(text), &error);
    Fleet *fleet = fleet_from_json(document, "fleet.json", &error);
    cJSON_Delete(document);
    free(text);
    return fleet;
}

/* An edit is two bytes of position and one of value. A position past the end cuts or extends. */
static bool damage(Pair *pair, Damage kind, Buffer *bytes) {
    if (kind != pair->damage || pair->countdown-- != 0) {
        return false;
    }
    for (WireReader reader = {.rest = pair->edits}; reader.rest.size >= 3;) {
        size_t position = wire_get_u8(&reader);
        position += (size_t)wire_get_u8(&reader) << 8;
        uint8_t value = wire_get_u8(&reader);
        if (position < bytes->size) {
            bytes->data[position] = (char)value;
        } else if (position % 2) {
            wire_put_u8(bytes, value);
        } else {
            buffer_truncate(bytes, bytes->size - size_min(value, bytes->size));
        }
    }
    return true;
}

static void restore_and_use(const Pair *pair, size_t index, Slice snapshot) {
    Error error;
    Agent *agent = agent_restore(pair->fleet, pair->map, pair->fleet->members[index].id, snapshot,
                                 pair->now, &error);
    if (agent) {
        agent_tick(agent, pair->now);
        cJSON_Delete(agent_status(agent, pair->now));
        agent_free(agent);
    }
}

static void carry_out(Pair *pair, size_t index, AgentEffect *effect) {
    Agent *agent = pair->agents[index];
    if (effect->kind == EFFECT_SEND) {
        Buffer reply = {0};
        damage(pair, DAMAGE_REQUEST, &effect->bytes);
        agent_on_request(pair->agents[1 - index], buffer_slice(&effect->bytes), pair->now, &reply);
        damage(pair, DAMAGE_REPLY, &reply);
        agent_on_reply(agent, effect->peer.id, buffer_slice(&reply), pair->now);
        buffer_free(&reply);
    } else if (effect->kind == EFFECT_JOB) {
        agent_job_run(effect->job, NULL);
        agent_job_done(agent, effect->job, pair->now);
    } else if (effect->kind == EFFECT_SAVE) {
        if (damage(pair, DAMAGE_SNAPSHOT, &effect->bytes)) {
            restore_and_use(pair, index, buffer_slice(&effect->bytes));
        }
        agent_save_done(agent, true, pair->now);
    }
    buffer_free(&effect->bytes);
}

static void work(Pair *pair, size_t index, size_t tick) {
    Agent *agent = pair->agents[index];
    LogRecord record = {.sequence = tick + 1, .rows = block_new(1, 1), .key = slice_of("key")};
    record.time_s = pair->now.wall_s;
    if (agent_last_committed(agent) == tick && !agent_wanted_record(agent)) {
        block_extend(&record.rows, ROWS);
        for (size_t i = 0; i < ROWS; i++) {
            record.rows.inputs[i] = sin((double)(tick + i));
            record.rows.targets[i] = cos((double)(index + i));
        }
        agent_committed(agent, &record, pair->now);
        if (agent_wanted_record(agent)) {
            agent_deliver(agent, &record, pair->now);
        }
        block_free(&record.rows);
    }
    agent_request_save(agent);
    agent_tick(agent, pair->now);
    AgentEffect effect;
    for (size_t i = 0; i < MAX_EFFECTS && agent_next_effect(agent, &effect); i++) {
        carry_out(pair, index, &effect);
    }
    const Estimate *estimate = agent_estimate(agent);
    if (!isfinite(estimate->coefficients[0]) || !isfinite(estimate->coefficients[1])) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) {
        return 0;
    }
    Error error;
    Pair pair = {
        .fleet = make_fleet(data[0] / DAMAGE_COUNT),
        .now = {1000, 1.7e9},
        .damage = (Damage)(data[0] % DAMAGE_COUNT),
        .countdown = data[1] % 32,
        .edits = {(const char *)data + 2, size - 2},
    };
    pair.map = features_new(&pair.fleet->recipe->model, &error);
    for (size_t i = 0; i < AGENTS; i++) {
        pair.agents[i] =
            agent_new(pair.fleet, pair.map, pair.fleet->members[i].id, i + 1, pair.now, &error);
    }
    for (size_t tick = 0; tick < TICKS; tick++) {
        pair.now.monotonic_ms += 600;
        if (tick == TICKS / 2) {
            static const double WEIGHTS[] = {0.75, 0.25, 0.25, 0.75};
            Topology *topology = topology_new(2, pair.fleet->members, AGENTS, WEIGHTS, &error);
            agent_offer_topology(pair.agents[0], topology, pair.now, &error);
            topology_release(topology);
        }
        for (size_t i = 0; i < AGENTS; i++) {
            work(&pair, i, tick);
        }
    }
    for (size_t i = 0; i < AGENTS; i++) {
        cJSON_Delete(agent_status(pair.agents[i], pair.now));
        agent_free(pair.agents[i]);
    }
    features_release(pair.map);
    fleet_free(pair.fleet);
    return 0;
}
