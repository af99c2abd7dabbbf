/* What an agent remembers of its session at the broker, in a file of its state folder. */
#pragma once

#include "proto/fleet/mqtt_config.h"

typedef struct {
    const Member *agent;
    const char *state_folder;
    bool is_state_new; /* the folder was made by this start */
} MqttOwner;

/* Readings are missing from some part of a span of time. */
typedef struct {
    uint64_t count; /* of all gaps so far; the rest is of the latest */
    double from_s;
    double to_s;
    char reason[96];
} MqttGap;

typedef struct {
    char *path;
    char *default_id; /* the client id, unless the fleet file gives one */
    char *local_id;   /* what a session would be named that began in this folder and machine */
    bool has_old_id;  /* default_id is that of release 0.1, which other hosts may share */
    uint64_t place;   /* a hash of the folder and machine */
    bool is_from_elsewhere; /* the file names another place, and no connection here has lasted */
    char broker[ADDRESS_TEXT_SIZE];
    MqttVersion version; /* that this broker has accepted; MQTT_VERSION_AUTO before that */
    MqttGap gap;
    char **filters; /* that the broker may hold a subscription for */
    size_t filter_count;
    double heard_s; /* no message that waits at the broker is older; 0 when not known */
} MqttSession;

/* Makes a new session if there is no file. Free it also after an error. */
bool mqtt_session_open(MqttSession *session, const MqttConfig *config, const MqttOwner *owner,
                       Error *error);
/* Blocks. A failure is logged. */
void mqtt_session_save(const MqttSession *session);
void mqtt_session_free(MqttSession *session);

void mqtt_session_set_filters(MqttSession *session, char *const *filters, size_t count);
/* These two save. */
void mqtt_session_take_local_id(MqttSession *session);
void mqtt_session_note_gap(MqttSession *session, double from_s, const char *reason);
