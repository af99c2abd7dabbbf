#include "client/deploy/yaml.h"

#include <inttypes.h>
#include <string.h>
#include <unistr.h>

/* All but ASCII is escaped, since YAML takes some other characters for line ends. */
static void print_text(const char *text, Buffer *out) {
    buffer_append_text(out, "\"");
    for (size_t left = strlen(text); left > 0;) {
        ucs4_t character;
        size_t size = (size_t)u8_mbtouc(&character, (const uint8_t *)text, left);
        if (character == '"' || character == '\\' || character == '$') {
            buffer_printf(out, "%c%c", character == '$' ? '$' : '\\', (char)character);
        } else if (character < ' ' || character > '~') {
            buffer_printf(out, "\\U%08" PRIx32, character);
        } else {
            buffer_append(out, text, 1);
        }
        text += size;
        left -= size;
    }
    buffer_append_text(out, "\"");
}

static void print_flow(const cJSON *value, Buffer *out) {
    if (cJSON_IsString(value)) {
        print_text(value->valuestring, out);
        return;
    }
    bool is_object = cJSON_IsObject(value);
    if (!is_object && !cJSON_IsArray(value)) {
        json_print(value, false, out);
        return;
    }
    buffer_append_text(out, is_object ? "{" : "[");
    for (const cJSON *item = value->child; item; item = item->next) {
        if (is_object) {
            buffer_printf(out, "%s: ", item->string);
        }
        print_flow(item, out);
        buffer_append_text(out, item->next ? ", " : "");
    }
    buffer_append_text(out, is_object ? "}" : "]");
}

static void print_block(const cJSON *object, int indent, Buffer *out) {
    for (const cJSON *value = object->child; value; value = value->next) {
        buffer_printf(out, "%*s%s:", indent, "", value->string);
        if (cJSON_IsObject(value) && value->child) {
            buffer_append_text(out, "\n");
            print_block(value, indent + 2, out);
        } else if (cJSON_IsArray(value) && cJSON_IsObject(value->child)) {
            for (const cJSON *item = value->child; item; item = item->next) {
                buffer_printf(out, "\n%*s- ", indent + 2, "");
                print_flow(item, out);
            }
            buffer_append_text(out, "\n");
        } else {
            buffer_append_text(out, " ");
            print_flow(value, out);
            buffer_append_text(out, "\n");
        }
    }
}

void yaml_print(const cJSON *object, Buffer *out) {
    print_block(object, 0, out);
}
