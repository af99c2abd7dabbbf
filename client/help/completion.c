#include "client/help/help.h"

static const char SCRIPT_START[] = "# bash completion for meshfit\n"
                                   "_meshfit() {\n"
                                   "    local word=${COMP_WORDS[COMP_CWORD]} choices='' name\n"
                                   "    local typed=${COMP_WORDS[*]:1:COMP_CWORD-1}\n"
                                   "    case \"$typed \" in\n";

/* After a whole command come its options, or else file names. Before that comes the next word of
 * each command that starts with what was typed. */
static const char SCRIPT_END[] =
    "; do\n"
    "            [[ $name == \"${typed:+$typed }\"* ]] || continue\n"
    "            name=${name#\"${typed:+$typed }\"}\n"
    "            choices+=\" ${name%% *}\"\n"
    "        done\n"
    "        ;;\n"
    "    esac\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\" | sort -u)\n"
    "}\n"
    "complete -o default -F _meshfit meshfit\n";

void help_bash_completion(Buffer *out) {
    buffer_append_text(out, SCRIPT_START);
    const Command *command = NULL;
    for (size_t i = 0; (command = command_at(i)); i++) {
        buffer_printf(out, "    '%s '*) [[ $word == -* ]] && choices='", command->name);
        const Option *option = NULL;
        for (size_t k = 0; (option = command_option(command, k)); k++) {
            buffer_printf(out, "%s--%s", k ? " " : "", option->name);
        }
        buffer_append_text(out, "' ;;\n");
    }
    buffer_append_text(out, "    *)\n        for name in");
    for (size_t i = 0; (command = command_at(i)); i++) {
        buffer_printf(out, " '%s'", command->name);
    }
    buffer_append_text(out, SCRIPT_END);
}
