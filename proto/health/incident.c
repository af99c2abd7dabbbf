#include "proto/health/incident.h"

#include <string.h>

static void add_text(cJSON *json, const char *key, const char *text) {
    cJSON_AddItemToObject(json, key, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

cJSON *incident_to_json(const Incident *incident, const ModelSpec *spec, const char *agent) {
    static const char *const OUTCOMES[] = {NULL, "recovered", "shared", "released"};
    const Finding *finding = &incident->finding;
    bool has_size = finding->sign <= SIGN_ERRORS;
    Buffer reason = {0};
    finding_explain(finding, spec, &reason);
    cJSON *json = cJSON_CreateObject();
    add_text(json, "agent", agent);
    add_text(json, "series", incident->series.text);
    cJSON_AddNumberToObject(json, "start", incident->start_s);
    cJSON_AddNumberToObject(json, "end", incident->end_s);
    add_text(json, "health", HEALTH_NAMES[finding->health]);
    add_text(json, "column",
             finding->sign == SIGN_INHERITED
                 ? NULL
                 : column_spec_source(watched_column(spec, finding->column)));
    add_text(json, "direction",
             !has_size                ? NULL
             : finding->direction > 0 ? "high"
             : finding->direction < 0 ? "low"
                                      : "both");
    cJSON_AddNumberToObject(json, "size", has_size ? finding_rough_size(finding) : NAN);
    add_text(json, "reason", buffer_slice(&reason).data);
    add_text(json, "outcome", OUTCOMES[incident->outcome]);
    buffer_free(&reason);
    return json;
}

uint64_t incident_digest(const Incident *incident) {
    const double parts[] = {incident->start_s, incident->finding.health, incident->outcome};
    return wire_hash(slice_of(incident->series.text)) ^
           wire_hash((Slice){(const char *)parts, sizeof parts});
}

void incident_encode(const Incident *incident, Buffer *out) {
    wire_put_text(out, incident->series.text);
    wire_put_slice(out, (Slice){(const char *)&incident->finding, sizeof(Finding)});
    wire_put_f64(out, incident->start_s);
    wire_put_f64(out, incident->end_s);
    wire_put_u8(out, (uint8_t)incident->outcome);
    wire_put_slice(out, (Slice){(const char *)&incident->change, sizeof(SensorChange)});
    wire_put_f64(out, incident->change_number);
}

static void get_struct(WireReader *reader, void *place, size_t size) {
    Slice bytes = wire_get_slice(reader);
    reader->failed |= bytes.size != size;
    if (!reader->failed) {
        memcpy(place, bytes.data, size);
    }
}

Incident incident_decode(WireReader *reader, const ModelSpec *spec) {
    Incident incident = {0};
    wire_get_text(reader, incident.series.text, sizeof incident.series.text);
    get_struct(reader, &incident.finding, sizeof(Finding));
    incident.start_s = wire_get_f64(reader);
    incident.end_s = wire_get_f64(reader);
    incident.outcome = wire_get_u8(reader);
    get_struct(reader, &incident.change, sizeof(SensorChange));
    incident.change_number = wire_get_f64(reader);
    reader->failed |=
        incident.outcome > ENDING_RELEASED || !finding_is_sound(&incident.finding, spec);
    return incident;
}
