#include "proto/wire/kept_text.h"

#include "proto/base/memory.h"
#include "proto/base/wire.h"

void kept_text_encode(const Piece *pieces, size_t piece_count, Buffer *out) {
    wire_put_u32(out, 0); /* spans */
    wire_put_u32(out, (uint32_t)piece_count);
    for (size_t i = 0; i < piece_count; i++) {
        size_t start = wire_begin_slice(out);
        piece_encode(&pieces[i], out);
        wire_end_slice(out, start);
    }
}

bool kept_text_decode(Slice bytes, KeptText *kept, Error *error) {
    WireReader reader = {.rest = bytes};
    size_t span_count = wire_get_u32(&reader);
    kept->span_count = size_min(span_count, KEPT_MAX_SPANS);
    for (size_t i = 0; i < kept->span_count; i++) {
        kept->spans[i].from_s = wire_get_f64(&reader);
        kept->spans[i].to_s = wire_get_f64(&reader);
    }
    kept->piece_count = wire_get_count(&reader, sizeof(uint32_t));
    kept->pieces = mem_alloc(kept->piece_count, sizeof *kept->pieces);
    for (size_t i = 0; i < kept->piece_count; i++) {
        if (!piece_decode(wire_get_slice(&reader), &kept->pieces[i], error)) {
            return false;
        }
    }
    return (wire_finished(&reader) && span_count == kept->span_count) ||
           error_set(error, ERROR_MALFORMED, "a record's raw text is damaged");
}
