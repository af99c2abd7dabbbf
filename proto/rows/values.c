#include "proto/rows/reader_state.h"

#include "proto/base/cell.h"
#include "proto/base/json.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/features/scaling.h"
#include "proto/rows/time/arrival.h"

#include <float.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistr.h>

/* The reading that lies so many scales from the centre. No angle is far from it. */
static double reading_at(const ColumnSpec *spec, double scales) {
    return column_period(spec) > 0 ? copysign(SPEC_MAX_SCALED, scales)
                                   : column_unscaled(spec, scales);
}

static Channel channel_new(RowReader *reader, const ColumnSpec *spec, bool is_input) {
    Channel channel = {.spec = spec,
                       .column =
                           reader->spec->time.column_count ? reader->time_columns[0] : NAME_NONE,
                       .low = fmax(spec->min, fmax(reading_at(spec, -SPEC_MAX_SCALED), -DBL_MAX)),
                       .high = fmin(spec->max, fmin(reading_at(spec, SPEC_MAX_SCALED), DBL_MAX)),
                       .level_numbers = mem_alloc(spec->level_count, sizeof(double))};
    bool is_measured = is_input && spec->level_count == 0 && spec->derive == DERIVE_NONE;
    double reach = is_measured ? ROW_COUNTS_FAR_SCALES : INFINITY;
    channel.near_low = fmax(channel.low, reading_at(spec, -reach));
    channel.near_high = fmin(channel.high, reading_at(spec, reach));
    if (spec->derive == DERIVE_NONE) {
        channel.column = binding_want(&reader->binding, column_spec_source(spec));
    } else {
        reader->needs_time = true;
    }
    for (size_t i = 0; i < spec->level_count; i++) {
        names_add(&channel.levels, slice_of(spec->levels[i]));
        if (cell_read(slice_of(spec->levels[i]), 0, &channel.level_numbers[i]) != CELL_NUMBER) {
            channel.level_numbers[i] = NAN;
        }
    }
    return channel;
}

static void prepare_sentinels(RowReader *reader) {
    reader->sentinels = mem_alloc(reader->spec->missing_count, sizeof(double));
    for (size_t i = 0; i < reader->spec->missing_count; i++) {
        Slice text = scan_trim(slice_of(reader->spec->missing[i]));
        if (cell_read(text, 0, &reader->sentinels[reader->sentinel_count]) == CELL_NUMBER) {
            reader->sentinel_count++;
        } else {
            names_add(&reader->text_sentinels, text);
        }
    }
}

static void mark_needed(RowReader *reader) {
    const ModelSpec *spec = reader->spec;
    ReadMode mode = reader->options.mode;
    size_t needed =
        mode == READ_LEARN || mode == READ_WATCH ? reader->channel_count : spec->input_count;
    for (size_t i = 0; i < needed && spec->join_max_age_s == 0 && !spec->long_table.name; i++) {
        if (reader->channels[i].column != NAME_NONE && !reader->channels[i].spec->is_optional) {
            reader->reasons[reader->channels[i].column].needed = true;
        }
    }
    for (size_t i = 0; i < spec->time.column_count && reader->needs_time; i++) {
        reader->reasons[reader->time_columns[i]].needed = true;
    }
    for (size_t i = 0; i < reader->options.keep_count && reader->options.mode == READ_PREDICT;
         i++) {
        reader->reasons[reader->keep_columns[i]].needed = true;
    }
}

void values_prepare(RowReader *reader) {
    const ModelSpec *spec = reader->spec;
    reader->needs_time =
        spec->join_max_age_s > 0 || (spec->time.step_s > 0 && spec_needs_history(spec));
    for (size_t i = 0; i < spec->time.column_count; i++) {
        reader->time_columns[i] = binding_want(&reader->binding, spec->time.columns[i]);
    }
    reader->channel_count = spec->input_count + spec->target_count;
    reader->channels = mem_alloc(reader->channel_count, sizeof(Channel));
    for (size_t i = 0; i < reader->channel_count; i++) {
        bool is_input = i < spec->input_count;
        reader->channels[i] = channel_new(
            reader, is_input ? &spec->inputs[i] : &spec->targets[i - spec->input_count], is_input);
    }
    binding_allow_prefixes(&reader->binding, spec);
    for (size_t i = 0; i < spec->input_count; i++) {
        reader->options.skips_times &= !reader->needs_time && !spec->inputs[i].is_on_change;
    }
    reader->keep_columns = mem_alloc(reader->options.keep_count, sizeof(size_t));
    for (size_t i = 0; i < reader->options.keep_count; i++) {
        reader->keep_columns[i] = binding_want(&reader->binding, reader->options.keep[i]);
    }
    reader->values = mem_alloc(reader->channel_count, sizeof(double));
    reader->reasons = mem_alloc(reader->binding.names.count, sizeof(ReasonCounts));
    prepare_sentinels(reader);
    mark_needed(reader);
}

static void mark_unspelled(RowReader *reader, size_t column, bool is_unspelled) {
    size_t cell = column == NAME_NONE ? NAME_NONE : reader->binding.matches[column].cell;
    if (cell != NAME_NONE) {
        records_unspelled(reader->records)[cell] = is_unspelled;
    }
}

void values_spare_spelling(RowReader *reader) {
    bool *unspelled = records_unspelled(reader->records);
    if (!unspelled) {
        return;
    }
    const Slice *names = NULL;
    memset(unspelled, true, records_header(reader->records, &names));
    for (size_t i = 0; i < reader->binding.names.count; i++) {
        mark_unspelled(reader, i, false);
    }
    for (size_t i = 0; i < reader->channel_count; i++) {
        mark_unspelled(reader, reader->channels[i].column, reader->binding.condition_count == 0);
    }
    /* A quantity's column may serve as text too. */
    for (size_t i = 0; i < reader->channel_count; i++) {
        if (reader->channels[i].spec->level_count > 0) {
            mark_unspelled(reader, reader->channels[i].column, false);
        }
    }
    for (size_t i = 0; !reader->options.skips_times && i < reader->spec->time.column_count; i++) {
        mark_unspelled(reader, reader->time_columns[i], false);
    }
    for (size_t i = 0; i < reader->options.keep_count; i++) {
        mark_unspelled(reader, reader->keep_columns[i], false);
    }
    mark_unspelled(reader, reader->series_column, false);
}

void values_release(RowReader *reader) {
    for (size_t i = 0; i < reader->channel_count; i++) {
        names_free(&reader->channels[i].levels);
        free(reader->channels[i].level_numbers);
    }
    free(reader->channels);
    free(reader->keep_columns);
    free(reader->values);
    free(reader->places);
    free(reader->reasons);
    free(reader->sentinels);
    names_free(&reader->text_sentinels);
    binding_free(&reader->binding);
}

void values_count_far(RowReader *reader, const double *inputs) {
    for (size_t i = 0; i < reader->spec->input_count; i++) {
        const Channel *channel = &reader->channels[i];
        if ((inputs[i] < channel->near_low || inputs[i] > channel->near_high) &&
            inputs[i] != channel->spec->fill && channel->spec->derive == DERIVE_NONE) {
            values_count(reader, channel->column, REASON_FAR);
        }
    }
}

/* The record being read, with what is wrong with it so far. */
typedef struct {
    RowReader *reader;
    const Record *record;
    const Dialect *dialect;
    bool quiet; /* a fault in this cell spoils only its value */
    bool rejected;
    bool has_new_class;
} RecordState;

/* Keeps the first fault of each of the first few records. `cell` may be NULL. */
static double reject(RecordState *state, size_t column, Reason reason, const Slice *cell,
                     const char *format, ...) PRINTF_LIKE(5, 6);

static double reject(RecordState *state, size_t column, Reason reason, const Slice *cell,
                     const char *format, ...) {
    if (state->quiet) {
        return VALUE_MISSING;
    }
    RowReader *reader = state->reader;
    values_count(reader, column, reason);
    if (!state->rejected && reader->counts->error_count < ROW_COUNTS_MAX_ERRORS) {
        char item[32] = "";
        char name[CELL_QUOTE_SIZE] = "the row";
        char quoted[CELL_QUOTE_SIZE] = "";
        char cause[ROW_COUNTS_MESSAGE_SIZE];
        char digits[NUMBER_TEXT_SIZE];
        Slice text = cell ? *cell : slice_of("");
        double number = 0;
        if (cell && reason == REASON_OUT_OF_RANGE && cell->size == 0 &&
            record_read_cell(state->record, cell, '.', &number) == CELL_NUMBER) {
            text = slice_of(number_text(number, digits));
        }
        if (state->record->item) {
            snprintf(item, sizeof item, "item %zu: ", state->record->item);
        }
        if (column != NAME_NONE) {
            snprintf(name, sizeof name, "%.60s:", names_at(&reader->binding.names, column));
        }
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(cause, sizeof cause, format, arguments);
        va_end(arguments);
        RowError *error = &reader->counts->errors[reader->counts->error_count++];
        error->line = state->record->line;
        snprintf(error->message, sizeof error->message, "%s%s %s%s%s", item, name,
                 cell ? cell_quote(text, quoted) : "", cell ? " " : "", cause);
    }
    state->rejected = true;
    return VALUE_MISSING;
}

static bool is_missing(RowReader *reader, Slice cell, CellKind kind, double number) {
    if (kind != CELL_NUMBER) {
        return kind == CELL_MISSING || names_find(&reader->text_sentinels, cell, NULL) != NAME_NONE;
    }
    for (size_t i = 0; i < reader->sentinel_count; i++) {
        if (number == reader->sentinels[i]) {
            return true;
        }
    }
    return false;
}

static const char *why_no_number(Slice cell, CellKind kind, const Dialect *dialect) {
    char decimal = dialect->decimal;
    double number = 0;
    if (kind == CELL_AMBIGUOUS && dialect->format != FORMAT_CSV) {
        return "may have a decimal mark or a mark between thousands; send it without the comma";
    }
    if (kind == CELL_AMBIGUOUS) {
        return "may have a decimal mark or a mark between thousands; "
               "pass --decimal (?decimal= over HTTP) as comma or point";
    }
    if (decimal && cell_read(cell, 0, &number) == CELL_NUMBER) {
        return decimal == ',' ? "is not a number where the decimal mark is a comma"
                              : "is not a number where the decimal mark is a point";
    }
    return "is not a finite decimal number";
}

static double read_quantity(RecordState *state, const Channel *channel, const Slice *cell) {
    double number = 0;
    CellKind kind = record_read_cell(state->record, cell, state->dialect->decimal, &number);
    if (kind == CELL_TEXT && !is_missing(state->reader, *cell, kind, number)) {
        kind = cell_read_spelled(*cell, state->dialect->decimal, channel->spec->unit, &number);
    }
    if (is_missing(state->reader, *cell, kind, number)) {
        return VALUE_MISSING;
    }
    if (kind == CELL_TEXT && cell_unit(*cell, state->dialect->decimal, &number).size > 0) {
        return reject(state, channel->column, REASON_MALFORMED, cell,
                      "is not a finite decimal number; the model gives this column %s%.20s",
                      channel->spec->unit ? "the unit " : "no `unit`",
                      channel->spec->unit ? channel->spec->unit : "");
    }
    if (kind != CELL_NUMBER) {
        return reject(state, channel->column, REASON_MALFORMED, cell, "%s",
                      why_no_number(*cell, kind, state->dialect));
    }
    bool is_outside = number < channel->low || number > channel->high;
    if (is_outside) {
        state->reader->outside_channel = (size_t)(channel - state->reader->channels);
    }
    if (is_outside && channel->spec->skips_outside) {
        values_count(state->reader, state->quiet ? NAME_NONE : channel->column,
                     REASON_OUT_OF_RANGE);
        return VALUE_MISSING;
    }
    if (is_outside) {
        return reject(state, channel->column, REASON_OUT_OF_RANGE, cell,
                      "is outside the valid range, %g to %g", channel->low, channel->high);
    }
    if (channel->spec->transform == TRANSFORM_LOG && number + channel->spec->shift <= 0) {
        return reject(state, channel->column, REASON_OUT_OF_RANGE, cell,
                      "has no logarithm: it must be above %g", 0 - channel->spec->shift);
    }
    return number;
}

static double read_category(RecordState *state, Channel *channel, const Slice *cell) {
    bool exact = false;
    size_t level = names_find(&channel->levels, *cell, &exact);
    if (exact) {
        return (double)level;
    }
    double number = 0;
    CellKind kind = cell_read(*cell, state->dialect->decimal, &number);
    if (is_missing(state->reader, *cell, kind, number)) {
        return VALUE_MISSING;
    }
    for (size_t i = 0; kind == CELL_NUMBER && level == NAME_NONE && i < channel->levels.count;
         i++) {
        level = channel->level_numbers[i] == number ? i : NAME_NONE;
    }
    if (level != NAME_NONE) {
        return (double)level;
    }
    bool is_target = channel->spec == state->reader->spec->targets;
    if (scan_is_word(*cell, "unavailable") && (channel->spec->unseen == UNSEEN_SKIP || is_target)) {
        return VALUE_MISSING;
    }
    if (u8_check((const uint8_t *)cell->data, cell->size)) {
        return reject(state, channel->column, REASON_MALFORMED, cell,
                      "is not UTF-8; name the encoding with --encoding (?encoding= over HTTP)");
    }
    if (is_target && state->reader->options.holds_classes) {
        state->has_new_class = true;
    } else if (channel->spec->unseen == UNSEEN_REJECT) {
        return reject(state, channel->column, REASON_UNSEEN, cell, "is not one of the %s",
                      is_target ? "classes" : "levels");
    }
    values_count(state->reader, channel->column, REASON_UNSEEN);
    return channel->spec->unseen == UNSEEN_ZERO ? (double)channel->spec->level_count : VALUE_UNSEEN;
}

static double read_channel(RecordState *state, Channel *channel) {
    const Binding *binding = &state->reader->binding;
    const Slice *cell = binding_cell(binding, channel->column, state->record);
    if (!cell) {
        return state->dialect->format == FORMAT_JSON &&
                       binding_is_nested(binding, channel->column, state->record)
                   ? reject(state, channel->column, REASON_MALFORMED, NULL,
                            "is an object or an array; name a value in it by its dotted path")
                   : VALUE_ABSENT;
    }
    if (binding->matches[channel->column].twice) {
        return reject(state, channel->column, REASON_MALFORMED, NULL, "appears twice");
    }
    return channel->spec->level_count ? read_category(state, channel, cell)
                                      : read_quantity(state, channel, cell);
}

/* Whether the time comes from columns, and not from the protocol or the clock. */
static bool has_time_cells(const RecordState *state) {
    const RowReader *reader = state->reader;
    if (reader->spec->time.column_count == 0 || reader->options.skips_times) {
        return false;
    }
    if (state->dialect->format == FORMAT_CSV || state->dialect->format == FORMAT_JSON) {
        return true;
    }
    const Record *record = state->record;
    const Slice *cell = binding_cell(&reader->binding, reader->time_columns[0], record);
    return cell && (isnan(record->time_s) || cell != &record->cells[record->count - 1]);
}

/* Leaves `moment` alone, and returns false, if the cells give no time. */
static bool read_time_cells(RecordState *state) {
    RowReader *reader = state->reader;
    const TimeSpec *spec = &reader->spec->time;
    Slice cells[SPEC_MAX_TIME_COLUMNS] = {0};
    for (size_t i = 0; i < spec->column_count; i++) {
        const Slice *cell = binding_cell(&reader->binding, reader->time_columns[i], state->record);
        double number = 0;
        /* Trying a time stamp as a number takes longer than reading it. */
        bool may_be_missing = cell && (cell->size == 0 || !scan_is_digit(*cell->data) ||
                                       reader->text_sentinels.count > 0);
        CellKind kind = may_be_missing ? cell_read(*cell, 0, &number) : CELL_NUMBER;
        if (!cell || (kind != CELL_NUMBER && is_missing(reader, *cell, kind, number))) {
            values_count(reader, state->quiet ? NAME_NONE : reader->time_columns[i],
                         cell ? REASON_MISSING : REASON_ABSENT);
            return false;
        }
        cells[i] = *cell;
    }
    const char *problem = timestamp_read_moment(cells, spec->column_count, spec,
                                                state->dialect->dates, &reader->moment);
    if (problem) {
        reject(state, reader->time_columns[0], REASON_MALFORMED, cells, "%s%s",
               spec->column_count > 1 ? "with the other time columns " : "", problem);
        return false;
    }
    return true;
}

void values_read_time(RowReader *reader, const Record *record) {
    RecordState state = {reader, record, records_dialect(reader->records), .quiet = true};
    reader->has_own_time = read_time_cells(&state);
}

/* In a wide table, an empty cell or NA only means that the column has no news. */
bool values_ends_reading(const RowReader *reader, const Record *record, size_t channel) {
    size_t column = reader->channels[channel].column;
    const Slice *cell =
        isnan(reader->values[channel]) ? binding_cell(&reader->binding, column, record) : NULL;
    double number = 0;
    if (!cell || record_read_cell(record, cell, 0, &number) != CELL_MISSING) {
        return cell != NULL;
    }
    for (size_t i = 0; i < reader->channel_count; i++) {
        const Channel *other = &reader->channels[i];
        if (other->column != column && other->spec->derive == DERIVE_NONE &&
            binding_cell(&reader->binding, other->column, record)) {
            return false;
        }
    }
    return true;
}

Verdict values_read(RowReader *reader, const Record *record, double arrival_s) {
    RecordState state = {reader, record, .dialect = records_dialect(reader->records)};
    const char *bad_series = series_select(reader, record);
    reader->outside_channel = SIZE_MAX;
    if (bad_series && !record->problem) {
        reject(&state, reader->series_column, REASON_MALFORMED, &reader->series, "%s", bad_series);
        return RECORD_REJECTED;
    }
    if (record->problem) {
        reject(&state, NAME_NONE, REASON_MALFORMED, NULL, "%s", record->problem);
        return RECORD_REJECTED;
    }
    const ReadOptions *options = &reader->options;
    reader->moment =
        timestamp_moment(isnan(record->time_s) ? arrival_s : record->time_s, &reader->spec->time);
    state.quiet = !reader->needs_time;
    bool reads_cells = has_time_cells(&state);
    bool has_cells = reads_cells && read_time_cells(&state);
    if (reads_cells && !has_cells && reader->needs_time) {
        return state.rejected ? RECORD_REJECTED : RECORD_SKIPPED;
    }
    reader->has_own_time = has_cells || !isnan(record->time_s);
    if (arrival_is_too_late_to_derive(reader->spec, values_time_doubt_s(reader))) {
        values_count(reader, reader->channels[reader->spec->input_count].column, REASON_LATE);
        return RECORD_SKIPPED;
    }
    for (size_t i = 0; i < options->leave_out_count; i++) {
        const TimeSpan *span = &options->leave_out[i];
        if (reader->moment.time_s >= span->from_s && reader->moment.time_s < span->to_s &&
            (!span->series || slice_equal(reader->series, slice_of(span->series)))) {
            reader->counts->left_out++;
            return RECORD_SKIPPED;
        }
    }
    for (size_t i = 0; i < reader->channel_count; i++) {
        Channel *channel = &reader->channels[i];
        state.quiet = options->mode == READ_PREDICT && i >= reader->spec->input_count;
        reader->values[i] = channel->spec->derive == DERIVE_NONE
                                ? read_channel(&state, channel)
                                : timestamp_derive(channel->spec->derive, reader->moment);
    }
    return state.rejected        ? RECORD_REJECTED
           : state.has_new_class ? RECORD_NEW_CLASS
                                 : RECORD_USABLE;
}
