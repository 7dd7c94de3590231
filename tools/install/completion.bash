# SPDX-License-Identifier: GPL-2.0-only OR MIT
# shellcheck shell=bash
# Completion for npuq, from what its --help says.

# Lists the commands that may follow the words given, such as "npuq dump".
_npuq_commands() {
	"$@" --help 2>/dev/null | sed -nE \
		-e '/^Usage: .* COMMAND /,$ s/^  ([a-z-]+) .*/\1/p' \
		-e '/its own --help:$/,$ s/^  npuq [a-z-]+ ([a-z-]+) .*/\1/p'
}

_npuq_options() {
	echo --help
	"$@" --help 2>/dev/null | sed -nE 's/^  (-.,|   ) (--[a-z0-9-]+).*/\2/p'
}

_npuq() {
	local command=("${1/#\~\//$HOME/}") typed=$2 word words

	# Only words known to be commands are run, so completing never does anything.
	words=$(_npuq_commands "${command[@]}")
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ -z $word || $'\n'$words$'\n' != *$'\n'"$word"$'\n'* ]]; then
			words=
			break
		fi
		command+=("$word")
		words=$(_npuq_commands "${command[@]}")
	done
	[[ $typed != -* ]] || words=$(_npuq_options "${command[@]}" | sort -u)
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed")
}

complete -o default -F _npuq npuq
