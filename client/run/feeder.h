/* Sends records to all agents at the same time, on threads of its own. */
#pragma once

#include "client/common/http.h"
#include "client/run/deck.h"

typedef struct Feeder Feeder;

/* Agent i gets feeds[i] through agents[i]. Nothing else may use those until feeder_finish(). */
Feeder *feeder_start(Remote *const *agents, const Pieces *feeds, size_t count, bool end_streams);
bool feeder_is_done(const Feeder *feeder);
uint64_t feeder_rows_sent(const Feeder *feeder);
/* Stops it if it is not done, waits for requests under way, and frees it. */
bool feeder_finish(Feeder *feeder, Error *error);
