/* How much an agent agrees to share. Any member can post an edition, and one with sums or small
 * batches would give it the others' rows. So where members have certificates, and need not trust
 * each other, only the owner's word at this agent makes it share more than it does. */
#include "daemon/agent/state.h"

#include <inttypes.h>

static Sharing sharing_of(const Recipe *recipe) {
    return (Sharing){method_traits(&recipe->learning)->shares_sums, recipe->learning.min_new_rows};
}

static bool covers(Sharing allowed, Sharing asked) {
    return (allowed.has_sums || !asked.has_sums) &&
           (asked.batch_rows == 0 ||
            (allowed.batch_rows && allowed.batch_rows <= asked.batch_rows));
}

/* One that cannot be read is never learned. */
static Sharing sharing_in(const Edition *edition, const char *name) {
    Recipe *recipe = edition_recipe(edition, name, &(Error){0});
    Sharing sharing = recipe ? sharing_of(recipe) : (Sharing){0};
    recipe_free(recipe);
    return sharing;
}

void consent_give(Agent *agent, const Recipe *recipe) {
    agent->consent = sharing_of(recipe);
    if (agent->has_withheld_consent) {
        agent->has_withheld_consent = false;
        agent->board_changes = 0;
        models_follow_board(agent);
    }
}

bool consent_covers(Agent *agent, const char *name, const Edition *edition) {
    const Fleet *fleet = agent->host.fleet;
    if (!fleet->security.tls_dir) {
        return true;
    }
    Sharing asked = sharing_in(edition, name);
    bool is_covered = covers(agent->consent, asked);
    for (size_t i = 0; !is_covered && i < fleet->recipe_count; i++) {
        is_covered = covers(sharing_of(fleet->recipes[i]), asked);
    }
    for (size_t i = 0; !is_covered && i < agent->slot_count; i++) {
        is_covered = covers(sharing_in(&agent->slots[i]->edition, agent->slots[i]->name), asked);
    }
    if (!is_covered) {
        agent->has_withheld_consent = true;
        core_notice(&agent->core, true,
                    "ignored version %" PRIu64 " of the model %s, which shares more of its rows; "
                    "to allow that, run `meshfit rebuild` while this agent answers, or give it the "
                    "new fleet file",
                    edition_version(edition), name);
    }
    return is_covered;
}
