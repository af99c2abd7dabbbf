/* The learner in a snapshot of format 1. Its log holds rows beside their text, or in its place. */
#include "daemon/learner/state.h"
#include "proto/wire/frame.h"

Learner *learner_decode_format_1(const LearnerHome *home, const LearnerFormat1 *head,
                                 Recipe *wanted, WireReader *reader, Error *error) {
    Learner *learner = learner_create(home, snapshot_choose_recipe(head->recipe, wanted), error);
    if (!learner) {
        return NULL;
    }
    learner->is_of_format_1 = learner->takes_stored_rows = true;
    learner->version = learner->first_record = 1;
    learner->incarnation = head->incarnation;
    learner->generation = head->generation;
    learner->take_over_sequence = head->take_over_sequence;
    learner->last_learned = head->last_learned;
    learner->rows_learned = head->rows_learned;
    learner->round = head->round;

    /* The memories are those after a later record. The records up to there set them again. */
    Backlog *backlog = &learner->backlog;
    recent_map_decode(&backlog->learned_memory.streams, reader);
    learner->forgotten = origins_decode(reader);
    running_error_decode(&learner->error, reader);
    /* Consensus may be in the middle of a record, and starts its part with the rows before that. */
    backlog->learned_rows =
        learner->own_sums ? head->rows_learned : wire_get_u64(&(WireReader){.rest = reader->rest});
    backlog->has_learned_end = head->has_end && head->rows_at_end <= backlog->learned_rows;
    backlog->learned_rows_at_end = backlog->has_learned_end ? head->rows_at_end : 0;

    /* Lockstep's part now starts with the topology of its rounds. */
    Buffer rest = {0};
    if (learning_is_lockstep(learner_settings(learner))) {
        wire_put_topology(&rest, head->in_force);
        wire_put_u64(&rest, head->switch_round);
        wire_put_u8(&rest, head->is_established);
    }
    buffer_append(&rest, reader->rest.data, reader->rest.size);
    WireReader method = {buffer_slice(&rest), reader->failed};
    snapshot_read_learned(learner, &method, head->has_kept_rows, head->has_guard);
    bool is_whole = snapshot_finish(learner, &method, error);
    buffer_free(&rest);
    return is_whole ? learner : NULL;
}
