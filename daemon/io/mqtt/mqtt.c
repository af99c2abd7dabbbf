#include "daemon/io/log.h"
#include "daemon/io/mqtt/private.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <mqtt_protocol.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    BATCH_PACKETS = 4096,
    BATCH_BYTES = 1 << 20,
    FIRST_RETRY_MS = 100,
    LONGEST_RETRY_MS = 2000,
    ANSWER_PATIENCE_MS = 3000,
    LAST_ANSWERS_MS = 500,
    /* Under 3.1.1 a broker can refuse a message only by hanging up; under 5, few do. */
    TRIES_UNDER_311 = 3,
    TRIES_UNDER_5 = 20,
};

static void disconnect(MqttClient *client) {
    watch_free(client->connection.watch);
    mosquitto_destroy(client->connection.handle);
    client->connection = (MqttConnection){0};
}

static void retry_later(MqttClient *client) {
    unsigned tries = client->protocol == MQTT_PROTOCOL_V5 ? TRIES_UNDER_5 : TRIES_UNDER_311;
    mqtt_identity_note_failure(client);
    if (!mqtt_outbox_rewind(&client->outbox, tries)) {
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
    if (mqtt_delay_look(&client->delay, connection->is_subscribed, clock_now())) {
        mqtt_probe(client, &connection->probe_id);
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
    timer_start(client->timer, MQTT_TICK_MS, MQTT_TICK_MS);
    flush(client);
}

static bool start_dial(MqttClient *client, Error *error) {
    struct mosquitto *handle =
        mqtt_handle_new(client->config, mqtt_client_id(client), client->protocol, error);
    if (handle) {
        client->dial = mqtt_dial_start(client->loop, handle, &client->config->broker,
                                       client->protocol, on_dialed, client);
    }
    return handle != NULL;
}

static void say_goodbye(MqttClient *client) {
    mosquitto_disconnect(client->connection.handle);
    mosquitto_loop_write(client->connection.handle, 1);
}

static void reconnect(MqttClient *client) {
    say_goodbye(client);
    mqtt_outbox_rewind(&client->outbox, 0);
    disconnect(client);
    timer_start(client->timer, 0, 0);
}

static void store_outbox(MqttClient *client) {
    Error error;
    if (!mqtt_outbox_save(&client->outbox, client->outbox_path, &error)) {
        log_warning("%s", error.message);
    }
    client->is_outbox_stored = client->outbox.count > 0;
}

/* MQTT sends a message again only on a new connection. */
static bool has_lost_message(MqttClient *client) {
    const MqttOutbox *outbox = &client->outbox;
    if (outbox->span == 0 ||
        !mqtt_has_answered_after(client, outbox->oldest_since_ms + ANSWER_PATIENCE_MS)) {
        return false;
    }
    mqtt_pace_note_loss(&client->pace);
    mqtt_note_unpublished(client, "sent again", "the broker leaves some unanswered");
    return true;
}

static void tick(MqttClient *client) {
    if (client->is_outbox_stored && client->outbox.count == 0) {
        store_outbox(client);
    }
    if (has_lost_message(client) || mqtt_identity_advance(client)) {
        reconnect(client);
    } else {
        flush(client);
    }
}

/* Even a ping would carry the queued acknowledgements out, so a held client sends none. */
static void on_timer(void *context) {
    MqttClient *client = context;
    struct mosquitto *handle = client->connection.handle;
    if (client->is_held) {
        timer_start(client->timer, MQTT_TICK_MS, handle ? MQTT_TICK_MS : 0);
    } else if (!handle) {
        if (!start_dial(client, &client->failure)) {
            retry_later(client);
        }
    } else if (check(client, mosquitto_loop_misc(handle))) {
        tick(client);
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

void mqtt_publish(MqttClient *client, OutboxKind kind, const char *topic, Slice lines) {
    if (lines.size > 0 && client->connection.handle && !client->is_held) {
        watch_want(client->connection.watch, true, true);
    }
    while (lines.size > 0) {
        Slice line = scan_line(&lines);
        line.size--;
        if (!mqtt_outbox_add(&client->outbox, (OutboxMessage){topic, line, kind})) {
            mqtt_note_unpublished(client, "dropped", "too many wait for the broker");
        }
    }
}

static void client_free(MqttClient *client) {
    mqtt_session_free(&client->session);
    mqtt_filters_free(&client->filters);
    buffer_free(&client->outbox.records);
    free(client->outbox_path);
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
    client->retry_ms = FIRST_RETRY_MS;
    client->timer = timer_new(loop, on_timer, client);
    client->session_expiry_s = MQTT_SESSION_EXPIRY_S;
    client->outbox_path = mem_printf("%s/mqtt-outbox", owner->state_folder);
    address_text(&config->broker, client->broker);
    bool ok = mqtt_session_open(&client->session, config, owner, error);
    client->protocol = mqtt_first_protocol(client);
    client->move = client->session.has_old_id && !config->client_id ? MOVE_READ_OLD : MOVE_NONE;
    if (!ok || !start_dial(client, error)) {
        error_format_prefix(error, "mqtt");
        client_free(client);
        return NULL;
    }
    Error damage;
    if (!mqtt_outbox_load(&client->outbox, client->outbox_path, &damage)) {
        log_warning("predictions that waited for the broker are lost: %s", damage.message);
    }
    client->is_outbox_stored = client->outbox.count > 0;
    client->filters = mqtt_filters_new(config, &client->session);
    client->delay.heard_s = client->session.heard_s;
    return client;
}

/* What has been confirmed need not go again. Nothing is written, so no message that comes
 * meanwhile is acknowledged. */
static void await_last_answers(MqttClient *client) {
    struct mosquitto *handle = client->connection.handle;
    struct pollfd input = {.fd = mosquitto_socket(handle), .events = POLLIN};
    uint64_t end_ms = clock_now().monotonic_ms + LAST_ANSWERS_MS;
    mosquitto_message_v5_callback_set(handle, NULL);
    while (client->outbox.span > 0 && clock_now().monotonic_ms < end_ms &&
           poll(&input, 1, LAST_ANSWERS_MS) > 0 &&
           mosquitto_loop_read(handle, 1) == MOSQ_ERR_SUCCESS) {
    }
}

void mqtt_free(MqttClient *client) {
    if (!client) {
        return;
    }
    mqtt_dial_abandon(client->dial);
    if (client->outbox.span > 0) {
        await_last_answers(client);
    } else if (client->connection.is_accepted && !client->is_held) {
        say_goodbye(client);
    }
    disconnect(client);
    store_outbox(client);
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
        .client_id = mqtt_client_id(client),
        .version = MQTT_VERSION_NAMES[is_v5 ? MQTT_VERSION_5 : MQTT_VERSION_311],
        .is_subscribed = client->connection.is_subscribed,
        .failure = message_of(&client->last_failure),
        .publish_failure = message_of(&client->publish_failure),
        .is_id_contested = mqtt_is_id_contested(client),
        .session_expiry_s = client->session_expiry_s,
        .gap = &client->session.gap,
        .new_sessions = client->new_sessions,
        .connections = client->connections,
        .messages = client->messages,
        .ignored = client->ignored,
        .outbox = &client->outbox,
    };
}
