#include "client/common/cli.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const Option COMMON_OPTIONS[] = {
    {"json", 0, NULL, "print the result as one JSON value"},
    {"help", 'h', NULL, "show this help"},
    {0},
};

typedef struct {
    const Option *option;
    const char *value; /* empty for a switch */
} OptionUse;

struct Arguments {
    const char **operands;
    size_t operand_count;
    OptionUse *uses;
    size_t use_count;
};

const Option *command_option(const Command *command, size_t index) {
    for (size_t list = 0; list <= COMMAND_MAX_OPTION_LISTS; list++) {
        const Option *option =
            list < COMMAND_MAX_OPTION_LISTS ? command->options[list] : COMMON_OPTIONS;
        for (; option && option->name; option++) {
            if (index-- == 0) {
                return option;
            }
        }
    }
    return NULL;
}

/* Matches --name, --name=value, -x and -xvalue. */
static const Option *match_option(const Command *command, const char *word, const char **attached) {
    bool is_long = word[1] == '-';
    const char *end = is_long ? word + strcspn(word, "=") : word + 2;
    *attached = *end ? end + is_long : NULL;
    const Option *option = NULL;
    for (size_t i = 0; (option = command_option(command, i)); i++) {
        Slice name = {word + 2, (size_t)(end - word) - 2};
        if (is_long ? slice_equal(name, slice_of(option->name)) : option->letter == word[1]) {
            break;
        }
    }
    return option;
}

/* Reads the option at words[*next], with its value, and moves past both. */
static bool read_option(const Command *command, char *const *words, size_t *next, OptionUse *use,
                        Error *error) {
    const char *word = words[(*next)++];
    use->option = match_option(command, word, &use->value);
    if (!use->option) {
        return error_set(error, ERROR_USAGE, "unknown option %s", word);
    }
    if (!use->option->value) {
        bool bare = !use->value;
        use->value = "";
        return bare || error_set(error, ERROR_USAGE, "--%s takes no value", use->option->name);
    }
    if (!use->value) {
        use->value = words[(*next)++];
    }
    return use->value || error_set(error, ERROR_USAGE, "%s needs %s", word, use->option->value);
}

static bool read_words(const Command *command, char *const *words, Arguments *arguments,
                       Error *error) {
    bool options_ended = false;
    for (size_t next = 0; words[next];) {
        if (options_ended || words[next][0] != '-' || words[next][1] == '\0') {
            arguments->operands[arguments->operand_count++] = words[next++];
        } else if (strcmp(words[next], "--") == 0) {
            options_ended = true;
            next++;
        } else if (!read_option(command, words, &next, &arguments->uses[arguments->use_count++],
                                error)) {
            return false;
        }
    }
    if (cli_has(arguments, "help")) {
        return true;
    }
    if (arguments->operand_count > command->max_operands) {
        return error_set(error, ERROR_USAGE, "unexpected argument \"%s\"",
                         arguments->operands[command->max_operands]);
    }
    return arguments->operand_count >= command->min_operands ||
           error_set(error, ERROR_USAGE, "an argument is missing");
}

Arguments *cli_parse(const Command *command, char *const *words, Error *error) {
    size_t count = 0;
    while (words[count]) {
        count++;
    }
    Arguments *arguments = mem_alloc(1, sizeof *arguments);
    arguments->operands = mem_alloc(count + 1, sizeof *arguments->operands);
    arguments->uses = mem_alloc(count, sizeof *arguments->uses);
    if (!read_words(command, words, arguments, error)) {
        cli_free(arguments);
        return NULL;
    }
    return arguments;
}

void cli_free(Arguments *arguments) {
    if (arguments) {
        free(arguments->operands);
        free(arguments->uses);
        free(arguments);
    }
}

size_t cli_operand_count(const Arguments *arguments) {
    return arguments->operand_count;
}

const char *const *cli_operands(const Arguments *arguments) {
    return arguments->operands;
}

const char *cli_text_at(const Arguments *arguments, const char *name, size_t index) {
    for (size_t i = 0; i < arguments->use_count; i++) {
        if (strcmp(arguments->uses[i].option->name, name) == 0 && index-- == 0) {
            return arguments->uses[i].value;
        }
    }
    return NULL;
}

const char *cli_text(const Arguments *arguments, const char *name) {
    for (size_t i = arguments->use_count; i-- > 0;) {
        if (strcmp(arguments->uses[i].option->name, name) == 0) {
            return arguments->uses[i].value;
        }
    }
    return NULL;
}

bool cli_has(const Arguments *arguments, const char *name) {
    return cli_text(arguments, name) != NULL;
}

const char *cli_required(const Arguments *arguments, const char *name, Error *error) {
    const char *text = cli_text(arguments, name);
    if (!text) {
        error_format(error, ERROR_USAGE, "--%s is required", name);
    }
    return text;
}

bool cli_count(const Arguments *arguments, const char *name, uint64_t min, uint64_t max,
               uint64_t *value, Error *error) {
    const char *text = cli_text(arguments, name);
    if (!text) {
        return true;
    }
    char *end = NULL;
    errno = 0;
    uint64_t count = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno || count < min || count > max) {
        return error_set(error, ERROR_USAGE,
                         "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                         name, min, max, text);
    }
    *value = count;
    return true;
}

bool cli_size(const Arguments *arguments, const char *name, size_t min, size_t max, size_t *value,
              Error *error) {
    uint64_t count = *value;
    bool ok = cli_count(arguments, name, min, max, &count, error);
    *value = (size_t)count;
    return ok;
}

bool cli_number(const Arguments *arguments, const char *name, double min, double max, double *value,
                Error *error) {
    const char *text = cli_text(arguments, name);
    if (!text) {
        return true;
    }
    char *end = NULL;
    double number = strtod(text, &end);
    if (end == text || *end || !(number >= min && number <= max)) {
        return error_set(error, ERROR_USAGE, "--%s takes a number from %g to %g, not \"%s\"", name,
                         min, max, text);
    }
    *value = number;
    return true;
}

bool cli_choice(const Arguments *arguments, const char *name, const char *const *names,
                unsigned *value, Error *error) {
    const char *text = cli_text(arguments, name);
    if (!text) {
        return true;
    }
    unsigned index = text_find(names, text);
    if (names[index]) {
        *value = index;
        return true;
    }
    Buffer choices = {0};
    text_append_choices(&choices, names);
    error_format(error, ERROR_USAGE, "--%s takes %s, not \"%s\"", name, choices.data, text);
    buffer_free(&choices);
    return false;
}

NameList cli_list(const Arguments *arguments, const char *name) {
    NameList list = {0};
    size_t capacity = 0;
    const char *text = NULL;
    for (size_t use = 0; (text = cli_text_at(arguments, name, use)); use++) {
        while (*(text += strspn(text, ", "))) {
            Buffer item = {0};
            for (; *text && *text != ','; text++) {
                text += text[0] == '\\' && text[1] == ',';
                buffer_append(&item, text, 1);
            }
            list.items = mem_reserve(list.items, &capacity, list.count + 1, sizeof *list.items);
            list.items[list.count++] = item.data;
        }
    }
    return list;
}
