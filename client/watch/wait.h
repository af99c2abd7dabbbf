/* Waiting until a fleet has converged on every row acknowledged before the call. */
#pragma once

#include "client/common/http.h"

typedef struct {
    const char *model; /* NULL for all, unless the fleet has selected a further one */
    double timeout_s;  /* 0 for none */
    bool quiet;        /* no progress on stderr */
    /* Called on the waiting thread after each look at the fleet, about ten times a second, with a
     * borrowed status, or NULL when there was no answer. False ends the wait with that error. */
    bool (*on_status)(void *context, const cJSON *status, Error *error);
    void *context;
} WaitOptions;

/* Returns the body of the coordinator's /v1/status at that moment, for the caller to delete.
 * After the timeout the error is ERROR_UNAVAILABLE, and gives the reason. A fleet that has diverged
 * ends the wait at once, with ERROR_CONFLICT. While `coordinator` is NULL or does not answer, the
 * agents of `fleet`, which may be NULL, are asked directly. */
cJSON *wait_for_convergence(Remote *coordinator, const Fleet *fleet, const WaitOptions *options,
                            Error *error);
