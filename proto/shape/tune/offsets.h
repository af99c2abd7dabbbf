/* Differences in level and gain between devices. To a shared model they are noise, and enough of
 * that hides the shape that the devices have in common. */
#pragma once

#include "proto/features/spec.h"
#include "proto/shape/tune/sample.h"

/* If the devices' offsets and gains make up much of a target's squared error under a plain model,
 * takes them off that target in the sample. Returns what that takes off the mean squared error over
 * all targets, in their own units. A device is a series of a stream. */
double offsets_remove(Sample *sample, const ModelSpec *spec);
