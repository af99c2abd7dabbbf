#include "client/help/help.h"

#include <stdio.h>
#include <string.h>

static bool explain(const Arguments *arguments, Buffer *out, Error *error) {
    Buffer name = {0};
    for (size_t i = 0; i < cli_operand_count(arguments); i++) {
        buffer_printf(&name, "%s%s", i ? " " : "", cli_operands(arguments)[i]);
    }
    const char *wanted = buffer_slice(&name).data;
    const Command *command = NULL;
    for (size_t i = 0; (command = command_at(i)); i++) {
        if (strncmp(command->name, wanted, name.size) == 0) {
            break;
        }
    }
    if (!command) {
        error_format(error, ERROR_USAGE, "unknown command \"%s\"", wanted);
    } else if (strcmp(command->name, wanted) == 0) {
        help_command(command, out);
    } else {
        help_overview(wanted, out);
    }
    buffer_free(&name);
    return command != NULL;
}

static bool run(const Arguments *arguments, Error *error) {
    Buffer text = {0};
    if (cli_has(arguments, "man")) {
        help_man_page(&text);
    } else if (cli_has(arguments, "completion")) {
        help_bash_completion(&text);
    } else if (!explain(arguments, &text, error)) {
        return false;
    }
    if (cli_has(arguments, "json")) {
        Buffer plain = buffer_take(&text);
        json_print_text(buffer_slice(&plain), &text);
        buffer_append_text(&text, "\n");
        buffer_free(&plain);
    }
    fputs(buffer_slice(&text).data, stdout);
    buffer_free(&text);
    return true;
}

static const Option OPTIONS[] = {
    {"man", 0, NULL, "print the manual page, in roff"},
    {"completion", 0, NULL, "print a completion script for bash"},
    {0},
};

const Command command_help = {
    .name = "help",
    .summary = "Explain a command, or print the manual page or shell completion",
    .synopsis = "[COMMAND] [--man | --completion]",
    .example = "meshfit help topology set\nsource <(meshfit help --completion)",
    .max_operands = 2,
    .options = {OPTIONS},
    .run = run,
};
