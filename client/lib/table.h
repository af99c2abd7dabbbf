/* A caller's table, for the one reader of rows. */
#pragma once

#include "client/lib/meshfit.h"
#include "proto/rows/formats/data_table.h"
#include "proto/shape/input.h"

/* What messages call a table. */
#define TABLE_NAME "rows"

/* Borrows the cells. NULL if the table breaks a rule of meshfit.h. For free(). */
DataTable *table_borrow(const MeshfitTable *table, Error *error);
/* The same as one input; none after an error. */
Inputs table_inputs(const MeshfitTable *table, Error *error);
