/* How a learner takes over from the one before it. */
#include "daemon/learner/state.h"

#include <string.h>

/* Renewals go by how the rows have grown, so those that the log has dropped still count. */
static void count_dropped_rows(Learner *learner, const Learner *old) {
    uint64_t seen = old->rows + old->backlog.unused_rows;
    if (learner->first_record > 1 && !recipe_is_bare(old->recipe) && seen > learner->rows) {
        learner->backlog.unused_rows = u64_max(learner->backlog.unused_rows, seen - learner->rows);
    }
}

void learner_take_over(Learner *learner, const Learner *old) {
    bool is_same_model = old && strcmp(old->recipe->name, learner->recipe->name) == 0;
    learner->is_dormant = false;
    learner->take_over_sequence = learner->last_committed;
    if (is_same_model && learner->incarnation == old->incarnation) {
        learner->generation = old->generation + 1;
        count_dropped_rows(learner, old);
        if (learner->own_sums && old->own_sums) {
            tracks_inherit(learner->own_sums->tracks, old->own_sums->tracks);
        }
    }
    for (size_t i = 0; old && i < old->forgotten.count; i++) {
        origins_put(&learner->forgotten, &old->forgotten.items[i]);
    }
    if (learner->method->inherit) {
        bool fits = is_same_model && slice_equal(buffer_slice(&old->channel.terms),
                                                 buffer_slice(&learner->channel.terms));
        learner->method->inherit(learner, fits ? old : NULL);
    }
    learner->identity_ticket = core_draw_ticket(learner->core);
    learner->channel.life = (uint32_t)(learner->incarnation + learner->generation);
    channel_open(&learner->channel);
}

Absence learner_absence(const Learner *learner) {
    return learner->method->absence ? learner->method->absence(learner) : (Absence){0};
}

uint64_t learner_stake(const Learner *learner) {
    return learner && learner->method->stake ? learner->method->stake(learner) : 0;
}

bool learner_covers_members(const Learner *learner) {
    AgentReport report = {0};
    personal_fitter_report(learner, &report);
    return !learner->is_dormant && learner->method->covers_members(learner) &&
           (!report.personal.is_behind || learner->personal.fitted.covers_members);
}
