/* A guard as bytes. */
#include "proto/health/guard_state.h"

#include "proto/base/memory.h"

/* Format 1, of release 0.2, starts with a count of sensors, which is never the mark. */
static const uint32_t MARK = UINT32_MAX;
enum { GUARD_VERSION = 2 };

void guard_encode(const Guard *guard, Buffer *out) {
    wire_put_u32(out, MARK);
    wire_put_u8(out, GUARD_VERSION);
    elders_encode(guard->elders, out);
    recent_map_encode(&guard->watches, out);
    recent_map_encode(&guard->at_change, out);
    withheld_encode(&guard->withheld, out);
    faults_encode(&guard->faults, out);
    faults_encode(&guard->heard, out);
    ballot_encode(&guard->ballot, out);
    wire_put_u64(out, guard->incidents_begun);
    wire_put_u64(out, guard->incidents_ended);
    for (size_t i = 0; i < size_min(guard->incidents_ended, GUARD_MAX_INCIDENTS); i++) {
        incident_encode(&guard->ended[i], out);
    }
}

static void decode_watches(RecentMap *watches, const Judge *judge, WireReader *reader) {
    recent_map_decode(watches, reader);
    for (const RecentEntry *entry = watches->oldest; entry; entry = entry->newer) {
        const Watch *watch = entry->value;
        reader->failed |= entry->size != watch_bytes(judge) ||
                          !finding_is_sound(&watch->now, judge->spec) ||
                          !finding_is_sound(&watch->worst, judge->spec) ||
                          !finding_is_sound(&watch->inherited, judge->spec);
    }
}

static void check_elders(const Guard *guard, WireReader *reader) {
    for (const RecentEntry *entry = guard->watches.oldest; entry && !reader->failed;
         entry = entry->newer) {
        const Judge *judge = NULL;
        reader->failed = ((const Watch *)entry->value)->has_elder != 0 &&
                         !elders_find(guard->elders, entry->key.data, &judge);
    }
}

/* The start of a sensor in format 1, and each of its columns. */
typedef struct {
    double unused[4];
    double is_quarantined;
    double is_frozen;
    double more_unused[6];
} SensorFormat1;

typedef struct {
    double rows;
    double changes;
    double last;
    double run;
    double longest_run;
    double rest;
    double rest_rows;
    double low;
    double high;
    double unused[7];
    double straying;
    double more_unused[2];
} ColumnFormat1;

/* What it was judged against is gone, so a verdict is carried over as it stands. */
static void migrate_sensor(Guard *guard, const RecentEntry *entry) {
    static const double SHIFTED_LEVEL = 16;
    const Judge *judge = &guard->judge;
    const SensorFormat1 *old = entry->value;
    const ColumnFormat1 *columns = (const ColumnFormat1 *)(old + 1);
    Watch *watch = recent_map_use(&guard->watches, entry->key, entry->tag, watch_bytes(judge));
    double time_s = (double)entry->tag;
    Finding finding = {.sign = SIGN_INHERITED, .start_s = time_s};
    for (size_t w = 0; w < judge->watched_count; w++) {
        const ColumnFormat1 *column = &columns[judge->watched[w]];
        Spell *spell = sensor_spell((Sensor *)watch->sensor, w);
        *spell = (Spell){.rows = column->rows - column->run,
                         .changes = column->changes,
                         .low = column->changes > 0 ? column->low : column->last,
                         .high = column->changes > 0 ? column->high : column->last,
                         .last = column->last,
                         .still = column->run,
                         .still_s = time_s,
                         .longest = {column->longest_run, column->rest_rows}};
        if (spell_is_frozen(spell)) {
            watch->now = (Finding){HEALTH_FROZEN, SIGN_FROZEN, (uint32_t)judge->watched[w],
                                   .size = spell->still, .start_s = time_s};
        }
        bool is_shifted = w < judge->watched_inputs && column->straying >= SHIFTED_LEVEL &&
                          spell_is_lively(spell);
        finding.health = is_shifted ? HEALTH_SHIFTED : finding.health;
    }
    finding.health = old->is_quarantined != 0 ? HEALTH_QUARANTINED : finding.health;
    if (finding.health && !watch->now.health) {
        watch->now = watch->inherited = finding;
    }
    watch->worst = watch->now;
    watch->start_s = watch->last_s = time_s;
    guard->incidents_begun += watch->now.health != HEALTH_OK;
}

/* Nothing is left to weigh their doubt, so they wait for a release. */
static bool end_pending(void *context, const RowBlock *row, WithheldNote *note) {
    (void)context;
    (void)row;
    note->verdict = note->verdict == ROW_PENDING ? ROW_CHANGED : note->verdict;
    return true;
}

static void decode_format_1(Guard *guard, WireReader *reader) {
    const ModelSpec *spec = guard->judge.spec;
    size_t least_bytes =
        sizeof(SensorFormat1) + (spec->input_count + spec->target_count) * sizeof(ColumnFormat1);
    RecentMap sensors = {0};
    recent_map_decode(&sensors, reader);
    for (const RecentEntry *entry = sensors.oldest; entry; entry = entry->newer) {
        reader->failed |= entry->size < least_bytes;
        if (!reader->failed) {
            migrate_sensor(guard, entry);
        }
    }
    recent_map_free(&sensors);
    guard->ballot.sensors = (uint32_t)guard->watches.count;
    withheld_decode_format_1(&guard->withheld, reader);
    withheld_sift(&guard->withheld, NULL, end_pending, NULL);
    double neighbours_votes[3];
    wire_get_doubles(reader, neighbours_votes, COUNT_OF(neighbours_votes));
}

void guard_decode(Guard *guard, WireReader *reader) {
    WireReader ahead = *reader;
    if (wire_get_u32(&ahead) != MARK) {
        decode_format_1(guard, reader);
        return;
    }
    *reader = ahead;
    reader->failed |= wire_get_u8(reader) != GUARD_VERSION;
    guard->elders = elders_decode(reader, guard->judge.spec, guard->false_alarms);
    decode_watches(&guard->watches, &guard->judge, reader);
    decode_watches(&guard->at_change, &guard->judge, reader);
    check_elders(guard, reader);
    withheld_decode(&guard->withheld, reader);
    guard->faults = faults_decode(reader, guard->judge.spec);
    guard->heard = faults_decode(reader, guard->judge.spec);
    guard->barred_until = faults_reach(&guard->heard);
    ballot_decode(&guard->ballot, reader);
    guard->incidents_begun = wire_get_u64(reader);
    guard->incidents_ended = wire_get_u64(reader);
    for (size_t i = 0; i < size_min(guard->incidents_ended, GUARD_MAX_INCIDENTS); i++) {
        guard->ended[i] = incident_decode(reader, guard->judge.spec);
    }
}
