/* One pass of consensus favours other widths than a full fit does, since it learns the features'
 * weak directions slowly. So it is tuned by running it. */
#include "proto/shape/tune/validate.h"

#include "proto/base/memory.h"
#include "proto/fit/consensus.h"
#include "proto/fit/shuffle.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_STEPS = 100000 }; /* of all agents together */

typedef struct {
    size_t count;
    double *design;
    double *targets;
} Mapped;

/* One agent's rows of the training set, which it goes round until `left` are learned. */
typedef struct {
    size_t first;
    size_t count;
    size_t next;
    size_t left;
} Share;

static Mapped map_rows(const FeatureMap *map, const Sample *sample, const Folds *folds, bool held) {
    RowBlock rows = block_new(sample->rows.input_count, sample->rows.target_count);
    for (size_t i = 0; i < sample->rows.count; i++) {
        if ((folds->of_row[i] == 0) == held) {
            RowBlock row = block_view(&sample->rows, i, 1);
            block_append(&rows, &row);
        }
    }
    Mapped mapped = {rows.count, mem_alloc(rows.count * features_width(map), sizeof(double)),
                     mem_alloc(rows.count * rows.target_count, sizeof(double))};
    features_map(map, &rows, mapped.design);
    features_scale_targets(map, &rows, mapped.targets);
    block_free(&rows);
    return mapped;
}

/* A stream for each agent where their numbers match, and otherwise equal consecutive parts. */
static Share *deal_shares(const Sample *sample, const Folds *folds, size_t agents, size_t batch) {
    Share *shares = mem_alloc(agents, sizeof *shares);
    size_t count = sample->rows.count;
    for (size_t i = 0; i < count; i++) {
        size_t agent =
            sample->stream_count == agents ? sample->origins[i].stream : i * agents / count;
        shares[agent].count += folds->of_row[i] != 0;
    }
    double passes = fmin((double)sample->total_rows, (double)(MAX_STEPS * batch)) / (double)count;
    for (size_t agent = 0; agent < agents; agent++) {
        shares[agent].first = agent ? shares[agent - 1].first + shares[agent - 1].count : 0;
        shares[agent].left = (size_t)(passes * (double)shares[agent].count);
    }
    return shares;
}

static void shuffle_shares(Mapped *train, const Share *shares, size_t agents, size_t width,
                           size_t targets) {
    RowBlock all = {.count = train->count,
                    .input_count = width,
                    .target_count = targets,
                    .inputs = train->design,
                    .targets = train->targets};
    for (size_t agent = 0; agent < agents; agent++) {
        RowBlock rows = block_view(&all, shares[agent].first, shares[agent].count);
        shuffle_rows(&rows, agent);
    }
}

static Batch next_batch(Share *share, const Mapped *train, const Stepper *stepper, size_t batch) {
    size_t rows = size_min(batch, size_min(share->left, share->count - share->next));
    size_t row = share->first + share->next;
    share->left -= rows;
    share->next = share->next + rows < share->count ? share->next + rows : 0;
    return (Batch){rows, train->design + row * stepper->width,
                   train->targets + row * stepper->target_count};
}

static bool learn(Lockstep *fleet, const double *weights, Share *shares, const Mapped *train,
                  size_t batch) {
    Batch *batches = mem_alloc(fleet->count, sizeof *batches);
    bool stable = true;
    for (size_t rows = 1; stable && rows > 0;) {
        rows = 0;
        for (size_t agent = 0; agent < fleet->count; agent++) {
            batches[agent] = next_batch(&shares[agent], train, &fleet->steppers[agent], batch);
            rows += batches[agent].rows;
        }
        stable = lockstep_round(fleet, weights, batches);
    }
    free(batches);
    return stable;
}

/* Rounds without rows end at the mean of the estimates, so that is what gets scored. */
static void score(const Lockstep *fleet, const Mapped *held, double *sums) {
    size_t width = fleet->steppers[0].width;
    size_t targets = fleet->steppers[0].target_count;
    double *mean = mem_alloc(fleet->size, sizeof(double));
    for (size_t agent = 0; agent < fleet->count; agent++) {
        consensus_mix(1 / (double)fleet->count, fleet->estimates + agent * fleet->size, fleet->size,
                      mean);
    }
    for (size_t k = 0; k < targets; k++) {
        sums[k] = 0;
        for (size_t i = 0; i < held->count; i++) {
            double miss = held->targets[i * targets + k] -
                          cblas_ddot((int)width, held->design + i * width, 1, mean + k * width, 1);
            sums[k] += miss * miss;
        }
    }
    free(mean);
}

void validate_consensus(const FeatureMap *map, const Sample *sample, const Folds *folds,
                        const Terms *terms, const SiteHost *host, double *sums) {
    static const double ALONE = 1;
    const Learning *learning = &terms->learning;
    size_t agents = host->weights ? terms->goal.agent_count : 1;
    size_t targets = sample->rows.target_count;
    Mapped train = map_rows(map, sample, folds, false);
    Mapped held = map_rows(map, sample, folds, true);
    Share *shares = deal_shares(sample, folds, agents, learning->batch);
    if (host->is_shuffled) {
        shuffle_shares(&train, shares, agents, features_width(map), targets);
    }
    Lockstep fleet =
        lockstep_new(agents, stepper_new(features_width(map), targets, learning->step));
    if (learn(&fleet, host->weights ? host->weights : &ALONE, shares, &train, learning->batch)) {
        score(&fleet, &held, sums);
    } else {
        for (size_t k = 0; k < targets; k++) {
            sums[k] = INFINITY;
        }
    }
    lockstep_free(&fleet);
    free(shares);
    free(held.design);
    free(held.targets);
    free(train.design);
    free(train.targets);
}
