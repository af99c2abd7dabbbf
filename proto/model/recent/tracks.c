#include "proto/model/recent/tracks.h"

#include "proto/base/memory.h"
#include "proto/features/mapped_rows.h"
#include "proto/features/scaling.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    TRACKS_VERSION = 1,
    MAX_BYTES = 16 << 20,
    /* Of each series. A track has all but forgotten the rows before them. */
    USEFUL_ROWS = 2048,
    /* Errors are void once the fleet has this many times the rows that it had when they were made.
     * They are then those of a model that was still reading its history. */
    MAX_GROWTH = 8,
    /* Steps by which a row may lie before the last target, and still count as of the present. */
    MAX_LATE_STEPS = 8,
    STEP_MEMORY_ROWS = 16,
};

/* In deviations of the errors. */
static const double LEAST_RISE = 0.05;

struct Tracks {
    _Atomic size_t references;
    FeatureMap *map;
    pthread_mutex_t lock;
    RecentMap series; /* a SeriesTracks by name; the tag is the time of the last arrival */
};

/* One flat piece, which is copied and stored as it lies. */
struct SeriesTracks {
    uint64_t rows;
    uint64_t fleet_rows; /* of the model that scored the last of them */
    uint64_t asked;      /* rows since then; 0 outside a copy */
    double time_s;       /* of the last row; NaN if it had none */
    double arrival_s;
    double step_s; /* the typical time from one row to the next; 0 until known */
    /* For each anchor, its inputs and then each output's blend. The Track of each output follows.
     */
    double anchors[];
};

static size_t anchor_size(const ModelSpec *spec) {
    return spec->input_count + spec_output_count(spec);
}

static size_t series_bytes(const ModelSpec *spec) {
    return sizeof(SeriesTracks) + TRACK_ANCHORS * anchor_size(spec) * sizeof(double) +
           spec_output_count(spec) * sizeof(Track);
}

static Track *tracks_in(const SeriesTracks *series, const ModelSpec *spec) {
    return (Track *)(series->anchors + TRACK_ANCHORS * anchor_size(spec));
}

static RecentMap table_new(const ModelSpec *spec) {
    RecentMap table = spec_series_table(spec);
    table.max_bytes = MAX_BYTES;
    return table;
}

Tracks *tracks_new(const FeatureMap *map) {
    Tracks *tracks = mem_alloc(1, sizeof *tracks);
    tracks->references = 1;
    tracks->map = features_retain(map);
    pthread_mutex_init(&tracks->lock, NULL);
    tracks->series = table_new(features_spec(map));
    return tracks;
}

Tracks *tracks_retain(Tracks *tracks) {
    if (tracks) {
        tracks->references++;
    }
    return tracks;
}

void tracks_release(Tracks *tracks) {
    if (tracks && --tracks->references == 0) {
        recent_map_free(&tracks->series);
        pthread_mutex_destroy(&tracks->lock);
        features_release(tracks->map);
        free(tracks);
    }
}

TrackCopies track_copies_new(const Model *model, double now_s) {
    return (TrackCopies){guesser_new(model, false, false), now_s, table_new(model->spec),
                         mem_resize(NULL, model->estimate->target_count, sizeof(ModelChange))};
}

void track_copies_free(TrackCopies *copies) {
    guesser_free(&copies->anchors);
    recent_map_free(&copies->copies);
    free(copies->changes);
}

/* Notes an anchor's change for each output. Returns whether any is worth heeding. */
static bool measure_anchor(SeriesTracks *series, TrackCopies *copies, const char *name, size_t k) {
    Guesser *guesser = &copies->anchors;
    const ModelSpec *spec = guesser->model->spec;
    double *anchor = series->anchors + k * anchor_size(spec);
    SeriesName own = {0};
    memcpy(own.text, name, strlen(name));
    RowBlock row = {.count = 1, .input_count = spec->input_count, .inputs = anchor, .series = &own};
    if (!guesser_guess(guesser, &row, NULL)) {
        series->rows = 0;
    }
    bool has_moved = false;
    for (size_t t = 0; t < spec_output_count(spec); t++) {
        const Track *track = tracks_in(series, spec) + t;
        double rise = track_blend(track, &guesser->guesses[t]) - anchor[spec->input_count + t];
        copies->changes[t].rows[k] = line_row(&guesser->guesses[t]);
        copies->changes[t].rises[k] = rise;
        has_moved |= fabs(rise) > LEAST_RISE * sqrtf(track->lanes[0].variance);
    }
    return has_moved;
}

/* Brings the anchors' blends up to date with the model, and the errors with them. A change too
 * small to show in the newest or the oldest is left to add up. */
static void rebase(SeriesTracks *series, TrackCopies *copies, const char *name) {
    const ModelSpec *spec = copies->anchors.model->spec;
    bool has_moved = measure_anchor(series, copies, name, 0);
    if (!measure_anchor(series, copies, name, TRACK_ANCHORS - 1) && !has_moved) {
        return;
    }
    for (size_t k = 1; k < TRACK_ANCHORS - 1; k++) {
        measure_anchor(series, copies, name, k);
    }
    for (size_t t = 0; t < spec_output_count(spec); t++) {
        track_rebase(tracks_in(series, spec) + t, &copies->changes[t]);
        for (size_t k = 0; k < TRACK_ANCHORS; k++) {
            series->anchors[k * anchor_size(spec) + spec->input_count + t] +=
                copies->changes[t].rises[k];
        }
    }
}

SeriesTracks *track_copies_find(TrackCopies *copies, const char *series) {
    const RecentEntry *known = recent_map_find(&copies->copies, slice_of(series));
    if (known) {
        return known->value;
    }
    const Model *model = copies->anchors.model;
    size_t bytes = series_bytes(model->spec);
    SeriesTracks *copy =
        recent_map_use(&copies->copies, slice_of(series), (uint64_t)fmax(copies->now_s, 0), bytes);
    pthread_mutex_lock(&model->tracks->lock);
    const RecentEntry *entry = recent_map_find(&model->tracks->series, slice_of(series));
    if (entry) {
        memcpy(copy, entry->value, bytes);
    }
    pthread_mutex_unlock(&model->tracks->lock);
    if (model->estimate->rows / MAX_GROWTH > copy->fleet_rows) {
        copy->rows = 0;
    }
    if (copy->rows) {
        rebase(copy, copies, series);
    }
    return copy;
}

/* Rows without times of their own are taken to follow each other, and to be a second apart at
 * least, since a batch arrives all at once. */
double series_tracks_ask(SeriesTracks *series, const TrackCopies *copies, RowNote note) {
    series->asked++;
    if (series->rows == 0) {
        return INFINITY;
    }
    if (isnan(note.time_s) || isnan(series->time_s) || series->step_s == 0) {
        double waited = (copies->now_s - series->arrival_s) / fmax(series->step_s, 1);
        return fmax(waited, (double)size_min(series->asked, TRACK_FAR_AGE));
    }
    double age = (note.time_s - series->time_s) / series->step_s;
    return age < -MAX_LATE_STEPS ? INFINITY : fabs(age);
}

const Track *series_tracks_of(const SeriesTracks *series, const ModelSpec *spec, size_t output) {
    return tracks_in(series, spec) + output;
}

/* A geometric mean, which one long gap moves little. */
static void note_time(SeriesTracks *series, double time_s, double arrival_s) {
    bool is_alike = series->rows > 0 && isnan(time_s) == isnan(series->time_s);
    double gap_s = isnan(time_s) ? arrival_s - series->arrival_s : time_s - series->time_s;
    if (!is_alike) {
        series->step_s = 0;
    } else if (gap_s > 0 && gap_s != series->step_s) {
        series->step_s = series->step_s > 0
                             ? series->step_s * pow(gap_s / series->step_s, 1.0 / STEP_MEMORY_ROWS)
                             : gap_s;
    }
    series->time_s = time_s;
    series->arrival_s = arrival_s;
}

static bool are_finite(const Track *tracks, size_t count) {
    const float *numbers = (const float *)tracks;
    bool finite = true;
    for (size_t i = 0; i < count * sizeof(Track) / sizeof(float); i++) {
        finite &= isfinite(numbers[i]) != 0;
    }
    return finite;
}

void series_tracks_learn(SeriesTracks *series, const TrackCopies *copies, const Guesser *guesser,
                         const RowBlock *row) {
    const ModelSpec *spec = guesser->model->spec;
    size_t outputs = spec_output_count(spec);
    for (size_t t = 0; t < spec->target_count; t++) {
        if (isnan(row->targets[t])) {
            return;
        }
    }
    for (size_t t = 0; t < outputs; t++) {
        const Guess *guess = &guesser->guesses[t];
        Track *track = tracks_in(series, spec) + t;
        if (series->rows == 0) {
            track_start(track, &spec->targets[guess->is_class ? 0 : t], guess);
        }
        double blend = track_blend(track, guess);
        double value = guess->is_class ? row->targets[0] == (double)(outputs == 1 ? 1 : t)
                                       : column_scaled(&spec->targets[t], row->targets[t]);
        track_learn(track, guess, value, series->rows);
        for (size_t k = 0; k < TRACK_ANCHORS; k++) {
            if (series->rows == 0 ||
                k == size_min((size_t)__builtin_ctzll(series->rows), TRACK_ANCHORS - 1)) {
                double *anchor = series->anchors + k * anchor_size(spec);
                memcpy(anchor, row->inputs, spec->input_count * sizeof(double));
                anchor[spec->input_count + t] = blend;
            }
        }
    }
    note_time(series, block_note(row, 0).time_s, copies->now_s);
    series->rows++;
    series->asked = 0;
    series->fleet_rows = guesser->model->estimate->rows;
}

/* Tracks that have overflowed start again. */
static void store(Tracks *tracks, const RecentMap *copies) {
    const ModelSpec *spec = features_spec(tracks->map);
    for (const RecentEntry *entry = copies->oldest; entry; entry = entry->newer) {
        SeriesTracks *series = entry->value;
        if (!are_finite(tracks_in(series, spec), spec_output_count(spec))) {
            memset(series, 0, entry->size);
        }
    }
    pthread_mutex_lock(&tracks->lock);
    recent_map_put_all(&tracks->series, copies);
    pthread_mutex_unlock(&tracks->lock);
}

void tracks_learn(const Model *model, const RowBlock *rows, double arrival_s, uint64_t later_rows) {
    pthread_mutex_lock(&model->tracks->lock);
    uint64_t useful =
        USEFUL_ROWS * (uint64_t)(model->tracks->series.count + (rows->series != NULL));
    pthread_mutex_unlock(&model->tracks->lock);
    useful = u64_max(useful, USEFUL_ROWS);
    if (later_rows >= useful || rows->count == 0 || model->estimate->rows == 0) {
        return;
    }
    Guesser guesser = guesser_new(model, false, true);
    TrackCopies copies = track_copies_new(model, arrival_s);
    size_t count = size_min(rows->count, useful - later_rows);
    RowBlock last = block_view(rows, rows->count - count, count);
    MappedRows mapped = {.map = model->features, .rows = &last};
    for (size_t i = 0; i < count; i++) {
        RowBlock row = block_view(&last, i, 1);
        MappedRow features = mapped_rows_at(&mapped, i);
        if (guesser_guess(&guesser, &row, &features)) {
            series_tracks_learn(track_copies_find(&copies, block_series(&row, 0)), &copies,
                                &guesser, &row);
        }
    }
    mapped_rows_free(&mapped);
    store(model->tracks, &copies.copies);
    track_copies_free(&copies);
    guesser_free(&guesser);
}

static bool are_same_columns(const ColumnSpec *a, const ColumnSpec *b, size_t count) {
    bool same = true;
    for (size_t i = 0; i < count; i++) {
        same &= strcmp(a[i].name, b[i].name) == 0 && a[i].transform == b[i].transform &&
                a[i].shift == b[i].shift && a[i].level_count == b[i].level_count;
    }
    return same;
}

static void convert(SeriesTracks *series, const ModelSpec *from, const ModelSpec *to) {
    for (size_t t = 0; t < spec_output_count(to); t++) {
        size_t target = spec_class_count(to) ? 0 : t;
        const ColumnSpec *old = &from->targets[target];
        const ColumnSpec *new = &to->targets[target];
        track_rescale(tracks_in(series, to) + t, old->scale / new->scale);
        for (size_t k = 0; k < TRACK_ANCHORS; k++) {
            double *blend = series->anchors + k * anchor_size(to) + to->input_count + t;
            *blend = (old->center + old->scale * *blend - new->center) / new->scale;
        }
    }
}

void tracks_inherit(Tracks *tracks, Tracks *from) {
    const ModelSpec *old = features_spec(from->map);
    const ModelSpec *new = features_spec(tracks->map);
    if (old->input_count != new->input_count || old->target_count != new->target_count ||
        !are_same_columns(old->inputs, new->inputs, new->input_count) ||
        !are_same_columns(old->targets, new->targets, new->target_count)) {
        return;
    }
    RecentMap copies = {0};
    pthread_mutex_lock(&from->lock);
    recent_map_put_all(&copies, &from->series);
    pthread_mutex_unlock(&from->lock);
    for (const RecentEntry *entry = copies.oldest; entry; entry = entry->newer) {
        convert(entry->value, old, new);
    }
    store(tracks, &copies);
    recent_map_free(&copies);
}

void tracks_encode(Tracks *tracks, Buffer *out) {
    wire_put_u8(out, TRACKS_VERSION);
    pthread_mutex_lock(&tracks->lock);
    recent_map_encode(&tracks->series, out);
    pthread_mutex_unlock(&tracks->lock);
}

void tracks_decode(Tracks *tracks, WireReader *reader) {
    const ModelSpec *spec = features_spec(tracks->map);
    reader->failed |= wire_get_u8(reader) != TRACKS_VERSION;
    RecentMap stored = table_new(spec);
    recent_map_decode(&stored, reader);
    for (const RecentEntry *entry = stored.oldest; entry; entry = entry->newer) {
        reader->failed |=
            entry->size != series_bytes(spec) || entry->key.size > SERIES_MAX_NAME_BYTES;
    }
    if (!reader->failed) {
        store(tracks, &stored);
    }
    recent_map_free(&stored);
}
