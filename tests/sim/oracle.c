#include "tests/sim/oracle.h"

#include "daemon/learner/state.h"

#include <inttypes.h>
#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static double largest_gap(const double *a, const double *b) {
    double gap = 0;
    for (size_t k = 0; k < SIM_WIDTH; k++) {
        gap = fmax(gap, fabs(a[k] - b[k]));
    }
    return gap;
}

static size_t width_of(const FeatureMap *map) {
    return map ? features_width(map) : SIM_WIDTH;
}

/* For free(), with `spare` rows of zeros at the end. With no map, the features are the inputs. */
static double *design_of(const FeatureMap *map, const RowBlock *rows, size_t spare) {
    double *design = mem_alloc((rows->count + spare) * width_of(map), sizeof *design);
    if (map) {
        features_map(map, rows, design);
    }
    for (size_t i = 0; !map && i < rows->count; i++) {
        design[i * SIM_WIDTH] = 1;
        memcpy(design + i * SIM_WIDTH + 1, rows->inputs + 2 * i, 2 * sizeof *design);
    }
    return design;
}

/* Least squares by QR, on the rows and some more that stand for the penalty. */
static void fit_ridge(const FeatureMap *map, const RowBlock *rows, double lambda, double *theta) {
    size_t width = width_of(map);
    size_t count = rows->count + width;
    double *design = design_of(map, rows, width);
    double *targets = mem_alloc(count, sizeof *targets);
    memcpy(targets, rows->targets, rows->count * sizeof *targets);
    for (size_t k = 1; k < width; k++) {
        design[(rows->count + k) * width + k] = sqrt(lambda);
    }
    LAPACKE_dgels(LAPACK_ROW_MAJOR, 'N', (int)count, (int)width, 1, design, (int)width, targets, 1);
    memcpy(theta, targets, width * sizeof *theta);
    free(design);
    free(targets);
}

/* A restored backup starts a generation that no rebuild made. */
static bool is_of_life(const Cluster *cluster, const Origin *origin, const Life *life) {
    return origin->incarnation == life->incarnation &&
           (origin->generation == life->generation || cluster->faults.has_two_contents);
}

static void gather_covered(Cluster *cluster, const AgentReport *report, RowBlock *rows) {
    for (size_t i = 0; i < report->origin_count; i++) {
        const Origin *origin = &report->origins[i];
        for (const Life *life = cluster->lives; life < cluster->lives + cluster->life_count;
             life++) {
            if (!is_of_life(cluster, origin, life)) {
                continue;
            }
            if (origin->rows > life->rows.count) {
                cluster_fail(cluster, "%s counts %" PRIu64 " rows of %s, which acknowledged %zu",
                             report->id, origin->rows, origin->id, life->rows.count);
                return;
            }
            RowBlock covered = block_view(&life->rows, 0, origin->rows);
            block_append(rows, &covered);
        }
    }
}

static void check_pooled_fit(Cluster *cluster, size_t index) {
    const Machine *machine = &cluster->machines[index];
    const Estimate *estimate = learner_estimate(machine->learner);
    AgentReport report = agent_report(machine->agent, NULL);
    RowBlock rows = block_new(2, 1);
    gather_covered(cluster, &report, &rows);
    double theta[SIM_WIDTH] = {0};
    if (rows.count) {
        fit_ridge(NULL, &rows, machine->fleet->recipe->learning.penalty.lambda, theta);
    }
    if (estimate->rows != rows.count || largest_gap(theta, estimate->coefficients) > 1e-9) {
        cluster_fail(
            cluster, "%s's model of %" PRIu64 " rows is %g off the fit of the %zu it names",
            machine->id, estimate->rows, largest_gap(theta, estimate->coefficients), rows.count);
    }
    block_free(&rows);
    report_free(&report);
}

/* Rows that stay home are the last of their agent's. */
static RowBlock contributed_rows(const Cluster *cluster, size_t members) {
    RowBlock rows = block_new(2, 1);
    for (const Machine *machine = cluster->machines; machine < cluster->machines + members;
         machine++) {
        const Life *life = &cluster->lives[machine->life];
        AgentReport report = machine->agent ? agent_report(machine->agent, NULL) : (AgentReport){0};
        RowBlock shared = block_view(
            &life->rows, 0, life->rows.count - size_min(report.rows_held_back, life->rows.count));
        if (!life->is_left_out) {
            block_append(&rows, &shared);
        }
        report_free(&report);
    }
    return rows;
}

static double distance_among(const Cluster *cluster, size_t first, size_t end, size_t members) {
    const FeatureMap *map = cluster->machines[first].map;
    map = width_of(map) == SIM_WIDTH ? NULL : map;
    size_t width = width_of(map);
    RowBlock rows = contributed_rows(cluster, members);
    double *design = design_of(map, &rows, 0);
    double *pooled = mem_alloc(width, sizeof *pooled);
    if (rows.count) {
        fit_ridge(map, &rows, cluster->machines[0].fleet->recipe->learning.penalty.lambda, pooled);
    }
    double worst = 0;
    for (size_t i = first; i < end; i++) {
        const double *theta = ADMM_METHOD.fleet_estimate(machine_learner(cluster, i))->coefficients;
        double squares = 0;
        for (const double *row = design; row < design + width * rows.count; row += width) {
            double gap = 0;
            for (size_t k = 0; k < width; k++) {
                gap += (theta[k] - pooled[k]) * row[k];
            }
            squares += gap * gap / (double)rows.count;
        }
        worst = fmax(worst, sqrt(squares));
    }
    free(pooled);
    free(design);
    block_free(&rows);
    return worst;
}

double oracle_distance(const Cluster *cluster, size_t members) {
    return distance_among(cluster, 0, members, members);
}

double oracle_distance_of(const Cluster *cluster, size_t machine, size_t members) {
    return distance_among(cluster, machine, machine + 1, members);
}

Verdict oracle_check_verdict(Cluster *cluster) {
    Verdict verdict = cluster_verdict(cluster);
    const Machine *first = &cluster->machines[0];
    const Learning *learning = &first->fleet->recipe->learning;
    if (verdict.converged && learning->method == METHOD_ADMM && first->map &&
        features_width(first->map) == SIM_WIDTH &&
        learning->half_life.rows + learning->half_life.seconds == 0) {
        double distance =
            distance_among(cluster, 0, agent_topology(first->agent)->count, cluster->count);
        cluster->worst_verdict = fmax(cluster->worst_verdict, distance / learning->tolerance);
        if (distance > 1.5 * learning->tolerance) {
            cluster_fail(cluster, "converged at %g from the pooled fit, taken to be %g", distance,
                         verdict.distance);
        }
    }
    return verdict;
}

static bool has_batch_answer(const Machine *machine) {
    const Learning *learning = &machine->fleet->recipe->learning;
    return learning->method == METHOD_EXACT && machine->map &&
           features_width(machine->map) == SIM_WIDTH &&
           learning->half_life.rows + learning->half_life.seconds == 0;
}

void oracle_check_step(Cluster *cluster, size_t index) {
    Machine *machine = &cluster->machines[index];
    const Estimate *estimate = learner_estimate(machine->learner);
    for (size_t k = 0; k < estimate->width; k++) {
        if (!isfinite(estimate->coefficients[k])) {
            cluster_fail(cluster, "%s serves a number that is not finite", machine->id);
        }
    }
    /* It would grow if a replay gave another summary than the one published before the crash. */
    if (machine->learner->generation != cluster->lives[machine->life].generation &&
        !cluster->faults.has_two_contents) {
        cluster_fail(cluster, "%s takes its own state for a restored backup", machine->id);
    }
    if (has_batch_answer(machine) && !cluster->faults.has_two_contents &&
        machine->checked_round != machine->learner->round) {
        machine->checked_round = machine->learner->round;
        check_pooled_fit(cluster, index);
    }
}

static void check_coverage(Cluster *cluster, size_t index) {
    AgentReport report = agent_report(cluster->machines[index].agent, NULL);
    for (const Machine *other = cluster->machines; other < cluster->machines + cluster->count;
         other++) {
        const Life *life = &cluster->lives[other->life];
        uint64_t covered = 0;
        for (size_t i = 0; i < report.origin_count; i++) {
            covered += is_of_life(cluster, &report.origins[i], life) ? report.origins[i].rows : 0;
        }
        if (covered != life->rows.count) {
            cluster_fail(cluster, "%s holds %" PRIu64 " of the %zu rows that %s acknowledged",
                         report.id, covered, life->rows.count, other->id);
        }
    }
    report_free(&report);
}

static uint64_t rows_of_origin(const AgentReport *report, uint64_t incarnation) {
    uint64_t rows = 0;
    for (size_t i = 0; i < report->origin_count; i++) {
        rows += report->origins[i].incarnation == incarnation ? report->origins[i].rows : 0;
    }
    return rows;
}

/* Every agent has the same version of it, and under exact the rows of all, each once. */
static void check_model(Cluster *cluster, const char *name) {
    AgentReport first = agent_report(cluster->machines[0].agent, name);
    for (const Machine *machine = cluster->machines; machine < cluster->machines + cluster->count;
         machine++) {
        const Life *life = &cluster->lives[machine->life];
        AgentReport own = agent_report(machine->agent, name);
        if (own.version != first.version) {
            cluster_fail(cluster, "a0 and %s end on different versions of %s", machine->id, name);
        }
        if (strcmp(name, DEFAULT_MODEL_NAME) != 0 && own.learning.method == METHOD_EXACT &&
            rows_of_origin(&first, life->incarnation) != life->rows.count) {
            cluster_fail(cluster, "%s lacks rows of %s, or has them twice", name, machine->id);
        }
        report_free(&own);
    }
    report_free(&first);
}

void oracle_check_rest(Cluster *cluster) {
    for (size_t i = 0; agent_model_name(cluster->machines[0].agent, i); i++) {
        check_model(cluster, agent_model_name(cluster->machines[0].agent, i));
    }
    const double *first = machine_estimate(cluster, 0)->coefficients;
    for (size_t i = 0; i < cluster->count; i++) {
        const Machine *machine = &cluster->machines[i];
        bool is_exact = machine->fleet->recipe->learning.method == METHOD_EXACT;
        if (is_exact) {
            check_coverage(cluster, i);
            check_pooled_fit(cluster, i);
        } else if (machine->learner->rows_learned != cluster->lives[machine->life].rows.count) {
            cluster_fail(cluster, "%s has not learned each of its rows once", machine->id);
        }
        if (machine->fleet->recipe->learning.method == METHOD_ADMM) {
            continue; /* oracle_check_verdict() has held it to the pooled fit */
        }
        double gap = largest_gap(first, learner_estimate(machine->learner)->coefficients);
        if (gap > (is_exact ? 0 : 10 * machine->fleet->recipe->learning.tolerance)) {
            cluster_fail(cluster, "a0 and %s differ by %g", machine->id, gap);
        }
    }
}

/* theta_i(t+1) = sum_j P_ij theta_j(t) + alpha H_i' (y_i - H_i theta_i(t)) */
static void plain_round(const Cluster *cluster, const double *weights, uint64_t round,
                        const double *theta, double *next) {
    const Learning *learning = &cluster->machines[0].fleet->recipe->learning;
    size_t n = cluster->count;
    for (size_t i = 0; i < n; i++) {
        const RowBlock *rows = &cluster->lives[cluster->machines[i].life].rows;
        const double *own = theta + i * SIM_WIDTH;
        for (size_t k = 0; k < SIM_WIDTH; k++) {
            double sum = 0;
            for (size_t j = 0; j < n; j++) {
                sum += weights[i * n + j] * theta[j * SIM_WIDTH + k];
            }
            for (size_t row = round * learning->batch; row < (round + 1) * learning->batch; row++) {
                double h[SIM_WIDTH] = {1, rows->inputs[2 * row], rows->inputs[2 * row + 1]};
                double error = rows->targets[row] - own[0] - own[1] * h[1] - own[2] * h[2];
                sum += learning->step * h[k] * error;
            }
            next[i * SIM_WIDTH + k] = sum;
        }
    }
}

void oracle_check_recursion(Cluster *cluster, uint64_t rounds) {
    AgentReport first = agent_report(cluster->machines[0].agent, NULL);
    size_t size = cluster->count * SIM_WIDTH;
    double *theta = mem_alloc(2 * size, sizeof *theta);
    for (uint64_t round = 0; round < rounds; round++) {
        const Topology *topology = round < first.topology_round
                                       ? cluster->machines[0].fleet->topology
                                       : agent_topology(cluster->machines[0].agent);
        plain_round(cluster, topology->weights, round, theta, theta + size);
        memcpy(theta, theta + size, size * sizeof *theta);
    }
    for (size_t i = 0; i < cluster->count; i++) {
        AgentReport own = agent_report(cluster->machines[i].agent, NULL);
        double gap = largest_gap(theta + i * SIM_WIDTH, machine_estimate(cluster, i)->coefficients);
        if (own.round != rounds || own.topology_round != first.topology_round || gap > 1e-12) {
            cluster_fail(cluster, "%s is at round %" PRIu64 " of %" PRIu64 ", %g off the recursion",
                         own.id, own.round, rounds, gap);
        }
        report_free(&own);
    }
    report_free(&first);
    free(theta);
}
