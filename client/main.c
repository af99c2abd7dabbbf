#include "client/common/console.h"
#include "client/help/help.h"
#include "proto/base/version.h"

#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

/* How many of `words` spell the command's name; 0 if they do not. */
static size_t match(const Command *command, char *const *words) {
    size_t length = strcspn(command->name, " ");
    if (!slice_equal((Slice){command->name, length}, slice_of(words[0]))) {
        return 0;
    }
    if (command->name[length] == '\0') {
        return 1;
    }
    return words[1] && strcmp(command->name + length + 1, words[1]) == 0 ? 2 : 0;
}

static void print(Buffer *text, FILE *stream) {
    fputs(buffer_slice(text).data, stream);
    buffer_free(text);
}

static int run(const Command *command, char *const *words) {
    Error error = {0};
    Arguments *arguments = cli_parse(command, words, &error);
    bool ok = arguments != NULL;
    if (ok && cli_has(arguments, "help")) {
        Buffer text = {0};
        help_command(command, &text);
        print(&text, stdout);
    } else if (ok) {
        ok = command->run(arguments, &error);
    }
    cli_free(arguments);
    console_clear_progress();
    if (ok && (fflush(stdout) != 0 || ferror(stdout))) {
        ok = error_errno(&error, "cannot write the result");
    }
    if (ok) {
        return EXIT_SUCCESS;
    }
    console_note("meshfit %s: %s", command->name, error.message);
    if (error.kind != ERROR_USAGE) {
        return EXIT_FAILURE;
    }
    console_note("Usage: meshfit %s %s\nSee `meshfit %s --help`.", command->name, command->synopsis,
                 command->name);
    return EXIT_USAGE;
}

static bool asks_for_help(const char *word) {
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

/* Whether `word` is the first of some command's two words. */
static bool is_family(const char *word) {
    const Command *command = NULL;
    for (size_t i = 0; (command = command_at(i)); i++) {
        if (slice_equal((Slice){command->name, strcspn(command->name, " ")}, slice_of(word))) {
            return true;
        }
    }
    return false;
}

static int list_commands(char *const *words) {
    bool in_family = words[0] && is_family(words[0]);
    const char *unmatched = words[in_family];
    Buffer text = {0};
    help_overview(in_family ? words[0] : "", &text);
    if (asks_for_help(unmatched)) {
        print(&text, stdout);
        return EXIT_SUCCESS;
    }
    print(&text, stderr);
    if (unmatched) {
        console_note("\nmeshfit: unknown command \"%s\"", unmatched);
    }
    return EXIT_USAGE;
}

int main(int count, char **words) {
    /* The matrices are small: more threads would only make results depend on the machine. */
    openblas_set_num_threads(1);
    if (count > 1 && strcmp(words[1], "--version") == 0) {
        puts("meshfit " MESHFIT_VERSION);
        return EXIT_SUCCESS;
    }
    const Command *command = NULL;
    for (size_t i = 0; count > 1 && (command = command_at(i)); i++) {
        size_t used = match(command, words + 1);
        if (used) {
            return run(command, words + 1 + used);
        }
    }
    return list_commands(words + 1);
}
