/* A record with no time is dated by its arrival. How much does it matter that it has waited? */
#pragma once

#include "proto/features/spec.h"

/* The shortest wait that misleads the model; 0 if none does. */
double arrival_patience_s(const ModelSpec *spec);
bool arrival_is_too_late_to_derive(const ModelSpec *spec, double wait_s);
