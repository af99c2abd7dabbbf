#include "daemon/io/mqtt/session.h"

#include "daemon/io/log.h"
#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/wire.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SESSION_VERSION = 1, MAX_FILE_BYTES = 256 << 20, MAX_FILTERS = 1 << 16 };

/* Tells apart machines that were set up alike, and fleets on one machine. */
static void put_place(const MqttOwner *owner, Buffer *identity) {
    char host[HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    wire_put_text(identity, host);
    wire_put_text(identity, owner->agent->gossip.host);
    char *folder = realpath(owner->state_folder, NULL);
    wire_put_text(identity, folder ? folder : owner->state_folder);
    free(folder);
    file_read("/etc/machine-id", HOST_SIZE, identity, &(Error){0});
}

/* Release 0.1 had no session file, and made its id with no place. */
static char *make_id(const MqttConfig *config, const MqttOwner *owner, Slice place) {
    Buffer identity = {0};
    wire_put_u32(&identity, owner->agent->gossip.port);
    for (size_t i = 0; i < config->topic_count; i++) {
        wire_put_text(&identity, config->topics[i]);
    }
    buffer_append(&identity, place.data, place.size);
    Buffer id = {0};
    buffer_append_text(&id, "meshfit-");
    member_id_file_name(owner->agent->id, &id);
    buffer_printf(&id, "-%08x", (unsigned)wire_hash(buffer_slice(&identity)));
    buffer_free(&identity);
    return id.data;
}

static void add_filter(MqttSession *session, const char *filter) {
    for (size_t i = 0; i < session->filter_count; i++) {
        if (strcmp(session->filters[i], filter) == 0) {
            return;
        }
    }
    session->filters =
        mem_resize(session->filters, session->filter_count + 1, sizeof *session->filters);
    session->filters[session->filter_count++] = mem_strdup(filter);
}

static bool decode(MqttSession *session, const cJSON *json, Error *error) {
    JsonNode root = json_root(json, "", error);
    json_count(json_require(json_member(root, "version")), 0, SESSION_VERSION, SESSION_VERSION);
    session->default_id = json_text_copy(json_require(json_member(root, "default_id")));
    uint64_t place = json_get_hash(json, "place");
    session->is_from_elsewhere = place != 0 && place != session->place;
    if (strcmp(json_text(json_member(root, "broker"), session->broker), session->broker) == 0) {
        session->version = json_choice(json_member(root, "protocol"), MQTT_VERSION_NAMES, 0);
    }
    session->heard_s = json_number(json_member(root, "heard_s"), 0);
    MqttGap *gap = &session->gap;
    gap->count = json_count(json_member(root, "gaps"), 0, 0, UINT64_MAX);
    gap->from_s = json_number(json_member(root, "gap_from_s"), 0);
    gap->to_s = json_number(json_member(root, "gap_to_s"), 0);
    snprintf(gap->reason, sizeof gap->reason, "%s", json_text(json_member(root, "gap_reason"), ""));
    JsonNode filters = json_member(root, "filters");
    for (size_t i = 0, count = json_array(filters, MAX_FILTERS); i < count; i++) {
        add_filter(session, json_text(json_require(json_element(filters, i)), ""));
    }
    return json_ok(root) || error_prefix(error, "%s", session->path);
}

bool mqtt_session_open(MqttSession *session, const MqttConfig *config, const MqttOwner *owner,
                       Error *error) {
    *session = (MqttSession){.path = mem_printf("%s/mqtt.json", owner->state_folder)};
    address_text(&config->broker, session->broker);
    Buffer place = {0};
    put_place(owner, &place);
    session->place = wire_hash(buffer_slice(&place));
    session->local_id = make_id(config, owner, buffer_slice(&place));
    buffer_free(&place);
    cJSON *json = file_read_json(session->path, MAX_FILE_BYTES, error);
    bool ok = json ? decode(session, json, error) : error->kind == ERROR_NOT_FOUND;
    cJSON_Delete(json);
    if (!ok) {
        return error_set(error, error->kind, "%s. Remove that file to start a new session",
                         error->message);
    }
    char *old_id = make_id(config, owner, slice_of(""));
    if (!session->default_id) {
        session->default_id = mem_strdup(owner->is_state_new ? session->local_id : old_id);
    }
    session->has_old_id = strcmp(session->default_id, old_id) == 0;
    free(old_id);
    for (size_t i = 0; i < config->topic_count; i++) {
        add_filter(session, config->topics[i]);
    }
    mqtt_session_save(session);
    return true;
}

void mqtt_session_save(const MqttSession *session) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "version", SESSION_VERSION);
    cJSON_AddStringToObject(json, "default_id", session->default_id);
    cJSON_AddNumberToObject(json, "heard_s", session->heard_s);
    json_add_hash(json, "place", session->is_from_elsewhere ? ~session->place : session->place);
    cJSON_AddStringToObject(json, "broker", session->broker);
    cJSON_AddStringToObject(json, "protocol", MQTT_VERSION_NAMES[session->version]);
    json_add_count(json, "gaps", session->gap.count);
    cJSON_AddNumberToObject(json, "gap_from_s", session->gap.from_s);
    cJSON_AddNumberToObject(json, "gap_to_s", session->gap.to_s);
    cJSON_AddStringToObject(json, "gap_reason", session->gap.reason);
    cJSON *filters = cJSON_AddArrayToObject(json, "filters");
    for (size_t i = 0; i < session->filter_count; i++) {
        cJSON_AddItemToArray(filters, cJSON_CreateString(session->filters[i]));
    }
    Error error;
    if (!file_replace_json(session->path, json, &error)) {
        log_warning("%s", error.message);
    }
    cJSON_Delete(json);
}

void mqtt_session_free(MqttSession *session) {
    mem_free_strings(session->filters, session->filter_count);
    free(session->default_id);
    free(session->local_id);
    free(session->path);
}

void mqtt_session_set_filters(MqttSession *session, char *const *filters, size_t count) {
    mem_free_strings(session->filters, session->filter_count);
    session->filters = NULL;
    session->filter_count = 0;
    for (size_t i = 0; i < count; i++) {
        add_filter(session, filters[i]);
    }
}

void mqtt_session_take_local_id(MqttSession *session) {
    free(session->default_id);
    session->default_id = mem_strdup(session->local_id);
    session->has_old_id = session->is_from_elsewhere = false;
    mqtt_session_save(session);
}

void mqtt_session_note_gap(MqttSession *session, double from_s, const char *reason) {
    MqttGap *gap = &session->gap;
    *gap = (MqttGap){gap->count + 1, from_s, clock_now().wall_s, ""};
    snprintf(gap->reason, sizeof gap->reason, "%s", reason);
    log_warning("MQTT broker %s: readings may be missing: %s", session->broker, reason);
    mqtt_session_save(session);
}
