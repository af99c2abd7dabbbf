#include "daemon/io/mqtt/report.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/metrics.h"

#include <stdlib.h>

enum { GAP_WARNING_S = 24 * 60 * 60 };

static void add_warning(cJSON *warnings, const MqttStatus *status, const char *text) {
    if (text) {
        char *warning = mem_printf("MQTT broker %s: %s", status->broker, text);
        cJSON_AddItemToArray(warnings, cJSON_CreateString(warning));
        free(warning);
    }
}

static void report_session(const MqttStatus *status, cJSON *json, cJSON *warnings) {
    const MqttGap *gap = status->gap;
    json_add_count(json, "gaps", gap->count);
    if (gap->count > 0) {
        cJSON *last = cJSON_AddObjectToObject(json, "last_gap");
        cJSON_AddNumberToObject(last, "from", gap->from_s);
        cJSON_AddNumberToObject(last, "to", gap->to_s);
        cJSON_AddStringToObject(last, "reason", gap->reason);
    }
    if (gap->count > 0 && clock_now().wall_s - gap->to_s < GAP_WARNING_S) {
        char *text = mem_printf("a gap of up to %.0f s, in which readings are lost: %s",
                                gap->to_s - gap->from_s, gap->reason);
        add_warning(warnings, status, text);
        free(text);
    }
    if (status->session_expiry_s < MQTT_SESSION_EXPIRY_S) {
        json_add_count(json, "session_expiry_seconds", status->session_expiry_s);
        char *text = mem_printf("it lets the session expire after %u s, so a longer outage loses "
                                "readings; the agent asks for seven days",
                                (unsigned)status->session_expiry_s);
        add_warning(warnings, status, text);
        free(text);
    }
}

void mqtt_report_status(const MqttClient *client, cJSON *json, cJSON *warnings) {
    MqttStatus status = mqtt_status(client);
    const uint64_t *outcomes = status.outbox->outcomes;
    cJSON_AddStringToObject(json, "broker", status.broker);
    cJSON_AddStringToObject(json, "client_id", status.client_id);
    cJSON_AddStringToObject(json, "version", status.version);
    cJSON_AddStringToObject(json, "state",
                            status.is_subscribed ? "subscribed"
                            : status.failure     ? "down"
                                                 : "connecting");
    if (status.failure) {
        cJSON_AddStringToObject(json, "reason", status.failure);
    }
    json_add_count(json, "connections", status.connections);
    json_add_count(json, "messages", status.messages);
    json_add_count(json, "ignored", status.ignored);
    json_add_count(json, "published", outcomes[OUTBOX_PUBLISHED]);
    json_add_count(json, "waiting", status.outbox->count);
    json_add_count(json, "refused", outcomes[OUTBOX_REFUSED]);
    json_add_count(json, "unpublished", outcomes[OUTBOX_REFUSED] + outcomes[OUTBOX_DROPPED]);
    if (status.outbox->is_discovery_refused) {
        cJSON_AddStringToObject(json, "discovery", "refused");
    }
    report_session(&status, json, warnings);
    add_warning(warnings, &status, status.failure);
    add_warning(warnings, &status, status.publish_failure);
    add_warning(
        warnings, &status,
        status.is_id_contested
            ? "it ends each connection within seconds; does another client have this client_id?"
            : NULL);
}

void mqtt_report_metrics(const MqttClient *client, Buffer *out) {
    static const char *const OUTCOMES[OUTBOX_OUTCOME_COUNT] = {"published", "refused", "dropped"};
    MqttStatus status = mqtt_status(client);
    metrics_family(out, "meshfit_mqtt_up", METRIC_GAUGE, "1 while subscribed at the broker.");
    metrics_sample(out, "meshfit_mqtt_up", status.is_subscribed, "broker", status.broker, NULL);
    metrics_single(out, "meshfit_mqtt_connections_total", METRIC_COUNTER,
                   "Times that the agent has subscribed.", (double)status.connections);
    metrics_single(out, "meshfit_mqtt_messages_total", METRIC_COUNTER, "Messages read.",
                   (double)status.messages);
    metrics_single(out, "meshfit_mqtt_waiting_predictions", METRIC_GAUGE,
                   "Predictions that the broker has yet to confirm.", (double)status.outbox->count);
    metrics_single(out, "meshfit_mqtt_gaps_total", METRIC_COUNTER,
                   "Times that the broker has lost readings.", (double)status.gap->count);
    metrics_single(out, "meshfit_mqtt_last_gap_timestamp_seconds", METRIC_GAUGE,
                   "When the last of those ended; 0 if there was none.", status.gap->to_s);
    const char *name = "meshfit_mqtt_predictions_total";
    metrics_family(out, name, METRIC_COUNTER,
                   "Predictions for the broker, by what became of them.");
    for (OutboxOutcome outcome = 0; outcome < OUTBOX_OUTCOME_COUNT; outcome++) {
        metrics_sample(out, name, (double)status.outbox->outcomes[outcome], "outcome",
                       OUTCOMES[outcome], NULL);
    }
}
