/* `learning.shape`: what a person asked of a model, kept for the agents that will shape it again.
 */
#pragma once

#include "proto/fleet/recipe.h"
#include "proto/shape/options.h"
#include "proto/shape/tune/tune.h"

typedef struct {
    /* As init would have them. For a model whose columns are listed, they say how to read those. */
    InitOptions options;
    /* Borrowed: the model as it was before it had inputs, if agents find the columns. Else NULL. */
    const cJSON *from;
    bool keeps_features; /* they were named, for listed columns */
    bool is_recorded;    /* the recipe has the key */
    bool renews;
    uint64_t rows; /* that this version was made from */
} Wishes;

/* Free `wishes` also after an error. */
bool wishes_read(const Recipe *recipe, Wishes *wishes, Error *error);
void wishes_free(Wishes *wishes);
bool wishes_check(const Recipe *recipe, Error *error);
/* A copy of the recipe whose `learning.shape` has these keys as well. */
Recipe *wishes_apply(const Recipe *recipe, const cJSON *keys, Error *error);

/* What tuning may choose. */
TuneGoal wishes_goal(const InitOptions *options, const ModelSpec *spec);
/* The key for a model that was tuned on so many rows; NULL if it is never to be renewed. */
cJSON *wishes_after_sample(const InitOptions *options, const NameList *later, uint64_t rows);
/* For a model that has no rows yet: the model, and the key. */
ModelSpec wishes_bare_model(const InitOptions *options);
cJSON *wishes_before_rows(const InitOptions *options);
/* The key for the version that follows, which has that model and was made from so many rows. */
cJSON *wishes_renewed(const Wishes *wishes, const ModelSpec *spec, uint64_t rows);
