/* Read in the wrong order, consecutive days lie a month or a year apart. So where the year may be
 * at either end, the order under which the dates move least is taken. */
#include "proto/rows/time/date_order.h"

#include "proto/base/zone.h"
#include "proto/rows/time/forms.h"

#include <math.h>

enum { ENOUGH_CHANGES = 32 }; /* to pass the end of a month, or of a year */

static void follow(DateEvidence *evidence, const Stamp *stamp) {
    bool has_changed = false;
    for (DateOrder order = DATES_DMY; order <= DATES_YMD; order++) {
        Stamp date = forms_in_order(*stamp, order);
        bool is_date = forms_is_date(date.year, date.month, date.day) &&
                       (order != DATES_MDY || stamp->open_order);
        double days = is_date ? (double)calendar_days(date.year, date.month, date.day) : NAN;
        double step = fabs(days - (evidence->has_short_dates ? evidence->days[order] : days));
        evidence->distances[order] += isnan(step) ? INFINITY : step;
        evidence->days[order] = days;
        has_changed |= step > 0;
    }
    evidence->changes += has_changed;
    evidence->has_short_dates = true;
}

void date_evidence_add(DateEvidence *evidence, size_t column, Slice cell) {
    Stamp stamp = {0};
    bool is_followed = evidence->has_short_dates && column == evidence->column;
    if (!forms_read_date(cell, &stamp)) {
        if (is_followed && forms_read_clock(cell, CLOCK_ALONE, &stamp)) { /* as in 18.00.00 */
            *evidence = (DateEvidence){.has_dates = true,
                                       .has_long_dates = evidence->has_long_dates,
                                       .proven = evidence->proven};
        }
        return;
    }
    evidence->has_dates |= stamp.open_order || stamp.is_short;
    evidence->has_long_dates |= stamp.open_order && !stamp.is_short;
    if (stamp.open_order && evidence->proven == DATES_AUTO) {
        evidence->proven = forms_proven_order(&stamp);
    }
    if (stamp.is_short && (is_followed || !evidence->has_short_dates)) {
        evidence->column = column;
        evidence->needs_year |= stamp.open_year;
        follow(evidence, &stamp);
    }
}

bool date_evidence_is_enough(const DateEvidence *evidence) {
    return evidence->has_short_dates && !evidence->has_long_dates
               ? evidence->changes >= ENOUGH_CHANGES
               : evidence->proven != DATES_AUTO;
}

DateOrder date_evidence_order(const DateEvidence *evidence) {
    if (evidence->has_long_dates) {
        return evidence->proven;
    }
    double year_first = evidence->distances[DATES_YMD];
    double year_last = fmin(evidence->distances[DATES_DMY], evidence->distances[DATES_MDY]);
    if (year_first < year_last && evidence->changes > 0) {
        return DATES_YMD;
    }
    if (evidence->needs_year && year_first <= year_last) {
        return DATES_AUTO;
    }
    bool can_be_mdy = isfinite(evidence->distances[DATES_MDY]);
    return evidence->proven || can_be_mdy || year_first == year_last ? evidence->proven : DATES_DMY;
}
