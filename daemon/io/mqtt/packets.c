#include "daemon/io/log.h"
#include "daemon/io/mqtt/private.h"

#include <math.h>
#include <mqtt_protocol.h>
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
    client->connection.subscribed_ms = clock_now().monotonic_ms;
    client->connections++;
    client->last_failure = (Error){0};
    if (client->session.filter_count != client->filters.count) {
        mqtt_session_set_filters(&client->session, client->filters.items, client->filters.count);
        mqtt_session_save(&client->session);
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
    int result =
        connection->is_resumed
            ? mqtt_filters_drop_others(&client->filters, &client->session, connection->handle)
            : MOSQ_ERR_SUCCESS;
    if (result == MOSQ_ERR_SUCCESS) {
        result =
            mqtt_filters_subscribe(&client->filters, connection->handle, connection->qos, has_ids);
    }
    if (result != MOSQ_ERR_SUCCESS) {
        mqtt_note_failure(client, "cannot subscribe", mosquitto_strerror(result));
    } else if (client->filters.count == 0) {
        end_subscribing(client);
    }
}

static void on_connack(struct mosquitto *handle, void *context, int code, int flags,
                       const mosquitto_property *properties) {
    MqttClient *client = context;
    MqttConnection *connection = &client->connection;
    connection->is_answered =
        code != MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION && code != CONNACK_REFUSED_PROTOCOL_VERSION;
    if (code != 0) {
        mqtt_note_failure(client, "the broker refused the connection",
                          client->protocol == MQTT_PROTOCOL_V5 ? mosquitto_reason_string(code)
                                                               : mosquitto_connack_string(code));
        return;
    }
    connection->is_accepted = true;
    connection->is_resumed = (flags & 1) != 0;
    mqtt_delay_start(&client->delay, connection->is_resumed, clock_now());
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
}

static void on_message(struct mosquitto *handle, void *context,
                       const struct mosquitto_message *message,
                       const mosquitto_property *properties) {
    (void)handle;
    MqttClient *client = context;
    const char *own_topic = client->config->publish;
    /* Each subscription brings the retained messages again, and a resumed session has had them. */
    if (message->payloadlen == 0 || (message->retain && client->connection.is_resumed) ||
        (own_topic && strcmp(message->topic, own_topic) == 0)) {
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

static void on_published(struct mosquitto *handle, void *context, int id, int code,
                         const mosquitto_property *properties) {
    (void)handle;
    (void)id;
    (void)properties;
    MqttClient *client = context;
    bool is_refused = code >= MQTT_RC_UNSPECIFIED;
    mqtt_outbox_settle(&client->outbox, is_refused ? OUTBOX_REFUSED : OUTBOX_PUBLISHED);
    client->publish_failure.kind = ERROR_NONE;
    if (is_refused) {
        mqtt_note_unpublished(client, "refused", mosquitto_reason_string(code));
    }
}

void mqtt_send_outbox(MqttClient *client) {
    MqttConnection *connection = &client->connection;
    MqttOutbox *outbox = &client->outbox;
    for (Slice message; connection->is_subscribed && mqtt_outbox_peek(outbox, &message);) {
        int result = mosquitto_publish(connection->handle, NULL, client->config->publish,
                                       (int)message.size, message.data, connection->qos, false);
        if (result != MOSQ_ERR_SUCCESS && outbox->sent_count > 0) {
            return; /* messages are settled in order, so it waits for those before it */
        }
        mqtt_outbox_mark_sent(outbox, message);
        if (result != MOSQ_ERR_SUCCESS) {
            mqtt_outbox_settle(outbox, OUTBOX_REFUSED);
            mqtt_note_unpublished(client, "refused",
                                  result == MOSQ_ERR_OVERSIZE_PACKET
                                      ? "they pass the broker's limit of size"
                                      : mosquitto_strerror(result));
        }
    }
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
