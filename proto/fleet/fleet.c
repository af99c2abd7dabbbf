#include "proto/fleet/fleet.h"

#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/fleet/mqtt_json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_RECENT_ROWS = 2000,
    DEFAULT_TIMEOUT_MS = 3000,
    BRISK_HEARTBEAT_MS = 1000,
    CALM_HEARTBEAT_MS = 60000,
    DAY_MS = 86400000,
    DEFAULT_MAX_LOG_BYTES = 1 << 30,
    DEFAULT_KEEP_BYTES = 1 << 30,
    DEFAULT_SNAPSHOT_BYTES_PER_DAY = 12000000,
    MIN_LOG_BYTES = 1 << 12,
};

char *fleet_read_path(const Fleet *fleet, JsonNode node) {
    const char *path = json_text(node, NULL);
    if (path && !path[0]) {
        json_fail(node, "expected a path, found empty text");
    }
    return path ? file_beside(fleet->path, path) : NULL;
}

static void read_version(JsonNode node) {
    uint64_t version = json_count(json_require(node), FLEET_VERSION, 1, UINT32_MAX);
    if (version > FLEET_VERSION) {
        json_fail(node, "the file has format %u, and this meshfit reads up to %d; upgrade meshfit",
                  (unsigned)version, FLEET_VERSION);
    }
}

static GossipConfig read_gossip(JsonNode node) {
    json_object(node, "max_bytes_per_second news_bytes_per_day timeout_ms heartbeat_ms report_ms");
    GossipConfig gossip;
    gossip.max_bytes_per_second =
        json_count(json_member(node, "max_bytes_per_second"), 0, 0, UINT64_MAX);
    gossip.news_bytes_per_day =
        json_count(json_member(node, "news_bytes_per_day"), 0, 0, UINT64_MAX);
    gossip.timeout_ms = json_count(json_member(node, "timeout_ms"), DEFAULT_TIMEOUT_MS, 10, 600000);
    uint64_t fixed_ms = json_count(json_member(node, "heartbeat_ms"), 0, 100, DAY_MS);
    gossip.heartbeat =
        fixed_ms ? (Pace){fixed_ms, fixed_ms} : (Pace){BRISK_HEARTBEAT_MS, CALM_HEARTBEAT_MS};
    gossip.report_ms = json_count(json_member(node, "report_ms"), 0, 1000, DAY_MS);
    return gossip;
}

static StorageConfig read_storage(JsonNode node) {
    json_object(node, "max_log_bytes keep_bytes snapshot_bytes_per_day");
    StorageConfig storage;
    storage.max_log_bytes = json_count(json_member(node, "max_log_bytes"), DEFAULT_MAX_LOG_BYTES,
                                       MIN_LOG_BYTES, UINT64_MAX);
    storage.keep_bytes =
        json_count(json_member(node, "keep_bytes"), DEFAULT_KEEP_BYTES, 0, UINT64_MAX);
    storage.snapshot_bytes_per_day = json_count(json_member(node, "snapshot_bytes_per_day"),
                                                DEFAULT_SNAPSHOT_BYTES_PER_DAY, 1, UINT64_MAX);
    return storage;
}

static size_t read_recent_rows(JsonNode node) {
    json_object(node, "recent_rows");
    return (size_t)json_count(json_member(node, "recent_rows"), 0, 0, MAX_RECENT_ROWS);
}

static void read_listen(JsonNode node, char host[HOST_SIZE]) {
    Error error;
    const char *text = json_text(node, NULL);
    if (text && !host_check(text, &error)) {
        json_fail(node, "%s (it takes no port)", error.message);
    }
    snprintf(host, HOST_SIZE, "%s", text ? text : "");
}

static void read_coordinator(JsonNode node, Fleet *fleet) {
    if (json_object(node, "http listen")) {
        address_read(json_require(json_member(node, "http")), &fleet->coordinator);
        read_listen(json_member(node, "listen"), fleet->coordinator_listen);
    }
}

static const char *const ADDRESS_KEYS[] = {"gossip", "http", "feed"};

/* Counts through every agent's addresses, in the order of the file. */
static const Address *nth_address(const Fleet *fleet, size_t n) {
    const Member *member = &fleet->members[n / COUNT_OF(ADDRESS_KEYS)];
    const Address *addresses[] = {&member->gossip, &member->http, &member->feed};
    return addresses[n % COUNT_OF(ADDRESS_KEYS)];
}

static void refuse_shared_addresses(JsonNode node, const Fleet *fleet, size_t agent) {
    const size_t keys = COUNT_OF(ADDRESS_KEYS);
    for (size_t n = agent * keys; n < (agent + 1) * keys; n++) {
        const Address *address = nth_address(fleet, n);
        JsonNode place = json_member(node, ADDRESS_KEYS[n % keys]);
        if (member_is_dialable(&fleet->members[agent]) && address->port &&
            address_equal(address, &fleet->coordinator)) {
            json_fail(place, "the same address as coordinator.http");
        }
        for (size_t earlier = 0; address->port && earlier < n; earlier++) {
            if (member_shares_network(&fleet->members[agent], &fleet->members[earlier / keys]) &&
                address_equal(address, nth_address(fleet, earlier))) {
                json_fail(place, "the same address as agents[%zu].%s", earlier / keys,
                          ADDRESS_KEYS[earlier % keys]);
            }
        }
    }
}

static void read_agents(JsonNode node, Fleet *fleet) {
    fleet->agent_count = json_array(json_require(node), FLEET_MAX_AGENTS);
    if (fleet->agent_count == 0) {
        json_fail(node, "needs at least one agent");
    }
    fleet->members = mem_alloc(fleet->agent_count, sizeof *fleet->members);
    fleet->agents = mem_alloc(fleet->agent_count, sizeof *fleet->agents);
    for (size_t i = 0; i < fleet->agent_count && json_ok(node); i++) {
        JsonNode entry = json_require(json_element(node, i));
        json_object(entry, "id gossip http feed listen mqtt");
        member_read(entry, &fleet->members[i]);
        size_t twin = member_find(fleet->members, i, fleet->members[i].id);
        if (twin < i) {
            json_fail(json_member(entry, "id"), "the same id as agents[%zu]", twin);
        }
        refuse_shared_addresses(entry, fleet, i);
        read_listen(json_member(entry, "listen"), fleet->agents[i].listen);
        mqtt_config_read(json_member(entry, "mqtt"), fleet, &fleet->agents[i].mqtt);
    }
}

static void add_recipe(JsonNode node, const char *name, Fleet *fleet) {
    Recipe *recipe = recipe_read(node, name);
    if (recipe) {
        fleet->recipes[fleet->recipe_count++] = recipe;
    }
}

static void read_recipes(JsonNode root, Fleet *fleet) {
    fleet->recipes = mem_alloc(FLEET_MAX_MODELS, sizeof(Recipe *));
    add_recipe(root, DEFAULT_MODEL_NAME, fleet);
    fleet->recipe = fleet->recipes[0];
    JsonNode models = json_member(root, "models");
    if (models.json && !cJSON_IsObject(models.json)) {
        json_fail(models, "expected an object with a member for each model");
    }
    for (const cJSON *item = models.json ? models.json->child : NULL; item && json_ok(root);
         item = item->next) {
        JsonNode entry = json_require(json_member(models, item->string));
        Error cause;
        if (!model_name_check(item->string, &cause)) {
            json_fail(entry, "%s", cause.message);
        } else if (fleet_find_recipe(fleet, item->string)) {
            json_fail(entry, "another model has this name");
        } else if (fleet->recipe_count == FLEET_MAX_MODELS) {
            json_fail(entry, "a fleet has at most %d models", FLEET_MAX_MODELS);
        } else if (json_object(entry, "model learning")) {
            add_recipe(entry, item->string, fleet);
        }
    }
}

static void read_sections(JsonNode root, Fleet *fleet) {
    if (cJSON_IsObject(root.json)) {
        read_version(json_member(root, "version")); /* first: a later format has unknown keys */
    } else {
        json_fail(root, "a fleet file holds one JSON object");
    }
    json_object(root, "$schema version model learning models topology gossip dashboard storage "
                      "security coordinator agents");
    read_recipes(root, fleet);
    fleet->gossip = read_gossip(json_member(root, "gossip"));
    fleet->recent_rows = read_recent_rows(json_member(root, "dashboard"));
    fleet->storage = read_storage(json_member(root, "storage"));
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        if (fleet->storage.keep_bytes == 0 && recipe_is_bare(fleet->recipes[i])) {
            json_fail(json_member(json_member(root, "storage"), "keep_bytes"),
                      "must be above 0, since the model %s finds its inputs in the kept rows",
                      fleet->recipes[i]->name);
        }
    }
    security_read(json_member(root, "security"), fleet, &fleet->security);
    read_coordinator(json_member(root, "coordinator"), fleet);
    read_agents(json_member(root, "agents"), fleet);
    if (json_ok(root)) {
        fleet->topology =
            topology_read(json_member(root, "topology"), 1, fleet->members, fleet->agent_count);
    }
}

Fleet *fleet_from_json(const cJSON *document, const char *path, Error *error) {
    Fleet *fleet = mem_alloc(1, sizeof *fleet);
    fleet->path = mem_strdup(path);
    fleet->document = cJSON_Duplicate(document, true);
    JsonNode root = json_root(fleet->document, "", error);
    read_sections(root, fleet);
    if (!json_ok(root)) {
        fleet_free(fleet);
        return NULL;
    }
    return fleet;
}

Fleet *fleet_load(const char *path, Error *error) {
    cJSON *document = file_read_json(path, FLEET_MAX_BYTES, error);
    if (!document) {
        return NULL;
    }
    Fleet *fleet = fleet_from_json(document, path, error);
    cJSON_Delete(document);
    if (!fleet) {
        error_format_prefix(error, "%s", path);
    }
    return fleet;
}

void fleet_free(Fleet *fleet) {
    if (!fleet) {
        return;
    }
    for (size_t i = 0; i < fleet->agent_count; i++) {
        mqtt_config_free(&fleet->agents[i].mqtt);
    }
    if (fleet->topology) {
        topology_release(fleet->topology);
    }
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        recipe_free(fleet->recipes[i]);
    }
    free(fleet->recipes);
    free(fleet->agents);
    free(fleet->members);
    security_free(&fleet->security);
    cJSON_Delete(fleet->document);
    free(fleet->path);
    free(fleet);
}

const Recipe *fleet_find_recipe(const Fleet *fleet, const char *name) {
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        if (strcmp(fleet->recipes[i]->name, name) == 0) {
            return fleet->recipes[i];
        }
    }
    return NULL;
}

bool fleet_select(Fleet *fleet, const char *name, Error *error) {
    const Recipe *recipe = fleet_find_recipe(fleet, name ? name : DEFAULT_MODEL_NAME);
    if (recipe) {
        fleet->recipe = recipe;
        return true;
    }
    Buffer names = {0};
    for (size_t i = 0; i < fleet->recipe_count; i++) {
        buffer_printf(&names, "%s%s", i ? ", " : "", fleet->recipes[i]->name);
    }
    error_format(error, ERROR_NOT_FOUND, "%s has no model \"%s\"; it has %s", fleet->path, name,
                 buffer_slice(&names).data);
    buffer_free(&names);
    return false;
}

bool fleet_find_agent(const Fleet *fleet, const char *id, size_t *index, Error *error) {
    enum { MAX_LISTED = 8 };
    *index = member_find(fleet->members, fleet->agent_count, id);
    if (*index < fleet->agent_count) {
        return true;
    }
    Buffer ids = {0};
    for (size_t i = 0; i < size_min(fleet->agent_count, MAX_LISTED); i++) {
        buffer_printf(&ids, "%s%s", i ? ", " : "", fleet->members[i].id);
    }
    error_format(error, ERROR_NOT_FOUND, "%s has no agent \"%s\"; it has %s%s", fleet->path, id,
                 buffer_slice(&ids).data, fleet->agent_count > MAX_LISTED ? ", ..." : "");
    buffer_free(&ids);
    return false;
}

char *fleet_state_folder(const Fleet *fleet, const char *root, const char *id) {
    static const char SUFFIX[] = ".json";
    Buffer folder = {0};
    buffer_append_text(&folder, root ? root : fleet->path);
    if (!root) {
        const char *dot = strrchr(folder.data, '.');
        if (dot && strcmp(dot, SUFFIX) == 0) {
            buffer_truncate(&folder, folder.size - strlen(SUFFIX));
        }
        buffer_append_text(&folder, ".state");
    }
    buffer_append_text(&folder, id ? "/agent-" : "/coordinator");
    if (id) {
        member_id_file_name(id, &folder);
    }
    return folder.data;
}
