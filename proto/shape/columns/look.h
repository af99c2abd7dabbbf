/* One pass over the records of a file, before there is a whole model. */
#pragma once

#include "proto/rows/long_table.h"
#include "proto/rows/series/seen.h"
#include "proto/shape/input.h"
#include "proto/shape/options.h"

typedef struct {
    const Input *file;
    Pass *pass; /* NULL if the file did not open */
    LongTable *long_table;
    const Slice *written_names; /* of the last record, before a long table renamed its value */
    const SeriesSpec *series_spec;
    Slice series; /* of the last record */
    SeenRows seen;
} Look;

/* Borrows all three. An error shows in look_close(). */
Look look_open(const Input *file, const InitOptions *options, const ModelSpec *draft, Error *error);
bool look_next(Look *look, Record *record, Error *error);
/* How the last record's cells are spelled. */
const Dialect *look_dialect(const Look *look);
/* Whether a record with the same cells has been asked about before. */
bool look_is_repeat(Look *look, const Record *record);
bool look_close(Look *look, Error *error);
