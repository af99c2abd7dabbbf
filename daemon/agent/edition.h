/* The fleet's word on one model. It starts as what a fleet file says, and each later one spreads on
 * the board, under "model/NAME", as compressed JSON:
 *
 *     {"version": 3, "given": RECIPE, "shaped": RECIPE}    or    {"version": 3, "removed": true}
 *
 * `given` is the owner's recipe. `shaped`, if any, is what renewals have made of it, and is learned
 * in its place. */
#pragma once

#include "daemon/mesh/board.h"
#include "proto/fleet/recipe.h"

typedef struct {
    cJSON *json;   /* owned */
    uint64_t rank; /* on the board; 0 for a fleet file's, which stays at home */
    uint64_t hash;
} Edition;

/* Takes `given`. */
Edition edition_seed(cJSON *given);
/* The name of the model that the posting is about, or NULL. */
const char *edition_name(const Posting *posting);
Posting edition_find(const Mesh *mesh, const char *name);
bool edition_open(const Posting *posting, Edition *edition, Error *error);
/* Whether an edition could carry that recipe, and what renewals make of it. */
bool edition_check_size(const Recipe *recipe, Error *error);
/* Empties what agents have posted about a model, under "KIND/NAME", but for its edition. */
void edition_clear_notes(Mesh *mesh, const char *name);

uint64_t edition_version(const Edition *edition);
bool edition_is_removal(const Edition *edition);
bool edition_is_renewal(const Edition *edition);
/* The recipe to learn. */
Recipe *edition_recipe(const Edition *edition, const char *name, Error *error);
/* The owner's. */
Recipe *edition_given(const Edition *edition, const char *name, Error *error);
/* Whether that is `recipe`. */
bool edition_has_given(const Edition *edition, const Recipe *recipe);
/* Takes settings that need no relearning, at this agent alone. `recipe` must not conflict. */
void edition_amend(Edition *edition, const Recipe *recipe);
/* A renewal carries its leader's settings, which are no word of the owner's. So unless the owner
 * has published another edition since `last`, the agent keeps those that it had. */
void edition_keep_settings(Edition *edition, const Edition *last, const char *name);

/* These post the edition that follows `last`, which is NULL for a new model. */

/* An owner's word beats every renewal made meanwhile. It keeps those of `last` if only settings
 * differ. Without a recipe, it removes the model. */
void edition_publish(Mesh *mesh, const char *name, const Edition *last, const Recipe *recipe,
                     uint64_t version);
void edition_publish_renewal(Mesh *mesh, const char *name, const Edition *last,
                             const cJSON *shaped);
