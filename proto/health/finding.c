#include "proto/health/finding.h"

#include <strings.h>
#include <time.h>

const char *const HEALTH_NAMES[] = {"ok",     "spiking", "shifted", "quarantined",
                                    "frozen", "invalid", NULL};
const char *const ROW_VERDICT_NAMES[] = {"admitted", "wild",   "frozen", "changed",
                                         "pending",  "barred", NULL};

static bool has_same_source(const ColumnSpec *a, const ColumnSpec *b) {
    return a->derive == b->derive &&
           (a->derive || strcasecmp(column_spec_source(a), column_spec_source(b)) == 0);
}

size_t watched_twin(const ModelSpec *spec, const ColumnSpec *column) {
    for (size_t i = 0; i < spec->input_count + spec->target_count; i++) {
        const ColumnSpec *other = watched_column(spec, i);
        if (has_same_source(other, column) && other->lag == column->lag &&
            other->ahead == column->ahead && !other->level_count == !column->level_count &&
            other->event.side == column->event.side && other->event.value == column->event.value) {
            return i;
        }
    }
    return SIZE_MAX;
}

bool finding_restate(Finding *finding, const ModelSpec *theirs, const ModelSpec *own) {
    const ColumnSpec *column = watched_column(theirs, finding->column);
    size_t index = watched_twin(own, column);
    for (size_t i = 0; index == SIZE_MAX && i < own->input_count + own->target_count; i++) {
        index = has_same_source(watched_column(own, i), column) ? i : index;
    }
    finding->column = index == SIZE_MAX ? 0 : (uint32_t)index;
    return index != SIZE_MAX;
}

bool finding_is_sound(const Finding *finding, const ModelSpec *spec) {
    return finding->health <= HEALTH_INVALID && finding->sign <= SIGN_INHERITED &&
           finding->column < spec->input_count + spec->target_count;
}

double finding_rough_size(const Finding *finding) {
    double place = floor(log10(finding->size)) - (finding->usuals > 0);
    double step = pow(10, fabs(place));
    return !isfinite(step) ? finding->size
           : place < 0     ? round(finding->size * step) / step
                           : round(finding->size / step) * step;
}

static void explain_size(const Finding *finding, const char *beside, Buffer *out) {
    const char *side = finding->direction > 0   ? "above"
                       : finding->direction < 0 ? "below"
                                                : "to either side of";
    buffer_printf(out, "%s%g %s %s", finding->usuals > 0 ? "" : "about ",
                  finding_rough_size(finding), side, beside);
}

static void explain_sign(const Finding *finding, Buffer *out) {
    switch (finding->sign) {
    case SIGN_SPIKES:
        buffer_append_text(out, " keeps sending single wild readings, the last ");
        explain_size(finding, "what was expected", out);
        break;
    case SIGN_INPUT:
    case SIGN_ERRORS:
        buffer_append_text(out, " reads ");
        explain_size(finding,
                     finding->sign == SIGN_INPUT ? "its usual level" : "what its inputs predict",
                     out);
        if (finding->usuals > 0) {
            buffer_printf(out, " (%.1f times as far as usual)", finding->usuals);
        }
        break;
    case SIGN_FROZEN:
        buffer_printf(out, " has kept one reading for %.0f rows", finding->size);
        break;
    case SIGN_LACKING:
        buffer_printf(out, " has been missing for %.0f rows", finding->size);
        break;
    case SIGN_OUT_OF_RANGE:
        buffer_append_text(out, " keeps reading outside its min and max");
        break;
    case SIGN_INHERITED:
    case SIGN_NONE:
        break;
    }
}

void finding_explain(const Finding *finding, const ModelSpec *spec, Buffer *out) {
    if (finding->sign == SIGN_INHERITED) {
        buffer_printf(out, "it was %s before the upgrade", HEALTH_NAMES[finding->health]);
    } else if (finding->sign) {
        const ColumnSpec *column = watched_column(spec, finding->column);
        buffer_append_text(out, column_spec_source(column) ? column_spec_source(column) : "");
        explain_sign(finding, out);
        char text[32];
        struct tm parts;
        time_t start = fabs(finding->start_s) < INT32_MAX * 4.0 ? (time_t)finding->start_s : 0;
        if (gmtime_r(&start, &parts) && strftime(text, sizeof text, "%F %T", &parts)) {
            buffer_printf(out, ", since %s UTC", text);
        }
    }
}

bool finding_spoils_predictions(const Finding *finding) {
    return finding->health > HEALTH_SPIKING && finding->sign != SIGN_LACKING;
}
