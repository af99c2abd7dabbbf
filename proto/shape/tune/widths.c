/* A width for each input. A fit is steep along the inputs that need fine detail, so each round sets
 * the widths from the last fit's mean squared gradient, as Radhakrishnan et al. do with kernels. */
#include "proto/base/memory.h"
#include "proto/features/kinds/auto.h"
#include "proto/shape/tune/grower.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SEARCH_ROWS = 4000,
    SEARCH_COUNT = 128, /* of Fourier features */
    MAX_ROUNDS = 4,
    GRADIENT_ROWS = 1000,
    SCOUTING_TREES = 11, /* with as many leaves each */
};

/* A part has these numbers, then each scaled input's width, then how much of its variance lies
 * within the site. */
enum { LENGTHSCALE, LAMBDA, LINEAR_LAMBDA, GAIN, PLACES };

/* An input keeps this share of the mean steepness, so that a later round can still find its use. */
static const double LEAST_STEEPNESS = 0.01;
/* Of the loss. A round that gains less is the last. */
static const double SMALL_GAIN = 0.002;

/* Adds each input's share of the squared gradient of one target's Fourier terms. */
static void add_steepness(const Search *search, const Layer *layer, const double *slopes,
                          double *squares) {
    const RowBlock *rows = &search->rows.rows;
    size_t dimension = layer->fan_in;
    size_t count = layer->spec.units;
    double *scaled = mem_alloc(4 * dimension + count, sizeof(double));
    double *gradient = scaled + dimension;
    double *sums = gradient + dimension;
    double *means = sums + dimension;
    double *waves = means + dimension;
    size_t taken = size_min(rows->count, GRADIENT_ROWS);
    for (size_t k = 0; k < taken; k++) {
        RowBlock row = block_view(rows, k * rows->count / taken, 1);
        features_scale_inputs(&search->spec, &row, scaled);
        memcpy(waves, layer->biases, count * sizeof *waves);
        cblas_dgemv(CblasRowMajor, CblasTrans, (int)dimension, (int)count, 1, layer->weights,
                    (int)count, scaled, 1, 1, waves, 1);
        for (size_t j = 0; j < count; j++) {
            waves[j] = slopes[j] * sin(waves[j]);
        }
        cblas_dgemv(CblasRowMajor, CblasNoTrans, (int)dimension, (int)count, 1, layer->weights,
                    (int)count, waves, 1, 0, gradient, 1);
        for (size_t i = 0; i < dimension; i++) {
            sums[i] += gradient[i] * gradient[i];
            means[i] += gradient[i];
        }
    }
    /* A constant gradient is the linear terms' work. */
    for (size_t i = 0; i < dimension; i++) {
        sums[i] = fmax(sums[i] - means[i] * means[i] / (double)taken, 0);
    }
    double total = cblas_dasum((int)dimension, sums, 1);
    cblas_daxpy((int)dimension, total > 0 ? 1 / total : 0, sums, 1, squares, 1);
    free(scaled);
}

/* Widths of 1 / steepness, with the mean of 1 / width^2 kept at 1. */
static void set_widths(AutoFeatures *learned, const double *squares) {
    double mean = cblas_dasum((int)learned->dimension, squares, 1) / (double)learned->dimension;
    for (size_t i = 0; mean > 0 && i < learned->dimension; i++) {
        learned->widths[i] = tune_round(1 / fmax(sqrt(squares[i] / mean), LEAST_STEEPNESS));
    }
}

/* Where few of many inputs matter, equal widths may find nothing, and so no gradient to follow.
 * Trees pick such inputs out, which gives another start. */
static void follow_trees(const Grower *grower, AutoFeatures *learned) {
    double *gains = mem_alloc(learned->dimension, sizeof(double));
    Forest forest =
        grower_grow(grower, (Growth){SCOUTING_TREES, SCOUTING_TREES, true, SIZE_MAX, NULL, gains});
    set_widths(learned, gains);
    forest_free(&forest);
    free(gains);
}

/* No row lies between the two values of a level or a switch, so the fit's gradient there says
 * nothing. Such inputs keep their part of the steepness. */
static void keep_switches(const BinnedRows *binned, const AutoFeatures *learned, double *squares) {
    double before = 0;
    double now = 0;
    for (size_t i = 0; i < learned->dimension; i++) {
        before += binned->cut_count[i] > 1 ? pow(learned->widths[i], -2) : 0;
        now += binned->cut_count[i] > 1 ? squares[i] : 0;
    }
    for (size_t i = 0; i < learned->dimension; i++) {
        squares[i] = binned->cut_count[i] > 1 && now > 0 ? squares[i] * before / now
                                                         : pow(learned->widths[i], -2);
    }
}

static bool follow_gradient(Search *search, const Grower *grower, const Candidate *last,
                            Error *error) {
    AutoFeatures *learned = search->spec.features.learned;
    FeatureMap *map = features_new(&search->spec, error);
    Network network;
    if (!map || !auto_features_draw(&search->spec, &network, error)) {
        features_release(map);
        return false;
    }
    FoldSums *sums = mem_alloc(1, sizeof *sums);
    *sums = fold_sums_of(map, &search->rows, search->rows.count / 2);
    size_t columns = sums->train.columns;
    double *slopes = mem_alloc(search->spec.target_count * columns, sizeof(double));
    double *squares = mem_alloc(learned->dimension, sizeof(double));
    bool is_fitted = fold_fit(sums, &last->ridge, slopes);
    for (size_t t = 0; is_fitted && t < search->spec.target_count; t++) {
        add_steepness(search, network.layers, slopes + t * columns + sums->linear, squares);
    }
    keep_switches(&grower->binned, learned, squares);
    set_widths(learned, squares);
    free(squares);
    free(slopes);
    fold_sums_free(sums, 1);
    network_free(&network);
    features_release(map);
    return true;
}

/* From the last round's lengthscale, in steps of sqrt(2) for as long as they help. */
static bool retune(Search *search, Candidate *round, Error *error) {
    double start = round->lengthscale;
    double lambda = round->ridge.lambda;
    *round = (Candidate){0};
    bool ok = search_try_width(search, start, lambda, round, error);
    for (int side = 0;
         search->terms->goal.lengthscale == 0 && side < 2 && round->lengthscale == start; side++) {
        double tried = start;
        for (int step = 0; ok && step < MAX_ROUNDS && round->lengthscale == tried; step++) {
            tried = tune_round(side ? tried / M_SQRT2 : tried * M_SQRT2);
            ok = search_try_width(search, tried, round->ridge.lambda, round, error);
        }
    }
    return ok;
}

/* Keeps the search's widths if they beat the best so far. Returns the gain. */
static double keep_better(const Search *search, const Candidate *tried, Candidate *best,
                          double *best_widths) {
    const AutoFeatures *learned = search->spec.features.learned;
    double gain = best->loss - tried->loss;
    if (gain > 0) {
        *best = *tried;
        memcpy(best_widths, learned->widths, learned->dimension * sizeof(double));
    }
    return gain;
}

static bool search_input_widths(Search *search, const Grower *grower, Candidate *best,
                                double *widths, Error *error) {
    AutoFeatures *learned = search->spec.features.learned;
    size_t bytes = learned->dimension * sizeof(double);
    memcpy(widths, learned->widths, bytes);
    bool ok = search_widths(search, best, error);
    if (!ok || learned->dimension == 1) {
        return ok;
    }
    Candidate round = *best;
    follow_trees(grower, learned);
    ok = search_widths(search, &round, error);
    keep_better(search, &round, best, widths);
    memcpy(learned->widths, widths, bytes);
    round = *best;
    for (size_t i = 0; ok && i < MAX_ROUNDS; i++) {
        search->spec.features.lengthscale = round.lengthscale;
        ok = follow_gradient(search, grower, &round, error) && retune(search, &round, error);
        if (keep_better(search, &round, best, widths) < SMALL_GAIN) {
            break;
        }
    }
    return ok;
}

static size_t part_size(const Terms *terms) {
    return PLACES + 2 * spec_dimension(&terms->spec);
}

void begin_widths(Tuning *tuning) {
    Terms *terms = &tuning->terms;
    terms->step = STEP_WIDTHS;
    terms->row_limit = SEARCH_ROWS;
    terms->spec.features.learned = auto_features_new(spec_dimension(&terms->spec));
    terms->spec.features.count = size_min(tuning->most, SEARCH_COUNT);
}

/* In quarters. A level's column is not scaled, and counts in full. */
static void measure_shares(const Grower *grower, const ModelSpec *spec, double *shares) {
    size_t count = grower->binned.count;
    size_t dimension = grower->binned.dimension;
    size_t j = 0;
    for (const ColumnSpec *input = spec->inputs; j < dimension; input++) {
        for (size_t level = 0; level < size_max(input->level_count, 1); level++, j++) {
            double sum = 0;
            double squares = 0;
            for (size_t i = 0; i < count; i++) {
                sum += grower->scaled[i * dimension + j];
                squares += pow(grower->scaled[i * dimension + j], 2);
            }
            double variance = squares / (double)count - pow(sum / (double)count, 2);
            shares[j] = input->level_count ? 1 : fmin(round(4 * variance) / 4, 1);
        }
    }
}

static bool answer(Site *site, const Terms *terms, Part *part, Error *error) {
    Search search;
    bool ok = search_open(&search, site, terms, error);
    if (ok) {
        const AutoFeatures *learned = search.spec.features.learned;
        Grower grower = grower_new(&search);
        Candidate best = {0};
        ok = search_input_widths(&search, &grower, &best, part->numbers + PLACES, error);
        double *numbers = part->numbers;
        numbers[LENGTHSCALE] = best.lengthscale;
        numbers[LAMBDA] = best.ridge.lambda * search.factor;
        numbers[LINEAR_LAMBDA] = search.linear.ridge.lambda * search.factor;
        numbers[GAIN] = exp(2 * search.linear.loss) *
                        fmax(-expm1(2 * (best.loss - search.linear.loss)), SMALL_GAIN);
        measure_shares(&grower, &terms->spec, numbers + PLACES + learned->dimension);
        grower_free(&grower);
    }
    search_close(&search);
    return ok;
}

/* A site has a say by what its widths gained it, and on an input by how much that varies there.
 * For the variance between sites nobody can speak, so it stands for a width of 1. */
static bool merge(Tuning *tuning, const Part *parts, size_t count, Error *error) {
    (void)error;
    FeatureSpec *features = &tuning->terms.spec.features;
    AutoFeatures *learned = features->learned;
    double *squares = mem_alloc(learned->dimension, sizeof(double));
    Mean means[GAIN] = {0};
    for (const Part *part = parts; part < parts + count; part++) {
        double weight = part->rows * fmax(part->numbers[GAIN], 1e-30);
        for (size_t i = 0; i < GAIN; i++) {
            log_mean_add(&means[i], part->numbers[i], weight);
        }
        for (size_t j = 0; j < learned->dimension; j++) {
            double width = fmax(part->numbers[PLACES + j], LEAST_STEEPNESS / 10);
            double share = fmax(fmin(part->numbers[PLACES + learned->dimension + j], 1), 0);
            share = tuning->site_count > 1 ? share : 1;
            squares[j] += weight * (share / (width * width) + 1 - share);
        }
    }
    set_widths(learned, squares);
    free(squares);
    double given = tuning->terms.goal.lengthscale;
    features->lengthscale = given > 0 ? given : tune_round(log_mean_of(means[LENGTHSCALE], 1));
    tuning->terms.linear_lambda = log_mean_of(means[LINEAR_LAMBDA], 1);
    begin_mix(tuning, log_mean_of(means[LAMBDA], 1));
    return true;
}

const Step WIDTHS_STEP = {"trying widths", false, part_size, answer, merge};
