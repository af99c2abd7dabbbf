#include "proto/base/names.h"

#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/base/wire.h"

#include <stdlib.h>
#include <unicase.h>
#include <unictype.h>
#include <uninorm.h>
#include <unistr.h>

struct NameEntry {
    Buffer name;
    Buffer folded;
};

static void append_visible(Slice text, Buffer *out) {
    while (text.size > 0) {
        ucs4_t character = 0;
        size_t size = (size_t)u8_mbtouc(&character, (const uint8_t *)text.data, text.size);
        buffer_append(out, text.data, uc_is_general_category(character, UC_FORMAT) ? 0 : size);
        text = scan_after(text, size);
    }
}

void name_fold(Slice name, Buffer *out) {
    size_t start = out->size;
    char *folded = buffer_extend(out, name.size);
    bool ascii = true;
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i];
        ascii &= (unsigned char)c < 0x80;
        folded[i] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    if (ascii) {
        return;
    }
    uint8_t room[256];
    size_t size = sizeof room;
    uint8_t *result =
        u8_casefold((const uint8_t *)name.data, name.size, NULL, UNINORM_NFKC, room, &size);
    if (result) {
        buffer_truncate(out, start);
        append_visible(scan_trim((Slice){(const char *)result, size}), out);
    }
    if (result != room) {
        free(result);
    }
}

void name_key(Slice name, Buffer *out) {
    size_t size = out->size;
    name_fold(name, out);
    bool after_blank = false;
    for (size_t i = size; i < out->size; i++) {
        bool is_blank = scan_is_blank(out->data[i]);
        if (!is_blank || !after_blank) {
            out->data[size++] = (char)(is_blank ? ' ' : out->data[i]);
        }
        after_blank = is_blank;
    }
    buffer_truncate(out, size);
}

bool name_has_prefix(Slice name, Slice prefix) {
    Buffer keys = {0};
    name_key(prefix, &keys);
    size_t size = keys.size;
    name_key(name, &keys);
    Slice rest = scan_after(buffer_slice(&keys), size);
    bool found = size > 0 && rest.size >= size && memcmp(keys.data, rest.data, size) == 0;
    if (found && scan_is_digit(keys.data[size - 1])) {
        rest = scan_after(rest, size);
        scan_take(&rest, ".");
        found = rest.size == 0 || !scan_is_digit(*rest.data);
    }
    buffer_free(&keys);
    return found;
}

static size_t first_slot(const NameIndex *index, const Buffer *folded) {
    return (size_t)wire_hash(buffer_slice(folded)) & (index->slot_count - 1);
}

static void place(NameIndex *index, size_t number) {
    size_t slot = first_slot(index, &index->entries[number].folded);
    while (index->slots[slot]) {
        slot = (slot + 1) & (index->slot_count - 1);
    }
    index->slots[slot] = number + 1;
}

size_t names_add(NameIndex *index, Slice name) {
    bool exact = false;
    size_t number = names_find(index, name, &exact);
    if (exact) {
        return number;
    }
    number = index->count++;
    index->entries = mem_reserve(index->entries, &index->capacity, index->count, sizeof(NameEntry));
    NameEntry *entry = &index->entries[number];
    *entry = (NameEntry){0};
    buffer_append(&entry->name, name.data, name.size);
    name_key(name, &entry->folded);
    if (2 * index->count > index->slot_count) {
        free(index->slots);
        index->slot_count = size_max(16, 4 * index->slot_count);
        index->slots = mem_alloc(index->slot_count, sizeof *index->slots);
        for (size_t i = 0; i < number; i++) {
            place(index, i);
        }
    }
    place(index, number);
    return number;
}

size_t names_find(NameIndex *index, Slice name, bool *exact) {
    size_t found = NAME_NONE;
    bool same = false;
    if (index->count > 0) {
        buffer_truncate(&index->folded, 0);
        name_key(name, &index->folded);
        for (size_t slot = first_slot(index, &index->folded); index->slots[slot] && !same;
             slot = (slot + 1) & (index->slot_count - 1)) {
            size_t number = index->slots[slot] - 1;
            const NameEntry *entry = &index->entries[number];
            same = slice_equal(name, buffer_slice(&entry->name));
            if (same || (found == NAME_NONE &&
                         slice_equal(buffer_slice(&index->folded), buffer_slice(&entry->folded)))) {
                found = number;
            }
        }
    }
    if (exact) {
        *exact = same;
    }
    return found;
}

const char *names_at(const NameIndex *index, size_t number) {
    return index->entries[number].name.data;
}

void names_free(NameIndex *index) {
    for (size_t i = 0; i < index->count; i++) {
        buffer_free(&index->entries[i].name);
        buffer_free(&index->entries[i].folded);
    }
    free(index->entries);
    free(index->slots);
    buffer_free(&index->folded);
    *index = (NameIndex){0};
}

bool name_list_has(const NameList *list, const char *name) {
    for (size_t i = 0; i < list->count; i++) {
        if (cell_same_name(slice_of(list->items[i]), slice_of(name))) {
            return true;
        }
    }
    return false;
}

void name_list_add(NameList *list, const char *name) {
    list->items = (char **)mem_resize((void *)list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = mem_strdup(name);
}

void name_list_free(NameList *list) {
    mem_free_strings(list->items, list->count);
    *list = (NameList){0};
}
