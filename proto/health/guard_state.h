/* What the files of the guard share. */
#pragma once

#include "proto/health/elder.h"
#include "proto/health/guard.h"

/* All that is kept for one series. Stored as it is. */
typedef struct {
    double rows;
    double first_s; /* by its rows' own times, where they have any */
    double last_s;
    double has_pending;
    double start_s; /* of the incident that goes on */
    Finding now;
    Finding worst;
    Finding inherited;       /* from release 0.2: it stands until the sensor changes again */
    double has_elder;        /* which judges it in place of `sensor` */
    double rows_under_elder; /* that the elder has found healthy, and `sensor` has learned */

    double last_admitted; /* these two are places: see faults.h */
    double kept_from;     /* of the first row that it has not passed since the last that it did */
    double blamed;        /* the column of the fault that goes on, and 1 more; or 0 */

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
    Elder *elders;
    Withheld withheld;
    FaultList faults;
    FaultList heard;
    ChangeBallot ballot;
    Incident ended[GUARD_MAX_INCIDENTS]; /* the latest, in a ring */
    uint64_t incidents_begun;
    uint64_t incidents_ended;

    double record; /* the rest is not stored */
    const Release *foreseen;
    size_t foreseen_count;
    ChangeBallot *others;
    size_t other_count;
    double barred_until; /* no fault that it has heard of goes past this place */
    bool has_news;       /* since the last guard_consult() */
    bool may_unbar;      /* likewise */
};

static inline size_t watch_bytes(const Judge *judge) {
    return sizeof(Watch) + judge->sensor_bytes;
}

/* Judges the one row, and keeps `now` and the counts of the watch. Of `setting`, it fills in the
 * readings, and the time if the row has one. */
Judgement watch_judge(Watch *watch, const Judge *judge, const Elder *elders, const RowBlock *row,
                      SensorRow setting);
/* The incident that goes on. */
Incident watch_incident(const Watch *watch, const char *series);
bool guard_is_alone(const Guard *guard);

/* guard_faults.c */

/* `finding` is what the row at that place is withheld for, if anything. */
void guard_follow_fault(Guard *guard, Watch *watch, const char *series, const Finding *finding,
                        double place);
/* Appends the barred rows that are no longer part of a fault. */
void guard_unbar(Guard *guard, RowBlock *admitted);
