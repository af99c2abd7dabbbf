/* Reading a request, and answering it. */
#include "daemon/io/http/private.h"
#include "proto/base/scan.h"

#include <ctype.h>
#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <string.h>

const HttpRoute *http_route(const HttpRequest *request) {
    return request->route;
}

const char *http_header(const HttpRequest *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *http_query(const HttpRequest *request, const char *name) {
    const char *value = NULL;
    if (MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name,
                                      strlen(name), &value, NULL) != MHD_YES) {
        return NULL;
    }
    return value ? value : "";
}

Slice http_body(const HttpRequest *request) {
    return buffer_slice(&request->body.bytes);
}

cJSON *http_body_json(const HttpRequest *request, Error *error) {
    Slice text = http_body(request);
    size_t limit = request->server->config.max_json_values;
    if (limit && scan_count(text, ',') + scan_count(text, '[') + scan_count(text, '{') > limit) {
        error_format(error, ERROR_TOO_LARGE, "the body holds over %zu JSON values", limit);
        return NULL;
    }
    cJSON *json = json_parse(text, error);
    if (!json) {
        error_format_prefix(error, "body");
    }
    return json;
}

void http_add_header(HttpRequest *request, const char *name, const char *value) {
    for (const char *at = value; *at; at++) {
        if (iscntrl((unsigned char)*at)) {
            return;
        }
    }
    buffer_append(&request->headers, name, strlen(name) + 1);
    buffer_append(&request->headers, value, strlen(value) + 1);
}

void http_charge_answer(HttpRequest *request, size_t bytes) {
    bytes = bytes > SMALL_BODY_BYTES ? bytes : 0;
    request->server->budget.held_bytes += bytes - request->answer_bytes;
    request->answer_bytes = bytes;
}

bool http_reserve_answer(HttpRequest *request, uint64_t bytes, Error *error) {
    const BodyBudget *budget = &request->server->budget;
    if (bytes + request->body.bytes.size > budget->max_bytes) {
        return error_set(error, ERROR_TOO_LARGE,
                         "the answer could take %" PRIu64 " bytes, and with the body the limit is "
                         "%zu; ask in smaller parts",
                         bytes, budget->max_bytes);
    }
    if (bytes > SMALL_BODY_BYTES && !budget_has_room(budget, (size_t)bytes, error)) {
        return false;
    }
    http_charge_answer(request, (size_t)bytes);
    return true;
}

void http_answer_buffer(HttpRequest *request, unsigned status, const char *content_type,
                        Buffer *body) {
    /* Clients that do not read could pile up answers. One that changed nothing can be withheld. */
    Error error;
    if (body->size > SMALL_BODY_BYTES && request->route &&
        strcmp(request->route->method, "GET") == 0 &&
        !budget_has_room(&request->server->budget, 0, &error)) {
        buffer_free(body);
        http_answer_error(request, &error);
        return;
    }
    http_charge_answer(request, body->size);
    if (content_type) {
        http_add_header(request, "Content-Type", content_type);
        http_add_header(request, "X-Content-Type-Options", "nosniff");
    }
    request->status = status;
    http_log_change(request);
    request->answer = buffer_take(body);
    http_body_free(&request->body);
    HttpServer *server = request->server;
    server->counters.answers[status < 600 ? status / 100 : 0]++;
    if (request->state == REQUEST_DEFERRED) {
        MHD_resume_connection(request->connection);
        timer_start(server->timer, 0, 0);
    }
    request->state = REQUEST_ANSWERED;
}

void http_answer(HttpRequest *request, unsigned status, const char *content_type, Slice body) {
    Buffer copy = {0};
    if (body.size > 0) {
        buffer_append(&copy, body.data, body.size);
    }
    http_answer_buffer(request, status, content_type, &copy);
}

void http_answer_json(HttpRequest *request, unsigned status, const cJSON *json) {
    Buffer text = {0};
    json_print(json, false, &text);
    buffer_append_text(&text, "\n");
    http_answer_buffer(request, status, "application/json", &text);
}

void http_answer_problem(HttpRequest *request, unsigned status, const char *code,
                         const char *message) {
    cJSON *json = cJSON_CreateObject();
    cJSON *problem = cJSON_AddObjectToObject(json, "error");
    cJSON_AddStringToObject(problem, "code", code);
    cJSON_AddStringToObject(problem, "message", message);
    if (request->route && request->route->is_influx) {
        cJSON_AddStringToObject(json, "code", code);
        cJSON_AddStringToObject(json, "message", message);
        http_add_header(request, "X-Influxdb-Error", message);
    }
    http_answer_json(request, status, json);
    cJSON_Delete(json);
}

void http_answer_error(HttpRequest *request, const Error *error) {
    unsigned status = error_http_status(error->kind);
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE) {
        http_add_header(request, "Retry-After", "1");
    } else if (status == MHD_HTTP_UNAUTHORIZED) {
        http_add_header(request, "WWW-Authenticate", "Bearer realm=\"meshfit\"");
    }
    http_answer_problem(request, status, error_code(error->kind), error->message);
}

static bool next_header(const Buffer *headers, size_t *offset, const char **name,
                        const char **value) {
    if (*offset >= headers->size) {
        return false;
    }
    *name = headers->data + *offset;
    *value = *name + strlen(*name) + 1;
    *offset = (size_t)(*value - headers->data) + strlen(*value) + 1;
    return true;
}

bool http_queue_answer(HttpRequest *request) {
    struct MHD_Response *response = MHD_create_response_from_buffer(
        request->answer.size, request->answer.data, MHD_RESPMEM_PERSISTENT);
    if (!response) {
        return false;
    }
    const char *name;
    const char *value;
    for (size_t offset = 0; next_header(&request->headers, &offset, &name, &value);) {
        MHD_add_response_header(response, name, value);
    }
    bool ok = MHD_queue_response(request->connection, request->status, response) == MHD_YES;
    MHD_destroy_response(response);
    return ok;
}

/* The answer is short and nothing else is being sent, so one write takes it whole. */
void http_interrupt_with_answer(HttpRequest *request) {
    Buffer text = {0};
    buffer_printf(&text, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Length: %zu\r\n",
                  request->status, MHD_get_reason_phrase_for(request->status),
                  request->answer.size);
    const char *name;
    const char *value;
    for (size_t offset = 0; next_header(&request->headers, &offset, &name, &value);) {
        buffer_printf(&text, "%s: %s\r\n", name, value);
    }
    buffer_printf(&text, "\r\n%s", buffer_slice(&request->answer).data);
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    if (tls) {
        gnutls_record_send(tls->tls_session, text.data, text.size);
    } else {
        send(MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                 ->connect_fd,
             text.data, text.size, MSG_NOSIGNAL);
    }
    buffer_free(&text);
}
