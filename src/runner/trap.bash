# shellcheck shell=bash disable=SC2154,SC1090
# Every bash of a run reads this first, through BASH_ENV. It notes each program that dies of a
# signal, also where the script goes on. It must change nothing that a script does.
# probe sets __probe_notes, __probe_faults and __probe_users_file above this text.

# Takes the statuses of the last pipeline, and then $_, which it thereby keeps.
__probe_look() {
    local __probe_now=
    while (($# > 1)); do
        if (($1 > 128)) && [[ $__probe_faults == *" $1 "* ]]; then
            __probe_now+="<$1 $#>"
            # Until another command ends, bash shows the same statuses again.
            [[ $__probe_before == *"<$1 $#>"* ]] || __probe_note "$1" $#
        fi
        shift
    done
    __probe_before=$__probe_now __probe_last=$BASH_COMMAND
    # `set -T` would hand the script's own traps on to its functions.
    case $BASH_COMMAND in trap\ *RETURN* | trap\ *DEBUG*) builtin set +T ;; esac
}

# Takes a status, and 2 if it is that of the last program in its pipeline.
__probe_note() {
    # SIGKILL is how the system ends a program when memory runs out. But a script may send it to
    # a monitor of its own, and then wait for that.
    if (($1 != 137)) || [[ $BASH_SUBSHELL == 0 && "$__probe_last " != "wait "* ]]; then
        local __probe_place="${0##*/}: "
        (($2 == 2)) || __probe_place+='... | '
        builtin printf '%s %s\n' "$1" "$__probe_place${__probe_last//$'\n'/ }" >> "$__probe_notes"
    fi
}

__probe_before='' __probe_last=''
set -T
# One more command at the end of a function or script, so that there is a look at its last.
trap '{ :; } 2> /dev/null' RETURN
# This one would keep `bash -c` from using exec.
[[ $- == *c* ]] || trap '{ :; } 2> /dev/null' EXIT
trap '{ __probe_look "${PIPESTATUS[@]}" "$_" || :; } 2> /dev/null' DEBUG

if [[ -f $__probe_users_file ]]; then
    # Module systems set BASH_ENV to their own file again.
    __probe_own_file=$BASH_ENV
    . "$__probe_users_file"
    export BASH_ENV=$__probe_own_file
fi
__probe_last=''
