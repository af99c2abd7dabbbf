/* Matches the columns that a reader wants with the cells of each record, by name. */
#pragma once

#include "proto/base/names.h"
#include "proto/rows/records.h"

/* One pair of brackets in a wanted name such as value[room=hall][floor=1]. */
typedef struct {
    size_t column; /* of the whole name */
    size_t field;  /* the column before the brackets */
    size_t tag;
    Slice value;
} TagCondition;

/* Starts as {0}. Wanted columns are numbered from 0. */
typedef struct {
    NameIndex names;
    struct Match *matches;
    bool has_paths;        /* a wanted name holds a dot, so it may name a measurement or a topic */
    char *const *prefixes; /* borrowed */
    size_t prefix_count;
    size_t model_count; /* of the names: those that the model itself reads */
    TagCondition *conditions;
    size_t condition_count;
    Buffer path;
    Buffer matched; /* the scope and the names that `matches` stand for, each behind its size */
} Binding;

struct Match {
    size_t cell; /* NAME_NONE when the record has none */
    bool exact;  /* in letter case too */
    bool twice;  /* two cells match equally well */
};

/* Returns the column's number. Call it before any match. Unless a cell has just that name,
 * FIELD[TAG=VALUE] is the cell FIELD of those records whose cell TAG holds VALUE. */
size_t binding_want(Binding *binding, const char *name);
/* A wanted name among the model's `prefixes` then takes a cell whose name starts so, unless a name
 * that was wanted before this call is just that cell's. Borrows from `spec`. */
void binding_allow_prefixes(Binding *binding, const ModelSpec *spec);
void binding_free(Binding *binding);

/* A cell also answers to SCOPE.name, with the whole scope or its part after the last slash. A cell
 * with no name answers to either of those alone. */
void binding_match(Binding *binding, const Slice *names, size_t count, Slice scope);
/* Whether the record holds an object or an array under the column's name. */
bool binding_is_nested(const Binding *binding, size_t column, const Record *record);

/* The cell that the column's conditions select, or NULL. */
const Slice *binding_select(const Binding *binding, size_t column, const Record *record);

/* NULL when the record has no such cell. */
static inline const Slice *binding_cell(const Binding *binding, size_t column,
                                        const Record *record) {
    size_t cell = binding->matches[column].cell;
    return cell < record->count ? &record->cells[cell] : binding_select(binding, column, record);
}
