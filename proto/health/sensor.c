#include "proto/health/sensor_state.h"

#include "proto/features/scaling.h"

/* A doubt that lasts this long is settled, and an alarm that does is a change. */
static const double LASTING_ROWS = 48;
/* Errors harm the fleet if they stay this many times as far out as a mean of five may stray. */
static const double HARMFUL_DEVIATIONS = 5.5;

static const double MAX_LEAPS = 16;
static const double SPIKE_GAP_ROWS = 24; /* wild rows closer together are one spike */
static const double SPIKE_MEMORY_ROWS = 200;
/* Page's cumulative sum, in rows. It climbs once over a tenth of them are out of range. */
static const double IN_RANGE_STEP = 1.0 / 9;
static const double OUT_OF_RANGE_ROWS = 24;

/* Where this share of a change's rows are wild, one is so only beside the others. */
static const double COMMON_WILD_SHARE = 0.2;
static const double WILD_AMONG_WILD = 4;

Spell *sensor_spell(Sensor *sensor, size_t watched) {
    return &sensor->columns[watched].spell;
}

static void tally_row(Tally *tally, bool is_first, const Trial *trial, size_t column) {
    tally->start_s = is_first ? trial->row->time_s : tally->start_s;
    tally->column = (double)column;
    tally->gap = trial->odd_gap;
}

static void count_rows(const Trial *trial) {
    Sensor *sensor = trial->sensor;
    Tally *leaps = &sensor->leaps;
    Tally *outside = &sensor->outside;
    sensor->rows++;
    if (trial->leaps) {
        tally_row(leaps, leaps->level == 0, trial, trial->odd_column);
        leaps->level = fmin(leaps->level + 1, MAX_LEAPS);
    } else if (leaps->level > 0) {
        leaps->level--;
    }
    if (trial->outside_column != SIZE_MAX) {
        tally_row(outside, outside->level == 0, trial, trial->outside_column);
        outside->level = fmin(outside->level + 1, OUT_OF_RANGE_ROWS);
        sensor->is_outside = sensor->is_outside != 0 || outside->level == OUT_OF_RANGE_ROWS;
    } else if (outside->level > 0) {
        outside->level = fmax(outside->level - IN_RANGE_STEP, 0);
        sensor->is_outside = sensor->is_outside != 0 && outside->level > OUT_OF_RANGE_ROWS / 2;
    }
    if (trial->wildness > 0) {
        sensor->wild_log += (log(trial->wildness) - sensor->wild_log) / 16;
    }
    if (trial->wildness > 0 || sensor->wild_share > 1e-6) {
        sensor->wild_share += ((trial->wildness > 0) - sensor->wild_share) / LASTING_ROWS;
    }
}

static void count_spike(const Trial *trial) {
    Sensor *sensor = trial->sensor;
    double gap = sensor->rows - sensor->spike_row;
    tally_row(&sensor->spikes, sensor->spike_row == 0 || gap > SPIKE_MEMORY_ROWS, trial,
              trial->odd_column);
    if (sensor->spike_row > 0 && gap >= SPIKE_GAP_ROWS && gap <= SPIKE_MEMORY_ROWS) {
        sensor->spikes.level = sensor->rows + SPIKE_MEMORY_ROWS;
    }
    sensor->spike_row = sensor->rows;
}

static int sign_of(double value) {
    return (value > 0) - (value < 0);
}

static Finding tally_finding(const Tally *tally, const Judge *judge, Health health, Sign sign) {
    double last = (double)(judge->spec->input_count + judge->spec->target_count - 1);
    return (Finding){.health = health,
                     .sign = sign,
                     .column = (uint32_t)fmin(fmax(tally->column, 0), last),
                     .direction = sign_of(tally->gap),
                     .size = fabs(tally->gap),
                     .start_s = tally->start_s};
}

static Finding gauge_finding(const Column *column, size_t index, bool is_input) {
    const Gauge *gauge = &column->gauge;
    double shift = gauge_shift(gauge);
    double distance = gauge_distance(gauge);
    return (Finding){.health = HEALTH_SHIFTED,
                     .sign = is_input ? SIGN_INPUT : SIGN_ERRORS,
                     .column = (uint32_t)index,
                     .direction = 2 * fabs(shift) > distance ? sign_of(shift) : 0,
                     .size = column->gap,
                     .usuals = distance / (is_input ? fmax(gauge_usual_distance(gauge), 1e-9) : 1),
                     .start_s = gauge->start_s};
}

static void keep_larger(Finding *kept, Finding other) {
    if (other.sign > kept->sign || (other.sign == kept->sign && other.usuals > kept->usuals)) {
        *kept = other;
    }
}

/* What the columns say, each by itself. */
typedef struct {
    Finding input;
    Finding errors;
    Finding frozen;
    Finding lacking;
    bool doubts_errors;
    double harm; /* above 1 where errors in alarm would harm the fleet */
} Signs;

static void read_signs(const Sensor *sensor, const Judge *judge, Signs *signs) {
    for (size_t w = 0; w < judge->watched_count; w++) {
        const Column *column = &sensor->columns[w];
        const Spell *spell = &column->spell;
        uint32_t index = (uint32_t)judge->watched[w];
        bool is_input = w < judge->watched_inputs;
        signs->doubts_errors |= !is_input && column->gauge.doubt > 0;
        if (column->gauge.is_alarm != 0) {
            keep_larger(is_input ? &signs->input : &signs->errors,
                        gauge_finding(column, index, is_input));
        }
        if (column->gauge.is_alarm != 0 && !is_input) {
            double deviation = gauge_allowance(&column->gauge) / judge->error_limit;
            signs->harm =
                fmax(signs->harm, gauge_distance(&column->gauge) / HARMFUL_DEVIATIONS / deviation);
        }
        if (spell->still > 1 && spell_is_frozen(spell)) {
            keep_larger(&signs->frozen, (Finding){HEALTH_FROZEN, SIGN_FROZEN, index,
                                                  .size = spell->still, .start_s = spell->still_s});
        }
        /* A row with no target is how a sensor asks for a prediction. */
        if (is_input && spell->lack > 0 && spell_is_lacking(spell)) {
            keep_larger(&signs->lacking, (Finding){HEALTH_INVALID, SIGN_LACKING, index,
                                                   .size = spell->lack, .start_s = spell->lack_s});
        }
    }
}

static double allowance_of(const Sensor *sensor) {
    bool is_common = sensor->is_harmless != 0 && sensor->wild_share > COMMON_WILD_SHARE;
    return is_common ? WILD_AMONG_WILD * exp(sensor->wild_log) : 0;
}

/* May the fleet learn from it? Rows wait from the first doubt until that has passed or lasted. */
static DoubtOutcome weigh_doubt(const Trial *trial, const Signs *signs) {
    Sensor *sensor = trial->sensor;
    bool was_quarantined = sensor->is_quarantined != 0;
    bool was_waiting = sensor->doubt_rows > 0 && sensor->is_harmless == 0;
    if (!signs->doubts_errors && sensor->leaps.level == 0) {
        sensor->doubt_rows = sensor->is_quarantined = sensor->is_harmless = 0;
    } else if (signs->frozen.sign) {
        return was_waiting && sensor->doubt_rows > 0 && !was_quarantined ? DOUBT_CONFIRMED
                                                                         : DOUBT_GOES_ON;
    } else if ((trial->has_errors || trial->leaps) && ++sensor->doubt_rows >= LASTING_ROWS) {
        bool has_leapt = trial->leaps && sensor->leaps.level == MAX_LEAPS;
        bool contradicts = signs->harm > (was_quarantined ? 0.5 : 1) ||
                           (has_leapt && trial->has_past) ||
                           (was_quarantined && sensor->leaps.level > 0);
        sensor->is_quarantined =
            (contradicts && !trial->row->is_alone) || (has_leapt && trial->is_impossible);
        sensor->is_harmless = sensor->is_quarantined == 0;
    }
    if (!was_waiting || (sensor->doubt_rows > 0 && sensor->is_harmless == 0)) {
        return DOUBT_GOES_ON;
    }
    return was_quarantined ? DOUBT_CONFIRMED : DOUBT_DISMISSED;
}

/* An input that has changed further than the errors have is their cause. */
static Finding change_of(const Sensor *sensor, const Judge *judge, const Signs *signs) {
    bool blames_input = signs->input.sign && signs->input.usuals > signs->errors.usuals / 2;
    Finding change = blames_input ? signs->input : signs->errors;
    if (!change.sign && sensor->leaps.level == MAX_LEAPS) {
        change = tally_finding(&sensor->leaps, judge, HEALTH_SHIFTED, SIGN_INPUT);
    }
    if (sensor->is_quarantined != 0) {
        change = change.sign ? change : tally_finding(&sensor->leaps, judge, 0, SIGN_INPUT);
        change.health = HEALTH_QUARANTINED;
    }
    return change;
}

/* What withholds rows comes first. */
static Finding worst_of(const Sensor *sensor, const Judge *judge, const Signs *signs,
                        const Finding *change) {
    if (sensor->is_outside != 0) {
        return tally_finding(&sensor->outside, judge, HEALTH_INVALID, SIGN_OUT_OF_RANGE);
    }
    if (signs->frozen.sign) {
        return signs->frozen;
    }
    if (signs->lacking.sign && sensor->is_quarantined == 0) {
        return signs->lacking;
    }
    return change->sign || sensor->rows >= sensor->spikes.level
               ? *change
               : tally_finding(&sensor->spikes, judge, HEALTH_SPIKING, SIGN_SPIKES);
}

Judgement sensor_judge(Sensor *sensor, const Judge *judge, const SensorRow *row) {
    double terms[REFERENCE_MAX_TERMS];
    Trial trial = {.sensor = sensor, .judge = judge, .row = row, .terms = terms};
    Signs signs = {0};
    measure_row(&trial);
    count_rows(&trial);
    read_signs(sensor, judge, &signs);
    Judgement judgement = {.wildness = trial.wildness, .doubt = weigh_doubt(&trial, &signs)};
    judgement.allowance = allowance_of(sensor);

    Finding change = change_of(sensor, judge, &signs);
    judgement.finding = worst_of(sensor, judge, &signs, &change);
    sensor->alarm_rows = change.sign ? sensor->alarm_rows + 1 : 0;
    judgement.is_new_change = judgement.finding.sign == change.sign &&
                              (double)change.health > sensor->change &&
                              (sensor->is_quarantined != 0 || sensor->alarm_rows >= LASTING_ROWS);
    sensor->change =
        judgement.is_new_change ? (double)change.health : fmin(sensor->change, change.health);
    judgement.fault = signs.frozen.sign || sensor->is_quarantined == 0 ? signs.frozen : change;
    judgement.moved[0] = signs.errors;
    judgement.moved[1] = change.sign == SIGN_INPUT ? change : signs.input;
    judgement.has_change = sensor->change > 0;

    bool is_wild = trial.wildness > judgement.allowance;
    bool waits = sensor->doubt_rows > (is_wild ? 1 : 0) && sensor->is_harmless == 0;
    judgement.verdict = signs.frozen.sign ? ROW_FROZEN
                        : waits           ? ROW_PENDING
                        : is_wild         ? ROW_WILD
                                          : ROW_ADMITTED;
    if (judgement.verdict == ROW_WILD && sensor->alarm_rows == 0) {
        count_spike(&trial);
    }
    bool is_glitch = is_wild && (trial.leaps || sensor->alarm_rows == 0);
    if (!is_glitch && !row->is_barred && (!trial.leaps || sensor->is_harmless != 0)) {
        measure_learn(&trial, !is_wild && !signs.frozen.sign);
    }
    return judgement;
}

void sensor_accept(Sensor *sensor, const Judge *judge) {
    if (sensor->doubt_rows > 0) {
        measure_forget_fit(sensor, judge);
    }
    for (size_t w = 0; w < judge->watched_count; w++) {
        Column *column = &sensor->columns[w];
        if (sensor->leaps.level > 1 && column->spell.still > 0) {
            double last =
                column_scaled(watched_column(judge->spec, judge->watched[w]), column->spell.last);
            column->low = fmin(column->low, last);
            column->high = fmax(column->high, last);
            column->rows = fmax(column->rows, LASTING_ROWS);
        }
        if (column->gauge.doubt > 0) {
            column->gauge = (Gauge){0};
        }
        spell_accept(&column->spell);
    }
    *sensor = (Sensor){.rows = sensor->rows};
}
