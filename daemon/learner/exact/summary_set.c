#include "daemon/learner/exact/summary_set.h"

#include "proto/base/memory.h"

#include <stdlib.h>
#include <string.h>

Blob *blob_new(Slice bytes) {
    if (bytes.size == 0) {
        return NULL;
    }
    Blob *blob = mem_resize(NULL, 1, sizeof *blob + bytes.size);
    blob->references = 1;
    blob->size = bytes.size;
    memcpy(blob->bytes, bytes.data, bytes.size);
    return blob;
}

Blob *blob_retain(Blob *blob) {
    if (blob) {
        blob->references++;
    }
    return blob;
}

void blob_release(Blob *blob) {
    if (blob && --blob->references == 0) {
        free(blob);
    }
}

Slice blob_slice(const Blob *blob) {
    return blob ? (Slice){blob->bytes, blob->size} : (Slice){"", 0};
}

bool summary_set_lack(const SummarySet *summaries, const Origin *origin) {
    const Origin *held = origins_find(&summaries->origins, origin);
    return !held || origin_compare_versions(origin, held) > 0;
}

void summary_set_put(SummarySet *summaries, const Origin *origin, Blob *summary, uint64_t now_ms) {
    size_t index = origins_position(&summaries->origins, origin);
    if (origins_put(&summaries->origins, origin)) {
        size_t count = summaries->origins.count;
        summaries->items = mem_resize(summaries->items, count, sizeof(HeldSummary));
        memmove(&summaries->items[index + 1], &summaries->items[index],
                (count - 1 - index) * sizeof(HeldSummary));
    } else {
        blob_release(summaries->items[index].summary);
    }
    summaries->origins.items[index].checksum = wire_hash(blob_slice(summary));
    summaries->items[index] = (HeldSummary){summary, now_ms};
}

void summary_set_remove(SummarySet *summaries, const Origin *origin) {
    if (!origins_find(&summaries->origins, origin)) {
        return;
    }
    size_t index = origins_position(&summaries->origins, origin);
    blob_release(summaries->items[index].summary);
    origins_remove_at(&summaries->origins, index);
    memmove(&summaries->items[index], &summaries->items[index + 1],
            (summaries->origins.count - index) * sizeof(HeldSummary));
}

SummarySet summary_set_copy(const SummarySet *summaries) {
    size_t count = summaries->origins.count;
    for (size_t i = 0; i < count; i++) {
        blob_retain(summaries->items[i].summary);
    }
    return (SummarySet){origins_copy(&summaries->origins),
                        mem_copy(summaries->items, count, sizeof(HeldSummary))};
}

void summary_set_free(SummarySet *summaries) {
    for (size_t i = 0; i < summaries->origins.count; i++) {
        blob_release(summaries->items[i].summary);
    }
    origins_free(&summaries->origins);
    free(summaries->items);
    summaries->items = NULL;
}
