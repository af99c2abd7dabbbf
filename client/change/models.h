/* The named models that a fleet file adds to a running fleet, or takes from it. */
#pragma once

#include "client/common/http.h"

typedef struct {
    NameList added;
    NameList removed;
} ModelChanges;

/* Asks the first agent that answers; with none, nothing changes unless the file names models.
 * Appends a sentence for each change to `lines`. */
bool model_changes_find(const Fleet *fleet, ModelChanges *changes, cJSON *lines, Error *error);
/* Says which of the models that go could not be learned again from the kept rows. */
void model_changes_note_losses(const Fleet *fleet, const ModelChanges *changes);
/* Returns once the agents that answer have learned their kept rows. The others hear by gossip. */
bool model_changes_publish(Fleet *fleet, const ModelChanges *changes, Error *error);
void model_changes_free(ModelChanges *changes);
