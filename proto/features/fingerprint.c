/* The fingerprint of a model, and how two models differ. Both work on one canonical tree. */
#include "proto/features/spec_json.h"

#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/base/names.h"
#include "proto/base/wire.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DIFFERENCES = 6 };

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sentinels as a sorted set, in one spelling each, and without the built-in ones. */
static void add_sentinels(cJSON *json, const ModelSpec *spec) {
    char **texts = mem_alloc(spec->missing_count, sizeof *texts);
    size_t count = 0;
    for (size_t i = 0; i < spec->missing_count; i++) {
        Slice sentinel = cell_trim(slice_of(spec->missing[i]));
        double value = 0;
        CellKind kind = cell_read(sentinel, 0, &value);
        char number[NUMBER_TEXT_SIZE];
        if (kind != CELL_MISSING) {
            Buffer text = {0};
            name_fold(kind == CELL_NUMBER ? slice_of(number_text(value + 0.0, number)) : sentinel,
                      &text);
            texts[count++] = text.data;
        }
    }
    qsort(texts, count, sizeof *texts, compare_texts);
    cJSON *array = count ? cJSON_AddArrayToObject(json, "missing") : NULL;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 == count || strcmp(texts[i], texts[i + 1]) != 0) {
            cJSON_AddItemToArray(array, cJSON_CreateString(texts[i]));
        }
        free(texts[i]);
    }
    free(texts);
}

static void drop_ranges(cJSON *columns) {
    static const char *const KEYS[] = {"min",   "max",      "floor",    "outside",
                                       "reach", "fade_min", "fade_max", "held_out"};
    cJSON *column = NULL;
    cJSON_ArrayForEach(column, columns) {
        for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
            cJSON_DeleteItemFromObjectCaseSensitive(column, KEYS[i]);
        }
    }
}

/* How rows reach an agent, and how many series it has room for, may change under a model. */
static cJSON *canonical(const ModelSpec *spec) {
    ModelSpec meaning = *spec;
    meaning.time.warm_start = spec_warms_by_default(spec);
    meaning.edge = meaning.fade_edge = meaning.held_out.rmse = 0;
    cJSON *json = spec_to_json(&meaning);
    cJSON *series = json_get(json, "series");
    cJSON_DeleteItemFromObjectCaseSensitive(series, "topic_level");
    cJSON_DeleteItemFromObjectCaseSensitive(series, "max");
    cJSON_DeleteItemFromObjectCaseSensitive(series, "idle_seconds");
    drop_ranges(json_get(json, "inputs"));
    drop_ranges(json_get(json, "targets"));
    cJSON_DeleteItemFromObjectCaseSensitive(json, "missing");
    add_sentinels(json, spec);
    return json;
}

/* In binary, so that a change in how JSON is printed cannot move a fingerprint. */
static void encode(const cJSON *json, Buffer *out) {
    wire_put_text(out, json->string ? json->string : "");
    if (cJSON_IsNumber(json)) {
        wire_put_u8(out, 'n');
        wire_put_f64(out, json->valuedouble);
    } else if (cJSON_IsBool(json)) {
        wire_put_u8(out, cJSON_IsTrue(json) ? 't' : 'f');
    } else if (json->valuestring) {
        wire_put_u8(out, 's');
        wire_put_text(out, json->valuestring);
    } else {
        wire_put_u8(out, 'c');
        wire_put_u32(out, (uint32_t)cJSON_GetArraySize(json));
        for (const cJSON *child = json->child; child; child = child->next) {
            encode(child, out);
        }
    }
}

uint64_t spec_fingerprint(const ModelSpec *spec) {
    cJSON *json = canonical(spec);
    Buffer bytes = {0};
    encode(json, &bytes);
    uint64_t hash = wire_hash(buffer_slice(&bytes));
    buffer_free(&bytes);
    cJSON_Delete(json);
    return hash;
}

typedef struct {
    Buffer path;
    Buffer *out;
    size_t count;
} Differences;

static void append_value(const cJSON *json, Buffer *out) {
    if (!json) {
        buffer_append_text(out, "absent");
        return;
    }
    const cJSON *name = json_get(json, "name");
    json_print(name ? name : json, false, out);
}

static void note_difference(Differences *found, const cJSON *before, const cJSON *after) {
    if (++found->count > MAX_DIFFERENCES) {
        return;
    }
    buffer_printf(found->out, "%s%s was ", found->count > 1 ? "; " : "", found->path.data);
    append_value(before, found->out);
    buffer_append_text(found->out, " and is now ");
    append_value(after, found->out);
}

static void compare(Differences *found, const cJSON *before, const cJSON *after);

static void compare_member(Differences *found, const cJSON *before, const cJSON *after,
                           const char *key) {
    size_t length = found->path.size;
    buffer_printf(&found->path, ".%s", key);
    compare(found, json_get(before, key), json_get(after, key));
    buffer_truncate(&found->path, length);
}

static void compare(Differences *found, const cJSON *before, const cJSON *after) {
    if (before && after && cJSON_IsArray(before) && cJSON_IsArray(after)) {
        const cJSON *old = before->child;
        const cJSON *new = after->child;
        for (size_t i = 0, length = found->path.size; old || new; i++) {
            buffer_printf(&found->path, "[%zu]", i);
            compare(found, old, new);
            buffer_truncate(&found->path, length);
            old = old ? old->next : NULL;
            new = new ? new->next : NULL;
        }
    } else if (before && after && cJSON_IsObject(before) && cJSON_IsObject(after) &&
               strcmp(json_get_text(before, "name"), json_get_text(after, "name")) == 0) {
        for (const cJSON *child = before->child; child; child = child->next) {
            compare_member(found, before, after, child->string);
        }
        for (const cJSON *child = after->child; child; child = child->next) {
            if (!json_get(before, child->string)) {
                compare_member(found, before, after, child->string);
            }
        }
    } else if (!cJSON_Compare(before, after, true) ||
               (cJSON_IsNumber(before) &&
                cJSON_GetNumberValue(before) != cJSON_GetNumberValue(after))) {
        note_difference(found, before, after); /* cJSON_Compare overlooks the last bit */
    }
}

void spec_describe_difference(const ModelSpec *before, const ModelSpec *after, Buffer *out) {
    cJSON *old = canonical(before);
    cJSON *new = canonical(after);
    Differences found = {.out = out};
    buffer_append_text(&found.path, "model");
    compare(&found, old, new);
    if (found.count > MAX_DIFFERENCES) {
        buffer_printf(out, "; and %zu more", found.count - MAX_DIFFERENCES);
    }
    buffer_free(&found.path);
    cJSON_Delete(old);
    cJSON_Delete(new);
}
