#include "client/init/options.h"

#include "client/common/console.h"
#include "client/common/source.h"
#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/zone.h"
#include "proto/features/feature_json.h"
#include "proto/fit/learning_json.h"
#include "proto/fleet/member.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BATCH = 65536, MAX_HAC_LAGS = 10000 };

const Option COLUMN_OPTIONS[] = {
    {"target", 0, "COLS",
     "the columns to predict, between commas; or an event, such as 'PM2.5>150'"},
    {"classify", 0, NULL, "the target is a class, even if it is written in numbers"},
    {"inputs", 0, "COLS", "the columns to predict from (default: all that look useful)"},
    {"ignore", 0, "COLS", "columns to leave out"},
    {"categorical", 0, "COLS", "columns whose numbers are codes, not amounts"},
    {"missing", 0, "VALUE", "a value that means no reading, such as -200; may be repeated"},
    {"fill", 0, "COL=VALUE", "use VALUE where that input is missing, instead of skipping the row"},
    {"transform", 0, "KIND", "log: learn the logarithm of the targets, which suits skewed ones"},
    {"series", 0, "COL",
     "the column or tag that tells devices apart, or topic:N for a topic's level"},
    {"join", 0, "AGE", "join readings that come as separate records, up to this old, such as 90s"},
    {"time", 0, "COLS", "a time stamp; a date and a time; or year,month,day,hour (default: found)"},
    {"time-unit", 0, "UNIT", "of a numeric time: s, ms, us, ns, or days for a spreadsheet's dates"},
    {"time-zone", 0, "NAME", "such as Europe/Berlin, for times without a zone and for --derive"},
    {"utc-offset", 0, "HOURS", "likewise, where the clocks never change"},
    {"resample", 0, "STEP", "average the rows within each step of time, such as 5m or 1h"},
    {"derive", 0, "CYCLES", "add inputs from the time: hour, weekday, weekend, season"},
    {"ahead", 0, "ROWS", "forecast the targets this many rows ahead, such as 1, 1-24 or 1,6,24"},
    {"lags", 0, "ROWS", "add earlier readings as inputs, such as 1-3,24"},
    {"lagged", 0, "COLS", "the columns that --lags applies to (default: the targets)"},
    {0},
};

const Option LEARNING_OPTIONS[] = {
    {"agents", 0, "N", "how many agents (default: one for each file, or 4 for one file)"},
    {"ids", 0, "HOW", "name the agents by numbers (default: a0, a1, ...), or after their files"},
    {"graph", 0, "GRAPH", "ring, path, star, grid, complete or expander (default: ring, to 32)"},
    {"method", 0, "METHOD",
     "admm (default); exact, for standard errors and other penalties; or consensus"},
    {"personal", 0, "WHEN",
     "each agent corrects the model by its own rows: on, off or auto (default)"},
    {"link", 0, "KIND",
     "metered, if links are slow or paid by the byte: few heartbeats and reports"},
    {"features", 0, "KIND",
     "auto (default: learned), fourier (under consensus), elm, layers or linear"},
    {"count", 0, "M",
     "how many features (default 256; at most 768 for auto); alone, means fourier"},
    {"seed", 0, "S", "of the random features (default 1)"},
    {"tune", 0, "HOW", "hold out consecutive blocks (default), or rows if they are independent"},
    {"lengthscale", 0, "L", "the features' width (default: tuned)"},
    {"no-intercept", 0, NULL, "fit no constant term, and centre nothing"},
    {"penalty", 0, "KIND", "exact: ridge (default), lasso, power or none"},
    {"lambda", 0, "X",
     "exact, admm: the penalty's weight, or auto (default: tuned for ridge, else auto)"},
    {"exponent", 0, "S", "exact: of the power penalty (default 1.5)"},
    {"hac-lags", 0, "N", "exact: for robust standard errors; 0, or auto (default if linear)"},
    {"half-life", 0, "AGE", "forget old rows: a number of rows, or a time such as 12h or 30d"},
    {"guard", 0, "on|off", "withhold the rows of a sensor that has gone bad (default on)"},
    {"schedule", 0, "SCHEDULE", "consensus: live or lockstep"},
    {"batch", 0, "ROWS", "consensus: rows in one step (default 4)"},
    {"step", 0, "X", "consensus: the step size (default auto)"},
    {0},
};

static bool says(const Arguments *arguments, const char *name, const char *word) {
    const char *text = cli_text(arguments, name);
    return text && strcmp(text, word) == 0;
}

/* A number above 0 with no unit, or with s, m, h or d, which `*seconds` then counts in seconds. */
static bool read_age(const Arguments *arguments, const char *name, double *bare, double *seconds,
                     Error *error) {
    static const char *const UNITS[] = {"", "s", "m", "h", "d", NULL};
    static const double UNIT_SECONDS[] = {1, 1, 60, 3600, 86400};
    const char *text = cli_text(arguments, name);
    if (!text) {
        return true;
    }
    char *end = NULL;
    double value = strtod(text, &end);
    unsigned unit = text_find(UNITS, end);
    if (unit >= COUNT_OF(UNIT_SECONDS) || !(value > 0 && value < 1e15)) {
        return error_set(
            error, ERROR_USAGE,
            "--%s: expected a number above 0, with s, m, h or d for a time, not \"%s\"", name,
            text);
    }
    *(unit ? seconds : bare) = value * UNIT_SECONDS[unit];
    return true;
}

/* A number is stored with a decimal point, however the files spell it. */
static NameList read_sentinels(const Arguments *arguments) {
    NameList list = {0};
    for (const char *text; (text = cli_text_at(arguments, "missing", list.count));) {
        char digits[NUMBER_TEXT_SIZE];
        double value = 0;
        bool has_comma = strchr(text, ',') && cell_read(slice_of(text), ',', &value) == CELL_NUMBER;
        name_list_add(&list, has_comma ? number_text(value, digits) : text);
    }
    return list;
}

/* The name of a cycle stands for its sine and cosine, which follow it in Derive. */
static bool read_derives(const Arguments *arguments, InitOptions *options, Error *error) {
    NameList names = cli_list(arguments, "derive");
    bool ok = true;
    for (size_t i = 0; ok && i < names.count; i++) {
        unsigned derive = text_find(DERIVE_NAMES, names.items[i]);
        if (derive == DERIVE_NONE || derive > DERIVE_SEASON_COS) {
            ok = error_set(error, ERROR_USAGE,
                           "--derive: expected hour, weekday, weekend or season, not \"%s\"",
                           names.items[i]);
        } else if (derive == DERIVE_HOUR || derive == DERIVE_WEEKDAY || derive == DERIVE_SEASON) {
            options->derives |= 3U << (derive + 1);
        } else {
            options->derives |= 1U << derive;
        }
    }
    name_list_free(&names);
    return ok;
}

/* Adds one distance in rows, or a range such as 1-24, to a list with room for MAX_LAG_COUNT. */
static bool add_rows(const char *text, size_t *rows, size_t *count, Error *error) {
    char *end = NULL;
    long first = strtol(text, &end, 10);
    long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
    if (*end || first < 1 || last < first || last > SPEC_MAX_LAG) {
        return error_set(error, ERROR_USAGE,
                         "expected rows from 1 to %d, or a range such as 1-24, not \"%s\"",
                         SPEC_MAX_LAG, text);
    }
    for (size_t distance = (size_t)first; distance <= (size_t)last; distance++) {
        for (size_t i = 0; i < *count; i++) {
            if (rows[i] == distance) {
                return error_set(error, ERROR_USAGE, "%zu is given twice", distance);
            }
        }
        if (*count == MAX_LAG_COUNT) {
            return error_set(error, ERROR_USAGE, "at most %d of them", MAX_LAG_COUNT);
        }
        rows[(*count)++] = distance;
    }
    return true;
}

static bool read_rows(const Arguments *arguments, const char *name, size_t *rows, size_t *count,
                      Error *error) {
    NameList list = cli_list(arguments, name);
    bool ok = true;
    for (size_t i = 0; ok && i < list.count; i++) {
        ok = add_rows(list.items[i], rows, count, error) || error_prefix(error, "--%s", name);
    }
    name_list_free(&list);
    return ok;
}

static bool read_lags_and_horizons(const Arguments *arguments, InitOptions *options, Error *error) {
    if (!read_rows(arguments, "lags", options->lags, &options->lag_count, error) ||
        !read_rows(arguments, "ahead", options->horizons, &options->horizon_count, error)) {
        return false;
    }
    for (size_t i = 0; i < options->horizon_count; i++) {
        options->ahead = size_max(options->ahead, options->horizons[i]);
    }
    return options->lag_count || !options->lagged.count ||
           error_set(error, ERROR_USAGE, "--lagged needs --lags");
}

/* A column, a topic's level, or both. */
static bool read_series(const Arguments *arguments, SeriesSpec *series, Error *error) {
    static const char LEVEL[] = "topic:";
    NameList parts = cli_list(arguments, "series");
    bool ok = true;
    for (size_t i = 0; ok && i < parts.count; i++) {
        const char *part = parts.items[i];
        if (strncmp(part, LEVEL, strlen(LEVEL)) == 0) {
            char *end = NULL;
            series->topic_level = strtoul(part + strlen(LEVEL), &end, 10);
            ok = !*end && series->topic_level >= 1 && series->topic_level <= SPEC_MAX_TOPIC_LEVEL;
        } else if (series->column) {
            ok = false;
        } else {
            series->column = mem_strdup(part);
        }
        series->max_count = SPEC_DEFAULT_SERIES;
        series->idle_s = SPEC_DEFAULT_IDLE_S;
    }
    name_list_free(&parts);
    return ok || error_set(error, ERROR_USAGE,
                           "--series: expected one column, a topic's level from topic:1 to "
                           "topic:%d, or both, as in station,topic:2",
                           SPEC_MAX_TOPIC_LEVEL);
}

static bool read_columns(const Arguments *arguments, InitOptions *options, Error *error) {
    options->targets = cli_list(arguments, "target");
    options->classifies = cli_has(arguments, "classify");
    options->inputs = cli_list(arguments, "inputs");
    options->ignored = cli_list(arguments, "ignore");
    options->categorical = cli_list(arguments, "categorical");
    options->fills = cli_list(arguments, "fill");
    options->missing = read_sentinels(arguments);
    options->time_columns = cli_list(arguments, "time");
    options->lagged = cli_list(arguments, "lagged");
    if (options->targets.count == 0) {
        return error_set(error, ERROR_USAGE, "--target is required: name the column to predict");
    }
    if (options->time_columns.count > SPEC_MAX_TIME_COLUMNS) {
        return error_set(error, ERROR_USAGE, "--time: at most %d columns", SPEC_MAX_TIME_COLUMNS);
    }
    const char *zone = cli_text(arguments, "time-zone");
    options->zone = zone ? zone_find(slice_of(zone)) : NULL;
    if (zone && !options->zone) {
        return error_set(error, ERROR_USAGE, "--time-zone: \"%s\" %s", zone, ZONE_UNKNOWN);
    }
    if (zone && cli_has(arguments, "utc-offset")) {
        return error_set(error, ERROR_USAGE, "--time-zone takes the place of --utc-offset");
    }
    unsigned transform = TRANSFORM_NONE;
    unsigned time_unit = TIME_AUTO;
    bool ok =
        cli_choice(arguments, "time-unit", TIME_UNIT_NAMES, &time_unit, error) &&
        cli_choice(arguments, "transform", (const char *[]){"none", "log", NULL}, &transform,
                   error) &&
        cli_number(arguments, "utc-offset", -14, 14, &options->utc_offset_hours, error) &&
        read_age(arguments, "resample", &options->resample_s, &options->resample_s, error) &&
        read_age(arguments, "join", &options->join_max_age_s, &options->join_max_age_s, error);
    options->transform = (Transform)transform;
    options->time_unit = (TimeUnit)time_unit;
    return ok && read_derives(arguments, options, error) &&
           read_lags_and_horizons(arguments, options, error) &&
           read_series(arguments, &options->series, error);
}

static bool refuse(const Arguments *arguments, const char *const *names, const char *needed,
                   Error *error) {
    for (; *names; names++) {
        if (cli_has(arguments, *names)) {
            return error_set(error, ERROR_USAGE, "--%s needs %s", *names, needed);
        }
    }
    return true;
}

static bool read_consensus(const Arguments *arguments, Learning *learning, Error *error) {
    static const char *const FLAGS[] = {"schedule", "batch", "step", NULL};
    if (method_traits(learning)->fits_pooled) {
        return refuse(arguments, FLAGS, "--method consensus", error);
    }
    unsigned schedule = learning->schedule;
    bool ok = cli_choice(arguments, "schedule", SCHEDULE_NAMES, &schedule, error) &&
              cli_size(arguments, "batch", 1, MAX_BATCH, &learning->batch, error) &&
              (says(arguments, "step", "auto") ||
               cli_number(arguments, "step", 1e-12, 1e6, &learning->step, error));
    learning->schedule = (Schedule)schedule;
    return ok;
}

static bool read_penalty(const Arguments *arguments, InitOptions *options, Error *error) {
    static const char *const OF_POWER[] = {"exponent", NULL};
    static const char *const OF_ANY[] = {"lambda", NULL};
    Penalty *penalty = &options->learning.penalty;
    unsigned kind = cli_has(arguments, "lambda") ? PENALTY_RIDGE : penalty->kind;
    if (!cli_choice(arguments, "penalty", PENALTY_NAMES, &kind, error)) {
        return false;
    }
    *penalty = (Penalty){.kind = (PenaltyKind)kind, .s = kind == PENALTY_POWER ? 1.5 : 0};
    options->tune_lambda = kind == PENALTY_RIDGE && !cli_has(arguments, "lambda");
    if (says(arguments, "lambda", "hoerl-kennard")) {
        penalty->rule = LAMBDA_HOERL_KENNARD;
    } else if (cli_has(arguments, "lambda") && !says(arguments, "lambda", "auto")) {
        penalty->rule = LAMBDA_FIXED;
    }
    return (kind == PENALTY_POWER || refuse(arguments, OF_POWER, "--penalty power", error)) &&
           (kind != PENALTY_NONE || refuse(arguments, OF_ANY, "a penalty", error)) &&
           cli_number(arguments, "exponent", 1, 100, &penalty->s, error) &&
           (penalty->rule != LAMBDA_FIXED ||
            cli_number(arguments, "lambda", 0, 1e15, &penalty->lambda, error));
}

static bool read_hac_lags(const Arguments *arguments, InitOptions *options, Error *error) {
    if (cli_has(arguments, "hac-lags")) {
        options->hac = says(arguments, "hac-lags", "auto") ? HAC_AUTO : HAC_GIVEN;
    }
    return options->hac != HAC_GIVEN ||
           cli_size(arguments, "hac-lags", 0, MAX_HAC_LAGS, &options->learning.hac_lags, error);
}

static bool read_learning(const Arguments *arguments, InitOptions *options, Error *error) {
    static const char *const SWITCH[] = {"off", "on", NULL};
    static const char *const PERSONAL_NAMES[] = {"auto", "on", "off", NULL};
    Learning *learning = &options->learning;
    HalfLife *half_life = &learning->half_life;
    unsigned guard = learning->guard;
    unsigned personal = PERSONAL_AUTO;
    bool ok = read_age(arguments, "half-life", &half_life->rows, &half_life->seconds, error) &&
              read_consensus(arguments, learning, error) &&
              read_penalty(arguments, options, error) && read_hac_lags(arguments, options, error) &&
              cli_choice(arguments, "guard", SWITCH, &guard, error) &&
              cli_choice(arguments, "personal", PERSONAL_NAMES, &personal, error);
    learning->guard = guard;
    options->personal = personal == PERSONAL_AUTO && !method_traits(learning)->fits_pooled
                            ? PERSONAL_OFF
                            : (PersonalChoice)personal;
    return ok;
}

static FeatureKind default_kind(const Arguments *arguments, const Learning *learning) {
    bool asks_for_fourier = cli_has(arguments, "count") || cli_has(arguments, "lengthscale");
    return method_traits(learning)->fits_pooled && !asks_for_fourier ? FEATURES_AUTO
                                                                     : FEATURES_FOURIER;
}

static bool read_model(const Arguments *arguments, Method fallback, InitOptions *options,
                       Error *error) {
    static const char *const HOLD_OUT_NAMES[] = {"blocks", "rows", NULL};
    static const char *const LINK_NAMES[] = {"ordinary", "metered", NULL};
    unsigned link = 0;
    if (!cli_choice(arguments, "link", LINK_NAMES, &link, error)) {
        return false;
    }
    options->is_metered = link > 0;
    unsigned method = fallback;
    unsigned kind = FEATURES_FOURIER;
    static const char *const ID_NAMES[] = {"numbers", "files", NULL};
    unsigned ids = 0;
    unsigned hold_out = HOLD_BLOCKS;
    unsigned graph = GRAPH_RING;
    options->seed = 1;
    bool ok = cli_choice(arguments, "method", METHOD_NAMES, &method, error) &&
              cli_choice(arguments, "features", FEATURE_KIND_NAMES, &kind, error) &&
              cli_choice(arguments, "tune", HOLD_OUT_NAMES, &hold_out, error) &&
              cli_choice(arguments, "ids", ID_NAMES, &ids, error) &&
              cli_choice(arguments, "graph", GRAPH_NAMES, &graph, error) &&
              cli_size(arguments, "agents", 1, FLEET_MAX_AGENTS, &options->agent_count, error) &&
              cli_size(arguments, "count", 1, FEATURE_MAX_COUNT, &options->feature_count, error) &&
              cli_count(arguments, "seed", 0, UINT64_C(1) << 53, &options->seed, error) &&
              cli_number(arguments, "lengthscale", 1e-6, 1e6, &options->lengthscale, error);
    if (ok && options->is_metered && method == METHOD_CONSENSUS) {
        return error_set(
            error, ERROR_USAGE,
            "--link metered needs --method admm or exact: consensus mixes after every row");
    }
    options->learning = learning_default((Method)method);
    options->feature_kind = cli_has(arguments, "features")
                                ? (FeatureKind)kind
                                : default_kind(arguments, &options->learning);
    options->hold_out = (HoldOut)hold_out;
    options->has_file_ids = ids != 0;
    options->has_graph = cli_has(arguments, "graph");
    options->graph = (GraphKind)graph;
    options->intercept = !cli_has(arguments, "no-intercept");
    return ok;
}

static bool read_under(const Arguments *arguments, Method fallback, InitOptions *options,
                       Error *error) {
    return read_model(arguments, fallback, options, error) &&
           read_learning(arguments, options, error) && init_options_check(options, false, error);
}

bool init_options_read(const Arguments *arguments, InitOptions *options, Error *error) {
    if (!source_dialect(arguments, &options->dialect, error) ||
        !read_columns(arguments, options, error)) {
        return false;
    }
    Error objection = {0};
    if (!read_under(arguments, DEFAULT_METHOD, options, &objection) &&
        !read_under(arguments, METHOD_EXACT, options, error)) {
        return false;
    }
    if (method_traits(&options->learning)->shares_sums) {
        console_note("%s%sUnder exact, members will see each other's sums, and can work rows out "
                     "from them.",
                     objection.message, *objection.message ? ". " : "");
    }
    return true;
}
