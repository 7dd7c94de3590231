// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* ucx_perftest and iperf3, which time themselves, and check nothing of what arrives. */
#include <err.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "contenders.h"

#define AWAIT_SERVER "until grep -q ' 0A ' /proc/net/tcp; do sleep 0.01; done; "

void prepare_network(const struct job *job)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback))
		err(1, "cannot bring loopback up");
	close(fd);
	setenv("TMPDIR", "/tmp", 1);
	setenv("UCX_NET_DEVICES", "lo", 1);
	setenv("UCX_TLS", carrier_of(job) == UCX_OVER_SHARED_MEMORY ? "posix,cma" : "tcp", 1);
}

static double run_script(const char *script)
{
	return bench_program_figure((const char *const[]){ "sh", "-c", script, NULL });
}

static double run_perftest(const struct job *job, enum side side)
{
	unsigned int count = job->size == LARGE_SIZE ? 600 : 20000;
	bool echo = job->pattern == ECHO;
	char script[256];

	if (side == SERVER)
		return run_script("ucx_perftest >/dev/null && echo 0");
	if (job->size == SMALL_SIZE && carrier_of(job) == UCX_OVER_SHARED_MEMORY)
		count *= 20;
	/* The fourth column is in microseconds, and the last in messages a second. */
	snprintf(
		script, sizeof(script),
		AWAIT_SERVER
		"ucx_perftest 127.0.0.1 -t %s -s %zu -n %u -w %u -f -v | awk -F, 'END { print %s }'",
		echo ? "tag_lat" : "tag_bw", job->size, count, count / 4,
		echo ? "$4 * 1e3" : "$NF / 1e6");
	return run_script(script);
}

/* In mebibytes a second, which is to say large messages. */
static double run_iperf3(const struct job *job, enum side side)
{
	if (side == SERVER)
		return run_script("iperf3 -s -1 -B 127.0.0.1 >/dev/null && echo 0");
	return run_script(AWAIT_SERVER
			  "iperf3 -c 127.0.0.1 -n 1G -f M | awk '/receiver/ { print $7 / 1e6 }'");
}

const struct transport perftest_transport = { prepare_network, run_perftest };
const struct transport iperf3_transport = { prepare_network, run_iperf3 };
