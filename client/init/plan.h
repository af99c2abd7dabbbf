/* A plan that is made from flags and files, and told on the console. */
#pragma once

#include "client/common/source.h"
#include "client/init/files.h"
#include "client/init/options.h"
#include "proto/shape/plan.h"

/* Reads the flags, opens the files and calls plan_draft(). `plan` starts as {0}, or with inputs,
 * perhaps none, in place of the files, and borrows from `arguments`. Free it also after an error.
 * `agent_count` serves when --agents is absent; 0 goes by the files. */
bool plan_start(Plan *plan, const Arguments *arguments, size_t agent_count, Error *error);
/* What was kept and left out, why, and how many rows each input costs. */
void plan_print_columns(const Plan *plan, bool as_note);
/* Whether every agent can have the id that --ids asks for. */
bool plan_check_ids(const Plan *plan, Error *error);
/* The tuned model, and its held-out error. */
void plan_print_model(const Plan *plan);
