/* A fleet's credentials on disk. Each function adds the paths that it wrote to `written`, a JSON
 * array, unless that is NULL. */
#pragma once

#include "proto/fleet/fleet.h"

/* Makes whatever is missing, or everything anew with `replace`. Adds the keys of `security` that
 * the fleet file lacks, and then `*fleet` is the file as saved. `https` also turns that on. */
bool keys_make_all(Fleet **fleet, bool replace, bool https, cJSON *written, Error *error);

/* The certificate and key of the agent `id`, or of the coordinator when it is NULL, signed by the
 * authority in `tls_dir`. `host` is that of its HTTP address. An existing certificate stays, unless
 * `replace`. */
bool keys_make_member(const char *tls_dir, const char *id, const char *host, bool replace,
                      cJSON *written, Error *error);
/* Replaces every member's certificate and key. `signer` is the suffix of the authority's key. */
bool keys_renew_members(const Fleet *fleet, const char *signer, cJSON *written, Error *error);

/* Brings the hosts' files and the monitor's token up to date with the other secrets, and hides all
 * of them from git. The second does it for one host. */
bool keys_hand_out(const Fleet *fleet, cJSON *written, Error *error);
bool keys_hand_out_to(const Fleet *fleet, const char *id, cJSON *written, Error *error);

/* Daemons one step apart accept each other, so each step can reach them one at a time. */
typedef enum {
    ROTATE_BEGIN,  /* accept a new authority and new tokens beside the old */
    ROTATE_SWITCH, /* present the new ones */
    ROTATE_FINISH, /* stop accepting the old */
} RotationStep;

/* A step that was interrupted can be repeated. */
bool keys_rotate(const Fleet *fleet, RotationStep step, cJSON *written, Error *error);
