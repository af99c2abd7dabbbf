#include "daemon/io/mqtt/dial.h"

#include "daemon/io/loop_private.h"
#include "daemon/io/mqtt/mqtt.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <mqtt_protocol.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    KEEPALIVE_S = 20,
    /* The usual 20 would allow only 20 messages for each sync of the disk. */
    RECEIVE_MAXIMUM = 65535,
    ABANDON_WAIT_S = 1,
};

struct MqttDial {
    Loop *loop;
    struct mosquitto *handle;
    Address broker;
    int protocol;
    pthread_t thread;
    bool has_thread;
    int result;
    int result_errno;
    LoopEvent done;
    pthread_mutex_t lock;
    bool is_abandoned; /* then the thread frees the dial, and leaves the loop alone */
    bool is_done;
};

static bool set_password(struct mosquitto *handle, const MqttConfig *config, Error *error) {
    char *password = config->password_file ? file_read_secret(config->password_file, error) : NULL;
    if (config->password_file && !password) {
        return false;
    }
    int result = mosquitto_username_pw_set(handle, config->username, password);
    free(password);
    return result == MOSQ_ERR_SUCCESS ||
           error_set(error, ERROR_INVALID, "username: %s", mosquitto_strerror(result));
}

/* Without this, OpenSSL asks for a key's passphrase on the terminal. */
static int no_passphrase(char *buffer, int size, int is_writing, void *context) {
    (void)is_writing;
    (void)context;
    memset(buffer, 0, (size_t)size);
    return 0;
}

static bool set_tls(struct mosquitto *handle, const MqttConfig *config, Error *error) {
    const char *files[] = {config->ca_file, config->cert_file, config->key_file};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i] && access(files[i], R_OK) != 0) {
            return error_errno(error, "cannot read %s", files[i]);
        }
    }
    mosquitto_int_option(handle, MOSQ_OPT_TLS_USE_OS_CERTS, config->ca_file == NULL);
    /* The library takes a client certificate only together with some source of authorities. */
    int result =
        mosquitto_tls_set(handle, config->ca_file, config->ca_file ? NULL : "/etc/ssl/certs",
                          config->cert_file, config->key_file, no_passphrase);
    return result == MOSQ_ERR_SUCCESS ||
           error_set(error, ERROR_INVALID, "TLS: %s", mosquitto_strerror(result));
}

struct mosquitto *mqtt_handle_new(const MqttConfig *config, const char *client_id, int protocol,
                                  Error *error) {
    struct mosquitto *handle = mosquitto_new(client_id, false, NULL);
    if (!handle) {
        error_format_errno(error, "client_id");
        return NULL;
    }
    /* This makes the library queue its acknowledgements until it is told to write. */
    mosquitto_threaded_set(handle, true);
    mosquitto_int_option(handle, MOSQ_OPT_PROTOCOL_VERSION, protocol);
    mosquitto_int_option(handle, MOSQ_OPT_RECEIVE_MAXIMUM, RECEIVE_MAXIMUM);
    mosquitto_int_option(handle, MOSQ_OPT_TCP_NODELAY, 1);
    if (!set_password(handle, config, error) || (config->tls && !set_tls(handle, config, error))) {
        mosquitto_destroy(handle);
        return NULL;
    }
    return handle;
}

static void dial_free(MqttDial *dial) {
    mosquitto_destroy(dial->handle);
    pthread_mutex_destroy(&dial->lock);
    free(dial);
}

static void *connect_handle(void *context) {
    MqttDial *dial = context;
    mosquitto_property *properties = NULL;
    if (dial->protocol == MQTT_PROTOCOL_V5) {
        mosquitto_property_add_int32(&properties, MQTT_PROP_SESSION_EXPIRY_INTERVAL,
                                     MQTT_SESSION_EXPIRY_S);
        mosquitto_property_add_int32(&properties, MQTT_PROP_MAXIMUM_PACKET_SIZE,
                                     2 * MQTT_MAX_MESSAGE_BYTES);
    }
    dial->result = mosquitto_connect_bind_v5(dial->handle, dial->broker.host, dial->broker.port,
                                             KEEPALIVE_S, NULL, properties);
    dial->result_errno = errno;
    mosquitto_property_free_all(&properties);

    pthread_mutex_lock(&dial->lock);
    bool is_abandoned = dial->is_abandoned;
    if (!is_abandoned) {
        dial->is_done = true;
        loop_post(dial->loop, &dial->done);
    }
    pthread_mutex_unlock(&dial->lock);
    if (is_abandoned) {
        dial_free(dial);
    }
    return NULL;
}

MqttDial *mqtt_dial_start(Loop *loop, struct mosquitto *handle, const Address *broker, int protocol,
                          LoopCallback on_done, void *context) {
    MqttDial *dial = mem_alloc(1, sizeof *dial);
    *dial = (MqttDial){.loop = loop,
                       .handle = handle,
                       .broker = *broker,
                       .protocol = protocol,
                       .done = {.callback = on_done, .context = context}};
    pthread_mutex_init(&dial->lock, NULL);
    int result = pthread_create(&dial->thread, NULL, connect_handle, dial);
    dial->has_thread = result == 0;
    if (!dial->has_thread) {
        dial->result = MOSQ_ERR_ERRNO;
        dial->result_errno = result;
        dial->is_done = true;
        loop_post(loop, &dial->done);
    }
    return dial;
}

struct mosquitto *mqtt_dial_finish(MqttDial *dial, Error *error) {
    if (dial->has_thread) {
        pthread_join(dial->thread, NULL);
    }
    struct mosquitto *handle = NULL;
    if (dial->result == MOSQ_ERR_SUCCESS) {
        handle = dial->handle;
        dial->handle = NULL;
    } else {
        errno = dial->result_errno;
        error_format(error, ERROR_UNAVAILABLE, "%s",
                     dial->result == MOSQ_ERR_EAI ? "the name does not resolve"
                                                  : mosquitto_strerror(dial->result));
    }
    dial_free(dial);
    return handle;
}

void mqtt_dial_abandon(MqttDial *dial) {
    if (!dial) {
        return;
    }
    pthread_t thread = dial->thread;
    bool has_thread = dial->has_thread;
    pthread_mutex_lock(&dial->lock);
    bool is_done = dial->is_done;
    dial->is_abandoned = true;
    pthread_mutex_unlock(&dial->lock);
    /* Most dials end at once, and then none is inside OpenSSL while the process exits. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += ABANDON_WAIT_S;
    if (has_thread && (is_done ? pthread_join(thread, NULL)
                               : pthread_timedjoin_np(thread, NULL, &deadline)) != 0) {
        pthread_detach(thread);
    }
    if (is_done) {
        loop_withdraw(dial->loop, &dial->done);
        dial_free(dial);
    }
}
