/* The recent errors of each of an agent's series. Unlike a model they change with every row, so a
 * lock guards them, and whoever uses them works on a copy of the series at hand. Nothing of them
 * leaves the agent. Their references are counted atomically. */
#pragma once

#include "proto/model/recent/track.h"

/* It holds a reference to the map. */
Tracks *tracks_new(const FeatureMap *map);
/* These two take NULL too. */
Tracks *tracks_retain(Tracks *tracks);
void tracks_release(Tracks *tracks);

/* Scores rows that `model` has not learned, in their order, and adds their errors to its tracks.
 * One thread at a time may. `later_rows` are known to follow. Rows that those will outdate are
 * skipped, so a backlog costs little. */
void tracks_learn(const Model *model, const RowBlock *rows, double arrival_s, uint64_t later_rows);
/* Replaces what `tracks` holds by the tracks of another version of the model, if that has the same
 * columns. */
void tracks_inherit(Tracks *tracks, Tracks *from);

void tracks_encode(Tracks *tracks, Buffer *out);
/* Fills new ones. Damage fails the reader. */
void tracks_decode(Tracks *tracks, WireReader *reader);

/* One caller's copies of the series that it has asked about. */
typedef struct {
    Guesser anchors; /* under the caller's model */
    double now_s;    /* the time of rows that have none */
    RecentMap copies;
    ModelChange *changes; /* room for one of each output */
} TrackCopies;

/* Of one series. */
typedef struct SeriesTracks SeriesTracks;

TrackCopies track_copies_new(const Model *model, double now_s);
void track_copies_free(TrackCopies *copies);
/* Valid until the next call. */
SeriesTracks *track_copies_find(TrackCopies *copies, const char *series);

/* Counts the row as asked about, and returns its age in rows; infinite if the tracks do not apply.
 */
double series_tracks_ask(SeriesTracks *series, const TrackCopies *copies, RowNote note);
const Track *series_tracks_of(const SeriesTracks *series, const ModelSpec *spec, size_t output);
/* Adds the errors of the guesser's last row, if that has its targets. */
void series_tracks_learn(SeriesTracks *series, const TrackCopies *copies, const Guesser *guesser,
                         const RowBlock *row);
