/* A bundle is a folder that runs some of a fleet's daemons in containers: docker-compose.yml, and
 * under secrets/ the files that they need, which they see in /run/secrets. */
#pragma once

#include "proto/fleet/fleet.h"

#define BUNDLE_SECRETS "/run/secrets"

enum { SERVICE_NAME_SIZE = 40 };

typedef enum { PLATFORM_COMPOSE, PLATFORM_SWARM } Platform;

typedef struct {
    const Fleet *fleet;
    Platform platform;
    /* The fleet is on loopback, which containers do not share. They then meet on a network of their
     * own, by their service names. Otherwise the fleet's addresses stand, as published ports. */
    bool is_local;
    const char *image;
    double cpus;
    uint64_t memory_mib;
} Deployment;

bool deployment_has_tls(const Deployment *deployment, PortKind kind);

/* One process of the fleet. */
typedef struct {
    const char *id; /* NULL for the coordinator */
    const Address *http;
    const Address *gossip; /* these three are NULL for the coordinator */
    const Address *feed;
    const MqttConfig *mqtt;
    char service[SERVICE_NAME_SIZE];
} Daemon;

/* The agents, and then the coordinator if there is one. */
size_t daemon_count(const Fleet *fleet);
Daemon daemon_at(const Fleet *fleet, size_t index);

typedef struct {
    const Deployment *deployment;
    const char *folder;
    cJSON *secrets; /* the file's top-level section */
} Bundle;

/* Writes the daemons on `host`, or all when it is NULL. */
bool bundle_write(const Deployment *deployment, const char *folder, const char *host, Error *error);

/* Copies the files that the daemon reads into the bundle, and lists them in `mounts`. */
bool bundle_add_files(Bundle *bundle, const Daemon *daemon, cJSON *mounts, Error *error);
/* Writes the fleet file as containers need it. Returns its name as a secret, for free(). */
char *bundle_add_fleet(Bundle *bundle, Error *error);
void bundle_mount(cJSON *mounts, const char *secret, const char *target);

/* The daemon's service, apart from its secrets. */
cJSON *service_describe(const Deployment *deployment, const Daemon *daemon);
