#include "client/common/cli.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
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

/* What getopt_long() returns for a word that is no option, and for the first long option. */
enum { OPERAND = 1, FIRST_LONG = 256 };

static const Option *option_of(const Command *command, int code) {
    const Option *option = NULL;
    for (int i = 0; code && (option = command_option(command, (size_t)i)); i++) {
        if (code == FIRST_LONG + i || code == option->letter) {
            break;
        }
    }
    return option;
}

static bool take_word(const Command *command, int code, const char *word, Arguments *arguments,
                      Error *error) {
    if (code == OPERAND) {
        arguments->operands[arguments->operand_count++] = word;
        return true;
    }
    const Option *option = option_of(command, code == '?' || code == ':' ? optopt : code);
    /* An abbreviation would change its meaning as options come and go. */
    if (!option || (word[1] == '-' && strcspn(word + 2, "=") != strlen(option->name))) {
        return error_set(error, ERROR_USAGE, "unknown option %s", word);
    }
    if (code == '?') {
        return error_set(error, ERROR_USAGE, "--%s takes no value", option->name);
    }
    arguments->uses = mem_resize(arguments->uses, arguments->use_count + 1, sizeof(OptionUse));
    arguments->uses[arguments->use_count++] = (OptionUse){option, option->value ? optarg : ""};
    return code != ':' || error_set(error, ERROR_USAGE, "%s needs %s", word, option->value);
}

static bool read_words(const Command *command, int count, char *const *words, Arguments *arguments,
                       Error *error) {
    Buffer letters = {0};
    Buffer names = {0};
    buffer_append_text(&letters, "-:");
    const Option *option = NULL;
    for (int i = 0; (option = command_option(command, (size_t)i)); i++) {
        struct option name = {option->name, option->value != NULL, NULL, FIRST_LONG + i};
        buffer_append(&names, &name, sizeof name);
        buffer_append(&letters, (char[]){option->letter, ':'},
                      option->letter ? 1 + (size_t)name.has_arg : 0);
    }
    buffer_append(&names, &(struct option){0}, sizeof(struct option));

    /* The parser's state is the process's, and libmeshfit is a guest there. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int hosts_index = optind;
    optind = 0;
    bool ok = true;
    for (int at = 1, code; ok; at = optind) {
        code = getopt_long(count, words, letters.data, (const void *)names.data, NULL);
        if (code == -1) {
            break;
        }
        ok = take_word(command, code, words[at], arguments, error);
    }
    while (ok && optind < count) {
        take_word(command, OPERAND, words[optind++], arguments, error);
    }
    optind = hosts_index;
    pthread_mutex_unlock(&lock);
    buffer_free(&letters);
    buffer_free(&names);
    return ok;
}

static bool check_operands(const Command *command, const Arguments *arguments, Error *error) {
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
    char **line = mem_alloc(count + 2, sizeof *line);
    line[0] = "meshfit";
    memcpy(line + 1, words, count * sizeof *line);
    bool ok = read_words(command, (int)count + 1, line, arguments, error);
    free(line);
    if (!ok || !check_operands(command, arguments, error)) {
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
