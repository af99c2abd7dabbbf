#include "client/help/help.h"
#include "proto/base/version.h"

#include <ctype.h>

/* Appends text so that roff prints it as it is, and ends the line. */
static void append_line(Buffer *out, const char *text) {
    for (const char *next = text; *next; next++) {
        if ((next == text || next[-1] == '\n') && (*next == '.' || *next == '\'')) {
            buffer_append_text(out, "\\&");
        }
        if (*next == '\\' || *next == '-') {
            buffer_append_text(out, *next == '-' ? "\\-" : "\\e");
        } else {
            buffer_append(out, next, 1);
        }
    }
    buffer_append_text(out, "\n");
}

static void append_command(Buffer *out, const Command *command) {
    buffer_printf(out, ".SS meshfit %s\n", command->name);
    append_line(out, command->synopsis);
    buffer_append_text(out, ".PP\n");
    append_line(out, command->summary);
    if (command->details) {
        buffer_append_text(out, ".PP\n");
        append_line(out, command->details);
    }
    const Option *option = NULL;
    for (size_t i = 0; (option = command_option(command, i)); i++) {
        Buffer label = {0};
        help_option_label(option, &label);
        buffer_append_text(out, ".TP\n.B ");
        append_line(out, label.data);
        append_line(out, option->help);
        buffer_free(&label);
    }
    buffer_append_text(out, ".PP\nExample:\n.RS\n.EX\n");
    append_line(out, command->example);
    buffer_append_text(out, ".EE\n.RE\n");
}

void help_man_page(Buffer *out) {
    buffer_printf(out,
                  ".TH MESHFIT 1 \"\" \"meshfit " MESHFIT_VERSION "\"\n.ad l\n.nh\n"
                  ".SH NAME\nmeshfit \\- %s\n"
                  ".SH SYNOPSIS\n.B meshfit\n.I command\n.RI [ options ]\n"
                  ".SH DESCRIPTION\n.B meshfit\nsets up, feeds, watches and changes a fleet of\n"
                  ".BR meshfitd (8)\nagents.\nResults go to standard output; progress and errors "
                  "go to standard error.\n",
                  HELP_SUMMARY);
    for (const CommandGroup *group = COMMAND_GROUPS; group->title; group++) {
        buffer_append_text(out, ".SH ");
        for (const char *letter = group->title; *letter; letter++) {
            buffer_printf(out, "%c", toupper(*letter));
        }
        buffer_append_text(out, "\n");
        for (const Command *const *command = group->commands; *command; command++) {
            append_command(out, *command);
        }
    }
    buffer_append_text(out, ".SH EXIT STATUS\n0 on success, 1 on failure, 2 on wrong usage.\n"
                            ".SH SEE ALSO\n.BR meshfitd (8)\n");
}
