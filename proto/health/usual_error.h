/* How large one sensor's errors in one target usually are, at each level of the prediction. */
#pragma once

enum { USUAL_ERROR_LEVELS = 6 };

/* A mean that forgets, but more slowly as it gains rows. */
typedef struct {
    double rows;
    double value;
} FadingMean;

/* Starts as {0}. All is in the target's scale. */
typedef struct {
    FadingMean reading;
    FadingMean swing; /* the readings' absolute distance from their mean */
    FadingMean error; /* absolute */
    FadingMean by_level[USUAL_ERROR_LEVELS];
    /* They come into force a stage late, so that a fault does not excuse itself. */
    double staged_rows;
    double staged[USUAL_ERROR_LEVELS];
    double in_force[USUAL_ERROR_LEVELS];
} UsualError;

/* 0 until it is known. */
double usual_error_at(const UsualError *usual, double prediction);
void usual_error_add(UsualError *usual, double reading, double prediction);
/* The share of the target's variance that the predictions leave unexplained. */
double usual_error_share(const UsualError *usual);
