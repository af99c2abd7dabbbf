/* Keeps a view fresh by asking every member for its status, and hands the topology to members
 * that lack it. It asks ever less often while nobody watches and no agent comes or goes. Everything
 * here runs on the loop's thread. */
#pragma once

#include "daemon/io/http/client.h"
#include "proto/fleet/fleet_view.h"

typedef struct Poller Poller;

typedef struct {
    uint64_t polls;
    uint64_t failed_polls;
    uint64_t interval_ms; /* at the present pace, with nobody waiting */
} PollerCounters;

/* `client` and `view` must outlive the poller; free the client first, which ends its calls. */
Poller *poller_new(Loop *loop, HttpClient *client, FleetView *view, Topology *topology,
                   uint64_t report_ms);
void poller_free(Poller *poller);
/* Calls back after each answer or failure, and a few times a second. */
void poller_on_news(Poller *poller, LoopCallback callback, void *context);
/* Also changes the view's topology. With `announce`, every agent that is up gets the topology at
 * once, those that it leaves out included. */
void poller_set_topology(Poller *poller, Topology *topology, bool announce);
bool poller_is_announcing(const Poller *poller);

/* Polls briskly again. Returns when the last lull ended: reports from before then are old. Where
 * reports ride on gossip, bytes are dear: this does nothing, and returns 0. */
uint64_t poller_note_watcher(Poller *poller);
/* Call every second while more gossip is all that a model lacks. Polls then tell the agents so,
 * unless bytes are dear. */
void poller_ask_for_exchanges(Poller *poller);
/* How old a moment a verdict must be about, for there to be a poll to note the rows and a later one
 * to find them learned. */
uint64_t poller_lag_ms(const Poller *poller);
/* Polls faster for the next second, since someone is waiting. */
void poller_hurry(Poller *poller);
/* Also has the agents flush, for someone who has been waiting so long. */
void poller_note_wait(Poller *poller, uint64_t waited_ms);
/* An agent that first heard of the wait now would share rows that came after it. */
void poller_end_wait(Poller *poller);
/* Whether every member has answered a poll sent after `since_ms`, or has failed one since. */
bool poller_has_heard_since(const Poller *poller, uint64_t since_ms);
PollerCounters poller_counters(const Poller *poller);
