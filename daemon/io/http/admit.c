/* Everything that is decided from a request's head. */
#include "daemon/io/http/private.h"
#include "daemon/io/log.h"
#include "proto/base/scan.h"
#include "proto/fleet/tls_names.h"

#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_BODY_BYTES = 64 << 10 };

static bool find_route(HttpRequest *request, const char *method, const char *path) {
    const char *wanted = strcmp(method, "HEAD") == 0 ? "GET" : method;
    const HttpRoute *routes = request->server->config.routes;
    for (const HttpRoute *route = routes; route->method; route++) {
        if (strcmp(route->path, path) == 0 &&
            (strcmp(route->method, wanted) == 0 || strcmp(route->method, method) == 0)) {
            request->route = route;
            return true;
        }
    }
    Buffer allowed = {0};
    for (const HttpRoute *route = routes; route->method; route++) {
        if (strcmp(route->path, path) == 0) {
            buffer_printf(&allowed, "%s%s%s", allowed.size > 0 ? ", " : "", route->method,
                          strcmp(route->method, "GET") == 0 ? ", HEAD" : "");
        }
    }
    Error error;
    if (allowed.size == 0) {
        error_format(&error, ERROR_NOT_FOUND, "%.200s: no such route; /openapi.json lists them",
                     path);
        http_answer_error(request, &error);
    } else {
        error_format(&error, ERROR_INVALID, "%s takes %s, not %.20s", path, allowed.data, method);
        http_add_header(request, "Allow", allowed.data);
        http_answer_problem(request, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed",
                            error.message);
    }
    buffer_free(&allowed);
    return false;
}

/* The token is the password, and the user's name is ignored. */
static void take_password(Slice encoded, Buffer *token) {
    gnutls_datum_t input = {(unsigned char *)encoded.data, (unsigned)encoded.size};
    gnutls_datum_t pair = {0};
    if (encoded.size > 0 && gnutls_base64_decode2(&input, &pair) == 0 && pair.size > 0) {
        const unsigned char *colon = memchr(pair.data, ':', pair.size);
        if (colon) {
            buffer_append(token, colon + 1, pair.size - (size_t)(colon - pair.data) - 1);
        }
    }
    gnutls_free(pair.data);
}

static void take_token(const char *authorization, Buffer *token) {
    Slice scheme = {authorization, strcspn(authorization, " ")};
    Slice value = scan_trim(slice_of(authorization + scheme.size));
    if (scan_is_word(scheme, "Basic")) {
        take_password(value, token);
    } else if (scan_is_word(scheme, "Bearer Token")) {
        buffer_append(token, value.data, value.size);
    }
}

static bool check_token(HttpRequest *request, const char *authorization, Error *error) {
    const char *password = request->route->is_influx ? http_query(request, "p") : NULL;
    if (authorization) {
        take_token(authorization, &request->token);
    } else if (password) {
        buffer_append_text(&request->token, password);
    }
    request->grant =
        credentials_grant_token(request->server->config.credentials, buffer_slice(&request->token));
    return (request->grant.access & ACCESS_WATCH) ||
           error_set(error, ERROR_UNAUTHORIZED, "%s",
                     authorization || password
                         ? "the token is not one of this fleet's, or not for this port"
                         : "this route wants the header Authorization: Bearer TOKEN");
}

static bool check_access(HttpRequest *request, Error *error) {
    Access needed = request->route->access;
    if (needed == ACCESS_OPEN) {
        http_add_header(request, HOLDER_HEADER,
                        credentials_name(request->server->config.credentials));
        return true;
    }
    const char *authorization = http_header(request, "Authorization");
    bool has_tokens = credentials_guard(request->server->config.credentials, PORT_HTTP);
    if (has_tokens && !check_token(request, authorization, error)) {
        return false;
    }
    if (!(request->grant.access & needed)) {
        return error_set(error, ERROR_FORBIDDEN, "%s may not use this route%s", request->grant.who,
                         has_tokens ? "" : ": " NOT_THE_FLEETS_USER);
    }
    /* Otherwise any web page could post rows to a fleet on its visitor's loopback. */
    const char *site = http_header(request, "Sec-Fetch-Site");
    if (needed > ACCESS_READ && !authorization && site && strcmp(site, "same-origin") != 0 &&
        strcmp(site, "none") != 0) {
        return error_set(error, ERROR_FORBIDDEN, "a web page of another origin may not write");
    }
    return true;
}

void http_admit(HttpRequest *request, const char *method, const char *path) {
    if (!find_route(request, method, path)) {
        return;
    }
    Error error;
    if (!check_access(request, &error)) {
        http_answer_error(request, &error);
        return;
    }
    HttpServer *server = request->server;
    const HttpRoute *route = request->route;
    size_t max_bytes = route->max_body_bytes > 0 ? route->max_body_bytes : DEFAULT_BODY_BYTES;
    if (!http_body_start(&request->body, &server->budget, max_bytes,
                         http_header(request, "Content-Encoding"))) {
        http_add_header(request, "Accept-Encoding", "gzip, deflate");
        http_answer_problem(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type",
                            "Content-Encoding must be gzip, deflate or identity");
        return;
    }
    const char *length = http_header(request, "Content-Length");
    if (!http_body_fits(&request->body, length ? strtoul(length, NULL, 10) : 0, &error) ||
        (route->admit && !route->admit(server->config.context, request, &error))) {
        http_answer_error(request, &error);
    }
}

bool http_has_access(const HttpRequest *request, Access access) {
    return request->grant.access & access;
}

const char *http_token(const HttpRequest *request) {
    return buffer_slice(&request->token).data;
}

void http_log_change(const HttpRequest *request) {
    const HttpRoute *route = request->route;
    const char *dry_run = http_query(request, "dry_run");
    if (request->status / 100 != 2 || !(route->access & (ACCESS_ARRANGE | ACCESS_WRITE)) ||
        strcmp(route->method, "GET") == 0 || (dry_run && strcmp(dry_run, "true") == 0)) {
        return;
    }
    const char *claim = http_header(request, "From");
    log_info("%s %s by %s, from %s%s%.100s", route->method, route->path, request->grant.who,
             request->peer->host, claim ? ", as " : "", claim ? claim : "");
}
