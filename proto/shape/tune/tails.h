/* Limits are measured from a sample's outermost rows, which must not leave their site. */
#pragma once

#include "proto/shape/tune/sample.h"

/* Measures the limits of `spec` anew, as if each column's outermost SAMPLE_LEAST_SHARED readings
 * were an exponential tail with their mean. The sample has as many rows. The inputs' limits, which
 * lie beyond their extremes, change only if they are shared. */
void tails_hide(const Sample *sample, bool is_shared, ModelSpec *spec);
