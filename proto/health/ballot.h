/* Whether most of the fleet's sensors changed at about the same time, and alike.
 *
 * Each agent tells all others how many sensors it has, and how they have changed. Other sites read
 * this, so it holds counts, rounded times and sizes relative to each sensor's own past. */
#pragma once

#include "proto/base/wire.h"
#include "proto/health/finding.h"

/* Stored as it is. */
typedef struct {
    Sign sign;       /* SIGN_ERRORS or SIGN_INPUT; SIGN_NONE for no change */
    uint32_t column; /* a hash of its name, which outlasts a version of the model */
    int32_t direction;
    int32_t size; /* in half octaves of usual distances */
    /* How many shared changes its sensor had just had. The votes for one cannot excuse the next,
     * though in rows without times all seem to come at once. */
    uint64_t round;
    double time_s;
    double window_s; /* what counts as about the same time */
} SensorChange;

typedef struct {
    SensorChange change;
    uint32_t sensors;
} ChangeVote;

enum { BALLOT_MAX_VOTES = 48 };

/* One agent's. Starts as {0}. */
typedef struct {
    uint32_t sensors;
    size_t count;
    ChangeVote votes[BALLOT_MAX_VOTES]; /* the latest, oldest first */
} ChangeBallot;

SensorChange change_of_finding(const Finding *finding, const ModelSpec *spec, double window_s);
/* The way back, at that time. */
SensorChange change_undone(const SensorChange *change, double time_s);
/* Whether `other` came at about the same time, went the same way, and was not much smaller. */
bool change_is_explained(const SensorChange *change, const SensorChange *other);

/* One sensor's. */
void ballot_add(ChangeBallot *ballot, const SensorChange *change);
/* `own` includes the change. */
bool ballots_share(const ChangeBallot *own, const ChangeBallot *others, size_t count,
                   const SensorChange *change);

void ballot_encode(const ChangeBallot *ballot, Buffer *out);
/* Damage fails the reader. */
void ballot_decode(ChangeBallot *ballot, WireReader *reader);
