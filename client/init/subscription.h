/* The `mqtt` entries of a new fleet. */
#pragma once

#include "client/common/cli.h"
#include "proto/fleet/member.h"

/* Leaves `broker` alone without --mqtt. */
bool subscription_read(const Arguments *arguments, Address *broker, Error *error);
/* Subscribes each of a fleet file's `agents`, and has it publish its predictions. */
void subscription_add(const Arguments *arguments, const Address *broker, cJSON *agents);
