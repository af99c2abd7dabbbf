#include "daemon/node/ingest/discovery.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/base/version.h"
#include "proto/base/wire.h"
#include "proto/model/written_fields.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const DiscoveryModel *model;
    const WrittenFields *fields;
    Slice series; /* as JSON spells it; empty without series */
    uint64_t id;
} Device;

/* Jinja reads a string as JSON writes it, so users' text stays text. */
static void append_lookup(const WrittenField *field, Buffer *template) {
    buffer_append_text(template, "value_json[");
    json_print_text(slice_of(field->name), template);
    buffer_append_text(template, "]");
}

/* Other devices share the topic. Home Assistant ignores an empty result only for numbers and for
 * on and off, so text repeats its state. */
static void append_template(const Device *device, const WrittenField *shown, Buffer *template) {
    const WrittenFields *fields = device->fields;
    for (const WrittenField *field = fields->items; field < fields->items + fields->count;
         field++) {
        if (field->kind == WRITTEN_AGENT) {
            buffer_append_text(template, "{% if ");
            append_lookup(field, template);
            buffer_append_text(template, " == ");
            json_print_text(slice_of(device->model->options->agent), template);
        } else if (field->kind == WRITTEN_SERIES) {
            buffer_append_text(template, " and ");
            append_lookup(field, template);
            buffer_printf(template, " == %.*s", (int)device->series.size, device->series.data);
        }
    }
    bool is_alarm = shown->kind == WRITTEN_ALARM;
    buffer_append_text(template, is_alarm ? " %}{{ 'ON' if " : " %}{{ ");
    append_lookup(shown, template);
    buffer_append_text(template, is_alarm ? " else 'OFF'" : "");
    buffer_printf(template, " }}%s{%% endif %%}",
                  written_is_text(shown) ? "{% else %}{{ this.state }}" : "");
}

static void describe_device(const Device *device, cJSON *json) {
    const DiscoveryModel *model = device->model;
    cJSON *series = device->series.size ? json_parse(device->series, &(Error){0}) : NULL;
    char *id = mem_printf("meshfit_%016" PRIx64, device->id);
    char *name = mem_printf("meshfit %s%s%s%s%s", model->options->agent, model->name ? " " : "",
                            model->name ? model->name : "", series ? " " : "",
                            series ? series->valuestring : "");
    cJSON_AddItemToArray(cJSON_AddArrayToObject(json, "identifiers"), cJSON_CreateString(id));
    cJSON_AddStringToObject(json, "name", name);
    cJSON_AddStringToObject(json, "manufacturer", "meshfit");
    cJSON_AddStringToObject(json, "sw_version", MESHFIT_VERSION);
    free(name);
    free(id);
    cJSON_Delete(series);
}

static void announce_entity(const Discovery *discovery, const Device *device,
                            const WrittenField *field) {
    char *id = mem_printf("meshfit_%016" PRIx64 "_%08" PRIx32, device->id,
                          (uint32_t)wire_hash(slice_of(field->name)));
    Buffer text = {0};
    append_template(device, field, &text);
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", field->name);
    cJSON_AddStringToObject(json, "unique_id", id);
    cJSON_AddStringToObject(json, "state_topic", device->model->topic);
    cJSON_AddStringToObject(json, "value_template", text.data);
    if (field->kind == WRITTEN_TRUST) {
        cJSON_AddStringToObject(json, "entity_category", "diagnostic");
    } else if (field->kind == WRITTEN_ALARM) {
        cJSON_AddStringToObject(json, "device_class", "problem");
    } else if (!written_is_text(field)) {
        cJSON_AddStringToObject(json, "state_class", "measurement");
    }
    describe_device(device, cJSON_AddObjectToObject(json, "device"));
    cJSON_AddStringToObject(cJSON_AddObjectToObject(json, "origin"), "name", "meshfit");
    buffer_truncate(&text, 0);
    json_print(json, false, &text);
    buffer_append_text(&text, "\n");
    char *topic = mem_printf("%s/%ssensor/%s/config", discovery->prefix,
                             field->kind == WRITTEN_ALARM ? "binary_" : "", id);
    mqtt_publish(discovery->client, OUTBOX_DISCOVERY, topic, buffer_slice(&text));
    free(topic);
    cJSON_Delete(json);
    buffer_free(&text);
    free(id);
}

static bool is_entity(const WrittenField *field) {
    return field->kind == WRITTEN_VALUE || field->kind == WRITTEN_CLASS ||
           field->kind == WRITTEN_PROBABILITY || field->kind == WRITTEN_TRUST ||
           field->kind == WRITTEN_ALARM;
}

/* `shape` tells versions of a model apart, if their entities differ. */
static void announce_device(Discovery *discovery, const Device *device, uint64_t shape) {
    for (size_t i = 0; i < discovery->count; i++) {
        if (discovery->announced[i] == (device->id ^ shape)) {
            return;
        }
    }
    discovery->announced[discovery->count++] = device->id ^ shape;
    for (size_t i = 0; i < device->fields->count; i++) {
        if (is_entity(&device->fields->items[i])) {
            announce_entity(discovery, device, &device->fields->items[i]);
        }
    }
}

/* A key with its quotes cannot occur inside a string, and the row's time follows the series. */
static Slice series_in(Slice line, const WrittenField *series) {
    const Buffer *keys[] = {&series->key, &series[1].key};
    const char *start = memmem(line.data, line.size, keys[0]->data, keys[0]->size);
    Slice rest = start ? scan_between(start + keys[0]->size, line.data + line.size) : slice_of("");
    const char *end = memmem(rest.data, rest.size, keys[1]->data, keys[1]->size);
    return scan_between(rest.data, end ? end : rest.data);
}

void discovery_announce(Discovery *discovery, const DiscoveryModel *model, Slice lines) {
    uint64_t sessions = mqtt_status(discovery->client).new_sessions;
    if (discovery->sessions != sessions) { /* a broker that forgets keeps nothing retained either */
        discovery->sessions = sessions;
        discovery->count = 0;
    }
    if (!discovery->prefix || discovery->count == DISCOVERY_MAX_DEVICES) {
        return;
    }
    WrittenFields fields = written_fields_new(model->spec, model->options);
    const WrittenField *series = NULL;
    uint64_t shape = 0;
    for (const WrittenField *field = fields.items; field < fields.items + fields.count; field++) {
        series = field->kind == WRITTEN_SERIES ? field : series;
        shape += wire_hash(slice_of(field->name));
    }
    uint64_t id =
        wire_hash(slice_of(model->topic)) + 3 * wire_hash(slice_of(model->options->agent));
    if (!series) {
        announce_device(discovery, &(Device){model, &fields, {0}, id}, shape);
    }
    while (series && lines.size > 0 && discovery->count < DISCOVERY_MAX_DEVICES) {
        Slice name = series_in(scan_line(&lines), series);
        announce_device(discovery, &(Device){model, &fields, name, id ^ wire_hash(name)}, shape);
    }
    written_fields_free(&fields);
}
