#include "proto/base/json.h"

#include "proto/base/decimal.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *number_text(double value, char text[NUMBER_TEXT_SIZE]) {
    *decimal_print(value, text, text + NUMBER_TEXT_SIZE - 1) = '\0';
    return text;
}

static bool is_too_deep(const cJSON *json, size_t depth) {
    if (json->child && depth == JSON_MAX_DEPTH) {
        return true;
    }
    for (const cJSON *child = json->child; child; child = child->next) {
        if (is_too_deep(child, depth + 1)) {
            return true;
        }
    }
    return false;
}

static void report_syntax_error(Slice text, size_t offset, Error *error) {
    size_t line = 1;
    size_t line_start = 0;
    for (size_t i = 0; i < offset; i++) {
        if (text.data[i] == '\n') {
            line++;
            line_start = i + 1;
        }
    }
    error_format(error, ERROR_MALFORMED, "line %zu, column %zu: %s", line, offset - line_start + 1,
                 memchr(text.data, '\0', text.size)
                     ? "not UTF-8 text (if it is UTF-16, save it as UTF-8)"
                     : "not valid JSON (look for a missing or extra comma, quote or bracket, "
                       "or a comment)");
}

cJSON *json_parse(Slice text, Error *error) {
    if (text.size == 0) {
        error_format(error, ERROR_MALFORMED, "expected JSON, but it is empty");
        return NULL;
    }
    const char *end = text.data;
    cJSON *json = cJSON_ParseWithLengthOpts(text.data, text.size, &end, false);
    size_t offset = (size_t)(end - text.data);
    while (json && offset < text.size && text.data[offset] &&
           strchr(" \t\r\n", text.data[offset])) {
        offset++;
    }
    if (!json || offset < text.size) {
        report_syntax_error(text, offset, error);
    } else if (is_too_deep(json, 0)) {
        error_format(error, ERROR_MALFORMED, "JSON is nested deeper than the limit of %d levels",
                     JSON_MAX_DEPTH);
    } else {
        return json;
    }
    cJSON_Delete(json);
    return NULL;
}

cJSON *json_add_count(cJSON *object, const char *key, uint64_t count) {
    return cJSON_AddNumberToObject(object, key, (double)count);
}

cJSON *json_doubles_array(const double *values, size_t count) {
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < count; i++) {
        cJSON_AddItemToArray(array, cJSON_CreateNumber(values[i]));
    }
    return array;
}

cJSON *json_add_doubles(cJSON *object, const char *key, const double *values, size_t count) {
    cJSON *array = json_doubles_array(values, count);
    cJSON_AddItemToObject(object, key, array);
    return array;
}

cJSON *json_add_hash(cJSON *object, const char *key, uint64_t hash) {
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, hash);
    return cJSON_AddStringToObject(object, key, text);
}

cJSON *json_append_object(cJSON *array) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

void json_set(cJSON *object, const char *key, cJSON *value) {
    if (json_get(object, key)) {
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    } else {
        cJSON_AddItemToObject(object, key, value);
    }
}

cJSON *json_get(const cJSON *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

double json_get_number(const cJSON *object, const char *key) {
    const cJSON *value = json_get(object, key);
    return cJSON_IsNumber(value) ? value->valuedouble : NAN;
}

uint64_t json_get_count(const cJSON *object, const char *key) {
    double value = json_get_number(object, key);
    return value >= 0 && value < 0x1p64 ? (uint64_t)value : 0;
}

uint64_t json_get_hash(const cJSON *object, const char *key) {
    return strtoull(json_get_text(object, key), NULL, 16);
}

const char *json_get_text(const cJSON *object, const char *key) {
    const cJSON *value = json_get(object, key);
    return cJSON_IsString(value) ? value->valuestring : "";
}

void wire_put_json(Buffer *out, const cJSON *json) {
    size_t start = wire_begin_slice(out);
    json_print(json, false, out);
    wire_end_slice(out, start);
}

cJSON *wire_get_json(WireReader *reader) {
    Error ignored;
    cJSON *json = json_parse(wire_get_slice(reader), &ignored);
    reader->failed |= !json;
    return json;
}
