#include "daemon/agent/edition.h"

#include "proto/base/memory.h"
#include "proto/base/names.h"
#include "proto/rows/formats/gunzip.h"
#include "proto/shape/shaping.h"

#include <stdlib.h>
#include <string.h>

/* A rank counts the owner's changes, and in its low bits the renewals since the last of them. */
enum { RENEWAL_BITS = 20 };
/* It holds two recipes, as the question about a trial does. */
enum { MAX_JSON_BYTES = SHAPING_MAX_BYTES };

static const char PREFIX[] = "model/";

static cJSON *edition_json(uint64_t version) {
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "version", version);
    return json;
}

Edition edition_seed(cJSON *given) {
    Edition edition = {.json = edition_json(1)};
    json_set(edition.json, "given", given);
    return edition;
}

const char *edition_name(const Posting *posting) {
    Error ignored;
    size_t length = strlen(PREFIX);
    return strncmp(posting->key, PREFIX, length) == 0 &&
                   model_name_check(posting->key + length, &ignored)
               ? posting->key + length
               : NULL;
}

Posting edition_find(const Mesh *mesh, const char *name) {
    char *key = mem_printf("%s%s", PREFIX, name);
    Posting posting = board_find(mesh, key);
    free(key);
    return posting;
}

bool edition_open(const Posting *posting, Edition *edition, Error *error) {
    Buffer text = {0};
    *edition = (Edition){.rank = posting->rank, .hash = posting->hash};
    if (gunzip(posting->value, MAX_JSON_BYTES, &text, error)) {
        edition->json = json_parse(buffer_slice(&text), error);
    }
    buffer_free(&text);
    return edition->json != NULL;
}

/* A renewal's recipe repeats the owner's columns, so those stand three times. */
bool edition_check_size(const Recipe *recipe, Error *error) {
    Buffer text = {0};
    json_print(recipe->document, false, &text);
    size_t size = text.size;
    buffer_free(&text);
    return size <= MAX_JSON_BYTES / 4 ||
           error_set(error, ERROR_TOO_LARGE,
                     "the model and its settings take %zu bytes of JSON, and the limit is %d", size,
                     MAX_JSON_BYTES / 4);
}

typedef struct {
    const char *name;
    NameList keys;
} NoteSearch;

static void find_note(void *context, const Posting *posting) {
    NoteSearch *search = context;
    const char *slash = posting->key + strcspn(posting->key, "/ ");
    if (*slash == '/' && posting->value.size > 0 && !edition_name(posting) &&
        slice_equal((Slice){slash + 1, strcspn(slash + 1, " ")}, slice_of(search->name))) {
        name_list_add(&search->keys, posting->key);
    }
}

void edition_clear_notes(Mesh *mesh, const char *name) {
    NoteSearch search = {.name = name};
    board_visit(mesh, 0, find_note, &search);
    for (size_t i = 0; i < search.keys.count; i++) {
        const char *key = search.keys.items[i];
        board_post(mesh, key, board_find(mesh, key).rank + 1, slice_of(""));
    }
    name_list_free(&search.keys);
}

uint64_t edition_version(const Edition *edition) {
    return json_get_count(edition->json, "version");
}

bool edition_is_removal(const Edition *edition) {
    return cJSON_IsTrue(json_get(edition->json, "removed"));
}

bool edition_is_renewal(const Edition *edition) {
    return edition->rank % (1 << RENEWAL_BITS) > 0;
}

Recipe *edition_given(const Edition *edition, const char *name, Error *error) {
    return recipe_from_json(json_get(edition->json, "given"), name, error);
}

Recipe *edition_recipe(const Edition *edition, const char *name, Error *error) {
    const cJSON *shaped = json_get(edition->json, "shaped");
    return shaped ? recipe_from_json(shaped, name, error) : edition_given(edition, name, error);
}

bool edition_has_given(const Edition *edition, const Recipe *recipe) {
    cJSON *document = recipe_to_lasting_json(recipe);
    bool is_same = cJSON_Compare(document, json_get(edition->json, "given"), true);
    cJSON_Delete(document);
    return is_same;
}

static void copy_member(const cJSON *from, const char *key, cJSON *into) {
    cJSON_DeleteItemFromObjectCaseSensitive(into, key);
    cJSON_AddItemToObject(into, key, cJSON_Duplicate(json_get(from, key), true));
}

static bool differs(const cJSON *before, const cJSON *after, const char *key) {
    return (json_get(before, key) || json_get(after, key)) &&
           !cJSON_Compare(json_get(before, key), json_get(after, key), true);
}

static void copy_changes(const cJSON *before, const cJSON *after, cJSON *into) {
    const cJSON *member = NULL;
    if (!cJSON_IsObject(into)) {
        return;
    }
    cJSON_ArrayForEach(member, before) {
        if (member->string && !json_get(after, member->string)) {
            cJSON_DeleteItemFromObjectCaseSensitive(into, member->string);
        }
    }
    cJSON_ArrayForEach(member, after) {
        if (differs(before, after, member->string)) {
            copy_member(after, member->string, into);
        }
    }
}

/* The column of that name, or one that was made from it, such as a horizon of a target. */
static bool stems_from(const cJSON *column, const cJSON *written, const cJSON *all_written) {
    const char *name = json_get_text(column, "name");
    for (const cJSON *other = all_written->child; other; other = other->next) {
        if (strcmp(json_get_text(other, "name"), name) == 0) {
            return other == written;
        }
    }
    return !json_get(column, "derive") &&
           strcmp(json_get_text(column, "column"), json_get_text(written, "name")) == 0;
}

/* The two lists have the same columns, since their models do not conflict. */
static void copy_ranges(const cJSON *before, const cJSON *after, const cJSON *into) {
    static const char *const KEYS[] = {"min", "max", "floor", "outside"};
    const cJSON *was = before ? before->child : NULL;
    for (const cJSON *is = after ? after->child : NULL; was && is; was = was->next, is = is->next) {
        for (size_t k = 0; k < COUNT_OF(KEYS); k++) {
            cJSON *column = differs(was, is, KEYS[k]) && into ? into->child : NULL;
            for (; column; column = column->next) {
                if (stems_from(column, is, after)) {
                    copy_member(is, KEYS[k], column);
                    copy_member(is, "outside", column);
                }
            }
        }
    }
}

/* What the owner has changed in `given` holds for what renewals have made of it, too. */
static void amend_shaped(const cJSON *before, const cJSON *after, cJSON *shaped) {
    const cJSON *was = json_get(before, "model");
    const cJSON *is = json_get(after, "model");
    cJSON *model = json_get(shaped, "model");
    copy_ranges(json_get(was, "inputs"), json_get(is, "inputs"), json_get(model, "inputs"));
    copy_ranges(json_get(was, "targets"), json_get(is, "targets"), json_get(model, "targets"));
    copy_changes(json_get(was, "series"), json_get(is, "series"), json_get(model, "series"));

    was = json_get(before, "learning");
    is = json_get(after, "learning");
    cJSON *learning = json_get(shaped, "learning");
    cJSON *shape = cJSON_DetachItemFromObjectCaseSensitive(learning, "shape");
    copy_changes(was, is, learning);
    if (shape) {
        copy_changes(json_get(was, "shape"), json_get(is, "shape"), shape);
        if (json_get(shape, "from")) {
            json_set(shape, "from", cJSON_Duplicate(json_get(after, "model"), true));
        }
        json_set(learning, "shape", shape);
    }
}

void edition_amend(Edition *edition, const Recipe *recipe) {
    cJSON *given = recipe_to_lasting_json(recipe);
    amend_shaped(json_get(edition->json, "given"), given, json_get(edition->json, "shaped"));
    json_set(edition->json, "given", given);
}

void edition_keep_settings(Edition *edition, const Edition *last, const char *name) {
    if (!edition_is_renewal(edition) ||
        edition->rank >> RENEWAL_BITS != last->rank >> RENEWAL_BITS) {
        return;
    }
    Buffer why = {0};
    Recipe *theirs = edition_given(edition, name, &(Error){0});
    Recipe *own = edition_given(last, name, &(Error){0});
    if (theirs && own && !recipe_conflict(theirs, own, &why)) {
        edition_amend(edition, own);
    }
    recipe_free(own);
    recipe_free(theirs);
    buffer_free(&why);
}

/* Takes `json`. */
static void post(Mesh *mesh, const char *name, uint64_t rank, cJSON *json) {
    char *key = mem_printf("%s%s", PREFIX, name);
    Buffer text = {0};
    Buffer packed = {0};
    json_print(json, false, &text);
    deflate_bytes(buffer_slice(&text), &packed);
    board_post(mesh, key, rank, buffer_slice(&packed));
    buffer_free(&packed);
    buffer_free(&text);
    cJSON_Delete(json);
    free(key);
}

/* Whether renewals would have come to the same model under `recipe`. */
static bool shapes_alike(const Edition *last, const Recipe *recipe) {
    Buffer why = {0};
    Recipe *given = edition_given(last, recipe->name, &(Error){0});
    bool is_alike = given && !recipe_conflict(given, recipe, &why) &&
                    !differs(given->document, recipe->document, "model") &&
                    !differs(json_get(given->document, "learning"),
                             json_get(recipe->document, "learning"), "shape");
    recipe_free(given);
    buffer_free(&why);
    return is_alike;
}

void edition_publish(Mesh *mesh, const char *name, const Edition *last, const Recipe *recipe,
                     uint64_t version) {
    cJSON *json = edition_json(u64_max(version, last ? edition_version(last) + 1 : 1));
    if (!recipe) {
        cJSON_AddTrueToObject(json, "removed");
    } else {
        json_set(json, "given", recipe_to_lasting_json(recipe));
    }
    if (recipe && last && shapes_alike(last, recipe)) {
        copy_member(last->json, "shaped", json);
        amend_shaped(json_get(last->json, "given"), json_get(json, "given"),
                     json_get(json, "shaped"));
    }
    post(mesh, name, ((edition_find(mesh, name).rank >> RENEWAL_BITS) + 1) << RENEWAL_BITS, json);
}

void edition_publish_renewal(Mesh *mesh, const char *name, const Edition *last,
                             const cJSON *shaped) {
    cJSON *json = edition_json(edition_version(last) + 1);
    copy_member(last->json, "given", json);
    json_set(json, "shaped", cJSON_Duplicate(shaped, true));
    post(mesh, name, last->rank + 1, json);
}
