#include "daemon/coordinator/poller.h"

#include "daemon/coordinator/gatherer.h"
#include "daemon/io/log.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TICK_MS = 50,
    CALL_TIMEOUT_MS = 4000,
    /* An agent whose polls take longer than this is on a slow link: they then get several times as
     * long, and come several times as far apart. */
    SLOW_POLL_MS = 500,
    SLOW_POLL_SPAN = 6,
    MAX_CALL_TIMEOUT_MS = 32000,
    HURRY_MS = 1000,
    FLUSH_MS = 1500, /* after the last sign of a wait */
    CALM_MS = 50000, /* between two polls of one agent, once the fleet has long been left alone */
    /* The same while someone watches or waits: so much for each member, within these bounds. */
    BRISK_MS_PER_AGENT = 10,
    HURRIED_MS_PER_AGENT = 4,
    MIN_BRISK_MS = 500,
    MIN_HURRIED_MS = 40,
    MAX_INTERVAL_MS = 2000,
    LAG_POLLS = 2,
    MAX_OFFERS = 32, /* under way at once; each holds a copy of the topology */
};

/* One agent. It outlives its membership while a call to it is under way. */
typedef struct Contact {
    struct Contact *next;
    Poller *poller;
    Member member;
    bool is_member;
    size_t index; /* among the members */
    bool is_polling;
    bool is_failing;
    bool needs_topology;
    bool is_offering;
    bool has_declined; /* the last offer, which was logged */
    uint64_t asked_ms;
    uint64_t timeout_ms;
    uint64_t took_ms;  /* the last poll that was answered */
    uint64_t delay_ms; /* between polls on a slow link; else 0 */
    uint64_t lag_ms;   /* that its reports have on a slow link; else 0 */
    uint64_t heard_ms; /* when the last answered poll was sent, or the last failure came */
} Contact;

struct Poller {
    HttpClient *client;
    FleetView *view;
    Topology *topology;
    Timer *timer;
    Contact *contacts;
    size_t offers;
    Gatherer gatherer;
    uint64_t stirred_ms; /* someone last looked, or an agent came or went */
    uint64_t woken_ms;   /* the last stir that ended a lull */
    uint64_t hurried_ms; /* since when */
    uint64_t urged_ms;   /* the start of the hurry, or of the latest wait within it */
    uint64_t hurry_until_ms;
    uint64_t flush_until_ms;
    PollerCounters counters;
    LoopCallback on_news;
    void *context;
};

static Pace pace_of(const Poller *poller) {
    size_t brisk_ms = size_max(MIN_BRISK_MS, BRISK_MS_PER_AGENT * poller->topology->count);
    return (Pace){size_min(brisk_ms, MAX_INTERVAL_MS), CALM_MS};
}

/* The pause after a poll that was sent then, unless someone waits. */
static uint64_t paced_ms(const Poller *poller, uint64_t asked_ms) {
    return pace_pause_ms(pace_of(poller), poller->stirred_ms, asked_ms);
}

static uint64_t interval_ms(const Poller *poller, uint64_t asked_ms, uint64_t now_ms) {
    size_t hurried_ms = size_max(MIN_HURRIED_MS, HURRIED_MS_PER_AGENT * poller->topology->count);
    return now_ms < poller->hurry_until_ms
               ? pace_waiting_ms(size_min(hurried_ms, MAX_INTERVAL_MS),
                                 now_ms - u64_min(poller->urged_ms, now_ms))
               : paced_ms(poller, asked_ms);
}

static bool is_lull(const Poller *poller, uint64_t now_ms) {
    return paced_ms(poller, now_ms) > pace_of(poller).brisk_ms;
}

static void stir(Poller *poller) {
    uint64_t now_ms = clock_now().monotonic_ms;
    if (is_lull(poller, now_ms)) {
        poller->woken_ms = now_ms;
    }
    poller->stirred_ms = now_ms;
}

static void on_offer_answered(void *context, const HttpResult *result) {
    Contact *contact = context;
    contact->is_offering = false;
    contact->poller->offers--;
    bool declined = result->error != NULL && result->status != 0;
    if (declined && !contact->has_declined) {
        log_warning("%s did not take the topology: %s", contact->member.id, result->error->message);
    }
    contact->has_declined = declined;
    contact->poller->on_news(contact->poller->context);
}

static void offer_topology(Contact *contact) {
    Poller *poller = contact->poller;
    Buffer body = {0};
    topology_encode(poller->topology, &body);
    HttpCall call = {.agent = &contact->member,
                     .method = "PUT",
                     .path = "/v1/topology",
                     .body = buffer_slice(&body),
                     .timeout_ms = contact->timeout_ms};
    contact->needs_topology = false;
    contact->is_offering = true;
    poller->offers++;
    http_client_call(poller->client, &call, on_offer_answered, contact);
    buffer_free(&body);
}

/* Version 1 comes from a fleet file, which must never overrule what agents already hold. */
static bool lacks_topology(const AgentReport *report, const Topology *topology) {
    if (report == NULL || topology->version == 1 ||
        report->pending_topology_version >= topology->version) {
        return false;
    }
    return report->topology_version != topology->version
               ? report->topology_version < topology->version
               : report->topology_hash < topology->hash;
}

/* One slow answer may be a stall, so it takes two to space the polls out. */
static void follow_pace(Contact *contact, bool is_answered) {
    size_t took_ms = size_min(clock_now().monotonic_ms - contact->asked_ms, MAX_CALL_TIMEOUT_MS);
    if (is_answered) {
        size_t usual_ms = size_min(took_ms, contact->took_ms);
        contact->took_ms = took_ms;
        contact->delay_ms = usual_ms > SLOW_POLL_MS ? SLOW_POLL_SPAN * usual_ms : 0;
        contact->lag_ms = took_ms > SLOW_POLL_MS ? contact->delay_ms + 2 * took_ms : 0;
        fleet_view_note_delay(contact->poller->view, contact->index, contact->lag_ms);
    }
    contact->timeout_ms =
        size_min(size_max((is_answered ? SLOW_POLL_SPAN : 2) * took_ms, CALL_TIMEOUT_MS),
                 MAX_CALL_TIMEOUT_MS);
}

static void on_poll_answered(void *context, const HttpResult *result) {
    Contact *contact = context;
    Poller *poller = contact->poller;
    const char *id = contact->member.id;
    contact->is_polling = false;
    if (!contact->is_member) {
        return;
    }
    if (contact->is_failing != (result->error != NULL)) {
        stir(poller);
    }
    contact->is_failing = result->error != NULL;
    follow_pace(contact, !contact->is_failing);
    if (result->error != NULL) {
        poller->counters.failed_polls++;
        contact->heard_ms = clock_now().monotonic_ms;
        fleet_view_add_failure(poller->view, id, result->error);
    } else {
        contact->heard_ms = contact->asked_ms;
        fleet_view_add_answer(poller->view, id, result->body, contact->asked_ms);
        contact->needs_topology =
            lacks_topology(fleet_view_report(poller->view, contact->index), poller->topology);
    }
    poller->on_news(poller->context);
}

static uint64_t flush_at(const Poller *poller, uint64_t now_ms) {
    return now_ms < poller->flush_until_ms ? fleet_view_flush(poller->view) : 0;
}

static void poll_status(Contact *contact, uint64_t now_ms) {
    char path[64];
    snprintf(path, sizeof path, "/v1/status?flush=%" PRIu64, flush_at(contact->poller, now_ms));
    HttpCall call = {.agent = &contact->member, .path = path, .timeout_ms = contact->timeout_ms};
    contact->is_polling = true;
    contact->asked_ms = now_ms;
    contact->poller->counters.polls++;
    http_client_call(contact->poller->client, &call, on_poll_answered, contact);
}

/* A report does not go stale while nobody asks for the next. */
static bool is_poll_due(Contact *contact, uint64_t now_ms) {
    const Poller *poller = contact->poller;
    uint64_t rested_ms = now_ms - contact->asked_ms;
    if (contact->asked_ms && rested_ms > MAX_INTERVAL_MS) {
        fleet_view_note_delay(poller->view, contact->index, contact->lag_ms + rested_ms);
    }
    return contact->asked_ms == 0 ||
           rested_ms >= interval_ms(poller, contact->asked_ms, now_ms) + contact->delay_ms;
}

static bool is_polled(const Contact *contact) {
    return contact->is_member && fleet_view_polls(contact->poller->view, contact->index);
}

/* The agent that has just gathered the reports stands for all: gossip does the rest. */
static void follow_gateway(Contact *contact) {
    const Poller *poller = contact->poller;
    if (!contact->is_member || is_polled(contact) ||
        contact->heard_ms == poller->gatherer.heard_ms) {
        return;
    }
    contact->heard_ms = poller->gatherer.heard_ms;
    contact->is_failing = !fleet_view_is_direct(poller->view, contact->index);
    contact->timeout_ms = MAX_CALL_TIMEOUT_MS;
    contact->needs_topology =
        !contact->is_failing &&
        lacks_topology(fleet_view_report(poller->view, contact->index), poller->topology);
}

static void on_tick(void *context) {
    Poller *poller = context;
    uint64_t now_ms = clock_now().monotonic_ms;
    uint64_t interval = interval_ms(poller, 0, now_ms);
    /* Polls go out in small groups, so that their answers never hold up the loop for long. */
    uint64_t allowance = size_max(16, (size_t)2 * TICK_MS * poller->topology->count / interval);
    for (Contact **link = &poller->contacts; *link != NULL;) {
        Contact *contact = *link;
        follow_gateway(contact);
        if (contact->needs_topology && !contact->is_offering && poller->offers < MAX_OFFERS) {
            offer_topology(contact);
        }
        if (is_polled(contact) && !contact->is_polling && is_poll_due(contact, now_ms) &&
            allowance > 0) {
            poll_status(contact, now_ms);
            allowance--;
        }
        if (contact->is_member || contact->is_polling || contact->is_offering ||
            contact->needs_topology) {
            link = &contact->next;
        } else {
            *link = contact->next;
            free(contact);
        }
    }
    gatherer_tick(&poller->gatherer, poller->topology, paced_ms(poller, poller->gatherer.ended_ms),
                  now_ms < poller->hurry_until_ms ? poller->hurried_ms : 0,
                  flush_at(poller, now_ms));
    poller->on_news(poller->context);
}

static void enrol_members(Poller *poller) {
    const Topology *topology = poller->topology;
    bool *has_contact = mem_alloc(topology->count, sizeof *has_contact);
    for (Contact *contact = poller->contacts; contact != NULL; contact = contact->next) {
        size_t member = member_find(topology->members, topology->count, contact->member.id);
        contact->is_member = member < topology->count;
        if (contact->is_member) {
            contact->member = topology->members[member];
            contact->index = member;
            has_contact[member] = true;
        }
    }
    for (size_t i = topology->count; i-- > 0;) {
        if (!has_contact[i]) {
            Contact contact = {poller->contacts,
                               poller,
                               topology->members[i],
                               .is_member = true,
                               .index = i,
                               .is_failing = !fleet_view_polls(poller->view, i),
                               .timeout_ms = CALL_TIMEOUT_MS};
            poller->contacts = mem_copy(&contact, 1, sizeof contact);
        }
    }
    free(has_contact);
}

Poller *poller_new(Loop *loop, HttpClient *client, FleetView *view, Topology *topology,
                   uint64_t report_ms) {
    Poller *poller = mem_alloc(1, sizeof *poller);
    poller->client = client;
    poller->view = view;
    poller->stirred_ms = poller->woken_ms = clock_now().monotonic_ms;
    poller->gatherer = (Gatherer){.client = client, .view = view, .report_ms = report_ms};
    poller->topology = topology_retain(topology);
    poller->timer = timer_new(loop, on_tick, poller);
    enrol_members(poller);
    return poller;
}

void poller_on_news(Poller *poller, LoopCallback callback, void *context) {
    poller->on_news = callback;
    poller->context = context;
    timer_start(poller->timer, 0, TICK_MS);
}

void poller_free(Poller *poller) {
    if (poller == NULL) {
        return;
    }
    while (poller->contacts != NULL) {
        Contact *contact = poller->contacts;
        poller->contacts = contact->next;
        free(contact);
    }
    gatherer_free(&poller->gatherer);
    timer_free(poller->timer);
    topology_release(poller->topology);
    free(poller);
}

void poller_set_topology(Poller *poller, Topology *topology, bool announce) {
    topology_retain(topology);
    topology_release(poller->topology);
    poller->topology = topology;
    fleet_view_set_topology(poller->view, topology);
    enrol_members(poller);
    for (Contact *contact = poller->contacts; contact != NULL; contact = contact->next) {
        contact->needs_topology = announce && !contact->is_failing;
    }
    poller_hurry(poller);
}

bool poller_is_announcing(const Poller *poller) {
    for (const Contact *contact = poller->contacts; contact != NULL; contact = contact->next) {
        if ((contact->needs_topology && !contact->has_declined) || contact->is_offering) {
            return true;
        }
    }
    return false;
}

static void hurry(Poller *poller, uint64_t now_ms) {
    poller->hurried_ms = now_ms < poller->hurry_until_ms ? poller->hurried_ms : now_ms;
    poller->urged_ms = u64_max(poller->urged_ms, poller->hurried_ms);
    poller->hurry_until_ms = now_ms + HURRY_MS;
}

static void urge(Poller *poller, uint64_t now_ms, uint64_t waited_ms) {
    poller->urged_ms = u64_max(poller->urged_ms, now_ms - u64_min(waited_ms, now_ms));
    hurry(poller, now_ms);
    stir(poller);
}

void poller_hurry(Poller *poller) {
    urge(poller, clock_now().monotonic_ms, 0);
}

uint64_t poller_note_watcher(Poller *poller) {
    if (poller->gatherer.report_ms) {
        return 0;
    }
    stir(poller);
    return poller->woken_ms;
}

void poller_ask_for_exchanges(Poller *poller) {
    uint64_t now_ms = clock_now().monotonic_ms;
    if (poller->gatherer.report_ms) {
        return;
    }
    if (!is_lull(poller, now_ms)) {
        hurry(poller, now_ms);
    }
    fleet_view_note_wait(poller->view, now_ms, now_ms);
    poller->flush_until_ms = now_ms + FLUSH_MS;
}

uint64_t poller_lag_ms(const Poller *poller) {
    uint64_t pause_ms = paced_ms(poller, clock_now().monotonic_ms);
    return poller->gatherer.report_ms ? FLEET_VIEW_LAG_MS
                                      : u64_max(FLEET_VIEW_LAG_MS, LAG_POLLS * pause_ms);
}

void poller_note_wait(Poller *poller, uint64_t waited_ms) {
    uint64_t now_ms = clock_now().monotonic_ms;
    fleet_view_note_wait(poller->view, now_ms, waited_ms);
    poller->flush_until_ms = now_ms + FLUSH_MS;
    urge(poller, now_ms, waited_ms);
}

void poller_end_wait(Poller *poller) {
    poller->flush_until_ms = 0;
}

bool poller_has_heard_since(const Poller *poller, uint64_t since_ms) {
    for (const Contact *contact = poller->contacts; contact != NULL; contact = contact->next) {
        if (contact->is_member && contact->heard_ms <= since_ms) {
            return false;
        }
    }
    return true;
}

PollerCounters poller_counters(const Poller *poller) {
    PollerCounters counters = poller->counters;
    counters.interval_ms = paced_ms(poller, clock_now().monotonic_ms);
    return counters;
}
