#include "client/help/help.h"

#include "proto/base/scan.h"

#include <string.h>

enum { WIDTH = 88, COMMAND_COLUMN = 24, OPTION_COLUMN = 26 };

const char HELP_SUMMARY[] = "a good model on every sensor, learned by gossip";

static size_t column_of(const Buffer *out) {
    Slice text = buffer_slice(out);
    const char *newline = memrchr(text.data, '\n', text.size);
    return text.size - (newline ? (size_t)(newline - text.data) + 1 : 0);
}

/* Continues the current line at column `indent` or later, breaks lines at blanks, and ends the
 * last one. Line breaks in the text stay, with the blanks that follow them. */
static void wrap(Buffer *out, const char *text, size_t indent) {
    while (*text) {
        size_t blanks = strspn(text, " ");
        size_t length = blanks + strcspn(text + blanks, " \n");
        if (column_of(out) > indent && column_of(out) + length > WIDTH) {
            buffer_append_text(out, "\n");
            text += blanks;
            length -= blanks;
        }
        if (length && column_of(out) < indent) {
            buffer_printf(out, "%*s", (int)(indent - column_of(out)), "");
        }
        length += text[length] == '\n';
        buffer_append(out, text, length);
        text += length;
    }
    buffer_append_text(out, column_of(out) ? "\n" : "");
}

static void describe(Buffer *out, const char *text, size_t indent) {
    buffer_append_text(out, column_of(out) + 2 > indent ? "\n" : "");
    wrap(out, text, indent);
}

void help_overview(const char *prefix, Buffer *out) {
    buffer_printf(out, "meshfit: %s\n\nUsage: meshfit COMMAND [OPTIONS]\n", HELP_SUMMARY);
    for (const CommandGroup *group = COMMAND_GROUPS; group->title; group++) {
        bool titled = false;
        for (const Command *const *command = group->commands; *command; command++) {
            if (strncmp((*command)->name, prefix, strlen(prefix)) != 0) {
                continue;
            }
            if (!titled) {
                buffer_printf(out, "\n%s:\n", group->title);
                titled = true;
            }
            buffer_printf(out, "  %s", (*command)->name);
            describe(out, (*command)->summary, COMMAND_COLUMN);
        }
    }
    buffer_append_text(out, "\nExample:\n  meshfit run site1.csv site2.csv --target power\n\n"
                            "`meshfit COMMAND --help` explains a command; `meshfit --version` "
                            "prints the version.\n");
}

void help_option_label(const Option *option, Buffer *out) {
    if (option->letter) {
        buffer_printf(out, "-%c, ", option->letter);
    }
    buffer_printf(out, "--%s", option->name);
    if (option->value) {
        buffer_printf(out, " %s", option->value);
    }
}

static void list_options(const Command *command, bool are_usual, Buffer *out) {
    buffer_append_text(out, are_usual ? "\nOptions:\n" : "\nMore options:\n");
    const Option *option = NULL;
    for (size_t i = 0; (option = command_option(command, i)); i++) {
        if (are_usual ==
            (!command->usual || scan_is_word(slice_of(option->name), command->usual))) {
            buffer_append_text(out, "  ");
            help_option_label(option, out);
            describe(out, option->help, OPTION_COLUMN);
        }
    }
}

static void append_example(const Command *command, Buffer *out) {
    buffer_append_text(out, "\nExample:\n");
    for (const char *line = command->example; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        buffer_printf(out, "  %.*s\n", (int)length, line);
        line += length;
    }
}

void help_command(const Command *command, Buffer *out) {
    buffer_printf(out, "meshfit %s: ", command->name);
    wrap(out, command->summary, 2);
    buffer_printf(out, "\nUsage: meshfit %s ", command->name);
    wrap(out, command->synopsis, strlen("Usage: meshfit "));
    if (command->details) {
        buffer_append_text(out, "\n");
        wrap(out, command->details, 0);
    }
    list_options(command, true, out);
    append_example(command, out);
    if (command->usual) {
        list_options(command, false, out);
    }
}
