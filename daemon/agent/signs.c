#include "daemon/agent/signs.h"

#include "daemon/mesh/board.h"
#include "proto/base/memory.h"

#include <stdio.h>

/* Each change of a note crosses every link, so a count is told again only when it has moved by such
 * a share. */
enum { STEP_ONE_IN = 4, LEAST_STEP = 4 };

typedef struct {
    uint64_t epoch;
    bool is_bare; /* it counts records, of which a row may take several */
    uint64_t rows;
    uint64_t strange;
} Note;

typedef struct {
    char text[MODEL_NAME_SIZE + 8];
} Topic;

static Topic topic_of(const Recipe *recipe) {
    Topic topic;
    snprintf(topic.text, sizeof topic.text, "rows/%s", recipe->name);
    return topic;
}

/* All 0 if there is none. */
static Note read_note(const Mesh *mesh, const char *id, const Recipe *recipe) {
    WireReader reader = {.rest = board_note(mesh, topic_of(recipe).text, id)};
    Note note = {.epoch = wire_get_u64(&reader)};
    note.is_bare = wire_get_u8(&reader) != 0;
    note.rows = wire_get_u64(&reader);
    note.strange = wire_get_u64(&reader);
    return wire_finished(&reader) && note.is_bare == recipe_is_bare(recipe) ? note : (Note){0};
}

static bool has_moved(uint64_t told, uint64_t count) {
    return u64_max(told, count) - u64_min(told, count) >= u64_max(LEAST_STEP, told / STEP_ONE_IN);
}

void signs_post(Mesh *mesh, const char *id, Learner *learner, uint64_t epoch) {
    const Recipe *recipe = learner_recipe(learner);
    Note told = read_note(mesh, id, recipe);
    RowsSeen seen = learner_rows_seen(learner, epoch);
    if (!has_moved(told.rows, seen.rows) &&
        !has_moved(told.epoch == epoch ? told.strange : 0, seen.strange)) {
        return;
    }
    Buffer note = {0};
    wire_put_u64(&note, epoch);
    wire_put_u8(&note, recipe_is_bare(recipe));
    wire_put_u64(&note, seen.rows);
    wire_put_u64(&note, seen.strange);
    board_post_note(mesh, topic_of(recipe).text, buffer_slice(&note));
    buffer_free(&note);
}

void signs_add(const Mesh *mesh, const char *id, const Recipe *recipe, uint64_t epoch,
               ShapingSigns *signs) {
    Note note = read_note(mesh, id, recipe);
    signs->rows += note.rows;
    signs->most_rows = u64_max(signs->most_rows, note.rows);
    signs->strange_rows += note.epoch == epoch ? note.strange : 0;
}
