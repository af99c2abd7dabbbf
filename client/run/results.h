/* What a run found, for a terminal, a script and a browser. */
#pragma once

#include "client/run/comparison.h"

typedef struct {
    Plan plan;
    Dataset dataset;
    Sample sample;
    Trial trial;
    Comparison comparison;
    size_t test_file_count;
} Run;

void results_print(const Run *run);
/* Which columns were taken, and why. */
cJSON *results_columns(const Run *run);
cJSON *results_to_json(const Run *run);
/* One page, with no script and no outside requests. */
bool results_to_html(const Run *run, Buffer *out, Error *error);

/* Appends two sentences: what was learned, and which rows it was scored on. */
void results_describe(const Run *run, Buffer *out);
/* Appends a sentence on the accuracy, for classes. */
void results_describe_classes(const Run *run, Buffer *out);
/* Appends where an agent's rows came from. */
void results_describe_source(const Run *run, size_t agent, Buffer *out);
/* What the ways from `first` on were scored on: WAY_OWN or WAY_FLEET. */
const char *results_rows_heading(const Run *run, Way first);
/* How many columns of errors to show: each target's, and with several that over all. */
size_t results_error_columns(const Run *run);
const char *results_error_heading(const Run *run, size_t column);
