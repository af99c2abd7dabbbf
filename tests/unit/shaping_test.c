#include "proto/base/random.h"
#include "proto/base/sort.h"
#include "proto/shape/shaping.h"
#include "tests/support/text_input.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

TestSuite(shaping, .timeout = 120);

enum { SITES = 4 };

static const char BARE[] =
    "{\"model\": {\"targets\": [{\"name\": \"y\"}]}, \"learning\": {\"method\": \"exact\","
    " \"shape\": {\"count\": 64}}}";

typedef struct {
    Buffer texts[SITES];
    Buffer heard;     /* all the answers */
    Random *faults;   /* if set, answers are lost and damaged */
    bool is_reversed; /* the order in which they come */
    size_t rounds;
    cJSON *report;
} Sites;

/* y = sin(3 a) + b, and 1 more under a north wind, with noise of deviation 0.1. */
static void add_rows(Buffer *text, uint64_t seed, size_t count, bool has_b) {
    Random random = random_new(seed, 0);
    if (text->size == 0) {
        buffer_printf(text, "time,a,%swind,y\n", has_b ? "b," : "");
    }
    for (size_t i = 0; i < count; i++) {
        double a = 4 * random_uniform(&random) - 2;
        double b = has_b ? random_normal(&random) : 0;
        bool is_north = random_uniform(&random) < 0.4;
        buffer_printf(text, "%zu,%.5f,", 1700000000 + 60 * text->size, a);
        if (has_b) {
            buffer_printf(text, "%.5f,", b);
        }
        buffer_printf(text, "%s,%.5f\n", is_north ? "north" : "south",
                      sin(3 * a) + b + is_north + 0.1 * random_normal(&random));
    }
}

static void add_to_all(Sites *sites, uint64_t seed, size_t count) {
    for (size_t i = 0; i < SITES; i++) {
        add_rows(&sites->texts[i], SITES * seed + i, count, true);
    }
}

static void sites_free(Sites *sites) {
    for (size_t i = 0; i < SITES; i++) {
        buffer_free(&sites->texts[i]);
    }
    buffer_free(&sites->heard);
    cJSON_Delete(sites->report);
}

static Recipe *recipe_of(const char *text) {
    Error error;
    cJSON *json = json_parse(slice_of(text), &error);
    Recipe *recipe = json ? recipe_from_json(json, "default", &error) : NULL;
    cr_assert(recipe, "%s", error.message);
    cJSON_Delete(json);
    return recipe;
}

static void ask(Sites *sites, Shaping *shaping, Party *party, const char *id) {
    Error error;
    Buffer answer = {0};
    cr_assert(party_answer(party, shaping_question(shaping), &answer, &error), "%s", error.message);
    buffer_append(&sites->heard, answer.data, answer.size);
    size_t fault = sites->faults ? random_below(sites->faults, 16) : SIZE_MAX;
    if (fault == 0) {
        buffer_truncate(&answer, random_below(sites->faults, answer.size));
        cr_assert_not(shaping_take(shaping, id, buffer_slice(&answer), &error));
    } else if (fault > 1) {
        cr_assert(shaping_take(shaping, id, buffer_slice(&answer), &error), "%s", error.message);
        cr_assert(shaping_take(shaping, id, buffer_slice(&answer), &error));
    }
    buffer_free(&answer);
}

/* NULL if the present one is kept. */
static Recipe *shape(Sites *sites, const Recipe *present) {
    Input inputs[SITES];
    Party *parties[SITES];
    for (size_t i = 0; i < SITES; i++) {
        inputs[i] = text_input(&sites->texts[i]);
        parties[i] = party_new(&inputs[i]);
    }
    Shaping *shaping = shaping_new(present, SITES);
    sites->rounds = 0;
    do {
        cr_assert_lt(sites->rounds++, 20);
        for (size_t turn = 0; turn < SITES; turn++) {
            size_t i = sites->is_reversed ? SITES - 1 - turn : turn;
            const char id[] = {'a', (char)('0' + i), '\0'};
            if (shaping_asks(shaping, id)) {
                ask(sites, shaping, parties[i], id);
            }
        }
    } while (shaping_advance(shaping));
    Error error;
    const cJSON *json = shaping_recipe(shaping);
    Recipe *next = json ? recipe_from_json(json, "default", &error) : NULL;
    cr_assert_eq(!next, !json);
    cJSON_Delete(sites->report);
    sites->report = cJSON_Duplicate(shaping_report(shaping), true);
    cr_assert_str_eq(json_get_text(sites->report, "outcome"), next ? "renewed" : "kept");
    shaping_free(shaping);
    for (size_t i = 0; i < SITES; i++) {
        party_free(parties[i]);
    }
    return next;
}

static void renew(Sites *sites, Recipe **recipe) {
    Recipe *next = shape(sites, *recipe);
    cr_assert(next, "%s", json_get_text(sites->report, "reason"));
    recipe_free(*recipe);
    *recipe = next;
}

/* Returns the rows that are learned. */
static uint64_t read_under(const Recipe *recipe, Buffer *text, uint64_t *strange) {
    Error error;
    Input input = text_input(text);
    Pass *pass = pass_open(&input, &(Dialect){0}, &recipe->model, NULL, NULL, &error);
    *strange = 0;
    for (const Rows *rows; pass_next_rows(pass, &rows, &error);) {
        *strange += shaping_strange_rows(&recipe->model, rows);
    }
    uint64_t accepted = pass_counts(pass)->accepted;
    pass_close(pass);
    return accepted;
}

static const char *reason_for(const Sites *sites, const char *name) {
    const cJSON *column = json_get(sites->report, "columns")->child;
    while (strcmp(json_get_text(column, "name"), name) != 0) {
        column = column->next;
    }
    return json_get_text(column, "reason");
}

Test(shaping, a_few_dozen_rows_give_a_linear_model_that_every_site_can_learn) {
    Sites sites = {0};
    Recipe *recipe = recipe_of(BARE);
    cr_assert_null(shape(&sites, recipe));
    add_rows(&sites.texts[0], 1, 48, true);
    add_rows(&sites.texts[1], 2, 30, false);
    add_rows(&sites.texts[2], 3, 5, true);
    renew(&sites, &recipe);
    cr_assert_leq(sites.rounds, 4);
    cr_assert_eq(recipe->model.features.kind, FEATURES_LINEAR);
    cr_assert_eq(recipe->model.input_count, 3);
    cr_assert_str_eq(recipe->model.time.columns[0], "time");
    cr_assert_str_eq(reason_for(&sites, "time"), "the time of each row");
    cr_assert_eq(json_get_count(sites.report, "agents"), 2);
    uint64_t strange = 0;
    cr_assert_eq(read_under(recipe, &sites.texts[0], &strange), 48);
    cr_assert_eq(read_under(recipe, &sites.texts[1], &strange), 30);
    cr_assert_eq(read_under(recipe, &sites.texts[2], &strange), 5);
    recipe_free(recipe);
    sites_free(&sites);
}

Test(shaping, the_model_grows_with_the_rows_whatever_the_order_of_the_answers) {
    Sites sites = {0};
    Recipe *recipe = recipe_of(BARE);
    add_to_all(&sites, 1, 60);
    renew(&sites, &recipe);
    cr_assert_gt(recipe->model.held_out.rmse, 0.5);
    add_to_all(&sites, 2, 440);
    sites.is_reversed = true;
    Recipe *reversed = shape(&sites, recipe);
    sites.is_reversed = false;
    renew(&sites, &recipe);
    cr_assert(cJSON_Compare(recipe->document, reversed->document, true));
    cr_assert_leq(sites.rounds, 14);
    cr_assert_eq(recipe->model.features.kind, FEATURES_AUTO);
    cr_assert_lt(recipe->model.held_out.rmse, 0.2);
    cr_assert_float_eq(recipe->model.inputs[0].scale, 4 / sqrt(12), 0.06);

    /* A version that may have only a few features loses its trial. */
    json_set(json_get(json_get(recipe->document, "learning"), "shape"), "count",
             cJSON_CreateNumber(2));
    add_to_all(&sites, 3, 500);
    cr_assert_null(shape(&sites, recipe));
    cr_assert(strstr(json_get_text(sites.report, "reason"), "on 372 rows set aside"), "%s",
              json_get_text(sites.report, "reason"));
    recipe_free(reversed);
    recipe_free(recipe);
    sites_free(&sites);
}

Test(shaping, an_agent_can_fill_a_batch_of_the_model) {
    Sites sites = {0};
    Recipe *recipe = recipe_of(
        "{\"model\": {\"targets\": [{\"name\": \"y\"}]}, \"learning\": {\"method\": \"admm\"}}");
    add_to_all(&sites, 1, 160);
    renew(&sites, &recipe);
    Error error;
    FeatureMap *map = features_new(&recipe->model, &error);
    cr_assert_eq(recipe->model.features.kind, FEATURES_AUTO);
    cr_assert_leq(2 * features_width(map), 160);
    features_release(map);
    recipe_free(recipe);
    sites_free(&sites);
}

static bool was_heard(const Sites *sites, const char *text) {
    return memmem(sites->heard.data, sites->heard.size, text, strlen(text)) != NULL;
}

/* The two fleets differ only in how the same sum is spread over one site's three highest readings,
 * which leaves the mean of its tail as it is. */
Test(shaping, neither_an_extreme_nor_a_rare_level_travels) {
    static const char *const TOPS[] = {
        "1800000000,2.90123,0,gale,0\n1800000060,2.6,0,gale,0\n1800000120,2.5,0,gale,0\n",
        "1800000000,2.70123,0,gale,0\n1800000060,2.7,0,gale,0\n1800000120,2.6,0,gale,0\n"};
    double reach[2];
    for (size_t i = 0; i < 2; i++) {
        Sites sites = {0};
        add_rows(&sites.texts[0], 1, 77, true);
        buffer_append_text(&sites.texts[0], TOPS[i]);
        Recipe *recipe = recipe_of(BARE);
        renew(&sites, &recipe);
        cr_assert(was_heard(&sites, "north"));
        cr_assert_not(was_heard(&sites, "gale") || was_heard(&sites, "0123"));
        const ColumnSpec *a = recipe->model.inputs;
        reach[i] = a->center + a->scale * a->reach[1];
        uint64_t strange = 0;
        cr_assert_eq(read_under(recipe, &sites.texts[0], &strange), 80);
        cr_assert_eq(strange, 3);
        recipe_free(recipe);
        sites_free(&sites);
    }
    cr_assert_eq(reach[0], reach[1]);
}

Test(shaping, a_listed_model_gains_levels_and_columns_and_keeps_what_was_declared) {
    Sites sites = {0};
    add_to_all(&sites, 1, 80);
    Recipe *recipe = recipe_of(
        "{\"model\": {\"targets\": [{\"name\": \"y\", \"max\": 50}], \"features\": {\"kind\": "
        "\"linear\"}, \"inputs\": [{\"name\": \"wind\", \"levels\": [\"south\", \"east\"]}]},"
        " \"learning\": {\"shape\": {\"features\": \"auto\", \"rows\": 30, \"later\": [\"b\"]}}}");
    uint64_t strange = 0;
    uint64_t learned = read_under(recipe, &sites.texts[0], &strange);
    cr_assert(learned < 80 && learned + strange == 80);
    renew(&sites, &recipe);
    cr_assert(strstr(json_get_text(sites.report, "reason"), "that the old one cannot"));
    const ModelSpec *spec = &recipe->model;
    cr_assert_eq(spec->input_count, 2);
    cr_assert_eq(spec->inputs[0].level_count, 3);
    cr_assert_str_eq(spec->inputs[0].levels[2], "north");
    cr_assert_str_eq(spec->inputs[1].name, "b");
    cr_assert_str_eq(reason_for(&sites, "a"), "not among the model's inputs");
    cr_assert_eq(spec->targets[0].max, 50);
    cr_assert_eq(read_under(recipe, &sites.texts[0], &strange), 80);
    recipe_free(recipe);
    sites_free(&sites);
}

Test(shaping, sites_that_each_know_one_class_make_a_model_of_all) {
    static const char *const CLASSES[SITES] = {"calm", "calm", "storm", "gale"};
    Sites sites = {0};
    for (size_t i = 0; i < SITES; i++) {
        buffer_append_text(&sites.texts[i], "a,y\n");
        for (size_t k = 0; k < 120; k++) {
            buffer_printf(&sites.texts[i], "%g,%s\n", sin((double)k) + (double)i, CLASSES[i]);
        }
    }
    Recipe *recipe = recipe_of(BARE);
    renew(&sites, &recipe);
    cr_assert_eq(spec_class_count(&recipe->model), 3);
    recipe_free(recipe);
    sites_free(&sites);
}

Test(shaping, it_ends_with_a_whole_recipe_or_none_whatever_answers_are_lost) {
    Sites sites = {0};
    add_to_all(&sites, 1, 120);
    Recipe *recipe = recipe_of(BARE);
    size_t renewed = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        Random faults = random_new(seed, 0);
        sites.faults = &faults;
        Recipe *next = shape(&sites, recipe);
        renewed += next != NULL;
        recipe_free(next);
    }
    cr_assert(renewed > 0 && renewed < 12, "%zu", renewed);
    recipe_free(recipe);
    sites_free(&sites);
}

static bool is_due(const char *learning, ShapingSigns signs) {
    char *text = mem_printf("{\"model\": {\"targets\": [{\"name\": \"y\"}], \"inputs\": [{\"name\":"
                            " \"a\"}], \"features\": {\"kind\": \"linear\"}}, \"learning\": {%s}}",
                            learning);
    Recipe *recipe = recipe_of(text);
    bool due = shaping_is_due(recipe, &signs) != NULL;
    recipe_free(recipe);
    free(text);
    return due;
}

#define LEARNED "\"shape\": {\"features\": \"auto\", \"rows\": 1000}"

Test(shaping, it_is_due_when_rows_have_doubled_or_are_strange) {
    cr_assert_not(is_due(LEARNED, (ShapingSigns){.rows = 1599}));
    cr_assert(is_due(LEARNED, (ShapingSigns){.rows = 1600}));
    cr_assert_not(is_due(LEARNED, (ShapingSigns){.rows = 2900, .rows_at_last = 2000}));
    cr_assert(is_due(LEARNED, (ShapingSigns){.rows = 1100, .strange_rows = 51}));
    cr_assert_not(is_due(LEARNED, (ShapingSigns){.rows = 1100, .strange_rows = 50}));
    cr_assert(is_due(LEARNED, (ShapingSigns){.rows = 1500, .strange_rows = 20}));
    cr_assert_not(is_due(LEARNED, (ShapingSigns){.rows = 1500, .strange_rows = 19}));
    cr_assert_not(is_due(LEARNED, (ShapingSigns){.rows = 500, .strange_rows = 500}));
    cr_assert_not(is_due(LEARNED ", \"renew\": false", (ShapingSigns){.rows = 9000}));
    cr_assert_not(is_due("\"renew\": true", (ShapingSigns){.rows = 9000}));

    Recipe *bare = recipe_of(BARE);
    cr_assert_null(shaping_is_due(bare, &(ShapingSigns){.rows = 90, .most_rows = 19}));
    cr_assert(shaping_is_due(bare, &(ShapingSigns){.rows = 30, .most_rows = 30}));
    recipe_free(bare);
}

Test(shaping, sorting_by_bytes_orders_as_comparing_does) {
    enum { COUNT = 1000 };
    double numbers[COUNT] = {INFINITY, -INFINITY, 5e-324, -5e-324};
    Random random = random_new(1, 0);
    double sum = 0;
    for (size_t i = 4; i < COUNT; i++) {
        numbers[i] = ldexp(round(8 * random_normal(&random)), (int)random_below(&random, 30) - 9);
        sum += numbers[i];
    }
    sort_numbers(numbers, COUNT);
    for (size_t i = 1; i < COUNT; i++) {
        cr_assert_leq(numbers[i - 1], numbers[i]);
        sum -= isnormal(numbers[i]) ? numbers[i] : 0;
    }
    cr_assert_eq(sum, 0);
}
