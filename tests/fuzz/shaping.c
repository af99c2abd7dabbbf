/* A shaping's answers and questions. The input's first byte picks a round of a real shaping, and
 * the rest are edits to that round's bytes: each a place and a new byte. */
#include "proto/shape/shaping.h"
#include "tests/support/text_input.h"

#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void edit(Buffer *bytes, const uint8_t *edits, size_t size) {
    for (; size >= 3; edits += 3, size -= 3) {
        bytes->data[(size_t)(edits[0] << 8 | edits[1]) % bytes->size] = (char)edits[2];
    }
}

static Recipe *present_recipe(void) {
    Error error;
    cJSON *json = json_parse(
        slice_of("{\"model\": {\"targets\": [{\"name\": \"y\"}], \"inputs\": [{\"name\": \"a\"}],"
                 " \"features\": {\"kind\": \"linear\"}}, \"learning\": {\"shape\": {\"features\":"
                 " \"auto\", \"count\": 12, \"from\": {\"targets\": [{\"name\": \"y\"}]}}}}"),
        &error);
    Recipe *recipe = recipe_from_json(json, "default", &error);
    cJSON_Delete(json);
    return recipe;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) {
        return 0;
    }
    Buffer text = {0};
    buffer_append_text(&text, "a,kind,y\n");
    for (int i = 0; i < 120; i++) {
        buffer_printf(&text, "%g,%c,%g\n", sin(i), "pq"[i % 2], fabs(sin(i)) + (sin(i) > 0.5));
    }
    Input rows = text_input(&text);
    Party *party = party_new(&rows);
    Recipe *present = present_recipe();
    Shaping *shaping = shaping_new(present, 1);
    Error error;
    unsigned turn = 0;
    do {
        Buffer question = {0};
        Buffer answer = {0};
        buffer_append(&question, shaping_question(shaping).data, shaping_question(shaping).size);
        edit(&question, data + 1, turn++ == data[0] % 24 ? size - 1 : 0);
        if (party_answer(party, buffer_slice(&question), &answer, &error)) {
            edit(&answer, data + 1, turn == data[0] % 24 ? size - 1 : 0);
            shaping_take(shaping, "a", buffer_slice(&answer), &error);
        }
        turn++;
        buffer_free(&question);
        buffer_free(&answer);
    } while (shaping_advance(shaping));
    shaping_free(shaping);
    recipe_free(present);
    party_free(party);
    buffer_free(&text);
    return 0;
}
