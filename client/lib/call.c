#include "client/lib/call.h"

#include "client/common/console.h"
#include "proto/base/memory.h"

#include <cblas.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* OpenBLAS has one count of threads for the process. The host has its own back between calls. */
static void count_calls(int change) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int calls;
    static int host_threads;
    pthread_mutex_lock(&lock);
    host_threads = calls == 0 ? openblas_get_num_threads() : host_threads;
    calls += change;
    openblas_set_num_threads(calls == 0 ? host_threads : 1);
    pthread_mutex_unlock(&lock);
}

void call_begin(Call *call) {
    *call = (Call){.host_locale = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0))};
    console_divert(&call->notes);
    count_calls(1);
}

static MeshfitCode code_of(ErrorKind kind) {
    switch (kind) {
    case ERROR_TOO_LARGE:
        return MESHFIT_TOO_LARGE;
    case ERROR_NOT_FOUND:
        return MESHFIT_NOT_FOUND;
    case ERROR_SYSTEM:
        return MESHFIT_SYSTEM;
    default:
        return MESHFIT_INVALID;
    }
}

static void copy_message(const char *text, char *out, size_t size) {
    static const char CUT[] = "...";
    if ((size_t)snprintf(out, size, "%s", text) >= size) {
        memcpy(out + size - sizeof CUT, CUT, sizeof CUT);
    }
}

void *call_end(Call *call, void *result, MeshfitReport *report) {
    if (report) {
        report->code = result ? MESHFIT_OK : code_of(call->error.kind);
        copy_message(result ? "" : call->error.message, report->error, sizeof report->error);
        copy_message(buffer_slice(&call->notes).data, report->notes, sizeof report->notes);
    }
    count_calls(-1);
    console_divert(NULL);
    buffer_free(&call->notes);
    freelocale(uselocale(call->host_locale));
    return result;
}

bool call_requires(Call *call, const void *argument, const char *name) {
    return argument || error_set(&call->error, ERROR_INVALID, "%s: is NULL", name);
}

char *call_json_text(cJSON *json) {
    Buffer text = {0};
    if (json) {
        json_print(json, true, &text);
        buffer_append_text(&text, "\n");
    }
    cJSON_Delete(json);
    return text.data;
}

cJSON *call_parse_json(Call *call, const char *text, const char *name, size_t max_bytes) {
    if (!call_requires(call, text, name)) {
        return NULL;
    }
    if (strnlen(text, max_bytes + 1) > max_bytes) {
        error_format(&call->error, ERROR_TOO_LARGE, "%s: is over %zu bytes", name, max_bytes);
        return NULL;
    }
    cJSON *json = json_parse(slice_of(text), &call->error);
    if (!json) {
        error_format_prefix(&call->error, "%s", name);
    }
    return json;
}

MeshfitModel *call_model(Model *model) {
    return model ? mem_copy(&(MeshfitModel){model}, 1, sizeof(MeshfitModel)) : NULL;
}
