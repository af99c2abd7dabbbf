/* Whether personal models are worth having for the devices of a sample. */
#pragma once

#include "proto/features/spec.h"
#include "proto/fit/settings.h"
#include "proto/shape/tune/sample.h"

/* True if a correction for each stream clearly lowers the error on held-out rows. The sample is
 * finished, and the model tuned. */
bool personal_helps(const Sample *sample, HoldOut hold_out, const ModelSpec *spec,
                    const Learning *learning);
