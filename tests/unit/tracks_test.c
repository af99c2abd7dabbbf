#include "proto/model/recent/tracks.h"
#include "tests/unit/exact_rig.h"

enum { HISTORY = 3000, STEP_S = 60 };

static const double NOISE = 0.1;

static Rig *rig;
static Accumulator *sums;
static Tracks *tracks;
static Model *model;
static double clock_s;

static void refit(void) {
    Estimate *estimate = rig_estimate_of(rig, sums);
    model_release(model);
    model = model_new_tracked(rig->map, estimate, NULL, tracks);
    estimate_release(estimate);
}

typedef struct {
    double gain; /* less 1 */
    double offset;
    double slope;
    double noise; /* on top of the usual */
    const char *series;
} Change;

static RowBlock next_rows(size_t count, Change change) {
    RowBlock rows = rig_rows(rig, count, hypot(NOISE, change.noise));
    for (size_t i = 0; i < count; i++) {
        const double *x = rows.inputs + i * rows.input_count;
        rows.targets[i] += change.gain * rig_truth(rig, x) + change.offset + change.slope * x[1];
        block_set_note(&rows, i, (RowNote){.time_s = clock_s += STEP_S});
        block_set_series(&rows, i, slice_of(change.series ? change.series : ""));
    }
    return rows;
}

/* Frees the rows. The fleet learns them only if they are shared. */
static void take(RowBlock rows, bool is_shared) {
    tracks_learn(model, &rows, 0, 0);
    if (is_shared) {
        accumulator_add(sums, &rows, 0, NULL, NULL);
        refit();
    }
    block_free(&rows);
}

static void set_up(void) {
    rig = rig_new(2, 48, 1, true);
    rig->learning.penalty = (Penalty){.kind = PENALTY_RIDGE};
    sums = accumulator_new(rig->map, &rig->learning);
    tracks = tracks_new(rig->map);
    refit();
    take(next_rows(HISTORY, (Change){0}), true);
    take(next_rows(500, (Change){0}), true);
}

static void tear_down(void) {
    model_release(model);
    tracks_release(tracks);
    accumulator_free(sums);
    rig_free(rig);
}

TestSuite(tracks, .init = set_up, .fini = tear_down);

typedef struct {
    double rmse;
    double coverage;
} Result;

static Result judge(const RowBlock *rows, ModelQuery query) {
    Predictions said;
    Error error;
    query.level = 0.95;
    cr_assert(model_answer(model, rows, &query, &said, &error));
    Result result = {0};
    for (size_t i = 0; i < rows->count; i++) {
        double y = rows->targets[i];
        result.rmse += pow(y - said.values[i], 2) / (double)rows->count;
        result.coverage += (said.lower[i] <= y && y <= said.upper[i]) / (double)rows->count;
    }
    predictions_free(&said);
    result.rmse = sqrt(result.rmse);
    return result;
}

/* On the rows that come next, which then count as never having come. */
static Result ask(size_t count, Change change) {
    double before_s = clock_s;
    RowBlock rows = next_rows(count, change);
    Result result = judge(&rows, (ModelQuery){0});
    block_free(&rows);
    clock_s = before_s;
    return result;
}

Test(tracks, errors_that_say_nothing_leave_the_fleets_prediction_as_it_is) {
    RowBlock rows = next_rows(300, (Change){0});
    cr_assert_eq(judge(&rows, (ModelQuery){0}).rmse,
                 judge(&rows, (ModelQuery){.skips_personal = true}).rmse);
    block_free(&rows);
}

static void check_jump(Change change, size_t rows, bool is_shared) {
    double before = ask(500, (Change){0}).rmse;
    cr_assert_gt(ask(500, change).rmse, 5 * before);
    take(next_rows(rows, change), is_shared);
    Result after = ask(500, change);
    cr_assert_lt(after.rmse, 2 * before, "%g, from %g", after.rmse, before);
    cr_assert_gt(after.coverage, 0.92);
}

Test(tracks, a_jump_in_level_is_followed_within_200_rows) {
    check_jump((Change){.offset = 1}, 200, true);
}

Test(tracks, so_is_one_in_a_slope) {
    check_jump((Change){.slope = 1}, 200, true);
}

Test(tracks, and_one_in_gain_that_the_fleet_does_not_learn) {
    check_jump((Change){.gain = -0.6}, 200, false);
}

Test(tracks, what_the_fleet_has_since_learned_is_not_corrected_twice) {
    check_jump((Change){.offset = 1}, 3000, true);
}

Test(tracks, nor_is_a_slope) {
    check_jump((Change){.slope = 1}, 3000, true);
}

Test(tracks, nor_is_a_gain_of_which_the_fleet_takes_half_at_once) {
    Change change = {.gain = 1};
    take(next_rows(500, change), false);
    double before = ask(500, change).rmse;
    double now_s = clock_s;
    RowBlock released = next_rows(HISTORY, change);
    accumulator_add(sums, &released, 0, NULL, NULL);
    block_free(&released);
    refit();
    clock_s = now_s;
    double after = ask(500, change).rmse;
    cr_assert_lt(after, 1.3 * before, "%g, from %g", after, before);
}

Test(tracks, nothing_is_left_once_the_fleet_has_taken_all_of_a_large_jump) {
    Change change = {.offset = 5};
    RowBlock rows = next_rows(2000, change);
    accumulator_free(sums);
    sums = accumulator_new(rig->map, &rig->learning);
    take(rows, true);
    cr_assert_lt(ask(500, change).rmse, 1.3 * NOISE);
}

Test(tracks, one_glitch_does_next_to_nothing) {
    take(next_rows(300, (Change){.offset = 1}), false);
    double before = ask(200, (Change){.offset = 1}).rmse;
    RowBlock wild = next_rows(2, (Change){.offset = 1});
    wild.inputs[0] = 1e6;
    wild.targets[1] = -1e9;
    take(wild, false);
    take(next_rows(8, (Change){.offset = 1}), false);
    cr_assert_lt(ask(200, (Change){.offset = 1}).rmse, 1.3 * before);
}

Test(tracks, a_rows_time_and_series_decide_whether_they_apply) {
    take(next_rows(300, (Change){.offset = 1}), false);
    double now_s = clock_s;
    const double times_s[] = {now_s + TRACK_END_AGE * STEP_S, now_s - 1000 * STEP_S, now_s};
    for (size_t i = 0; i < COUNT_OF(times_s); i++) {
        clock_s = times_s[i];
        RowBlock rows = next_rows(100, (Change){.series = clock_s == now_s ? "other" : NULL});
        cr_assert_eq(judge(&rows, (ModelQuery){0}).rmse,
                     judge(&rows, (ModelQuery){.skips_personal = true}).rmse);
        block_free(&rows);
    }
}

Test(tracks, intervals_keep_their_level_while_the_noise_comes_and_goes) {
    RowBlock all = block_new(2, 1);
    for (size_t spell = 0; spell < 8; spell++) {
        RowBlock rows = next_rows(1000, (Change){.noise = (double)(spell % 2) * 4 * NOISE});
        block_append(&all, &rows);
        block_free(&rows);
    }
    cr_assert_lt(judge(&all, (ModelQuery){.skips_personal = true}).coverage, 0.8);
    double coverage = judge(&all, (ModelQuery){.follows = true}).coverage;
    cr_assert(coverage > 0.93 && coverage < 0.97, "%g", coverage);
    block_free(&all);
}

Test(tracks, following_a_request_leaves_the_agents_own_as_they_were) {
    RowBlock rows = next_rows(400, (Change){.offset = 1});
    double before = judge(&rows, (ModelQuery){0}).rmse;
    cr_assert_lt(judge(&rows, (ModelQuery){.follows = true}).rmse, before / 3);
    cr_assert_eq(judge(&rows, (ModelQuery){0}).rmse, before);
    block_free(&rows);
}

Test(tracks, they_come_back_from_their_bytes_and_damage_is_refused) {
    take(next_rows(300, (Change){.offset = 1}), false);
    RowBlock rows = next_rows(50, (Change){.offset = 1});
    double before = judge(&rows, (ModelQuery){0}).rmse;
    Buffer bytes = {0};
    tracks_encode(tracks, &bytes);
    for (size_t cut = 2; cut-- > 0;) {
        tracks_release(tracks);
        tracks = tracks_new(rig->map);
        WireReader reader = {.rest = {bytes.data, bytes.size - cut}};
        tracks_decode(tracks, &reader);
        cr_assert_eq(wire_finished(&reader), cut == 0);
    }
    refit();
    cr_assert_eq(judge(&rows, (ModelQuery){0}).rmse, before);
    buffer_free(&bytes);
    block_free(&rows);
}

Test(tracks, a_new_version_with_other_scales_inherits_them) {
    take(next_rows(300, (Change){.offset = 1}), false);
    ModelSpec spec = spec_copy(&rig->spec);
    spec.targets[0].center = 5;
    spec.targets[0].scale = 3;
    Error error;
    FeatureMap *map = features_new(&spec, &error);
    Tracks *heirs = tracks_new(map);
    tracks_inherit(heirs, tracks);
    Estimate *estimate = estimate_copy(model->estimate);
    for (size_t i = 0; i < estimate->width; i++) {
        estimate->coefficients[i] = (estimate->coefficients[i] - (i == 0 ? 5 : 0)) / 3;
    }
    model_release(model);
    model = model_new_tracked(map, estimate, NULL, heirs);
    cr_assert_lt(ask(200, (Change){.offset = 1}).rmse, 2 * NOISE);
    estimate_release(estimate);
    tracks_release(heirs);
    features_release(map);
    spec_free(&spec);
}
