/* The `mqtt` entries of a new fleet or agent. */
#pragma once

#include "client/common/cli.h"
#include "proto/fleet/member.h"

/* Leaves `broker` alone without --mqtt. */
bool subscription_read(const Arguments *arguments, Address *broker, Error *error);
/* Subscribes each of a fleet file's `agents`, and has it publish its predictions. */
void subscription_add(const Arguments *arguments, const Address *broker, cJSON *agents);
/* Subscribes the last of `agents` as the others are, if their entries differ only in their ids and
 * it would not read the same rows. Says what it did. */
void subscription_extend(cJSON *agents);
