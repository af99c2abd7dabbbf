#include "proto/shape/columns/event.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

/* The name of the column before the comparison; empty if the text is no event. */
static Slice read_event(const char *text, EventRule *threshold) {
    size_t at = strlen(text);
    while (at > 0 && !strchr("<>", text[--at])) {
    }
    if (at == 0 || cell_read(slice_of(text + at + 1), '.', &threshold->value) != CELL_NUMBER) {
        return slice_of("");
    }
    threshold->side = text[at] == '>' ? 1 : -1;
    return cell_trim((Slice){text, at});
}

bool plan_find_event(Plan *plan, ColumnSpec *event, Error *error) {
    InitOptions *options = &plan->options;
    for (size_t i = 0; i < options->targets.count; i++) {
        char **target = &options->targets.items[i];
        EventRule threshold = {0};
        Slice column = read_event(*target, &threshold);
        if (column.size == 0 || profiles_find(&plan->profiles, *target)) {
            continue;
        }
        if (!init_options_check(options, true, error)) {
            return error_prefix(error, "--target: \"%s\" is an event", *target);
        }
        *event = (ColumnSpec){.name = *target, .event = threshold};
        *target = slice_strdup(column);
        options->classifies = false;
        if (!profiles_read_again(&plan->files, options, &plan->spec, &plan->profiles, error)) {
            return false;
        }
        const Profile *profile = profiles_find(&plan->profiles, *target);
        return !profile || profile->numbers + profile->measures > 0 ||
               error_set(error, ERROR_INVALID, "--target: \"%s\" holds no numbers to compare",
                         *target);
    }
    return true;
}

void plan_make_event(Plan *plan, const ColumnSpec *event) {
    ModelSpec *spec = &plan->spec;
    ColumnSpec *amount = &spec->targets[0];
    ColumnSpec target = column_spec_new(event->name);
    column_spec_make_event(&target, event->event);
    target.column = mem_strdup(column_spec_source(amount));
    target.unit = amount->unit ? mem_strdup(amount->unit) : NULL;
    target.ahead = amount->ahead;
    target.min = amount->min;
    target.max = amount->max;
    target.skips_outside = amount->skips_outside;
    while (spec->target_count > 0) {
        column_spec_free(&spec->targets[--spec->target_count]);
    }
    spec->targets[spec->target_count++] = target;
    plan->options.personal = PERSONAL_OFF;
    plan->options.hac = HAC_GIVEN;

    const Profile *profile = profiles_find(&plan->profiles, target.column);
    double lowest = event_class(target.event, profile_min(profile));
    if (lowest == event_class(target.event, profile_max(profile))) {
        plan_warn(plan, "%s is %s in every row, so there is little to learn yet.", target.name,
                  target.levels[(size_t)lowest]);
    }
}
