#include "daemon/io/log.h"
#include "daemon/node/ingest/feed_port.h"
#include "daemon/node/ingest/mqtt.h"
#include "daemon/node/routes/commands.h"
#include "daemon/node/routes/relay.h"
#include "daemon/node/routes/routes.h"
#include "daemon/node/startup.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <malloc.h>

enum {
    MAX_TICK_MS = 100,
    MAX_JSON_VALUES = 100000,
    HEAP_BLOCK_BYTES = 16 << 20,
    HEAP_SPARE_BYTES = 64 << 20,
    LULL_MS = 1000,
    LULL_LOG_BYTES = 1 << 20,
};

/* Faulting in fresh pages for each piece costs more than parsing it. So the heap keeps what is
 * freed while rows pour in, and gives it back in a lull. */
static void keep_freed_memory(void) {
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, HEAP_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, HEAP_SPARE_BYTES);
}

static void return_memory_in_lull(Node *node, Instant now) {
    if (now.monotonic_ms - node->lull_checked_ms < LULL_MS) {
        return;
    }
    uint64_t position = record_log_stats(node->store.log).end.position;
    if (position - node->lull_position < LULL_LOG_BYTES && node->running_jobs == 0) {
        malloc_trim(0);
    }
    node->lull_checked_ms = now.monotonic_ms;
    node->lull_position = position;
}

static void on_tick(void *context) {
    Node *node = context;
    Instant now = clock_now();
    return_memory_in_lull(node, now);
    agent_tick(node->agent, now);
    node_pump(node);
    timer_start(node->ticker, u64_min(agent_tick_ms(node->agent), MAX_TICK_MS), 0);
}

static void on_request(void *context, const char *caller, Slice frame, Buffer *reply) {
    Node *node = context;
    agent_on_request(node->agent, caller, frame, clock_now(), reply);
    node_pump(node);
}

static void on_reply(void *context, const char *peer, Slice frame) {
    Node *node = context;
    agent_on_reply(node->agent, peer, frame, clock_now());
    node_pump(node);
}

static void on_link_failure(void *context, const char *peer, const Error *cause) {
    Node *node = context;
    agent_on_link_failure(node->agent, peer, cause, clock_now());
    node_pump(node);
}

static void on_line(void *context, const char *peer, LineEvent event) {
    Node *node = context;
    agent_on_line(node->agent, peer, event == LINE_BORROWED, clock_now());
    node_pump(node);
}

static void on_stop_signal(void *context) {
    loop_stop(((Node *)context)->loop);
}

static bool load_configuration(Node *node, Error *error) {
    const Fleet *fleet = node->options.fleet;
    size_t index = 0;
    if (!fleet_find_agent(fleet, node->options.id, &index, error) ||
        !(node->credentials = credentials_load(fleet, node->options.id, error))) {
        return false;
    }
    const Member *member = node->member = &fleet->members[index];
    node->config = &fleet->agents[index];
    const char *listen = node->config->listen;
    const Credentials *credentials = node->credentials;
    return (!member_is_dialable(member) ||
            credentials_allow_listening(credentials, PORT_GOSSIP, &member->gossip, listen,
                                        error)) &&
           credentials_allow_listening(credentials, PORT_HTTP, &member->http, listen, error) &&
           (member->feed.port == 0 ||
            credentials_allow_listening(credentials, PORT_FEED, &member->feed, listen, error));
}

/* HTTP comes last, so an agent that answers there has every port open. */
static bool open_ports(Node *node, Error *error) {
    LinksConfig links = {.address = node->member->gossip,
                         .listen = node->config->listen,
                         .credentials = node->credentials,
                         .max_frame_bytes = GOSSIP_MAX_FRAME_BYTES,
                         .timeout_ms = node->options.fleet->gossip.timeout_ms,
                         .context = node,
                         .on_request = on_request,
                         .on_reply = on_reply,
                         .on_failure = on_link_failure,
                         .on_line = on_line,
                         .id = node->options.id,
                         .heartbeat_ms = node->options.fleet->gossip.heartbeat.calm_ms};
    HttpServerConfig http = {.address = node->member->http,
                             .listen = node->config->listen,
                             .credentials = node->credentials,
                             .routes = NODE_ROUTES,
                             .max_json_values = MAX_JSON_VALUES,
                             .context = node};
    const MqttConfig *mqtt = &node->config->mqtt;
    MqttOwner owner = {node->member, node->options.state_folder, node->is_state_new};
    return (node->links = links_new(node->loop, &links, error)) &&
           (node->member->feed.port == 0 || (node->feed = feed_port_new(node, error))) &&
           (mqtt->broker.port == 0 ||
            (node->mqtt = node_mqtt_new(node->loop, mqtt, &owner, node->ingest, error))) &&
           (node->http = http_server_new(node->loop, &http, error));
}

static bool start(Node *node, Error *error) {
    if (!load_configuration(node, error) || !(node->loop = loop_new(error))) {
        return false;
    }
    node->started_s = clock_now().wall_s;
    node->commands = commands_new(node);
    node->relay = relay_new(node);
    if (!startup_open_state(node, error)) {
        return false;
    }
    node->ingest = ingest_new(node);
    loop_on_stop_signal(node->loop, on_stop_signal, node);
    if (!open_ports(node, error)) {
        return false;
    }
    node->ticker = timer_new(node->loop, on_tick, node);
    timer_start(node->ticker, 0, 0);
    char address[ADDRESS_TEXT_SIZE];
    log_info("serving on %s with %" PRIu64 " rows; state in %s",
             address_text(&node->member->http, address), node_count_kept_rows(node, NULL).rows,
             node->options.state_folder);
    return true;
}

/* Answers what is under way, and saves. Rows not yet learned stay in the log. */
static void wind_down(Node *node) {
    agent_stop(node->agent);
    node_mqtt_stop(node->mqtt);
    ingest_close(node->ingest);
    timer_free(node->ticker);
    if (node->links) {
        links_free(node->links);
        node->links = NULL;
    }
    node_pump(node);
    loop_finish_work(node->loop);
    agent_request_save(node->agent);
    node_pump(node);
    loop_finish_work(node->loop);
}

static void release(Node *node) {
    node_mqtt_free(node->mqtt);
    feed_port_free(node->feed);
    if (node->http) {
        http_server_free(node->http);
    }
    reader_free(node->question_reader);
    features_release(node->question_features);
    commands_free(node->commands);
    relay_free(node->relay);
    ingest_free(node->ingest);
    node->ingest = NULL;
    if (node->loop) {
        loop_finish_work(node->loop);
        loop_free(node->loop);
    }
    node_drop_unsent(node);
    agent_free(node->agent);
    store_close(&node->store);
    disk_close(&node->lock);
    if (node->credentials) {
        credentials_free(node->credentials);
    }
}

bool node_run(const NodeOptions *options, Error *error) {
    Node node = {.options = *options};
    keep_freed_memory();
    bool started = start(&node, error);
    if (started) {
        loop_run(node.loop);
        log_info("stopping");
    }
    if (node.ingest) {
        wind_down(&node);
    }
    release(&node);
    return started;
}

bool node_check(const NodeOptions *options, Error *error) {
    Node node = {.options = *options};
    bool is_sound = load_configuration(&node, error);
    for (size_t i = 0; is_sound && i < options->fleet->recipe_count; i++) {
        is_sound = agent_check_recipe(options->fleet->recipes[i], error);
    }
    release(&node);
    return is_sound;
}
