/* Gossip frames, the board, editions and snapshots, against an agent that then has to go on
 * working.
 *
 * Two agents exchange frames, gather reports and gain a model. The first byte picks the method and
 * what is damaged: a request, a reply, a snapshot, or the text of the new model's edition. The
 * second says after how many of those. The rest is a list of edits to the real bytes, which reach
 * far deeper than bytes made from nothing. */
#include "daemon/agent/intake.h"
#include "daemon/agent/state.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"
#include "proto/rows/formats/gunzip.h"
#include "proto/wire/kept_text.h"

#include <math.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { AGENTS = 2, TICKS = 6, MAX_EFFECTS = 400, ROWS = 5 };

typedef enum { DAMAGE_REQUEST, DAMAGE_REPLY, DAMAGE_SNAPSHOT, DAMAGE_EDITION, DAMAGE_COUNT } Damage;

typedef struct {
    LogSource source;
    LogRecord records[TICKS];
    Buffer texts[TICKS];
} Log;

typedef struct {
    Fleet *fleet;
    Log logs[AGENTS];
    Agent *agents[AGENTS];
    Instant now;
    Damage damage;
    size_t countdown;
    Slice edits;
} Pair;

static Fleet *make_fleet(size_t method) {
    static const char *const LEARNING[] = {
        "\"method\": \"exact\", \"hac_lags\": 2, \"half_life\": {\"seconds\": 9}",
        "\"method\": \"consensus\"",
        "\"method\": \"consensus\", \"schedule\": \"lockstep\", \"batch\": 2",
        "\"method\": \"admm\", \"min_new_rows\": 4, \"half_life\": {\"seconds\": 9}",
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

static bool read_log(void *context, LogCursor *cursor, uint64_t last, size_t max_bytes,
                     RecordVisitor visit, void *visitor, Error *error) {
    const Log *log = context;
    (void)max_bytes;
    if (cursor->sequence == 0 || cursor->sequence > TICKS ||
        !log->records[cursor->sequence - 1].sequence) {
        return error_set(error, ERROR_NOT_FOUND, "the log has no such record");
    }
    if (cursor->sequence <= last) {
        visit(visitor, &log->records[cursor->sequence++ - 1]);
    }
    return true;
}

static uint64_t hold_log(void *context) {
    (void)context;
    return 1;
}

static void do_nothing(void *context) {
    (void)context;
}

static AgentHost host_of(const Pair *pair, size_t index) {
    return (AgentHost){pair->fleet, pair->fleet->members[index].id,
                       .log = &pair->logs[index].source};
}

static void end_agent(Agent *agent, Instant now) {
    Error error;
    cJSON_Delete(agent_status(agent, NULL, &error));
    agent_stop(agent);
    Effect effect;
    for (size_t i = 0; i < MAX_EFFECTS && agent_next_effect(agent, &effect); i++) {
        if (effect.kind == EFFECT_JOB) {
            agent_job_run(effect.job, NULL);
            agent_job_done(agent, effect.job, now);
        }
        buffer_free(&effect.bytes);
    }
    agent_free(agent);
}

static void restore_and_use(const Pair *pair, size_t index, Slice snapshot) {
    Error error;
    AgentHost host = host_of(pair, index);
    Agent *agent = agent_restore(&host, snapshot, NULL, pair->now, &error);
    if (agent) {
        agent_resume(agent, pair->now);
        agent_tick(agent, pair->now);
        end_agent(agent, pair->now);
    }
}

/* The edition is damaged before it is compressed, or no edit would get past the checksum. */
static void post_model(Pair *pair) {
    Edition edition = edition_seed(recipe_to_lasting_json(pair->fleet->recipe));
    Buffer text = {0};
    Buffer packed = {0};
    json_print(edition.json, false, &text);
    damage(pair, DAMAGE_EDITION, &text);
    deflate_bytes(buffer_slice(&text), &packed);
    board_post(pair->agents[0]->mesh, "model/more", 1, buffer_slice(&packed));
    buffer_free(&packed);
    buffer_free(&text);
    cJSON_Delete(edition.json);
}

static void carry_out(Pair *pair, size_t index, Effect *effect) {
    Agent *agent = pair->agents[index];
    if (effect->kind == EFFECT_SEND) {
        Buffer reply = {0};
        damage(pair, DAMAGE_REQUEST, &effect->bytes);
        agent_on_request(pair->agents[1 - index], NULL, buffer_slice(&effect->bytes), pair->now,
                         &reply);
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

static void feed(Pair *pair, size_t index, size_t tick) {
    Agent *agent = pair->agents[index];
    Log *log = &pair->logs[index];
    size_t place = agent_last_committed(agent);
    Error error;
    Intake *intake = intake_must_wait(agent)
                         ? NULL
                         : intake_begin(agent, &(IntakeOptions){.stream = slice_of("")}, &error);
    if (!intake) {
        return;
    }
    Buffer csv = {0};
    buffer_append_text(&csv, "x,y\n");
    for (size_t i = 0; i < ROWS; i++) {
        buffer_printf(&csv, "%g,%g\n", sin((double)(tick + i)), cos((double)(index + i)));
    }
    Piece piece = {.text = buffer_slice(&csv),
                   .dialect = {.format = FORMAT_CSV, .separator = ',', .decimal = '.'}};
    kept_text_encode(&piece, 1, &log->texts[place]);
    LogRecord *record = &log->records[place];
    *record = (LogRecord){.sequence = place + 1,
                          .time_s = pair->now.wall_s,
                          .key = slice_of("key"),
                          .answer = slice_of(""),
                          .stream = slice_of(""),
                          .text = buffer_slice(&log->texts[place])};
    if (!intake_run(intake, record, &piece, 1, &error)) {
        abort();
    }
    intake_commit(intake, record, pair->now);
    intake_end(intake, NULL, pair->now);
    buffer_free(&csv);
}

static void work(Pair *pair, size_t index, size_t tick) {
    Agent *agent = pair->agents[index];
    feed(pair, index, tick);
    agent_request_save(agent);
    agent_tick(agent, pair->now);
    Effect effect;
    for (size_t i = 0; i < MAX_EFFECTS && agent_next_effect(agent, &effect); i++) {
        carry_out(pair, index, &effect);
    }
    Error error;
    const Learner *learner = agent_learner(agent, NULL, &error);
    const double *coefficients = learner ? learner_estimate(learner)->coefficients : NULL;
    if (!coefficients || !isfinite(coefficients[0]) || !isfinite(coefficients[1])) {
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
        .countdown = data[0] % DAMAGE_COUNT == DAMAGE_EDITION ? 0 : data[1] % 48,
        .edits = {(const char *)data + 2, size - 2},
    };
    for (size_t i = 0; i < AGENTS; i++) {
        pair.logs[i].source =
            (LogSource){&pair.logs[i], read_log, hold_log, do_nothing, do_nothing, 1 << 20};
        AgentHost host = host_of(&pair, i);
        pair.agents[i] = agent_new(&host, i + 1, pair.now, &error);
    }
    for (size_t tick = 0; tick < TICKS; tick++) {
        pair.now.monotonic_ms += 600;
        if (tick == TICKS / 2 - 1) {
            post_model(&pair);
            agent_inquire(pair.agents[1], &(const char *){"0"}, 1, 1, pair.now);
        } else if (tick == TICKS / 2) {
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
        end_agent(pair.agents[i], pair.now);
        for (size_t tick = 0; tick < TICKS; tick++) {
            buffer_free(&pair.logs[i].texts[tick]);
        }
    }
    fleet_free(pair.fleet);
    return 0;
}
