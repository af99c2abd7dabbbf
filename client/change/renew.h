/* Having a running fleet renew the selected model, and learning what it has made of it. */
#pragma once

#include "client/common/http.h"

/* Returns once the renewal has ended, and the agent that was asked serves what came of it.
 * `wishes` is NULL, or keys for learning.shape. `*report` is `renewal.last` of an agent's status,
 * for the caller to delete. */
bool renew_now(const Fleet *fleet, const cJSON *wishes, double timeout_s, cJSON **report,
               Error *error);

/* The fleet with the `model` and `learning` of `recipe` in the place of the selected ones. */
Fleet *fleet_with_recipe(const Fleet *fleet, const cJSON *recipe, Error *error);
/* The same, with the newest that the agents have. */
Fleet *fleet_as_it_runs(const Fleet *fleet, Error *error);

/* The first agent that answers, with its status. */
Remote *remote_open_any_agent(const Fleet *fleet, cJSON **status, Error *error);
