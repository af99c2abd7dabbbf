#include "client/common/console.h"
#include "client/common/http.h"
#include "client/simulate/scenario_options.h"
#include "client/simulate/sensor.h"
#include "client/simulate/stream.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_ROWS = 1000, DEFAULT_PATIENCE_S = 60, MAX_OBJECTS = 100000 };

static const Option OPTIONS[] = {
    {"objects", 0, "N", "number of objects (default 1)"},
    {"object", 0, "I", "the index of the first object (default 0)"},
    {"rows", 0, "N", "rows for each object (default 1000)"},
    {"output", 'o', "DIR", "write DIR/object-0.csv, DIR/object-1.csv, ..."},
    {"truth", 0, NULL, "add the column truth: y without its noise"},
    {"rate", 0, "R", "stream R rows a second to each agent (default: as fast as it takes them)"},
    {"forever", 0, NULL, "stream until interrupted, and never give up on an agent"},
    {"timeout", 0, "SECONDS", "give up on an agent out of reach for this long (default 60)"},
    {0},
};

static bool write_object(const StreamPlan *plan, uint64_t index, ExtraColumns extra,
                         bool has_header, FILE *file) {
    Sensor sensor = sensor_new(&plan->scenario, plan->object + index, extra);
    Buffer text = {0};
    if (has_header) {
        sensor_write_header(&sensor, &text);
    }
    bool ok = true;
    while (ok && sensor.rows < plan->rows) {
        sensor_write_rows(&sensor, plan->rows, &text);
        ok = fwrite(text.data, 1, text.size, file) == text.size;
        buffer_truncate(&text, 0);
    }
    buffer_free(&text);
    sensor_free(&sensor);
    return ok && fflush(file) == 0;
}

static bool write_folder(const StreamPlan *plan, uint64_t objects, ExtraColumns extra,
                         const char *folder, cJSON *paths, Error *error) {
    bool ok = file_make_folder(folder, 0777, error);
    for (uint64_t i = 0; ok && i < objects; i++) {
        char *path = mem_printf("%s/object-%" PRIu64 ".csv", folder, plan->object + i);
        console_progress("writing %s", path);
        FILE *file = fopen(path, "w");
        ok = file && write_object(plan, i, extra, true, file);
        if ((file && fclose(file) != 0) || !ok) {
            ok = error_errno(error, "%s", path);
        }
        cJSON_AddItemToArray(paths, cJSON_CreateString(path));
        free(path);
    }
    return ok;
}

static bool run_offline(const Arguments *arguments, const StreamPlan *plan, Error *error) {
    uint64_t objects = 1;
    if (!cli_count(arguments, "objects", 1, MAX_OBJECTS, &objects, error)) {
        return false;
    }
    const char *folder = cli_text(arguments, "output");
    ExtraColumns extra = {.object = !folder && objects > 1, .truth = cli_has(arguments, "truth")};
    if (!folder) {
        if (cli_has(arguments, "json")) {
            return error_set(error, ERROR_USAGE, "--json needs -o DIR or a fleet to stream to");
        }
        for (uint64_t i = 0; i < objects; i++) {
            if (!write_object(plan, i, extra, i == 0, stdout)) {
                return error_errno(error, "standard output");
            }
        }
        return true;
    }
    cJSON *result = cJSON_CreateObject();
    json_add_count(result, "rows", objects * plan->rows);
    bool ok =
        write_folder(plan, objects, extra, folder, cJSON_AddArrayToObject(result, "files"), error);
    if (ok && cli_has(arguments, "json")) {
        console_json(result);
    } else if (ok) {
        console_line("wrote %" PRIu64 " rows to %s", objects * plan->rows, folder);
    }
    cJSON_Delete(result);
    return ok;
}

static bool run_stream(const Arguments *arguments, StreamPlan *plan, Error *error) {
    if (cli_has(arguments, "forever")) {
        if (cli_has(arguments, "rows")) {
            return error_set(error, ERROR_USAGE, "give --rows or --forever, not both");
        }
        plan->rows = UINT64_MAX;
        plan->patience_s = INFINITY;
    }
    if (cli_has(arguments, "object") && !cli_has(arguments, "url")) {
        return error_set(error, ERROR_USAGE, "with a fleet file, --agent chooses the object");
    }
    uint64_t accepted = 0;
    if (!cli_number(arguments, "rate", 1e-6, 1e9, &plan->rate, error) ||
        !cli_number(arguments, "timeout", 0, 1e9, &plan->patience_s, error) ||
        !stream_objects(arguments, plan, &accepted, error)) {
        return false;
    }
    if (cli_has(arguments, "json")) {
        cJSON *result = cJSON_CreateObject();
        json_add_count(result, "accepted", accepted);
        console_json(result);
        cJSON_Delete(result);
    } else {
        console_line("%" PRIu64 " rows accepted", accepted);
    }
    return true;
}

static bool run(const Arguments *arguments, Error *error) {
    static const char *const OFFLINE_ONLY[] = {"objects", "output", "truth", NULL};
    static const char *const STREAM_ONLY[] = {"rate", "forever", "timeout", "agent", NULL};
    bool is_stream = cli_has(arguments, "config") || cli_has(arguments, "url");
    for (const char *const *name = is_stream ? OFFLINE_ONLY : STREAM_ONLY; *name; name++) {
        if (cli_has(arguments, *name)) {
            return error_set(error, ERROR_USAGE, "--%s %s -c FLEET or --url URL", *name,
                             is_stream ? "does not go with" : "needs");
        }
    }
    StreamPlan plan = {.scenario = scenario_default(),
                       .rows = DEFAULT_ROWS,
                       .rate = INFINITY,
                       .patience_s = DEFAULT_PATIENCE_S};
    if (!scenario_read(arguments, &plan.scenario, error) ||
        !cli_count(arguments, "rows", 1, (uint64_t)1 << 40, &plan.rows, error) ||
        !cli_count(arguments, "object", 0, UINT32_MAX, &plan.object, error)) {
        return false;
    }
    return is_stream ? run_stream(arguments, &plan, error) : run_offline(arguments, &plan, error);
}

const Command command_simulate = {
    .name = "simulate",
    .summary = "Make sensor rows from simulated moving objects",
    .synopsis = "[--objects N] [--rows N] [-o DIR | -c FLEET [--rate R] [--forever]]",
    .details = "Each object travels through the unit cube and observes y, a function of its inputs "
               "plus noise that depends on its past and on factors that all objects see. The "
               "columns are time, x1, x2, x3 and y.\n\n"
               "Rows go to standard output, one object after another; with -o, to a file for each "
               "object; with -c, to a running fleet, one object for each agent. The true function "
               "is the same for every seed, so another seed gives test rows.",
    .example = "meshfit simulate --objects 5 --rows 2000 -o data\n"
               "meshfit simulate -c fleet.json --rate 50 --forever",
    .options = {OPTIONS, SCENARIO_OPTIONS, REMOTE_OPTIONS, AGENT_OPTIONS},
    .run = run,
};
