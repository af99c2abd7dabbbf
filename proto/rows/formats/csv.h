/* Separated values, after RFC 4180. */
#pragma once

#include "proto/rows/fields.h"

/* The size of the first record of `text`, with its line end; 0 if that takes more text, which a
 * `final` text never does. A quote that is not closed properly within a few lines spoils only the
 * line that it opens on. */
size_t csv_record_size(Slice text, char separator, bool final);
/* Splits one record into cells with no names. Returns NULL, or why it is malformed. Short numbers
 * with no mark but a point are read on the way; `fields->numbers` has NaN for any other cell. */
const char *csv_split(Slice record, char separator, Fields *fields);
/* Whether the record is one of the lines that InfluxDB writes above a header. */
bool csv_is_annotation(Slice record);
