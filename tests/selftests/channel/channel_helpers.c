// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "channel/channel_helpers.h"

#define MAX_ARGUMENTS 48

static char log_text[1 << 16];

static void write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	require(fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text));
	close(fd);
}

bool enter_own_network(void)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	uid_t uid = geteuid();
	gid_t gid = getegid();
	int fd;

	if (unshare(CLONE_NEWNET | (uid ? CLONE_NEWUSER : 0)))
		return false;
	if (uid) {
		write_text("/proc/self/setgroups", "deny");
		write_text("/proc/self/uid_map", textf("0 %u 1", uid));
		write_text("/proc/self/gid_map", textf("0 %u 1", gid));
	}
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	require(fd >= 0 && !ioctl(fd, SIOCSIFFLAGS, &loopback));
	close(fd);
	return true;
}

static bool has_ucx(void)
{
	struct host host = new_host(MIB);
	struct npuq_endpoint_opts opts = endpoint_opts(UCX_TCP);
	int ret;

	must(npuq_endpoint_open(host.group, &opts, &host.endpoint));
	ret = npuq_channel_open(host.endpoint, NPUQ_RECEIVER, "q", "ucx://127.0.0.1:0", NULL,
				&host.channel);
	close_end(&host);
	require(!ret || ret == -ELIBACC);
	return !ret;
}

const char *prepare_transport(enum transport transport)
{
	bool alone = enter_own_network();

	if (transport == PLAIN || transport == TLS)
		return NULL;
	if (!alone)
		return "UCX is tested only in a network namespace, and none can be made";
	setenv("UCX_TLS", transport == UCX_TCP ? "tcp" : "posix,cma", 1);
	return has_ucx() ? NULL : "UCX is not installed";
}

const char *url_for(enum transport transport, const char *host, unsigned int port)
{
	return textf("%s://%s:%u", transport == PLAIN || transport == TLS ? "tcp" : "ucx", host,
		     port);
}

unsigned int port_of(const char *url)
{
	return strtoul(strrchr(url, ':') + 1, NULL, 10);
}

const char *new_key_file(void)
{
	static unsigned int count;
	const char *path = textf("%s/key%u", scratch_folder(), count++);
	char key[NPUQ_KEY_TEXT_SIZE];

	must(npuq_key_generate(key));
	write_text(path, key);
	return path;
}

struct npuq_endpoint_opts endpoint_opts(enum transport transport)
{
	static const char *key_file;

	if (transport != TLS)
		return *OPTS(npuq_endpoint_opts, .flags = NPUQ_PLAINTEXT);
	if (!key_file)
		key_file = new_key_file();
	return *OPTS(npuq_endpoint_opts, .key_file = key_file);
}

struct host new_host_with(uint64_t size, const struct npuq_queue_opts *opts)
{
	struct host host = { .group = create_group(size) };

	host.name = textf("%s", getenv("NPUQ_GROUP"));
	host.queue = open_queue_with(host.group, "q", opts);
	return host;
}

void open_end(struct host *host, struct npuq_endpoint_opts endpoint, enum npuq_channel_role role,
	      const char *url, const struct npuq_channel_opts *opts)
{
	must(npuq_endpoint_open(host->group, &endpoint, &host->endpoint));
	must(npuq_channel_open(host->endpoint, role, "q", url, opts, &host->channel));
}

void close_end(struct host *host)
{
	npuq_endpoint_close(host->endpoint);
	host->endpoint = NULL;
	host->channel = NULL;
}

void end_pair_test(struct host *from, struct host *to)
{
	close_end(from);
	close_end(to);
	end_test();
}

struct npuq_channel_stats channel_stats(struct npuq_channel *channel)
{
	struct npuq_channel_stats stats = { .struct_size = sizeof(stats) };

	must(npuq_channel_stats(channel, &stats));
	return stats;
}

struct npuq_endpoint_stats endpoint_stats(struct npuq_endpoint *endpoint)
{
	struct npuq_endpoint_stats stats = { .struct_size = sizeof(stats) };

	must(npuq_endpoint_stats(endpoint, &stats));
	return stats;
}

static int run_once(struct host *host)
{
	int ret = host && host->endpoint ? npuq_endpoint_run(host->endpoint, 0) : 0;

	return ret == -EAGAIN ? 0 : ret;
}

int run_both(struct host *one, struct host *other)
{
	int ret = run_once(one);

	if (ret)
		return ret;
	return run_once(other);
}

int run_until_refused(struct host *one, struct host *other)
{
	int64_t deadline = now_ns() + PATIENCE;
	int ret = 0;

	while (!ret && now_ns() < deadline)
		ret = run_both(one, other);
	return ret;
}

struct npuq_mbuf *await_message(struct host *from, struct host *to)
{
	struct npuq_mbuf *message;

	run_until(from, to, !npuq_dequeue(to->queue, 0, &message));
	return message;
}

static void keep_notice(enum npuq_log_level level, const char *message)
{
	size_t used = strlen(log_text);

	snprintf(log_text + used, sizeof(log_text) - used, "%s\n", message);
}

void record_log(void)
{
	*log_text = '\0';
	npuq_set_log(keep_notice);
}

bool was_logged(const char *text)
{
	return strstr(log_text, text);
}

static unsigned int parts_of(uint64_t number)
{
	return number % 7 ? 1 : 3;
}

static size_t size_of(uint64_t number, unsigned int part)
{
	static const size_t limits[] = { 1, 65, 65, 65, 65, 1000, 9000, 200000 };
	uint64_t seed = number * 4 + part, limit = limits[next_random(&seed) % 8];

	return next_random(&seed) % limit;
}

struct npuq_mbuf *varied_message(struct npuq_group *group, uint64_t number)
{
	struct npuq_mbuf *message = patterned_mbuf(group, size_of(number, 0), number);

	for (unsigned int part = 1; part < parts_of(number); part++)
		must(npuq_mbuf_append(message,
				      patterned_mbuf(group, size_of(number, part), number + part)));
	if (number % 3 == 0)
		must(npuq_flow_set_user_data(message, &number, sizeof(number), 8));
	return message;
}

void check_varied_message(struct npuq_mbuf *message, uint64_t number)
{
	struct npuq_mbuf *mbuf;
	uint64_t user_data;

	require(npuq_flow_transaction_id(message) == number);
	require(npuq_mbuf_chain_count(message) == parts_of(number));
	for (unsigned int part = 0; part < parts_of(number); part++) {
		must(npuq_mbuf_chain_get(message, part, &mbuf));
		require(npuq_mbuf_length(mbuf) == size_of(number, part));
		require(has_pattern(npuq_mbuf_data(mbuf), npuq_mbuf_length(mbuf), number + part));
	}
	must(npuq_flow_get_user_data(message, &user_data, sizeof(user_data), 8));
	require(user_data == (number % 3 ? 0 : number));
	npuq_mbuf_free(message);
}

struct npuq_mbuf *end_of_stream(struct npuq_group *group)
{
	struct npuq_mbuf *end = new_mbuf(group, 0);

	must(npuq_flow_set(end, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS, .null_data = true }));
	return end;
}

bool is_end_of_stream(struct npuq_mbuf *message)
{
	return npuq_mbuf_head(message)->flow_flags & NPUQ_FLOW_EOS;
}

struct npuq_sender_status sender_status(struct npuq_group *group, const char *name)
{
	struct npuq_sender_status found = {};
	struct npuq_status *status;

	must(npuq_group_status(group, &status));
	for (const struct npuq_sender_status *each = status->senders; each; each = each->next)
		if (!strcmp(each->name, name))
			found = *each;
	npuq_status_free(status);
	found.next = NULL;
	found.queue = NULL;
	return found;
}

struct child start_channel(const struct host *host, enum npuq_channel_role role,
			   enum transport transport, const char *url, const char *log,
			   const char *const *options)
{
	const char *key_file = endpoint_opts(transport).key_file;
	const char *argv[MAX_ARGUMENTS] = {
		"npuq", "channel",  role == NPUQ_SENDER ? "send" : "recv",
		"-g",	host->name, key_file ? textf("--key=%s", key_file) : "--plaintext",
		"q"
	};
	struct child child = fork_child();
	unsigned int count = 7;
	int fd;

	if (child.pid)
		return child;
	while (options && *options)
		argv[count++] = *options++;
	argv[count] = url;
	fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	require(fd >= 0 && dup2(fd, STDOUT_FILENO) >= 0 && dup2(fd, STDERR_FILENO) >= 0);
	execvp(argv[0], (char *const *)argv);
	_exit(127);
}

static struct host rejoin(const struct host *host)
{
	struct host own = { host->name };

	must(npuq_group_open(host->name, NULL, &own.group));
	must(npuq_queue_open(own.group, "q", NULL, &own.queue));
	return own;
}

struct child start_producer(const struct host *host, uint64_t count, int64_t pause_ns)
{
	struct child child = fork_child();
	struct host own;

	if (child.pid)
		return child;
	own = rejoin(host);
	for (uint64_t number = 1; number <= count; number++) {
		must(npuq_enqueue(own.queue, varied_message(own.group, number), NPUQ_FOREVER));
		if (pause_ns)
			sleep_ns(pause_ns);
	}
	npuq_group_close(own.group);
	_exit(0);
}

struct child start_consumer(const struct host *host, uint64_t count, volatile uint64_t *received)
{
	struct child child = fork_child();
	struct npuq_mbuf *message;
	struct host own;

	if (child.pid)
		return child;
	own = rejoin(host);
	for (uint64_t number = 1; number <= count; number++) {
		must(npuq_dequeue(own.queue, NPUQ_FOREVER, &message));
		check_varied_message(message, number);
		*received = number;
	}
	npuq_group_close(own.group);
	_exit(0);
}
