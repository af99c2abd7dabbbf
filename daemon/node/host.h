/* What the parts of a running agent share. All of it belongs to the loop's thread. */
#pragma once

#include "daemon/agent/agent.h"
#include "daemon/io/disk.h"
#include "daemon/io/http/server.h"
#include "daemon/io/link/links.h"
#include "daemon/node/node.h"
#include "daemon/node/store/store.h"

typedef struct Commands Commands;
typedef struct FeedPort FeedPort;
typedef struct Ingest Ingest;
typedef struct NodeMqtt NodeMqtt;
typedef struct Relay Relay;

typedef struct {
    NodeOptions options;
    const Member *member;
    const AgentConfig *config;
    Credentials *credentials;
    Loop *loop;
    Timer *ticker;

    DiskFile lock;
    bool is_state_new; /* this start made it */
    Store store;
    Agent *agent;
    size_t running_jobs;
    Effect *unsent; /* what waits for the links to open: one exchange for each neighbour */
    size_t unsent_count;

    Ingest *ingest;
    Commands *commands;
    Relay *relay;
    Links *links;
    HttpServer *http;
    FeedPort *feed;
    NodeMqtt *mqtt;

    uint64_t lull_checked_ms;
    uint64_t lull_position; /* of the log, then */
    double started_s;
    uint64_t predicted_rows;
    size_t running_predictions;
    GiveWay give_way;
    /* Kept for small questions, since making a reader costs more than answering one. */
    RowReader *question_reader;
    FeatureMap *question_features; /* whose spec it reads under */
} Node;

/* pump.c */

/* Call after every event given to the agent. It carries out the effects, and wakes what waits. */
void node_pump(Node *node);
/* Whether the records that no snapshot covers are below storage.max_log_bytes. */
bool node_has_room(const Node *node, Error *error);
/* Drops what was never sent. */
void node_drop_unsent(Node *node);
