#include "proto/shape/columns/sentinels.h"

#include "proto/base/memory.h"

#include <math.h>

enum { MIN_REPEATS = 3, TRIMS = SENTINELS_AT_AN_END + 1, MAX_SCALINGS = 4 };

/* The ends of integer types, and runs of nines. A device may scale them by a power of ten. */
static const double SCALED_CODES[] = {-2147483648, -2147483647, -999999, -99999,     -32768,
                                      -32767,      -9999,       -999,    9999,       32767,
                                      65535,       99999,       999999,  2147483647, 4294967295};
static const double PLAIN_CODES[] = {-200, -127, -99, 999};

bool sentinel_is_well_known(double value) {
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(PLAIN_CODES); i++) {
        is_known |= value == PLAIN_CODES[i];
    }
    for (size_t i = 0; i < COUNT_OF(SCALED_CODES) * MAX_SCALINGS; i++) {
        double code = SCALED_CODES[i / MAX_SCALINGS] / pow(10, (double)(i % MAX_SCALINGS));
        is_known |= fabs(code) > 10 && fabs(value / code - 1) < 1e-7;
    }
    return is_known;
}

static const Extreme *end_of(const Profile *column, bool is_high) {
    return is_high ? &column->high : &column->low;
}

static double value_at(const Profile *column, bool is_high, size_t rank) {
    return is_high ? column->high.values[rank] : -column->low.values[rank];
}

/* An outer value that stands apart from all that are left, and either repeats or is well known. One
 * that does both needs less distance. */
static bool looks_like_code(const Profile *column, Sentinels trim, bool is_high, size_t rank) {
    const Extreme *end = end_of(column, is_high);
    double value = value_at(column, is_high, rank);
    double rest = value_at(column, true, trim.counts[1]) - value_at(column, false, trim.counts[0]);
    double distance = end->values[rank] - end->values[trim.counts[is_high]];
    bool repeats = end->counts[rank] >= MIN_REPEATS;
    if (!(rest > 0) || value == 0) {
        return false;
    }
    if (sentinel_is_well_known(value)) {
        /* A sensor may well stop at 999, but it does not go on below its other readings by a leap.
         */
        return distance > (!repeats ? rest : is_high ? rest / 2 : rest / 10);
    }
    size_t more = trim.counts[0] + trim.counts[1] > 1; /* a few codes are not to be taken apart */
    bool rest_is_rich = value_at(column, true, trim.counts[1] + 1 + more) >
                        value_at(column, false, trim.counts[0] + more);
    return repeats && rest_is_rich && distance > (value == UINT8_MAX ? rest : 2 * rest);
}

/* One sentinel hides another by widening the range, so they are tried together. */
Sentinels sentinels_find(const Profile *column) {
    Sentinels best = {0};
    for (size_t i = 1; !profile_is_text(column) && i < (size_t)TRIMS * TRIMS; i++) {
        Sentinels trim = {{i / TRIMS, i % TRIMS}};
        size_t count = trim.counts[0] + trim.counts[1];
        bool is_better = count > best.counts[0] + best.counts[1];
        for (size_t k = 0; is_better && k < count; k++) {
            bool is_high = k >= trim.counts[0];
            is_better = looks_like_code(column, trim, is_high, is_high ? k - trim.counts[0] : k);
        }
        best = is_better ? trim : best;
    }
    return best;
}

static bool may_be_used(const Plan *plan, const Profile *column) {
    const InitOptions *options = &plan->options;
    return !profile_is_text(column) && !name_list_has(&options->ignored, column->name) &&
           (column->is_target || name_list_has(&options->inputs, column->name) ||
            (!options->inputs.count && !plan_is_time(column) && !profile_is_counter(column)));
}

/* How many of its cells hold the value at an end of its range; -1 if it lies among its readings. */
static double cells_at_end(const Profile *column, double value) {
    Sentinels found = sentinels_find(column);
    for (size_t is_high = 0; is_high < 2; is_high++) {
        for (size_t rank = 0; rank <= found.counts[is_high]; rank++) {
            if (value_at(column, is_high, rank) == value) {
                return (double)end_of(column, is_high)->counts[rank];
            }
        }
    }
    return value > value_at(column, false, found.counts[0]) &&
                   value < value_at(column, true, found.counts[1])
               ? -1
               : 0;
}

static bool declare(Plan *plan, const Profile *first, double value) {
    char text[NUMBER_TEXT_SIZE];
    number_text(value, text);
    NameList *missing = &plan->options.missing;
    if (!sentinel_is_well_known(value) || name_list_has(missing, text) ||
        missing->count >= SPEC_MAX_SENTINELS) {
        return false;
    }
    double cells = 0;
    size_t columns = 0;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        double own = may_be_used(plan, column) ? cells_at_end(column, value) : 0;
        if (own < 0) {
            return false;
        }
        cells += own;
        columns += own > 0;
    }
    ModelSpec *spec = &plan->spec;
    name_list_add(missing, text);
    spec->missing = mem_resize(spec->missing, spec->missing_count + 1, sizeof *spec->missing);
    spec->missing[spec->missing_count++] = mem_strdup(text);
    plan_warn(plan,
              "%s is a sentinel, so it counts as missing: it lies far from the other values of "
              "%s%s (%.0f cell%s).",
              text, first->name, columns > 1 ? " and more columns" : "", cells,
              cells == 1 ? "" : "s");
    return true;
}

bool plan_finds_sentinels(Plan *plan) {
    bool has_new = false;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        const Profile *column = &plan->profiles.columns[i];
        Sentinels found = may_be_used(plan, column) ? sentinels_find(column) : (Sentinels){0};
        for (size_t is_high = 0; is_high < 2; is_high++) {
            for (size_t rank = 0; rank < found.counts[is_high]; rank++) {
                has_new |= declare(plan, column, value_at(column, is_high, rank));
            }
        }
    }
    return has_new;
}
