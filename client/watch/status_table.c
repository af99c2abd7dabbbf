#include "client/watch/status_table.h"

#include "client/common/console.h"
#include "proto/fleet/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef void (*LinePrinter)(const char *format, ...) PRINTF_LIKE(1, 2);

/* Reports that ride on gossip may be an hour old. */
static void describe_age(const cJSON *status, Buffer *line) {
    double age_s = NAN;
    const cJSON *agents = json_get(status, "agents");
    const cJSON *agent = NULL;
    cJSON_ArrayForEach(agent, agents) {
        if (strcmp(json_get_text(agent, "state"), "up") == 0) {
            age_s = fmax(age_s, json_get_number(agent, "report_age_s"));
        }
    }
    if (!isnan(age_s)) {
        buffer_printf(line, "; reports are up to %.0f s old", age_s);
    }
}

const char *status_lacks_model(const cJSON *status) {
    const cJSON *renewal = json_get(status, "renewal");
    return strcmp(json_get_text(renewal, "state"), "no_model") == 0
               ? json_get_text(renewal, "waits_for")
               : NULL;
}

static void print_headline(const cJSON *status, LinePrinter print) {
    if (cJSON_IsTrue(json_get(status, "converged")) && status_lacks_model(status)) {
        print("No model yet: it waits for %s.", status_lacks_model(status));
    } else if (cJSON_IsTrue(json_get(status, "converged"))) {
        print("Converged.");
    } else {
        print("Not converged: %s.", json_get_text(status, "reason"));
    }
    Buffer line = {0};
    if (strcmp(json_get_text(status, "model"), DEFAULT_MODEL_NAME) != 0 ||
        json_get(status, "other_models")) {
        buffer_printf(&line, "Model %s: ", json_get_text(status, "model"));
    }
    buffer_append_text(&line, json_get_text(status, "method"));
    if (json_get(status, "schedule") != NULL) {
        buffer_printf(&line, " (%s)", json_get_text(status, "schedule"));
    }
    buffer_printf(&line, ", %" PRIu64 " rows, topology %" PRIu64, json_get_count(status, "rows"),
                  json_get_count(status, "topology_version"));
    if (json_get_count(status, "version") > 1) {
        buffer_printf(&line, ", version %" PRIu64, json_get_count(status, "version"));
    }
    if (!isnan(json_get_number(status, "disagreement"))) {
        buffer_printf(&line, ", disagreement %.2g", json_get_number(status, "disagreement"));
    }
    if (!isnan(json_get_number(status, "distance"))) {
        buffer_printf(&line, ", %.2g from the pooled fit", json_get_number(status, "distance"));
    }
    describe_age(status, &line);
    print("%s", line.data);
    print("%s", "");
    buffer_free(&line);
}

static void add_agent_row(ConsoleTable *table, const cJSON *agent) {
    const cJSON *peers = json_get(agent, "peers");
    const cJSON *peer = NULL;
    int links_up = 0;
    cJSON_ArrayForEach(peer, peers) {
        links_up += strcmp(json_get_text(peer, "state"), "up") == 0;
    }
    table_cell(table, "%s", json_get_text(agent, "id"));
    table_cell(table, "%s", json_get_text(agent, "state"));
    table_cell(table, "%s", *json_get_text(agent, "health") ? json_get_text(agent, "health") : "-");
    table_cell(table, "%" PRIu64, json_get_count(agent, "rows"));
    table_cell(table, "%" PRIu64, json_get_count(agent, "rows_learned"));
    table_cell(table, "%.1f", json_get_number(agent, "rows_per_second"));
    table_cell(table, "%" PRIu64, json_get_count(agent, "round"));
    double error = json_get_number(agent, json_get(agent, "log_loss") ? "log_loss" : "rmse");
    if (isnan(error)) {
        table_cell(table, "-");
    } else {
        table_cell(table, "%.4g", error);
    }
    table_cell(table, "%d/%d", links_up, cJSON_GetArraySize(peers));
    table_cell(table, "%" PRIu64, json_get_count(agent, "topology_version"));
    table_end_row(table);
}

static void print_remarks(const cJSON *agent, LinePrinter print) {
    const char *id = json_get_text(agent, "id");
    if (json_get(agent, "reason") != NULL) {
        print("%s is %s: %s", id, json_get_text(agent, "state"), json_get_text(agent, "reason"));
    }
    if (cJSON_IsTrue(json_get(agent, "forgotten"))) {
        print("%s is forgotten, and refuses rows until `meshfit reset`", id);
    }
    if (*json_get_text(agent, "health_reason")) {
        print("%s is %s: %s", id, json_get_text(agent, "health"),
              json_get_text(agent, "health_reason"));
    }
    if (json_get_count(agent, "withheld") > 0) {
        print("%s withholds %" PRIu64 " rows; `meshfit withheld` shows them", id,
              json_get_count(agent, "withheld"));
    }
    if (json_get(agent, "drift_reason") != NULL && !*json_get_text(agent, "health_reason")) {
        print("%s is drifting: %s", id, json_get_text(agent, "drift_reason"));
    }
    const cJSON *item = NULL;
    const cJSON *peers = json_get(agent, "peers");
    cJSON_ArrayForEach(item, peers) {
        if (json_get(item, "reason") != NULL) {
            print("%s to %s is %s: %s", id, json_get_text(item, "id"), json_get_text(item, "state"),
                  json_get_text(item, "reason"));
        }
    }
    const cJSON *strangers = json_get(agent, "strangers");
    cJSON_ArrayForEach(item, strangers) {
        print("%s refused %s: %s", id, json_get_text(item, "id"), json_get_text(item, "reason"));
    }
    const cJSON *warnings = json_get(agent, "warnings");
    cJSON_ArrayForEach(item, warnings) {
        print("%s: %s", id, cJSON_IsString(item) ? item->valuestring : "");
    }
}

static bool is_used_alike(const cJSON *a, const cJSON *b) {
    return strcmp(json_get_text(a, "use"), json_get_text(b, "use")) == 0 &&
           strcmp(json_get_text(a, "reason"), json_get_text(b, "reason")) == 0;
}

/* One line for the columns of each use and reason. */
static void print_columns(const cJSON *columns) {
    for (const cJSON *column = columns ? columns->child : NULL; column; column = column->next) {
        const cJSON *first = columns->child;
        while (first && !is_used_alike(first, column)) {
            first = first->next;
        }
        Buffer names = {0};
        for (const cJSON *other = column; first == column && other; other = other->next) {
            if (is_used_alike(other, column)) {
                buffer_printf(&names, "%s%s", names.size ? ", " : "", json_get_text(other, "name"));
            }
        }
        const char *reason = json_get_text(column, "reason");
        if (names.size) {
            console_line("  %s: %s%s%s%s", json_get_text(column, "use"), names.data,
                         *reason ? " (" : "", reason, *reason ? ")" : "");
        }
        buffer_free(&names);
    }
}

static void print_renewal(const cJSON *last) {
    console_line("%s", "");
    console_line("The last renewal %s version %" PRIu64 ", on %" PRIu64 " rows: %s.",
                 strcmp(json_get_text(last, "outcome"), "kept") == 0 ? "kept" : "made",
                 json_get_count(last, "version"), json_get_count(last, "rows"),
                 json_get_text(last, "reason"));
    print_columns(json_get(last, "columns"));
}

static void print_model(const cJSON *status, bool as_note) {
    static const char *const headers[] = {"AGENT",   "STATE",    "HEALTH", "ROWS",
                                          "LEARNED", "ROWS/S",   "ROUND",  "RMSE",
                                          "LINKS",   "TOPOLOGY", NULL};
    LinePrinter print = as_note ? console_note : console_line;
    print_headline(status, print);
    ConsoleTable table = {0};
    for (const char *const *header = headers; *header != NULL; header++) {
        bool is_log_loss = strcmp(*header, "RMSE") == 0 && json_get(status, "log_loss");
        table_cell(&table, "%s", is_log_loss ? "LOG LOSS" : *header);
    }
    table_end_row(&table);
    const cJSON *agents = json_get(status, "agents");
    const cJSON *agent = NULL;
    cJSON_ArrayForEach(agent, agents) {
        add_agent_row(&table, agent);
    }
    table_print(&table, as_note);
    cJSON_ArrayForEach(agent, agents) {
        print_remarks(agent, print);
    }
    const cJSON *renewal = json_get(status, "renewal");
    if (json_get(renewal, "waits_for") && !status_lacks_model(status)) {
        print("The next renewal waits for %s.", json_get_text(renewal, "waits_for"));
    }
    const cJSON *last = json_get(renewal, "last");
    if (cJSON_IsObject(last) && !as_note) {
        print_renewal(last);
    }
}

void status_table_print(const cJSON *status, bool as_note) {
    print_model(status, as_note);
    const cJSON *others = json_get(status, "other_models");
    const cJSON *other = NULL;
    cJSON_ArrayForEach(other, others) {
        (as_note ? console_note : console_line)("%s", "");
        print_model(other, as_note);
    }
}
