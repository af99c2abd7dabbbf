/* Requests to a daemon, over one reused connection. */
#pragma once

#include "client/common/cli.h"
#include "proto/fleet/fleet.h"

typedef struct Remote Remote;

/* -c, --url, --token-file and --ca-file; and --agent. */
extern const Option REMOTE_OPTIONS[];
extern const Option AGENT_OPTIONS[];
/* Just -c, which cli_text() knows as "config". */
extern const Option FLEET_OPTIONS[];

/* --name, for a command that means one model. */
#define NAME_OPTION \
    { "name", 0, "NAME", "which of the fleet's models (default: the one named default)" }
extern const Option NAME_OPTIONS[];

/* Loads the fleet file that -c names, and selects the model that --name names. */
Fleet *cli_fleet(const Arguments *arguments, Error *error);
/* The same, for a command that will write it back. Such commands take turns. */
Fleet *cli_fleet_for_edit(const Arguments *arguments, Error *error);

/* The daemon at `address`, with the fleet's credentials. Every request is about the model that is
 * selected now. */
Remote *remote_open(const Fleet *fleet, const Address *address, Error *error);
Remote *remote_open_fleet_coordinator(const Fleet *fleet, Error *error);
/* The daemon that the command line names. */
Remote *remote_open_agent(const Arguments *arguments, Error *error);
Remote *remote_open_coordinator(const Arguments *arguments, Error *error);
/* Which model its calls to /v1 name, or NULL for none. */
void remote_set_model(Remote *remote, const char *name);
void remote_close(Remote *remote);

typedef struct {
    const char *method; /* GET when NULL */
    const char *path;   /* with its query */
    const char *content_type;
    const char *header; /* one more line, such as "Idempotency-Key: k"; may be NULL */
    Slice body;
    double timeout_s; /* of one try; 0 for 30 */
    double retry_s;   /* how long to go on trying after ERROR_UNAVAILABLE */
} Request;

/* Appends the body of a 2xx answer to `body`. Any other answer becomes an error with the daemon's
 * message and the kind of its status; a daemon out of reach is ERROR_UNAVAILABLE. */
bool remote_call(Remote *remote, const Request *request, Buffer *body, Error *error);
cJSON *remote_call_json(Remote *remote, const Request *request, Error *error);
cJSON *remote_get(Remote *remote, const char *path, Error *error);
cJSON *remote_send(Remote *remote, const char *method, const char *path, const cJSON *body,
                   Error *error);

/* Appends ?name=value or &name=value to a path, escaping the value. */
void query_add(Buffer *path, const char *name, const char *value);
