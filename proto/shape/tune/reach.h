/* How far a sample's rows reach, so that a prediction can tell when a row lies beyond them. */
#pragma once

#include "proto/features/spec.h"
#include "proto/shape/tune/sample.h"

/* Sets each number's `reach`, and the model's `edge`. The rest of `spec` is final. */
bool reach_measure(const Sample *sample, ModelSpec *spec, Error *error);
