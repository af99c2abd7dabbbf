# bash completion for meshfitd
_meshfitd() {
    local word=${COMP_WORDS[COMP_CWORD]} choices=''
    if [[ $word == -* ]]; then
        choices=$(meshfitd --help | grep -o -- '--[a-z][a-z-]*')
    elif ((COMP_CWORD == 1)); then
        choices='agent coordinator'
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}
complete -o default -F _meshfitd meshfitd
