#include "client/common/source.h"

#include "client/common/console.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/rows/formats/gunzip.h"
#include "proto/rows/splitter.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* About what a piece holds: enough to settle a dialect, and to spread the cost of a request. */
enum { PUSH_BYTES = 1 << 20, READ_BYTES = 1 << 16, PIPE_PAUSE_MS = 20 };

const Option SOURCE_OPTIONS[] = {
    {"format", 0, "FORMAT", "csv, json or line (InfluxDB); default: found from the text"},
    {"columns", 0, "COLS", "the names of the columns, for CSV with no header"},
    {"separator", 0, "NAME", "comma, semicolon, tab, pipe or space; default: found from the text"},
    {"decimal", 0, "MARK", "point or comma; default: found from the text"},
    {"dates", 0, "ORDER", "dmy, mdy or ymd, for dates such as 01/02/24"},
    {"precision", 0, "UNIT",
     "h, m, s, ms, us or ns, of line-protocol timestamps; default: by their size"},
    {"encoding", 0, "NAME", "of text that is not UTF-8, such as latin1, cp1252 or utf-16"},
    {0},
};

static void print_note(const char *text) {
    console_note("%s", text);
}

static void print_progress(const char *text) {
    console_progress("%s", text);
}

const Listener CONSOLE_LISTENER = {print_note, print_progress};

bool source_dialect(const Arguments *arguments, Dialect *dialect, Error *error) {
    Piece piece = {0};
    for (const Option *option = SOURCE_OPTIONS; option->name; option++) {
        const char *value = cli_text(arguments, option->name);
        if (value && !piece_set_parameter(&piece, option->name, value, error)) {
            return error_set(error, ERROR_USAGE, "--%s", error->message);
        }
    }
    *dialect = piece.dialect;
    return true;
}

struct Source {
    char *name;
    int descriptor;
    Buffer raw;       /* read, and not yet passed on */
    size_t raw_start; /* of what the inflater has not taken */
    Inflater *inflater;
    bool began;
    bool input_ended;
    bool ended;
    Buffer text;
    Splitter *splitter;
    Pass *pass; /* that owns it, if source_open() made it */
};

const char *source_name(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static void *open_stream(const Input *input, const Dialect *dialect, const ModelSpec *spec,
                         const NameList *expected, Error *error) {
    const char *path = input->state;
    int descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                            : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        error_format_errno(error, "%s", input->name);
        return NULL;
    }
    Source *source = mem_alloc(1, sizeof *source);
    source->name = mem_strdup(input->name);
    source->descriptor = descriptor;
    source->splitter = splitter_new(dialect, spec);
    for (size_t i = 0; expected && i < expected->count; i++) {
        source_expect(source, expected->items[i]);
    }
    return source;
}

static bool next_piece(void *source, Piece *piece, double *arrival_s, Error *error) {
    bool found = source_next_piece(source, SIZE_MAX, piece, error);
    *arrival_s = clock_now().wall_s;
    return found;
}

static void close_stream(void *stream) {
    Source *source = stream;
    close(source->descriptor);
    free(source->name);
    buffer_free(&source->raw);
    inflater_free(source->inflater);
    buffer_free(&source->text);
    splitter_free(source->splitter);
    free(source);
}

static void free_path(Input *input) {
    free(input->state);
}

const InputKind FILE_INPUT = {open_stream, next_piece, close_stream, free_path};

Source *source_open(const char *path, const Dialect *dialect, const ModelSpec *spec,
                    const ReadOptions *options, Error *error) {
    Input input = {&FILE_INPUT, source_name(path), (char *)path, .reads_once = true};
    Pass *pass = pass_open(&input, dialect, spec, options, NULL, error);
    Source *source = pass ? pass_stream(pass) : NULL;
    if (source) {
        source->pass = pass;
    }
    return source;
}

void source_expect(Source *source, const char *name) {
    splitter_expect(source->splitter, name);
}

void source_close(Source *source) {
    pass_close(source ? source->pass : NULL);
}

/* Reads until `raw` is full or a pipe pauses, so that rows from a live sender are not held up. */
static bool read_raw(Source *source, Error *error) {
    Buffer *raw = &source->raw;
    struct pollfd more = {.fd = source->descriptor, .events = POLLIN};
    size_t wanted = source->inflater ? READ_BYTES : PUSH_BYTES;
    double deadline_s = 0;
    buffer_truncate(raw, 0);
    source->raw_start = 0;
    while (!source->input_ended && raw->size < wanted) {
        if (raw->size >= 2 && (poll(&more, 1, 0) == 0 && (clock_seconds() > deadline_s ||
                                                          poll(&more, 1, PIPE_PAUSE_MS) == 0))) {
            break;
        }
        size_t size = raw->size;
        ssize_t count = read(source->descriptor, buffer_extend(raw, READ_BYTES), READ_BYTES);
        buffer_truncate(raw, size + (count > 0 ? (size_t)count : 0));
        if (count < 0 && errno != EINTR) {
            return error_errno(error, "cannot be read");
        }
        source->input_ended = count == 0;
        deadline_s = size ? deadline_s : clock_seconds() + 5e-3 * PIPE_PAUSE_MS;
    }
    if (!source->began && gunzip_is_gzip(buffer_slice(raw))) {
        source->inflater = inflater_new();
    }
    source->began = true;
    return true;
}

static bool push_more(Source *source, Error *error) {
    if (source->raw_start == source->raw.size && !read_raw(source, error)) {
        return false;
    }
    Slice raw = buffer_slice(&source->raw);
    if (source->inflater) {
        Slice packed = {raw.data + source->raw_start, raw.size - source->raw_start};
        buffer_truncate(&source->text, 0);
        if (!inflater_run(source->inflater, &packed, PUSH_BYTES, &source->text, error)) {
            return false;
        }
        source->raw_start = raw.size - packed.size;
        source->ended = source->input_ended && packed.size == 0 && source->text.size == 0;
        if (source->ended && !inflater_finish(source->inflater, error)) {
            return false;
        }
        splitter_push(source->splitter, buffer_slice(&source->text));
    } else {
        source->raw_start = raw.size;
        source->ended = source->input_ended;
        splitter_push(source->splitter, raw);
    }
    if (source->ended) {
        splitter_end(source->splitter);
    }
    return true;
}

bool source_next_piece(Source *source, size_t max_records, Piece *piece, Error *error) {
    for (error->kind = ERROR_NONE;;) {
        SplitResult result = splitter_next(source->splitter, max_records, piece, error);
        if (result == SPLIT_PIECE) {
            return true;
        }
        if (result == SPLIT_NONE && source->ended) {
            return false;
        }
        if (result == SPLIT_ERROR || !push_more(source, error)) {
            return error_prefix(error, "%s", source->name);
        }
    }
}

bool source_next_record(Source *source, Record *record, Error *error) {
    return pass_next_record(source->pass, record, error);
}

bool source_next_rows(Source *source, const Rows **rows, Error *error) {
    return pass_next_rows(source->pass, rows, error);
}

const Dialect *source_found_dialect(const Source *source) {
    return pass_dialect(source->pass);
}

size_t source_piece_records(const Source *source) {
    return splitter_record_count(source->splitter);
}

const RowCounts *source_counts(const Source *source) {
    return pass_counts(source->pass);
}

void source_report(const char *path, const RowCounts *counts) {
    tell_counts(&CONSOLE_LISTENER, source_name(path), counts);
}
