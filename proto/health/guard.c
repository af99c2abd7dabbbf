#include "proto/health/guard_state.h"

#include "proto/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Changes are at about the same time within this many rows. Where rows have no times of their own,
 * they may have been fed at any pace, so it is then at least an hour. */
static const double WINDOW_ROWS = 256;
static const double HOUR_S = 3600;
enum { MAX_REWINDS = 64 };
/* Enough for a fresh sensor to raise alarms of its own. */
static const double HANDOVER_ROWS = 512;

Guard *guard_new(const ModelSpec *spec, double false_alarms) {
    Guard *guard = mem_alloc(1, sizeof *guard);
    guard->judge = judge_new(spec, false_alarms);
    guard->false_alarms = false_alarms;
    guard->watches = spec_series_table(spec);
    guard->at_change = (RecentMap){.max_count = MAX_REWINDS};
    guard->withheld.rows = block_new(spec->input_count, spec->target_count);
    return guard;
}

void guard_free(Guard *guard) {
    if (guard) {
        judge_free(&guard->judge);
        recent_map_free(&guard->watches);
        recent_map_free(&guard->at_change);
        withheld_free(&guard->withheld);
        elders_free(guard->elders);
        faults_free(&guard->faults);
        faults_free(&guard->heard);
        free(guard->others);
        free(guard);
    }
}

bool guard_is_alone(const Guard *guard) {
    return guard->other_count == 0 && guard->watches.count <= 1;
}

Judgement watch_judge(Watch *watch, const Judge *judge, const Elder *elders, const RowBlock *row,
                      SensorRow setting) {
    RowNote note = block_note(row, 0);
    watch->last_s = setting.time_s = isnan(note.time_s) ? setting.time_s : note.time_s;
    watch->first_s = watch->rows++ > 0 ? watch->first_s : watch->last_s;
    setting.inputs = row->inputs;
    setting.targets = row->targets;
    setting.stand_ins = note.stand_ins;
    Judgement judgement = watch->has_elder != 0
                              ? elders_judge(elders, block_series(row, 0), &setting)
                              : sensor_judge((Sensor *)watch->sensor, judge, &setting);
    /* An elder knows none of the columns that have been added since. */
    if (watch->has_elder != 0 && judgement.verdict == ROW_ADMITTED && !judgement.finding.health) {
        sensor_judge((Sensor *)watch->sensor, judge, &setting);
        watch->has_elder = ++watch->rows_under_elder < HANDOVER_ROWS;
    }
    if (watch->inherited.health > judgement.finding.health) {
        judgement.finding = watch->inherited;
    }
    if (watch->inherited.health == HEALTH_QUARANTINED && !judgement.fault.health) {
        judgement.fault = watch->inherited;
        judgement.fault.column = (uint32_t)judge->spec->input_count;
        judgement.verdict = judgement.verdict == ROW_ADMITTED ? ROW_CHANGED : judgement.verdict;
    }
    watch->now = judgement.finding;
    return judgement;
}

Incident watch_incident(const Watch *watch, const char *series) {
    Incident incident = {.finding = watch->worst, .start_s = watch->start_s, .end_s = NAN};
    snprintf(incident.series.text, sizeof incident.series.text, "%s", series);
    return incident;
}

static Incident *end_incident(Guard *guard, Watch *watch, const char *series, Ending outcome) {
    Incident *incident = &guard->ended[guard->incidents_ended++ % GUARD_MAX_INCIDENTS];
    *incident = watch_incident(watch, series);
    incident->end_s = fmax(watch->last_s, watch->start_s);
    incident->outcome = outcome;
    watch->now = watch->worst = (Finding){0};
    return incident;
}

static void follow_incident(Guard *guard, Watch *watch, const char *series) {
    const Finding *now = &watch->now;
    Finding *worst = &watch->worst;
    if (now->health && !worst->health) {
        watch->start_s = now->start_s;
        guard->incidents_begun++;
    }
    if (now->health > worst->health ||
        (now->health && now->health == worst->health && now->usuals >= worst->usuals)) {
        *worst = *now;
    } else if (!now->health && worst->health) {
        Incident *incident = end_incident(guard, watch, series, ENDING_RECOVERED);
        bool has_withheld = incident->finding.health == HEALTH_QUARANTINED;
        incident->change = has_withheld ? watch->change : (SensorChange){0};
        incident->change_number = watch->change_number;
    }
}

/* What becomes of the rows that a sensor has in the list. */
typedef struct {
    RowBlock *admitted;
    double allowance;
    double change;
    Withheld *taken;
    const FaultList *heard;
} Sifting;

/* For a row that its own sensor has cleared. */
static void admit_unless_barred(const Sifting *sifting, const RowBlock *row, WithheldNote *note) {
    bool is_barred = faults_cover(sifting->heard, block_series(row, 0), note->place, note->place);
    note->verdict = is_barred ? ROW_BARRED : ROW_ADMITTED;
    if (!is_barred) {
        block_append(sifting->admitted, row);
    }
}

static bool dismiss(void *context, const RowBlock *row, WithheldNote *note) {
    const Sifting *sifting = context;
    if (note->verdict != ROW_PENDING) {
        return true;
    }
    if (note->wildness > sifting->allowance) {
        note->verdict = ROW_WILD;
    } else {
        admit_unless_barred(sifting, row, note);
    }
    return note->verdict != ROW_ADMITTED || note->change > 0;
}

static bool confirm(void *context, const RowBlock *row, WithheldNote *note) {
    (void)row;
    if (note->verdict == ROW_PENDING) {
        note->verdict = ROW_CHANGED;
        note->change = ((const Sifting *)context)->change;
    }
    return true;
}

static bool is_withheld(void *context, const RowBlock *row, WithheldNote *note) {
    (void)context;
    (void)row;
    return note->verdict != ROW_ADMITTED;
}

static bool admit_all(void *context, const RowBlock *row, WithheldNote *note) {
    if (note->verdict != ROW_ADMITTED) {
        block_append(((const Sifting *)context)->admitted, row);
    }
    return false;
}

static bool take_change(void *context, const RowBlock *row, WithheldNote *note) {
    const Sifting *sifting = context;
    bool belongs = note->change >= sifting->change || note->verdict == ROW_PENDING;
    if (belongs) {
        withheld_add(sifting->taken, row, *note);
    }
    return !belongs;
}

/* The sensor is as it was before, so nothing is left to judge these by but their own errors. */
static bool admit_ended_change(void *context, const RowBlock *row, WithheldNote *note) {
    const Sifting *sifting = context;
    bool passes = note->verdict == ROW_CHANGED && note->change == sifting->change &&
                  note->wildness <= sifting->allowance;
    if (passes) {
        admit_unless_barred(sifting, row, note);
    }
    return !passes || note->verdict == ROW_BARRED;
}

static bool is_foreseen(const Guard *guard, const char *series) {
    bool found = false;
    for (size_t i = 0; i < guard->foreseen_count; i++) {
        found |= release_covers(&guard->foreseen[i], series);
    }
    return found;
}

/* A sensor that comes and goes votes once. */
static void cast_vote(Guard *guard, Watch *watch, SensorChange change) {
    SensorChange *last = &watch->votes[change.sign == SIGN_INPUT];
    if (change.sign && !change_is_explained(&change, last)) {
        ballot_add(&guard->ballot, &change);
        *last = change;
    }
    guard->has_news = true;
}

typedef struct {
    double number;
    SeriesName series;
} ChangeKey;

static Slice change_key(ChangeKey *key, const char *series, double number) {
    *key = (ChangeKey){.number = number};
    snprintf(key->series.text, sizeof key->series.text, "%s", series);
    return (Slice){(const char *)key, sizeof *key};
}

static void report_change(Guard *guard, Watch *watch, const RowBlock *row, const Finding *moved,
                          double arrival_s) {
    double window_s = fabs(watch->last_s - watch->first_s) / watch->rows * WINDOW_ROWS;
    window_s = isnan(block_note(row, 0).time_s) ? fmax(window_s, HOUR_S) : window_s;
    watch->earlier = isnan(watch->change_arrival_s) ? (SensorChange){0} : watch->change;
    watch->earlier_number = watch->change_number;
    for (size_t i = 2; i-- > 0;) {
        if (moved[i].sign) {
            watch->change = change_of_finding(&moved[i], guard->judge.spec, window_s);
            bool follows = watch->shared.sign &&
                           fabs(watch->change.time_s - watch->shared.time_s) <= 2 * window_s;
            watch->change.round = follows ? watch->shared.round + 1 : 0;
            cast_vote(guard, watch, watch->change);
        }
    }
    watch->change_number = watch->rows;
    watch->change_arrival_s = arrival_s;
    ChangeKey key;
    recent_map_put(&guard->at_change, change_key(&key, block_series(row, 0), watch->rows), 0,
                   (Slice){(const char *)watch, watch_bytes(&guard->judge)});
}

/* Rows that are not withheld are needed only while the fleet is being fed at uneven paces. */
static void forget_admitted(Guard *guard, Watch *watch, const char *series) {
    if (!isnan(watch->change_arrival_s)) {
        watch->change_arrival_s = NAN;
        watch->earlier = (SensorChange){0};
        withheld_sift(&guard->withheld, series, is_withheld, NULL);
    }
}

static void follow_change(Guard *guard, Watch *watch, const RowBlock *row,
                          const Judgement *judgement, double arrival_s) {
    const char *series = block_series(row, 0);
    if (watch->change.sign && !judgement->has_change) {
        forget_admitted(guard, watch, series);
        /* Those that took it for the new normal now see a change back. */
        SensorChange back = change_undone(&watch->change, watch->last_s);
        if (back.direction != 0) {
            ballot_add(&guard->ballot, &back);
        }
        watch->change = (SensorChange){0};
    } else if (judgement->is_new_change && (!guard_is_alone(guard) || watch->inherited.health)) {
        report_change(guard, watch, row, judgement->moved, arrival_s);
    } else if (watch->change.sign && fabs(arrival_s - watch->change_arrival_s) > HOUR_S) {
        forget_admitted(guard, watch, series);
    }
}

/* A row that `is_spent` has been learned, or never will be. Returns whether to learn it now. */
static bool screen_row(Guard *guard, Watch *watch, const RowBlock *row, double arrival_s,
                       double place, bool is_spent, RowBlock *admitted) {
    const char *series = block_series(row, 0);
    bool is_released = is_foreseen(guard, series);
    bool is_barred = place < guard->barred_until && !is_released &&
                     faults_cover(&guard->heard, series, place, place);
    Judgement judgement = watch_judge(watch, &guard->judge, guard->elders, row,
                                      (SensorRow){.time_s = arrival_s,
                                                  .is_alone = guard_is_alone(guard),
                                                  .is_barred = is_barred});
    if (judgement.doubt != DOUBT_GOES_ON && watch->has_pending != 0) {
        watch->has_pending = false;
        watch->last_admitted = judgement.doubt == DOUBT_DISMISSED ? place : watch->last_admitted;
        withheld_sift(&guard->withheld, series,
                      judgement.doubt == DOUBT_DISMISSED ? dismiss : confirm,
                      &(Sifting){admitted, judgement.allowance,
                                 .change = watch->change.sign ? watch->change_number : 0,
                                 .heard = &guard->heard});
    }
    follow_incident(guard, watch, series);
    double change = watch->change.sign ? watch->change_number : 0;
    follow_change(guard, watch, row, &judgement, arrival_s);

    RowVerdict verdict = is_released ? ROW_ADMITTED : judgement.verdict;
    watch->kept_from = verdict == ROW_ADMITTED ? 0
                       : watch->kept_from > 0  ? watch->kept_from
                                               : place;
    guard_follow_fault(guard, watch, series,
                       verdict == ROW_ADMITTED ? &(Finding){0} : &judgement.fault, place);
    verdict = is_spent ? ROW_ADMITTED : is_barred && verdict == ROW_ADMITTED ? ROW_BARRED : verdict;
    watch->last_admitted = verdict == ROW_ADMITTED && !is_spent ? place : watch->last_admitted;
    watch->has_pending = watch->has_pending != 0 || verdict == ROW_PENDING;
    if (verdict != ROW_ADMITTED ||
        (change > 0 && watch->change.sign && !isnan(watch->change_arrival_s))) {
        withheld_add(&guard->withheld, row,
                     (WithheldNote){verdict, judgement.wildness, arrival_s, change, place});
    }
    return verdict == ROW_ADMITTED && !is_spent;
}

void guard_screen(Guard *guard, const RowBlock *rows, const PartialRows *partial, double arrival_s,
                  RowBlock *admitted) {
    RowTurns turns = {.complete = rows, .partial = partial};
    RowBlock row;
    bool is_partial = false;
    const RecentEntry *last = NULL;
    double count = (double)(rows->count + (partial ? partial->rows.count : 0));
    for (size_t turn = 0; row_turns_next(&turns, &row, &is_partial); turn++) {
        double place = guard->record + (double)turn / count;
        const char *series = block_series(&row, 0);
        if (!last || strcmp(last->key.data, series) != 0) {
            recent_map_use(&guard->watches, slice_of(series), (uint64_t)fmax(arrival_s, 0),
                           watch_bytes(&guard->judge));
            last = guard->watches.newest;
        }
        if (screen_row(guard, last->value, &row, arrival_s, place, is_partial, admitted)) {
            block_append(admitted, &row);
        }
    }
    /* Each new count is a new note to the whole fleet, so large ones move in steps. */
    size_t sensors = guard->watches.count;
    if (fabs((double)sensors - guard->ballot.sensors) > guard->ballot.sensors / 32.0) {
        guard->ballot.sensors = (uint32_t)sensors;
    }
}

static void accept_sensor(Guard *guard, Watch *watch) {
    sensor_accept((Sensor *)watch->sensor, &guard->judge);
    watch->now = watch->worst = watch->inherited = (Finding){0};
    watch->change = watch->earlier = (SensorChange){0};
    watch->has_pending = watch->has_elder = false;
    watch->kept_from = watch->blamed = 0;
}

/* Goes back to when the change was reported, accepts it there, and judges its rows again. */
static void accept_change(Guard *guard, Watch *watch, const char *series, Ending outcome,
                          RowBlock *admitted) {
    Withheld taken = {.rows = block_new(admitted->input_count, admitted->target_count)};
    withheld_sift(&guard->withheld, series, take_change,
                  &(Sifting){.change = watch->change_number, .taken = &taken});
    ChangeKey key;
    const RecentEntry *then =
        recent_map_find(&guard->at_change, change_key(&key, series, watch->change_number));
    if (then && !isnan(watch->change_arrival_s)) {
        memcpy(watch, then->value, then->size);
    }
    forget_admitted(guard, watch, series);
    faults_remove(&guard->faults, series, watch->change_number, INFINITY);
    faults_end(&guard->faults, series, guard->record, watch->last_s);
    guard->may_unbar = true;
    watch->shared = watch->change;
    end_incident(guard, watch, series, outcome);
    accept_sensor(guard, watch);
    for (size_t i = 0; i < taken.rows.count; i++) {
        RowBlock row = block_view(&taken.rows, i, 1);
        const WithheldNote *note = &taken.notes[i];
        if (screen_row(guard, watch, &row, note->arrival_s, note->place,
                       note->verdict == ROW_ADMITTED, admitted)) {
            block_append(admitted, &row);
        }
    }
    withheld_free(&taken);
}

void guard_hear(Guard *guard, const ChangeBallot *others, size_t count) {
    free(guard->others);
    guard->others = mem_copy(others, count, sizeof *others);
    guard->other_count = count;
    guard->has_news = true;
}

static bool is_shared(const Guard *guard, const SensorChange *change) {
    return change->sign && ballots_share(&guard->ballot, guard->others, guard->other_count, change);
}

static void consult_on_ended(Guard *guard, RowBlock *admitted) {
    for (size_t i = 0; i < size_min(guard->incidents_ended, GUARD_MAX_INCIDENTS); i++) {
        Incident *incident = &guard->ended[i];
        if (is_shared(guard, &incident->change)) {
            withheld_sift(&guard->withheld, incident->series.text, admit_ended_change,
                          &(Sifting){admitted, fmax(incident->finding.usuals / 4, 1),
                                     incident->change_number, .heard = &guard->heard});
            faults_remove(&guard->faults, incident->series.text, incident->change_number,
                          incident->change_number);
            guard->may_unbar = true;
            incident->change = (SensorChange){0};
            incident->outcome = ENDING_SHARED;
        }
    }
}

void guard_consult(Guard *guard, RowBlock *admitted) {
    while (guard->has_news) {
        guard->has_news = false;
        consult_on_ended(guard, admitted);
        for (RecentEntry *entry = guard->watches.oldest; entry; entry = entry->newer) {
            Watch *watch = entry->value;
            if (is_shared(guard, &watch->earlier)) {
                watch->change = watch->earlier;
                watch->change_number = watch->earlier_number;
            }
            bool is_mended = watch->inherited.health && watch->change.sign;
            if (is_mended || is_shared(guard, &watch->change)) {
                accept_change(guard, watch, entry->key.data,
                              is_mended ? ENDING_RECOVERED : ENDING_SHARED, admitted);
            }
        }
    }
    guard_unbar(guard, admitted);
}

void guard_release(Guard *guard, Release release, RowBlock *admitted) {
    if (release.kind == RELEASE_ALL) {
        const char *series = release.names_series ? release.series.text : NULL;
        withheld_sift(&guard->withheld, series, admit_all, &(Sifting){.admitted = admitted});
        faults_remove(&guard->faults, series, 0, INFINITY);
    }
    for (RecentEntry *entry = guard->watches.oldest; entry; entry = entry->newer) {
        Watch *watch = entry->value;
        if (release.kind == RELEASE_CHANGE && watch->change.sign) {
            accept_change(guard, watch, entry->key.data, ENDING_SHARED, admitted);
        } else if (release.kind == RELEASE_ALL && release_covers(&release, entry->key.data)) {
            if (watch->worst.health) {
                end_incident(guard, watch, entry->key.data, ENDING_RELEASED);
            }
            accept_sensor(guard, watch);
        }
    }
}

void guard_turn_to(Guard *guard, uint64_t record, const Release *releases, size_t count) {
    guard->record = (double)record;
    guard->foreseen = releases;
    guard->foreseen_count = count;
}
