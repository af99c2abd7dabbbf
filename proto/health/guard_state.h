/* What the files of the guard share. */
#pragma once

#include "proto/health/guard.h"
#include "proto/health/sensor.h"

/* All that is kept for one series. Stored as it is. */
typedef struct {
    double rows;
    double first_s; /* by its rows' own times, where they have any */
    double last_s;
    double has_pending;
    double start_s; /* of the incident that goes on */
    Finding now;
    Finding worst;
    Finding inherited; /* from release 0.2: it stands until the sensor changes again */

    SensorChange change; /* that goes on, and that the fleet is asked about */
    double change_number;
    double change_arrival_s; /* NaN once its rows are no longer all kept */
    SensorChange earlier;    /* the milder one that it grew out of, while they are */
    double earlier_number;
    SensorChange shared;   /* the last that was */
    SensorChange votes[2]; /* its last, on its errors and on its inputs */
    double sensor[];       /* a Sensor */
} Watch;

struct Guard {
    Judge judge;
    double false_alarms;
    RecentMap watches;
    RecentMap at_change; /* a Watch as it stood when it reported a change */
    Withheld withheld;
    ChangeBallot ballot;
    Incident ended[GUARD_MAX_INCIDENTS]; /* the latest, in a ring */
    uint64_t incidents_begun;
    uint64_t incidents_ended;

    const Release *foreseen; /* the rest is not stored */
    size_t foreseen_count;
    ChangeBallot *others;
    size_t other_count;
    bool has_news; /* since the last guard_consult() */
};

static inline size_t watch_bytes(const Judge *judge) {
    return sizeof(Watch) + judge->sensor_bytes;
}

/* Judges the one row, and keeps `now` and the counts of the watch. */
Judgement watch_judge(Watch *watch, const Judge *judge, const RowBlock *row, double arrival_s,
                      bool is_alone);
/* The incident that goes on. */
Incident watch_incident(const Watch *watch, const char *series);
bool guard_is_alone(const Guard *guard);
