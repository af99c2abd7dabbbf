/* Tells a broker when an incident starts, worsens or ends. */
#pragma once

#include "daemon/io/mqtt/mqtt.h"
#include "daemon/learner/learner.h"

/* Starts as {0}. */
typedef struct {
    RecentMap told; /* by model: the digests of the incidents that it had, with theirs as the tag */
} IncidentNotices;

/* `topic` is that of the model's predictions. At first it tells of the incidents that go on. */
void incident_notices_send(IncidentNotices *notices, MqttClient *client, const char *topic,
                           const Learner *learner, const char *agent);
/* Whether that would send anything. */
bool incident_notices_are_due(const IncidentNotices *notices, const Learner *learner);
void incident_notices_free(IncidentNotices *notices);
