#include "proto/rows/time/arrival.h"

#include <math.h>

enum { MAX_DERIVED_WAIT_S = 600 }; /* small beside an hour, the finest thing that is derived */

bool arrival_is_too_late_to_derive(const ModelSpec *spec, double wait_s) {
    for (size_t i = 0; wait_s > MAX_DERIVED_WAIT_S && i < spec->input_count; i++) {
        if (spec->inputs[i].derive != DERIVE_NONE) {
            return true;
        }
    }
    return false;
}

double arrival_patience_s(const ModelSpec *spec) {
    double join_s = spec->join_max_age_s > 0 ? spec->join_max_age_s : INFINITY;
    return arrival_is_too_late_to_derive(spec, join_s) ? MAX_DERIVED_WAIT_S : spec->join_max_age_s;
}
