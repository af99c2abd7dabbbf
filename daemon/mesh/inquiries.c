/* On the wire: any number of (kind, the inquiry's id, its time limit, names, bytes). A question has
 * the ids still to be asked. An answer has no bytes if another agent has asked first. */
#include "daemon/mesh/state.h"
#include "proto/rows/formats/gunzip.h"

#include <stdlib.h>
#include <string.h>

typedef enum { NOTE_QUESTION, NOTE_ANSWER } NoteKind;

enum {
    REPEAT_MS = 20000,
    MAX_ANSWER_BYTES = 64 << 20, /* from one neighbour, inflated */
};

static void inquiry_free(Inquiry *inquiry) {
    buffer_free(&inquiry->question);
    buffer_free(&inquiry->names);
    buffer_free(&inquiry->answers);
    free(inquiry->respondents);
    *inquiry = (Inquiry){0};
}

void inquiries_free(Mesh *mesh) {
    for (size_t i = 0; i < MAX_INQUIRIES; i++) {
        inquiry_free(&mesh->inquiries[i]);
    }
}

static Inquiry *find(Mesh *mesh, uint64_t id) {
    for (size_t i = 0; id != 0 && i < MAX_INQUIRIES; i++) {
        if (mesh->inquiries[i].id == id) {
            return &mesh->inquiries[i];
        }
    }
    return NULL;
}

/* The oldest that is over, or NULL. */
static Inquiry *make_room(Mesh *mesh) {
    Inquiry *oldest = NULL;
    for (Inquiry *inquiry = mesh->inquiries; inquiry < mesh->inquiries + MAX_INQUIRIES; inquiry++) {
        if ((inquiry->id == 0 || inquiry->is_complete) &&
            (!oldest || inquiry->opened_ms < oldest->opened_ms)) {
            oldest = inquiry;
        }
    }
    if (oldest) {
        inquiry_free(oldest);
    }
    return oldest;
}

static bool can_respond(const Neighbour *neighbour) {
    return neighbour && neighbour->report.state == PEER_UP;
}

static Respondent *find_respondent(const Inquiry *inquiry, const char *id) {
    for (size_t i = 0; i < inquiry->respondent_count; i++) {
        if (strcmp(inquiry->respondents[i].id, id) == 0) {
            return &inquiry->respondents[i];
        }
    }
    return NULL;
}

/* The agent asks those of `names` that it is linked to, and leaves the rest to them. */
static Inquiry *open_inquiry(Mesh *mesh, uint64_t id, uint32_t limit_ms, Slice names,
                             Slice question) {
    Inquiry *inquiry = make_room(mesh);
    if (!inquiry) {
        return NULL;
    }
    *inquiry = (Inquiry){.id = id,
                         .limit_ms = limit_ms,
                         .respondents = mem_alloc(mesh->neighbour_count, sizeof(Respondent)),
                         .awaits_own_answer = true,
                         .opened_ms = mesh_now_ms(mesh)};
    buffer_append(&inquiry->question, question.data, question.size);
    for (WireReader reader = {.rest = names}; reader.rest.size && !reader.failed;) {
        Respondent named = {0};
        wire_get_text(&reader, named.id, sizeof named.id);
        if (!can_respond(neighbours_find(mesh, named.id))) {
            wire_put_text(&inquiry->names, named.id);
        } else if (!find_respondent(inquiry, named.id)) {
            inquiry->respondents[inquiry->respondent_count++] = named;
        }
    }
    mesh->responder.ask(mesh->responder.context, id, question);
    return inquiry;
}

void inquiries_set_responder(Mesh *mesh, Responder responder) {
    mesh->responder = responder;
}

void inquiry_answer(Mesh *mesh, uint64_t id, Slice answer) {
    Inquiry *inquiry = find(mesh, id);
    if (inquiry && inquiry->awaits_own_answer) {
        inquiry->awaits_own_answer = false;
        buffer_append(&inquiry->answers, answer.data, answer.size);
    }
}

static void dismiss(Inquiry *inquiry, Respondent *respondent) {
    *respondent = inquiry->respondents[--inquiry->respondent_count];
}

static void complete(Inquiry *inquiry) {
    Buffer plain = buffer_take(&inquiry->answers);
    deflate_bytes(buffer_slice(&plain), &inquiry->answers);
    buffer_free(&plain);
    buffer_free(&inquiry->question);
    inquiry->is_complete = true;
}

void inquiries_advance(Mesh *mesh) {
    for (Inquiry *inquiry = mesh->inquiries; inquiry < mesh->inquiries + MAX_INQUIRIES; inquiry++) {
        if (inquiry->id == 0 || inquiry->is_complete) {
            continue;
        }
        bool is_overdue = mesh_now_ms(mesh) - inquiry->opened_ms > inquiry->limit_ms;
        inquiry->awaits_own_answer &= !is_overdue;
        for (size_t r = inquiry->respondent_count; r-- > 0;) {
            if (is_overdue || !can_respond(neighbours_find(mesh, inquiry->respondents[r].id))) {
                dismiss(inquiry, &inquiry->respondents[r]);
            }
        }
        if (inquiry->respondent_count == 0 && !inquiry->awaits_own_answer) {
            complete(inquiry);
        }
    }
}

static Respondent *question_due(const Inquiry *inquiry, const Neighbour *neighbour) {
    Respondent *respondent = find_respondent(inquiry, neighbour->member.id);
    return respondent && mesh_now_ms(neighbour->mesh) >= respondent->ask_at_ms ? respondent : NULL;
}

static bool is_answer_due(const Inquiry *inquiry, const Neighbour *neighbour) {
    return inquiry->is_complete && !inquiry->is_delivered &&
           strcmp(inquiry->asker, neighbour->member.id) == 0;
}

bool inquiries_have_news(const Neighbour *neighbour) {
    for (size_t i = 0; i < MAX_INQUIRIES; i++) {
        const Inquiry *inquiry = &neighbour->mesh->inquiries[i];
        if (question_due(inquiry, neighbour) || is_answer_due(inquiry, neighbour)) {
            return true;
        }
    }
    return false;
}

static void put_note(Buffer *out, NoteKind kind, const Inquiry *inquiry) {
    wire_put_u8(out, (uint8_t)kind);
    wire_put_u64(out, inquiry->id);
    wire_put_u32(out, inquiry->limit_ms);
    wire_put_slice(out, kind == NOTE_QUESTION ? buffer_slice(&inquiry->names) : slice_of(""));
    wire_put_slice(out,
                   buffer_slice(kind == NOTE_QUESTION ? &inquiry->question : &inquiry->answers));
}

void inquiries_write(Neighbour *neighbour, bool is_request, Buffer *out) {
    if (neighbour->declined_inquiry) {
        put_note(out, NOTE_ANSWER, &(Inquiry){.id = neighbour->declined_inquiry});
        neighbour->declined_inquiry = 0;
    }
    for (size_t i = 0; i < MAX_INQUIRIES; i++) {
        Inquiry *inquiry = &neighbour->mesh->inquiries[i];
        Respondent *respondent = is_request ? question_due(inquiry, neighbour) : NULL;
        if (respondent) {
            put_note(out, NOTE_QUESTION, inquiry);
            respondent->ask_at_ms = mesh_now_ms(neighbour->mesh) + REPEAT_MS;
        } else if (is_answer_due(inquiry, neighbour)) {
            put_note(out, NOTE_ANSWER, inquiry);
            inquiry->is_delivered = true;
        }
    }
}

static void take_question(Neighbour *neighbour, uint64_t id, uint32_t limit_ms, Slice names,
                          Slice question) {
    Inquiry *inquiry = find(neighbour->mesh, id);
    if (!inquiry && (inquiry = open_inquiry(neighbour->mesh, id, limit_ms, names, question))) {
        memcpy(inquiry->asker, neighbour->member.id, AGENT_ID_SIZE);
    }
    if (inquiry && strcmp(inquiry->asker, neighbour->member.id) == 0) {
        inquiry->is_delivered = false;
    } else {
        neighbour->declined_inquiry = id;
    }
}

static void take_answer(const Neighbour *neighbour, uint64_t id, Slice answers) {
    Inquiry *inquiry = find(neighbour->mesh, id);
    Respondent *respondent = inquiry ? find_respondent(inquiry, neighbour->member.id) : NULL;
    if (!respondent) {
        return;
    }
    Error error;
    size_t size = inquiry->answers.size;
    if (answers.size && !gunzip(answers, MAX_ANSWER_BYTES, &inquiry->answers, &error)) {
        buffer_truncate(&inquiry->answers, size);
        core_notice(neighbour->mesh->core, true, "left out the answers that came through %s: %s",
                    respondent->id, error.message);
    }
    dismiss(inquiry, respondent);
}

void inquiries_read(Neighbour *neighbour, Slice bytes) {
    for (WireReader reader = {.rest = bytes}; reader.rest.size && !reader.failed;) {
        unsigned kind = wire_get_u8(&reader);
        uint64_t id = wire_get_u64(&reader);
        uint32_t limit_ms = wire_get_u32(&reader);
        Slice names = wire_get_slice(&reader);
        Slice content = wire_get_slice(&reader);
        reader.failed |= id == 0;
        if (!reader.failed && kind == NOTE_QUESTION) {
            take_question(neighbour, id, limit_ms, names, content);
        } else if (!reader.failed && kind == NOTE_ANSWER) {
            take_answer(neighbour, id, content);
        }
    }
    inquiries_advance(neighbour->mesh);
}

uint64_t inquiry_start(Mesh *mesh, const char *const *ids, size_t count, Slice question,
                       uint32_t limit_ms) {
    Buffer names = {0};
    for (size_t i = 0; i < count; i++) {
        wire_put_text(&names, ids[i]);
    }
    uint64_t id = mesh->session + ++mesh->opened;
    bool is_open = open_inquiry(mesh, id, limit_ms, buffer_slice(&names), question) != NULL;
    buffer_free(&names);
    inquiries_advance(mesh);
    return is_open ? id : 0;
}

InquiryState inquiry_state(Mesh *mesh, uint64_t id, Slice *answers) {
    const Inquiry *inquiry = find(mesh, id);
    if (!inquiry) {
        return INQUIRY_LOST;
    }
    *answers = buffer_slice(&inquiry->answers);
    return inquiry->is_complete ? INQUIRY_COMPLETE : INQUIRY_OPEN;
}
