/* A first look at the files, before there is a model: what each column holds. */
#pragma once

#include "proto/shape/columns/look.h"
#include "proto/shape/columns/profile.h"

typedef struct {
    Profile *columns; /* in the order first seen; those with no name are left out */
    size_t count;
    size_t capacity;
    uint64_t rows;
    uint64_t target_rows; /* that have every target */
    bool has_commas;      /* in a name as it is written */
} Profiles;

/* `profiles` starts as {0}. Free it also after an error. */
bool profiles_read(const Inputs *files, const InitOptions *options, Profiles *profiles,
                   Error *error);
/* Replaces them, with the columns named as the long table and the prefixes of `draft` say. */
bool profiles_read_again(const Inputs *files, const InitOptions *options, const ModelSpec *draft,
                         Profiles *profiles, Error *error);
void profiles_free(Profiles *profiles);

/* By its exact name, or else in any letter case. NULL when there is none. */
const Profile *profiles_find(const Profiles *profiles, const char *name);
/* Likewise, with an error that names `flag` and lists the columns. */
const Profile *profiles_require(const Profiles *profiles, const char *name, const char *flag,
                                Error *error);
