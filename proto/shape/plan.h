/* From sample files to a model and its learning settings, in three steps:
 *
 *     plan_draft()   profiles the files and chooses the columns
 *     plan_read()    turns a file into rows, from which the caller fills a Sample
 *     plan_finish()  scales and tunes on that sample
 */
#pragma once

#include "proto/shape/columns/profiles.h"
#include "proto/shape/tune/tune.h"

enum { PLAN_LEAST_ROWS = 2 };

typedef enum { ROLE_LEFT_OUT, ROLE_TARGET, ROLE_INPUT } Role;
extern const char *const ROLE_NAMES[];

typedef struct {
    Role role;
    const char *reason; /* why a column is left out */
    bool is_undecided;  /* left out only for what these rows happen to lack */
    bool is_setting;    /* sent only when it changes */
    bool has_codes;     /* its bounds shut out sentinels */
} Verdict;

typedef struct {
    InitOptions options;
    Inputs files;
    Profiles profiles;
    Verdict *verdicts;         /* one for each of the profiles */
    const char *likely_series; /* a column that seems to tell devices apart, or NULL */
    bool lacks_inputs;         /* why plan_draft() failed */
    ModelSpec spec;
    Learning learning;
    bool is_shuffled;  /* see SiteHost; set it before plan_finish() */
    bool lowers_batch; /* its fleet will share small batches, so they do not limit the model */
    size_t agent_count;
    GraphKind graph;
    RowCounts counts; /* of what plan_read() has read of the plan's files */
    TuneScores scores;
    size_t message_bytes; /* of a summary, or else of an estimate */
    cJSON *warnings;      /* an array of the sentences printed so far */
} Plan;

/* For a plan that has its options, files, learning settings, agents and list of warnings. With no
 * files, its model gets no inputs, and is left to the agents. */
bool plan_draft(Plan *plan, Error *error);
/* Gives a model that has its inputs the features that tuning starts from. */
void plan_draft_features(const InitOptions *options, ModelSpec *spec);
void plan_free(Plan *plan);

typedef void RowSink(void *context, const Rows *rows);
/* Reads under the plan's present model, and adds to `counts`. */
bool plan_read(Plan *plan, const Input *file, RowCounts *counts, RowSink *sink, void *context,
               Error *error);
bool plan_finish(Plan *plan, Sample *sample, Error *error);
/* Those two steps, with each of the plan's files as one stream. */
bool plan_tune_on_files(Plan *plan, Error *error);

/* `learning.shape`, or NULL. */
cJSON *plan_wishes(const Plan *plan);

void plan_warn(Plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);
/* Warns if a model with these held-out errors is no better than the simpler ones. `alone` is
 * the error of an agent on its own, or NaN. */
void plan_judge(Plan *plan, TuneScores scores, double alone);

/* The steps' parts, each in a file of its own. */

/* Sets the long table, the prefixes and the time columns of the model, and renews the profiles to
 * match. Columns of ids are added to the categorical ones. */
bool plan_choose_spelling(Plan *plan, Error *error);
/* Whether the target's words make it a class unasked. The profiles are then out of date. */
bool plan_finds_classes(Plan *plan);
/* Gives the target its classes, and refuses flags that do not go with them. */
bool plan_choose_classes(Plan *plan, const Profile *column, Error *error);
bool plan_choose_columns(Plan *plan, Error *error);
/* From the flag, or else from the profiles. */
void plan_find_time_columns(Plan *plan);
/* Marks the verdicts of the columns that are sent only when they change. */
void plan_find_settings(Plan *plan);
/* Whether one of the words in the column's name is among `words`. */
bool plan_name_has(const Profile *column, const char *words);
extern const char ID_WORDS[];
/* Whether the column's numbers are ids. */
bool plan_holds_ids(const Plan *plan, const Profile *column);
/* The different values of a column, or as many as its profile holds. */
size_t plan_count_values(const Profile *column);
void plan_add_derived(Plan *plan, Derive derive);
bool plan_choose_time(Plan *plan, Error *error);
/* For a model that has its time columns: the order of its dates, its midnight, and its zone. */
void plan_find_time_habits(Plan *plan);
/* For a model that has its time columns. Says which they are. */
bool plan_choose_step(Plan *plan, Error *error);
static inline bool plan_joins(const Plan *plan) {
    return plan->options.join_max_age_s > 0 || plan->spec.long_table.name;
}
/* Whether a column looks like part of a row's time. */
bool plan_is_time(const Profile *column);
/* Warns of likely sentinels, stray text, and inputs that may give a target away. */
void plan_advise(Plan *plan);
/* Once the rows are read. */
void plan_warn_of_merged_sensors(Plan *plan);
/* Warns if the rows seem to be those of several devices in turn, and sets `likely_series`. */
void plan_propose_series(Plan *plan);
/* Sets the columns' transforms, stand-ins, floors, and bounds against far-off values. */
bool plan_choose_repairs(Plan *plan, Error *error);

/* For an input: rows that have the targets, but not it. Several inputs may cost the same row. */
uint64_t plan_rows_lost(const Plan *plan, const Profile *column, Role role);
bool plan_takes_time_from(const Plan *plan, const Profile *column);
/* What was kept and left out, and why. */
cJSON *plan_columns_to_json(const Plan *plan);
/* Appends a phrase such as "256 fourier features of width 6.3, ridge with lambda 18". */
void plan_describe_model(const Plan *plan, Buffer *out);
