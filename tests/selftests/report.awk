# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Joins the TAP of many programs into one stream, and fails unless all of it is in order.
#
#   #> start NAME           a program's output follows
#   #> exit STATUS          it has ended
#   #> broken NAME          something around the programs failed, such as a guest
#
# The stream also goes to log_file, if that variable is set.

function emit(line) {
	print line
	if (log_file)
		print line >log_file
	fflush()
}

function result(verdict, text) {
	emit(verdict " " ++total " " text)
	if (verdict == "not ok")
		failures[++failed] = text
	else if (text ~ /# SKIP/)
		skipped++
	else
		passed++
}

function end_program(problem) {
	if (program != "" && problem != "")
		result("not ok", program ": " problem)
	program = ""
}

function problem_with_exit(status) {
	if (status > 128)
		return "ended by signal " (status - 128) (status == 137 ? ", or timed out" : "")
	if (plan == 0)
		return "planned no tests, and exited with status " status
	if (seen != plan)
		return "printed " seen " results of " plan
	if (status != 0 && failed == failed_before)
		return "exited with status " status
	return ""
}

function rest_of_line() {
	return substr($0, length($1 " " $2 " ") + 1)
}

BEGIN { emit("TAP version 13") }

/^#> start / {
	end_program("did not finish")
	program = rest_of_line()
	plan = seen = 0
	failed_before = failed
	next
}
/^#> exit / { end_program(problem_with_exit($3)); next }
/^#> broken / { end_program("did not finish"); result("not ok", rest_of_line()); next }

program != "" && /^1\.\.[0-9]+/ { plan = substr($1, 4) + 0; next }
program != "" && /^(not )?ok [0-9]+/ {
	verdict = $1 == "ok" ? "ok" : "not ok"
	sub(/^(not )?ok [0-9]+ */, "")
	seen++
	result(verdict, program ": " $0)
	next
}

# The harness says these again in its result lines.
/^$|^TAP version|^# +(RUN|OK|FAIL|SKIP) |^# (Starting [0-9]+ tests|PASSED:|FAILED:|Totals:)/ { next }
{ emit(/^#/ ? $0 : "# " $0) }

END {
	end_program("did not finish")
	if (!total)
		result("not ok", "no test ran")
	emit("1.." total)
	if (log_file)
		emit("# The full log is in " log_file)
	emit(passed + 0 " passed, " failed + 0 " failed" (skipped ? ", " skipped " skipped" : ""))
	for (i = 1; i <= failed; i++)
		emit("# failed: " failures[i])
	exit failed > 0
}
