#include "proto/shape/columns/glitches.h"

#include "proto/base/memory.h"
#include "proto/shape/columns/sentinels.h"
#include "proto/shape/limits/extremes.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    FAR_SPANS = 3,      /* a gap of this many times the span of the other values sets one apart */
    FAR_ONE_IN = 100,   /* more than that are no accidents */
    FAR_ALWAYS_FEW = 3, /* but this many may be, in a short file */
    MIN_OTHER_VALUES = 10,
    FAR_SPANS_OF_FEW_VALUES = 100, /* where the others are fewer, as the steps of a fan are */
    CODE_ONE_IN = 10,              /* a commoner value may be a state, unless it is well known */
    MAX_SUSPECT_ROWS = 8192,
};

static double sign_of(size_t end) {
    return end ? 1 : -1;
}

static ShutOut shut_out(const Extreme *extreme, size_t end, size_t values, double bound) {
    double sign = sign_of(end);
    ShutOut out = {.furthest = sign * extreme->values[0],
                   .nearest_kept = sign * extreme->values[values],
                   .bound = sign * INFINITY};
    for (size_t k = 0; k < values; k++) {
        out.cells += extreme->counts[k];
    }
    out.bound =
        values ? tune_round_beside(sign * bound, bound - extreme->values[values], 2) : out.bound;
    return out;
}

/* Of the values beyond `kept`, which may be NaN. Nothing is far off for a column of few values that
 * is nearly always 0, such as rain. */
static ShutOut find_far_off(const Profile *column, size_t end, double kept) {
    double sign = sign_of(end);
    const Extreme *extreme = end ? &column->high : &column->low;
    const double *values = extreme->values;
    double other_end = sign * sketch_quantile(&column->sketch, end ? 0.05 : 0.95);
    uint64_t few = column->numbers / FAR_ONE_IN + FAR_ALWAYS_FEW;
    ShutOut found = shut_out(extreme, end, 0, 0);
    bool is_spread =
        sketch_quantile(&column->sketch, 0.75) > sketch_quantile(&column->sketch, 0.25);
    uint64_t cells = 0;
    for (size_t k = 1; k + MIN_OTHER_VALUES <= EXTREME_VALUES && !(values[k - 1] <= sign * kept);
         k++) {
        cells += extreme->counts[k - 1];
        bool is_varied = values[k + MIN_OTHER_VALUES - 1] > other_end;
        double span = values[k] - other_end;
        double bound = values[k] + (is_varied ? FAR_SPANS : FAR_SPANS_OF_FEW_VALUES) * span;
        if (cells <= few && (is_varied || (is_spread && span > 0 && cells * 4 < column->numbers)) &&
            values[k - 1] > bound) {
            found = shut_out(extreme, end, k, bound);
        }
    }
    return found;
}

/* These codes could not go into `missing`: they are not well known, or are readings elsewhere. */
static ShutOut find_suspects(const Profile *column, size_t end) {
    const Extreme *extreme = end ? &column->high : &column->low;
    size_t count = sentinels_find(column).counts[end];
    ShutOut far_off = find_far_off(column, end, NAN);
    if (count == 0) {
        return far_off;
    }
    ShutOut codes = shut_out(extreme, end, count,
                             (3 * extreme->values[count - 1] + extreme->values[count]) / 4);
    codes.code_count = count;
    return far_off.cells > codes.cells ? far_off : codes;
}

static const ColumnSpec *column_at(const ModelSpec *spec, size_t index) {
    return index < spec->input_count ? &spec->inputs[index]
                                     : &spec->targets[index - spec->input_count];
}

typedef struct {
    Plan *plan;
    Glitches *glitches;
    size_t *profiles; /* for each input and target; SIZE_MAX where nothing is suspect */
    Sample usual;
    RowBlock suspects;
} Inquiry;

static size_t column_count(const Inquiry *inquiry) {
    return inquiry->plan->spec.input_count + inquiry->plan->spec.target_count;
}

static void take_rows(Inquiry *inquiry, const RowBlock *rows) {
    sample_add(&inquiry->usual, 0, rows);
    for (size_t i = 0; i < rows->count && inquiry->suspects.count < MAX_SUSPECT_ROWS; i++) {
        bool is_suspect = false;
        for (size_t j = 0; j < column_count(inquiry); j++) {
            if (inquiry->profiles[j] != SIZE_MAX) {
                const ShutOut *ends = inquiry->glitches[inquiry->profiles[j]].ends;
                double value = extremes_cell(rows, i, j);
                is_suspect |= value < ends[0].bound || value > ends[1].bound;
            }
        }
        RowBlock row = block_view(rows, i, is_suspect);
        block_append(&inquiry->suspects, &row);
    }
}

static bool read_rows(Inquiry *inquiry, Error *error) {
    Plan *plan = inquiry->plan;
    for (size_t i = 0; i < plan->files.count && error->kind == ERROR_NONE; i++) {
        Pass *pass = pass_open(&plan->files.items[i], &plan->options.dialect, &plan->spec, NULL,
                               NULL, error);
        for (const Rows *rows = NULL; pass_next_rows(pass, &rows, error);) {
            take_rows(inquiry, &rows->block);
        }
        pass_close(pass);
    }
    return error->kind == ERROR_NONE;
}

/* By any input or target that reads the column. NaN if none of the suspects is data. */
static double furthest_followed(const Inquiry *inquiry, size_t profile, size_t end) {
    double furthest = NAN;
    FarEnd far = {.sign = sign_of(end), .bound = inquiry->glitches[profile].ends[end].bound};
    for (; far.column < column_count(inquiry); far.column++) {
        if (inquiry->profiles[far.column] == profile) {
            furthest = fmax(furthest, far.sign * extremes_furthest_followed(
                                                     &inquiry->plan->spec, &inquiry->usual.rows,
                                                     &inquiry->suspects, far));
        }
    }
    return far.sign * furthest;
}

static void warn_of_codes(Plan *plan, const Profile *column, size_t end, size_t count,
                          bool is_sure) {
    const Extreme *extreme = end ? &column->high : &column->low;
    for (size_t k = 0; k < count; k++) {
        char text[NUMBER_TEXT_SIZE];
        number_text(sign_of(end) * extreme->values[k], text);
        plan_warn(plan,
                  "%s %s: it lies far from the other values of %s (%" PRIu64 " cell%s).%s%s%s",
                  text, is_sure ? "is a sentinel, so it counts as missing" : "may be a sentinel",
                  column->name, extreme->counts[k], extreme->counts[k] == 1 ? "" : "s",
                  is_sure ? "" : " If it means a missing reading, add --missing ",
                  is_sure ? "" : text, is_sure ? "" : ".");
    }
}

static void judge_end(Inquiry *inquiry, size_t profile, size_t end) {
    const Profile *column = &inquiry->plan->profiles.columns[profile];
    ShutOut *out = &inquiry->glitches[profile].ends[end];
    size_t codes = out->code_count;
    bool is_known = codes > 0 &&
                    sentinel_is_well_known(sign_of(end) *
                                           (end ? &column->high : &column->low)->values[codes - 1]);
    if (out->cells == 0) {
        return;
    }
    double followed = is_known ? NAN : furthest_followed(inquiry, profile, end);
    bool is_common =
        !is_known && codes > 0 && out->cells > column->numbers / CODE_ONE_IN + FAR_ALWAYS_FEW;
    if (isnan(followed)) {
        warn_of_codes(inquiry->plan, column, end, codes, !is_common);
    }
    if (!isnan(followed) || is_common) {
        *out = find_far_off(column, end, followed);
    }
}

static void warn_of_far_off(Plan *plan, const Profile *column, const Glitches *glitches) {
    uint64_t cells = 0;
    double example = 0;
    for (const ShutOut *out = glitches->ends; out < glitches->ends + 2; out++) {
        if (out->cells && !out->code_count) {
            cells += out->cells;
            example = out->furthest;
        }
    }
    char text[NUMBER_TEXT_SIZE];
    if (cells) {
        plan_warn(plan,
                  "%s has %" PRIu64
                  " far-off value%s %s, with nothing unusual in %s. Such readings count as "
                  "missing; if they are real, widen the column's min and max in the fleet file.",
                  column->name, cells, cells == 1 ? "," : "s, such as", number_text(example, text),
                  column->is_target ? "the inputs" : "the target");
    }
}

/* Returns whether there are any. */
static bool mark_suspects(Inquiry *inquiry) {
    const Plan *plan = inquiry->plan;
    for (size_t i = 0; i < plan->profiles.count; i++) {
        inquiry->glitches[i] = (Glitches){{{.bound = -INFINITY}, {.bound = INFINITY}}};
    }
    bool has_any = false;
    for (size_t j = 0; j < column_count(inquiry); j++) {
        const char *source = column_spec_source(column_at(&plan->spec, j));
        const Profile *column = source ? profiles_find(&plan->profiles, source) : NULL;
        inquiry->profiles[j] = SIZE_MAX;
        if (!column || profile_is_text(column) ||
            (column->is_target && plan->options.transform == TRANSFORM_LOG)) {
            continue;
        }
        Glitches found = {{find_suspects(column, 0), find_suspects(column, 1)}};
        if (found.ends[0].cells + found.ends[1].cells > 0) {
            inquiry->profiles[j] = (size_t)(column - plan->profiles.columns);
            inquiry->glitches[inquiry->profiles[j]] = found;
            has_any = true;
        }
    }
    return has_any;
}

Glitches *plan_find_glitches(Plan *plan, Error *error) {
    const ModelSpec *spec = &plan->spec;
    Inquiry inquiry = {plan, mem_alloc(plan->profiles.count, sizeof(Glitches)),
                       mem_alloc(spec->input_count + spec->target_count, sizeof(size_t)),
                       sample_new(spec->input_count, spec->target_count, 1),
                       block_new(spec->input_count, spec->target_count)};
    bool ok = !mark_suspects(&inquiry) || read_rows(&inquiry, error);
    for (size_t i = 0; ok && i < plan->profiles.count; i++) {
        judge_end(&inquiry, i, 0);
        judge_end(&inquiry, i, 1);
        warn_of_far_off(plan, &plan->profiles.columns[i], &inquiry.glitches[i]);
    }
    free(inquiry.profiles);
    sample_free(&inquiry.usual);
    block_free(&inquiry.suspects);
    free(ok ? NULL : inquiry.glitches);
    return ok ? inquiry.glitches : NULL;
}
