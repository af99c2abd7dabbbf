/* libcurl's multi interface on the loop. NNG has an HTTP client too, but in 1.5 closing its TLS
 * connection blocks for good once the other side has gone. */
#include "daemon/io/http/client.h"

#include "daemon/io/loop_private.h"
#include "proto/base/memory.h"
#include "proto/fleet/tls_names.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_TIMEOUT_MS = 5000,
    CONNECT_TIMEOUT_MS = 12000, /* with TLS, over a link of two seconds */
    /* Within the server's own limit, so that a call seldom meets a closed connection, and above the
     * pause between calm polls, which then need no handshake. */
    KEEP_IDLE_S = 56,
    MAX_ANSWER_BYTES = 64 << 20,
};

typedef struct Call {
    HttpClient *client;
    CURL *curl;
    struct curl_slist *headers;
    struct curl_slist *route;
    char address[ADDRESS_TEXT_SIZE];
    uint64_t timeout_ms;
    Buffer answer;
    char detail[CURL_ERROR_SIZE];
    HttpCallback callback;
    void *context;
    TAILQ_ENTRY(Call) entry;
} Call;

typedef struct {
    HttpClient *client;
    curl_socket_t descriptor;
    Watch *watch;
} Socket;

struct HttpClient {
    Loop *loop;
    const Credentials *credentials;
    CURLM *multi;
    Timer *timer;
    TAILQ_HEAD(, Call) calls;
};

static void call_free(Call *call) {
    TAILQ_REMOVE(&call->client->calls, call, entry);
    curl_multi_remove_handle(call->client->multi, call->curl);
    curl_easy_cleanup(call->curl);
    curl_slist_free_all(call->headers);
    curl_slist_free_all(call->route);
    buffer_free(&call->answer);
    free(call);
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

/* The same fault gives the same words each time, which libcurl's own detail does not. */
static void explain_failure(const Call *call, CURLcode code, Error *error) {
    long cause = 0;
    curl_easy_getinfo(call->curl, CURLINFO_OS_ERRNO, &cause);
    if (code == CURLE_OPERATION_TIMEDOUT) {
        error_format(error, ERROR_UNAVAILABLE, "timed out: no answer within %" PRIu64 " ms",
                     call->timeout_ms);
    } else if (code == CURLE_COULDNT_RESOLVE_HOST) {
        error_format(error, ERROR_UNAVAILABLE, "the name does not resolve");
    } else if (code == CURLE_COULDNT_CONNECT && cause != 0) {
        error_format(error, ERROR_UNAVAILABLE, "%s",
                     cause == ECONNREFUSED ? "connection refused" : strerror((int)cause));
    } else if (code == CURLE_PEER_FAILED_VERIFICATION) {
        error_format(error, ERROR_UNAUTHORIZED, "its certificate is refused: %s", call->detail);
    } else {
        error_format(error, ERROR_UNAVAILABLE, "%s", curl_easy_strerror(code));
    }
    error_format_prefix(error, "%s", call->address);
}

static void finish(Call *call, CURLcode code) {
    long status = 0;
    Error error;
    Buffer body = buffer_take(&call->answer);
    if (code != CURLE_OK) {
        buffer_free(&body);
        explain_failure(call, code, &error);
    } else if (curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &status) != CURLE_OK ||
               status / 100 != 2) {
        explain_status((unsigned)status, buffer_slice(&body), &error);
    }
    HttpCallback callback = call->callback;
    void *context = call->context;
    call_free(call);
    callback(context, &(HttpResult){(unsigned)status, buffer_slice(&body),
                                    status / 100 == 2 ? NULL : &error});
    buffer_free(&body);
}

static void advance(HttpClient *client, curl_socket_t descriptor) {
    int count;
    curl_multi_socket_action(client->multi, descriptor, 0, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
        char *call = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        finish((Call *)(void *)call, message->data.result);
    }
}

static void on_ready(void *context) {
    Socket *socket = context;
    advance(socket->client, socket->descriptor);
}

static void on_timer(void *context) {
    advance(context, CURL_SOCKET_TIMEOUT);
}

/* A socket that cannot be watched leaves its call to time out. */
static int want_socket(CURL *curl, curl_socket_t descriptor, int wanted, void *context,
                       void *state) {
    (void)curl;
    HttpClient *client = context;
    Socket *socket = state;
    if (wanted == CURL_POLL_REMOVE) {
        watch_free(socket ? socket->watch : NULL);
        free(socket);
        return 0;
    }
    if (!socket) {
        Error ignored;
        socket = mem_alloc(1, sizeof *socket);
        *socket = (Socket){client, descriptor,
                           watch_new(client->loop, descriptor, on_ready, socket, &ignored)};
        curl_multi_assign(client->multi, descriptor, socket);
    }
    if (socket->watch) {
        watch_want(socket->watch, (wanted & CURL_POLL_IN) != 0, (wanted & CURL_POLL_OUT) != 0);
    }
    return 0;
}

static int want_timer(CURLM *multi, long delay_ms, void *context) {
    (void)multi;
    HttpClient *client = context;
    if (delay_ms < 0) {
        timer_stop(client->timer);
    } else {
        /* The two round their clocks apart, and a timer that fires early would not be set again. */
        timer_start(client->timer, delay_ms == 0 ? 0 : (uint64_t)delay_ms + 2, 0);
    }
    return 0;
}

static size_t collect(char *data, size_t size, size_t count, void *context) {
    Buffer *answer = context;
    buffer_append(answer, data, size * count);
    return answer->size <= MAX_ANSWER_BYTES ? size * count : 0;
}

/* Frees `line`. */
static void add_line(struct curl_slist **list, char *line) {
    *list = curl_slist_append(*list, line);
    free(line);
}

/* Over TLS the URL has the agent's own name, which its certificate must prove. */
static void set_destination(Call *call, const HttpCall *request) {
    const TlsIdentity *tls =
        credentials_tls_to(call->client->credentials, PORT_HTTP, request->agent);
    char name[TLS_NAME_SIZE];
    char *url =
        tls ? mem_printf("https://%s%s", tls_member_name(request->agent->id, name), request->path)
            : mem_printf("http://%s%s", call->address, request->path);
    curl_easy_setopt(call->curl, CURLOPT_URL, url);
    curl_easy_setopt(call->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(call->curl, CURLOPT_DNS_CACHE_TIMEOUT, 0L); /* an agent may move */
    free(url);
    if (tls) {
        struct curl_blob authorities = {tls->authorities, strlen(tls->authorities),
                                        CURL_BLOB_NOCOPY};
        add_line(&call->route, mem_printf("::%s", call->address));
        curl_easy_setopt(call->curl, CURLOPT_CONNECT_TO, call->route);
        curl_easy_setopt(call->curl, CURLOPT_CAINFO_BLOB, &authorities);
        curl_easy_setopt(call->curl, CURLOPT_CAPATH, NULL);
    }
}

static void set_request(Call *call, const HttpCall *request) {
    char pass[DERIVED_TOKEN_SIZE];
    const char *token =
        credentials_pass(call->client->credentials, request->agent->id, request->viewer, pass);
    if (token) {
        add_line(&call->headers, mem_printf("Authorization: Bearer %s", token));
    }
    if (request->method && strcmp(request->method, "GET") != 0) {
        const char *type = request->content_type ? request->content_type : "application/json";
        add_line(&call->headers, mem_printf("Content-Type: %s", type));
        add_line(&call->headers, mem_strdup("Expect:"));
        curl_easy_setopt(call->curl, CURLOPT_CUSTOMREQUEST, request->method);
        curl_easy_setopt(call->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(call->curl, CURLOPT_COPYPOSTFIELDS,
                         request->body.size > 0 ? request->body.data : "");
    }
    curl_easy_setopt(call->curl, CURLOPT_HTTPHEADER, call->headers);
}

void http_client_call(HttpClient *client, const HttpCall *call, HttpCallback callback,
                      void *context) {
    Call *made = mem_alloc(1, sizeof *made);
    made->client = client;
    made->callback = callback;
    made->context = context;
    made->timeout_ms = call->timeout_ms > 0 ? call->timeout_ms : DEFAULT_TIMEOUT_MS;
    address_text(&call->agent->http, made->address);
    TAILQ_INSERT_TAIL(&client->calls, made, entry);

    CURL *curl = made->curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_PRIVATE, made);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, made->detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &made->answer);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)made->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, (long)KEEP_IDLE_S);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "deflate");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* or a timeout waits for a slow resolver */
    set_destination(made, call);
    set_request(made, call);
    curl_multi_add_handle(client->multi, curl);
}

HttpClient *http_client_new(Loop *loop, const Credentials *credentials, Error *error) {
    CURLM *multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;
    if (!multi) {
        error_format(error, ERROR_SYSTEM, "cannot start libcurl");
        return NULL;
    }
    HttpClient *client = mem_alloc(1, sizeof *client);
    client->loop = loop;
    client->credentials = credentials;
    client->multi = multi;
    client->timer = timer_new(loop, on_timer, client);
    TAILQ_INIT(&client->calls);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, want_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, want_timer);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, client);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, 2L * FLEET_MAX_AGENTS);
    return client;
}

void http_client_free(HttpClient *client) {
    if (!client) {
        return;
    }
    for (Call *call = TAILQ_FIRST(&client->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        call_free(call);
    }
    curl_multi_cleanup(client->multi);
    timer_free(client->timer);
    free(client);
}
