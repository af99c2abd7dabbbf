/* Limits are measured from a sample's outermost rows, which must not leave their site. */
#pragma once

#include "proto/shape/tune/sample.h"

/* Measures the limits of `spec` anew, as if each column's outermost SAMPLE_LEAST_SHARED readings
 * were an exponential tail with their mean. The sample has as many rows. */
void tails_hide(const Sample *sample, ModelSpec *spec);
