#include "client/common/console.h"
#include "client/common/http.h"

static const Option OPTIONS[] = {
    {"series", 0, "NAME", "Only this series of the agent"},
    {0},
};

static bool run(const Arguments *arguments, Error *error) {
    Buffer path = {0};
    buffer_append_text(&path, "/v1/release");
    if (cli_has(arguments, "series")) {
        query_add(&path, "series", cli_text(arguments, "series"));
    }
    Remote *agent = remote_open_agent(arguments, error);
    bool is_sure =
        agent &&
        console_confirm(arguments, "Let the withheld rows into every agent's model?", error);
    cJSON *json = is_sure ? remote_send(agent, "POST", path.data, NULL, error) : NULL;
    bool ok = json != NULL;
    if (ok && cli_has(arguments, "json")) {
        console_json(json);
    } else if (ok) {
        console_line("Released. The guard takes the sensor as it is now for normal.");
    }
    cJSON_Delete(json);
    remote_close(agent);
    buffer_free(&path);
    return ok;
}

const Command command_release = {
    .name = "release",
    .summary = "Learn an agent's withheld rows after all",
    .synopsis = "-c FLEET --agent ID [--series NAME] [--yes]",
    .details =
        "For a sensor that has really changed, such as one that was moved. Its withheld rows "
        "are learned, and it is judged afresh from its next rows. A sensor that was mended "
        "needs no release. Look at the rows first, with `meshfit withheld`.",
    .example = "meshfit release -c fleet.json --agent a3",
    .options = {REMOTE_OPTIONS, NAME_OPTIONS, AGENT_OPTIONS, OPTIONS, CONFIRM_OPTIONS},
    .run = run,
};
