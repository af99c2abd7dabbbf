#include "proto/rows/series/history.h"

/* A stream may go on from where another ended if it is new, and times can show that it does. The
 * two streams that always exist may do so at any time. */
static bool may_take_over(const ModelSpec *spec, Slice stream, bool is_new) {
    return spec->time.warm_start &&
           ((is_new && spec->time.step_s > 0) || slice_equal(stream, slice_of("http")) ||
            slice_equal(stream, slice_of("mqtt")));
}

RowHistory row_history_resume(const ModelSpec *spec, const RecentMap *known, Slice stream) {
    RowHistory history = {.stream = stream, .changed = spec_series_table(spec)};
    if (spec_has_series(spec)) {
        history.known = known;
        return history;
    }
    const RecentEntry *own = recent_map_find(known, stream);
    if (own) {
        recent_map_put(&history.changed, stream, own->tag, recent_entry_value(own));
    }
    if (known->newest != own && may_take_over(spec, stream, own == NULL)) {
        buffer_append(&history.forerunner, known->newest->value, known->newest->size);
    }
    return history;
}

void row_history_detach(RowHistory *history) {
    if (history->known) {
        recent_map_put_all(&history->changed, history->known);
        history->known = NULL;
    }
}

Slice row_history_find(const RowHistory *history, Slice name, uint64_t now_s) {
    const RecentEntry *entry = recent_map_find(&history->changed, name);
    if (!entry && history->known) {
        entry = recent_map_find(history->known, name);
    }
    bool is_current = entry && !recent_map_is_too_old(&history->changed, entry, now_s);
    return recent_entry_value(is_current ? entry : NULL);
}

void row_history_free(RowHistory *history) {
    recent_map_free(&history->changed);
    buffer_free(&history->forerunner);
    seen_free(&history->taken);
}
