#include "client/common/chart.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The canvas and the edges of the plot, in pixels. */
enum { WIDTH = 640, HEIGHT = 400, LEFT = 72, RIGHT = 616, TOP = 64, BOTTOM = 344 };
enum { CHARACTER_WIDTH = 7, MAX_TICKS = 7, MAX_CATEGORY_LABELS = 24, MAX_LABEL_BYTES = 14 };

/* Okabe and Ito's colours, which stay apart under colour blindness. */
static const char *const COLOURS[] = {"#0072b2", "#d55e00", "#009e73",
                                      "#cc79a7", "#e69f00", "#56b4e9"};
static const char GREY[] = "#666";

/* Maps [low, high] to pixels. On a log axis, all three values are exponents of ten. */
typedef struct {
    bool is_log;
    double low;
    double high;
    double tick;
    double from_px;
    double to_px;
} Scale;

typedef struct {
    const Chart *chart;
    Scale x;
    Scale y;
    Buffer *out;
} Canvas;

void markup_escape(const char *text, Buffer *out) {
    while (*text) {
        size_t plain = strcspn(text, "&<>\"'");
        text_append_printable(out, (Slice){text, plain});
        text += plain;
        if (*text) {
            buffer_printf(out, "&#%d;", *text++);
        }
    }
}

static double scale_value(const Scale *scale, double value) {
    return scale->is_log ? log10(value) : value;
}

static double scale_pixel(const Scale *scale, double scaled) {
    double share = (scaled - scale->low) / (scale->high - scale->low);
    return scale->from_px + share * (scale->to_px - scale->from_px);
}

static void scale_include(Scale *scale, double scaled) {
    scale->low = fmin(scale->low, scaled);
    scale->high = fmax(scale->high, scaled);
}

/* Chooses ticks of 1, 2 or 5 times a power of ten, and leaves a margin around the data. */
static void scale_settle(Scale *scale) {
    if (scale->low > scale->high) {
        scale->low = scale->high = 0;
    }
    double size = fmax(fabs(scale->low), fabs(scale->high));
    double span = scale->high - scale->low;
    double margin = span > fmax(1e-9 * size, 1e-300) ? 0.04 * span : fmax(0.1 * size, 0.5);
    scale->low -= scale->low == 0 && !scale->is_log ? 0 : margin;
    scale->high += margin;
    double least = (scale->high - scale->low) / MAX_TICKS;
    double power = pow(10, floor(log10(least)));
    scale->tick = power * (least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

/* Point i in the units of the scales; false if it cannot be drawn. */
static bool series_point(const Canvas *canvas, const Series *series, size_t i, double point[2]) {
    point[0] = scale_value(&canvas->x, series->x ? series->x[i] : (double)i);
    point[1] = scale_value(&canvas->y, series->y[i]);
    return fabs(point[0]) < 1e300 && fabs(point[1]) < 1e300;
}

static double bar_pitch(const Series *series) {
    return series->x && series->count > 1 ? fabs(series->x[1] - series->x[0]) : 1;
}

static void fit_scales(Canvas *canvas) {
    const Chart *chart = canvas->chart;
    canvas->x = (Scale){chart->x.is_log, INFINITY, -INFINITY, 0, LEFT, RIGHT};
    canvas->y = (Scale){chart->y.is_log, INFINITY, -INFINITY, 0, BOTTOM, TOP};
    for (size_t s = 0; s < chart->series_count; s++) {
        const Series *series = &chart->series[s];
        bool is_bars = series->style == SERIES_BARS;
        double reach = is_bars ? bar_pitch(series) / 2 : 0;
        for (size_t i = 0; i < series->count; i++) {
            double point[2];
            if (!series_point(canvas, series, i, point)) {
                continue;
            }
            scale_include(&canvas->x, point[0] - reach);
            scale_include(&canvas->x, point[0] + reach);
            scale_include(&canvas->y, point[1]);
            if (is_bars) {
                scale_include(&canvas->y, chart->y.is_log ? point[1] - 0.3 : 0);
            }
        }
    }
    scale_settle(&canvas->x);
    scale_settle(&canvas->y);
}

static void draw_text(Buffer *out, double x, double y, const char *attributes, const char *text) {
    if (text) {
        buffer_printf(out, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
        markup_escape(text, out);
        buffer_append_text(out, "</text>\n");
    }
}

static void draw_tick(const Canvas *canvas, const Scale *scale, double scaled) {
    if (scaled < scale->low || scaled > scale->high) {
        return;
    }
    double at = scale_pixel(scale, scaled);
    char label[32];
    snprintf(label, sizeof label, "%.*g", scale->is_log ? 6 : 8,
             scale->is_log ? pow(10, scaled) : scaled + 0.0);
    if (scale == &canvas->x) {
        buffer_printf(canvas->out, "<path d=\"M%.1f %dV%d\" stroke=\"#e4e4e4\"/>", at, TOP, BOTTOM);
        draw_text(canvas->out, at, BOTTOM + 18, "text-anchor=\"middle\"", label);
    } else {
        buffer_printf(canvas->out, "<path d=\"M%d %.1fH%d\" stroke=\"#e4e4e4\"/>", LEFT, at, RIGHT);
        draw_text(canvas->out, LEFT - 6, at + 4, "text-anchor=\"end\"", label);
    }
}

/* A short log axis also has ticks between the powers of ten. */
static void draw_ticks(const Canvas *canvas, const Scale *scale) {
    double tick = scale->is_log ? ceil(scale->tick) : scale->tick;
    double span = scale->high - scale->low;
    double first = floor(scale->low / tick);
    for (int i = 0; i <= MAX_TICKS + 1; i++) {
        double scaled = (first + i) * tick;
        draw_tick(canvas, scale, scaled);
        for (int digit = 2; scale->is_log && span < 2.5 && digit < 10; digit++) {
            if (span < 1 || digit == 2 || digit == 5) {
                draw_tick(canvas, scale, scaled + log10(digit));
            }
        }
    }
}

/* Long names are cut at a character's start, and slanted when they would touch. */
static void draw_categories(const Canvas *canvas) {
    const Chart *chart = canvas->chart;
    size_t every = (chart->category_count - 1) / MAX_CATEGORY_LABELS + 1;
    size_t longest = 0;
    for (size_t i = 0; i < chart->category_count; i++) {
        longest = size_max(longest, strlen(chart->categories[i]));
    }
    bool is_slanted = longest * CHARACTER_WIDTH * chart->category_count > (RIGHT - LEFT) * every;
    for (size_t i = 0; i < chart->category_count; i += every) {
        const char *name = chart->categories[i];
        size_t kept = size_min(strlen(name), MAX_LABEL_BYTES);
        while (kept > 0 && (name[kept] & 0xc0) == 0x80) {
            kept--;
        }
        char label[MAX_LABEL_BYTES + sizeof "…"];
        snprintf(label, sizeof label, "%.*s%s", (int)kept, name, name[kept] ? "…" : "");
        double at = scale_pixel(&canvas->x, (double)i);
        char slant[96];
        snprintf(slant, sizeof slant, "text-anchor=\"end\" transform=\"rotate(-25 %.1f %d)\"", at,
                 BOTTOM + 14);
        draw_text(canvas->out, at, BOTTOM + 16, is_slanted ? slant : "text-anchor=\"middle\"",
                  label);
    }
}

static void draw_line(const Canvas *canvas, const Series *series, const char *colour) {
    buffer_printf(canvas->out, "<path fill=\"none\" stroke=\"%s\" %s d=\"", colour,
                  series->style == SERIES_DASHED ? "stroke-dasharray=\"5 4\""
                                                 : "stroke-width=\"2\"");
    bool is_joined = false;
    for (size_t i = 0; i < series->count; i++) {
        double point[2];
        bool is_drawn = series_point(canvas, series, i, point);
        if (is_drawn) {
            buffer_printf(canvas->out, "%c%.1f %.1f", is_joined ? 'L' : 'M',
                          scale_pixel(&canvas->x, point[0]), scale_pixel(&canvas->y, point[1]));
        }
        is_joined = is_drawn;
    }
    buffer_append_text(canvas->out, "\"/>\n");
}

/* Each dot is a stroke of no length with round ends, which is far shorter than a circle. */
static void draw_dots(const Canvas *canvas, const Series *series, const char *colour) {
    buffer_printf(canvas->out, "<path stroke=\"%s\" stroke-linecap=\"round\" %s d=\"", colour,
                  series->count > 100 ? "stroke-width=\"3\" stroke-opacity=\".6\""
                                      : "stroke-width=\"7\"");
    for (size_t i = 0; i < series->count; i++) {
        double point[2];
        if (series_point(canvas, series, i, point)) {
            buffer_printf(canvas->out, "M%.1f %.1fh.01", scale_pixel(&canvas->x, point[0]),
                          scale_pixel(&canvas->y, point[1]));
        }
    }
    buffer_append_text(canvas->out, "\"/>\n");
}

static void draw_bars(const Canvas *canvas, const Series *series, const char *colour) {
    double groups = 0;
    double place = 0;
    for (size_t s = 0; s < canvas->chart->series_count; s++) {
        const Series *other = &canvas->chart->series[s];
        groups += other->style == SERIES_BARS;
        place += other->style == SERIES_BARS && other < series;
    }
    double width = 0.84 * bar_pitch(series) / fmax(groups, 1);
    double base = canvas->y.is_log ? BOTTOM : scale_pixel(&canvas->y, 0);
    buffer_printf(canvas->out, "<path fill=\"%s\" d=\"", colour);
    for (size_t i = 0; i < series->count; i++) {
        double point[2];
        if (series_point(canvas, series, i, point)) {
            double left = point[0] + (place - groups / 2) * width;
            buffer_printf(canvas->out, "M%.1f %.1fV%.1fH%.1fV%.1fz", scale_pixel(&canvas->x, left),
                          base, scale_pixel(&canvas->y, point[1]),
                          scale_pixel(&canvas->x, left + width), base);
        }
    }
    buffer_append_text(canvas->out, "\"/>\n");
}

static void draw_series(const Canvas *canvas) {
    double legend_x = LEFT;
    size_t coloured = 0;
    for (size_t s = 0; s < canvas->chart->series_count; s++) {
        const Series *series = &canvas->chart->series[s];
        bool is_dashed = series->style == SERIES_DASHED;
        const char *colour = is_dashed ? GREY : COLOURS[coloured++ % COUNT_OF(COLOURS)];
        if (series->style == SERIES_BARS) {
            draw_bars(canvas, series, colour);
        } else if (series->style != SERIES_SCATTER) {
            draw_line(canvas, series, colour);
        }
        if (series->style == SERIES_SCATTER || series->style == SERIES_MARKED_LINE) {
            draw_dots(canvas, series, colour);
        }
        if (series->name) {
            buffer_printf(canvas->out, "<path d=\"M%.1f %dh14\" stroke=\"%s\" %s/>", legend_x,
                          TOP - 16, colour,
                          is_dashed ? "stroke-dasharray=\"5 4\"" : "stroke-width=\"6\"");
            draw_text(canvas->out, legend_x + 19, TOP - 12, "text-anchor=\"start\"", series->name);
            legend_x += 34 + CHARACTER_WIDTH * (double)strlen(series->name);
        }
    }
}

void chart_to_svg(const Chart *chart, Buffer *out) {
    Canvas canvas = {.chart = chart, .out = out};
    fit_scales(&canvas);
    buffer_printf(out,
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" role=\"img\" "
                  "font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n<title>",
                  WIDTH, HEIGHT);
    markup_escape(chart->title ? chart->title : "Chart", out);
    buffer_printf(out, "</title>\n<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n", WIDTH,
                  HEIGHT);
    draw_text(out, LEFT, 26, "font-size=\"15\" font-weight=\"bold\"", chart->title);
    draw_text(out, (LEFT + RIGHT) / 2.0, HEIGHT - 10, "text-anchor=\"middle\"", chart->x.label);
    draw_text(out, -(TOP + BOTTOM) / 2.0, 16, "text-anchor=\"middle\" transform=\"rotate(-90)\"",
              chart->y.label);
    draw_ticks(&canvas, &canvas.y);
    if (chart->category_count) {
        draw_categories(&canvas);
    } else {
        draw_ticks(&canvas, &canvas.x);
    }
    buffer_printf(out, "<path d=\"M%d %dV%dH%d\" fill=\"none\" stroke=\"%s\"/>\n", LEFT, TOP,
                  BOTTOM, RIGHT, GREY);
    draw_series(&canvas);
    buffer_append_text(out, "</svg>\n");
}
