/* `model` of the fleet file: what a row is, and how it becomes features. */
#pragma once

#include "proto/base/recent_map.h"
#include "proto/features/feature_spec.h"

#include <math.h>

enum {
    SPEC_MAX_INPUTS = 4096,
    SPEC_MAX_TARGETS = 256,
    SPEC_MAX_LEVELS = 1024,
    SPEC_MAX_CLASSES = 32,
    SPEC_MAX_DIMENSION = 16384,
    SPEC_MAX_SENTINELS = 64,
    SPEC_QUANTILES = 8,
    SPEC_MAX_LAG = 1024,             /* of `lag` and of `ahead`, in rows */
    SPEC_MAX_HISTORY_VALUES = 65536, /* columns times the rows that lags and forecasts span */
    SPEC_MAX_TIME_COLUMNS = 6,
    SPEC_MAX_TOPIC_LEVEL = 64,
    SPEC_DEFAULT_SERIES = 10000,
    SPEC_MAX_SERIES = 1000000,
    SPEC_DEFAULT_IDLE_S = 30 * 86400,
};

/* A reading further than this many scales from its centre is rejected: sums of its powers would
 * overflow. */
#define SPEC_MAX_SCALED 1e30

/* An input computed from a row's time. A sine and a cosine together make a cycle with no seam. */
typedef enum {
    DERIVE_NONE,
    DERIVE_HOUR, /* 0 to 24, with its fraction */
    DERIVE_HOUR_SIN,
    DERIVE_HOUR_COS,
    DERIVE_WEEKDAY, /* 0 on Monday to 6 on Sunday */
    DERIVE_WEEKDAY_SIN,
    DERIVE_WEEKDAY_COS,
    DERIVE_WEEKEND, /* 0 or 1 */
    DERIVE_SEASON,  /* the part of the year gone by, 0 to 1 */
    DERIVE_SEASON_SIN,
    DERIVE_SEASON_COS,
} Derive;

/* What happens to a row whose category is not in `levels`. Under UNSEEN_ZERO its index in a
 * RowBlock is `level_count`, and all of its 0/1 columns are 0. */
typedef enum { UNSEEN_SKIP, UNSEEN_REJECT, UNSEEN_ZERO } Unseen;

/* What is done to a reading before it is centred and scaled: log(value + shift), or the sine or
 * cosine of an angle. An angle is two columns: its sine, and next its cosine. */
typedef enum { TRANSFORM_NONE, TRANSFORM_LOG, TRANSFORM_SIN, TRANSFORM_COS } Transform;

/* What a target's errors on held-out later rows say. {0} when they are not known. */
typedef struct {
    double linear; /* the weights in a prediction of the linear fit, and of the last reading */
    double last;
    double growth; /* of errors with the distance from the learned rows: see doubt_growth() */
    double quantiles[SPEC_QUANTILES]; /* at QUANTILE_SHARES, in deviations */
} HeldOut;

/* Makes an event of an amount: `true` where a reading lies strictly on that side of the value. */
typedef struct {
    int side; /* 1 for above, -1 for below; 0 in a column that is no event */
    double value;
} EventRule;

/* 1 for true and 0 for false. What is no reading passes unchanged. */
static inline double event_class(EventRule threshold, double reading) {
    return isfinite(reading) ? threshold.side * (reading - threshold.value) > 0 : reading;
}

/* An input or a target: one number in each row of a RowBlock. */
typedef struct {
    char *name;
    double center; /* used as (value - center) / scale; 0 when the model has no intercept */
    double scale;
    double min; /* valid readings, and the clip of predictions; infinite when unbounded */
    double max;
    double fill; /* replaces a missing input (a category by its index); NaN to skip the row */
    /* Of a categorical input, which becomes one 0/1 column for each level; or a target's classes.
     */
    char **levels;
    size_t level_count;
    EventRule event; /* `min`, `max` and `unit` are then those of the amount */
    char *column;    /* the column that is read; NULL when that is `name` */
    char *unit;      /* text that may follow the number in a cell, as in "609.7 W"; may be NULL */
    size_t lag;      /* an input's value is that of this many rows before */
    size_t ahead;    /* a target's value is that of this many rows later */
    size_t hold;     /* a missing input keeps its last reading for this many rows, before `fill` */
    double floor;    /* no prediction of a target is lower; -infinity for none */
    double reach[2]; /* a scaled input below the first or above the second is doubted */
    Unseen unseen;
    Derive derive;      /* an input that reads the time, and no column */
    bool is_optional;   /* a header may lack this input, which is then missing in each row */
    bool is_on_change;  /* an input that is sent only when it changes, and holds until then */
    bool skips_outside; /* a reading outside min and max counts as missing, and is not rejected */
    Transform transform;
    double shift;
    double circle[2];     /* of an angle: where its turn starts and ends, such as 0 and 360 */
    double fade_range[2]; /* a target's faded prediction stays within these; infinite for none */
    HeldOut held_out;
} ColumnSpec;

/* How to read a date such as 01/02/2024. */
typedef enum { DATES_AUTO, DATES_DMY, DATES_MDY, DATES_YMD } DateOrder;
/* Of a time written as a number: since 1970, or TIME_DAYS as spreadsheets count them. */
typedef enum { TIME_AUTO, TIME_S, TIME_MS, TIME_US, TIME_NS, TIME_DAYS } TimeUnit;

/* Indexed by their enums, and ended by NULL. */
extern const char *const DERIVE_NAMES[];
extern const char *const UNSEEN_NAMES[];
extern const char *const TRANSFORM_NAMES[];
extern const char *const DATE_ORDER_NAMES[];
extern const char *const TIME_UNIT_NAMES[];

/* Without columns, a row's time is its line-protocol timestamp, or else its arrival. */
typedef struct {
    char **columns; /* a time stamp; a date and a time of day; or year, month, day, hour, ... */
    size_t column_count;
    double step_s; /* between consecutive rows; any other distance is a gap. 0 for no check */
    double utc_offset_hours; /* of times written with no zone, and of derived inputs */
    const struct Zone *zone; /* takes its place, unless NULL */
    bool uses_written_zone;  /* derived inputs go by a time's own offset, if it has one */
    bool has_day_of_year;    /* as the second of `columns` */
    bool midnight_ends_day;  /* 00:00 stands for 24:00 */
    DateOrder order;         /* where the text itself leaves it open */
    TimeUnit unit;
    bool resample;   /* a row is the mean of the records within one step */
    bool warm_start; /* a stream may take over the memory of the one that it continues */
} TimeSpec;

/* What tells devices apart within one stream. {0} when nothing does. */
typedef struct {
    char *column;       /* or a line-protocol tag; may be NULL */
    size_t topic_level; /* from 1, for a message that lacks the column; 0 for its whole topic */
    size_t max_count;   /* of series that an agent keeps anything for */
    size_t idle_s;      /* after which it forgets one */
} SeriesSpec;

/* The columns of a table with one reading in each record. Both are NULL for other tables. */
typedef struct {
    char *name; /* its cell names the column that the reading belongs to */
    char *value;
} LongSpec;

typedef struct {
    ColumnSpec *inputs;
    size_t input_count;
    ColumnSpec *targets;
    size_t target_count;
    char **missing; /* sentinels beyond the built-in ones */
    size_t missing_count;
    char **prefixes; /* names of columns that also match a longer name that starts so */
    size_t prefix_count;
    LongSpec long_table;
    bool intercept;
    FeatureSpec features;
    TimeSpec time;
    SeriesSpec series;
    double join_max_age_s; /* above 0, readings from separate records are joined into rows */
    double edge;      /* of the rows, as a Mahalanobis distance (see domain.h); 0 when not known */
    bool fade;        /* far from the rows, predictions move over to the linear fit */
    double fade_edge; /* the distance at which that starts, if it is further out than `edge` */
    struct {
        double rmse; /* over all targets, each in its scale's units; 0 when not known */
        size_t rows;
    } held_out; /* the error on held-out rows of a sample of so many */
} ModelSpec;

/* A numeric column with every default. It owns a copy of `name`. */
ColumnSpec column_spec_new(const char *name);
/* Gives a target its threshold, and the classes false and true. */
void column_spec_make_event(ColumnSpec *column, EventRule threshold);
/* The name of the column that is read; NULL for a derived input. */
const char *column_spec_source(const ColumnSpec *column);
/* The length of an angle's turn; 0 for another column. */
static inline double column_period(const ColumnSpec *column) {
    return column->circle[1] - column->circle[0];
}
void column_spec_free(ColumnSpec *column);

/* The length of a scaled input vector, with categories spread out. */
size_t spec_dimension(const ModelSpec *spec);
/* Above 0 if the target is a class. It is then the only one. */
size_t spec_class_count(const ModelSpec *spec);
/* The coefficient vectors of a fit: one for each target, or for each class, or one for two classes.
 */
size_t spec_output_count(const ModelSpec *spec);
size_t spec_max_lag(const ModelSpec *spec);
/* Above 0 for a forecast. */
size_t spec_max_ahead(const ModelSpec *spec);
/* Whether a row depends on earlier records of its stream. */
bool spec_needs_history(const ModelSpec *spec);
bool spec_has_series(const ModelSpec *spec);
/* The default of `time.warm_start`. */
bool spec_warms_by_default(const ModelSpec *spec);
/* An empty table with the model's limits, for what is kept for each series. Its keys are their
 * names, and its tags the times of their last rows' arrival, in seconds since 1970. */
RecentMap spec_series_table(const ModelSpec *spec);
ModelSpec spec_copy(const ModelSpec *spec);
void spec_free(ModelSpec *spec);
