#include "client/run/carry.h"

#include "proto/base/memory.h"

#include <stdlib.h>

Carry carry_new(const ModelSpec *spec) {
    Carry carry = {.spec = spec};
    for (size_t i = 0; i < spec->input_count; i++) {
        if (spec->inputs[i].is_on_change) {
            binding_want(&carry.binding, column_spec_source(&spec->inputs[i]));
        }
    }
    carry.setting_count = carry.binding.names.count;
    for (size_t i = 0; i < spec->time.column_count; i++) {
        binding_want(&carry.binding, spec->time.columns[i]);
    }
    if (spec->series.column) {
        binding_want(&carry.binding, spec->series.column);
    }
    binding_allow_prefixes(&carry.binding, spec);
    return carry;
}

static void set(cJSON *object, const char *name, Slice cell, bool may_have_comma) {
    double number = 0;
    char digits[NUMBER_TEXT_SIZE];
    bool has_comma = may_have_comma && cell_read(cell, ',', &number) == CELL_NUMBER;
    char *text = slice_strdup(has_comma ? slice_of(number_text(number, digits)) : cell);
    cJSON_DeleteItemFromObjectCaseSensitive(object, name);
    cJSON_AddStringToObject(object, name, text);
    free(text);
}

bool carry_follow(Carry *carry, const Record *record, const Dialect *dialect, size_t series,
                  Buffer *out) {
    Binding *binding = &carry->binding;
    for (; carry->count <= series; carry->count++) {
        carry->known = mem_resize(carry->known, carry->count + 1, sizeof(cJSON *));
        carry->known[carry->count] = cJSON_CreateObject();
    }
    binding_match(binding, record->names, record->count, record->scope);
    bool has_changed = false;
    for (size_t i = 0; i < (has_changed ? binding->names.count : carry->setting_count); i++) {
        const Slice *cell = binding_cell(binding, i, record);
        double number = 0;
        if (cell && cell_read(*cell, dialect->decimal, &number) != CELL_MISSING) {
            set(carry->known[series], names_at(&binding->names, i), *cell,
                i < carry->setting_count && dialect->decimal == ',');
            has_changed = true;
        }
    }
    if (has_changed) {
        json_print(carry->known[series], false, out);
        buffer_append_text(out, "\n");
    }
    return has_changed;
}

void carry_free(Carry *carry) {
    for (size_t i = 0; i < carry->count; i++) {
        cJSON_Delete(carry->known[i]);
    }
    free(carry->known);
    binding_free(&carry->binding);
}
