/* An angle has a seam where its turn ends. The model gets its sine and its cosine, which have none.
 */
#include "proto/shape/columns/angles.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>

enum { MIN_WRAPS = 3, PILE_ONE_IN = 10 };

static const char ANGLE_WORDS[] =
    "dir direction wd wdir winddir winddirection heading bearing azimuth yaw course";
/* Of a turn: how far rounding may take a reading past its end, and how much of it readings must
 * span with a telling name and without one. */
static const double SLACK = 0.001;
static const double NAMED_SPAN = 0.5;
static const double UNNAMED_SPAN = 0.95;

/* Without a telling name, it must leap from end to end far more often than half way, and must not
 * rest at an end, as a load that is switched off does. */
static bool is_angle(const Profile *column, size_t unit, double low, double high) {
    double turn = PROFILE_TURNS[unit];
    double start = low < 0 ? -turn / 2 : 0;
    if (low < start - SLACK * turn || high > start + turn + SLACK * turn ||
        (turn < 360 && !column->has_fractions)) {
        return false;
    }
    if (plan_name_has(column, ANGLE_WORDS)) {
        return high - low > NAMED_SPAN * turn;
    }
    return high - low > UNNAMED_SPAN * turn && column->wraps[unit] >= MIN_WRAPS &&
           column->wraps[unit] > 2 * column->half_turns[unit] &&
           column->low.counts[0] + column->high.counts[0] < column->numbers / PILE_ONE_IN;
}

static ColumnSpec cosine_of(const ColumnSpec *sine, char *name) {
    ColumnSpec cosine = *sine;
    cosine.name = name;
    cosine.column = mem_strdup(column_spec_source(sine));
    cosine.unit = sine->unit ? mem_strdup(sine->unit) : NULL;
    cosine.transform = TRANSFORM_COS;
    return cosine;
}

/* A target keeps its name, under which the angle is predicted. */
static size_t split(const Plan *plan, const Profile *profile, const double *circle,
                    bool are_targets, ColumnSpec **columns, size_t *count) {
    ColumnSpec *old = *columns;
    size_t old_count = *count;
    *columns = mem_alloc(2 * old_count, sizeof *old);
    *count = 0;
    for (size_t i = 0; i < old_count; i++) {
        ColumnSpec *column = &(*columns)[(*count)++];
        *column = old[i];
        const char *source = column_spec_source(column);
        if (!source || !cell_same_name(slice_of(source), slice_of(profile->name)) ||
            profiles_find(&plan->profiles, source) != profile) {
            continue;
        }
        column->transform = TRANSFORM_SIN;
        column->circle[0] = circle[0];
        column->circle[1] = circle[1];
        column->floor = -INFINITY;
        (*columns)[(*count)++] = cosine_of(column, mem_printf("%s_cos", column->name));
        if (!are_targets) {
            column->column = column->column ? column->column : mem_strdup(column->name);
            column->name = mem_printf("%s_sin", old[i].name);
            free(old[i].name);
        }
    }
    free(old);
    return *count - old_count;
}

bool plan_make_angle(Plan *plan, const Profile *column, double low, double high) {
    char *taken = mem_printf("%s_cos", column->name);
    bool is_free = !profiles_find(&plan->profiles, taken);
    free(taken);
    ModelSpec *spec = &plan->spec;
    for (size_t unit = 0; is_free && unit < COUNT_OF(PROFILE_TURNS); unit++) {
        if (is_angle(column, unit, low, high)) {
            double start = low < 0 ? -PROFILE_TURNS[unit] / 2 : 0;
            double circle[] = {start, start + PROFILE_TURNS[unit]};
            size_t inputs = split(plan, column, circle, false, &spec->inputs, &spec->input_count);
            return inputs + split(plan, column, circle, true, &spec->targets, &spec->target_count) >
                   0;
        }
    }
    return false;
}
