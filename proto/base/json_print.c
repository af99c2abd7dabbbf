/* cJSON's own printer changes about one double in ten, and passes on bytes that are not UTF-8. */
#include "proto/base/json.h"
#include "proto/base/text.h"

#include <math.h>

enum { LINE_WIDTH = 100, INDENT = 2 };

void json_print_text(Slice text, Buffer *out) {
    buffer_append_text(out, "\"");
    for (size_t offset = 0; offset < text.size;) {
        const char *next = text.data + offset;
        size_t size = text_character_size((Slice){next, text.size - offset});
        if (size == 0) {
            buffer_append_text(out, "\\ufffd");
        } else if (*next == '"' || *next == '\\') {
            buffer_printf(out, "\\%c", *next);
        } else if ((unsigned char)*next < 0x20) {
            buffer_printf(out, "\\u%04x", (unsigned)*next);
        } else {
            buffer_append(out, next, size);
        }
        offset += size ? size : 1;
    }
    buffer_append_text(out, "\"");
}

static void print_scalar(const cJSON *json, Buffer *out) {
    char digits[NUMBER_TEXT_SIZE];
    if (cJSON_IsString(json)) {
        json_print_text(slice_of(json->valuestring), out);
    } else if (cJSON_IsNumber(json) && isfinite(json->valuedouble)) {
        buffer_append_text(out, number_text(json->valuedouble, digits));
    } else if (cJSON_IsBool(json)) {
        buffer_append_text(out, cJSON_IsTrue(json) ? "true" : "false");
    } else {
        buffer_append_text(out, cJSON_IsRaw(json) ? json->valuestring : "null");
    }
}

static void print_key(const cJSON *parent, const cJSON *child, bool spaced, Buffer *out) {
    if (cJSON_IsObject(parent)) {
        json_print_text(slice_of(child->string), out);
        buffer_append_text(out, spaced ? ": " : ":");
    }
}

static void print_flat(const cJSON *json, bool spaced, Buffer *out) {
    if (!cJSON_IsObject(json) && !cJSON_IsArray(json)) {
        print_scalar(json, out);
        return;
    }
    buffer_append_text(out, cJSON_IsObject(json) ? "{" : "[");
    for (const cJSON *child = json->child; child; child = child->next) {
        print_key(json, child, spaced, out);
        print_flat(child, spaced, out);
        if (child->next) {
            buffer_append_text(out, spaced ? ", " : ",");
        }
    }
    buffer_append_text(out, cJSON_IsObject(json) ? "}" : "]");
}

static void print_pretty(const cJSON *json, int indent, Buffer *out) {
    size_t start = out->size;
    print_flat(json, true, out);
    bool is_vector = cJSON_IsArray(json) && json->child && !json->child->child;
    if (!json || !json->child || is_vector || (size_t)indent + out->size - start <= LINE_WIDTH) {
        return;
    }
    buffer_truncate(out, start + 1);
    for (const cJSON *child = json->child; child; child = child->next) {
        buffer_printf(out, "\n%*s", indent + INDENT, "");
        print_key(json, child, true, out);
        print_pretty(child, indent + INDENT, out);
        buffer_append_text(out, child->next ? "," : "");
    }
    buffer_printf(out, "\n%*s%s", indent, "", cJSON_IsObject(json) ? "}" : "]");
}

void json_print(const cJSON *json, bool pretty, Buffer *out) {
    if (pretty) {
        print_pretty(json, 0, out);
    } else {
        print_flat(json, false, out);
    }
}
