#include "proto/fleet/distance.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static bool share_one_scale(const Sighting *sightings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const AdmmProgress *progress = &sightings[i].report->progress;
        if (progress->agents != count || progress->scale != sightings[0].report->progress.scale) {
            return false;
        }
    }
    return true;
}

double distance_measure(const Sighting *sightings, size_t count) {
    if (!share_one_scale(sightings, count)) {
        return NAN;
    }
    const AgentReport **reports = mem_alloc(count, sizeof(const AgentReport *));
    const AdmmProgress **shares = mem_alloc(count, sizeof(const AdmmProgress *));
    double *spreads = mem_alloc(count, sizeof *spreads);
    for (size_t i = 0; i < count; i++) {
        reports[i] = sightings[i].report;
        shares[i] = &reports[i]->progress;
    }
    convergence_distances(reports, count, spreads);
    double spread = 0;
    for (size_t i = 0; i < count; i++) {
        spread = fmax(spread, spreads[i]);
    }
    double distance = progress_distance(shares, count, spread);
    free(spreads);
    free(shares);
    free(reports);
    return distance;
}

static bool has_given_rows(const Sighting *sighting, Buffer *shortfall) {
    const AgentReport *report = sighting->report;
    uint64_t noted = report->is_forgotten ? 0 : sighting->noted_rows;
    if (report->is_forgotten ? report->contributed_rows > 0
                             : report->contributed_rows + report->rows_held_back < noted) {
        buffer_printf(shortfall, "%s contributes %" PRIu64 " rows, not yet %" PRIu64, report->id,
                      report->contributed_rows, noted);
        return false;
    }
    if (report->progress.is_revising) {
        buffer_printf(shortfall, "%s is taking its sums of classes anew", report->id);
    }
    return !report->progress.is_revising;
}

static bool are_rows_met(const Sighting *sightings, size_t count, Buffer *shortfall) {
    uint64_t needed = 0;
    bool is_at_rest = true;
    for (const Sighting *sighting = sightings; sighting < sightings + count; sighting++) {
        const AgentReport *report = sighting->report;
        if (report->forgotten_count != sightings[0].report->forgotten_count) {
            buffer_append_text(shortfall, "not every agent has heard of the last forget");
            return false;
        }
        if (!has_given_rows(sighting, shortfall)) {
            return false;
        }
        needed += u64_min(report->contributed_rows, sighting->noted_rows) +
                  report->progress.stand_in_rows;
        is_at_rest &= report->is_forgotten || report->rows <= sighting->noted_rows;
    }
    for (size_t i = 0; i < count; i++) {
        /* Under a stream, a later report may know of rows that an earlier one does not. */
        uint64_t rows = sightings[i].report->model_rows;
        if (rows < needed || (rows > needed && is_at_rest)) {
            buffer_printf(shortfall, "the model of %s stands for %" PRIu64 " rows, not %" PRIu64,
                          sightings[i].report->id, rows, needed);
            return false;
        }
    }
    return true;
}

bool distance_is_met(const Sighting *sightings, size_t count, double distance, double tolerance,
                     Buffer *shortfall) {
    if (!are_rows_met(sightings, count, shortfall)) {
        return false;
    }
    if (isnan(distance)) {
        buffer_append_text(shortfall, "the agents are still counting each other and their rows");
    } else if (distance > tolerance) {
        buffer_printf(shortfall,
                      "the distance of %.3g from the pooled fit is above the tolerance of %.3g",
                      distance, tolerance);
    }
    return distance <= tolerance;
}
