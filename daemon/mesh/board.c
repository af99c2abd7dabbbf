/* Every frame says how many changes its sender's board has had. An agent that sees more than it has
 * fetched asks for the rest, and names the large values that it holds, so as not to get them again.
 *
 * Request: the changes fetched, then (key, rank, hash) of each such value.
 * Reply: the changes that it brings the caller up to, then (key, rank, value) of each. */
#include "daemon/mesh/state.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_KEYS = 1 << 17,
    MAX_KEY_BYTES = 255,
    MAX_TOTAL_BYTES = 256 << 20,
    LARGE_BYTES = 1024,
    MAX_REPLY_BYTES = 1 << 20,
};

/* The value of an entry of the map, whose tag is the change that made it. */
typedef struct {
    uint64_t rank;
    uint64_t hash;
    char value[];
} Stored;

static Posting posting_of(const RecentEntry *entry) {
    if (!entry) {
        return (Posting){.key = "", .value = slice_of("")};
    }
    const Stored *stored = entry->value;
    return (Posting){entry->key.data, stored->rank, stored->hash,
                     (Slice){stored->value, entry->size - sizeof *stored}};
}

static bool beats(uint64_t rank, uint64_t hash, const Posting *held) {
    return rank != held->rank ? rank > held->rank : hash > held->hash;
}

/* A snapshot or a reply that held any other could not be read. */
static bool is_sound(uint64_t rank, Slice value) {
    return rank > 0 && rank <= INT64_MAX && value.size <= BOARD_MAX_VALUE_BYTES;
}

static bool has_room(const Board *board, const Posting *held, Slice value) {
    return (held->rank > 0 || board->values.count < MAX_KEYS) &&
           board->values.bytes - held->value.size + value.size <= MAX_TOTAL_BYTES;
}

static bool post(Mesh *mesh, Slice key, uint64_t rank, Slice value) {
    Board *board = &mesh->board;
    uint64_t hash = wire_hash(value);
    Posting held = posting_of(recent_map_find(&board->values, key));
    if (!is_sound(rank, value) || !beats(rank, hash, &held) || !has_room(board, &held, value)) {
        return false;
    }
    Stored *stored =
        recent_map_use(&board->values, key, ++board->changes, sizeof *stored + value.size);
    *stored = (Stored){rank, hash};
    memcpy(stored->value, value.data, value.size);
    core_note_change(mesh->core);
    return true;
}

bool board_post(Mesh *mesh, const char *key, uint64_t rank, Slice value) {
    return post(mesh, slice_of(key), rank, value);
}

Posting board_find(const Mesh *mesh, const char *key) {
    return posting_of(recent_map_find(&mesh->board.values, slice_of(key)));
}

uint64_t board_changes(const Mesh *mesh) {
    return mesh->board.changes;
}

static const RecentEntry *first_after(const Board *board, uint64_t change) {
    const RecentEntry *first = NULL;
    for (const RecentEntry *entry = board->values.newest; entry && entry->tag > change;
         entry = entry->older) {
        first = entry;
    }
    return first;
}

void board_visit(const Mesh *mesh, uint64_t since,
                 void (*visit)(void *context, const Posting *posting), void *context) {
    for (const RecentEntry *entry = first_after(&mesh->board, since); entry; entry = entry->newer) {
        Posting posting = posting_of(entry);
        visit(context, &posting);
    }
}

void board_post_note(Mesh *mesh, const char *topic, Slice note) {
    char *key = mem_printf("%s %s", topic, mesh->config.id);
    Posting held = board_find(mesh, key);
    if (!slice_equal(held.value, note)) {
        board_post(mesh, key, held.rank + 1, note);
    }
    free(key);
}

Slice board_note(const Mesh *mesh, const char *topic, const char *id) {
    char *key = mem_printf("%s %s", topic, id);
    Slice note = board_find(mesh, key).value;
    free(key);
    return note;
}

static bool is_own_note(const Mesh *mesh, const char *key) {
    const char *space = strchr(key, ' ');
    return space && strcmp(space + 1, mesh->config.id) == 0;
}

/* The fleet may hold a later note of this agent than it does, after a crash or a lost disk. */
static void take(Mesh *mesh, const char *key, uint64_t rank, Slice value) {
    Posting held = board_find(mesh, key);
    if (!is_own_note(mesh, key) || slice_equal(held.value, value)) {
        board_post(mesh, key, rank, value);
    } else if (beats(rank, wire_hash(value), &held)) {
        void *own = mem_copy(held.value.data, held.value.size, 1);
        board_post(mesh, key, rank + 1, (Slice){own, held.value.size});
        free(own);
    }
}

static void put_posting(Buffer *out, const Posting *posting) {
    wire_put_text(out, posting->key);
    wire_put_u64(out, posting->rank);
    wire_put_slice(out, posting->value);
}

static void get_postings(Mesh *mesh, WireReader *reader, bool is_stored) {
    while (reader->rest.size && !reader->failed) {
        char key[MAX_KEY_BYTES + 1];
        wire_get_text(reader, key, sizeof key);
        uint64_t rank = wire_get_u64(reader);
        Slice value = wire_get_slice(reader);
        reader->failed |= !is_sound(rank, value);
        if (!reader->failed && is_stored) {
            board_post(mesh, key, rank, value);
        } else if (!reader->failed) {
            take(mesh, key, rank, value);
        }
    }
}

static void encode_posting(void *out, const Posting *posting) {
    put_posting(out, posting);
}

void board_encode(const Mesh *mesh, Buffer *out) {
    size_t start = wire_begin_slice(out);
    board_visit(mesh, 0, encode_posting, out);
    wire_end_slice(out, start);
}

void board_decode(Mesh *mesh, WireReader *reader) {
    WireReader postings = {.rest = wire_get_slice(reader)};
    get_postings(mesh, &postings, true);
    reader->failed |= postings.failed;
}

bool board_has_news(const Mesh *mesh, const Neighbour *neighbour) {
    const BoardLink *link = &neighbour->board;
    return link->told != mesh->board.changes || link->fetched < link->announced;
}

static void name_if_large(void *out, const Posting *posting) {
    if (posting->value.size >= LARGE_BYTES) {
        wire_put_text(out, posting->key);
        wire_put_u64(out, posting->rank);
        wire_put_u64(out, posting->hash);
    }
}

void board_write_request(const Mesh *mesh, const Neighbour *neighbour, Buffer *out) {
    if (neighbour->board.fetched < neighbour->board.announced) {
        wire_put_u64(out, neighbour->board.fetched);
        board_visit(mesh, 0, name_if_large, out);
    }
}

static bool is_named(WireReader named, const Posting *posting) {
    while (posting->value.size >= LARGE_BYTES && named.rest.size && !named.failed) {
        Slice key = wire_get_slice(&named);
        Posting held = {.rank = wire_get_u64(&named)};
        held.hash = wire_get_u64(&named);
        if (slice_equal(key, slice_of(posting->key))) {
            return !beats(posting->rank, posting->hash, &held);
        }
    }
    return false;
}

void board_write_reply(const Mesh *mesh, Slice request, Buffer *out) {
    if (request.size == 0) {
        return;
    }
    WireReader reader = {.rest = request};
    const RecentEntry *entry = first_after(&mesh->board, wire_get_u64(&reader));
    Buffer postings = {0};
    for (; entry && postings.size < MAX_REPLY_BYTES; entry = entry->newer) {
        Posting posting = posting_of(entry);
        if (!is_named(reader, &posting)) {
            put_posting(&postings, &posting);
        }
    }
    wire_put_u64(out, entry ? entry->tag - 1 : mesh->board.changes);
    buffer_append(out, postings.data, postings.size);
    buffer_free(&postings);
}

bool board_read_reply(Mesh *mesh, Neighbour *neighbour, Slice reply) {
    WireReader reader = {.rest = reply};
    if (reply.size) {
        neighbour->board.fetched = wire_get_u64(&reader);
        get_postings(mesh, &reader, false);
    }
    return !reader.failed;
}
