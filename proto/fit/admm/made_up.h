/* To take good steps, both ends of a link need the same idea of which changes of the coefficients
 * move predictions most. So every agent draws the same made-up rows from the fleet's moments. They
 * decide how fast admm converges, and never to what. */
#pragma once

#include "proto/fit/admm/moments.h"
#include "proto/fit/summary.h"

/* The sums of the made-up rows. Those of their targets mean nothing. */
Summary *made_up_sums(const InputMoments *moments, const FeatureMap *map);
/* Those of the rows behind a summary from an admm agent's accumulator; NULL if it has none. */
InputMoments *summary_moments(const Summary *summary, const FeatureMap *map);
