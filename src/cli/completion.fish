# Completion of airlock for fish, which takes each line that this prints as plain text.

function __airlock_offers
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l token (commandline --current-token --cut-at-cursor)
    set -l typed (string unescape -- "$token")
    set -l program (string replace --regex '^~/' "$HOME/" -- $words[1])
    command --query $program; or return
    set -l reply ($program complete-words words $words[2..] "$typed" 2>/dev/null)
    string join \n -- $reply[2..]

    set -l option (string match --regex -- '^--[^=]+=' "$typed")
    set -l path (string replace --regex -- '^--[^=]+=' '' "$typed")
    set -l found
    switch "$reply[1]"
        case files
            set found (__fish_complete_path "$path")
        case folders
            set found (__fish_complete_directories "$path" '')
    end
    string join \n -- "$option"$found
end

complete --command airlock --erase
complete --command airlock --no-files --arguments '(__airlock_offers)'
