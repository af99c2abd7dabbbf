/* What surrounds each call into the library, so that the code beneath runs as it does in the
 * client: in the C locale, with BLAS on one thread. What the client would print is gathered. */
#pragma once

#include "client/lib/meshfit.h"
#include "proto/base/json.h"
#include "proto/model/model.h"

#include <locale.h>

struct MeshfitModel {
    Model *model;
};

typedef struct {
    Error error;
    Buffer notes;
    locale_t host_locale;
} Call;

void call_begin(Call *call);
/* The call has failed if `result` is NULL. Returns `result`. */
void *call_end(Call *call, void *result, MeshfitReport *report);

/* False, with an error, for NULL. */
bool call_requires(Call *call, const void *argument, const char *name);
/* Takes `json`, and returns its text for free(). NULL gives NULL. */
char *call_json_text(cJSON *json);
/* NULL `text` is an error. */
cJSON *call_parse_json(Call *call, const char *text, const char *name, size_t max_bytes);
/* Takes the reference. NULL gives NULL. */
MeshfitModel *call_model(Model *model);
