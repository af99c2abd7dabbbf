/* What is wrong with a sensor. It holds no reading, so anyone who watches the fleet may see it. */
#pragma once

#include "proto/features/spec.h"
#include "proto/health/health.h"

typedef enum {
    SIGN_NONE,
    SIGN_SPIKES,
    SIGN_INPUT,
    SIGN_ERRORS,
    SIGN_FROZEN,
    SIGN_LACKING,
    SIGN_OUT_OF_RANGE,
    SIGN_INHERITED, /* the verdict of release 0.2, whose past cannot be judged against */
} Sign;

/* Stored as it is. */
typedef struct {
    Health health;
    Sign sign;
    uint32_t column;   /* among the inputs, and then the targets */
    int32_t direction; /* 1 for too high, -1 for too low, 0 for both or neither */
    double size;       /* the mean distance from what is expected, in the column's unit; or rows */
    double usuals;     /* that distance in usual ones */
    double start_s;    /* by the rows' own times, where they have any */
} Finding;

static inline const ColumnSpec *watched_column(const ModelSpec *spec, size_t index) {
    return index < spec->input_count ? &spec->inputs[index]
                                     : &spec->targets[index - spec->input_count];
}

/* The index of a column that holds the same readings as one of another model, or SIZE_MAX. */
size_t watched_twin(const ModelSpec *spec, const ColumnSpec *column);

/* Points a finding made under `theirs` at a column of `own` that reads the same probe. False if
 * there is none. */
bool finding_restate(Finding *finding, const ModelSpec *theirs, const ModelSpec *own);
/* Whether a stored one can be used. */
bool finding_is_sound(const Finding *finding, const ModelSpec *spec);
/* The size as others may see it. One that comes from a single reading keeps one digit, and a mean
 * keeps two, so that its steps from row to row do not show. */
double finding_rough_size(const Finding *finding);
/* Appends a sentence with no full stop. */
void finding_explain(const Finding *finding, const ModelSpec *spec, Buffer *out);
/* Whether predictions from this sensor's rows are in doubt. Wild targets say nothing against one,
 * and a stand-in has a word of its own. */
bool finding_spoils_predictions(const Finding *finding);
