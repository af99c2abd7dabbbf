#include "proto/features/network/cosine.h"

#include "proto/base/vectors.h"

#include <math.h>
#include <string.h>

/* A fixed length, so that compilers vectorise at -O2. */
enum { RUN = 16 };

/* Adding this and taking it away rounds to a whole number. */
static const double ROUNDER = 0x1.8p52;

/* sin(2 pi u) for |u| <= 1/4, within 2e-16: u times the polynomial in u^2 that interpolates at
 * eight Chebyshev points. */
static inline double sine_of_turns(double u) {
    double z = u * u;
    double sum = -0.6925067010720717;
    sum = sum * z + 3.817365633469135;
    sum = sum * z - 15.09450614073429;
    sum = sum * z + 42.05868995395094;
    sum = sum * z - 76.70585968962867;
    sum = sum * z + 81.60524927557977;
    sum = sum * z - 41.341702240398284;
    sum = sum * z + 6.283185307179585;
    return sum * u;
}

WIDEST_VECTORS static void apply_to_runs(double gain, const double *restrict phases,
                                         double *restrict values, size_t runs) {
    for (; runs > 0; runs--, values += RUN, phases += RUN) {
        for (size_t i = 0; i < RUN; i++) {
            double turns = (values[i] + phases[i]) * (M_1_PI / 2);
            double part = fabs(turns - (turns + ROUNDER - ROUNDER));
            part = part > 0.5 ? 0.5 : part; /* the rounding fails past 2^51 turns */
            values[i] = gain * sine_of_turns(0.25 - part);
        }
    }
}

void cosine_apply(double gain, const double *phases, double *values, size_t count) {
    size_t rest = count % RUN;
    apply_to_runs(gain, phases, values, count / RUN);
    if (rest) {
        double padded[RUN] = {0};
        double padded_phases[RUN] = {0};
        memcpy(padded_phases, phases + count - rest, rest * sizeof *phases);
        memcpy(padded, values + count - rest, rest * sizeof *values);
        apply_to_runs(gain, padded_phases, padded, 1);
        memcpy(values + count - rest, padded, rest * sizeof *values);
    }
}

/* sin(2 pi u) for |u| <= 1/4, to a float's precision. */
static inline float single_sine_of_turns(float u) {
    float z = u * u;
    float sum = 39.7598271F;
    sum = sum * z - 76.5811726F;
    sum = sum * z + 81.6024764F;
    sum = sum * z - 41.3416806F;
    sum = sum * z + 6.28318528F;
    return sum * u;
}

static inline float single_cosine(float gain, float turns) {
    float part = fabsf(turns - (turns + 0x1.8p23F - 0x1.8p23F));
    return gain * single_sine_of_turns(0.25F - (part > 0.5F ? 0.5F : part));
}

WIDEST_VECTORS void cosine_apply_single(float gain, const float *restrict phases,
                                        float *restrict values, size_t count) {
    for (; count >= RUN; count -= RUN, values += RUN, phases += RUN) {
        for (size_t i = 0; i < RUN; i++) {
            values[i] = single_cosine(gain, values[i] + phases[i]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = single_cosine(gain, values[i] + phases[i]);
    }
}
