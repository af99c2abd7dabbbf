#include "proto/shape/listener.h"

#include "proto/base/memory.h"

#include <stdarg.h>
#include <stdlib.h>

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
