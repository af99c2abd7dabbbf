/* Commands as tables, from which come parsing, --help, man pages and shell completion. */
#pragma once

#include "proto/base/json.h"
#include "proto/base/names.h"

typedef struct {
    const char *name;  /* without dashes; NULL ends a list */
    char letter;       /* the short form, or 0 */
    const char *value; /* the placeholder in help, such as "FILE"; NULL for a switch */
    const char *help;
} Option;

typedef struct Arguments Arguments;

enum { COMMAND_MAX_OPTION_LISTS = 5 };

typedef struct {
    const char *name;     /* one word or two: "feed", "topology show" */
    const char *summary;  /* one line */
    const char *synopsis; /* what follows the name */
    const char *details;  /* paragraphs, wrapped when printed; may be NULL */
    const char *example;  /* whole command lines */
    size_t min_operands;
    size_t max_operands;                             /* SIZE_MAX for any number */
    const Option *options[COMMAND_MAX_OPTION_LISTS]; /* every command also has --json and --help */
    const char *usual; /* the options that help shows first, between blanks; NULL for all */
    /* On false the error is printed, and the exit code is 2 for ERROR_USAGE and otherwise 1. */
    bool (*run)(const Arguments *arguments, Error *error);
} Command;

/* Counts through all of a command's options; NULL past the last. */
const Option *command_option(const Command *command, size_t index);

/* `words` follow the command's name, end with NULL, and must outlive the result. */
Arguments *cli_parse(const Command *command, char *const *words, Error *error);
void cli_free(Arguments *arguments);

size_t cli_operand_count(const Arguments *arguments);
const char *const *cli_operands(const Arguments *arguments);
bool cli_has(const Arguments *arguments, const char *name);
/* The last value given, or NULL. */
const char *cli_text(const Arguments *arguments, const char *name);
/* The value of the option's `index`th use, or NULL. */
const char *cli_text_at(const Arguments *arguments, const char *name, size_t index);
/* NULL, with ERROR_USAGE, when the option is absent. */
const char *cli_required(const Arguments *arguments, const char *name, Error *error);

/* These leave `*value` alone when the option is absent. */
bool cli_count(const Arguments *arguments, const char *name, uint64_t min, uint64_t max,
               uint64_t *value, Error *error);
bool cli_size(const Arguments *arguments, const char *name, size_t min, size_t max, size_t *value,
              Error *error);
bool cli_number(const Arguments *arguments, const char *name, double min, double max, double *value,
                Error *error);
/* The index of the value in `names`, which ends with NULL. */
bool cli_choice(const Arguments *arguments, const char *name, const char *const *names,
                unsigned *value, Error *error);

/* Every use of the option, split at commas. A backslash keeps a comma in a name. */
NameList cli_list(const Arguments *arguments, const char *name);
