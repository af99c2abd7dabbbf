/* Charts as SVG, to save as a file or to put inside an HTML page. They have no script, no id and no
 * style sheet, and scale to the width they are given. */
#pragma once

#include "proto/base/buffer.h"

typedef enum {
    SERIES_LINE,
    SERIES_MARKED_LINE,
    SERIES_DASHED, /* a grey reference line */
    SERIES_SCATTER,
    SERIES_BARS, /* from zero; several such series stand side by side */
} SeriesStyle;

/* A point that is not finite, or not positive on a log axis, is left out. */
typedef struct {
    const char *name; /* in the legend; NULL for none */
    SeriesStyle style;
    size_t count;
    const double *x; /* NULL for 0, 1, 2, ...; bars need even spacing */
    const double *y;
} Series;

typedef struct {
    const char *label;
    bool is_log;
} Axis;

typedef struct {
    const char *title;
    Axis x;
    Axis y;
    const char *const *categories; /* label x = 0, 1, 2, ... instead of numbers; may be NULL */
    size_t category_count;
    const Series *series;
    size_t series_count;
} Chart;

void chart_to_svg(const Chart *chart, Buffer *out);
/* Appends text that is safe in HTML and XML, also inside a quoted attribute. */
void markup_escape(const char *text, Buffer *out);
