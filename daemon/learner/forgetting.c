/* Rows that are to leave the fleet's model for good. */
#include "daemon/learner/state.h"

#include <string.h>

bool learner_is_forgotten(const Learner *learner) {
    Origin own = learner_origin(learner, 0);
    return origins_find(&learner->forgotten, &own) != NULL;
}

bool learner_forget_origin(Learner *learner, const Origin *origin) {
    Origin key = *origin;
    key.generation = key.rows = key.checksum = 0;
    if (origins_find(&learner->forgotten, &key)) {
        return true;
    }
    if (learner->forgotten.count == MAX_ORIGINS) {
        return false;
    }
    origins_put(&learner->forgotten, &key);
    learner_notice(learner, false, "forgot the rows of agent %s", key.id);
    core_draw_ticket(learner->core);
    return true;
}

bool learner_forget(Learner *learner, const char *id, Error *error) {
    if (!learner->method->forget_origin) {
        return error_set(error, ERROR_CONFLICT,
                         "forget needs the exact method, or admm: under %s, an agent's rows cannot "
                         "be told apart from the others'",
                         METHOD_NAMES[learner_settings(learner)->method]);
    }
    Origins known = origins_copy(learner->method->known_origins(learner));
    Origin own = learner_origin(learner, 0);
    origins_put(&known, &own);
    bool has_room = true;
    for (size_t i = 0; i < known.count; i++) {
        if (strcmp(known.items[i].id, id) == 0) {
            has_room = learner->method->forget_origin(learner, &known.items[i]) && has_room;
        }
    }
    origins_free(&known);
    if (!has_room) {
        return error_set(error, ERROR_TOO_LARGE, "a fleet can forget at most %d origins",
                         MAX_ORIGINS);
    }
    return origins_have_id(&learner->forgotten, id) ||
           error_set(error, ERROR_NOT_FOUND, "agent %s has never heard from an agent %s",
                     learner->id, id);
}
