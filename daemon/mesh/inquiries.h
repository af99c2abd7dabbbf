/* One question to many agents, and their answers in one heap. It is Chang's echo algorithm: each
 * agent passes the question on to the neighbours that it names, waits for them, and hands back
 * their answers and its own, compressed together. An agent that is out of reach is left out. */
#pragma once

#include "daemon/mesh/mesh.h"

/* Is given each question that reaches this agent, its own included. It calls inquiry_answer() once,
 * then or later. */
typedef struct {
    void (*ask)(void *context, uint64_t inquiry, Slice question);
    void *context;
} Responder;

void inquiries_set_responder(Mesh *mesh, Responder responder);
/* Answers are joined end to end, so each must show where it ends. It may be empty. */
void inquiry_answer(Mesh *mesh, uint64_t id, Slice answer);

/* Asks this agent, and those of the named ones that it reaches through one another. Nobody waits
 * longer than `limit_ms`. Returns the inquiry's id, or 0 if too many are open. */
uint64_t inquiry_start(Mesh *mesh, const char *const *ids, size_t count, Slice question,
                       uint32_t limit_ms);

typedef enum { INQUIRY_OPEN, INQUIRY_COMPLETE, INQUIRY_LOST } InquiryState;
/* Complete `answers` are compressed by zlib, and valid until the next event. */
InquiryState inquiry_state(Mesh *mesh, uint64_t id, Slice *answers);
