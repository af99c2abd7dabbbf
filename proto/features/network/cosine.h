/* The cosine of Fourier features, which is most of their cost. */
#pragma once

#include <stddef.h>

/* Replaces each x by gain cos(x + its phase), within 1e-15 (1 + |x|) times the gain: about what
 * rounding has already done to x. Giving up exact reduction of large x makes it over twice as fast
 * as a general vector cosine. The result is NaN where x is not finite, and bounded everywhere else.
 */
void cosine_apply(double gain, const double *phases, double *values, size_t count);
/* The same for floats, which count in turns, not in radians. */
void cosine_apply_single(float gain, const float *restrict phases, float *restrict values,
                         size_t count);
