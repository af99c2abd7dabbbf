/* What the agents tell each other of their rows, so that each can see when a model is due for
 * renewal. It is two rough counts in a note on the board. */
#pragma once

#include "daemon/learner/learner.h"
#include "proto/shape/shaping.h"

/* `epoch` changes whenever a shaping ends or the model changes, and strange rows count anew. */
void signs_post(Mesh *mesh, const char *id, Learner *learner, uint64_t epoch);
/* Adds that agent's to `signs`. */
void signs_add(const Mesh *mesh, const char *id, const Recipe *recipe, uint64_t epoch,
               ShapingSigns *signs);
