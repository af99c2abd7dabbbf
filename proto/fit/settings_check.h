/* Which settings go together. The fleet file, the flags and the library all ask here. */
#pragma once

#include "proto/fit/settings.h"

typedef struct {
    const char *key; /* of `learning`; NULL when nothing is wrong */
    const char *sentence;
} Objection;

/* The first that there is. */
Objection settings_check(const Learning *learning, bool has_classes);
