/* A learner's life. */
#include "daemon/learner/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_AWAITED_MS = 1500,
    MAX_FLUSH_GAP_MS = 30000,
    /* Leaves room in a frame for a digest and two topologies. */
    MAX_MESSAGE_BYTES = GOSSIP_MAX_FRAME_BYTES - (8 << 20),
};

bool learner_check_size(const Recipe *recipe, const FeatureMap *map, Error *error) {
    size_t bytes = method_for(&recipe->learning)->message_bytes(map, &recipe->learning);
    if (bytes <= MAX_MESSAGE_BYTES) {
        return true;
    }
    return error_set(error, ERROR_TOO_LARGE,
                     "the model is too large to gossip: one message takes %zu bytes, and the "
                     "limit is %d; lower model.features.count%s",
                     bytes, MAX_MESSAGE_BYTES,
                     method_traits(&recipe->learning)->shares_sums ? ", or use admm" : "");
}

Learner *learner_create(const LearnerHome *home, Recipe *recipe, Error *error) {
    FeatureMap *map = parse_map_new(&recipe->model, error);
    if (!map || !learner_check_size(recipe, map, error)) {
        features_release(map);
        recipe_free(recipe);
        return NULL;
    }
    Learner *learner = mem_alloc(1, sizeof *learner);
    *learner = (Learner){
        .core = home->core,
        .mesh = home->mesh,
        .log = home->log,
        .id = home->id,
        .references = 1,
        .recipe = recipe,
        .map = map,
        .method = method_for(&recipe->learning),
        .backlog.learned_memory = read_memory_new(&recipe->model),
    };
    STAILQ_INIT(&learner->backlog.waiting);
    learner->channel = (Channel){.name = recipe->name,
                                 .link_size = learner->method->link_size,
                                 .ops = &LEARNER_CHANNEL,
                                 .owner = learner};
    Terms terms = terms_of(recipe->fingerprint, &recipe->learning);
    terms_encode(&terms, &learner->channel.terms);
    channel_add(home->mesh, &learner->channel);
    learner->own_sums =
        method_traits(&recipe->learning)->fits_pooled ? own_sums_new(learner) : NULL;
    learner->method->create(learner);
    return learner;
}

void learner_start(Learner *learner) {
    backlog_start(learner);
    if (learner_settings(learner)->guard) {
        quarantine_set_view(learner, guard_view(learner->own_sums->guard));
    }
}

Learner *learner_new(const LearnerHome *home, const LearnerPlan *plan, Error *error) {
    Learner *learner = learner_create(home, plan->recipe, error);
    if (learner) {
        learner->version = plan->version;
        learner->incarnation = plan->incarnation;
        learner->is_dormant = true;
        learner->rulings = rulings_copy(plan->rulings);
        learner->first_record = plan->first_record;
        learner->last_learned = learner->saved.records = plan->first_record - 1;
        learner_start(learner);
    }
    return learner;
}

Learner *learner_retain(Learner *learner) {
    learner->references++;
    return learner;
}

void learner_release(Learner *learner) {
    if (--learner->references > 0) {
        return;
    }
    channel_remove(&learner->channel);
    learner->method->destroy(learner);
    personal_fitter_free(&learner->personal);
    guard_view_release(learner->quarantine.view);
    faults_free(&learner->quarantine.faults);
    own_sums_free(learner->own_sums);
    backlog_free(&learner->backlog);
    rulings_free(&learner->rulings);
    origins_free(&learner->forgotten);
    features_release(learner->map);
    recipe_free(learner->recipe);
    free(learner);
}

void learner_retire(Learner *learner) {
    if (learner) {
        learner->is_retired = true;
        channel_close(&learner->channel);
        learner_release(learner);
    }
}

void learner_stop(Learner *learner) {
    learner->is_stopping = true;
}

void learner_follow(Learner *learner, const Learner *old, bool takes_over) {
    LogReader *head = &learner->backlog.head;
    features_release(head->old_map);
    head->old_map = old && !takes_over ? features_retain(old->map) : NULL;
    if (old && old->method == learner->method && learner->method->follow) {
        learner->method->follow(learner, old, takes_over);
    }
}

void learner_note_successor(Learner *learner, bool has_successor) {
    learner->has_successor = has_successor;
    learner->channel.has_versions = has_successor || learner->version > 1;
}

void learner_advance(Learner *learner) {
    quarantine_advance(learner);
    personal_fitter_advance(learner);
    learner->method->advance(learner);
    backlog_advance(learner);
    learner->channel.life = (uint32_t)(learner->incarnation + learner->generation);
    channel_ration(&learner->channel, learner_is_awaited(learner), learner_estimate(learner)->rows);
}

void learner_start_job(Learner *learner, Job *job) {
    job->learner = learner_retain(learner);
    core_emit(learner->core, &(Effect){.kind = EFFECT_JOB, .job = job});
}

void job_finish(Job *job) {
    Learner *learner = job->learner;
    if (!learner || !learner->is_retired) {
        job->finish(learner, job);
    }
    if (job->release) {
        job->release(job);
    }
    if (learner) {
        learner_release(learner);
    }
}

/* What a dormant learner finds is in the past. */
void learner_notice(Learner *learner, bool is_warning, const char *format, ...) {
    char text[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *name = learner->recipe->name;
    if (strcmp(name, DEFAULT_MODEL_NAME) == 0 && !learner->is_dormant) {
        core_notice(learner->core, is_warning, "%s", text);
    } else if (!learner->is_dormant) {
        core_notice(learner->core, is_warning, "model %s: %s", name, text);
    }
}

Origin learner_origin(const Learner *learner, uint64_t rows) {
    Origin origin = {
        .incarnation = learner->incarnation, .generation = learner->generation, .rows = rows};
    snprintf(origin.id, sizeof origin.id, "%s", learner->id);
    return origin;
}

/* A wait repeats its flush, and the slower the link, the more seldom. */
void learner_flush(Learner *learner, uint64_t id) {
    uint64_t now_ms = learner->core->now.monotonic_ms;
    uint64_t gap_ms = now_ms - learner->flush_heard_ms;
    if (id != learner->flush.id) {
        learner->flush = (Flush){id, learner->rows};
        gap_ms = 0;
        mesh_retry_failed(learner->mesh);
    }
    learner->flush_heard_ms = now_ms;
    learner->awaited_until_ms = now_ms + MIN_AWAITED_MS + 2 * u64_min(gap_ms, MAX_FLUSH_GAP_MS);
}

bool learner_is_awaited(const Learner *learner) {
    return learner->core->now.monotonic_ms < learner->awaited_until_ms;
}

bool learner_is_held_up(const Learner *learner) {
    return learner->method->is_held_up && learner->method->is_held_up(learner);
}

bool learner_lacks_rows(const Learner *learner) {
    return learner->method->lacks_rows && learner->method->lacks_rows(learner);
}

bool learner_wants_successor(const Learner *learner) {
    return learner->wants_successor;
}
