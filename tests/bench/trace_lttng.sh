#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only OR MIT
# Usage: trace_lttng.sh PROGRAM BURSTS EVENTS
# Runs trace_lttng under a session daemon of its own, with no network, and checks what it recorded.
set -eu
field_bytes=51

# As any user but root the daemon keeps to $LTTNG_HOME, and it ends with its pid namespace.
if [ $$ != 1 ]; then
	exec unshare --map-user=1000 --map-group=1000 --keep-caps --net --mount --pid --kill-child \
		sh "$0" "$@"
fi
mount -n -t tmpfs none /dev/shm
mount -n -t tmpfs none /run
export LTTNG_HOME=/run/home
mkdir "$LTTNG_HOME"

{
	lttng-sessiond --daemonize --no-kernel --quiet
	lttng --no-sessiond create bench --output "$LTTNG_HOME/trace"
	lttng --no-sessiond enable-channel --userspace --subbuf-size 1M --num-subbuf 32 spans
	lttng --no-sessiond enable-event --userspace --channel spans peer:span
	lttng --no-sessiond start
} >/dev/null
figure=$("$@")
lttng --no-sessiond stop >/dev/null

if ! lttng --no-sessiond list bench | grep -q 'Discarded events: 0$' ||
	[ "$(du -sb "$LTTNG_HOME/trace" | cut -f1)" -lt $(($2 * $3 * field_bytes)) ]; then
	echo "LTTng did not record every event" >&2
	exit 1
fi
echo "$figure"
