#include "daemon/io/log.h"
#include "daemon/io/mqtt/private.h"

#include <math.h>
#include <mqtt_protocol.h>
#include <stdio.h>
#include <string.h>

void mqtt_note_failure(MqttClient *client, const char *what, const char *cause) {
    if (client->failure.kind == ERROR_NONE) {
        error_format(&client->failure, ERROR_UNAVAILABLE, "%s: %s", what, cause);
    }
}

void mqtt_note_unpublished(MqttClient *client, const char *what, const char *cause) {
    if (client->publish_failure.kind == ERROR_NONE) {
        error_format(&client->publish_failure, ERROR_UNAVAILABLE, "predictions are %s: %s", what,
                     cause);
    }
}

static void on_log(struct mosquitto *handle, void *context, int level, const char *text) {
    (void)handle;
    if (level == MOSQ_LOG_ERR) {
        mqtt_note_failure(context, "the connection failed", text);
    }
}

static void end_subscribing(MqttClient *client) {
    client->connection.is_subscribed = true;
    client->connection.subscribed_ms = client->connection.message_ms = clock_now().monotonic_ms;
    client->connections++;
    client->last_failure = (Error){0};
    MqttSession *session = &client->session;
    MqttVersion version = client->protocol == MQTT_PROTOCOL_V5 ? MQTT_VERSION_5 : MQTT_VERSION_311;
    if (session->filter_count != client->filters.count || session->version != version ||
        !client->connection.is_resumed) {
        session->version = version;
        session->heard_s = client->delay.heard_s;
        mqtt_session_set_filters(session, client->filters.items, client->filters.count);
        mqtt_session_save(session);
    }
    if (client->move != MOVE_NONE) {
        timer_start(client->timer, 0, MQTT_TICK_MS);
    }
    log_info("subscribed at the MQTT broker %s", client->broker);
}

static void subscribe(MqttClient *client, const mosquitto_property *offers) {
    MqttConnection *connection = &client->connection;
    /* At level 2 the library keeps an acknowledged message in memory alone, so 1 is the safer. */
    uint8_t max_qos = 1;
    uint8_t has_ids = client->protocol == MQTT_PROTOCOL_V5;
    mosquitto_property_read_byte(offers, MQTT_PROP_MAXIMUM_QOS, &max_qos, false);
    mosquitto_property_read_byte(offers, MQTT_PROP_SUBSCRIPTION_ID_AVAILABLE, &has_ids, false);
    connection->qos = client->config->qos > 0 && max_qos > 0;
    MqttFilters *wanted = client->move == MOVE_EMPTY_OLD ? &(MqttFilters){0} : &client->filters;
    int result = connection->is_resumed
                     ? mqtt_filters_drop_others(wanted, &client->session, connection->handle)
                     : MOSQ_ERR_SUCCESS;
    if (result == MOSQ_ERR_SUCCESS) {
        result = mqtt_filters_subscribe(wanted, connection->handle, connection->qos, has_ids);
    }
    if (result != MOSQ_ERR_SUCCESS) {
        mqtt_note_failure(client, "cannot subscribe", mosquitto_strerror(result));
    } else if (wanted->count == 0) {
        end_subscribing(client);
    }
}

static void note_session(MqttClient *client, bool is_present, const mosquitto_property *offers) {
    client->session_expiry_s = MQTT_SESSION_EXPIRY_S;
    mosquitto_property_read_int32(offers, MQTT_PROP_SESSION_EXPIRY_INTERVAL,
                                  &client->session_expiry_s, false);
    /* The new id of a move carries on where the old one was. */
    client->connection.is_resumed = is_present || client->move > MOVE_READ_OLD;
    client->ids_in_sequence = is_present && client->move == MOVE_NONE ? client->ids_in_sequence : 0;
    if (!client->connection.is_resumed && client->delay.heard_s > 0) {
        client->new_sessions++;
        if (client->filters.count > 0) {
            mqtt_session_note_gap(&client->session, client->delay.heard_s,
                                  "the broker no longer had this agent's session");
        }
    }
    mqtt_delay_start(&client->delay, client->connection.is_resumed, clock_now());
}

static void on_connack(struct mosquitto *handle, void *context, int code, int flags,
                       const mosquitto_property *properties) {
    MqttClient *client = context;
    MqttConnection *connection = &client->connection;
    connection->is_answered = true;
    connection->is_version_refused =
        code == MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION || code == CONNACK_REFUSED_PROTOCOL_VERSION;
    if (code != 0) {
        mqtt_note_failure(client, "the broker refused the connection",
                          client->protocol == MQTT_PROTOCOL_V5 ? mosquitto_reason_string(code)
                                                               : mosquitto_connack_string(code));
        return;
    }
    bool has_session = (flags & 1) != 0;
    if (client->move == MOVE_READ_OLD && !has_session) { /* so nothing waits under the old id */
        client->move = MOVE_NONE;
        mqtt_session_take_local_id(&client->session);
        connection->is_obsolete = true;
        return;
    }
    connection->is_accepted = true;
    note_session(client, has_session, properties);
    mosquitto_log_callback_set(handle, NULL); /* it formats a line for every packet */
    subscribe(client, properties);
}

static void on_suback(struct mosquitto *handle, void *context, int id, int count,
                      const int *granted) {
    (void)handle;
    (void)id;
    MqttClient *client = context;
    MqttConnection *connection = &client->connection;
    if (count == 0 || connection->granted_count == client->filters.count) {
        return;
    }
    if (granted[0] >= MQTT_RC_UNSPECIFIED) {
        mqtt_note_failure(client, "the broker refused a topic",
                          client->filters.items[connection->granted_count]);
        return;
    }
    /* Under 3.1.1 a broker has no other way to name its limit. */
    if (granted[0] == 0 && client->protocol != MQTT_PROTOCOL_V5) {
        connection->qos = 0;
    }
    if (++connection->granted_count == client->filters.count) {
        end_subscribing(client);
    }
}

static void on_unsuback(struct mosquitto *handle, void *context, int id) {
    (void)handle;
    MqttClient *client = context;
    if (id == client->connection.probe_id) {
        mqtt_delay_note_answer(&client->delay, clock_now());
    }
    if (id == client->connection.question_id) {
        client->connection.question_id = 0;
        client->connection.answered_ms = client->connection.asked_ms;
    }
}

/* MQTT has no word for a queue that overflows, but Mosquitto numbers a message before it drops it.
 * Under 3.1.1 it does the same with a second copy. */
static void watch_packet_ids(MqttClient *client, uint16_t id) {
    enum { TELLING_SEQUENCE = 16, HALF_OF_IDS = 1 << 15 };
    uint16_t last = client->last_packet_id;
    unsigned step = id > last ? (unsigned)(id - last) : UINT16_MAX + (unsigned)id - last;
    if (step > 1 && (id > last || step < HALF_OF_IDS) &&
        client->ids_in_sequence >= TELLING_SEQUENCE &&
        (client->protocol == MQTT_PROTOCOL_V5 || client->filters.count == 1)) {
        char reason[sizeof client->session.gap.reason];
        snprintf(reason, sizeof reason,
                 "the broker seems to have dropped %u messages; is its queue too short?", step - 1);
        mqtt_session_note_gap(&client->session, client->caught_up_s, reason);
    }
    client->ids_in_sequence = step == 1 ? client->ids_in_sequence + 1 : 0;
    client->last_packet_id = id;
    client->caught_up_s = client->delay.heard_s;
}

static void on_message(struct mosquitto *handle, void *context,
                       const struct mosquitto_message *message,
                       const mosquitto_property *properties) {
    (void)handle;
    MqttClient *client = context;
    client->connection.message_ms = clock_now().monotonic_ms;
    if (message->qos > 0) {
        watch_packet_ids(client, (uint16_t)message->mid);
    }
    /* Each subscription brings the retained messages again, and a resumed session has had them. */
    if (message->payloadlen == 0 || (message->retain && client->connection.is_resumed) ||
        mqtt_is_output(client->config, message->topic)) {
        return;
    }
    if (!mqtt_filters_take(&client->filters, message->topic, properties)) {
        client->ignored++;
        return;
    }
    client->messages++;
    client->batch_messages++;
    client->batch_bytes += (size_t)message->payloadlen + strlen(message->topic);
    MqttMessage taken = {
        .topic = message->topic,
        .payload = {message->payload, (size_t)message->payloadlen},
        .delay_s = message->retain ? INFINITY : mqtt_delay_of_message(&client->delay, clock_now())};
    client->callbacks.on_message(client->callbacks.context, &taken);
}

static void settle(MqttClient *client, int id, const char *refusal) {
    uint64_t now_ms = clock_now().monotonic_ms;
    if (mqtt_outbox_settle(&client->outbox, id, refusal ? OUTBOX_REFUSED : OUTBOX_PUBLISHED,
                           now_ms)) {
        mqtt_pace_note_confirmed(&client->pace, now_ms);
        client->publish_failure.kind = ERROR_NONE;
        if (refusal) {
            mqtt_note_unpublished(client, "refused", refusal);
        }
    }
}

static void on_published(struct mosquitto *handle, void *context, int id, int code,
                         const mosquitto_property *properties) {
    (void)handle;
    (void)properties;
    settle(context, id, code >= MQTT_RC_UNSPECIFIED ? mosquitto_reason_string(code) : NULL);
}

void mqtt_send_outbox(MqttClient *client) {
    enum { NO_ID = -1 };
    MqttConnection *connection = &client->connection;
    MqttOutbox *outbox = &client->outbox;
    uint64_t now_ms = clock_now().monotonic_ms;
    OutboxMessage message;
    while (connection->is_subscribed && client->move <= MOVE_READ_OLD &&
           mqtt_outbox_peek(outbox, &message) && mqtt_pace_take(&client->pace, now_ms)) {
        int id = 0;
        int result = mosquitto_publish(connection->handle, &id, message.topic,
                                       (int)message.payload.size, message.payload.data,
                                       connection->qos, message.kind == OUTBOX_DISCOVERY);
        mqtt_outbox_mark_sent(outbox, result == MOSQ_ERR_SUCCESS ? id : NO_ID, now_ms);
        if (result != MOSQ_ERR_SUCCESS) {
            settle(client, NO_ID,
                   result == MOSQ_ERR_OVERSIZE_PACKET ? "they pass the broker's limit of size"
                                                      : mosquitto_strerror(result));
        }
    }
}

void mqtt_probe(MqttClient *client, int *id) {
    mosquitto_unsubscribe(client->connection.handle, id, "meshfit/never/subscribed");
}

bool mqtt_has_answered_after(MqttClient *client, uint64_t time_ms) {
    MqttConnection *connection = &client->connection;
    uint64_t now_ms = clock_now().monotonic_ms;
    if (connection->answered_ms < time_ms && now_ms >= time_ms && connection->question_id == 0) {
        connection->asked_ms = now_ms;
        mqtt_probe(client, &connection->question_id);
    }
    return connection->answered_ms >= time_ms;
}

void mqtt_listen(MqttClient *client) {
    struct mosquitto *handle = client->connection.handle;
    mosquitto_user_data_set(handle, client);
    mosquitto_log_callback_set(handle, on_log);
    mosquitto_connect_v5_callback_set(handle, on_connack);
    mosquitto_subscribe_callback_set(handle, on_suback);
    mosquitto_unsubscribe_callback_set(handle, on_unsuback);
    mosquitto_message_v5_callback_set(handle, on_message);
    mosquitto_publish_v5_callback_set(handle, on_published);
}
