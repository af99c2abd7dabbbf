/* What a person has asked of a model, by the flags of init. */
#pragma once

#include "proto/base/names.h"
#include "proto/fit/settings.h"
#include "proto/fleet/graph.h"
#include "proto/rows/piece.h"
#include "proto/shape/listener.h"
#include "proto/shape/tune/sample.h"

enum { MAX_LAG_COUNT = 256 };

typedef enum { PERSONAL_AUTO, PERSONAL_ON, PERSONAL_OFF } PersonalChoice;
typedef enum { HAC_DEFAULT, HAC_AUTO, HAC_GIVEN } HacChoice;

typedef struct {
    Listener listener;
    Dialect dialect; /* borrows from the arguments */
    bool is_shared;  /* the rows are one agent's, and others have more */
    bool is_metered;
    bool classifies; /* by its flag, or since the target is text */
    bool intercept;
    bool tune_lambda;
    bool has_file_ids;
    bool has_graph;
    Transform transform; /* of the targets */
    NameList targets;
    NameList inputs;
    NameList ignored;
    NameList later; /* columns that a sample left open: they may yet join the listed inputs */
    NameList categorical;
    NameList fills; /* COLUMN=VALUE */
    NameList missing;
    double join_max_age_s;

    NameList time_columns;
    TimeUnit time_unit;
    double utc_offset_hours;
    const struct Zone *zone; /* or NULL */
    double resample_s;       /* 0 for none */
    unsigned derives;        /* a bit for each Derive */
    size_t lags[MAX_LAG_COUNT];
    size_t lag_count;
    NameList lagged; /* empty for the targets */
    size_t horizons[MAX_LAG_COUNT];
    size_t horizon_count;
    size_t ahead; /* the furthest of them, or 0 */
    SeriesSpec series;

    FeatureKind feature_kind;
    size_t feature_count; /* 0 when not given */
    uint64_t seed;
    double lengthscale; /* 0 to tune it */
    HoldOut hold_out;
    Learning learning;
    HacChoice hac;
    PersonalChoice personal;

    size_t agent_count; /* 0 when not given */
    GraphKind graph;
} InitOptions;

/* Refuses flags that do not go together. */
bool init_options_check(const InitOptions *options, bool has_classes, Error *error);
void init_options_free(InitOptions *options);
