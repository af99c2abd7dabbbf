#include "client/deploy/yaml.h"

#include "proto/rows/formats/encoding.h"

#include <yaml.h>

static int add_text(yaml_document_t *document, const char *text, yaml_scalar_style_t style) {
    Buffer safe = {0};
    for (const char *dollar; (dollar = strchr(text, '$')); text = dollar + 1) {
        encoding_append_valid(&safe, (Slice){text, (size_t)(dollar - text)});
        buffer_append_text(&safe, "$$");
    }
    encoding_append_valid(&safe, slice_of(text));
    int node = yaml_document_add_scalar(document, NULL, (const void *)buffer_slice(&safe).data,
                                        (int)safe.size, style);
    buffer_free(&safe);
    return node;
}

static int add_value(yaml_document_t *document, const cJSON *value) {
    if (cJSON_IsObject(value)) {
        int node = yaml_document_add_mapping(document, NULL, YAML_ANY_MAPPING_STYLE);
        for (const cJSON *item = value->child; item; item = item->next) {
            int key = add_text(document, item->string, YAML_ANY_SCALAR_STYLE);
            yaml_document_append_mapping_pair(document, node, key, add_value(document, item));
        }
        return node;
    }
    if (cJSON_IsArray(value)) {
        int node = yaml_document_add_sequence(
            document, NULL,
            cJSON_IsObject(value->child) ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE);
        for (const cJSON *item = value->child; item; item = item->next) {
            yaml_document_append_sequence_item(document, node, add_value(document, item));
        }
        return node;
    }
    if (cJSON_IsString(value)) {
        return add_text(document, value->valuestring, YAML_DOUBLE_QUOTED_SCALAR_STYLE);
    }
    char number[NUMBER_TEXT_SIZE];
    const char *truth = cJSON_IsTrue(value) ? "true" : "false";
    return add_text(document, cJSON_IsBool(value) ? truth : number_text(value->valuedouble, number),
                    YAML_PLAIN_SCALAR_STYLE);
}

static int append(void *out, unsigned char *bytes, size_t size) {
    buffer_append(out, bytes, size);
    return 1;
}

void yaml_print(const cJSON *object, Buffer *out) {
    yaml_document_t document;
    yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1);
    add_value(&document, object);
    yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, append, out);
    yaml_emitter_set_width(&emitter, -1);
    yaml_emitter_dump(&emitter, &document); /* which frees it */
    yaml_emitter_delete(&emitter);
}
