#include "daemon/coordinator/coordinator.h"
#include "daemon/io/credentials.h"
#include "daemon/io/log.h"
#include "daemon/node/node.h"
#include "proto/base/text.h"
#include "proto/base/version.h"

#include <cblas.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static const char HELP[] =
    "Usage: meshfitd agent       -c FLEET --id ID [--state DIR] [OPTIONS]\n"
    "       meshfitd coordinator -c FLEET [--state DIR] [OPTIONS]\n"
    "\n"
    "Runs one process of a meshfit fleet. It stays in the foreground, logs to stderr,\n"
    "and stops cleanly on SIGTERM.\n"
    "\n"
    "Options:\n"
    "  -c, --config FLEET   The fleet file\n"
    "  --id ID              The agent to run\n"
    "  --state DIR          This process's state folder (default: beside the fleet file)\n"
    "  --check              Check the fleet file and the credentials, and exit\n"
    "  --rebuild            If the model or method has changed, relearn from the kept rows\n"
    "  --yes                With --rebuild: go ahead even if older rows are no longer kept\n"
    "  --log-format FORMAT  text (the default) or json\n"
    "  --log-level LEVEL    debug, info (the default), warning or error\n"
    "  -h, --help           Show this help\n"
    "  --version            Show the version\n"
    "\n"
    "Examples:\n"
    "  meshfitd agent -c fleet.json --id a0\n"
    "  meshfitd coordinator -c fleet.json --state /var/lib/meshfit/coordinator\n"
    "  meshfitd --check -c fleet.json\n";

typedef enum { ROLE_AGENT, ROLE_COORDINATOR, ROLE_NONE } Role;

typedef struct {
    Role role;
    const char *fleet_path;
    const char *id;
    const char *state_folder;
    unsigned log_format;
    unsigned log_level;
    bool checks;
    bool rebuilds;
    bool accepts_loss;
    const char *reply; /* to print instead of running */
} Arguments;

static bool choose(const char *what, const char *const *names, const char *text, unsigned *choice,
                   Error *error) {
    *choice = text_find(names, text);
    if (names[*choice]) {
        return true;
    }
    Buffer choices = {0};
    text_append_choices(&choices, names);
    error_format(error, ERROR_USAGE, "%s must be %s, not '%s'", what, choices.data, text);
    buffer_free(&choices);
    return false;
}

static bool take_option(int option, const char *word, Arguments *arguments, Error *error) {
    switch (option) {
    case 'c':
        arguments->fleet_path = optarg;
        return true;
    case 'i':
        arguments->id = optarg;
        return true;
    case 's':
        arguments->state_folder = optarg;
        return true;
    case 'k':
        arguments->checks = true;
        return true;
    case 'r':
        arguments->rebuilds = true;
        return true;
    case 'y':
        arguments->accepts_loss = true;
        return true;
    case 'f':
        return choose("--log-format", LOG_FORMAT_NAMES, optarg, &arguments->log_format, error);
    case 'l':
        return choose("--log-level", LOG_LEVEL_NAMES, optarg, &arguments->log_level, error);
    case 'h':
        arguments->reply = HELP;
        return true;
    case 'v':
        arguments->reply = "meshfitd " MESHFIT_VERSION "\n";
        return true;
    case ':':
        return error_set(error, ERROR_USAGE, "%s needs a value", word);
    default:
        return error_set(error, ERROR_USAGE, "unknown option %s", word);
    }
}

static bool check_arguments(const Arguments *arguments, Error *error) {
    if (arguments->role == ROLE_NONE && !arguments->checks) {
        return error_set(error, ERROR_USAGE, "say what to run: agent or coordinator");
    }
    if (!arguments->fleet_path) {
        return error_set(error, ERROR_USAGE, "name the fleet file with -c FLEET");
    }
    if (arguments->role == ROLE_AGENT && !arguments->id && !arguments->checks) {
        return error_set(error, ERROR_USAGE, "name the agent with --id ID");
    }
    return arguments->role != ROLE_COORDINATOR || !(arguments->id || arguments->rebuilds) ||
           error_set(error, ERROR_USAGE, "--id and --rebuild are for agents");
}

static bool parse_arguments(int count, char **words, Arguments *arguments, Error *error) {
    static const char *const ROLE_NAMES[] = {"agent", "coordinator", NULL};
    static const struct option OPTIONS[] = {
        {"config", required_argument, NULL, 'c'},
        {"id", required_argument, NULL, 'i'},
        {"state", required_argument, NULL, 's'},
        {"check", no_argument, NULL, 'k'},
        {"rebuild", no_argument, NULL, 'r'},
        {"yes", no_argument, NULL, 'y'},
        {"log-format", required_argument, NULL, 'f'},
        {"log-level", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    *arguments = (Arguments){.role = ROLE_NONE, .log_level = LOG_LEVEL_INFO};
    for (int option; (option = getopt_long(count, words, ":c:h", OPTIONS, NULL)) != -1;) {
        if (!take_option(option, words[optind - 1], arguments, error)) {
            return false;
        }
    }
    if (arguments->reply) {
        return true;
    }
    unsigned role = ROLE_NONE;
    if (optind < count && !choose("the command", ROLE_NAMES, words[optind++], &role, error)) {
        return false;
    }
    arguments->role = (Role)role;
    return optind < count ? error_set(error, ERROR_USAGE, "unexpected '%s'", words[optind])
                          : check_arguments(arguments, error);
}

static bool check_coordinator(const Fleet *fleet, Error *error) {
    if (fleet->coordinator.port == 0) {
        return error_set(error, ERROR_INVALID, "%s has no coordinator", fleet->path);
    }
    Credentials *credentials = credentials_load(fleet, NULL, error);
    if (!credentials) {
        return false;
    }
    bool is_sound = credentials_allow_listening(credentials, PORT_HTTP, &fleet->coordinator,
                                                fleet->coordinator_listen, error);
    credentials_free(credentials);
    return is_sound;
}

/* With no process named, it checks each of them. */
static bool check(const Arguments *arguments, const Fleet *fleet, Error *error) {
    bool is_sound = true;
    if (arguments->id) {
        is_sound = node_check(&(NodeOptions){.fleet = fleet, .id = arguments->id}, error);
    } else if (arguments->role == ROLE_COORDINATOR) {
        is_sound = check_coordinator(fleet, error);
    } else {
        for (size_t i = 0; is_sound && i < fleet->agent_count; i++) {
            const char *id = fleet->members[i].id;
            is_sound = node_check(&(NodeOptions){.fleet = fleet, .id = id}, error) ||
                       error_prefix(error, "agent %s", id);
        }
        is_sound = is_sound && (arguments->role == ROLE_AGENT || fleet->coordinator.port == 0 ||
                                check_coordinator(fleet, error));
    }
    if (is_sound) {
        printf("%s is valid\n", fleet->path);
    }
    return is_sound;
}

static bool serve(const Arguments *arguments, const Fleet *fleet, Error *error) {
    char *default_folder = fleet_state_folder(fleet, NULL, arguments->id);
    const char *folder = arguments->state_folder ? arguments->state_folder : default_folder;
    NodeOptions options = {.fleet = fleet,
                           .id = arguments->id,
                           .state_folder = folder,
                           .rebuilds = arguments->rebuilds,
                           .accepts_loss = arguments->accepts_loss};
    bool served = arguments->role == ROLE_AGENT ? node_run(&options, error)
                                                : coordinator_run(fleet, folder, error);
    free(default_folder);
    return served;
}

int main(int count, char **words) {
    Arguments arguments;
    Error error;
    if (!parse_arguments(count, words, &arguments, &error)) {
        fprintf(stderr, "meshfitd: %s\nTry 'meshfitd --help'.\n", error.message);
        return EXIT_USAGE;
    }
    if (arguments.reply) {
        return fputs(arguments.reply, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    const char *source = arguments.role == ROLE_COORDINATOR ? "coordinator" : "meshfitd";
    log_setup(arguments.log_format, arguments.log_level, arguments.id ? arguments.id : source);
    /* The pool runs jobs side by side, and threads inside BLAS would change the order of sums. */
    openblas_set_num_threads(1);
    /* A write past the limit on file sizes then fails like one to a full disk. */
    signal(SIGXFSZ, SIG_IGN);

    Fleet *fleet = fleet_load(arguments.fleet_path, &error);
    bool succeeded = fleet && (arguments.checks ? check(&arguments, fleet, &error)
                                                : serve(&arguments, fleet, &error));
    if (!succeeded) {
        log_error("%s", error.message);
    }
    fleet_free(fleet);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
