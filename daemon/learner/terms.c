#include "daemon/learner/terms.h"

#include "proto/base/json.h"

#include <inttypes.h>
#include <stdio.h>

Terms terms_of(uint64_t fingerprint, const Learning *learning) {
    Terms terms = {.fingerprint = fingerprint, .method = learning->method};
    if (method_traits(learning)->fits_pooled) {
        terms.half_life = learning->half_life;
        terms.hac_lags = learning->hac_lags;
    } else {
        terms.schedule = learning->schedule;
    }
    return terms;
}

enum { HALF_LIFE_TEXT_SIZE = NUMBER_TEXT_SIZE + 8 };

static const char *half_life_text(HalfLife half_life, char text[HALF_LIFE_TEXT_SIZE]) {
    if (half_life.rows == 0 && half_life.seconds == 0) {
        return "none";
    }
    char number[NUMBER_TEXT_SIZE];
    snprintf(text, HALF_LIFE_TEXT_SIZE, "%s %s",
             number_text(half_life.rows + half_life.seconds, number),
             half_life.rows != 0 ? "rows" : "seconds");
    return text;
}

bool terms_match(const Terms *theirs, const Terms *ours, Error *error) {
    if (theirs->method != ours->method) {
        return error_set(error, ERROR_CONFLICT, "its method is %s, not %s",
                         METHOD_NAMES[theirs->method], METHOD_NAMES[ours->method]);
    }
    if (theirs->fingerprint != ours->fingerprint) {
        return error_set(error, ERROR_CONFLICT,
                         "its model's fingerprint is %016" PRIx64 ", not %016" PRIx64,
                         theirs->fingerprint, ours->fingerprint);
    }
    if (theirs->schedule != ours->schedule) {
        return error_set(error, ERROR_CONFLICT, "its schedule is %s, not %s",
                         SCHEDULE_NAMES[theirs->schedule], SCHEDULE_NAMES[ours->schedule]);
    }
    if (theirs->half_life.rows != ours->half_life.rows ||
        theirs->half_life.seconds != ours->half_life.seconds) {
        char texts[2][HALF_LIFE_TEXT_SIZE];
        return error_set(error, ERROR_CONFLICT, "its half-life (half_life) is %s, not %s",
                         half_life_text(theirs->half_life, texts[0]),
                         half_life_text(ours->half_life, texts[1]));
    }
    if (theirs->hac_lags != ours->hac_lags) {
        return error_set(error, ERROR_CONFLICT, "its hac_lags is %" PRIu64 ", not %" PRIu64,
                         theirs->hac_lags, ours->hac_lags);
    }
    return true;
}

void terms_encode(const Terms *terms, Buffer *out) {
    wire_put_u64(out, terms->fingerprint);
    wire_put_u8(out, (uint8_t)terms->method);
    wire_put_u8(out, (uint8_t)terms->schedule);
    wire_put_f64(out, terms->half_life.rows);
    wire_put_f64(out, terms->half_life.seconds);
    wire_put_u32(out, (uint32_t)terms->hac_lags);
}

Terms terms_decode(WireReader *reader) {
    Terms terms = {.fingerprint = wire_get_u64(reader)};
    terms.method = (Method)wire_get_u8(reader);
    terms.schedule = (Schedule)wire_get_u8(reader);
    terms.half_life.rows = wire_get_f64(reader);
    terms.half_life.seconds = wire_get_f64(reader);
    terms.hac_lags = wire_get_u32(reader);
    reader->failed |= terms.method >= METHOD_COUNT || terms.schedule >= SCHEDULE_COUNT;
    return terms;
}
