/* Keeps fading off the rows of a long tail, where the curved fit is known to be right. */
#pragma once

#include "proto/features/spec.h"
#include "proto/fit/settings.h"
#include "proto/shape/tune/sample.h"

/* Moves the model's edge outwards if fading from there clearly harms held-out rows. The model is
 * tuned, and fades. */
bool fade_edge_adjust(const Sample *sample, HoldOut hold_out, ModelSpec *spec,
                      const Learning *learning, Error *error);
