/* What every agent follows of a model's renewals: see renewal_state.h. */
#include "daemon/agent/renewal_state.h"
#include "proto/shape/wishes.h"

#include <stdlib.h>

enum { FIRST_PAUSE_MS = 500, MAX_PAUSE_DOUBLINGS = 10 };

Renewal *renewal_new(void) {
    return mem_alloc(1, sizeof(Renewal));
}

void renewal_free(Renewal *renewal) {
    renewal_stop_leading(renewal);
    renewal_leave(renewal);
    recipe_free(renewal->recipe);
    cJSON_Delete(renewal->state);
    free(renewal);
}

bool renewal_is_on(const Renewal *renewal) {
    return renewal->renews;
}

static uint64_t epoch_of(const Slot *slot) {
    return edition_mark(slot) + json_get_count(slot->renewal->state, "ended");
}

char *renewal_key(const Slot *slot) {
    return mem_printf("renewal/%s", slot->name);
}

static void follow_edition(Slot *slot) {
    Renewal *renewal = slot->renewal;
    Error ignored;
    Wishes wishes = {0};
    recipe_free(renewal->recipe);
    renewal->demand = slot->demand + 1;
    renewal->recipe = edition_recipe(&slot->edition, slot->name, &ignored);
    renewal->renews = renewal->recipe && wishes_read(renewal->recipe, &wishes, &ignored) &&
                      (wishes.renews || recipe_is_bare(renewal->recipe));
    wishes_free(&wishes);
}

static void follow_state(const Agent *agent, const Slot *slot) {
    Renewal *renewal = slot->renewal;
    char *key = renewal_key(slot);
    Posting posting = board_find(agent->mesh, key);
    free(key);
    Claim posted = {posting.rank, posting.hash};
    if (claim_compare(posted, renewal->posted) == 0) {
        return;
    }
    Error ignored;
    cJSON_Delete(renewal->state);
    renewal->state = json_parse(posting.value, &ignored);
    renewal->posted = posted;
    uint64_t setbacks = u64_min(json_get_count(renewal->state, "setbacks"), MAX_PAUSE_DOUBLINGS);
    renewal->pause_until_ms =
        setbacks ? agent->core.now.monotonic_ms + ((uint64_t)FIRST_PAUSE_MS << setbacks) : 0;
}

void renewal_follow_board(const Agent *agent, Slot *slot) {
    Renewal *renewal = slot->renewal;
    if (renewal->demand != slot->demand + 1) {
        follow_edition(slot);
    } else if (renewal->board_changes == board_changes(agent->mesh)) {
        return;
    }
    renewal->board_changes = board_changes(agent->mesh);
    renewal->has_newest = edition_find(agent->mesh, slot->name).hash == slot->edition.hash;
    follow_state(agent, slot);
    renewal->signs = (ShapingSigns){
        .rows_at_last =
            is_about_edition(slot) ? json_get_count(renewal->state, "rows_at_last") : 0};
    const Topology *topology = mesh_topology(agent->mesh);
    for (size_t i = 0; renewal->renews && i < topology->count; i++) {
        signs_add(agent->mesh, topology->members[i].id, renewal->recipe, epoch_of(slot),
                  &renewal->signs);
    }
    renewal->due = renewal->renews ? shaping_is_due(renewal->recipe, &renewal->signs) : NULL;
    if (renewal->shaping &&
        (claim_compare(renewal->posted, renewal->led) != 0 || !is_about_edition(slot))) {
        renewal_stop_leading(renewal);
    }
    int age = claim_compare(renewal->posted, renewal->sat);
    if (age > 0 || (age == 0 && !*leader_of(slot))) {
        renewal_leave(renewal);
    }
}

void renewal_advance(Agent *agent, Slot *slot) {
    Renewal *renewal = slot->renewal;
    if (agent->is_stopping) {
        renewal_stop_leading(renewal);
        renewal_leave(renewal);
        return;
    }
    renewal_follow_board(agent, slot);
    renewal_drop_void_claim(agent, slot);
    if (renewal->renews && is_settled(slot)) {
        signs_post(agent->mesh, agent->host.id, slot->current.learner, epoch_of(slot));
        renewal_follow_board(agent, slot);
    }
    renewal_advance_leader(agent, slot);
}
