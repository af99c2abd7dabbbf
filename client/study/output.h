/* What the studies share: figures on disk, and results that are JSON first and tables second. */
#pragma once

#include "client/common/chart.h"
#include "client/common/cli.h"

/* -o DIR. */
extern const Option FIGURE_OPTIONS[];

/* Makes the folder of -o, so that a wrong path shows before the long work. */
bool figures_prepare(const Arguments *arguments, Error *error);
/* Writes DIR/NAME.svg, if -o was given. */
bool figures_write(const Arguments *arguments, const char *name, const Chart *chart, Error *error);

/* Prints an array of flat objects under a title, with their keys as the header. */
void study_print_table(const char *title, const cJSON *records);
