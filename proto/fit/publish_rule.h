/* How often summaries travel, unless the fleet file says otherwise. */
#pragma once

#include "proto/fit/settings.h"

#include <math.h>

#define PUBLISH_DEFAULT ((PublishRule){.growth = 0.02, .max_age_s = NAN, .early_per_day = NAN})

/* The rule of `learning`, with numbers for what it leaves open: those that keep an agent's traffic
 * within a daily budget. */
PublishRule publish_rule(const Learning *learning, size_t summary_bytes, size_t agent_count);
