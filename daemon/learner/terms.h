/* What two learners must share for their numbers to mean the same. */
#pragma once

#include "proto/base/wire.h"
#include "proto/fit/method.h"

typedef struct {
    uint64_t fingerprint;
    Method method;
    Schedule schedule;
    HalfLife half_life;
    uint64_t hac_lags;
} Terms;

Terms terms_of(uint64_t fingerprint, const Learning *learning);
/* The error reads "its method is ..., not ...". */
bool terms_match(const Terms *theirs, const Terms *ours, Error *error);
void terms_encode(const Terms *terms, Buffer *out);
Terms terms_decode(WireReader *reader);
