/* A topology, for people. */
#pragma once

#include "client/common/cli.h"

/* Prints the body of /v1/topology to stdout: as JSON under --json, or else its figures and each
 * agent's weights. */
void topology_table_print(const Arguments *arguments, const cJSON *topology);
/* Reads a topology object or a fleet file; "-" is standard input. */
cJSON *topology_file_read(const char *path, Error *error);
/* Whether that was a whole fleet file. */
bool topology_file_is_fleet(const cJSON *json);
