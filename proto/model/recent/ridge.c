#include "proto/model/recent/ridge.h"

#include "proto/base/memory.h"

#include <math.h>

/* In units of the noise: each weight has a prior deviation of a half. */
static const double PENALTY = 4;
/* By chance, the terms explain this many times the noise in one fit of a hundred. */
static const double CHANCE = 10;

/* The last share is that of no term. */
enum { SHARES = RIDGE_TERMS + 1, MAX_MOVES = 16 };

double small_ridge_apply(const SmallRidge *ridge, const double *terms) {
    double sum = 0;
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        sum += ridge->weights[i] * terms[i];
    }
    return sum;
}

void small_ridge_add(SmallRidge *ridge, const double *terms, double wanted, double weight) {
    const double kept = 1 - 1.0 / RIDGE_MEMORY_ROWS;
    float *entry = ridge->gram;
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        for (size_t j = 0; j <= i; j++, entry++) {
            *entry = (float)(kept * *entry + weight * terms[i] * terms[j]);
        }
        ridge->cross[i] = (float)(kept * ridge->cross[i] + weight * terms[i] * wanted);
    }
    double left = wanted - small_ridge_apply(ridge, terms);
    ridge->squares = (float)(kept * ridge->squares + weight * left * left);
    ridge->rows = (float)(kept * ridge->rows + 1);
}

/* Minimises w' gram w / 2 - cross' w, each time moving weight from the share where it does least to
 * the one where it does most. Returns by how much the sum of squares falls from that of no term. */
static double find_shares(double gram[SHARES][SHARES], const double *cross, double *shares) {
    double slopes[SHARES];
    for (size_t i = 0; i < SHARES; i++) {
        slopes[i] = -cross[i];
        for (size_t j = 0; j < SHARES; j++) {
            slopes[i] += gram[i][j] * shares[j];
        }
    }
    for (size_t move = 0; move < MAX_MOVES; move++) {
        size_t to = 0;
        size_t from = 0;
        for (size_t i = 1; i < SHARES; i++) {
            to = slopes[i] < slopes[to] ? i : to;
            from = shares[i] > 0 && (shares[from] <= 0 || slopes[i] > slopes[from]) ? i : from;
        }
        double curvature = gram[to][to] + gram[from][from] - 2 * gram[to][from];
        if (!(slopes[from] > slopes[to] && curvature > 0)) {
            break;
        }
        double step = fmin((slopes[from] - slopes[to]) / curvature, shares[from]);
        shares[to] += step;
        shares[from] -= step;
        for (size_t i = 0; i < SHARES; i++) {
            slopes[i] += step * (gram[i][to] - gram[i][from]);
        }
    }
    double fall = 0;
    for (size_t i = 0; i < SHARES; i++) {
        fall += shares[i] * (cross[i] - slopes[i]);
    }
    return fall;
}

/* The weights shrink as in James and Stein's rule, by the part that chance could explain. */
void small_ridge_solve(SmallRidge *ridge) {
    double noise = ridge->squares / ridge->rows;
    double gram[SHARES][SHARES] = {{0}};
    double cross[SHARES] = {0};
    double shares[SHARES] = {[RIDGE_TERMS] = 1};
    for (size_t i = 0, at = 0; i < RIDGE_TERMS; i++) {
        for (size_t j = 0; j <= i; j++, at++) {
            gram[i][j] = gram[j][i] = ridge->gram[at];
        }
        gram[i][i] += PENALTY * noise;
        cross[i] = ridge->cross[i];
        shares[i] = ridge->weights[i];
        shares[RIDGE_TERMS] = fmax(shares[RIDGE_TERMS] - shares[i], 0);
    }
    double explained = find_shares(gram, cross, shares);
    double kept = explained > CHANCE * noise ? 1 - CHANCE * noise / explained : 0;
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        ridge->weights[i] = (float)(kept * shares[i]);
    }
}

void small_ridge_rescale(SmallRidge *ridge, double factor) {
    float square = (float)(factor * factor);
    for (size_t i = 0; i < COUNT_OF(ridge->gram); i++) {
        ridge->gram[i] *= square;
    }
    for (size_t i = 0; i < RIDGE_TERMS; i++) {
        ridge->cross[i] *= square;
    }
    ridge->squares *= square;
}
