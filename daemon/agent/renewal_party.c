/* Which leader's questions an agent answers. */
#include "daemon/agent/renewal_state.h"
#include "proto/rows/formats/gunzip.h"

void renewal_leave(Renewal *renewal) {
    sitting_end(renewal->sitting);
    renewal->sitting = NULL;
}

void renewal_answer(Agent *agent, uint64_t inquiry, WireReader *reader) {
    char name[MODEL_NAME_SIZE];
    wire_get_text(reader, name, sizeof name);
    Claim claim = {.rank = wire_get_u64(reader)};
    claim.hash = wire_get_u64(reader);
    bool is_asked = wire_list_has(wire_get_slice(reader), agent->host.id);
    const Slot *slot = reader->failed ? NULL : models_find(agent, name);
    Renewal *renewal = slot ? slot->renewal : NULL;
    Buffer question = {0};
    Error ignored;
    if (renewal && is_asked && !agent->is_stopping && agent_accepts_rows(agent, &ignored) &&
        claim_compare(claim, renewal->sat) >= 0 && claim_compare(claim, renewal->posted) >= 0 &&
        gunzip(reader->rest, SHAPING_MAX_BYTES, &question, &ignored)) {
        if (!renewal->sitting || claim_compare(claim, renewal->sat) > 0) {
            renewal_leave(renewal);
            renewal->sitting = sitting_new(agent, slot->current.learner);
            renewal->sat = claim;
            renewal->sat_ms = agent->core.now.monotonic_ms;
        }
        sitting_answer(renewal->sitting, inquiry, buffer_slice(&question),
                       learner_stake(slot->current.learner));
    } else {
        sitting_pass(agent, inquiry);
    }
    buffer_free(&question);
}

/* A leader may go before its claim has spread. A sitting for it would hold the log for good. */
void renewal_drop_void_claim(const Agent *agent, const Slot *slot) {
    Renewal *renewal = slot->renewal;
    if (agent->core.now.monotonic_ms - renewal->sat_ms > ROUND_LIMIT_MS &&
        (claim_compare(renewal->sat, renewal->posted) > 0 ||
         (renewal->sitting && !*leader_of(slot)))) {
        renewal_leave(renewal);
        renewal->sat = renewal->posted;
    }
}
