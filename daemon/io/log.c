#include "daemon/io/log.h"

#include "proto/base/json.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum { SOURCE_SIZE = 64, MESSAGE_SIZE = 2048, TIME_SIZE = 32 };

const char *const LOG_LEVEL_NAMES[] = {"debug", "info", "warning", "error", NULL};
const char *const LOG_FORMAT_NAMES[] = {"text", "json", NULL};

/* Global because stderr is. Written once, before any thread starts. */
static struct {
    LogFormat format;
    LogLevel least;
    char source[SOURCE_SIZE];
} settings = {LOG_FORMAT_TEXT, LOG_LEVEL_INFO, "meshfitd"};

void log_setup(LogFormat format, LogLevel least, const char *source) {
    settings.format = format;
    settings.least = least;
    snprintf(settings.source, sizeof settings.source, "%s", source);
}

static void format_time(char text[TIME_SIZE]) {
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(text, TIME_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    snprintf(text + length, TIME_SIZE - length, ".%03ldZ", now.tv_nsec / 1000000);
}

static void append_escaped(Buffer *line, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        if (is_c1_control) {
            buffer_printf(line, "\\x%02x", *++at);
        } else if (*at < 0x20 || *at == 0x7f) {
            buffer_printf(line, "\\x%02x", *at);
        } else {
            buffer_append(line, at, 1);
        }
    }
}

void log_write(LogLevel level, const char *format, ...) {
    if (level < settings.least) {
        return;
    }
    char message[MESSAGE_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    char time[TIME_SIZE];
    format_time(time);

    Buffer line = {0};
    if (settings.format == LOG_FORMAT_JSON) {
        cJSON *entry = cJSON_CreateObject();
        cJSON_AddStringToObject(entry, "time", time);
        cJSON_AddStringToObject(entry, "level", LOG_LEVEL_NAMES[level]);
        cJSON_AddStringToObject(entry, "source", settings.source);
        cJSON_AddStringToObject(entry, "message", message);
        json_print(entry, false, &line);
        cJSON_Delete(entry);
    } else {
        buffer_printf(&line, "%s %s ", time, LOG_LEVEL_NAMES[level]);
        append_escaped(&line, settings.source);
        buffer_append_text(&line, ": ");
        append_escaped(&line, message);
    }
    buffer_append_text(&line, "\n");
    fwrite(line.data, 1, line.size, stderr);
    buffer_free(&line);
}
