/* One alarm on one sensor, from its start to its end. */
#pragma once

#include "proto/base/json.h"
#include "proto/health/ballot.h"

typedef enum {
    ENDING_NONE,
    ENDING_RECOVERED,
    ENDING_SHARED,   /* most of the fleet changed alike */
    ENDING_RELEASED, /* by an operator */
} Ending;

typedef struct {
    SeriesName series;
    Finding finding; /* the worst */
    double start_s;
    double end_s; /* NaN while it goes on */
    Ending outcome;
    SensorChange change;  /* for which rows are still withheld, or none... */
    double change_number; /* ...as in WithheldNote */
} Incident;

/* {agent, series, start, end, health, column, direction, size, reason, outcome} */
cJSON *incident_to_json(const Incident *incident, const ModelSpec *spec, const char *agent);
/* Tells incidents apart, and one that has since worsened or ended. */
uint64_t incident_digest(const Incident *incident);
void incident_encode(const Incident *incident, Buffer *out);
/* Damage fails the reader. */
Incident incident_decode(WireReader *reader, const ModelSpec *spec);
