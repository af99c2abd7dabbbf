#include "daemon/io/lazy_libraries.h"

#include "proto/base/memory.h"

#include <dlfcn.h>
#include <string.h>

/* Global because loaded code is. Each is filled once, and its library is never unloaded. */
static Libcurl curl_functions;
static Libmosquitto mosquitto_functions;

typedef struct {
    const char *name;
    void *slot;
} Symbol;

static bool load(const char *file, const Symbol *symbols, size_t count, Error *error) {
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; i < count; i++) {
        void *function = library ? dlsym(library, symbols[i].name) : NULL;
        if (!function) {
            return error_set(error, ERROR_SYSTEM, "cannot load a library: %s", dlerror());
        }
        memcpy(symbols[i].slot, &function, sizeof function);
    }
    return true;
}

#define CURL_SYMBOL(name) {"curl_" #name, &curl_functions.name},
#define MOSQUITTO_SYMBOL(name) {"mosquitto_" #name, &mosquitto_functions.name},

bool libcurl_load(Error *error) {
    static const Symbol SYMBOLS[] = {LIBCURL_FUNCTIONS(CURL_SYMBOL)};
    return load("libcurl.so.4", SYMBOLS, COUNT_OF(SYMBOLS), error);
}

bool libmosquitto_load(Error *error) {
    static const Symbol SYMBOLS[] = {LIBMOSQUITTO_FUNCTIONS(MOSQUITTO_SYMBOL)};
    return load("libmosquitto.so.1", SYMBOLS, COUNT_OF(SYMBOLS), error);
}

const Libcurl *libcurl(void) {
    return &curl_functions;
}

const Libmosquitto *libmosquitto(void) {
    return &mosquitto_functions;
}
