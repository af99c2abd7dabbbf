#include "client/common/chart.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(chart, .timeout = 120);

static const char *draw(Chart chart) {
    Buffer svg = {0};
    chart_to_svg(&chart, &svg);
    const char *text = test_format("%s", svg.data);
    buffer_free(&svg);
    return text;
}

Test(chart, names_stay_text) {
    const char *name = "<script>&\"\x01\xff";
    Series series = {name, SERIES_BARS, 1, NULL, (double[]){2}};
    const char *svg = draw((Chart){name, {name, false}, {name, false}, &name, 1, &series, 1});
    ASSERT_CONTAINS(svg, "&#60;script&#62;&#38;&#34;??");
    cr_expect_null(strstr(svg, "<script"));
    cr_expect_null(strpbrk(svg, "\x01\xff"));
}

Test(chart, a_log_axis_spaces_powers_evenly_and_skips_what_it_cannot_show) {
    Series series = {NULL, SERIES_LINE, 5, NULL, (double[]){1, 100, 10000, 0, 10}};
    const char *svg = draw((Chart){.y.is_log = true, .series = &series, .series_count = 1});
    ASSERT_CONTAINS(svg, ">1000</text>");
    char *at = strstr(svg, "stroke-width=\"2\" d=\"") + strlen("stroke-width=\"2\" d=\"");
    double y[4];
    for (size_t i = 0; i < 4; i++) {
        cr_assert_eq(*at, "MLLM"[i]);
        strtod(at + 1, &at);
        y[i] = strtod(at, &at);
    }
    cr_expect_float_eq(y[0] - y[1], y[1] - y[2], 0.2);
    cr_expect_gt(y[0], y[1] + 100);
}

Test(chart, odd_data_gives_finite_coordinates) {
    static const double CASES[][2] = {{0, 0},   {NAN, INFINITY}, {-1e308, 1e308},
                                      {-5, -5}, {1e-320, 0},     {1e20, 1e20 + 16384}};
    for (size_t i = 0; i < sizeof CASES / sizeof CASES[0]; i++) {
        for (int variant = 0; variant < 2 * (SERIES_BARS + 1); variant++) {
            Series series = {"s", variant / 2, 2, CASES[i], CASES[i]};
            const char *svg =
                draw((Chart){.y.is_log = variant % 2, .series = &series, .series_count = 1});
            cr_assert(!strstr(svg, "nan") && !strstr(svg, "inf"), "%s", svg);
        }
    }
}
