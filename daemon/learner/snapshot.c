/* A learner's part of the snapshot: its recipe, its counts, then the state of its method. It stands
 * for the records learned, and whatever came after them is read again from the log. */
#include "daemon/learner/state.h"

/* A row costs about width^2 multiplications to learn, and a record as much as so many rows. */
static const double MAX_REPLAY_PRODUCTS = 2e9;
static const double ROWS_PER_RECORD = 8;

bool learner_has_outgrown_snapshot(const Learner *learner) {
    enum { MAX_REPLAY_BYTES = 64 << 20 };
    uint64_t limit = u64_max(MAX_REPLAY_BYTES, 4 * (uint64_t)learner->saved.size);
    return learner->backlog.learned_bytes - learner->saved.bytes >
           u64_min(limit, learner->log->save_bytes);
}

bool learner_replay_is_slow(const Learner *learner) {
    double width = (double)features_width(learner->map);
    double rows = (double)(learner->rows_learned - learner->saved.rows) +
                  ROWS_PER_RECORD * (double)(learner->last_learned - learner->saved.records);
    return rows * width * width > MAX_REPLAY_PRODUCTS;
}

bool learner_encode(Learner *learner, Buffer *out) {
    if (learner->method->can_encode && !learner->method->can_encode(learner)) {
        return false;
    }
    backlog_trim(learner);
    const Backlog *backlog = &learner->backlog;
    const Learning *settings = learner_settings(learner);
    size_t start = out->size;
    cJSON *recipe = recipe_to_lasting_json(learner->recipe);
    wire_put_json(out, recipe);
    cJSON_Delete(recipe);
    const uint64_t counts[] = {learner->version,
                               learner->incarnation,
                               learner->generation,
                               learner->take_over_sequence,
                               learner->first_record,
                               learner->last_learned,
                               learner->rows_learned,
                               backlog->learned_rows,
                               backlog->first_time_s,
                               backlog->unused_rows,
                               backlog->strange_rows,
                               backlog->strange_epoch,
                               backlog->learned_rows_at_end,
                               learner->round};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        wire_put_u64(out, counts[i]);
    }
    const bool flags[] = {backlog->has_learned_end, learner->takes_stored_rows, settings->personal,
                          settings->guard};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        wire_put_u8(out, flags[i]);
    }
    rulings_encode(&learner->rulings, out);
    read_memory_encode(&backlog->learned_memory, out);
    origins_encode(&learner->forgotten, out);
    running_error_encode(&learner->error, out);
    if (learner->own_sums) {
        tracks_encode(learner->own_sums->tracks, out);
    }
    learner->method->encode(learner, out);
    if (settings->personal) {
        kept_rows_encode(learner->own_sums->kept, out);
    }
    if (settings->guard) {
        guard_encode(learner->own_sums->guard, out);
    }
    learner->saved =
        (Saved){learner->rows_learned, learner->last_learned, backlog->learned_bytes,
                out->size - start,     learner->round,        learner->saved.durable_round};
    return true;
}

void learner_saved(Learner *learner) {
    learner->saved.durable_round = learner->saved.round;
}

/* learning.personal may have been turned on or off since. */
static void get_kept_rows(Learner *learner, WireReader *reader) {
    const Learning *settings = learner_settings(learner);
    KeptRows *kept = kept_rows_new(features_spec(learner->map), settings->half_life);
    kept_rows_decode(settings->personal ? learner->own_sums->kept : kept, reader);
    kept_rows_free(kept);
}

/* So may learning.guard. */
static void get_guard(Learner *learner, WireReader *reader) {
    Guard *unused = own_sums_new_guard(learner);
    guard_decode(learner_settings(learner)->guard ? learner->own_sums->guard : unused, reader);
    guard_free(unused);
}

void snapshot_read_learned(Learner *learner, WireReader *reader, bool has_kept_rows,
                           bool has_guard) {
    reader->failed |= learner->round > MAX_ROUND;
    if (!reader->failed) {
        learner->method->decode(learner, reader);
    }
    if (has_kept_rows && !reader->failed) {
        get_kept_rows(learner, reader);
    }
    if (has_guard && !reader->failed) {
        get_guard(learner, reader);
    }
}

Recipe *snapshot_choose_recipe(Recipe *stored, Recipe *wanted) {
    Buffer why = {0};
    bool fits = wanted && !recipe_conflict(stored, wanted, &why);
    buffer_free(&why);
    recipe_free(fits ? stored : wanted);
    return fits ? wanted : stored;
}

bool snapshot_finish(Learner *learner, const WireReader *reader, Error *error) {
    const Backlog *backlog = &learner->backlog;
    if (!wire_finished(reader) || backlog->learned_rows > learner->rows_learned ||
        backlog->learned_rows_at_end > backlog->learned_rows) {
        learner_retire(learner);
        return error_set(error, ERROR_MALFORMED, "the snapshot is damaged or cut short");
    }
    learner->is_replaying = true;
    learner->saved = (Saved){.rows = learner->rows_learned,
                             .records = learner->last_learned,
                             .round = learner->round,
                             .durable_round = learner->round};
    learner_start(learner);
    personal_fitter_fit_now(learner);
    return true;
}

Learner *learner_decode(const LearnerHome *home, const char *name, Recipe *wanted, Slice bytes,
                        Error *error) {
    WireReader *reader = &(WireReader){.rest = bytes};
    cJSON *document = wire_get_json(reader);
    Recipe *stored = recipe_from_json(document, name, error);
    cJSON_Delete(document);
    if (!stored) {
        recipe_free(wanted);
        error_format(error, ERROR_MALFORMED, "the snapshot is damaged: %s", error->message);
        return NULL;
    }
    Learner *learner = learner_create(home, snapshot_choose_recipe(stored, wanted), error);
    if (!learner) {
        return NULL;
    }
    Backlog *backlog = &learner->backlog;
    uint64_t *counts[] = {&learner->version,
                          &learner->incarnation,
                          &learner->generation,
                          &learner->take_over_sequence,
                          &learner->first_record,
                          &learner->last_learned,
                          &learner->rows_learned,
                          &backlog->learned_rows,
                          &backlog->first_time_s,
                          &backlog->unused_rows,
                          &backlog->strange_rows,
                          &backlog->strange_epoch,
                          &backlog->learned_rows_at_end,
                          &learner->round};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        *counts[i] = wire_get_u64(reader);
    }
    backlog->has_learned_end = wire_get_u8(reader) != 0;
    learner->takes_stored_rows = wire_get_u8(reader) != 0;
    bool has_kept_rows = wire_get_u8(reader) != 0;
    bool has_guard = wire_get_u8(reader) != 0;
    learner->rulings = rulings_decode(reader);
    read_memory_decode(&backlog->learned_memory, reader);
    learner->forgotten = origins_decode(reader);
    running_error_decode(&learner->error, reader);
    if (learner->own_sums) {
        tracks_decode(learner->own_sums->tracks, reader);
    }
    snapshot_read_learned(learner, reader, has_kept_rows, has_guard);
    return snapshot_finish(learner, reader, error) ? learner : NULL;
}

void learner_resume(Learner *learner, bool shares) {
    learner->method->advance(learner);
    learner->is_replaying = false;
    learner->channel.life = (uint32_t)(learner->incarnation + learner->generation);
    if (shares) {
        channel_open(&learner->channel);
    }
}
