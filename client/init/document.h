#pragma once

#include "client/init/plan.h"
#include "proto/fleet/member.h"

/* Adds `model` and `learning`, with only what differs from the defaults. */
void plan_add_model(const Plan *plan, const ModelSpec *spec, cJSON *object);
/* A fleet file with the plan's learning settings and graph. `members` holds plan->agent_count. */
cJSON *plan_document(const Plan *plan, const ModelSpec *spec, const Address *coordinator,
                     const Member *members);
/* Named a0, a1, ..., with no addresses yet. For free(). */
Member *plan_members(const Plan *plan);
