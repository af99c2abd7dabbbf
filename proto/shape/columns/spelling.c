/* A look at the files may show that they have to be read in another way: a flag names a reading of
 * a long table or the start of a name, or text stands for numbers. Then they get another look. */
#include "proto/shape/plan.h"

#include "proto/base/memory.h"
#include "proto/base/names.h"
#include "proto/base/scan.h"
#include "proto/shape/columns/sentinels.h"

#include <stdlib.h>

/* By a usual name, or as the only column of numbers that is no time. */
static const Profile *find_values(const Profiles *profiles) {
    static const char *const NAMES[] = {"_value", "value", "state", "val", "reading"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (profiles_find(profiles, NAMES[i])) {
            return profiles_find(profiles, NAMES[i]);
        }
    }
    const Profile *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        if (column->numbers > 0 && !plan_is_time(column) && !profile_is_counter(column)) {
            found = column;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

static bool find_long_table(Plan *plan) {
    const Profiles *profiles = &plan->profiles;
    const Profile *values = find_values(profiles);
    if (!values || profiles_find(profiles, plan->options.targets.items[0])) {
        return false;
    }
    for (size_t i = 0; i < profiles->count; i++) {
        const Profile *names = &profiles->columns[i];
        if (names->holds_target_name && names != values) {
            plan->spec.long_table = (LongSpec){mem_strdup(names->name), mem_strdup(values->name)};
            tell(plan->options.listener.note,
                 "This is a long table: %s names the column of each reading in %s.", names->name,
                 values->name);
            return true;
        }
    }
    return false;
}

/* Each file may have a longer name of its own, but only one. */
static bool add_prefix(Plan *plan, const char *name) {
    const Profiles *profiles = &plan->profiles;
    ModelSpec *spec = &plan->spec;
    if (profiles_find(profiles, name) ||
        name_list_has(&(NameList){spec->prefixes, spec->prefix_count}, name)) {
        return false;
    }
    const Profile *found = NULL;
    size_t files = 0;
    for (size_t i = 0; i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        if (name_has_prefix(slice_of(column->name), slice_of(name))) {
            found = found ? found : column;
            files += column->files;
        }
    }
    if (!found || files > plan->files.count) {
        return false;
    }
    tell(plan->options.listener.note,
         "\"%s\" is taken for \"%s\", and for any name that starts so.", name, found->name);
    spec->prefixes = mem_resize(spec->prefixes, spec->prefix_count + 1, sizeof *spec->prefixes);
    spec->prefixes[spec->prefix_count++] = mem_strdup(name);
    return true;
}

static bool find_prefixes(Plan *plan) {
    const InitOptions *options = &plan->options;
    const NameList *lists[] = {&options->targets,     &options->inputs, &options->ignored,
                               &options->categorical, &options->lagged, &options->time_columns};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (size_t k = 0; k < lists[i]->count; k++) {
            found |= add_prefix(plan, lists[i]->items[k]);
        }
    }
    return found;
}

/* Whether a column's text is better read as numbers. Among other words, off is a level. */
static bool has_spelled_numbers(const Profile *column) {
    uint64_t others = column->texts - column->switches - column->unknowns - column->measures;
    if (column->wants_levels || others == column->texts || column->other_unit) {
        return false;
    }
    if (column->measures > 0) {
        return column->numbers + column->measures > others;
    }
    return !profile_is_text(column) || others == 0;
}

static bool find_spelled_numbers(Plan *plan) {
    bool found = false;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        Profile *column = &plan->profiles.columns[i];
        column->spells_numbers = has_spelled_numbers(column);
        found |= column->spells_numbers;
    }
    return found;
}

static bool look_again(Plan *plan, Error *error) {
    return profiles_read_again(&plan->files, &plan->options, &plan->spec, &plan->profiles, error);
}

/* A long whole number that names something, by its column's name or by coming again and again. */
bool plan_holds_ids(const Plan *plan, const Profile *column) {
    if (profile_is_text(column) || column->numbers == 0 || column->has_fractions ||
        column->is_target || column->is_reading || profile_is_counter(column) ||
        plan_takes_time_from(plan, column) || name_list_has(&plan->options.inputs, column->name)) {
        return false;
    }
    if (plan_name_has(column, ID_WORDS)) {
        return profile_min(column) >= 1e5;
    }
    size_t values = plan_count_values(column);
    return profile_min(column) >= 1e9 && values <= FEW_LEVELS && values * 10 <= column->numbers &&
           !plan_is_time(column) &&
           !plan_name_has(column, "time ts at date start last boot bytes hz");
}

static bool find_ids(Plan *plan) {
    NameList *categorical = &plan->options.categorical;
    size_t asked = categorical->count;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        if (plan_holds_ids(plan, column) && plan_count_values(column) <= FEW_LEVELS) {
            name_list_add(categorical, column->name);
        }
    }
    return categorical->count > asked;
}

bool plan_choose_spelling(Plan *plan, Error *error) {
    bool ok = (!find_long_table(plan) || look_again(plan, error)) &&
              (!find_prefixes(plan) || look_again(plan, error)) &&
              (!plan_finds_classes(plan) || look_again(plan, error)) &&
              (!find_spelled_numbers(plan) || look_again(plan, error));
    if (ok) {
        plan_find_time_columns(plan);
    }
    return ok && (!find_ids(plan) || look_again(plan, error)) &&
           (!plan_finds_sentinels(plan) || look_again(plan, error));
}
