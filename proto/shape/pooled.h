/* The pooled fit of inputs, in flat memory. For rows in memory, see newey_west_fit(). */
#pragma once

#include "proto/fleet/fleet.h"
#include "proto/model/model.h"
#include "proto/shape/input.h"
#include "proto/shape/listener.h"

/* The fleet's own, except that consensus, which takes no penalty, has the default ridge. */
Learning pooled_learning(const Fleet *fleet);
/* The fit under a fleet file, whose features `map` holds. Each input counts as one agent's stream,
 * and under hac_lags is read twice. Adds to `counts` and to the array `warnings`. */
Model *pooled_model(const Fleet *fleet, const FeatureMap *map, const Inputs *inputs,
                    const Dialect *dialect, const Listener *listener, RowCounts *counts,
                    cJSON *warnings, Error *error);
