#include "daemon/node/ingest/row_options.h"

#include "proto/base/cell.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <stdlib.h>
#include <string.h>

static bool read_flag(const char *name, const char *value, bool *flag, Error *error) {
    *flag = value && (strcmp(value, "true") == 0 || strcmp(value, "1") == 0 || *value == '\0');
    return *flag || !value || strcmp(value, "false") == 0 || strcmp(value, "0") == 0 ||
           error_set(error, ERROR_USAGE, "%s must be true or false", name);
}

bool row_options_read_personal(const char *value, bool *skips_personal, Error *error) {
    bool is_personal = true;
    bool ok = !value || read_flag("personal", value, &is_personal, error);
    *skips_personal = !is_personal;
    return ok;
}

static bool read_level(const char *value, double *level, Error *error) {
    return !value ||
           (cell_read(slice_of(value), '.', level) == CELL_NUMBER && *level > 0 && *level < 1) ||
           error_set(error, ERROR_USAGE, "level must be a number between 0 and 1, such as 0.95");
}

static bool read_keep(const char *value, RowOptions *options, Error *error) {
    options->predict.keep = options->keep;
    options->keep_text = mem_strdup(value ? value : "");
    char *rest = NULL;
    for (char *name = strtok_r(options->keep_text, ",", &rest); name;
         name = strtok_r(NULL, ",", &rest)) {
        if (options->keep[text_find((const char *const *)options->keep, name)]) {
            continue;
        }
        if (options->predict.keep_count == MAX_KEEP_COLUMNS) {
            return error_set(error, ERROR_USAGE, "keep names over %d columns", MAX_KEEP_COLUMNS);
        }
        options->keep[options->predict.keep_count++] = name;
    }
    return true;
}

bool row_options_read(OptionLookup lookup, const void *source, RowOptions *options, Error *error) {
    *options = (RowOptions){.stream = lookup(source, "stream"), .model = lookup(source, "model")};
    if (options->stream && strlen(options->stream) > MAX_STREAM_NAME_BYTES) {
        return error_set(error, ERROR_USAGE, "stream is longer than %d bytes",
                         MAX_STREAM_NAME_BYTES);
    }
    for (const char *const *name = PIECE_PARAMETERS; *name; name++) {
        const char *value = lookup(source, *name);
        if (value && !piece_set_parameter(&options->piece, *name, value, error)) {
            error->kind = ERROR_USAGE;
            return false;
        }
    }
    return read_flag("end", lookup(source, "end"), &options->ends_stream, error) &&
           read_flag("predict", lookup(source, "predict"), &options->predicts, error) &&
           read_flag("trust", lookup(source, "trust"), &options->predict.shows_trust, error) &&
           read_flag("alarm", lookup(source, "alarm"), &options->predict.shows_alarm, error) &&
           row_options_read_personal(lookup(source, "personal"), &options->predict.skips_personal,
                                     error) &&
           read_level(lookup(source, "level"), &options->predict.level, error) &&
           read_keep(lookup(source, "keep"), options, error);
}

bool row_options_exists(const char *name) {
    static const char *const NAMES[] = {"stream", "model", "end",   "predict",  "level",
                                        "keep",   "trust", "alarm", "personal", NULL};
    return NAMES[text_find(NAMES, name)] || PIECE_PARAMETERS[text_find(PIECE_PARAMETERS, name)];
}

void row_options_free(RowOptions *options) {
    free(options->keep_text);
    options->keep_text = NULL;
}
