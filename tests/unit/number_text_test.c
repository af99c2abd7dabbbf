#include "proto/base/json.h"
#include "proto/base/random.h"

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(number_text, .timeout = 120);

static void check(double value) {
    char expected[NUMBER_TEXT_SIZE];
    int digits = 15;
    do {
        snprintf(expected, sizeof expected, "%.*g", digits, value);
    } while (strtod(expected, NULL) != value && ++digits <= 17);
    char text[NUMBER_TEXT_SIZE];
    cr_assert_str_eq(number_text(value, text), expected);
}

/* Fingerprints hash this text for each sentinel, so it must never change. */
Test(number_text, is_printfs_shortest_of_15_to_17_digits) {
    Random random = random_new(1, 1);
    for (int exponent = -1000; exponent <= 1020; exponent++) {
        double value = ldexp(random_normal(&random), exponent);
        check(fabs(value) >= 1e16 && fabs(value) < 1e17 ? 1e16 : value);
    }
    for (int exponent = -20; exponent <= 20; exponent++) {
        check(pow(10, exponent));
        check(1 - pow(10, exponent));
        check(round(1000 * random_normal(&random)) * pow(10, exponent));
    }
    const double usual[] = {-0.0, NAN, FLT_MAX, FLT_MIN, -DBL_MAX, 0x1p53, 0x1p63, 0x1p64};
    for (size_t i = 0; i < sizeof usual / sizeof *usual; i++) {
        check(usual[i]);
    }
}

Test(number_text, reads_back_at_every_power_of_two) {
    char text[NUMBER_TEXT_SIZE];
    for (int exponent = -1074; exponent < 1024; exponent++) {
        cr_assert_eq(strtod(number_text(ldexp(1, exponent), text), NULL), ldexp(1, exponent));
    }
    cr_assert_str_eq(number_text(DBL_TRUE_MIN, text), "5e-324");
}
