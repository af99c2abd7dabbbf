#include "daemon/learner/rulings.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { RULING_MIN_BYTES = 30 };

static bool is_span(const Ruling *ruling) {
    return ruling->leave_out.from_s < ruling->leave_out.to_s;
}

static size_t count_spans(const Rulings *rulings) {
    size_t count = 0;
    for (size_t i = 0; i < rulings->count; i++) {
        count += is_span(&rulings->items[i]);
    }
    return count;
}

bool rulings_check_span(const Rulings *rulings, Error *error) {
    return count_spans(rulings) < RULINGS_MAX_SPANS ||
           error_set(error, ERROR_TOO_LARGE, "at most %d spans of time can be left out",
                     RULINGS_MAX_SPANS);
}

static bool covers(const Ruling *later, const Ruling *earlier) {
    if (is_span(later) || is_span(earlier)) {
        return is_span(later) && is_span(earlier) &&
               later->leave_out.from_s <= earlier->leave_out.from_s &&
               earlier->leave_out.to_s <= later->leave_out.to_s;
    }
    return !later->release.names_series ||
           (earlier->release.names_series &&
            strcmp(later->release.series.text, earlier->release.series.text) == 0);
}

void rulings_add(Rulings *rulings, Ruling ruling) {
    bool is_full = rulings->count == RULINGS_MAX;
    size_t kept = 0;
    for (size_t i = 0; i < rulings->count; i++) {
        if (is_full && !is_span(&rulings->items[i])) {
            is_full = false;
        } else if (!covers(&ruling, &rulings->items[i])) {
            rulings->items[kept++] = rulings->items[i];
        }
    }
    rulings->items = mem_resize(rulings->items, kept + 1, sizeof ruling);
    rulings->items[kept] = ruling;
    rulings->count = kept + 1;
}

size_t rulings_spans(const Rulings *rulings, uint64_t sequence, TimeSpan *spans) {
    size_t count = 0;
    for (size_t i = 0; i < rulings->count; i++) {
        if (is_span(&rulings->items[i]) && sequence <= rulings->items[i].through) {
            spans[count++] = rulings->items[i].leave_out;
        }
    }
    return count;
}

Rulings rulings_copy(const Rulings *rulings) {
    return (Rulings){mem_copy(rulings->items, rulings->count, sizeof(Ruling)), rulings->count};
}

void rulings_encode(const Rulings *rulings, Buffer *out) {
    wire_put_u32(out, (uint32_t)rulings->count);
    for (size_t i = 0; i < rulings->count; i++) {
        const Ruling *ruling = &rulings->items[i];
        wire_put_u64(out, ruling->through);
        wire_put_f64(out, ruling->leave_out.from_s);
        wire_put_f64(out, ruling->leave_out.to_s);
        release_encode(&ruling->release, out);
    }
}

Rulings rulings_decode(WireReader *reader) {
    Rulings rulings = {.count = wire_get_count(reader, RULING_MIN_BYTES)};
    rulings.items = mem_alloc(rulings.count, sizeof(Ruling));
    for (Ruling *ruling = rulings.items; ruling < rulings.items + rulings.count; ruling++) {
        ruling->through = wire_get_u64(reader);
        ruling->leave_out.from_s = wire_get_f64(reader);
        ruling->leave_out.to_s = wire_get_f64(reader);
        ruling->release = release_decode(reader);
    }
    reader->failed |= rulings.count > RULINGS_MAX || count_spans(&rulings) > RULINGS_MAX_SPANS;
    return rulings;
}

void rulings_free(Rulings *rulings) {
    free(rulings->items);
    *rulings = (Rulings){0};
}
