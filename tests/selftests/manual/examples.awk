# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Prints each C block of the Markdown pages given as a function: example_1(), example_2() and so on.
# If the variable section is set, it takes only the blocks under that heading.

/^ *```/ {
	if (taking)
		print "}"
	fenced = !fenced
	taking = fenced && /```c *$/ && (section == "" || section == heading)
	if (taking) {
		signature = "void example_" ++count "(void)"
		printf "%s;\n%s\n{\n#line %d \"%s\"\n", signature, signature, FNR + 1, FILENAME
	}
	next
}

taking { print }

!fenced && /^#+ / { heading = substr($0, length($1) + 2) }

END {
	if (!count) {
		print "There is no such example" >"/dev/stderr"
		exit 1
	}
}
