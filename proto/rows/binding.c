#include "proto/rows/binding.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <stdlib.h>

static size_t add_column(Binding *binding, Slice name) {
    size_t column = names_add(&binding->names, name);
    binding->matches = mem_resize(binding->matches, binding->names.count, sizeof(struct Match));
    binding->matches[column] = (struct Match){.cell = NAME_NONE};
    binding->has_paths |= memchr(name.data, '.', name.size) != NULL;
    return column;
}

/* Takes [TAG=VALUE] off the end of a name. */
static bool take_condition(Slice *name, Slice *tag, Slice *value) {
    const char *end = name->data + name->size;
    const char *open = name->size && end[-1] == ']' ? memrchr(name->data, '[', name->size) : NULL;
    const char *equals = open ? memchr(open, '=', (size_t)(end - open)) : NULL;
    if (!equals || open == name->data) {
        return false;
    }
    *tag = scan_trim(scan_between(open + 1, equals));
    *value = scan_trim(scan_between(equals + 1, end - 1));
    *name = scan_trim(scan_between(name->data, open));
    return true;
}

size_t binding_want(Binding *binding, const char *name) {
    size_t known_count = binding->names.count;
    size_t column = add_column(binding, slice_of(name));
    size_t first = binding->condition_count;
    Slice field = slice_of(names_at(&binding->names, column));
    for (Slice tag, value; column == known_count && take_condition(&field, &tag, &value);) {
        binding->conditions =
            mem_resize(binding->conditions, binding->condition_count + 1, sizeof(TagCondition));
        binding->conditions[binding->condition_count++] =
            (TagCondition){.column = column, .tag = add_column(binding, tag), .value = value};
    }
    for (size_t i = first; i < binding->condition_count; i++) {
        binding->conditions[i].field = add_column(binding, field);
    }
    return column;
}

const Slice *binding_select(const Binding *binding, size_t column, const Record *record) {
    size_t cell = NAME_NONE;
    for (size_t i = 0; i < binding->condition_count; i++) {
        const TagCondition *condition = &binding->conditions[i];
        if (condition->column != column) {
            continue;
        }
        size_t tag = binding->matches[condition->tag].cell;
        if (tag >= record->count || !slice_equal(record->cells[tag], condition->value)) {
            return NULL;
        }
        cell = binding->matches[condition->field].cell;
    }
    return cell < record->count ? &record->cells[cell] : NULL;
}

void binding_allow_prefixes(Binding *binding, const ModelSpec *spec) {
    binding->prefixes = spec->prefixes;
    binding->prefix_count = spec->prefix_count;
    binding->model_count = binding->names.count;
}

void binding_free(Binding *binding) {
    names_free(&binding->names);
    free(binding->matches);
    free(binding->conditions);
    buffer_free(&binding->path);
    buffer_free(&binding->matched);
}

static void offer(Binding *binding, Slice name, size_t cell) {
    bool exact = false;
    size_t column = names_find(&binding->names, name, &exact);
    if (column == NAME_NONE) {
        return;
    }
    struct Match *match = &binding->matches[column];
    if (match->cell == NAME_NONE || (exact && !match->exact)) {
        *match = (struct Match){.cell = cell, .exact = exact};
    } else if (exact == match->exact && cell != match->cell) {
        match->twice = true;
    }
}

static void offer_in_scope(Binding *binding, Slice scope, Slice name, size_t cell) {
    buffer_truncate(&binding->path, 0);
    buffer_append(&binding->path, scope.data, scope.size);
    buffer_append(&binding->path, ".", name.size > 0);
    buffer_append(&binding->path, name.data, name.size);
    offer(binding, buffer_slice(&binding->path), cell);
}

static void match_prefix(Binding *binding, Slice prefix, const Slice *names, size_t count) {
    size_t column = names_find(&binding->names, prefix, NULL);
    if (column == NAME_NONE || binding->matches[column].cell != NAME_NONE) {
        return;
    }
    struct Match *match = &binding->matches[column];
    for (size_t i = 0; i < count; i++) {
        if (name_has_prefix(names[i], prefix) &&
            names_find(&binding->names, names[i], NULL) >= binding->model_count) {
            *match = (struct Match){.cell = i, .twice = match->cell != NAME_NONE};
        }
    }
}

static bool take_remembered(Slice *rest, Slice text) {
    size_t size = sizeof text.size + text.size;
    if (rest->size < size || memcmp(rest->data, &text.size, sizeof text.size) != 0 ||
        (text.size > 0 && memcmp(rest->data + sizeof text.size, text.data, text.size) != 0)) {
        return false;
    }
    *rest = scan_after(*rest, size);
    return true;
}

static void remember(Buffer *matched, Slice text) {
    buffer_append(matched, &text.size, sizeof text.size);
    buffer_append(matched, text.data, text.size);
}

/* A sender writes the same keys in the same order nearly every time. */
static bool is_matched(const Binding *binding, const Slice *names, size_t count, Slice scope) {
    Slice rest = buffer_slice(&binding->matched);
    bool same = take_remembered(&rest, scope);
    for (size_t i = 0; same && i < count; i++) {
        same = take_remembered(&rest, names[i]);
    }
    return same && rest.size == 0;
}

void binding_match(Binding *binding, const Slice *names, size_t count, Slice scope) {
    if (is_matched(binding, names, count, scope)) {
        return;
    }
    buffer_truncate(&binding->matched, 0);
    remember(&binding->matched, scope);
    for (size_t i = 0; i < binding->names.count; i++) {
        binding->matches[i] = (struct Match){.cell = NAME_NONE};
    }
    const char *slash = scope.size ? memrchr(scope.data, '/', scope.size) : NULL;
    for (size_t i = 0; i < count; i++) {
        remember(&binding->matched, names[i]);
        offer(binding, names[i], i);
        if (scope.size > 0 && (binding->has_paths || (count == 1 && names[i].size == 0))) {
            offer_in_scope(binding, scope, names[i], i);
            if (slash) {
                offer_in_scope(binding, scan_between(slash + 1, scope.data + scope.size), names[i],
                               i);
            }
        }
    }
    for (size_t i = 0; i < binding->prefix_count; i++) {
        match_prefix(binding, slice_of(binding->prefixes[i]), names, count);
    }
}

bool binding_is_nested(const Binding *binding, size_t column, const Record *record) {
    for (size_t i = 0; i < record->count; i++) {
        Slice name = record->names[i];
        if (scan_take(&name, names_at(&binding->names, column)) && scan_starts(name, ".")) {
            return true;
        }
    }
    return false;
}
