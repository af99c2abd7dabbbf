/* Advice for a fleet file whose scaling does not suit its rows. */
#pragma once

#include "proto/base/json.h"
#include "proto/features/spec.h"
#include "proto/shape/tune/sample.h"

/* Appends a sentence to the array for each input that needs another `center` or `scale`. */
void scaling_advise(const ModelSpec *spec, const Sample *sample, cJSON *warnings);
