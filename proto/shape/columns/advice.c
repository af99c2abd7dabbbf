/* Warnings about the chosen columns. None of them changes the model. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NAMED = 6 };

typedef struct {
    Buffer text;
    size_t count;
} Names;

static void list_name(Names *names, const char *name) {
    if (names->count++ < MAX_NAMED) {
        buffer_printf(&names->text, "%s%s", names->count > 1 ? ", " : "", name);
    }
}

static const char *names_text(Names *names) {
    if (names->count > MAX_NAMED) {
        buffer_printf(&names->text, " and %zu more", names->count - MAX_NAMED);
    }
    return buffer_slice(&names->text).data;
}

static bool holds_numbers_in_use(const Plan *plan, size_t column) {
    return plan->verdicts[column].role != ROLE_LEFT_OUT &&
           !profile_is_text(&plan->profiles.columns[column]);
}

static void warn_of_stray_text(Plan *plan) {
    Names names = {0};
    char quoted[CELL_QUOTE_SIZE];
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        if (holds_numbers_in_use(plan, i) && column->levels.count > 0) {
            if (names.count == 0) {
                cell_quote(slice_of(column->levels.items[0]), quoted);
            }
            list_name(&names, column->name);
        }
    }
    if (names.count) {
        plan_warn(plan,
                  "Text such as %s stands among the numbers of %s, so those rows are rejected. If "
                  "it means a missing reading, declare it with --missing.",
                  quoted, names_text(&names));
    }
    buffer_free(&names.text);
}

/* A column that is mostly text is a category or left out, which loses its numbers. */
static void warn_of_stray_numbers(Plan *plan) {
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        bool was_considered =
            plan->verdicts[i].role == ROLE_INPUT ||
            (!plan->options.inputs.count && !name_list_has(&plan->options.ignored, column->name));
        char quoted[CELL_QUOTE_SIZE];
        if (!was_considered || !profile_is_text(column) || plan_is_time(column) ||
            (plan->spec.long_table.name && !column->is_reading)) {
            continue;
        }
        if (profile_has_mixed_units(column)) {
            plan_warn(plan,
                      "%s mixes the units %s and %s, so it is read as text. Export it in one.",
                      column->name, column->unit, column->other_unit);
        } else if (column->measures == column->texts && !column->wants_levels) {
            plan_warn(plan,
                      "%s is read as text, such as %s. Name it in --inputs to use its numbers.",
                      column->name, cell_quote(slice_of(column->levels.items[0]), quoted));
        } else if (column->numbers > 0) {
            plan_warn(plan,
                      "%s is mostly text, such as %s, so its %" PRIu64 " numbers are not used. "
                      "Declare the text with --missing, or the column with --categorical.",
                      column->name, cell_quote(slice_of(column->levels.items[0]), quoted),
                      column->numbers);
        }
    }
}

static bool is_letter(char byte) {
    return isalpha((unsigned char)byte) || (unsigned char)byte >= 0x80;
}

/* Takes the next run of letters off `*text`. It is empty at the end. */
static Slice next_word(const char **text) {
    while (**text && !is_letter(**text)) {
        ++*text;
    }
    Slice word = {*text, 0};
    for (; is_letter(**text); ++*text) {
        word.size++;
    }
    return word;
}

/* PM10 is named like PM2.5, and both CO_raw and powerAvg like CO and power. */
static bool is_named_like(const char *input, const char *target) {
    const size_t distinctive_size = 4;
    if (strlen(target) >= distinctive_size && strcasestr(input, target)) {
        return true;
    }
    if (strchr(target, '=') || strcasestr(target, ".value")) {
        return false; /* all of a sender's points may have the same field */
    }
    const char *dot = strrchr(target, '.'); /* a path such as sensor.power goes by its end */
    target = dot && is_letter(dot[1]) && strlen(dot) > distinctive_size ? dot : target;
    Slice stem = next_word(&target);
    for (Slice word; (word = next_word(&input)).size > 0;) {
        if (cell_same_name(word, stem)) {
            return true;
        }
    }
    return false;
}

static void warn_of_namesakes(Plan *plan, const char *target) {
    Names names = {0};
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const char *name = plan->profiles.columns[i].name;
        if (plan->verdicts[i].role == ROLE_INPUT && is_named_like(name, target)) {
            list_name(&names, name);
        }
    }
    if (names.count) {
        plan_warn(plan,
                  "%s %s named like the target %s. Use --ignore for any input that will not be "
                  "known when you predict.",
                  names_text(&names), names.count == 1 ? "is" : "are", target);
    }
    buffer_free(&names.text);
}

void plan_warn_of_merged_sensors(Plan *plan) {
    for (size_t i = 0; i < plan->counts.column_count; i++) {
        const ColumnCounts *column = &plan->counts.columns[i];
        if (column->counts[REASON_MIXED] <= plan->counts.accepted / 10) {
            continue;
        }
        const Profile *profile = profiles_find(&plan->profiles, column->name);
        if (plan->spec.long_table.name) {
            plan_warn(plan,
                      "%s has several readings for one time. If those are of several devices, "
                      "name the column that tells them apart with --series.",
                      column->name);
        } else if (profile && profile_is_text(profile) && profile->levels.count &&
                   !name_list_has(&plan->options.inputs, column->name) && !profile->is_target) {
            plan_warn(plan,
                      "%s differs among the joined records. If it is a tag that tells sensors "
                      "apart, name each by it, as in FIELD[%s=%s].",
                      column->name, column->name, profile->levels.items[0]);
        } else {
            plan_warn(plan,
                      "%s comes with differing tags or topics. If those are several sensors, name "
                      "one, as in %s[TAG=VALUE].",
                      column->name, column->name);
        }
    }
}

void plan_advise(Plan *plan) {
    warn_of_stray_text(plan);
    warn_of_stray_numbers(plan);
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        if (plan->verdicts[i].role != ROLE_TARGET) {
            continue;
        }
        if (column->numbers && profile_min(column) == profile_max(column)) {
            plan_warn(plan, "The target %s never changes.", column->name);
        }
        if (!plan->options.ahead) {
            warn_of_namesakes(plan, column->name);
        }
    }
}
