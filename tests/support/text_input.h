/* A text in memory as an input of one piece, as an agent's log would give it. */
#pragma once

#include "proto/base/memory.h"
#include "proto/shape/input.h"

#include <stdlib.h>

static inline void *text_input_open(const Input *input, const Dialect *dialect,
                                    const ModelSpec *spec, const NameList *expected, Error *error) {
    (void)dialect, (void)spec, (void)expected, (void)error;
    return mem_copy(&(Slice){((Buffer *)input->state)->data, ((Buffer *)input->state)->size}, 1,
                    sizeof(Slice));
}

static inline bool text_input_next(void *stream, Piece *piece, double *arrival_s, Error *error) {
    (void)error;
    Slice *rest = stream;
    *piece = (Piece){.text = *rest};
    *arrival_s = 0;
    rest->size = 0;
    return piece->text.size > 0;
}

/* Borrows `text`. */
static inline Input text_input(Buffer *text) {
    static const InputKind KIND = {text_input_open, text_input_next, free, NULL};
    return (Input){&KIND, "rows", text, .is_lenient = true};
}
