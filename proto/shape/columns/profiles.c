#include "proto/shape/columns/profiles.h"

#include "proto/base/memory.h"
#include "proto/base/names.h"
#include "proto/base/scan.h"
#include "proto/rows/binding.h"
#include "proto/rows/formats/encoding.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROGRESS_ROWS = 1 << 14, MAX_LISTED_COLUMNS = 40, MAX_PREVIOUS_BYTES = 32 << 20 };

/* What stood at one place of the last record, which nearly always stands there again. */
typedef struct {
    Buffer name;
    size_t column;
    CellKind kind;
    double value; /* a number, or the index of a level */
} Slot;

typedef struct {
    Profiles *profiles;
    const InitOptions *options;
    const ModelSpec *draft;
    Profiles earlier;
    size_t file;
    RecentMap previous; /* for each series, an array of Previous */
    double sentinels[SPEC_MAX_SENTINELS];
    size_t sentinel_count;
    Slot *slots;   /* ROWS_MAX_COLUMNS of them */
    Binding asked; /* names in flags that may go by a measurement or a tag */
    Buffer sibling;
} Profiler;

static Profile profile_new(const Profiler *profiler, Slice name) {
    const InitOptions *options = profiler->options;
    Profile column = {.name = slice_strdup(name), .min_size = SIZE_MAX, .beside_targets = NAN};
    for (size_t i = 0; i < EXTREME_VALUES; i++) {
        column.low.values[i] = column.high.values[i] = -INFINITY;
    }
    const Profile *earlier = profiles_find(&profiler->earlier, column.name);
    if (earlier && earlier->spells_numbers) {
        column.spells_numbers = true;
        column.unit = earlier->unit ? mem_strdup(earlier->unit) : NULL;
    }
    column.is_target = name_list_has(&options->targets, column.name);
    column.wants_levels = name_list_has(&options->categorical, column.name) ||
                          (column.is_target && options->classifies);
    bool asked = column.wants_levels || name_list_has(&options->inputs, column.name);
    column.level_limit = asked ? SPEC_MAX_LEVELS : FEW_LEVELS;
    return column;
}

/* Files may spell a name in different cases, but within one file such names are two columns. */
static size_t find_or_add(Profiler *profiler, Slice name) {
    Profiles *profiles = profiler->profiles;
    size_t found = profiles->count;
    for (size_t i = 0; i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        if (slice_equal(slice_of(column->name), name)) {
            return i;
        }
        if (column->file != profiler->file && cell_same_name(slice_of(column->name), name)) {
            found = i;
        }
    }
    if (found == profiles->count && found < ROWS_MAX_COLUMNS) {
        profiles->columns = mem_reserve(profiles->columns, &profiles->capacity, found + 1,
                                        sizeof *profiles->columns);
        profiles->columns[profiles->count++] = profile_new(profiler, name);
    }
    return found;
}

/* The column that a name in a file stands for. */
static size_t column_named(Profiler *profiler, Slice written) {
    Buffer valid = {0};
    encoding_append_valid(&valid, written);
    Slice name = buffer_slice(&valid);
    profiler->profiles->has_commas |= memchr(written.data, ',', written.size) != NULL;
    size_t longest = 0;
    for (size_t i = 0; i < profiler->draft->prefix_count; i++) {
        Slice prefix = slice_of(profiler->draft->prefixes[i]);
        if (prefix.size > longest && name_has_prefix(written, prefix)) {
            name = prefix;
            longest = prefix.size;
        }
    }
    size_t column = find_or_add(profiler, name);
    buffer_free(&valid);
    return column;
}

static CellKind read_cell(const Profiler *profiler, const Profile *column, const Record *record,
                          size_t place, char decimal, double *value) {
    const NameList *missing = &profiler->options->missing;
    Slice cell = record->cells[place];
    CellKind kind = record_read_cell(record, &record->cells[place], decimal, value);
    /* A table has its own way to say "missing", so among its words NA is one more. */
    bool is_word = record->is_table && cell.size > 0 && column->numbers <= column->texts;
    kind = is_word && kind == CELL_MISSING ? CELL_TEXT : kind;
    if (kind == CELL_AMBIGUOUS) {
        /* Either reading will do for a profile. The reader refuses the cell, and says why. */
        kind = cell_read(cell, '.', value);
    }
    if (kind == CELL_TEXT && (cell_is_sentinel(cell, decimal, missing->items, missing->count) ||
                              (!is_word && scan_is_word(cell, "unavailable")))) {
        return CELL_MISSING;
    }
    if (kind == CELL_TEXT && column->spells_numbers) {
        kind = cell_read_spelled(cell, decimal, column->unit, value);
    }
    for (size_t i = 0; kind == CELL_NUMBER && i < profiler->sentinel_count; i++) {
        kind = *value == profiler->sentinels[i] ? CELL_MISSING : kind;
    }
    return kind;
}

/* NULL for a cell that is not to be counted. */
static Profile *column_at(Profiler *profiler, Slot *slot, Slice name) {
    Profiles *profiles = profiler->profiles;
    if (name.size == 0) {
        return NULL;
    }
    if (!slice_equal(buffer_slice(&slot->name), name)) {
        buffer_truncate(&slot->name, 0);
        buffer_append(&slot->name, name.data, name.size);
        slot->column = column_named(profiler, name);
    }
    if (slot->column >= profiles->count) {
        return NULL;
    }
    Profile *column = &profiles->columns[slot->column];
    if (column->row == profiles->rows) {
        column->is_repeated = true;
        return NULL;
    }
    column->files += column->file != profiler->file;
    column->file = profiler->file;
    column->row = profiles->rows;
    column->cells++;
    return column;
}

static void note_cell(const Profiler *profiler, Profile *column, const Record *record, size_t place,
                      char decimal, Slot *slot) {
    Slice cell = record->cells[place];
    slot->kind = read_cell(profiler, column, record, place, decimal, &slot->value);
    if (slot->kind == CELL_MISSING) {
        return;
    }
    if (slot->kind == CELL_NUMBER && !column->wants_levels) {
        profile_add_number(column, cell, slot->value);
        return;
    }
    const char *target = profiler->options->targets.items[0];
    column->holds_target_name |=
        cell.size == strlen(target) && strncasecmp(cell.data, target, cell.size) == 0;
    slot->kind = CELL_TEXT;
    slot->value = (double)profile_add_text(column, cell, decimal, record->is_table);
}

static void note_beside_targets(Profile *column, const Slot *slot) {
    column->numbers_beside_targets += slot->kind == CELL_NUMBER;
    column->texts_beside_targets += slot->kind == CELL_TEXT;
    column->varies_beside_targets |=
        !isnan(column->beside_targets) && slot->value != column->beside_targets;
    column->beside_targets = slot->value;
}

static void ask_for(Profiler *profiler, const NameList *names) {
    for (size_t i = 0; i < names->count; i++) {
        if (strpbrk(names->items[i], ".[")) {
            binding_want(&profiler->asked, names->items[i]);
        }
    }
}

static bool is_asked(const Profiler *profiler, const char *name) {
    return name_list_has(&profiler->options->targets, name) ||
           name_list_has(&profiler->options->inputs, name);
}

/* Whether the name is [MEASUREMENT.]FIELD[TAG=VALUE] with this field. */
static bool narrows(const char *name, Slice field) {
    size_t size = strcspn(name, "[");
    size_t start = size - field.size;
    return size >= field.size && strlen(name) > field.size &&
           slice_equal((Slice){name + start, field.size}, field) &&
           (start == 0 || name[start - 1] == '.');
}

/* The name that selects this record's field by the same means as the wanted `column` selects
 * another's. Empty if there is none. */
static Slice sibling_name(Profiler *profiler, size_t column, const Record *record, Slice field) {
    const Binding *asked = &profiler->asked;
    Buffer *name = &profiler->sibling;
    buffer_truncate(name, 0);
    if (strcspn(names_at(&asked->names, column), "[") > field.size) {
        if (record->scope.size == 0) {
            return slice_of("");
        }
        buffer_printf(name, "%.*s.", (int)record->scope.size, record->scope.data);
    }
    buffer_append(name, field.data, field.size);
    for (size_t i = 0; i < asked->condition_count; i++) {
        const TagCondition *condition = &asked->conditions[i];
        if (condition->column != column) {
            continue;
        }
        const Slice *value = binding_cell(asked, condition->tag, record);
        if (!value || scan_count(*value, '[') + scan_count(*value, ']') > 0) {
            return slice_of("");
        }
        buffer_printf(name, "[%s=%.*s]", names_at(&asked->names, condition->tag), (int)value->size,
                      value->data);
    }
    return buffer_slice(name);
}

/* A cell that a flag selects goes by the flag's name for it. The field as a whole is then no
 * column, since it would mix its sensors, and the target among them. Unless the inputs are named,
 * each other sensor is a column. */
static Slice name_of_cell(Profiler *profiler, const Record *record, size_t cell) {
    const Binding *asked = &profiler->asked;
    Slice own = record->names[cell];
    size_t split_by = NAME_NONE;
    for (size_t i = 0; i < asked->names.count; i++) {
        const char *name = names_at(&asked->names, i);
        if (is_asked(profiler, name) && binding_cell(asked, i, record) == &record->cells[cell]) {
            return slice_of(name);
        }
        if (split_by == NAME_NONE && narrows(name, own)) {
            split_by = i;
        }
    }
    if (split_by == NAME_NONE) {
        return own;
    }
    return profiler->options->inputs.count ? slice_of("")
                                           : sibling_name(profiler, split_by, record, own);
}

static void note_values(Profiler *profiler, Slice series, size_t slot_count) {
    Profiles *profiles = profiler->profiles;
    Previous *previous =
        recent_map_use(&profiler->previous, series, 0, profiles->capacity * sizeof *previous);
    for (const Slot *slot = profiler->slots; slot < profiler->slots + slot_count; slot++) {
        Profile *column = slot->kind == CELL_MISSING ? NULL : &profiles->columns[slot->column];
        if (column && (slot->kind == CELL_TEXT) == profile_is_text(column)) {
            profile_follow(column, &previous[slot->column], slot->value);
        }
    }
}

static void note_record(Profiler *profiler, const Look *look, const Record *record) {
    Profiles *profiles = profiler->profiles;
    char decimal = look_dialect(look)->decimal;
    profiles->rows++;
    size_t count = size_min(record->count, ROWS_MAX_COLUMNS);
    size_t targets = 0;
    bool selects = look_dialect(look)->format == FORMAT_LINE || profiler->asked.condition_count > 0;
    if (selects) {
        binding_match(&profiler->asked, record->names, count, record->scope);
    }
    for (size_t i = 0; i < count; i++) {
        Slot *slot = &profiler->slots[i];
        Profile *column = column_at(profiler, slot,
                                    selects ? name_of_cell(profiler, record, i) : record->names[i]);
        slot->kind = CELL_MISSING;
        if (column) {
            column->is_reading |= record->names[i].data != look->written_names[i].data;
            note_cell(profiler, column, record, i, decimal, slot);
            targets +=
                column->is_target && slot->kind == (column->wants_levels ? CELL_TEXT : CELL_NUMBER);
        }
    }
    note_values(profiler, look->series, count);
    bool has_targets = targets >= profiler->options->targets.count;
    profiles->target_rows += has_targets;
    for (size_t i = 0; has_targets && i < count; i++) {
        const Slot *slot = &profiler->slots[i];
        if (slot->kind != CELL_MISSING) {
            note_beside_targets(&profiles->columns[slot->column], slot);
        }
    }
}

/* Before the rows are read, which for so many columns takes long. */
static bool check_width(const InitOptions *options, size_t columns, Error *error) {
    size_t others = options->targets.count + options->ignored.count + SPEC_MAX_TIME_COLUMNS + 1;
    if (options->inputs.count > SPEC_MAX_INPUTS) {
        return error_set(error, ERROR_TOO_LARGE, "%zu inputs are past the limit of %d",
                         options->inputs.count, SPEC_MAX_INPUTS);
    }
    return options->inputs.count > 0 || columns <= SPEC_MAX_INPUTS + others ||
           error_set(error, ERROR_TOO_LARGE,
                     "%zu columns are past the limit of %d inputs; pick some with --inputs",
                     columns, SPEC_MAX_INPUTS);
}

static bool profile_file(Profiler *profiler, const Input *file, Error *error) {
    Look look = look_open(file, profiler->options, profiler->draft, error);
    recent_map_free(&profiler->previous);
    uint64_t rows_before = profiler->profiles->rows;
    Error first_problem = {.message = "it has no rows"};
    Record record;
    while (look_next(&look, &record, error)) {
        if (!check_width(profiler->options, size_max(record.count, profiler->profiles->count),
                         error)) {
            error_format_prefix(error, "%s", file->name);
            break;
        }
        if (!record.problem) {
            note_record(profiler, &look, &record);
        } else if (first_problem.kind == ERROR_NONE) {
            error_format(&first_problem, ERROR_MALFORMED, "line %" PRIu64 ": %s", record.line,
                         record.problem);
        }
        if (profiler->profiles->rows % PROGRESS_ROWS == 0) {
            tell(profiler->options->listener.progress, "Looking at the columns: %" PRIu64 " rows",
                 profiler->profiles->rows);
        }
    }
    return look_close(&look, error) &&
           (profiler->profiles->rows > rows_before ||
            error_set(error, ERROR_MALFORMED, "%s: %s", file->name, first_problem.message));
}

bool profiles_read_again(const Inputs *files, const InitOptions *options, const ModelSpec *draft,
                         Profiles *profiles, Error *error) {
    Profiler profiler = {profiles,
                         options,
                         draft,
                         *profiles,
                         .previous = {.max_bytes = MAX_PREVIOUS_BYTES},
                         .slots = mem_alloc(ROWS_MAX_COLUMNS, sizeof(Slot))};
    *profiles = (Profiles){0};
    for (size_t i = 0; i < size_min(options->missing.count, SPEC_MAX_SENTINELS); i++) {
        double *value = &profiler.sentinels[profiler.sentinel_count];
        profiler.sentinel_count +=
            cell_read(slice_of(options->missing.items[i]), '.', value) == CELL_NUMBER;
    }
    ask_for(&profiler, &options->targets);
    ask_for(&profiler, &options->inputs);
    bool ok = true;
    while (ok && profiler.file < files->count) {
        ok = profile_file(&profiler, &files->items[profiler.file++], error);
    }
    for (size_t i = 0; i < ROWS_MAX_COLUMNS; i++) {
        buffer_free(&profiler.slots[i].name);
    }
    for (size_t i = 0; i < profiles->count; i++) {
        sketch_finish(&profiles->columns[i].sketch);
    }
    free(profiler.slots);
    recent_map_free(&profiler.previous);
    binding_free(&profiler.asked);
    buffer_free(&profiler.sibling);
    profiles_free(&profiler.earlier);
    return ok;
}

bool profiles_read(const Inputs *files, const InitOptions *options, Profiles *profiles,
                   Error *error) {
    return profiles_read_again(files, options, &(ModelSpec){0}, profiles, error);
}

void profiles_free(Profiles *profiles) {
    for (size_t i = 0; i < profiles->count; i++) {
        free(profiles->columns[i].name);
        sketch_free(&profiles->columns[i].sketch);
        free(profiles->columns[i].unit);
        free(profiles->columns[i].other_unit);
        name_list_free(&profiles->columns[i].levels);
        free(profiles->columns[i].level_counts);
    }
    free(profiles->columns);
    *profiles = (Profiles){0};
}

const Profile *profiles_find(const Profiles *profiles, const char *name) {
    const Profile *found = NULL;
    for (size_t i = 0; i < profiles->count; i++) {
        const Profile *column = &profiles->columns[i];
        if (strcmp(column->name, name) == 0) {
            return column;
        }
        if (!found && cell_same_name(slice_of(column->name), slice_of(name))) {
            found = column;
        }
    }
    return found;
}

const Profile *profiles_require(const Profiles *profiles, const char *name, const char *flag,
                                Error *error) {
    const Profile *column = profiles_find(profiles, name);
    if (column) {
        return column;
    }
    size_t longer = 0;
    for (size_t i = 0; i < profiles->count; i++) {
        column = &profiles->columns[i];
        longer += name_has_prefix(slice_of(column->name), slice_of(name));
        if (name_list_has(&column->levels, name)) {
            error_format(
                error, ERROR_INVALID,
                "--%s: there is no column \"%s\", but it is a value of \"%s\"; in a long "
                "table, the target is such a value and the readings' column is called value",
                flag, name, column->name);
            return NULL;
        }
    }
    Buffer names = {0};
    size_t listed = 0;
    for (size_t i = 0; i < profiles->count && listed <= MAX_LISTED_COLUMNS; i++) {
        const char *other = profiles->columns[i].name;
        if (longer == 0 || name_has_prefix(slice_of(other), slice_of(name))) {
            buffer_printf(&names, "%s%s", listed ? ", " : "",
                          listed < MAX_LISTED_COLUMNS ? other : "...");
            listed++;
        }
    }
    error_format(error, ERROR_INVALID, "--%s: there is no column \"%s\"%s; %s %s", flag, name,
                 profiles->has_commas ? " (in a name, write each comma as \\,)" : "",
                 longer ? "several start so:" : "the columns are", buffer_slice(&names).data);
    buffer_free(&names);
    return NULL;
}
