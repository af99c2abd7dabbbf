/* When the target is a class, and which classes it has. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* True and false have always been read as 1 and 0, and still are where classes cannot be. */
bool plan_finds_classes(Plan *plan) {
    InitOptions *options = &plan->options;
    if (options->classifies) {
        return false;
    }
    Error ignored;
    bool is_possible = init_options_check(options, true, &ignored);
    for (size_t i = 0; i < options->targets.count; i++) {
        const Profile *column = profiles_find(&plan->profiles, options->targets.items[i]);
        if (!column) {
            return false;
        }
        bool is_words = profile_is_text(column) && profile_stamp(column) == STAMP_NONE &&
                        !column->has_more_levels && !column->has_fractions &&
                        column->measures + column->unknowns + column->switches <
                            column->texts - column->numbers;
        bool is_flag = column->truths + column->switches > 0 && column->truths == column->numbers &&
                       column->switches + column->unknowns == column->texts;
        options->classifies |= is_words || (is_flag && is_possible);
    }
    return options->classifies;
}

static double number_of(const char *name) {
    double value = 0;
    return cell_read(slice_of(name), 0, &value) == CELL_NUMBER ? value : INFINITY;
}

/* Numbers by their value, then words. */
static int compare_classes(const void *left, const void *right) {
    const char *a = *(char *const *)left;
    const char *b = *(char *const *)right;
    double first = number_of(a);
    double second = number_of(b);
    return first == second ? strcmp(a, b) : first < second ? -1 : 1;
}

/* Readers take 1 and 1.0 for the same class, and "unavailable" for none. */
static void list_classes(const Profile *column, ColumnSpec *target) {
    const NameList *levels = &column->levels;
    char **sorted = mem_copy(levels->items, levels->count, sizeof *sorted);
    qsort(sorted, levels->count, sizeof *sorted, compare_classes);
    target->levels = mem_alloc(levels->count, sizeof *target->levels);
    for (size_t i = 0; i < levels->count; i++) {
        double value = number_of(sorted[i]);
        if (!(i > 0 && isfinite(value) && value == number_of(sorted[i - 1])) &&
            !scan_is_word(slice_of(sorted[i]), "unavailable")) {
            target->levels[target->level_count++] = mem_strdup(sorted[i]);
        }
    }
    target->unseen = UNSEEN_REJECT;
    free(sorted);
}

bool plan_choose_classes(Plan *plan, const Profile *column, Error *error) {
    ColumnSpec *target = &plan->spec.targets[0];
    if (!init_options_check(&plan->options, true, error)) {
        return error_prefix(error, "--target: \"%s\" holds classes", column->name);
    }
    list_classes(column, target);
    if (column->has_more_levels || target->level_count > SPEC_MAX_CLASSES) {
        return error_set(error, ERROR_INVALID,
                         "--target: \"%s\" has more than %d different values, which is the limit "
                         "for classes",
                         column->name, SPEC_MAX_CLASSES);
    }
    if (target->level_count < 2 && !plan->options.is_shared) {
        return error_set(error, ERROR_INVALID,
                         "--target: \"%s\" has only one class; give init rows of every class",
                         column->name);
    }
    plan->options.personal = PERSONAL_OFF;
    plan->options.hac = HAC_GIVEN;
    return true;
}
