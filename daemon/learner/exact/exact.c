#include "daemon/learner/exact/exact.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void create(Learner *learner) {
    Exact *exact = mem_alloc(1, sizeof *exact);
    learner->learning = exact;
    exact_init_publisher(learner);
    exact_init_solver(learner);
}

static void destroy(Learner *learner) {
    Exact *exact = learner->learning;
    blob_release(exact->captured);
    salvage_free(&exact->salvage);
    summary_free(exact->revisions.others);
    summary_set_free(&exact->summaries);
    buffer_free(&exact->digest);
    solution_free(exact->solution);
    free(exact);
}

static bool wants_record(const Learner *learner) {
    return own_sums_want_record(learner) && salvage_allows_record(learner);
}

static void advance(Learner *learner) {
    salvage_advance(learner);
    exact_learn(learner);
    exact_solve(learner);
}

void exact_note_change(Learner *learner) {
    Exact *exact = learner->learning;
    buffer_truncate(&exact->digest, 0);
    exact->needs_solve = true;
    exact->changed_ms = learner->core->now.monotonic_ms;
    core_note_change(learner->core);
}

static bool note_overflow(Learner *learner, const char *what, const Origin *origin) {
    Exact *exact = learner->learning;
    if (!*exact->overflow) {
        snprintf(exact->overflow, sizeof exact->overflow,
                 "it has no room %s %s: the limit is %d origins", what, origin->id, MAX_ORIGINS);
        learner_notice(learner, true, "%s", exact->overflow);
    }
    return false;
}

bool exact_can_take(Learner *learner, const Origin *origin) {
    const SummarySet *summaries = &((const Exact *)learner->learning)->summaries;
    return summary_set_lack(summaries, origin) &&
           (summaries->origins.count < MAX_ORIGINS || origins_find(&summaries->origins, origin) ||
            note_overflow(learner, "for the summary of", origin));
}

bool exact_forget_origin(Learner *learner, const Origin *origin) {
    Exact *exact = learner->learning;
    if (origins_find(&learner->forgotten, origin)) {
        return true;
    }
    if (!learner_forget_origin(learner, origin)) {
        return note_overflow(learner, "to forget", origin);
    }
    exact->overflow[0] = '\0';
    summary_set_remove(&exact->summaries, origin);
    exact_note_change(learner);
    return true;
}

static const Origins *known_origins(const Learner *learner) {
    return &((const Exact *)learner->learning)->summaries.origins;
}

static void inherit(Learner *successor, const Learner *old) {
    Exact *exact = successor->learning;
    if (old) {
        summary_set_free(&exact->summaries);
        exact->summaries = summary_set_copy(&((const Exact *)old->learning)->summaries);
    }
    exact_note_change(successor);
}

static bool covers_members(const Learner *learner) {
    const Solution *solution = ((const Exact *)learner->learning)->solution;
    Origin own = learner_origin(learner, 0);
    const Origin *covered = origins_find(&solution->covered, &own);
    if (!origins_find(&solution->forgotten, &own) &&
        (!covered || covered->generation != learner->generation)) {
        return false;
    }
    for (size_t i = 0; i < mesh_topology(learner->mesh)->count; i++) {
        const char *id = mesh_topology(learner->mesh)->members[i].id;
        if (mesh_reaches(learner->mesh, i) && !origins_have_id(&solution->covered, id) &&
            !origins_have_id(&solution->forgotten, id)) {
            return false;
        }
    }
    return true;
}

static Absence absence(const Learner *learner) {
    const Origins *covered = &((const Exact *)learner->learning)->solution->covered;
    const Topology *topology = mesh_topology(learner->mesh);
    Absence absence = {0};
    double all_rows = 0;
    for (size_t i = 0; i < covered->count; i++) {
        const Origin *origin = &covered->items[i];
        size_t member = member_find(topology->members, topology->count, origin->id);
        bool is_retired = member == topology->count;
        all_rows += (double)origin->rows;
        absence.share +=
            is_retired || !mesh_reaches(learner->mesh, member) ? (double)origin->rows : 0;
        absence.has_retired |= is_retired && origin->rows > 0;
    }
    absence.share /= fmax(all_rows, 1);
    return absence;
}

static void encode(const Learner *learner, Buffer *out) {
    const Exact *exact = learner->learning;
    own_sums_encode(learner, out);
    wire_put_u64(out, exact->shareable_rows);
    /* A capture of all rows so far can be made again from the accumulator. */
    bool is_needed = exact->shareable_rows < learner->rows_learned;
    wire_put_u64(out, is_needed ? exact->captured_rows : 0);
    wire_put_slice(out, blob_slice(is_needed ? exact->captured : NULL));
    origins_encode(&exact->summaries.origins, out);
    for (size_t i = 0; i < exact->summaries.origins.count; i++) {
        wire_put_slice(out, blob_slice(exact->summaries.items[i].summary));
    }
}

static Blob *get_summary(const Learner *learner, const Origin *origin, WireReader *reader) {
    Error ignored;
    double time_s;
    Slice bytes = wire_get_slice(reader);
    reader->failed |= !exact_check_summary(learner, origin, bytes, &time_s, &ignored);
    return reader->failed ? NULL : blob_new(bytes);
}

static void decode(Learner *learner, WireReader *reader) {
    Exact *exact = learner->learning;
    own_sums_decode(learner, reader);
    exact->shareable_rows = wire_get_u64(reader);
    exact->captured_rows = wire_get_u64(reader);
    reader->failed |= exact->shareable_rows > learner->rows_learned ||
                      exact->captured_rows > exact->shareable_rows;
    Origin own = learner_origin(learner, exact->captured_rows);
    exact->captured = get_summary(learner, &own, reader);
    if (exact->captured_rows == exact->shareable_rows) {
        exact->captured_sequence = learner->last_learned;
    }
    Origins origins = origins_decode(reader);
    for (size_t i = 0; i < origins.count && !reader->failed; i++) {
        Blob *summary = get_summary(learner, &origins.items[i], reader);
        summary_set_put(&exact->summaries, &origins.items[i], summary, 0);
    }
    origins_free(&origins);
    if (!reader->failed) {
        exact_solve_now(learner);
    }
}

static const Estimate *estimate(const Learner *learner) {
    return ((const Exact *)learner->learning)->solution->estimate;
}

static void report(const Learner *learner, AgentReport *report) {
    const Exact *exact = learner->learning;
    report->rows_held_back = learner->rows_learned - exact->shareable_rows;
    report->rows_shared = exact->echo.generation == learner->generation ? exact->echo.rows : 0;
    report->rows_deferred = exact_deferred_rows(learner);
    report->origins = origins_copy(&exact->solution->covered).items;
    report->origin_count = exact->solution->covered.count;
    report->forgotten = origins_copy(&exact->solution->forgotten).items;
    report->forgotten_count = exact->solution->forgotten.count;
    report->is_solving = exact->is_solving || exact->needs_solve || exact->revisions.needs_check ||
                         exact->revisions.is_checking;
    const char *problem = *exact->problem ? exact->problem : exact->overflow;
    if (*problem) {
        memcpy(report->problem, problem, REASON_SIZE);
    }
}

const MethodOps EXACT_METHOD = {
    .link_size = sizeof(ExactLink),
    .replaces_estimate = true,
    .message_bytes = summary_encoded_bytes,
    .create = create,
    .destroy = destroy,
    .wants_record = wants_record,
    .take_record = own_sums_take_record,
    .advance = advance,
    .clear_link = exact_clear_link,
    .has_news = exact_has_news,
    .write_body = exact_write_body,
    .read_body = exact_read_body,
    .encode = encode,
    .decode = decode,
    .estimate = estimate,
    .report = report,
    .covers_members = covers_members,
    .absence = absence,
    .can_encode = own_sums_can_encode,
    .known_origins = known_origins,
    .forget_origin = exact_forget_origin,
    .inherit = inherit,
    .on_no_reply = exact_on_no_reply,
};
