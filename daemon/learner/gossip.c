/* A learner's channel, whose bodies are those of its method. */
#include "daemon/learner/state.h"

static void compare_terms(void *owner, Slice bytes, Error *error) {
    const Learner *learner = owner;
    WireReader reader = {.rest = bytes};
    Terms theirs = terms_decode(&reader);
    Terms ours = terms_of(learner->recipe->fingerprint, learner_settings(learner));
    if (!wire_finished(&reader) || terms_match(&theirs, &ours, error)) {
        error_format(error, ERROR_MALFORMED, "its frame is damaged or cut short");
    }
}

static bool has_news(void *owner, Peer *peer) {
    Learner *learner = owner;
    return learner->method->has_news(learner, peer);
}

static void write_body(void *owner, Peer *peer, BodyKind kind, Buffer *out) {
    Learner *learner = owner;
    learner->method->write_body(learner, peer, kind, out);
}

static BodyOutcome read_body(void *owner, Peer *peer, BodyKind kind, Slice bytes, Error *error) {
    Learner *learner = owner;
    BodyOutcome outcome = learner->method->read_body(learner, peer, kind, bytes, error);
    /* What a request has made possible can then travel in its reply. */
    if (kind == BODY_REQUEST && outcome != BODY_REFUSED) {
        learner->method->advance(learner);
    }
    return outcome;
}

static void on_no_reply(void *owner, Peer *peer) {
    const Learner *learner = owner;
    if (learner->method->on_no_reply) {
        learner->method->on_no_reply(peer->link);
    }
}

static void clear_link(void *owner, Peer *peer) {
    const Learner *learner = owner;
    learner->method->clear_link(peer->link);
}

static void on_restart(void *owner, Peer *peer, bool is_afresh) {
    Learner *learner = owner;
    if (learner->method->on_restart) {
        learner->method->on_restart(learner, peer, is_afresh);
    }
}

static void on_topology(void *owner, bool is_forward) {
    Learner *learner = owner;
    if (learner->method->on_topology && !learner->is_retired) {
        learner->method->on_topology(learner, is_forward);
    }
}

const ChannelOps LEARNER_CHANNEL = {compare_terms, has_news,   write_body, read_body,
                                    on_no_reply,   clear_link, on_restart, on_topology};
