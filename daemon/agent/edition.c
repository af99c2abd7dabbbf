#include "daemon/agent/edition.h"

#include "proto/base/memory.h"
#include "proto/rows/formats/gunzip.h"

#include <stdlib.h>
#include <string.h>

/* A rank counts the owner's changes, and in its low bits the renewals since the last of them. */
enum { RENEWAL_BITS = 20, MAX_JSON_BYTES = 64 << 20 };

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

static void copy_changes(const cJSON *before, const cJSON *after, cJSON *into) {
    const cJSON *member = NULL;
    cJSON_ArrayForEach(member, before) {
        if (!json_get(after, member->string)) {
            cJSON_DeleteItemFromObjectCaseSensitive(into, member->string);
        }
    }
    cJSON_ArrayForEach(member, after) {
        if (!cJSON_Compare(member, json_get(before, member->string), true)) {
            json_set(into, member->string, cJSON_Duplicate(member, true));
        }
    }
}

void edition_amend(Edition *edition, const Recipe *recipe) {
    cJSON *given = recipe_to_lasting_json(recipe);
    cJSON *shaped = json_get(json_get(edition->json, "shaped"), "learning");
    if (cJSON_IsObject(shaped)) {
        copy_changes(json_get(json_get(edition->json, "given"), "learning"),
                     json_get(given, "learning"), shaped);
    }
    json_set(edition->json, "given", given);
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

static void copy_member(const cJSON *from, const char *key, cJSON *into) {
    cJSON_AddItemToObject(into, key, cJSON_Duplicate(json_get(from, key), true));
}

void edition_publish(Mesh *mesh, const char *name, const Edition *last, const Recipe *recipe,
                     uint64_t version) {
    cJSON *json = edition_json(u64_max(version, last ? edition_version(last) + 1 : 1));
    if (!recipe) {
        cJSON_AddTrueToObject(json, "removed");
    } else {
        json_set(json, "given", recipe_to_lasting_json(recipe));
    }
    if (recipe && last && edition_has_given(last, recipe)) {
        copy_member(last->json, "shaped", json);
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
