#include "proto/fleet/mqtt_json.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAMES = 1024, MAX_TOPIC_BYTES = 65535 };

const char *const MQTT_VERSION_NAMES[] = {"auto", "5", "3.1.1", NULL};

static char **read_names(JsonNode node, size_t *count) {
    *count = json_array(node, MAX_NAMES);
    char **names = mem_alloc(*count, sizeof *names);
    for (size_t i = 0; i < *count; i++) {
        names[i] = json_text_copy(json_require(json_element(node, i)));
    }
    return names;
}

static bool is_topic(const char *text) {
    return text[0] && strlen(text) <= MAX_TOPIC_BYTES && text_is_printable(slice_of(text));
}

/* A wildcard fills a whole level, and # only the last. */
static bool is_filter(const char *text) {
    for (const char *at = strpbrk(text, "+#"); at; at = strpbrk(at + 1, "+#")) {
        bool starts_level = at == text || at[-1] == '/';
        bool ends_level = at[1] == '\0' || (at[0] == '+' && at[1] == '/');
        if (!starts_level || !ends_level) {
            return false;
        }
    }
    return is_topic(text);
}

static void read_topics(JsonNode node, MqttConfig *config) {
    config->topics = read_names(node, &config->topic_count);
    if (config->topic_count == 0 && !config->publish) {
        json_fail(node, "needs at least one topic");
    }
    for (size_t i = 0; i < config->topic_count; i++) {
        if (config->topics[i] && !is_filter(config->topics[i])) {
            json_fail(json_element(node, i),
                      "expected a topic, in which + stands for a whole level and # for the last");
        }
    }
}

static void read_credentials(JsonNode node, const Fleet *fleet, MqttConfig *config) {
    config->username = json_text_copy(json_member(node, "username"));
    config->password_file = fleet_read_path(fleet, json_member(node, "password_file"));
    config->ca_file = fleet_read_path(fleet, json_member(node, "ca_file"));
    config->cert_file = fleet_read_path(fleet, json_member(node, "cert_file"));
    config->key_file = fleet_read_path(fleet, json_member(node, "key_file"));
    config->tls = json_bool(json_member(node, "tls"), config->ca_file || config->cert_file ||
                                                          config->broker.port == MQTT_TLS_PORT);
    if (config->password_file && !config->username) {
        json_fail(json_member(node, "username"), "is required with password_file");
    }
    if (!config->tls && (config->ca_file || config->cert_file)) {
        json_fail(json_member(node, "tls"), "cannot be false beside ca_file or cert_file");
    }
    if (!config->cert_file != !config->key_file) {
        json_fail(node, "cert_file and key_file go together");
    }
}

static void read_output(JsonNode node, MqttOutput *output) {
    static const char *const FORMATS[] = {"json", "line", NULL};
    static const char *const ROWS[] = {"all", "without_target", NULL};
    bool is_given = json_object(node, "format rows level measurement");
    output->is_line_protocol = json_choice(json_member(node, "format"), FORMATS, 0) == 1;
    output->answers_all = json_choice(json_member(node, "rows"), ROWS, !is_given) == 0;
    output->level = json_number(json_member(node, "level"), 0.95);
    if (output->level < 0 || output->level >= 1) {
        json_fail(json_member(node, "level"), "expected a number such as 0.95, or 0 for none");
    }
    output->measurement = mem_strdup(json_text(json_member(node, "measurement"), "meshfit"));
    if (!output->measurement[0] || output->measurement[0] == '#') {
        json_fail(json_member(node, "measurement"), "expected a name that does not start with #");
    }
}

static char *read_own_topic(JsonNode node, const char *fallback) {
    const char *topic = json_text(node, fallback);
    if (topic && (!is_topic(topic) || strpbrk(topic, "+#"))) {
        json_fail(node, "expected a topic with no wildcard");
    }
    return topic ? mem_strdup(topic) : NULL;
}

static void read_publishing(JsonNode node, MqttConfig *config) {
    config->publish = read_own_topic(json_member(node, "publish"), NULL);
    read_output(json_member(node, "output"), &config->output);
    if (json_member(node, "output").json && !config->publish) {
        json_fail(json_member(node, "publish"), "is required with output");
    }
    JsonNode discovery = json_member(node, "discovery");
    if (!cJSON_IsFalse(discovery.json) && config->publish && !config->output.is_line_protocol) {
        discovery.json = cJSON_IsTrue(discovery.json) ? NULL : discovery.json;
        config->discovery = read_own_topic(discovery, "homeassistant");
    }
    config->keep = read_names(json_member(node, "keep"), &config->keep_count);
}

void mqtt_config_read(JsonNode node, const Fleet *fleet, MqttConfig *config) {
    if (!json_object(node, "broker topics qos version client_id username password_file tls "
                           "ca_file cert_file key_file publish discovery keep output")) {
        return;
    }
    address_read(json_require(json_member(node, "broker")), &config->broker);
    read_publishing(node, config);
    read_topics(json_member(node, "topics"), config);
    config->qos = (int)json_count(json_member(node, "qos"), 1, 0, 2);
    config->version =
        json_choice(json_member(node, "version"), MQTT_VERSION_NAMES, MQTT_VERSION_AUTO);
    config->client_id = json_text_copy(json_member(node, "client_id"));
    read_credentials(node, fleet, config);
}

void mqtt_config_free(MqttConfig *config) {
    mem_free_strings(config->topics, config->topic_count);
    mem_free_strings(config->keep, config->keep_count);
    free(config->client_id);
    free(config->username);
    free(config->password_file);
    free(config->ca_file);
    free(config->cert_file);
    free(config->key_file);
    free(config->publish);
    free(config->discovery);
    free(config->output.measurement);
}
