/* Stands between an agent's rows and its sums. It keeps a verdict on each sensor, withholds rows
 * that contradict the fleet, and remembers incidents.
 *
 * Verdicts follow from the rows and from the other agents' ballots. A ballot that comes late leads
 * to what it would have led to in time, since the rows of a change are then judged again. */
#pragma once

#include "proto/features/partial_rows.h"
#include "proto/health/faults.h"
#include "proto/health/incident.h"
#include "proto/health/withheld.h"

typedef struct Guard Guard;

/* `spec` must outlive it. For `false_alarms`, see judge_new(). */
Guard *guard_new(const ModelSpec *spec, double false_alarms);
/* Takes NULL too. */
void guard_free(Guard *guard);

/* Appends to `admitted` those of `rows` that pass, and earlier ones that they clear. `partial` may
 * be NULL. */
void guard_screen(Guard *guard, const RowBlock *rows, const PartialRows *partial, double arrival_s,
                  RowBlock *admitted);
/* Copies the ballots of the fleet's other members. One without a sensor has an empty ballot. */
void guard_hear(Guard *guard, const ChangeBallot *others, size_t count);
/* Copies the faults that the agent's other guards have found in this model's columns. It withholds
 * their rows until it hears otherwise. Returns whether it may already have admitted some. */
bool guard_hear_faults(Guard *guard, const FaultList *faults);
/* Accepts each change that the fleet shares, and appends the rows that this clears, or that are no
 * longer part of a fault. */
void guard_consult(Guard *guard, RowBlock *admitted);
void guard_release(Guard *guard, Release release, RowBlock *admitted);
/* The next rows are those of that record. These releases lie ahead of it in the log, so their rows
 * are judged, but not withheld. They are borrowed until the next call. */
void guard_turn_to(Guard *guard, uint64_t record, const Release *releases, size_t count);
/* Takes on the faults and alarms of the version before, which has seen rows that it has not. */
void guard_inherit(Guard *guard, const Guard *old);

void guard_encode(const Guard *guard, Buffer *out);
/* Fills a new guard, also from the state of release 0.2. Damage fails the reader. */
void guard_decode(Guard *guard, WireReader *reader);

enum { GUARD_VIEW_ROWS = 200, GUARD_MAX_INCIDENTS = 100 };

/* A guard as it stood at one moment. It never changes, and its references are counted atomically,
 * so any thread may hold one. */
typedef struct {
    _Atomic size_t references;
    RecentMap unwell; /* the Finding of each series whose health is not ok, with that as its tag */
    RecentMap latest_sensors; /* for guard_view_alarms() */
    double false_alarms;
    bool is_alone;
    bool is_asking; /* another ballot could change a verdict */
    size_t sensor_count;
    ChangeBallot ballot;
    Withheld latest; /* up to GUARD_VIEW_ROWS */
    size_t kept_rows;
    FaultList faults; /* its own */
    FaultList heard;
    uint64_t faults_digest;
    uint64_t heard_digest;
    /* Up to GUARD_MAX_INCIDENTS that go on, and then as many that have ended, the latest first. */
    Incident *incidents;
    size_t incident_count;
    uint64_t incidents_begun;
    uint64_t incidents_ended;
    uint64_t incident_digest; /* changes when one starts, worsens or ends */
} GuardView;

GuardView *guard_view(const Guard *guard);
/* These two take NULL too. */
GuardView *guard_view_retain(const GuardView *view);
void guard_view_release(const GuardView *view);
/* NULL for a series that is well. */
const Finding *guard_view_finding(const GuardView *view, const char *series);

/* An array of up to `most` that go on, and as many that have ended. */
cJSON *guard_view_incidents(const GuardView *view, const ModelSpec *spec, const char *agent,
                            size_t most);

/* The finding that each row, which follows those of the view, will leave its sensor with.
 * `sensors` starts as {0}, and carries their state on to the next call. */
void guard_view_foretell(const GuardView *view, const ModelSpec *spec, RecentMap *sensors,
                         RowTurns rows, Finding *findings);
