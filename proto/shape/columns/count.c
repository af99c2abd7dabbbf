/* From the sites' ballots to one list of columns. Where sites differ, their rows are their votes.
 */
#include "proto/shape/columns/ballot.h"

#include "proto/base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What the sites say of one column. */
typedef struct {
    double rows_for;
    double rows_against;
    double rows_undecided;
    const cJSON *entry; /* of the site with the most rows, unless another is more decided */
    cJSON *levels;
    double lowest; /* of the sites' typical values */
    double highest;
    bool is_taken;
} Tally;

typedef struct {
    const Ballot *ballots;
    size_t count;
    double rows;
    NameIndex names;
    Tally *tallies;
    size_t capacity;
} Count;

static const cJSON *first_of(const cJSON *object, const char *key) {
    const cJSON *array = json_get(object, key);
    return array ? array->child : NULL;
}

static Tally *tally_of(Count *count, const char *name) {
    size_t number = names_find(&count->names, slice_of(name), NULL);
    return number == NAME_NONE ? NULL : &count->tallies[number];
}

static void add_levels(cJSON *levels, const cJSON *more, int most) {
    int size = cJSON_GetArraySize(levels);
    for (const cJSON *level = more ? more->child : NULL; level && size < most;
         level = level->next) {
        if (cJSON_IsString(level) && !ballot_lists(levels, level->valuestring)) {
            cJSON_AddItemToArray(levels, cJSON_Duplicate(level, false));
            size++;
        }
    }
}

static void tally_entry(Count *count, const cJSON *entry, double rows) {
    const char *name = json_get_text(entry, "name");
    Tally *tally = tally_of(count, name);
    if (!tally) {
        size_t number = names_add(&count->names, slice_of(name));
        count->tallies = mem_reserve(count->tallies, &count->capacity, number + 1, sizeof *tally);
        tally = &count->tallies[number];
        *tally =
            (Tally){.entry = entry, .levels = cJSON_CreateArray(), .lowest = NAN, .highest = NAN};
    }
    if (strcmp(json_get_text(entry, "use"), ROLE_NAMES[ROLE_LEFT_OUT]) != 0) {
        tally->rows_for += rows;
    } else if (json_get(entry, "is_undecided") || !json_get(entry, "reason")) {
        tally->rows_undecided += rows;
    } else {
        tally->entry = tally->rows_against > 0 ? tally->entry : entry;
        tally->rows_against += rows;
    }
    add_levels(tally->levels, json_get(entry, "levels"), SPEC_MAX_LEVELS);
    tally->lowest = fmin(tally->lowest, json_get_number(entry, "typical"));
    tally->highest = fmax(tally->highest, json_get_number(entry, "typical"));
}

static bool is_elected(const Count *count, const Tally *tally) {
    return tally->rows_for > tally->rows_against &&
           4 * (tally->rows_for + tally->rows_undecided) >= count->rows;
}

static const cJSON *model_of(const Count *count, size_t site) {
    return json_get(count->ballots[site].json, "model");
}

/* The value of a key of `model` that has the most rows behind it. NULL for its absence. */
static const cJSON *commonest(const Count *count, const char *key) {
    const cJSON *best = NULL;
    double most = 0;
    for (size_t i = 0;
         i < size_min(count->count, TUNE_MAX_SITES) || (most == 0 && i < count->count); i++) {
        const cJSON *value = json_get(model_of(count, i), key);
        double rows = 0;
        for (size_t k = 0; model_of(count, i) && k < count->count; k++) {
            const cJSON *other = json_get(model_of(count, k), key);
            bool agrees =
                model_of(count, k) && (value == other || cJSON_Compare(value, other, true));
            rows += agrees ? count->ballots[k].rows : 0;
        }
        best = rows > most ? value : best;
        most = fmax(most, rows);
    }
    return best;
}

static cJSON *find_named(const cJSON *array, const char *name) {
    cJSON *entry = array ? array->child : NULL;
    while (entry && !cell_same_name(slice_of(json_get_text(entry, "name")), slice_of(name))) {
        entry = entry->next;
    }
    return entry;
}

static void copy_key(cJSON *to, const cJSON *from, const char *key) {
    if (json_get(from, key)) {
        json_set(to, key, cJSON_Duplicate(json_get(from, key), true));
    }
}

/* A bound holds for all sites if one needs it, and a floor only if all have it. */
static void merge_column(cJSON *all, const cJSON *own) {
    static const char *const OUTER[] = {"min", "floor", "max"};
    if (!json_get(own, "floor")) {
        cJSON_DeleteItemFromObjectCaseSensitive(all, "floor");
    }
    for (size_t i = 0; i < COUNT_OF(OUTER); i++) {
        double was = json_get_number(all, OUTER[i]);
        double value = (i == 2 ? fmax : fmin)(was, json_get_number(own, OUTER[i]));
        if (!isnan(i == 1 ? was : value)) {
            json_set(all, OUTER[i], cJSON_CreateNumber(value));
        }
    }
    copy_key(all, own, "outside");
    copy_key(all, own, "hold");
    copy_key(all, json_get(all, "fill") ? NULL : own, "fill");
    if (json_get(all, "classes")) {
        add_levels(json_get(all, "classes"), json_get(own, "classes"), SPEC_MAX_CLASSES);
    }
}

/* One site's code may be another's everyday reading. */
static void check_bounds(Count *count, cJSON *column) {
    const Tally *tally = tally_of(count, ballot_source(column));
    if (tally && tally->lowest < json_get_number(column, "min")) {
        cJSON_DeleteItemFromObjectCaseSensitive(column, "min");
    }
    if (tally && tally->highest > json_get_number(column, "max")) {
        cJSON_DeleteItemFromObjectCaseSensitive(column, "max");
    }
}

/* Every site's inputs or targets, each once. */
static cJSON *gather(Count *count, const char *key) {
    cJSON *all = cJSON_CreateArray();
    NameIndex names = {0};
    cJSON **entries = mem_alloc(SPEC_MAX_INPUTS, sizeof(cJSON *));
    for (size_t i = 0; i < count->count; i++) {
        for (const cJSON *own = first_of(model_of(count, i), key); own; own = own->next) {
            Slice name = slice_of(json_get_text(own, "name"));
            size_t number = names_find(&names, name, NULL);
            if (number != NAME_NONE) {
                merge_column(entries[number], own);
            } else if (names.count < SPEC_MAX_INPUTS) {
                cJSON_AddItemToArray(all,
                                     entries[names_add(&names, name)] = cJSON_Duplicate(own, true));
            }
        }
    }
    for (cJSON *column = all->child; column; column = column->next) {
        check_bounds(count, column);
    }
    free(entries);
    names_free(&names);
    return all;
}

/* What a person wrote stands over what was found. */
static void overlay(cJSON *found, const cJSON *written) {
    for (const cJSON *item = written->child; item; item = item->next) {
        if (strcmp(item->string, "name") != 0 && strcmp(item->string, "ahead") != 0) {
            copy_key(found, written, item->string);
        }
    }
}

static cJSON *found_model(Count *count, const cJSON *from) {
    static const char *const KEYS[] = {"missing", "time", "series", "join", "long", "prefixes"};
    cJSON *model = cJSON_CreateObject();
    cJSON_AddArrayToObject(model, "inputs");
    json_set(model, "targets", gather(count, "targets"));
    for (cJSON *target = json_get(model, "targets")->child; target; target = target->next) {
        const cJSON *written = find_named(json_get(from, "targets"), json_get_text(target, "name"));
        written = written ? written : find_named(json_get(from, "targets"), ballot_source(target));
        if (json_get(written, "min") || json_get(written, "max")) {
            cJSON_DeleteItemFromObjectCaseSensitive(target, "outside");
        }
        if (written) {
            overlay(target, written);
        }
    }
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        const cJSON *value = commonest(count, KEYS[i]);
        if (value) {
            json_set(model, KEYS[i], cJSON_Duplicate(value, true));
        }
        if (cJSON_IsObject(json_get(model, KEYS[i])) && json_get(from, KEYS[i])) {
            overlay(json_get(model, KEYS[i]), json_get(from, KEYS[i]));
        } else {
            copy_key(model, from, KEYS[i]);
        }
    }
    copy_key(model, from, "intercept");
    return model;
}

/* A listed column stays as it is, but that it gains levels, classes and a stand-in. */
static cJSON *listed_model(Count *count, const Recipe *present, const Wishes *wishes,
                           const cJSON *drafted) {
    cJSON *model = cJSON_Duplicate(json_get(present->document, "model"), true);
    cJSON_DeleteItemFromObjectCaseSensitive(model, "features");
    for (cJSON *input = json_get(model, "inputs")->child; input; input = input->next) {
        const cJSON *draft = find_named(drafted, ballot_source(input));
        if (wishes->is_recorded && !json_get(input, "fill") && !json_get(input, "derive") &&
            !json_get(input, "levels") == !json_get(draft, "levels")) {
            copy_key(input, draft, "fill");
            copy_key(input, json_get(input, "hold") ? NULL : draft, "hold");
        }
    }
    cJSON *targets = gather(count, "targets");
    cJSON *classes = json_get(first_of(model, "targets"), "classes");
    if (classes) {
        add_levels(classes, json_get(targets->child, "classes"), SPEC_MAX_CLASSES);
    }
    cJSON_Delete(targets);
    return model;
}

static void add_elected(Count *count, const Wishes *wishes, const cJSON *drafted, cJSON *inputs) {
    for (const cJSON *input = drafted->child; input; input = input->next) {
        const Tally *tally = tally_of(count, ballot_source(input));
        bool is_made = !tally || json_get(input, "derive") || json_get(input, "lag");
        bool is_wanted =
            wishes->from || (name_list_has(&wishes->options.later, ballot_source(input)) &&
                             !find_named(inputs, json_get_text(input, "name")));
        if (is_wanted && (is_made || is_elected(count, tally))) {
            cJSON_AddItemToArray(inputs, cJSON_Duplicate(input, true));
        }
    }
}

/* Until a category has a level that may be told, it is left out. A row with another level is
 * learned all the same. */
static void complete_inputs(Count *count, const Wishes *wishes, cJSON *inputs) {
    for (cJSON *input = inputs->child, *next; input; input = next) {
        next = input->next;
        Tally *tally = tally_of(count, ballot_source(input));
        cJSON *levels = json_get(input, "levels");
        if (levels && tally) {
            add_levels(levels, tally->levels, SPEC_MAX_LEVELS);
        }
        if (levels && !levels->child) {
            cJSON_Delete(cJSON_DetachItemViaPointer(inputs, input));
            continue;
        }
        if (levels && json_get(input, "fill") &&
            !ballot_lists(levels, json_get_text(input, "fill"))) {
            cJSON_AddItemToArray(levels, cJSON_Duplicate(json_get(input, "fill"), false));
        }
        if (levels && wishes->from) {
            json_set(input, "unseen", cJSON_CreateString(UNSEEN_NAMES[UNSEEN_ZERO]));
        }
        if (tally && !json_get(input, "derive")) {
            tally->is_taken = true;
            /* Nobody has said that a column which agents found is everywhere. */
            double rows = tally->rows_for + tally->rows_against + tally->rows_undecided;
            if (json_get(input, "fill") && (wishes->from || rows < count->rows)) {
                json_set(input, "optional", cJSON_CreateTrue());
            }
        }
    }
}

static const char *reason_of(const Count *count, const Tally *tally, const Wishes *wishes) {
    if (tally->rows_for <= tally->rows_against) {
        return json_get_text(tally->entry, "reason");
    }
    return !is_elected(count, tally) ? "too few agents have it"
           : wishes->from ||
                   name_list_has(&wishes->options.later, json_get_text(tally->entry, "name"))
               ? "no agent has 20 rows of one level"
               : "not among the model's inputs";
}

static void report(const Count *count, const Wishes *wishes, cJSON *columns) {
    for (size_t i = 0; i < count->names.count; i++) {
        const Tally *tally = &count->tallies[i];
        bool is_target = strcmp(json_get_text(tally->entry, "use"), ROLE_NAMES[ROLE_TARGET]) == 0;
        cJSON *entry = json_append_object(columns);
        cJSON_AddStringToObject(entry, "name", names_at(&count->names, i));
        cJSON_AddStringToObject(entry, "use",
                                ROLE_NAMES[is_target         ? ROLE_TARGET
                                           : tally->is_taken ? ROLE_INPUT
                                                             : ROLE_LEFT_OUT]);
        cJSON_AddStringToObject(entry, "reason",
                                is_target          ? "asked for"
                                : !tally->is_taken ? reason_of(count, tally, wishes)
                                : wishes->from && !wishes->options.inputs.count
                                    ? "it varies beside the target"
                                    : "listed in the model");
    }
}

static bool check_model(const cJSON *model, Error *error) {
    const cJSON *classes = json_get(first_of(model, "targets"), "classes");
    if (!first_of(model, "targets") || !first_of(model, "inputs")) {
        return error_set(error, ERROR_INVALID,
                         "no agent has yet found the targets, and a column to predict them from");
    }
    return !classes || cJSON_GetArraySize(classes) > 1 ||
           error_set(error, ERROR_INVALID, "all rows so far are of one class");
}

cJSON *ballots_count(const Ballot *ballots, size_t ballot_count, const Recipe *present,
                     const Wishes *wishes, cJSON *columns, Error *error) {
    Count count = {.ballots = ballots, .count = ballot_count};
    for (const Ballot *ballot = ballots; ballot < ballots + ballot_count; ballot++) {
        count.rows += ballot->rows;
        for (const cJSON *entry = first_of(ballot->json, "columns"); entry; entry = entry->next) {
            tally_entry(&count, entry, ballot->rows);
        }
    }
    cJSON *drafted = gather(&count, "inputs");
    cJSON *model = wishes->from ? found_model(&count, wishes->from)
                                : listed_model(&count, present, wishes, drafted);
    add_elected(&count, wishes, drafted, json_get(model, "inputs"));
    complete_inputs(&count, wishes, json_get(model, "inputs"));
    report(&count, wishes, columns);
    for (size_t i = 0; i < count.names.count; i++) {
        cJSON_Delete(count.tallies[i].levels);
    }
    cJSON_Delete(drafted);
    free(count.tallies);
    names_free(&count.names);
    if (!check_model(model, error)) {
        cJSON_Delete(model);
        return NULL;
    }
    return model;
}
