#include "daemon/node/ingest/mqtt.h"

#include "daemon/io/log.h"
#include "daemon/io/mqtt/report.h"
#include "daemon/node/ingest/discovery.h"
#include "daemon/node/ingest/incident_notices.h"
#include "daemon/node/ingest/parts.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/base/wire.h"
#include "proto/rows/formats/layout.h"
#include "proto/rows/time/arrival.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

enum { RETRY_MS = 500, WARNING_PAUSE_MS = 60000 };

struct NodeMqtt {
    const MqttConfig *config;
    Ingest *ingest;
    MqttClient *client;
    IngestOutput output;
    Discovery discovery;
    IncidentNotices notices;
    Timer *retry;
    bool is_stopped;
    uint64_t quiet_until_ms;

    /* The batch in hand. The client holds back the next until this one is durable. */
    Buffer messages; /* a delay, a topic and a payload by turns, in the wire encoding */
    size_t count;
    size_t read_bytes; /* of `messages` */
    Piece message;     /* the last one read */
    Parts parts;       /* of that message */
    ModelSpec spec;    /* a copy for cutting it, since a rebuild may come between two parts */
    Piece *pieces;     /* of the submission under way */
    size_t piece_count;
    bool is_begun; /* some is durable, and would come again unless the rest follows soon */

    RowCounts counts;
    char last_error[ERROR_MESSAGE_SIZE];
};

/* A publisher has no answer to read its faults from, so they go to the log and the status. */
static void note_error(NodeMqtt *mqtt, const char *message) {
    snprintf(mqtt->last_error, sizeof mqtt->last_error, "%s", message);
    uint64_t now_ms = clock_now().monotonic_ms;
    if (now_ms >= mqtt->quiet_until_ms) {
        mqtt->quiet_until_ms = now_ms + WARNING_PAUSE_MS;
        log_warning("MQTT: %s", message);
    }
}

/* A number or a word that is not UTF-8, or anything with control codes, such as CBOR or Protobuf.
 * Rows with a stray byte in some name or string are for the reader to judge. */
static bool is_binary(Slice payload) {
    Slice text = scan_trim(payload);
    bool has_controls = text.size == 0 && payload.data[0] == '\0';
    for (size_t i = 0; i < text.size; i++) {
        has_controls |= (unsigned char)text.data[i] < ' ' && !scan_is_blank(text.data[i]);
    }
    bool is_valid = !u8_check((const uint8_t *)text.data, text.size);
    return (has_controls || (!is_valid && !memchr(text.data, '\n', text.size))) &&
           (text.size == 0 || layout_format(text, true) == FORMAT_CSV);
}

static bool check_message(const MqttMessage *message, Error *error) {
    if (message->payload.size > MQTT_MAX_MESSAGE_BYTES) {
        return error_set(error, ERROR_TOO_LARGE, "a message of %zu bytes is past the limit of %d",
                         message->payload.size, MQTT_MAX_MESSAGE_BYTES);
    }
    return !is_binary(message->payload) ||
           error_set(error, ERROR_MALFORMED,
                     "the payload is binary; have its sender publish JSON or other UTF-8 text, or "
                     "leave this topic out of mqtt.topics");
}

static void reject(NodeMqtt *mqtt, Slice topic, Error *error) {
    error_format_prefix(error, "%.*s", (int)size_min(topic.size, 200), topic.data);
    note_error(mqtt, error->message);
    mqtt->counts.rejected++;
}

static void on_message(void *context, const MqttMessage *message) {
    NodeMqtt *mqtt = context;
    Error error;
    if (!check_message(message, &error)) {
        reject(mqtt, slice_of(message->topic), &error);
        return;
    }
    wire_put_f64(&mqtt->messages, message->delay_s);
    wire_put_text(&mqtt->messages, message->topic);
    wire_put_slice(&mqtt->messages, message->payload);
    mqtt->count++;
}

static void read_message(NodeMqtt *mqtt) {
    WireReader reader = {.rest = scan_after(buffer_slice(&mqtt->messages), mqtt->read_bytes)};
    mqtt->message.delay_s = wire_get_f64(&reader);
    mqtt->message.topic = wire_get_slice(&reader);
    mqtt->message.text = wire_get_slice(&reader);
    mqtt->read_bytes = mqtt->messages.size - reader.rest.size;
    mqtt->parts = (Parts){.whole = &mqtt->message,
                          .spec = ingest_spec(mqtt->ingest),
                          .predict = mqtt->config->publish ? &mqtt->output.format.predict : NULL};
    parts_plan(&mqtt->parts);
    if (mqtt->parts.is_cut) {
        mqtt->spec = spec_copy(mqtt->parts.spec);
        mqtt->parts.spec = &mqtt->spec;
    }
}

static void end_cutting(NodeMqtt *mqtt) {
    if (mqtt->parts.is_cut) {
        parts_free(&mqtt->parts);
        spec_free(&mqtt->spec);
        mqtt->parts.is_cut = false;
    }
}

/* Sets the pieces to as many whole messages as make a part, or to one part of a long message. */
static void gather_pieces(NodeMqtt *mqtt) {
    Parts *parts = &mqtt->parts;
    mqtt->pieces = mem_resize(mqtt->pieces, mqtt->count, sizeof *mqtt->pieces);
    mqtt->piece_count = 0;
    for (uint64_t records = 0; records <= parts->max_records;) {
        Piece *piece = &mqtt->pieces[mqtt->piece_count];
        Error error;
        SplitResult result = parts->is_cut ? parts_next(parts, piece, &error) : SPLIT_NONE;
        if (result == SPLIT_PIECE) {
            mqtt->piece_count++;
            return;
        }
        if (result == SPLIT_ERROR) {
            reject(mqtt, mqtt->message.topic, &error);
        }
        end_cutting(mqtt);
        if (mqtt->read_bytes == mqtt->messages.size) {
            return;
        }
        read_message(mqtt);
        if (!parts->is_cut) {
            mqtt->pieces[mqtt->piece_count++] = mqtt->message;
            records += parts->records;
        }
    }
}

static void submit_next(void *context);

static void on_done(void *context, const IngestResult *result) {
    NodeMqtt *mqtt = context;
    if (result->failure) {
        if (!mqtt->is_stopped && !ingest_is_closed(mqtt->ingest)) {
            note_error(mqtt, result->failure->message);
            timer_start(mqtt->retry, RETRY_MS, 0);
        }
        return;
    }
    row_counts_add(&mqtt->counts, result->counts);
    if (result->counts->error_count > 0) {
        note_error(mqtt, result->counts->errors[0].message);
    }
    mqtt->is_begun = true;
    submit_next(mqtt);
}

static void submit(void *context) {
    NodeMqtt *mqtt = context;
    if (mqtt->is_stopped && !mqtt->is_begun) {
        return;
    }
    ingest_submit(mqtt->ingest, &(Submission){.pieces = mqtt->pieces,
                                              .piece_count = mqtt->piece_count,
                                              .stream = slice_of("mqtt"),
                                              .allow_absent = true,
                                              .is_lenient = true,
                                              .follows_part = mqtt->is_begun,
                                              .waits_for_room = !mqtt->is_begun,
                                              .done = on_done,
                                              .context = mqtt});
}

/* Of the models that join or derive by the time of arrival; 0 if none does. */
static double least_patience_s(const Agent *agent) {
    double least_s = 0;
    for (size_t i = 0; agent_model_name(agent, i); i++) {
        Error unready;
        const Learner *learner = agent_learner(agent, agent_model_name(agent, i), &unready);
        double own_s = learner ? arrival_patience_s(&learner_recipe(learner)->model) : 0;
        least_s = own_s > 0 && (least_s == 0 || own_s < least_s) ? own_s : least_s;
    }
    return least_s;
}

static void submit_next(void *context) {
    NodeMqtt *mqtt = context;
    gather_pieces(mqtt);
    if (mqtt->piece_count > 0) {
        submit(mqtt);
        return;
    }
    buffer_free(&mqtt->messages);
    mqtt->count = mqtt->read_bytes = 0;
    mqtt->is_begun = false;
    mqtt_set_patience(mqtt->client, least_patience_s(ingest_agent(mqtt->ingest)));
    mqtt_release(mqtt->client);
}

/* For free(). */
static char *topic_of(const NodeMqtt *mqtt, const char *name) {
    bool is_default = strcmp(name, DEFAULT_MODEL_NAME) == 0;
    return mem_printf("%s%s%s", mqtt->config->publish, is_default ? "" : MQTT_MODEL_LEVEL,
                      is_default ? "" : name);
}

void node_mqtt_poll(NodeMqtt *mqtt) {
    const Agent *agent = mqtt && mqtt->config->publish ? ingest_agent(mqtt->ingest) : NULL;
    for (size_t i = 0; agent && agent_model_name(agent, i); i++) {
        Error unready;
        const Learner *learner = agent_learner(agent, agent_model_name(agent, i), &unready);
        if (learner && incident_notices_are_due(&mqtt->notices, learner)) {
            char *topic = topic_of(mqtt, agent_model_name(agent, i));
            incident_notices_send(&mqtt->notices, mqtt->client, topic, learner,
                                  mqtt->output.format.predict.agent);
            free(topic);
        }
    }
}

static void publish(void *context, const char *name, Slice lines) {
    NodeMqtt *mqtt = context;
    Error removed;
    const Learner *learner = agent_serving(ingest_agent(mqtt->ingest), name, &removed);
    bool is_default = strcmp(name, DEFAULT_MODEL_NAME) == 0;
    char *topic = topic_of(mqtt, name);
    if (learner) {
        PredictOptions options = mqtt->output.format.predict;
        options.shows_alarm = learner_guard(learner) != NULL;
        DiscoveryModel model = {is_default ? NULL : name, &learner_recipe(learner)->model, &options,
                                topic};
        discovery_announce(&mqtt->discovery, &model, lines);
    }
    mqtt_publish(mqtt->client, OUTBOX_PREDICTION, topic, lines);
    free(topic);
}

static void start_output(NodeMqtt *mqtt, const char *agent_id) {
    const MqttConfig *config = mqtt->config;
    mqtt->output = (IngestOutput){.format.predict = {.format = config->output.is_line_protocol
                                                                   ? PREDICTIONS_LINE
                                                                   : PREDICTIONS_JSON,
                                                     .level = config->output.level,
                                                     .keep = config->keep,
                                                     .keep_count = config->keep_count,
                                                     .shows_trust = true,
                                                     .shows_alarm = true,
                                                     .agent = agent_id,
                                                     .measurement = config->output.measurement},
                                  .format.answers_all = config->output.answers_all,
                                  .publish = publish,
                                  .context = mqtt};
    ingest_set_output(mqtt->ingest, &mqtt->output);
    mqtt->discovery = (Discovery){.client = mqtt->client, .prefix = config->discovery};
    const Agent *agent = ingest_agent(mqtt->ingest);
    for (size_t i = 0; agent_model_name(agent, i); i++) {
        publish(mqtt, agent_model_name(agent, i), slice_of(""));
    }
}

NodeMqtt *node_mqtt_new(Loop *loop, const MqttConfig *config, const MqttOwner *owner,
                        Ingest *ingest, Error *error) {
    NodeMqtt *mqtt = mem_alloc(1, sizeof *mqtt);
    mqtt->config = config;
    mqtt->ingest = ingest;
    mqtt->retry = timer_new(loop, submit, mqtt);
    mqtt->client =
        mqtt_new(loop, config, owner, (MqttCallbacks){mqtt, on_message, submit_next}, error);
    if (!mqtt->client) {
        node_mqtt_free(mqtt);
        return NULL;
    }
    mqtt_set_patience(mqtt->client, least_patience_s(ingest_agent(ingest)));
    if (config->publish) {
        start_output(mqtt, owner->agent->id);
    }
    return mqtt;
}

void node_mqtt_stop(NodeMqtt *mqtt) {
    if (mqtt) {
        mqtt->is_stopped = true;
    }
}

void node_mqtt_free(NodeMqtt *mqtt) {
    if (!mqtt) {
        return;
    }
    mqtt_free(mqtt->client);
    timer_free(mqtt->retry);
    incident_notices_free(&mqtt->notices);
    end_cutting(mqtt);
    buffer_free(&mqtt->messages);
    row_counts_free(&mqtt->counts);
    free(mqtt->pieces);
    free(mqtt);
}

void node_mqtt_status(const NodeMqtt *mqtt, cJSON *parent, cJSON *warnings) {
    if (!mqtt) {
        return;
    }
    cJSON *json = cJSON_AddObjectToObject(parent, "mqtt");
    mqtt_report_status(mqtt->client, json, warnings);
    json_add_count(json, "accepted", mqtt->counts.accepted);
    json_add_count(json, "skipped", mqtt->counts.skipped);
    json_add_count(json, "rejected", mqtt->counts.rejected);
    if (mqtt->last_error[0]) {
        cJSON_AddStringToObject(json, "last_error", mqtt->last_error);
    }
}

void node_mqtt_metrics(const NodeMqtt *mqtt, Buffer *out) {
    if (mqtt) {
        mqtt_report_metrics(mqtt->client, out);
    }
}
