/* On NNG's HTTP client, which the daemon has loaded anyway: libcurl and what it links would add
 * 1.4 MB to every agent. */
#include "daemon/io/http_client.h"

#include "daemon/io/endpoint.h"
#include "daemon/io/loop_private.h"
#include "proto/base/memory.h"

#include <nng/supplemental/http/http.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    DEFAULT_TIMEOUT_MS = 5000,
    /* Well within the server's own limit, so that a call seldom meets a closed connection. */
    KEEP_IDLE_MS = 20000,
    MAX_ANSWER_BYTES = 64 << 20,
};

typedef enum { STEP_IDLE, STEP_CONNECT, STEP_SEND, STEP_READ_HEAD, STEP_READ_BODY } Step;

/* One connection, and the call that is using it. */
typedef struct Channel {
    HttpClient *client;
    Member agent;
    Step step;
    bool as_ipv6;
    bool is_reused;
    nng_http_client *dialer;
    nng_http_conn *connection;
    nng_aio *aio;
    LoopEvent stepped;
    Timer *timer; /* the call's deadline, or the end of an idle connection */
    TAILQ_ENTRY(Channel) entry;

    nng_http_req *request;
    nng_http_res *response;
    Buffer body;
    uint64_t timeout_ms;
    int setup_result; /* not 0 when a step could not start */
    HttpCallback callback;
    void *context;
} Channel;

struct HttpClient {
    Loop *loop;
    const Credentials *credentials;
    TAILQ_HEAD(, Channel) channels; /* the longest unused first */
};

static void disconnect(Channel *channel) {
    if (channel->connection) {
        nng_http_conn_close(channel->connection);
    }
    if (channel->dialer) {
        nng_http_client_free(channel->dialer);
    }
    channel->connection = NULL;
    channel->dialer = NULL;
}

static void forget_call(Channel *channel) {
    if (channel->request) {
        nng_http_req_free(channel->request);
    }
    if (channel->response) {
        nng_http_res_free(channel->response);
    }
    channel->request = NULL;
    channel->response = NULL;
    channel->step = STEP_IDLE;
    buffer_free(&channel->body);
}

static void channel_free(Channel *channel) {
    nng_aio_stop(channel->aio);
    if (channel->step == STEP_CONNECT && channel->stepped.is_posted && channel->setup_result == 0 &&
        nng_aio_result(channel->aio) == 0) {
        channel->connection = nng_aio_get_output(channel->aio, 0);
    }
    loop_withdraw(channel->client->loop, &channel->stepped);
    disconnect(channel);
    nng_aio_free(channel->aio);
    forget_call(channel);
    timer_free(channel->timer);
    TAILQ_REMOVE(&channel->client->channels, channel, entry);
    free(channel);
}

static void fail(Channel *channel, const Error *error) {
    HttpCallback callback = channel->callback;
    void *context = channel->context;
    channel_free(channel);
    callback(context, &(HttpResult){.body = slice_of(""), .error = error});
}

static void explain_status(unsigned status, Slice body, Error *error) {
    cJSON *json = json_parse(body, error);
    const char *message = json_get_text(json_get(json, "error"), "message");
    if (*message) {
        error_format(error, error_kind_of_status(status), "%s", message);
    } else {
        error_format(error, error_kind_of_status(status), "HTTP status %u", status);
    }
    cJSON_Delete(json);
}

static void finish(Channel *channel) {
    HttpCallback callback = channel->callback;
    void *context = channel->context;
    Buffer body = buffer_take(&channel->body);
    HttpResult result = {nng_http_res_get_status(channel->response), buffer_slice(&body), NULL};
    Error error;
    if (result.status / 100 != 2) {
        explain_status(result.status, result.body, &error);
        result.error = &error;
    }
    const char *connection = nng_http_res_get_header(channel->response, "Connection");
    if (connection && strcasecmp(connection, "close") == 0) {
        channel_free(channel);
    } else {
        forget_call(channel);
        timer_start(channel->timer, KEEP_IDLE_MS, 0);
    }
    callback(context, &result);
    buffer_free(&body);
}

/* On NNG's threads. */
static void post_step(void *context) {
    Channel *channel = context;
    loop_post(channel->client->loop, &channel->stepped);
}

static int make_dialer(Channel *channel) {
    const TlsIdentity *identity = credentials_tls(channel->client->credentials, PORT_HTTP);
    char text[URL_SIZE];
    endpoint_url(identity ? "https" : "http", &channel->agent.http, channel->as_ipv6, text);
    nng_url *url;
    int result = nng_url_parse(&url, text);
    if (result == 0) {
        result = nng_http_client_alloc(&channel->dialer, url);
        nng_url_free(url);
    }
    if (result == 0 && identity) {
        nng_tls_config *tls;
        result = endpoint_tls(identity, channel->agent.id, &tls);
        if (result == 0) {
            result = nng_http_client_set_tls(channel->dialer, tls);
            nng_tls_config_free(tls);
        }
    }
    return result;
}

static void start_connecting(Channel *channel) {
    disconnect(channel);
    channel->step = STEP_CONNECT;
    channel->is_reused = false;
    channel->setup_result = make_dialer(channel);
    if (channel->setup_result == 0) {
        nng_http_client_connect(channel->dialer, channel->aio);
    } else {
        post_step(channel);
    }
}

static void start_sending(Channel *channel) {
    channel->step = STEP_SEND;
    nng_http_conn_write_req(channel->connection, channel->request, channel->aio);
}

/* Our own daemons always give the length. */
static void start_reading_body(Channel *channel) {
    const char *length = nng_http_res_get_header(channel->response, "Content-Length");
    size_t size = length ? strtoul(length, NULL, 10) : 0;
    if (size > MAX_ANSWER_BYTES ||
        nng_http_res_get_header(channel->response, "Transfer-Encoding")) {
        fail(channel, &(Error){ERROR_UNAVAILABLE, "the answer has no length, or is too large"});
    } else if (size == 0) {
        finish(channel);
    } else {
        channel->step = STEP_READ_BODY;
        nng_aio_set_iov(channel->aio, 1, &(nng_iov){buffer_extend(&channel->body, size), size});
        nng_http_conn_read_all(channel->connection, channel->aio);
    }
}

static void on_step_failed(Channel *channel, int result) {
    if (channel->step == STEP_CONNECT && !channel->as_ipv6 &&
        endpoint_may_be_ipv6(&channel->agent.http, result)) {
        channel->as_ipv6 = true;
        start_connecting(channel);
    } else if (channel->is_reused && channel->step != STEP_READ_BODY) {
        /* The agent closed the kept connection, as it does when it restarts. */
        nng_http_res_reset(channel->response);
        start_connecting(channel);
    } else {
        Error error;
        endpoint_explain(result, &channel->agent.http, channel->step != STEP_CONNECT, &error);
        fail(channel, &error);
    }
}

static void on_stepped(void *context) {
    Channel *channel = context;
    int result = channel->setup_result != 0 ? channel->setup_result : nng_aio_result(channel->aio);
    if (result != 0) {
        on_step_failed(channel, result);
    } else if (channel->step == STEP_CONNECT) {
        channel->connection = nng_aio_get_output(channel->aio, 0);
        start_sending(channel);
    } else if (channel->step == STEP_SEND) {
        channel->step = STEP_READ_HEAD;
        nng_http_conn_read_res(channel->connection, channel->response, channel->aio);
    } else if (channel->step == STEP_READ_HEAD) {
        start_reading_body(channel);
    } else {
        finish(channel);
    }
}

static void on_timer(void *context) {
    Channel *channel = context;
    if (channel->step == STEP_IDLE) {
        channel_free(channel);
        return;
    }
    Error error;
    endpoint_explain_timeout(channel->timeout_ms, &channel->agent.http,
                             channel->step != STEP_CONNECT, &error);
    fail(channel, &error);
}

static int make_request(Channel *channel, const HttpCall *call) {
    if (nng_http_req_alloc(&channel->request, NULL) != 0 ||
        nng_http_res_alloc(&channel->response) != 0) {
        return NNG_ENOMEM;
    }
    nng_http_req *request = channel->request;
    char host[ADDRESS_TEXT_SIZE];
    int failed = nng_http_req_set_method(request, call->method ? call->method : "GET") ||
                 nng_http_req_set_uri(request, call->path) ||
                 nng_http_req_set_header(request, "Host", address_text(&call->agent->http, host));
    const char *token = credentials_token(channel->client->credentials);
    if (token) {
        char *value = mem_printf("Bearer %s", token);
        failed = failed || nng_http_req_set_header(request, "Authorization", value);
        free(value);
    }
    if (call->body.size > 0) {
        const char *type = call->content_type ? call->content_type : "application/json";
        failed = failed || nng_http_req_set_header(request, "Content-Type", type) ||
                 nng_http_req_copy_data(request, call->body.data, call->body.size);
    }
    return failed ? NNG_ENOMEM : 0;
}

/* Agents are polled in the same order each time, so the search ends near the head. */
static Channel *take_channel(HttpClient *client, const Member *agent) {
    Channel *channel;
    TAILQ_FOREACH(channel, &client->channels, entry) {
        if (channel->step == STEP_IDLE && channel->agent.http.port == agent->http.port &&
            strcmp(channel->agent.id, agent->id) == 0 &&
            strcmp(channel->agent.http.host, agent->http.host) == 0) {
            TAILQ_REMOVE(&client->channels, channel, entry);
            channel->is_reused = true;
            return channel;
        }
    }
    channel = mem_alloc(1, sizeof *channel);
    channel->client = client;
    channel->agent = *agent;
    channel->stepped = (LoopEvent){.callback = on_stepped, .context = channel};
    channel->timer = timer_new(client->loop, on_timer, channel);
    channel->setup_result = nng_aio_alloc(&channel->aio, post_step, channel);
    return channel;
}

void http_client_call(HttpClient *client, const HttpCall *call, HttpCallback callback,
                      void *context) {
    Channel *channel = take_channel(client, call->agent);
    TAILQ_INSERT_TAIL(&client->channels, channel, entry);
    channel->callback = callback;
    channel->context = context;
    channel->timeout_ms = call->timeout_ms > 0 ? call->timeout_ms : DEFAULT_TIMEOUT_MS;
    timer_start(channel->timer, channel->timeout_ms, 0);
    if (channel->setup_result == 0) {
        channel->setup_result = make_request(channel, call);
    }
    if (channel->setup_result != 0) {
        channel->step = STEP_CONNECT;
        channel->is_reused = false;
        post_step(channel);
    } else if (channel->connection) {
        start_sending(channel);
    } else {
        start_connecting(channel);
    }
}

HttpClient *http_client_new(Loop *loop, const Credentials *credentials, Error *error) {
    /* NNG starts its threads on first use, and this is the place to learn that it cannot. */
    nng_aio *first;
    int result = nng_aio_alloc(&first, NULL, NULL);
    if (result != 0) {
        error_format(error, ERROR_SYSTEM, "cannot start NNG: %s", nng_strerror(result));
        return NULL;
    }
    nng_aio_free(first);
    HttpClient *client = mem_alloc(1, sizeof *client);
    client->loop = loop;
    client->credentials = credentials;
    TAILQ_INIT(&client->channels);
    return client;
}

void http_client_free(HttpClient *client) {
    if (!client) {
        return;
    }
    for (Channel *channel = TAILQ_FIRST(&client->channels), *next; channel; channel = next) {
        next = TAILQ_NEXT(channel, entry);
        channel_free(channel);
    }
    free(client);
}
