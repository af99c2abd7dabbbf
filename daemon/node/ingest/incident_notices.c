#include "daemon/node/ingest/incident_notices.h"

#include "proto/base/memory.h"

#include <stdlib.h>

static const RecentEntry *told_of(const IncidentNotices *notices, const Learner *learner) {
    return recent_map_find(&notices->told, slice_of(learner_recipe(learner)->name));
}

bool incident_notices_are_due(const IncidentNotices *notices, const Learner *learner) {
    const GuardView *view = learner_guard(learner);
    const RecentEntry *told = told_of(notices, learner);
    return view && (!told || told->tag != view->incident_digest);
}

static bool is_new(const RecentEntry *told, const Incident *incident) {
    if (!told) {
        return incident->outcome == ENDING_NONE;
    }
    const uint64_t *digests = told->value;
    uint64_t digest = incident_digest(incident);
    bool is_known = false;
    for (size_t i = 0; i < told->size / sizeof digest; i++) {
        is_known |= digests[i] == digest;
    }
    return !is_known;
}

void incident_notices_send(IncidentNotices *notices, MqttClient *client, const char *topic,
                           const Learner *learner, const char *agent) {
    const GuardView *view = learner_guard(learner);
    const RecentEntry *told = told_of(notices, learner);
    Buffer lines = {0};
    Buffer digests = {0};
    for (size_t i = view->incident_count; i-- > 0;) {
        const Incident *incident = &view->incidents[i];
        uint64_t digest = incident_digest(incident);
        buffer_append(&digests, &digest, sizeof digest);
        if (is_new(told, incident)) {
            cJSON *json = incident_to_json(incident, &learner_recipe(learner)->model, agent);
            json_print(json, false, &lines);
            buffer_append_text(&lines, "\n");
            cJSON_Delete(json);
        }
    }
    recent_map_put(&notices->told, slice_of(learner_recipe(learner)->name), view->incident_digest,
                   buffer_slice(&digests));
    char *own_topic = mem_printf("%s%s", topic, MQTT_INCIDENT_LEVEL);
    mqtt_publish(client, OUTBOX_INCIDENT, own_topic, buffer_slice(&lines));
    free(own_topic);
    buffer_free(&digests);
    buffer_free(&lines);
}

void incident_notices_free(IncidentNotices *notices) {
    recent_map_free(&notices->told);
}
