/* Under which client id and version of the protocol the agent connects. A session, and so every
 * message that waits in it, is tied to both, so neither changes on a mere hang-up. */
#include "daemon/io/log.h"
#include "daemon/io/mqtt/private.h"

#include <mqtt_protocol.h>

enum {
    HANG_UPS_BEFORE_FALLBACK = 3,
    BRIEF_CONNECTION_MS = 5000,
    CONTESTED_CONNECTIONS = 5,
    QUEUE_END_MS = 1000,
};

const char *mqtt_client_id(const MqttClient *client) {
    return client->config->client_id            ? client->config->client_id
           : client->move == MOVE_SUBSCRIBE_NEW ? client->session.local_id
                                                : client->session.default_id;
}

int mqtt_first_protocol(const MqttClient *client) {
    MqttVersion version = client->config->version != MQTT_VERSION_AUTO ? client->config->version
                                                                       : client->session.version;
    return version == MQTT_VERSION_311 ? MQTT_PROTOCOL_V311 : MQTT_PROTOCOL_V5;
}

/* A broker that lacks MQTT 5 refuses it, or just hangs up. */
static void choose_protocol(MqttClient *client) {
    const MqttConnection *connection = &client->connection;
    bool is_hung_up = connection->handle && !connection->is_answered;
    client->hang_ups = is_hung_up ? client->hang_ups + 1 : 0;
    bool tries_other =
        connection->is_version_refused || (client->session.version == MQTT_VERSION_AUTO &&
                                           client->hang_ups >= HANG_UPS_BEFORE_FALLBACK);
    int first = mqtt_first_protocol(client);
    if (client->config->version == MQTT_VERSION_AUTO && client->protocol == first && tries_other) {
        client->protocol = first == MQTT_PROTOCOL_V5 ? MQTT_PROTOCOL_V311 : MQTT_PROTOCOL_V5;
    } else if (client->protocol != first) {
        client->protocol = first;
        client->hang_ups = 0;
    }
}

static bool is_brief(const MqttConnection *connection) {
    return !connection->is_subscribed ||
           clock_now().monotonic_ms - connection->subscribed_ms < BRIEF_CONNECTION_MS;
}

bool mqtt_is_id_contested(const MqttClient *client) {
    return client->brief_connections >= CONTESTED_CONNECTIONS && is_brief(&client->connection);
}

/* Clients with one id end each other's connections, and so does a poor link. Only a state folder
 * that has just come from elsewhere is taken for a copy, whose original has the session. */
static void watch_for_rival(MqttClient *client) {
    const MqttConnection *connection = &client->connection;
    if (!connection->handle || !is_brief(connection)) {
        client->brief_connections = 0;
    }
    if (connection->is_accepted && ++client->brief_connections >= CONTESTED_CONNECTIONS &&
        !client->config->client_id && client->session.is_from_elsewhere) {
        mqtt_session_take_local_id(&client->session);
        client->move = MOVE_NONE;
        client->brief_connections = 0;
        log_warning("MQTT broker %s: this state folder seems to be a copy of one that is in use, "
                    "so the client id is now %s",
                    client->broker, mqtt_client_id(client));
    }
}

void mqtt_identity_note_failure(MqttClient *client) {
    choose_protocol(client);
    watch_for_rival(client);
}

bool mqtt_identity_advance(MqttClient *client) {
    const MqttConnection *connection = &client->connection;
    if (client->session.is_from_elsewhere && !is_brief(connection)) {
        client->session.is_from_elsewhere = false;
        mqtt_session_save(&client->session);
    }
    if (client->move == MOVE_NONE || !connection->is_subscribed) {
        return connection->is_obsolete;
    }
    if (client->move != MOVE_SUBSCRIBE_NEW &&
        !mqtt_has_answered_after(client, connection->message_ms + QUEUE_END_MS)) {
        return false;
    }
    if (client->move++ == MOVE_EMPTY_OLD) {
        client->move = MOVE_NONE;
        mqtt_session_take_local_id(&client->session);
        log_info("MQTT broker %s: the client id is now %s", client->broker, mqtt_client_id(client));
    }
    return true;
}
