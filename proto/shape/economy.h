/* What a fleet spends on its links and disks: the settings that init writes for it, and the bytes
 * to expect. */
#pragma once

#include "proto/shape/plan.h"

/* Once the plan's model is final. */
bool plan_choose_publishing(Plan *plan, Error *error);
/* Adds `gossip` to a fleet file, where the plan has something to say there. */
void plan_add_economy(const Plan *plan, cJSON *document);

/* The bytes that an agent sends and receives in a day on a metered link, with TLS and TCP. */
typedef struct {
    double idle;
    double busy; /* once it has ECONOMY_ROWS rows, and gets one more each minute */
} DailyBytes;

enum { ECONOMY_ROWS = 10000 };

DailyBytes plan_daily_bytes(const Plan *plan);
