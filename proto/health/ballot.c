#include "proto/health/ballot.h"

#include "proto/base/memory.h"

#include <string.h>

enum {
    BALLOT_VERSION = 1,
    /* A change explains one that is up to this many half octaves larger. */
    SIZE_SLACK = 3,
    MAX_SIZE = 100,
    STEPS_A_WINDOW = 8,
};

static double rounded(double time_s, double window_s) {
    double step_s = window_s / STEPS_A_WINDOW;
    return round(time_s / step_s) * step_s;
}

SensorChange change_of_finding(const Finding *finding, const ModelSpec *spec, double window_s) {
    const ColumnSpec *column = watched_column(spec, finding->column);
    double usuals = finding->usuals > 0 ? finding->usuals : finding->size / column->scale;
    window_s = exp2(round(log2(fmax(window_s, 1))));
    return (SensorChange){.sign = finding->sign,
                          .column = (uint32_t)wire_hash(slice_of(column->name)),
                          .direction = finding->direction,
                          .size = (int32_t)fmin(round(2 * log2(fmax(usuals, 1))), MAX_SIZE),
                          .time_s = rounded(finding->start_s, window_s),
                          .window_s = window_s};
}

SensorChange change_undone(const SensorChange *change, double time_s) {
    SensorChange back = *change;
    back.direction = (change->direction < 0) - (change->direction > 0);
    back.round++;
    back.time_s = rounded(time_s, change->window_s);
    return back;
}

bool change_is_explained(const SensorChange *change, const SensorChange *other) {
    return change->sign == other->sign && change->column == other->column &&
           change->round <= other->round && (double)change->direction * other->direction >= 0 &&
           (double)change->size - other->size <= SIZE_SLACK &&
           fabs(change->time_s - other->time_s) <= fmax(change->window_s, other->window_s);
}

static bool are_equal(const SensorChange *a, const SensorChange *b) {
    return change_is_explained(a, b) && a->direction == b->direction && a->size == b->size &&
           a->round == b->round && a->time_s == b->time_s;
}

void ballot_add(ChangeBallot *ballot, const SensorChange *change) {
    for (ChangeVote *vote = ballot->votes; vote < ballot->votes + ballot->count; vote++) {
        if (are_equal(&vote->change, change)) {
            vote->sensors++;
            return;
        }
    }
    if (ballot->count == BALLOT_MAX_VOTES) {
        memmove(ballot->votes, ballot->votes + 1, --ballot->count * sizeof(ChangeVote));
    }
    ballot->votes[ballot->count++] = (ChangeVote){*change, 1};
}

static uint64_t count_alike(const ChangeBallot *ballot, const SensorChange *change) {
    uint64_t alike = 0;
    for (const ChangeVote *vote = ballot->votes; vote < ballot->votes + ballot->count; vote++) {
        alike += change_is_explained(change, &vote->change) ? vote->sensors : 0;
    }
    return u64_min(alike, ballot->sensors);
}

bool ballots_share(const ChangeBallot *own, const ChangeBallot *others, size_t count,
                   const SensorChange *change) {
    uint64_t sensors = own->sensors;
    uint64_t alike = u64_max(count_alike(own, change), 1);
    for (size_t i = 0; i < count; i++) {
        sensors += others[i].sensors;
        alike += count_alike(&others[i], change);
    }
    return alike > 1 && 2 * alike > sensors;
}

void ballot_encode(const ChangeBallot *ballot, Buffer *out) {
    wire_put_u8(out, BALLOT_VERSION);
    wire_put_u32(out, ballot->sensors);
    wire_put_u8(out, (uint8_t)ballot->count);
    for (const ChangeVote *vote = ballot->votes; vote < ballot->votes + ballot->count; vote++) {
        wire_put_u8(out, (uint8_t)vote->change.sign);
        wire_put_u32(out, vote->change.column);
        wire_put_u8(out, (uint8_t)((vote->change.direction >= 0) + (vote->change.direction > 0)));
        wire_put_u8(out, (uint8_t)vote->change.size);
        wire_put_u8(out, (uint8_t)u64_min(vote->change.round, UINT8_MAX));
        wire_put_f64(out, vote->change.time_s);
        wire_put_f32(out, (float)vote->change.window_s);
        wire_put_u32(out, vote->sensors);
    }
}

void ballot_decode(ChangeBallot *ballot, WireReader *reader) {
    reader->failed |= wire_get_u8(reader) != BALLOT_VERSION;
    ballot->sensors = wire_get_u32(reader);
    ballot->count = wire_get_u8(reader);
    reader->failed |= ballot->count > BALLOT_MAX_VOTES;
    ballot->count = reader->failed ? 0 : ballot->count;
    for (ChangeVote *vote = ballot->votes; vote < ballot->votes + ballot->count; vote++) {
        vote->change.sign = wire_get_u8(reader);
        vote->change.column = wire_get_u32(reader);
        vote->change.direction = wire_get_u8(reader) - 1;
        vote->change.size = wire_get_u8(reader);
        vote->change.round = wire_get_u8(reader);
        vote->change.time_s = wire_get_f64(reader);
        vote->change.window_s = wire_get_f32(reader);
        vote->sensors = wire_get_u32(reader);
    }
}
