/* The coordinator's report, for people. */
#pragma once

#include "proto/base/json.h"

/* Prints the body of /v1/status: a headline, a row for each agent, then any warnings. It goes to
 * stdout, or to stderr as a note. */
void status_table_print(const cJSON *status, bool as_note);
/* What a fleet waits for, if it has no version of that model yet; else NULL. */
const char *status_lacks_model(const cJSON *status);
