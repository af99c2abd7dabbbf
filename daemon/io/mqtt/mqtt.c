#include "daemon/io/log.h"
#include "daemon/io/mqtt/private.h"
#include "proto/base/memory.h"

#include <mqtt_protocol.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    BATCH_PACKETS = 4096,
    BATCH_BYTES = 1 << 20,
    FIRST_RETRY_MS = 100,
    LONGEST_RETRY_MS = 2000,
    TICK_MS = 250,
    BRIEF_CONNECTION_MS = 5000,
    CONTESTED_CONNECTIONS = 5,
};

static const char *client_id(const MqttClient *client) {
    return client->config->client_id ? client->config->client_id : client->session.default_id;
}

static int first_protocol(const MqttClient *client) {
    return client->config->version == MQTT_VERSION_311 ? MQTT_PROTOCOL_V311 : MQTT_PROTOCOL_V5;
}

/* A broker that lacks MQTT 5 refuses it, or just hangs up. So does one that is going down, so every
 * try starts with MQTT 5 again. */
static bool should_fall_back(const MqttClient *client) {
    return client->config->version == MQTT_VERSION_AUTO && client->protocol == MQTT_PROTOCOL_V5 &&
           client->connection.handle && !client->connection.is_answered;
}

static bool is_brief(const MqttConnection *connection) {
    return !connection->is_subscribed ||
           clock_now().monotonic_ms - connection->subscribed_ms < BRIEF_CONNECTION_MS;
}

/* Clients with one id end each other's connections, and few brokers say so. */
static void watch_for_rival(MqttClient *client) {
    const MqttConnection *connection = &client->connection;
    if (!connection->handle || !is_brief(connection) || client->outbox.sent_count > 0) {
        client->brief_connections = 0;
    }
    if (!connection->is_accepted || ++client->brief_connections < CONTESTED_CONNECTIONS ||
        client->config->client_id || client->has_changed_id) {
        return;
    }
    mqtt_session_change_id(&client->session);
    client->has_changed_id = true;
    client->brief_connections = 0;
    log_warning("MQTT broker %s: another client seems to have this agent's id, which is now %s",
                client->broker, client_id(client));
}

static void disconnect(MqttClient *client) {
    watch_free(client->connection.watch);
    mosquitto_destroy(client->connection.handle);
    client->connection = (MqttConnection){0};
}

static void retry_later(MqttClient *client) {
    if (should_fall_back(client)) {
        disconnect(client);
        client->protocol = MQTT_PROTOCOL_V311;
        client->failure = (Error){0};
        timer_start(client->timer, 0, 0);
        return;
    }
    client->protocol = first_protocol(client);
    watch_for_rival(client);
    if (!mqtt_outbox_rewind(&client->outbox)) {
        mqtt_note_unpublished(client, "refused", "the broker hangs up on them");
    }
    if (client->connection.is_subscribed) {
        client->retry_ms = FIRST_RETRY_MS;
    }
    disconnect(client);
    if (strcmp(client->failure.message, client->last_failure.message) != 0) {
        log_warning("MQTT broker %s: %s; trying again", client->broker, client->failure.message);
    }
    client->last_failure = client->failure;
    client->failure = (Error){0};
    timer_start(client->timer, client->retry_ms, 0);
    client->retry_ms = size_min(2 * client->retry_ms, LONGEST_RETRY_MS);
}

/* Returns whether the connection lives. */
static bool check(MqttClient *client, int result) {
    if (result != MOSQ_ERR_SUCCESS) {
        mqtt_note_failure(client,
                          client->connection.is_accepted ? "the connection ended"
                                                         : "the connection failed",
                          result == MOSQ_ERR_KEEPALIVE ? "no answer" : mosquitto_strerror(result));
    }
    if (client->failure.kind != ERROR_NONE) {
        retry_later(client);
    }
    return client->connection.handle != NULL;
}

static void flush(MqttClient *client) {
    MqttConnection *connection = &client->connection;
    /* The library has no call for a ping. This too is answered by every broker, and does nothing.
     */
    if (mqtt_delay_look(&client->delay, connection->is_subscribed, clock_now())) {
        mosquitto_unsubscribe(connection->handle, &connection->probe_id,
                              "meshfit/never/subscribed");
    }
    mqtt_send_outbox(client);
    if (check(client, mosquitto_loop_write(connection->handle, 1))) {
        mqtt_send_outbox(client); /* at level 0, writing made room */
        watch_want(connection->watch, true, mosquitto_want_write(connection->handle));
    }
}

static int input_events(const MqttClient *client) {
    struct pollfd state = {.fd = mosquitto_socket(client->connection.handle),
                           .events = POLLIN | POLLRDHUP};
    return poll(&state, 1, 0) > 0 ? state.revents : 0;
}

static void read_batch(MqttClient *client) {
    const MqttConnection *connection = &client->connection;
    for (size_t packets = 1; check(client, mosquitto_loop_read(connection->handle, 1)); packets++) {
        int events = input_events(client);
        if (events == 0) {
            return;
        }
        if (packets == BATCH_PACKETS || client->batch_bytes >= BATCH_BYTES) {
            mqtt_delay_fall_behind(&client->delay, clock_now());
            /* The library takes the end of the stream in a TLS handshake for "try again". */
            check(client, !connection->is_accepted && (events & ~POLLIN) ? MOSQ_ERR_CONN_LOST : 0);
            return;
        }
    }
}

static void on_ready(void *context) {
    MqttClient *client = context;
    client->batch_messages = 0;
    client->batch_bytes = 0;
    mqtt_delay_look(&client->delay, false, clock_now());
    read_batch(client);
    if (client->batch_messages > 0) {
        client->is_held = true;
        if (client->connection.watch) {
            watch_want(client->connection.watch, false, false);
        }
        client->callbacks.on_batch_end(client->callbacks.context);
    } else if (client->connection.handle) {
        flush(client);
    }
}

static void on_dialed(void *context) {
    MqttClient *client = context;
    MqttConnection *connection = &client->connection;
    connection->handle = mqtt_dial_finish(client->dial, &client->failure);
    client->dial = NULL;
    if (connection->handle) {
        connection->watch = watch_new(client->loop, mosquitto_socket(connection->handle), on_ready,
                                      client, &client->failure);
    }
    if (!connection->watch) {
        retry_later(client);
        return;
    }
    mqtt_listen(client);
    timer_start(client->timer, TICK_MS, TICK_MS);
    flush(client);
}

static bool start_dial(MqttClient *client, Error *error) {
    struct mosquitto *handle =
        mqtt_handle_new(client->config, client_id(client), client->protocol, error);
    if (handle) {
        client->dial = mqtt_dial_start(client->loop, handle, &client->config->broker,
                                       client->protocol, on_dialed, client);
    }
    return handle != NULL;
}

/* Even a ping would carry the queued acknowledgements out, so a held client sends none. */
static void on_timer(void *context) {
    MqttClient *client = context;
    struct mosquitto *handle = client->connection.handle;
    if (client->is_held) {
        timer_start(client->timer, TICK_MS, handle ? TICK_MS : 0);
    } else if (!handle) {
        if (!start_dial(client, &client->failure)) {
            retry_later(client);
        }
    } else if (check(client, mosquitto_loop_misc(handle))) {
        flush(client);
    }
}

void mqtt_release(MqttClient *client) {
    client->is_held = false;
    if (client->connection.handle) {
        flush(client);
    }
}

void mqtt_set_patience(MqttClient *client, double patience_s) {
    client->delay.patience_s = patience_s;
}

void mqtt_publish(MqttClient *client, Slice lines) {
    if (lines.size == 0) {
        return;
    }
    if (!mqtt_outbox_add(&client->outbox, lines)) {
        mqtt_note_unpublished(client, "dropped", "too many wait for the broker");
    }
    if (client->connection.handle && !client->is_held) {
        watch_want(client->connection.watch, true, true);
    }
}

static void client_free(MqttClient *client) {
    mqtt_session_free(&client->session);
    mqtt_filters_free(&client->filters);
    buffer_free(&client->outbox.lines);
    timer_free(client->timer);
    free(client);
    mosquitto_lib_cleanup();
}

MqttClient *mqtt_new(Loop *loop, const MqttConfig *config, const MqttOwner *owner,
                     MqttCallbacks callbacks, Error *error) {
    mosquitto_lib_init();
    MqttClient *client = mem_alloc(1, sizeof *client);
    client->loop = loop;
    client->config = config;
    client->callbacks = callbacks;
    client->protocol = first_protocol(client);
    client->retry_ms = FIRST_RETRY_MS;
    client->timer = timer_new(loop, on_timer, client);
    address_text(&config->broker, client->broker);
    if (!mqtt_session_open(&client->session, config, owner, error) || !start_dial(client, error)) {
        error_format_prefix(error, "mqtt");
        client_free(client);
        return NULL;
    }
    client->filters = mqtt_filters_new(config, &client->session);
    client->delay.heard_s = client->session.heard_s;
    return client;
}

void mqtt_free(MqttClient *client) {
    if (!client) {
        return;
    }
    mqtt_dial_abandon(client->dial);
    if (client->connection.is_accepted && !client->is_held) {
        mqtt_send_outbox(client);
        mosquitto_disconnect(client->connection.handle);
        mosquitto_loop_write(client->connection.handle, 1);
    }
    if (client->outbox.count > 0) {
        log_warning("MQTT broker %s has not confirmed the last %zu predictions", client->broker,
                    client->outbox.count);
    }
    disconnect(client);
    client->session.heard_s = client->delay.heard_s;
    mqtt_session_save(&client->session);
    client_free(client);
}

static const char *message_of(const Error *error) {
    return error->kind == ERROR_NONE ? NULL : error->message;
}

MqttStatus mqtt_status(const MqttClient *client) {
    bool is_v5 = client->protocol == MQTT_PROTOCOL_V5;
    return (MqttStatus){
        .broker = client->broker,
        .client_id = client_id(client),
        .version = MQTT_VERSION_NAMES[is_v5 ? MQTT_VERSION_5 : MQTT_VERSION_311],
        .is_subscribed = client->connection.is_subscribed,
        .failure = message_of(&client->last_failure),
        .publish_failure = message_of(&client->publish_failure),
        .is_id_contested =
            client->brief_connections >= CONTESTED_CONNECTIONS && is_brief(&client->connection),
        .connections = client->connections,
        .messages = client->messages,
        .ignored = client->ignored,
        .outbox = &client->outbox,
    };
}
