/* The latest readings of an agent beside what it predicted for them before it learned them, for the
 * dashboard. They are kept in memory only, and hold no inputs. */
#pragma once

#include "daemon/learner/parse.h"

/* Appends to `recent`, a JSON array, and drops its oldest beyond `limit`. The record's rows are of
 * the model's spec. */
void recent_rows_add(cJSON *recent, size_t limit, const Model *model, const ParsedRecord *record);
