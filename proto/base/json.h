/* cJSON with numbers that survive a round trip, and errors that name a place. */
#pragma once

#include "proto/base/wire.h"

#include <cjson/cJSON.h>
#include <stdint.h>

enum { NUMBER_TEXT_SIZE = 32, JSON_MAX_DEPTH = 64 };

/* The fewest digits that read back as `value`. Returns `text`. */
const char *number_text(double value, char text[NUMBER_TEXT_SIZE]);

/* One whole value, after an optional byte-order mark. An error names the line and column. */
cJSON *json_parse(Slice text, Error *error);
/* Appends the value, with no final newline. Numbers are exact, and null when not finite; bytes
 * that are not UTF-8 become U+FFFD. `pretty` indents what does not fit on one line. */
void json_print(const cJSON *json, bool pretty, Buffer *out);
/* Appends the text as a quoted string, for answers too large to build as a tree. */
void json_print_text(Slice text, Buffer *out);

/* A value as a byte string of its text. Text that is no JSON fails the reader, and gives NULL. */
void wire_put_json(Buffer *out, const cJSON *json);
cJSON *wire_get_json(WireReader *reader);

/* Adds the member, or replaces it where it stands. Takes `value`. */
void json_set(cJSON *object, const char *key, cJSON *value);
cJSON *json_doubles_array(const double *values, size_t count);
cJSON *json_add_count(cJSON *object, const char *key, uint64_t count);
cJSON *json_add_doubles(cJSON *object, const char *key, const double *values, size_t count);
/* A hash as 16 hexadecimal digits, since a JSON number holds only 53 bits. */
cJSON *json_add_hash(cJSON *object, const char *key, uint64_t hash);
/* Appends a new object to an array, and returns it. */
cJSON *json_append_object(cJSON *array);

/* Lenient look-ups, for answers from our own daemons. Use json_read.h for what people write. */
cJSON *json_get(const cJSON *object, const char *key);
double json_get_number(const cJSON *object, const char *key);    /* NaN when absent */
uint64_t json_get_count(const cJSON *object, const char *key);   /* 0 when absent */
uint64_t json_get_hash(const cJSON *object, const char *key);    /* 0 when absent */
const char *json_get_text(const cJSON *object, const char *key); /* "" when absent */
