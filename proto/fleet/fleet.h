/* The fleet file, which every process of a fleet reads. */
#pragma once

#include "proto/fleet/mqtt_config.h"
#include "proto/fleet/pace.h"
#include "proto/fleet/recipe.h"
#include "proto/fleet/security.h"
#include "proto/fleet/topology.h"

enum { FLEET_VERSION = 1, FLEET_MAX_BYTES = 64 << 20 };

typedef struct {
    uint64_t max_bytes_per_second; /* that one agent sends; 0 for no cap */
    uint64_t news_bytes_per_day;   /* that it sends while nobody waits; 0 for no ration */
    uint64_t timeout_ms;           /* the least that a link may be silent */
    Pace heartbeat;
    uint64_t report_ms; /* between reports that ride on gossip; 0 when agents are polled */
} GossipConfig;

typedef struct {
    uint64_t max_log_bytes; /* of records that no snapshot covers yet */
    uint64_t keep_bytes;    /* of covered records, kept for a rebuild; 0 keeps no raw rows */
    uint64_t snapshot_bytes_per_day; /* of snapshots that could wait */
} StorageConfig;

/* What only the agent itself needs to know of its entry. */
typedef struct {
    char listen[HOST_SIZE]; /* the host to bind; empty for each address's own */
    MqttConfig mqtt;
} AgentConfig;

struct Fleet {
    char *path;       /* as given */
    cJSON *document;  /* as read, for commands that edit or forward the file */
    Recipe **recipes; /* the default model's, then those under `models` */
    size_t recipe_count;
    const Recipe *recipe; /* the one that a command means: see fleet_select() */
    GossipConfig gossip;
    StorageConfig storage;
    SecurityConfig security;
    size_t recent_rows;  /* that each agent shows on the dashboard */
    Address coordinator; /* port 0 when the fleet has none */
    char coordinator_listen[HOST_SIZE];
    size_t agent_count;
    Member *members;     /* in the order of `agents` */
    AgentConfig *agents; /* likewise */
    Topology *topology;
};

Fleet *fleet_load(const char *path, Error *error);
/* Copies `document`. `path` only anchors relative paths. */
Fleet *fleet_from_json(const cJSON *document, const char *path, Error *error);
void fleet_free(Fleet *fleet);
/* NULL if the file has no model of that name. */
const Recipe *fleet_find_recipe(const Fleet *fleet, const char *name);
/* Makes the named model fleet->recipe; NULL names the default. The error lists the models. */
bool fleet_select(Fleet *fleet, const char *name, Error *error);
/* A path in the fleet file, resolved against its folder, for free(); NULL when absent. */
char *fleet_read_path(const Fleet *fleet, JsonNode node);
/* The error lists the ids that there are. */
bool fleet_find_agent(const Fleet *fleet, const char *id, size_t *index, Error *error);
/* A process's state folder under `root`, for free(): ROOT/agent-ID, or ROOT/coordinator when `id`
 * is NULL. Without a root it is the fleet file's path with .state for .json. */
char *fleet_state_folder(const Fleet *fleet, const char *root, const char *id);
