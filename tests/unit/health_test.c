/* Guards of made-up turbines, with ballots handed round by hand. */
#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/features/spec_json.h"
#include "proto/health/guard.h"
#include "tests/support/harness.h"

#include <stdlib.h>
#include <string.h>

enum { SITES = 5, ROWS = 3000, ONSET = 1500, HOUR_S = 3600 };

static const double FALSE_ALARMS = 0.01;
static ModelSpec spec;

static void set_up(void) {
    Error error;
    JsonNode node = json_root(test_json("{'inputs': [{'name': 'wind', 'center': 8, 'scale': 4},"
                                        "{'name': 'temp', 'center': 10, 'scale': 8}],"
                                        "'targets': [{'name': 'power', 'center': 1300,"
                                        "'scale': 1300}], 'features': {'kind': 'linear'}}"),
                              "model", &error);
    spec_read(node, &spec);
    cr_assert(json_ok(node), "%s", error.message);
}

static void tear_down(void) {
    spec_free(&spec);
}

TestSuite(health, .init = set_up, .fini = tear_down);

/* Hourly weather that comes in runs, and the power curve of a wind turbine. */
static RowBlock turbine_rows(uint64_t seed, size_t count) {
    Random random = random_new(seed, 0);
    RowBlock rows = block_new(2, 1);
    double weather[3] = {1, 1, 0};
    block_extend(&rows, count);
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < COUNT_OF(weather); k++) {
            weather[k] = 0.96 * weather[k] + 0.28 * random_normal(&random);
        }
        double wind = rows.inputs[2 * i] = 6.4 * hypot(weather[0], weather[1]);
        rows.inputs[2 * i + 1] = 10 + 8 * weather[2];
        rows.targets[i] = 3600 / (1 + exp(9 - wind)) + 40 * random_normal(&random);
        block_set_note(&rows, i, (RowNote){.time_s = (double)i * HOUR_S});
    }
    return rows;
}

static void scale_power(RowBlock *rows, size_t first, size_t end, double gain) {
    for (size_t i = first; i < end; i++) {
        rows->targets[i] *= gain;
    }
}

typedef struct {
    Guard *guard;
    RowBlock rows;
    size_t fed;
    RowBlock admitted;
} Site;

static Site site_new(uint64_t seed, size_t count) {
    return (Site){guard_new(&spec, FALSE_ALARMS), turbine_rows(seed, count), 0, block_new(2, 1)};
}

static void site_free(Site *site) {
    guard_free(site->guard);
    block_free(&site->rows);
    block_free(&site->admitted);
}

static void feed(Site *site, size_t until) {
    RowBlock rows = block_view(&site->rows, site->fed, until - site->fed);
    guard_screen(site->guard, &rows, NULL, 0, &site->admitted);
    site->fed = until;
}

static const GuardView *view_of(const Site *site) {
    return test_own(guard_view(site->guard), (void (*)(void *))guard_view_release);
}

static Health health_of(const Site *site) {
    const Finding *finding = guard_view_finding(view_of(site), "");
    return finding ? finding->health : HEALTH_OK;
}

static void exchange(Site *sites) {
    for (size_t i = 0; i < SITES; i++) {
        ChangeBallot others[SITES - 1];
        for (size_t k = 1; k < SITES; k++) {
            others[k - 1] = view_of(&sites[(i + k) % SITES])->ballot;
        }
        guard_hear(sites[i].guard, others, SITES - 1);
        guard_consult(sites[i].guard, &sites[i].admitted);
    }
}

static void fleet_new(Site *sites) {
    for (size_t i = 0; i < SITES; i++) {
        sites[i] = site_new(i, ROWS);
    }
    exchange(sites);
}

static void feed_fleet(Site *sites, size_t step) {
    for (size_t until = step; until <= ROWS; until += step) {
        for (size_t i = 0; i < SITES; i++) {
            feed(&sites[i], until);
        }
        exchange(sites);
    }
    exchange(sites);
}

static void fleet_free_sites(Site *sites) {
    for (size_t i = 0; i < SITES; i++) {
        site_free(&sites[i]);
    }
}

static double rows_in_alarm(const GuardView *view, size_t count) {
    double rows = 0;
    for (size_t i = 0; i < view->incident_count; i++) {
        const Incident *incident = &view->incidents[i];
        rows += (fmin(incident->end_s, (double)count * HOUR_S) - incident->start_s) / HOUR_S;
    }
    return rows;
}

Test(health, clean_rows_are_in_alarm_less_often_than_the_setting_says) {
    enum { COUNT = 10000, SEEDS = 10 };
    double in_alarm = 0;
    size_t admitted = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        Site site = site_new(seed, COUNT);
        guard_hear(site.guard, &(ChangeBallot){.sensors = 1}, 1);
        feed(&site, COUNT);
        in_alarm += rows_in_alarm(view_of(&site), COUNT);
        admitted += site.admitted.count;
        site_free(&site);
    }
    cr_assert_lt(in_alarm, FALSE_ALARMS * COUNT * SEEDS);
    cr_assert_gt(admitted, 0.999 * COUNT * SEEDS);
}

Test(health, an_alarm_names_the_column_the_direction_the_size_and_the_start) {
    Site site = site_new(1, ROWS);
    for (size_t i = ONSET; i < ROWS; i++) {
        site.rows.targets[i] -= 300;
    }
    feed(&site, ROWS);
    const GuardView *view = view_of(&site);
    cr_assert_eq(view->incident_count, 1);
    const cJSON *json = test_own_json(incident_to_json(view->incidents, &spec, "a0"));
    cr_assert_str_eq(json_get_text(json, "column"), "power");
    cr_assert_str_eq(json_get_text(json, "direction"), "low");
    cr_assert_float_eq(json_get_number(json, "size"), 300, 40);
    cr_assert_float_eq(json_get_number(json, "start") / HOUR_S, ONSET, 3);
    cr_assert(isnan(json_get_number(json, "end")));
    /* Nobody contradicts a lone sensor. */
    cr_assert_eq(health_of(&site), HEALTH_SHIFTED);
    cr_assert_eq(site.admitted.count, ROWS);
    site_free(&site);
}

Test(health, spikes_are_blamed_on_their_own_column_and_give_no_reading_away) {
    Site site = site_new(1, ROWS);
    site.rows.inputs[2 * (size_t)ONSET] = site.rows.inputs[2 * ((size_t)ONSET + 50)] = 4321.98;
    feed(&site, ONSET + 60);
    const GuardView *view = view_of(&site);
    cr_assert_eq(view->incident_count, 1);
    const cJSON *json = test_own_json(incident_to_json(view->incidents, &spec, "a0"));
    cr_assert_str_eq(json_get_text(json, "column"), "wind");
    cr_assert_eq(json_get_number(json, "size"), 4000);
    cr_assert_not_null(strstr(json_get_text(json, "reason"), "the last about 4000 above"));
    site_free(&site);
}

Test(health, a_lone_sensor_in_alarm_still_has_its_wild_rows_withheld) {
    Site site = site_new(1, ROWS);
    scale_power(&site.rows, ONSET, ROWS, 3);
    site.rows.targets[ONSET + 10] = site.rows.targets[ONSET + 500] = 6553500;
    feed(&site, ROWS);
    cr_assert_gt(site.admitted.count, ROWS - 30);
    for (size_t i = 0; i < site.admitted.count; i++) {
        cr_assert_lt(site.admitted.targets[i], 20000);
    }
    site_free(&site);
}

Test(health, an_impossible_reading_is_withheld_wherever_it_comes) {
    static const size_t PLACES[] = {0, 3, 20, 70, 150, 400};
    for (size_t k = 0; k < 2 * COUNT_OF(PLACES); k++) {
        Site site = site_new(k, 500);
        *(k % 2 ? &site.rows.inputs[2 * PLACES[k / 2] + 1] : &site.rows.targets[PLACES[k / 2]]) =
            655350;
        feed(&site, 500);
        const RowBlock *withheld = &view_of(&site)->latest.rows;
        cr_assert_eq(withheld->count, 1, "case %zu", k);
        cr_assert_eq(k % 2 ? withheld->inputs[1] : withheld->targets[0], 655350);
        site_free(&site);
    }
}

Test(health, a_fault_is_not_excused_by_a_small_change_of_all) {
    Site sites[SITES];
    fleet_new(sites);
    scale_power(&sites[0].rows, ONSET, ROWS, 10);
    for (size_t i = 0; i < SITES; i++) {
        for (size_t row = ONSET + 20; row < ROWS; row++) {
            sites[i].rows.targets[row] += 250;
        }
    }
    feed_fleet(sites, 100);
    cr_assert_eq(health_of(&sites[0]), HEALTH_QUARANTINED);
    cr_assert_leq(sites[0].admitted.count, ONSET + 3);
    for (size_t i = 1; i < SITES; i++) {
        cr_assert_eq(health_of(&sites[i]), HEALTH_OK);
        cr_assert_eq(view_of(&sites[i])->incidents->outcome, ENDING_SHARED);
        cr_assert_eq(sites[i].admitted.count, ROWS);
    }
    fleet_free_sites(sites);
}

Test(health, changes_at_other_times_or_of_a_minority_are_not_shared) {
    static const size_t ONSETS[SITES] = {700, 700, 1500, 1500, 2400};
    Site sites[SITES];
    fleet_new(sites);
    for (size_t i = 0; i < SITES; i++) {
        scale_power(&sites[i].rows, ONSETS[i], ROWS, 1.5);
    }
    feed_fleet(sites, 500);
    for (size_t i = 0; i < SITES; i++) {
        cr_assert_eq(health_of(&sites[i]), HEALTH_QUARANTINED, "site %zu", i);
    }
    fleet_free_sites(sites);
}

/* All change, and later one breaks. */
Test(health, verdicts_do_not_depend_on_when_ballots_come) {
    static const size_t STEPS[] = {50, 300, ROWS};
    Site sites[COUNT_OF(STEPS)][SITES];
    for (size_t k = 0; k < COUNT_OF(STEPS); k++) {
        fleet_new(sites[k]);
        for (size_t i = 0; i < SITES; i++) {
            scale_power(&sites[k][i].rows, ONSET, ROWS, 1.5);
        }
        scale_power(&sites[k][2].rows, ONSET + 900, ROWS, 2);
        feed_fleet(sites[k], STEPS[k]);
        for (size_t i = 0; i < SITES; i++) {
            const RowBlock *admitted = &sites[k][i].admitted;
            cr_assert_eq(health_of(&sites[k][i]), i == 2 ? HEALTH_QUARANTINED : HEALTH_OK);
            cr_assert_eq(admitted->count, sites[0][i].admitted.count, "%zu, site %zu", STEPS[k], i);
            cr_assert_arr_eq(admitted->targets, sites[0][i].admitted.targets,
                             admitted->count * sizeof(double));
        }
    }
    for (size_t k = 0; k < COUNT_OF(STEPS); k++) {
        fleet_free_sites(sites[k]);
    }
}

Test(health, without_times_the_votes_for_one_change_do_not_excuse_the_next) {
    Site sites[SITES];
    fleet_new(sites);
    for (size_t i = 0; i < SITES; i++) {
        for (size_t row = 0; row < ROWS; row++) {
            sites[i].rows.targets[row] += 500 * ((row >= ONSET) + (i == 0 && row >= ROWS - 500));
            block_set_note(&sites[i].rows, row, ROW_NOTE_NONE);
        }
    }
    feed_fleet(sites, 500);
    for (size_t i = 0; i < SITES; i++) {
        cr_assert_eq(health_of(&sites[i]), i == 0 ? HEALTH_QUARANTINED : HEALTH_OK);
    }
    fleet_free_sites(sites);
}

Test(health, a_stored_guard_goes_on_as_if_it_had_not_stopped) {
    Site sites[2] = {site_new(1, ROWS), site_new(1, ROWS)};
    Buffer bytes[2] = {0};
    for (size_t k = 0; k < 2; k++) {
        scale_power(&sites[k].rows, 700, 1000, 2);
        scale_power(&sites[k].rows, ONSET, ROWS - 500, 0.5);
        for (size_t until = 230; until < ROWS; until += 230) {
            guard_hear(sites[k].guard, &(ChangeBallot){.sensors = 1}, 1);
            feed(&sites[k], until);
            buffer_truncate(&bytes[k], 0);
            guard_encode(sites[k].guard, &bytes[k]);
            if (k == 1) {
                WireReader reader = {.rest = buffer_slice(&bytes[k])};
                guard_free(sites[k].guard);
                sites[k].guard = guard_new(&spec, FALSE_ALARMS);
                guard_decode(sites[k].guard, &reader);
                cr_assert(wire_finished(&reader));
            }
        }
    }
    cr_assert_eq(view_of(&sites[1])->incidents_ended, 2);
    cr_assert(slice_equal(buffer_slice(&bytes[0]), buffer_slice(&bytes[1])));
    for (size_t k = 0; k < 2; k++) {
        buffer_free(&bytes[k]);
        site_free(&sites[k]);
    }
}

Test(health, a_release_admits_the_same_rows_whether_or_not_it_was_foreseen) {
    Release release = {.kind = RELEASE_ALL};
    for (int is_foreseen = 0; is_foreseen < 2; is_foreseen++) {
        Site site = site_new(1, ROWS);
        guard_hear(site.guard, &(ChangeBallot){.sensors = 1}, 1);
        guard_turn_to(site.guard, 0, &release, (size_t)is_foreseen);
        scale_power(&site.rows, 1000, ROWS, 2);
        scale_power(&site.rows, 2500, ROWS, 2);
        feed(&site, 1500);
        cr_assert_eq(health_of(&site), HEALTH_QUARANTINED);
        guard_release(site.guard, release, &site.admitted);
        guard_turn_to(site.guard, 0, NULL, 0);
        feed(&site, 2500);
        cr_assert_eq(health_of(&site), HEALTH_OK);
        cr_assert_eq(site.admitted.count, 2500);
        feed(&site, ROWS);
        cr_assert_eq(health_of(&site), HEALTH_QUARANTINED);
        cr_assert_lt(site.admitted.count, 2520);
        site_free(&site);
    }
}

Test(health, rows_stay_barred_when_their_fault_is_too_old_to_be_listed) {
    Site site = site_new(1, 300);
    FaultList faults = {0};
    faults_add(&faults, &(Fault){.from = 0, .to = 1});
    guard_hear_faults(site.guard, &faults);
    feed(&site, 300);
    for (size_t i = 1; i <= FAULTS_MAX; i++) {
        faults_add(&faults, &(Fault){.from = 2 * (double)i, .to = 2 * (double)i + 1});
    }
    cr_assert_not(faults_cover(&faults, "", 0, 0));
    guard_hear_faults(site.guard, &faults);
    guard_consult(site.guard, &site.admitted);
    cr_assert_eq(site.admitted.count, 0);
    faults_free(&faults);
    guard_hear_faults(site.guard, &faults);
    guard_consult(site.guard, &site.admitted);
    cr_assert_gt(site.admitted.count, 290);
    site_free(&site);
}
