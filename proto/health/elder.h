/* Sensors that an earlier version of the model goes on judging. What a sensor was like before its
 * alarm is known only in that version's columns and scales, once the log has let those rows go. */
#pragma once

#include "proto/health/sensor.h"

/* A list, of one for each such version. NULL is the empty one. */
typedef struct Elder Elder;

/* Copies in a sensor that has been judged under `theirs`. `own` is the present model, and must
 * outlive the list. */
void elders_add(Elder **list, const ModelSpec *own, const Judge *theirs, double false_alarms,
                const char *series, const Sensor *sensor);
/* The sensor of that series and its judge, or NULL. */
Sensor *elders_find(const Elder *list, const char *series, const Judge **judge);
/* As sensor_judge(), for a series that it has. The row and the findings are in the terms of `own`.
 */
Judgement elders_judge(const Elder *list, const char *series, const SensorRow *row);
void elders_free(Elder *list);

void elders_encode(const Elder *list, Buffer *out);
/* Damage fails the reader. */
Elder *elders_decode(WireReader *reader, const ModelSpec *own, double false_alarms);
