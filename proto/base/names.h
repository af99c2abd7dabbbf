/* Look-up of column names and levels, which people write in any letter case. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

#define NAME_NONE SIZE_MAX

/* Appends the name in folded case and in Unicode's form NFKC, without invisible characters and
 * without blanks around it. */
void name_fold(Slice name, Buffer *out);

/* Appends what names are compared by: the folded name, with one space for each run of blanks. */
void name_key(Slice name, Buffer *out);
/* Whether the name starts so, compared likewise. A prefix never ends within a number: x1 is none of
 * x10, nor PM2 of PM2.5. */
bool name_has_prefix(Slice name, Slice prefix);

typedef struct NameEntry NameEntry;

/* Numbers names in the order of adding, and keeps copies of them. Starts as {0}. */
typedef struct {
    NameEntry *entries;
    size_t count;
    size_t capacity;
    size_t *slots; /* open addressing by the folded name; an entry's number plus one */
    size_t slot_count;
    Buffer folded;
} NameIndex;

/* The number of exactly this name, which is added if it is new. */
size_t names_add(NameIndex *index, Slice name);
/* The number of the name as spelled, else of the first that has the same key, else NAME_NONE.
 * `exact` may be NULL. */
size_t names_find(NameIndex *index, Slice name, bool *exact);
const char *names_at(const NameIndex *index, size_t number);
void names_free(NameIndex *index);

typedef struct {
    char **items;
    size_t count;
} NameList;

/* Whether the list holds the name, in any letter case. */
bool name_list_has(const NameList *list, const char *name);
/* Appends a copy. */
void name_list_add(NameList *list, const char *name);
void name_list_free(NameList *list);
