/* Warnings about the chosen columns. None of them changes the model. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NAMED = 6, MAX_SENTINEL_WARNINGS = 8, MIN_REPEATS = 3, TRIMS = 4 };

/* What loggers write for "no reading", and what sensors send when they fail. */
static const double USUAL_SENTINELS[] = {-99999, -32768, -32767, -9999, -999.9, -999,
                                         -200,   -127,   -99.9,  -99,   255,    999,
                                         999.9,  9999,   32767,  65535, 99999,  4294967295};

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

/* How many of a column's values are taken off each end. */
typedef struct {
    size_t lows;
    size_t highs;
} Trim;

/* An outer value that stands apart from all that are left by more than their whole range, and
 * either repeats or is a usual code. A usual code that repeats needs less distance. */
static bool is_likely_sentinel(const Profile *column, Trim trim, bool is_high, size_t rank) {
    const Extreme *end = is_high ? &column->high : &column->low;
    double value = is_high ? end->values[rank] : -end->values[rank];
    double rest = column->high.values[trim.highs] + column->low.values[trim.lows];
    double distance = end->values[rank] - end->values[is_high ? trim.highs : trim.lows];
    bool is_usual = false;
    for (size_t i = 0; i < COUNT_OF(USUAL_SENTINELS); i++) {
        is_usual |= value == USUAL_SENTINELS[i];
    }
    bool repeats = end->counts[rank] >= MIN_REPEATS;
    if (!(rest > 0) || value == 0) {
        return false;
    }
    if (is_usual) {
        return distance > (repeats ? rest / 10 : rest);
    }
    size_t more = trim.lows + trim.highs > 1; /* a few codes are not to be taken apart */
    bool rest_is_rich =
        column->high.values[trim.highs + 1 + more] > -column->low.values[trim.lows + more];
    return repeats && rest_is_rich && value == floor(value) && distance > 2 * rest;
}

/* One sentinel hides another by widening the range, so they are tried together. */
static Trim find_sentinels(const Profile *column) {
    Trim best = {0};
    for (size_t i = 1; i < (size_t)TRIMS * TRIMS; i++) {
        Trim trim = {i / TRIMS, i % TRIMS};
        bool is_better = trim.lows + trim.highs > best.lows + best.highs;
        for (size_t k = 0; is_better && k < trim.lows + trim.highs; k++) {
            is_better = is_likely_sentinel(column, trim, k < trim.highs,
                                           k < trim.highs ? k : k - trim.highs);
        }
        best = is_better ? trim : best;
    }
    return best;
}

static uint64_t count_at_end(const Extreme *end, double value) {
    uint64_t count = 0;
    for (size_t i = 0; i < EXTREME_VALUES; i++) {
        count += end->values[i] == value ? end->counts[i] : 0;
    }
    return count;
}

static bool holds_numbers_in_use(const Plan *plan, size_t column) {
    return plan->verdicts[column].role != ROLE_LEFT_OUT &&
           !profile_is_text(&plan->profiles.columns[column]);
}

static void warn_of_sentinel(Plan *plan, double value) {
    Names names = {0};
    uint64_t cells = 0;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        Trim trim = find_sentinels(column);
        uint64_t count =
            value >= column->high.values[trim.highs]  ? count_at_end(&column->high, value)
            : -value >= column->low.values[trim.lows] ? count_at_end(&column->low, -value)
                                                      : 0;
        if (count && holds_numbers_in_use(plan, i)) {
            list_name(&names, column->name);
            cells += count;
        }
    }
    char text[NUMBER_TEXT_SIZE];
    number_text(value, text);
    plan_warn(plan,
              "%s is a likely sentinel: it lies far from the other values of %s (%" PRIu64
              " cell%s). If it means a missing reading, add --missing %s.",
              text, names_text(&names), cells, cells == 1 ? "" : "s", text);
    buffer_free(&names.text);
}

static void warn_of_sentinels(Plan *plan) {
    double warned[MAX_SENTINEL_WARNINGS];
    size_t count = 0;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        Trim trim = holds_numbers_in_use(plan, i) ? find_sentinels(column) : (Trim){0};
        for (size_t k = 0; k < trim.lows + trim.highs && count < COUNT_OF(warned); k++) {
            double value =
                k < trim.lows ? -column->low.values[k] : column->high.values[k - trim.lows];
            size_t known = 0;
            while (known < count && warned[known] != value) {
                known++;
            }
            if (known == count) {
                warned[count++] = value;
                warn_of_sentinel(plan, value);
            }
        }
    }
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
    warn_of_sentinels(plan);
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
