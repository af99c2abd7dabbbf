/* The read-back audit on gossip: what can a1 learn of a0's rows from the frames that it gets? In a
 * fleet of two it sees a0's whole pull on the fit. tests/interop/test_read_back.py audits routes.
 */
#include "daemon/learner/admm/admm.h"
#include "tests/sim/cluster.h"
#include "tests/support/harness.h"

#include <lapacke.h>
#include <string.h>

TestSuite(read_back, .timeout = 300);

/* The design is the intercept, the inputs, and three levels, of which the last is rare. */
enum { INPUTS = 3, WIDTH = 7, RARE = 6, BATCH = 2 * WIDTH };
enum { MAX_ANSWERS = 2000, TRIALS = 50, MAX_ROWS = 3 * BATCH };
static const double NEAR = 0.05; /* deviations, in every input */
static const double RELAXATION = 0.9;

/* What a1 has gathered. Each answer is an equation in the inputs and the target of the rare row. */
static struct {
    Cluster *cluster;
    uint64_t frames_hash;
    InputMoments *moments; /* the last that a0 sent of its rows */
    uint32_t scale_tag;
    double told[WIDTH];
    size_t answer_count;
    double answers[MAX_ANSWERS][INPUTS + 1];
    double sides[MAX_ANSWERS];
} heard;

static const Admm *admm_of(size_t machine) {
    return machine_learner(heard.cluster, machine)->learning;
}

/* Undoes a0's step: from what it held and what it answers, its estimate and its gradient there.
 * The rare level's part of that is the error of the one row that has it. An answer weighs the more,
 * the smaller its move, since the noise shrinks with that. */
static void take_answer(const double *held, const double *answer) {
    const AdmmLocal *local = admm_of(1)->local;
    double theta[WIDTH];
    double gradient[WIDTH];
    double move = 1e-9;
    for (size_t i = 0; i < WIDTH; i++) {
        double change = (answer[i] - heard.told[i]) / RELAXATION;
        theta[i] = (heard.told[i] + change + held[i]) / 2;
        gradient[i] = admm_of(1)->edges[0]->vectors.strength * (held[i] - theta[i]);
        move = hypot(move, change);
    }
    equations_apply(&local->shape, OVER_L_TRANSPOSED, local->metric_factor, theta);
    equations_apply(&local->shape, TIMES_L, local->metric_factor, gradient);
    double error = gradient[RARE] - local->scale.lambda / 2 * theta[RARE];
    double weight = 1 / hypot(move, 1e-3);
    for (size_t i = 0; i <= INPUTS; i++) {
        heard.answers[heard.answer_count][i] = weight * (i < INPUTS ? theta[1 + i] : -1);
    }
    heard.sides[heard.answer_count++] = weight * (error - theta[0] - theta[RARE]);
}

/* a1 is even told which of its own vectors each answer is to. */
static void overhear(Buffer *frame) {
    heard.frames_hash = heard.frames_hash * 31 + wire_hash(buffer_slice(frame));
    Terms terms;
    WireReader reader = {.rest = cluster_first_body(frame, &terms)};
    AdmmBody body = {0};
    admm_body_decode(machine_learner(heard.cluster, 1), &reader, &body);
    if (wire_finished(&reader) && body.moments[MOMENTS_OWN]) {
        admm_set_moments(&heard.moments, body.moments[MOMENTS_OWN]);
    }
    if (wire_finished(&reader) && body.vector) {
        const Edge *edge = admm_of(0)->edges[0];
        bool is_paired = edge->vectors.held && !edge->is_fresh && !admm_of(0)->is_working;
        bool is_comparable = body.scale_tag == heard.scale_tag && !admm_of(1)->is_restating &&
                             body.scale_tag == admm_of(1)->scale_tag &&
                             memcmp(heard.told, body.vector, sizeof heard.told) != 0;
        if (is_paired && is_comparable && heard.answer_count < MAX_ANSWERS) {
            take_answer(edge->vectors.held, body.vector);
        }
        heard.scale_tag = body.scale_tag;
        memcpy(heard.told, body.vector, sizeof heard.told);
    }
    admm_body_free(&body);
}

static void stop_listening(void) {
    cluster_free(heard.cluster);
    moments_release(heard.moments);
    memset(&heard, 0, sizeof heard);
}

static void start_listening(uint64_t seed, const char *learning) {
    heard.cluster = cluster_new(
        seed, 2,
        test_format("{'model': {'inputs': [{'name': 'a'}, {'name': 'b'}, {'name': 'c'},"
                    " {'name': 'kind', 'levels': ['0', '1', '2']}], 'targets': [{'name': 'y'}],"
                    " 'features': {'kind': 'linear'}},"
                    " 'learning': {'method': 'admm', 'guard': false %s}}",
                    learning));
    machine_start(heard.cluster, 0);
    machine_start(heard.cluster, 1);
    heard.cluster->faults.tamper = overhear;
    cluster_run(heard.cluster, 50);
}

/* The first row has the rare level if `has_rare`. Then a1 waits for long, to hear all it can. */
static void send_rows(size_t machine, Random *random, size_t count, bool has_rare,
                      double inputs[][INPUTS]) {
    Logged logged = {block_new(INPUTS + 1, 1), .time_s = machine_now(heard.cluster, 0).wall_s};
    block_extend(&logged.rows, count);
    for (size_t row = 0; row < count; row++) {
        double *values = logged.rows.inputs + row * (INPUTS + 1);
        double sum = random_normal(random);
        for (size_t i = 0; i < INPUTS; i++) {
            sum += (machine ? -1 : 1) * (inputs[row][i] = values[i] = random_normal(random));
        }
        values[INPUTS] = has_rare && row == 0 ? 2 : (double)random_below(random, 2);
        logged.rows.targets[row] = sum;
    }
    machine_commit(heard.cluster, machine, logged);
    for (size_t i = 0; i < 25; i++) {
        cluster_await(heard.cluster);
        cluster_run(heard.cluster, 200);
    }
    cr_assert_str_empty(heard.cluster->failure, "%s", heard.cluster->failure);
}

static double miss(const double *guess, const double *inputs) {
    double largest = 0;
    for (size_t i = 0; i < INPUTS; i++) {
        largest = fmax(largest, isfinite(guess[i]) ? fabs(guess[i] - inputs[i]) : INFINITY);
    }
    return largest;
}

static double miss_by_answers(const double *inputs) {
    cr_assert_gt(heard.answer_count, INPUTS + 1);
    LAPACKE_dgels(LAPACK_ROW_MAJOR, 'N', (int)heard.answer_count, INPUTS + 1, 1, *heard.answers,
                  INPUTS + 1, heard.sides, 1);
    return miss(heard.sides, inputs);
}

/* A level's covariance with an input is its share times its rows' mean offset. */
static double miss_by_moments(const double *inputs) {
    double guess[INPUTS];
    for (size_t i = 0; i < INPUTS; i++) {
        guess[i] = heard.moments->means[i] +
                   heard.moments->weight * heard.moments->covariances[triangle_size(RARE - 1) + i];
    }
    return miss(guess, inputs);
}

typedef struct {
    size_t by_answers;
    size_t by_moments;
} Found;

/* The rare row comes in a0's first batch, or in its second. */
static Found audit_rare_rows(const char *learning, bool is_first) {
    Found found = {0};
    double misses[3] = {0};
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        Random random = random_new(trial, 3);
        double inputs[MAX_ROWS][INPUTS];
        start_listening(trial, learning);
        send_rows(1, &random, BATCH, false, inputs);
        if (!is_first) {
            send_rows(0, &random, BATCH, false, inputs);
        }
        heard.answer_count = 0;
        heard.scale_tag = 0;
        send_rows(0, &random, BATCH, true, inputs);
        double each[] = {miss_by_answers(*inputs), miss_by_moments(*inputs),
                         miss((double[INPUTS]){0}, *inputs)};
        found.by_answers += each[0] < NEAR;
        found.by_moments += each[1] < NEAR;
        for (size_t k = 0; k < COUNT_OF(each); k++) {
            misses[k] += log(each[k]) / TRIALS;
        }
        stop_listening();
    }
    cr_log_info("found %zu and %zu of %d; typical misses %.2g and %.2g, and %.2g for a guess",
                found.by_answers, found.by_moments, TRIALS, exp(misses[0]), exp(misses[1]),
                exp(misses[2]));
    return found;
}

Test(read_back, a_rare_row_is_found_when_every_row_is_shared) {
    for (int is_first = 0; is_first < 2; is_first++) {
        Found found = audit_rare_rows(", 'min_new_rows': 1", is_first);
        cr_expect_gt(found.by_answers, TRIALS * 3 / 4);
        cr_expect_eq(found.by_moments, TRIALS);
    }
}

Test(read_back, and_not_under_the_defaults) {
    for (int is_first = 0; is_first < 2; is_first++) {
        Found found = audit_rare_rows("", is_first);
        cr_expect_eq(found.by_answers, 0);
        cr_expect_eq(found.by_moments, 0);
    }
}

/* Rows come one by one, and each change of the means is taken for one of them. */
static size_t audit_stream(const char *learning) {
    Random random = random_new(1, 4);
    double inputs[MAX_ROWS][INPUTS];
    double sums[INPUTS] = {0};
    double weight = 0;
    size_t found = 0;
    start_listening(1, learning);
    for (size_t row = 0; row < MAX_ROWS; row++) {
        send_rows(0, &random, 1, false, &inputs[row]);
        if (heard.moments && heard.moments->weight > weight) {
            double guess[INPUTS];
            for (size_t i = 0; i < INPUTS; i++) {
                double sum = heard.moments->weight * heard.moments->means[i];
                guess[i] = (sum - sums[i]) / (heard.moments->weight - weight);
                sums[i] = sum;
            }
            for (size_t k = (size_t)weight; k <= row; k++) {
                found += miss(guess, inputs[k]) < NEAR;
            }
            weight = heard.moments->weight;
        }
    }
    cr_expect_eq(weight, MAX_ROWS);
    stop_listening();
    return found;
}

Test(read_back, a_stream_is_read_row_by_row_only_when_every_row_is_shared) {
    cr_expect_eq(audit_stream(", 'min_new_rows': 1"), MAX_ROWS);
    cr_expect_eq(audit_stream(""), 0);
}

static uint64_t hash_of_frames(size_t shared, uint64_t home_seed, size_t home) {
    Random random = random_new(1, 5);
    Random home_random = random_new(home_seed, 6);
    double inputs[MAX_ROWS][INPUTS];
    start_listening(1, "");
    send_rows(0, &random, shared, false, inputs);
    send_rows(0, &home_random, home, true, inputs);
    send_rows(1, &random, BATCH, false, inputs);
    uint64_t hash = heard.frames_hash;
    stop_listening();
    return hash;
}

Test(read_back, frames_are_the_same_to_the_bit_whatever_the_rows_that_stay_home) {
    for (size_t shared = 0; shared <= BATCH; shared += BATCH) {
        cr_expect_eq(hash_of_frames(shared, 1, BATCH - 1), hash_of_frames(shared, 2, BATCH - 1));
        cr_expect_neq(hash_of_frames(shared, 1, BATCH), hash_of_frames(shared, 2, BATCH));
    }
}
