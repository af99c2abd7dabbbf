/* Looks for a column that tells interleaved devices apart. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/rows/time/record_time.h"

#include <math.h>

enum { MAX_RECORDS = 20000, MAX_CANDIDATES = 32, CLASH_ONE_IN = 20 };

typedef struct {
    const Profile *profile;
    size_t column;     /* in the binding */
    RecentMap times;   /* the last of each value */
    uint64_t returns;  /* records whose value had been seen */
    uint64_t clashes;  /* of those, the ones that were no later than the last with it */
    uint64_t switches; /* records whose value is not that of the record before */
} Candidate;

typedef struct {
    Candidate candidates[MAX_CANDIDATES];
    size_t count;
    uint64_t records;
    uint64_t clashes; /* records that were no later than the one before */
} SeriesEvidence;

static bool is_named_like_a_device(const Profile *column) {
    return scan_is_word(slice_of(column->name),
                        "device device_id deviceid sensor sensor_id sensorid station station_id "
                        "node node_id host id meter meter_id serial topic");
}

static void note_record(Candidate *candidate, Slice value, double time_s) {
    RecentMap *times = &candidate->times;
    candidate->switches += times->newest && !slice_equal(times->newest->key, value);
    size_t known = times->count;
    double *last_s = recent_map_use(times, value, 0, sizeof *last_s);
    candidate->returns += times->count == known;
    candidate->clashes += times->count == known && time_s <= *last_s;
    *last_s = time_s;
}

static void count_clashes(const Plan *plan, const Input *file, SeriesEvidence *evidence) {
    RecordTime times = record_time_new(&plan->spec);
    for (size_t i = 0; i < plan->profiles.count && evidence->count < MAX_CANDIDATES; i++) {
        const Profile *column = &plan->profiles.columns[i];
        if (column->varies && !column->has_fractions && !column->is_target &&
            !plan_is_time(column)) {
            evidence->candidates[evidence->count++] =
                (Candidate){column, .column = binding_want(&times.binding, column->name)};
        }
    }
    Error ignored; /* the file has been read once already */
    Look look = look_open(file, &plan->options, &plan->spec, &ignored);
    double previous_s = NAN;
    for (Record record; evidence->records < MAX_RECORDS && look_next(&look, &record, &ignored);) {
        double time_s = NAN;
        if (record_time_read(&times, &record, look_dialect(&look)->dates, &time_s)) {
            time_s = NAN;
        } else if (look_is_repeat(&look, &record)) {
            continue;
        }
        evidence->records++;
        evidence->clashes += time_s <= previous_s;
        previous_s = time_s;
        for (size_t i = 0; i < evidence->count; i++) {
            const Slice *cell =
                binding_cell(&times.binding, evidence->candidates[i].column, &record);
            note_record(&evidence->candidates[i], cell ? *cell : slice_of(""), time_s);
        }
    }
    look_close(&look, &ignored);
    record_time_free(&times);
}

/* Its values take turns, and the times of each run forwards. Unless the file's own times clash,
 * that holds for any category, so then the name has to speak for it. */
static bool tells_devices_apart(const SeriesEvidence *evidence, const Candidate *candidate) {
    return candidate->returns * 2 >= evidence->records &&
           candidate->switches * 2 > evidence->records &&
           candidate->clashes * CLASH_ONE_IN <= candidate->returns &&
           (evidence->clashes * 3 > evidence->records ||
            is_named_like_a_device(candidate->profile));
}

void plan_propose_series(Plan *plan) {
    if (spec_has_series(&plan->spec) || plan_joins(plan)) {
        return;
    }
    SeriesEvidence evidence = {0};
    count_clashes(plan, &plan->files.items[0], &evidence);
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; i < evidence.count; i++) {
        Candidate *candidate = &evidence.candidates[i];
        if (tells_devices_apart(&evidence, candidate) && candidate->times.count < fewest) {
            fewest = candidate->times.count;
            plan->likely_series = candidate->profile->name;
        }
        recent_map_free(&candidate->times);
    }
    if (plan->likely_series) {
        plan_warn(plan,
                  "%s seems to hold the rows of %zu devices in turn. Add --series %s, so that each "
                  "has its own lags, joins and personal model.",
                  plan->files.items[0].name, fewest, plan->likely_series);
    }
}
