#include "tests/support/harness.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

static size_t collect(char *data, size_t size, size_t count, void *body) {
    buffer_append(body, data, size * count);
    return size * count;
}

static struct curl_slist *split_lines(const char *text) {
    struct curl_slist *list = NULL;
    for (const char *line = text; line && *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        list = curl_slist_append(list, test_format("%.*s", (int)length, line));
        line += length;
    }
    return list;
}

Answer http(const char *method, const char *url, const char *headers, const char *body) {
    Buffer received = {0};
    buffer_append_text(&received, "");
    struct curl_slist *lines = split_lines(headers);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)WAIT_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &received);
    if (body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    }
    long status = 0;
    curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(lines);
    Error not_json;
    cJSON *json = json_parse(buffer_slice(&received), &not_json);
    return (Answer){(unsigned)status, test_own(received.data, free), test_own_json(json)};
}

Answer http_get(const char *url) {
    return http("GET", url, NULL, NULL);
}
