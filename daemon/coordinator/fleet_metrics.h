/* The coordinator's /metrics. Its names start with meshfit_fleet_ or meshfit_coordinator_, so that
 * none is counted twice when the agents are scraped too. */
#pragma once

#include "daemon/coordinator/routes.h"

void fleet_metrics_print(const Services *services, Buffer *out);
