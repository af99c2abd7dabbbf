#include "client/common/http.h"

#include "client/common/console.h"
#include "client/common/identify.h"
#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/fleet/keyring.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_S = 30,
    CONNECT_TIMEOUT_MS = 5000,
    FIRST_PAUSE_MS = 20,
    MAX_PAUSE_MS = 1000,
    MAX_ANSWER_BYTES = 1 << 30,
};

#define FLEET_OPTION \
    { "config", 'c', "FLEET", "the fleet file" }

const Option FLEET_OPTIONS[] = {FLEET_OPTION, {0}};
const Option REMOTE_OPTIONS[] = {
    FLEET_OPTION,
    {"url", 0, "URL", "the daemon's address, on a machine that has no fleet file"},
    {"token-file", 0, "FILE", "a file with the token to send, in place of the fleet's"},
    {"ca-file", 0, "FILE", "the authority to trust for https, in place of the fleet's"},
    {0},
};
const Option NAME_OPTIONS[] = {NAME_OPTION, {0}};
const Option AGENT_OPTIONS[] = {{"agent", 0, "ID", "the agent to talk to"}, {0}};

struct Remote {
    CURL *curl;
    char *url;                /* with no final slash */
    char *token;              /* NULL if there is none */
    char *model;              /* NULL if none is named */
    char name[TLS_NAME_SIZE]; /* the daemon's; empty until it is known */
};

Fleet *cli_fleet(const Arguments *arguments, Error *error) {
    const char *path = cli_text(arguments, "config");
    if (!path) {
        error_format(error, ERROR_USAGE, "-c FLEET is required");
        return NULL;
    }
    Fleet *fleet = fleet_load(path, error);
    if (fleet && !fleet_select(fleet, cli_text(arguments, "name"), error)) {
        fleet_free(fleet);
        return NULL;
    }
    return fleet;
}

Fleet *cli_fleet_for_edit(const Arguments *arguments, Error *error) {
    const char *path = cli_text(arguments, "config");
    return !path || file_lock_for_edit(path, error) ? cli_fleet(arguments, error) : NULL;
}

static Remote *remote_new(const char *url, const char *model) {
    size_t length = strlen(url);
    Remote *remote = mem_alloc(1, sizeof *remote);
    remote->url = slice_strdup((Slice){url, length - (length && url[length - 1] == '/')});
    remote->model = model ? mem_strdup(model) : NULL;
    remote->curl = curl_easy_init();
    curl_easy_setopt(remote->curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(remote->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(remote->curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    return remote;
}

static bool use_files(Remote *remote, const char *token_file, const char *ca_file, Error *error) {
    if (ca_file) {
        curl_easy_setopt(remote->curl, CURLOPT_CAINFO, ca_file);
        curl_easy_setopt(remote->curl, CURLOPT_CAPATH, NULL);
    }
    return !token_file || (remote->token = file_read_secret(token_file, error));
}

/* The owner's, or on a daemon's host that daemon's own. Flags come before both. */
static bool use_fleets_files(Remote *remote, const Fleet *fleet, const char *id,
                             const char *token_file, const char *ca_file, Error *error) {
    const SecurityConfig *security = &fleet->security;
    char *path = keyring_find(fleet, id);
    bool is_owner = security->token_file && access(security->token_file, F_OK) == 0;
    char *roots = security->tls_dir ? tls_authority_path(security->tls_dir, ".pem") : NULL;
    Keyring keyring = {0};
    bool ok = !path || is_owner || (token_file && ca_file) ||
              keyring_read(fleet, id, path, &keyring, error);
    if (!token_file && keyring.own[BEARER_OWN]) {
        remote->token = mem_strdup(keyring.own[BEARER_OWN]);
    } else if (!token_file) {
        token_file = security->token_file;
    }
    ok = ok && use_files(remote, token_file, ca_file ? ca_file : roots, error);
    char *authorities = keyring.tls.authorities;
    if (!ca_file && authorities) {
        struct curl_blob blob = {authorities, strlen(authorities), CURL_BLOB_COPY};
        curl_easy_setopt(remote->curl, CURLOPT_CAINFO_BLOB, &blob);
    }
    keyring_free(&keyring);
    free(roots);
    free(path);
    return ok;
}

static Remote *if_opened(Remote *remote, bool ok) {
    if (!ok) {
        remote_close(remote);
    }
    return ok ? remote : NULL;
}

static const char *id_at(const Fleet *fleet, const Address *address) {
    for (size_t i = 0; i < fleet->agent_count; i++) {
        if (address == &fleet->members[i].http) {
            return fleet->members[i].id;
        }
    }
    return NULL;
}

static Remote *open_member(const Fleet *fleet, const Address *address, const char *token_file,
                           const char *ca_file, Error *error) {
    const char *id = id_at(fleet, address);
    char text[ADDRESS_TEXT_SIZE];
    char *url =
        mem_printf("%s://%s", security_scheme(fleet, id, address), address_text(address, text));
    Remote *remote =
        remote_new(url, fleet->recipe == fleet->recipes[0] ? NULL : fleet->recipe->name);
    free(url);
    if (id || address == &fleet->coordinator) {
        tls_member_name(id, remote->name);
    }
    /* Gossip needs a direct route to the same hosts, so no proxy stands between. */
    curl_easy_setopt(remote->curl, CURLOPT_NOPROXY, "*");
    return if_opened(remote, use_fleets_files(remote, fleet, id, token_file, ca_file, error));
}

Remote *remote_open(const Fleet *fleet, const Address *address, Error *error) {
    return open_member(fleet, address, NULL, NULL, error);
}

static const Address *agent_address(const Fleet *fleet, const char *id, Error *error) {
    size_t index = 0;
    if (!id && fleet->agent_count > 1) {
        error_format(error, ERROR_USAGE, "--agent ID is required");
        return NULL;
    }
    return !id || fleet_find_agent(fleet, id, &index, error) ? &fleet->members[index].http : NULL;
}

static const Address *coordinator_address(const Fleet *fleet, Error *error) {
    if (fleet->coordinator.port == 0) {
        error_format(error, ERROR_INVALID, "%s names no coordinator", fleet->path);
        return NULL;
    }
    return &fleet->coordinator;
}

Remote *remote_open_fleet_coordinator(const Fleet *fleet, Error *error) {
    const Address *address = coordinator_address(fleet, error);
    return address ? remote_open(fleet, address, error) : NULL;
}

static Remote *open_named(const Arguments *arguments, bool is_agent, Error *error) {
    const char *token_file = cli_text(arguments, "token-file");
    const char *ca_file = cli_text(arguments, "ca-file");
    if (cli_has(arguments, "url") == cli_has(arguments, "config")) {
        error_format(error, ERROR_USAGE, "give either -c FLEET or --url URL");
        return NULL;
    }
    if (cli_has(arguments, "url")) {
        Remote *remote = remote_new(cli_text(arguments, "url"), cli_text(arguments, "name"));
        return if_opened(remote, use_files(remote, token_file, ca_file, error));
    }
    Fleet *fleet = cli_fleet(arguments, error);
    if (!fleet) {
        return NULL;
    }
    const Address *address = is_agent ? agent_address(fleet, cli_text(arguments, "agent"), error)
                                      : coordinator_address(fleet, error);
    Remote *remote = address ? open_member(fleet, address, token_file, ca_file, error) : NULL;
    if (remote) {
        remote_set_model(remote, cli_text(arguments, "name"));
    }
    fleet_free(fleet);
    return remote;
}

Remote *remote_open_agent(const Arguments *arguments, Error *error) {
    return open_named(arguments, true, error);
}

Remote *remote_open_coordinator(const Arguments *arguments, Error *error) {
    return open_named(arguments, false, error);
}

void remote_set_model(Remote *remote, const char *name) {
    free(remote->model);
    remote->model = name ? mem_strdup(name) : NULL;
}

void remote_close(Remote *remote) {
    if (remote) {
        curl_easy_cleanup(remote->curl);
        free(remote->url);
        free(remote->token);
        free(remote->model);
        free(remote);
    }
}

static size_t collect(char *data, size_t size, size_t count, void *context) {
    Buffer *answer = context;
    buffer_append(answer, data, size * count);
    return answer->size <= MAX_ANSWER_BYTES ? size * count : 0;
}

static bool lacks_name(const Remote *remote) {
    return remote->token && !token_is_derived(remote->token) && !remote->name[0];
}

static struct curl_slist *list_headers(const Remote *remote, const Request *request) {
    char *type = mem_printf("Content-Type: %s", request->content_type ? request->content_type : "");
    char *authorization = remote->token && !lacks_name(remote)
                              ? identify_by_token(remote->token, remote->name)
                              : NULL;
    char *user = request->method ? identify_user() : NULL;
    const char *lines[] = {"Expect:", type, authorization, user, request->header};
    struct curl_slist *list = NULL;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        list = lines[i] ? curl_slist_append(list, lines[i]) : list;
    }
    free(user);
    free(authorization);
    free(type);
    return list;
}

static CURLcode perform(Remote *remote, const Request *request, Buffer *answer) {
    CURL *curl = remote->curl;
    Buffer url = {0};
    buffer_printf(&url, "%s%s", remote->url, request->path);
    if (remote->model && scan_starts(slice_of(request->path), "/v1/")) {
        query_add(&url, "model", remote->model);
    }
    struct curl_slist *headers = list_headers(remote, request);
    double timeout_s = request->timeout_s > 0 ? request->timeout_s : DEFAULT_TIMEOUT_S;
    curl_easy_setopt(curl, CURLOPT_URL, url.data);
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->method && strcmp(request->method, "GET") != 0) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.size ? request->body.data : "");
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, 1 + (long)(timeout_s * 1000));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    buffer_free(&url);
    return code;
}

static bool is_passing_fault(CURLcode code) {
    return code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_CONNECT ||
           code == CURLE_OPERATION_TIMEDOUT || code == CURLE_GOT_NOTHING ||
           code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR || code == CURLE_PARTIAL_FILE ||
           code == CURLE_SSL_CONNECT_ERROR;
}

static bool refusal(const Remote *remote, long status, Slice answer, Error *error) {
    cJSON *json = json_parse(answer, error);
    const char *message = json_get_text(json_get(json, "error"), "message");
    bool is_from_proxy = status == 429 || status == 502 || status == 504;
    ErrorKind kind = is_from_proxy ? ERROR_UNAVAILABLE : error_kind_of_status((unsigned)status);
    if (message[0]) {
        error_format(error, kind, "%s", message);
    } else {
        error_format(error, kind, "%s answered with status %ld", remote->url, status);
    }
    cJSON_Delete(json);
    return false;
}

static const char *why_unreached(CURLcode code) {
    switch (code) {
    case CURLE_COULDNT_CONNECT:
        return "no connection; is its daemon running?";
    case CURLE_UNSUPPORTED_PROTOCOL:
        return "it does not speak HTTP; give the daemon's http address";
    default:
        return curl_easy_strerror(code);
    }
}

static bool try_once(Remote *remote, const Request *request, Buffer *body, Error *error) {
    size_t start = body->size;
    CURLcode code = perform(remote, request, body);
    long status = 0;
    curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_OK && status / 100 == 2) {
        return true;
    }
    if (code == CURLE_OK) {
        refusal(remote, status, (Slice){buffer_slice(body).data + start, body->size - start},
                error);
    } else {
        error_format(error, is_passing_fault(code) ? ERROR_UNAVAILABLE : ERROR_SYSTEM,
                     "cannot reach %s: %s", remote->url, why_unreached(code));
    }
    buffer_truncate(body, start);
    return false;
}

static bool learn_name(Remote *remote, double timeout_s, Error *error) {
    Buffer body = {0};
    curl_easy_setopt(remote->curl, CURLOPT_CERTINFO, 1L);
    bool ok =
        try_once(remote, &(Request){.path = "/healthz", .timeout_s = timeout_s}, &body, error) &&
        (identify_daemon(remote->curl, remote->name) ||
         error_set(error, ERROR_INVALID,
                   "%s does not say which daemon it is, so it gets no token; is it of an older "
                   "release?",
                   remote->url));
    buffer_free(&body);
    return ok;
}

static bool try_with_name(Remote *remote, const Request *request, Buffer *body, Error *error) {
    return (!lacks_name(remote) || learn_name(remote, request->timeout_s, error)) &&
           try_once(remote, request, body, error);
}

bool remote_call(Remote *remote, const Request *request, Buffer *body, Error *error) {
    double deadline_s = clock_seconds() + request->retry_s;
    for (size_t pause_ms = FIRST_PAUSE_MS; !try_with_name(remote, request, body, error);
         pause_ms = size_min(2 * pause_ms, MAX_PAUSE_MS)) {
        if (error->kind != ERROR_UNAVAILABLE || clock_seconds() >= deadline_s) {
            return false;
        }
        console_progress("%s; trying again", error->message);
        clock_sleep_ms(pause_ms);
    }
    return true;
}

cJSON *remote_call_json(Remote *remote, const Request *request, Error *error) {
    Buffer body = {0};
    cJSON *json = NULL;
    if (remote_call(remote, request, &body, error)) {
        json = json_parse(buffer_slice(&body), error);
        if (!json) {
            error_format_prefix(error, "the answer of %s%s", remote->url, request->path);
        }
    }
    buffer_free(&body);
    return json;
}

cJSON *remote_get(Remote *remote, const char *path, Error *error) {
    return remote_call_json(remote, &(Request){.path = path}, error);
}

cJSON *remote_send(Remote *remote, const char *method, const char *path, const cJSON *body,
                   Error *error) {
    Buffer text = {0};
    json_print(body, false, &text);
    Request request = {.method = method, .path = path, .content_type = "application/json"};
    request.body = buffer_slice(&text);
    cJSON *answer = remote_call_json(remote, &request, error);
    buffer_free(&text);
    return answer;
}

void query_add(Buffer *path, const char *name, const char *value) {
    char *escaped = curl_easy_escape(NULL, value, 0);
    char joint = strchr(buffer_slice(path).data, '?') ? '&' : '?';
    buffer_printf(path, "%c%s=%s", joint, name, escaped);
    curl_free(escaped);
}
