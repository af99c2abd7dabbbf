#include "proto/model/model.h"

#include "proto/base/memory.h"
#include "proto/model/recent/tracks.h"

#include <stdlib.h>

Model *model_new_tracked(const FeatureMap *features, const Estimate *estimate,
                         const Personal *personal, Tracks *tracks) {
    Model *model = mem_alloc(1, sizeof *model);
    model->references = 1;
    model->spec = features_spec(features);
    model->fingerprint = features_fingerprint(features);
    model->features = features_retain(features);
    model->estimate = estimate_retain(estimate);
    model->personal = personal_retain(personal);
    model->tracks = tracks_retain(tracks);
    return model;
}

Model *model_new_personal(const FeatureMap *features, const Estimate *estimate,
                          const Personal *personal) {
    return model_new_tracked(features, estimate, personal, NULL);
}

Model *model_new(const FeatureMap *features, const Estimate *estimate) {
    return model_new_personal(features, estimate, NULL);
}

Model *model_retain(const Model *model) {
    Model *shared = (Model *)model;
    shared->references++;
    return shared;
}

void model_release(const Model *model) {
    Model *shared = (Model *)model;
    if (shared && --shared->references == 0) {
        estimate_release(shared->estimate);
        personal_release(shared->personal);
        tracks_release(shared->tracks);
        features_release(shared->features);
        free(shared);
    }
}

Model *model_without_personal(Model *model) {
    Model *shared = model_new(model->features, model->estimate);
    model_release(model);
    return shared;
}
