/* Which columns become inputs, and the model's list of columns. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

static bool is_free_text(const Profile *column) {
    return profile_is_text(column) && !column->wants_levels &&
           (column->has_more_levels || column->levels.count * 2 > column->texts);
}

static const Profile *series_column(const Plan *plan) {
    const char *name = plan->options.series.column;
    return name ? profiles_find(&plan->profiles, name) : NULL;
}

/* Whether the column says what a record is a reading of, as a tag does. */
static bool tells_records_apart(const Plan *plan, const Profile *column) {
    char *condition = mem_printf("[%s=", column->name);
    bool selects = false;
    for (size_t i = 0; i < plan->options.targets.count; i++) {
        selects |= strcasestr(plan->options.targets.items[i], condition) != NULL;
    }
    free(condition);
    bool marks_targets = plan->profiles.target_rows > 0 && !column->varies_beside_targets &&
                         column->texts_beside_targets == plan->profiles.target_rows;
    return selects ||
           (profile_is_text(column) &&
            (marks_targets || scan_is_word(slice_of(column->name), "measurement topic")));
}

static const char *reason_to_leave_out(const Plan *plan, const Profile *column) {
    const InitOptions *options = &plan->options;
    if (name_list_has(&options->ignored, column->name)) {
        return "--ignore";
    }
    if (column == series_column(plan)) {
        return "the series";
    }
    if (options->inputs.count) {
        return "not in --inputs";
    }
    if (column->is_repeated) {
        return "two columns have this name";
    }
    if (plan->spec.long_table.name && !column->is_reading && !plan_is_time(column)) {
        return "describes the readings";
    }
    if (column->texts + column->numbers == 0) {
        return NULL;
    }
    if (plan_holds_ids(plan, column)) {
        return "an id";
    }
    /* A renewal is told the model's time. A part of it that the sample left open, such as the
     * month, was not named by a person. */
    if (plan_is_time(column) || (name_list_has(&options->time_columns, column->name) &&
                                 !name_list_has(&options->later, column->name))) {
        return "a time";
    }
    if (profile_is_counter(column)) {
        return "a counter";
    }
    if (scan_starts(slice_of(column->name), RECORDS_UNNAMED)) {
        return "has no name";
    }
    return is_free_text(column) ? "free text" : NULL;
}

/* What rows to come may overturn. */
static const char *lack_of_evidence(const Plan *plan, const Profile *column) {
    const InitOptions *options = &plan->options;
    uint64_t beside_targets =
        profile_is_text(column) ? column->texts_beside_targets : column->numbers_beside_targets;
    if (column->texts + column->numbers == 0) {
        return "empty";
    }
    if (!column->varies) {
        return spec_has_series(&plan->spec) ? "constant within each series"
               : plan->files.count > 1      ? "constant within each file"
                                            : "constant";
    }
    if (plan_joins(plan)) {
        return tells_records_apart(plan, column) ? "differs among the joined records" : NULL;
    }
    if (column->files < plan->files.count) {
        return "not in every file";
    }
    if (plan->profiles.target_rows == 0 || options->resample_s > 0 ||
        plan->verdicts[column - plan->profiles.columns].is_setting) {
        return NULL;
    }
    if (beside_targets * 2 < plan->profiles.target_rows) {
        return "over half missing";
    }
    return column->varies_beside_targets ? NULL : "constant in the rows that have a target";
}

static int compare_levels(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static ColumnSpec *append_column(ColumnSpec **columns, size_t *count, const char *name) {
    *columns = mem_resize(*columns, *count + 1, sizeof **columns);
    (*columns)[*count] = column_spec_new(name);
    return &(*columns)[(*count)++];
}

static char *copy_unit(const Profile *column) {
    return column->spells_numbers && column->unit ? mem_strdup(column->unit) : NULL;
}

/* `name` is the column's as the user wrote it, and `suffix` tells a lagged copy from it. */
static ColumnSpec *add_input(ModelSpec *spec, const Profile *column, const char *name,
                             const char *suffix) {
    char *full_name = mem_printf("%s%s", name, suffix);
    ColumnSpec *input = append_column(&spec->inputs, &spec->input_count, full_name);
    free(full_name);
    input->column = suffix[0] ? mem_strdup(name) : NULL;
    input->unit = copy_unit(column);
    if (profile_is_text(column)) {
        input->unseen = UNSEEN_ZERO;
        input->level_count = column->levels.count;
        input->levels = mem_alloc(input->level_count, sizeof *input->levels);
        for (size_t i = 0; i < input->level_count; i++) {
            input->levels[i] = mem_strdup(column->levels.items[i]);
        }
        qsort(input->levels, input->level_count, sizeof *input->levels, compare_levels);
    }
    return input;
}

/* A column that the user asked for by name. */
static const Profile *find_usable(const Plan *plan, const char *name, const char *flag,
                                  Error *error) {
    const Profile *column = profiles_require(&plan->profiles, name, flag, error);
    char quoted[CELL_QUOTE_SIZE];
    if (!column) {
        return NULL;
    }
    bool holds_amounts = !(column->is_target && plan->options.classifies);
    if (column->is_repeated) {
        error_format(error, ERROR_INVALID, "--%s: two columns are named \"%s\"", flag, name);
    } else if (column->numbers + column->texts == 0) {
        error_format(error, ERROR_INVALID, "--%s: \"%s\" is missing in every row", flag, name);
    } else if (holds_amounts && profile_is_text(column) && profile_stamp(column) != STAMP_NONE) {
        error_format(error, ERROR_INVALID, "--%s: \"%s\" is a time; --derive makes inputs from it",
                     flag, name);
    } else if (holds_amounts && profile_has_mixed_units(column) &&
               (column->is_target || column->has_more_levels)) {
        error_format(error, ERROR_INVALID,
                     "--%s: \"%s\" mixes the units %s and %s; export it in one", flag, name,
                     column->unit, column->other_unit);
    } else if (holds_amounts && profile_is_text(column) &&
               (column->is_target || column->has_more_levels)) {
        error_format(error, ERROR_INVALID, "--%s: \"%s\" holds text, such as %s, %s", flag, name,
                     cell_quote(slice_of(column->levels.items[0]), quoted),
                     column->is_target
                         ? "and a target must be a number, or one of a few classes (see --classify)"
                         : "of too many kinds for a category");
    } else {
        return column;
    }
    return NULL;
}

static Verdict *verdict_of(Plan *plan, const Profile *column) {
    return &plan->verdicts[column - plan->profiles.columns];
}

/* Each of several horizons is a target with a name of its own. */
static void add_horizons(Plan *plan, const Profile *column, const char *name) {
    const InitOptions *options = &plan->options;
    bool has_several = options->horizon_count > 1;
    for (size_t i = 0; i < size_max(options->horizon_count, 1); i++) {
        char *own_name =
            has_several ? mem_printf("%s_ahead%zu", name, options->horizons[i]) : mem_strdup(name);
        ColumnSpec *target = append_column(&plan->spec.targets, &plan->spec.target_count, own_name);
        free(own_name);
        target->column = has_several ? mem_strdup(name) : NULL;
        target->ahead = options->horizons[i];
        target->unit = copy_unit(column);
    }
}

static bool add_targets(Plan *plan, Error *error) {
    for (size_t i = 0; i < plan->options.targets.count; i++) {
        const char *name = plan->options.targets.items[i];
        const Profile *column = find_usable(plan, name, "target", error);
        if (!column) {
            return false;
        }
        if (verdict_of(plan, column)->role == ROLE_TARGET) {
            return error_set(error, ERROR_USAGE, "--target: \"%s\" is named twice", name);
        }
        *verdict_of(plan, column) = (Verdict){.role = ROLE_TARGET};
        add_horizons(plan, column, name);
        if (plan->options.classifies && !plan_choose_classes(plan, column, error)) {
            return false;
        }
        if (plan->options.ahead && !name_list_has(&plan->options.ignored, name)) {
            add_input(&plan->spec, column, name, "_now");
        }
    }
    return true;
}

static bool add_named_inputs(Plan *plan, Error *error) {
    const InitOptions *options = &plan->options;
    for (size_t i = 0; i < options->inputs.count; i++) {
        const char *name = options->inputs.items[i];
        const Profile *column = find_usable(plan, name, "inputs", error);
        if (!column) {
            return false;
        }
        Verdict *verdict = verdict_of(plan, column);
        if (verdict->role == ROLE_TARGET && !options->ahead) {
            return error_set(error, ERROR_USAGE,
                             "--inputs: \"%s\" is a target; to forecast it, add --ahead", name);
        }
        if (verdict->role == ROLE_LEFT_OUT && !name_list_has(&options->ignored, name)) {
            verdict->role = ROLE_INPUT;
            add_input(&plan->spec, column, name, "");
        }
    }
    return true;
}

/* An input that only rises is soon past all that was learned. It stays if there is no other, since
 * the rows may just be sorted by it. */
static void add_found_inputs(Plan *plan) {
    bool has_other = plan->spec.input_count > 0 || plan->options.lag_count || plan->options.derives;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        Verdict *verdict = &plan->verdicts[i];
        if (verdict->role == ROLE_LEFT_OUT) {
            const char *against = reason_to_leave_out(plan, column);
            verdict->reason = against ? against : lack_of_evidence(plan, column);
            verdict->is_undecided = verdict->reason && !against;
            has_other |= !verdict->reason && !profile_only_rises(column);
        }
    }
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        Verdict *verdict = &plan->verdicts[i];
        if (verdict->role != ROLE_LEFT_OUT || verdict->reason) {
            continue;
        }
        if (has_other && profile_only_rises(column)) {
            verdict->reason = "only rises, like a meter's total";
            verdict->is_undecided = !plan->options.is_shared; /* a sample may be too short */
        } else {
            verdict->role = ROLE_INPUT;
            add_input(&plan->spec, column, column->name, "");
        }
    }
}

void plan_add_derived(Plan *plan, Derive derive) {
    /* The files may have a column of that name already. */
    bool is_taken = profiles_find(&plan->profiles, DERIVE_NAMES[derive]) != NULL;
    char *name = mem_printf("%s%s", is_taken ? "derived_" : "", DERIVE_NAMES[derive]);
    append_column(&plan->spec.inputs, &plan->spec.input_count, name)->derive = derive;
    free(name);
}

static bool add_past_and_cycles(Plan *plan, Error *error) {
    const InitOptions *options = &plan->options;
    const NameList *lagged = options->lagged.count ? &options->lagged : &options->targets;
    for (size_t i = 0; i < lagged->count; i++) {
        const Profile *column = find_usable(plan, lagged->items[i], "lagged", error);
        if (!column) {
            return false;
        }
        for (size_t k = 0; k < options->lag_count; k++) {
            char suffix[32];
            snprintf(suffix, sizeof suffix, "_lag%zu", options->lags[k]);
            add_input(&plan->spec, column, lagged->items[i], suffix)->lag = options->lags[k];
        }
    }
    for (Derive derive = DERIVE_HOUR; derive <= DERIVE_SEASON_COS; derive++) {
        if (options->derives >> derive & 1) {
            plan_add_derived(plan, derive);
        }
    }
    return true;
}

static void mark_inputs(Plan *plan) {
    for (size_t i = 0; i < plan->spec.input_count; i++) {
        ColumnSpec *input = &plan->spec.inputs[i];
        const char *source = column_spec_source(input);
        const Profile *column = source ? profiles_find(&plan->profiles, source) : NULL;
        input->is_on_change = column && verdict_of(plan, column)->is_setting;
        if (input->is_on_change && !input->column) {
            tell(plan->options.listener.note,
                 "%s comes only when it changes, so each reading holds until the next (on_change).",
                 source);
        }
    }
}

static bool read_fill(ColumnSpec *input, const char *text) {
    for (size_t i = 0; i < input->level_count; i++) {
        if (cell_same_name(slice_of(input->levels[i]), slice_of(text))) {
            input->fill = (double)i;
            return true;
        }
    }
    return !input->level_count && cell_read(slice_of(text), '.', &input->fill) == CELL_NUMBER;
}

static bool apply_fill(ModelSpec *spec, const char *pair, Error *error) {
    const char *equals = strrchr(pair, '=');
    bool found = false;
    for (size_t i = 0; equals && i < spec->input_count; i++) {
        const char *source = column_spec_source(&spec->inputs[i]);
        if (!source || !cell_same_name(slice_of(source), (Slice){pair, (size_t)(equals - pair)})) {
            continue;
        }
        found = true;
        if (!read_fill(&spec->inputs[i], equals + 1)) {
            return error_set(error, ERROR_USAGE, "--fill %s: expected %s", pair,
                             spec->inputs[i].level_count ? "one of its levels" : "a number");
        }
    }
    return found ||
           error_set(error, ERROR_USAGE,
                     "--fill %s: expected COL=VALUE, where COL is one of the inputs", pair);
}

/* The fleet file is UTF-8, so no row would ever match such a level. */
static bool check_levels(const ColumnSpec *input, Error *error) {
    for (size_t i = 0; i < input->level_count; i++) {
        Slice level = slice_of(input->levels[i]);
        char quoted[CELL_QUOTE_SIZE];
        if (u8_check((const uint8_t *)level.data, level.size)) {
            return error_set(error, ERROR_MALFORMED,
                             "%s: %s is not UTF-8; name the encoding, as in --encoding latin1",
                             column_spec_source(input), cell_quote(level, quoted));
        }
    }
    return true;
}

static bool all_exist(const Plan *plan, const NameList *names, const char *flag, Error *error) {
    for (size_t i = 0; i < names->count; i++) {
        if (!profiles_require(&plan->profiles, names->items[i], flag, error)) {
            return false;
        }
    }
    return true;
}

bool plan_choose_columns(Plan *plan, Error *error) {
    const InitOptions *options = &plan->options;
    if (!plan_choose_spelling(plan, error)) {
        return false;
    }
    plan->verdicts = mem_alloc(plan->profiles.count, sizeof *plan->verdicts);
    plan_find_settings(plan);
    bool ok = add_targets(plan, error) && add_named_inputs(plan, error) &&
              all_exist(plan, &options->ignored, "ignore", error) &&
              all_exist(plan, &options->categorical, "categorical", error) &&
              all_exist(plan, &options->time_columns, "time", error);
    const SeriesSpec *series = &options->series;
    if (ok && series->column && series->topic_level == 0) {
        ok = profiles_require(&plan->profiles, series->column, "series", error) != NULL;
    }
    if (ok) {
        add_found_inputs(plan);
    }
    ok = ok && add_past_and_cycles(plan, error);
    mark_inputs(plan);
    for (size_t i = 0; ok && i < plan->spec.input_count; i++) {
        ok = check_levels(&plan->spec.inputs[i], error);
    }
    ok = ok && check_levels(&plan->spec.targets[0], error);
    for (size_t i = 0; ok && i < options->fills.count; i++) {
        ok = apply_fill(&plan->spec, options->fills.items[i], error);
    }
    plan->lacks_inputs = ok && plan->spec.input_count == 0;
    if (plan->lacks_inputs) {
        return error_set(error, ERROR_INVALID,
                         "no column is left to predict from; name the inputs with --inputs, "
                         "or add --join if they come in rows of their own");
    }
    return ok;
}
