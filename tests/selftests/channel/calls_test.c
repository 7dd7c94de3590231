// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* The library's calls: what they refuse, and how they wait. */
#include <ctype.h>
#include <kselftest_harness.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "channel/channel_helpers.h"

PAIR_FIXTURE(calls, new_host(MIB, .depth = 8), new_host(MIB, .depth = 8));

#define says(text) strstr(npuq_last_error(), text)

static void link_up(pair *self, struct npuq_endpoint_opts sender,
		    struct npuq_endpoint_opts receiver)
{
	open_end(&self->to, receiver, NPUQ_RECEIVER, LOOPBACK, NULL);
	open_end(&self->from, sender, NPUQ_SENDER, npuq_channel_url(self->to.channel), NULL);
	until(channel_stats(self->from.channel).state == NPUQ_LINK_CONNECTED);
}

static void link_plainly(pair *self)
{
	link_up(self, endpoint_opts(PLAIN), endpoint_opts(PLAIN));
}

static int try_endpoint(pair *self, const struct npuq_endpoint_opts *opts)
{
	close_end(&self->from);
	return npuq_endpoint_open(self->from.group, opts, &self->from.endpoint);
}

static int try_url(pair *self, enum npuq_channel_role role, const char *url)
{
	must(try_endpoint(self, OPTS(npuq_endpoint_opts, .flags = NPUQ_PLAINTEXT)));
	return npuq_channel_open(self->from.endpoint, role, "q", url, NULL, &self->from.channel);
}

static const char *file_with(const void *bytes, size_t size)
{
	const char *path = textf("%s/typed", scratch_folder());

	must(npuq_file_save(path, NPUQ_FILE_REPLACE | NPUQ_FILE_PRIVATE, bytes, size));
	return path;
}

#define try_key(literal)                            \
	try_endpoint(self, OPTS(npuq_endpoint_opts, \
				.key_file = file_with(literal, sizeof(literal) - 1)))

TEST_F(calls, nothing_opens_without_a_key_or_plaintext)
{
	EXPECT_EQ(-ENOKEY, try_endpoint(self, NULL));
	EXPECT_EQ(-EINVAL, try_endpoint(self, OPTS(npuq_endpoint_opts, .key_file = new_key_file(),
						   .flags = NPUQ_PLAINTEXT)));
	must(try_endpoint(self, OPTS(npuq_endpoint_opts, .key_file = new_key_file())));
	EXPECT_EQ(-EINVAL, npuq_channel_open(self->from.endpoint, NPUQ_RECEIVER, "q",
					     "ucx://127.0.0.1:0", NULL, &self->from.channel));
	EXPECT_EQ(2, run_npuq("channel", "recv", "q", LOOPBACK).status);
	EXPECT_EQ(2, run_npuq("channel", "recv", "q", "--plaintext").status);
}

TEST_F(calls, a_key_may_be_saved_in_any_usual_way)
{
	char *key = (char *)text_of_file(endpoint_opts(TLS).key_file);
	const char *typed;

	for (char *at = key; *at; at++)
		*at = (char)tolower(*at);
	typed = textf("\xef\xbb\xbf %.32s\r\n%s \r\n\r\n", key, key + 32);
	link_up(self, *OPTS(npuq_endpoint_opts, .key_file = file_with(typed, strlen(typed))),
		endpoint_opts(TLS));
	EXPECT_FALSE(was_logged("every user"));
}

TEST_F(calls, a_bad_key_file_names_the_cause)
{
	const char *path = new_key_file();

	EXPECT_EQ(-EINVAL, try_key(""));
	EXPECT_NE(NULL, says("it has 0 digits, not 64"));
	EXPECT_EQ(-EINVAL, try_key("abcdxy"));
	EXPECT_NE(NULL, says("byte 5 is not"));
	EXPECT_EQ(-EINVAL, try_key("\xff\xfe"
				   "a\0b\0"));
	EXPECT_NE(NULL, says("UTF-16"));
	EXPECT_EQ(-EINVAL, try_endpoint(self, OPTS(npuq_endpoint_opts, .key_file = "/dev/zero")));
	EXPECT_EQ(-ENOENT,
		  try_endpoint(self, OPTS(npuq_endpoint_opts, .key_file = textf("%s.gone", path))));
	must(chmod(path, 0644));
	EXPECT_EQ(0, try_endpoint(self, OPTS(npuq_endpoint_opts, .key_file = path)));
	EXPECT_TRUE(was_logged("every user can read the key"));
}

TEST_F(calls, keygen_makes_a_new_private_key_each_time)
{
	const char *path = textf("%s/made", scratch_folder());
	struct stat status;

	run_program((const char *const[]){ "sh", "-c", "umask 022; npuq channel keygen >\"$0\"",
					   path, NULL });
	must(stat(path, &status));
	EXPECT_EQ(0600, status.st_mode & 0777);
	EXPECT_EQ(0, try_endpoint(self, OPTS(npuq_endpoint_opts, .key_file = path)));
	EXPECT_STRNE(text_of_file(path), run_npuq("channel", "keygen").out);
}

TEST_F(calls, urls_are_checked)
{
	static const char *const bad[] = { "",
					   "tcp://127.0.0.1",
					   "tcp://:7000",
					   "tcp://127.0.0.1:0",
					   "tcp://127.0.0.1:65536",
					   "tcp://127.0.0.1:7x",
					   "udp://127.0.0.1:7000",
					   "tcp://::1:7000",
					   "tcp://[::1]" };

	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		EXPECT_EQ(-EINVAL, try_url(self, NPUQ_SENDER, bad[i]));
	ASSERT_EQ(0, try_url(self, NPUQ_SENDER, " TCP://[::1]:7000/\r\n"));
	EXPECT_STREQ("tcp://[::1]:7000", npuq_channel_url(self->from.channel));
	open_end(&self->to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK, NULL);
	EXPECT_EQ(-EADDRINUSE, try_url(self, NPUQ_RECEIVER, npuq_channel_url(self->to.channel)));
}

TEST_F(calls, each_end_has_its_side_of_the_queue_alone)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->to.group, 1);

	link_plainly(self);
	EXPECT_EQ(-EBUSY, npuq_enqueue(self->to.queue, mbuf, 0));
	EXPECT_EQ(-EPERM, npuq_channel_send(self->to.channel, mbuf, 0));
	EXPECT_EQ(-EBUSY, npuq_dequeue(self->from.queue, 0, &mbuf));
	EXPECT_EQ(-EPERM, npuq_channel_receive(self->from.channel, 0, &mbuf));
}

TEST_F(calls, a_stopped_channel_takes_nothing_and_gives_its_messages_back)
{
	struct npuq_mbuf *mbuf = numbered_mbuf(self->from.group, 2);
	uint64_t left;

	link_plainly(self);
	npuq_channel_stop(self->to.channel);
	EXPECT_EQ(-ESHUTDOWN, npuq_channel_receive(self->to.channel, PATIENCE, &mbuf));
	must(npuq_channel_send(self->from.channel, numbered_mbuf(self->from.group, 1), 0));
	until(was_logged("still trying to link: the receiver is stopped"));
	npuq_channel_stop(self->from.channel);
	EXPECT_EQ(-ESHUTDOWN, npuq_channel_send(self->from.channel, mbuf, 0));
	EXPECT_EQ(-ESHUTDOWN, npuq_channel_drain(self->from.channel, PATIENCE, &left));
	EXPECT_EQ(1, left);
	close_end(&self->from);
	EXPECT_EQ(1, receive_number(self->from.queue));
}

TEST_F(calls, waits_time_out_and_can_be_cancelled)
{
	struct npuq_mbuf *mbufs[9], *got;

	link_plainly(self);
	ASSERT_EQ(9, npuq_mbuf_alloc_batch(self->from.group, 1, 0, mbufs, 9));
	EXPECT_EQ(-ETIMEDOUT, npuq_channel_receive(self->to.channel, MS, &got));
	EXPECT_EQ(8, npuq_channel_send_batch(self->from.channel, mbufs, 9, PATIENCE));
	EXPECT_EQ(-EAGAIN, npuq_channel_send(self->from.channel, mbufs[8], 0));
	EXPECT_EQ(-ETIMEDOUT, npuq_channel_send(self->from.channel, mbufs[8], MS));
	EXPECT_EQ(-ETIMEDOUT, npuq_endpoint_alloc(self->from.endpoint, MIB, MS, &got));
	npuq_group_cancel(self->from.group);
	EXPECT_EQ(-ECANCELED, npuq_channel_send(self->from.channel, mbufs[8], NPUQ_FOREVER));
}

TEST_F(calls, blocking_calls_stream_more_than_either_group_holds)
{
	struct npuq_mbuf *mbuf;
	struct child child;
	const char *url;

	open_end(&self->to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK, NULL);
	url = npuq_channel_url(self->to.channel);
	child = fork_child();
	if (!child.pid) {
		require(npuq_endpoint_run(self->to.endpoint, 0) == -EBADF);
		must(npuq_group_open(self->from.name, NULL, &self->from.group));
		open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER, url, NULL);
		/* Closing the inherited one must leave the parent's working. */
		close_end(&self->to);
		for (uint64_t number = 0; number < 40; number++) {
			must(npuq_endpoint_alloc(self->from.endpoint, 300 * KIB, PATIENCE, &mbuf));
			fill_pattern(npuq_mbuf_data(mbuf), 300 * KIB, number);
			must(npuq_channel_send(self->from.channel, mbuf, PATIENCE));
		}
		_exit(!!npuq_channel_drain(self->from.channel, PATIENCE, NULL));
	}
	for (uint64_t number = 0; number < 40; number++) {
		ASSERT_EQ(0, npuq_channel_receive(self->to.channel, PATIENCE, &mbuf));
		ASSERT_TRUE(has_pattern(npuq_mbuf_data(mbuf), 300 * KIB, number));
		npuq_mbuf_free(mbuf);
	}
	close_end(&self->to);
	EXPECT_EQ(0, wait_child(child));
}

#define BURST 100

static void send_burst(pair *self)
{
	struct npuq_mbuf *mbufs[BURST];

	self->from = new_host(MIB);
	self->to = new_host(MIB);
	link_plainly(self);
	for (uint64_t i = 0; i < BURST; i++)
		mbufs[i] = numbered_mbuf(self->from.group, i);
	for (uint64_t i = 0; i < BURST; i++)
		must(npuq_channel_send(self->from.channel, mbufs[i], 0));
}

TEST_F(calls, a_burst_of_sends_arrives_with_no_further_call)
{
	send_burst(self);
	run_until(&self->to, NULL, stats_of(self->to.queue).length == BURST);
	for (uint64_t i = 0; i < BURST; i++)
		ASSERT_EQ(i, receive_number(self->to.queue));
}

/* TCP drops what a closed socket has not sent, as soon as the receiver answers. */
TEST_F(calls, a_burst_that_a_close_cuts_short_is_finished_by_the_next_sender)
{
	send_burst(self);
	close_end(&self->from);
	open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(self->to.channel),
		 NULL);
	until(!stats_of(self->from.queue).length);
	ASSERT_EQ(BURST, stats_of(self->to.queue).length);
	for (uint64_t i = 0; i < BURST; i++)
		ASSERT_EQ(i, receive_number(self->to.queue));
}

TEST_F(calls, the_descriptor_stays_readable_while_a_receive_would_succeed)
{
	struct npuq_mbuf *got;
	int fd;

	link_plainly(self);
	fd = npuq_endpoint_fd(self->to.endpoint);
	ASSERT_EQ(-EAGAIN, npuq_channel_receive(self->to.channel, 0, &got));
	EXPECT_FALSE(polls_readable(fd, 0));
	must(npuq_channel_send(self->from.channel, numbered_mbuf(self->from.group, 1), 0));
	ASSERT_TRUE(polls_readable(fd, PATIENCE_MS));
	while (!npuq_endpoint_run(self->to.endpoint, 0))
		;
	EXPECT_TRUE(polls_readable(fd, 100));
	EXPECT_EQ(0, npuq_channel_receive(self->to.channel, 0, &got));
	EXPECT_EQ(-EAGAIN, npuq_channel_receive(self->to.channel, 0, &got));
	EXPECT_FALSE(polls_readable(fd, 0));
}

/* As a container's filter would. */
static void forbid(unsigned int call)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }));
}

static bool streams(pair *self)
{
	struct npuq_mbuf *got;

	close_end(&self->from);
	close_end(&self->to);
	link_plainly(self);
	must(npuq_channel_send(self->from.channel, patterned_mbuf(self->from.group, 200 * KIB, 1),
			       0));
	until(!channel_stats(self->from.channel).queued);
	must(npuq_dequeue(self->to.queue, 0, &got));
	return has_pattern(npuq_mbuf_data(got), 200 * KIB, 1);
}

TEST_F(calls, works_where_io_uring_is_blocked)
{
	NEED_REAL_KERNEL();
	forbid(SYS_io_uring_enter);
	EXPECT_TRUE(streams(self));
	EXPECT_FALSE(endpoint_stats(self->to.endpoint).io_uring);
	forbid(SYS_io_uring_setup);
	EXPECT_TRUE(streams(self));
	EXPECT_FALSE(endpoint_stats(self->to.endpoint).io_uring);
}

TEST_F(calls, uses_io_uring_where_it_can)
{
	link_plainly(self);
	if (!endpoint_stats(self->to.endpoint).io_uring &&
	    syscall(SYS_io_uring_setup, 1, NULL) < 0 && errno != EFAULT)
		SKIP(return, "io_uring is blocked here");
	forbid(SYS_sendmsg);
	forbid(SYS_recvmsg);
	EXPECT_TRUE(streams(self));
}

TEST_F(calls, ucx_is_loaded_on_demand_and_leaves_signals_alone)
{
	static const char *const is_loaded[] = { "sh", "-c", "grep -q libucp /proc/$PPID/maps",
						 NULL };
	struct sigaction before[SIGSYS] = {}, after;
	const char *obstacle;

	for (int signal = 1; signal < SIGSYS; signal++)
		sigaction(signal, NULL, &before[signal]);
	link_plainly(self);
	ASSERT_EQ(1, run_program(is_loaded).status);
	obstacle = prepare_transport(UCX_TCP);
	if (obstacle)
		SKIP(return, "%s", obstacle);
	EXPECT_EQ(0, run_program(is_loaded).status);
	for (int signal = 1; signal < SIGSYS; signal++) {
		sigaction(signal, NULL, &after);
		EXPECT_EQ(before[signal].sa_handler, after.sa_handler);
	}
}

TEST_HARNESS_MAIN
