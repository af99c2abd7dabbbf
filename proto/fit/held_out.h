/* A fit's own rows flatter it: its features may have been learned from them, and rows that follow
 * each other say less than their number. `model.held_out` is the error that was found on other
 * rows. */
#pragma once

#include "proto/fit/estimate.h"

/* Widens the estimate's spreads until its noise matches that error, and ever less as its rows
 * outgrow the sample. `variances` holds each target's noise by the fit's own rows. */
void held_out_widen(const ModelSpec *spec, const double *variances, Estimate *estimate);
/* The most degrees of freedom that any errors of a tuned model have, since a young one has met few
 * of the spells to come. */
double held_out_degrees(const ModelSpec *spec, const Estimate *estimate);
