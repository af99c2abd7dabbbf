#include "proto/shape/listener.h"

#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

enum { ERRORS_SHOWN = 5 };

void tell(void (*listen)(const char *text), const char *format, ...) {
    if (!listen) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    char *text = mem_vprintf(format, arguments);
    va_end(arguments);
    listen(text);
    free(text);
}

void tell_counts(const Listener *listener, const char *name, const RowCounts *counts) {
    for (size_t i = 0; i < size_min(counts->error_count, ERRORS_SHOWN); i++) {
        tell(listener->note, "%s: line %" PRIu64 ": %s", name, counts->errors[i].line,
             counts->errors[i].message);
    }
    if (counts->skipped + counts->rejected > 0) {
        Buffer text = {0};
        row_counts_describe(counts, &text);
        tell(listener->note, "%s: %" PRIu64 " rows used, %s", name, counts->accepted, text.data);
        buffer_free(&text);
    }
}
