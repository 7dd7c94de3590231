// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* Channels between network namespaces, over a bridge that loses packets and links that are cut. */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <sched.h>
#include <sys/mount.h>

#include "channel/channel_helpers.h"

#define HOSTS 8
#define PORT 7000

FIXTURE(network)
{
	int hub, networks[HOSTS];
	struct host hosts[HOSTS];
	const char *logs[HOSTS];
};

FIXTURE_VARIANT(network)
{
	enum transport transport;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(network, plain) { PLAIN };
FIXTURE_VARIANT_ADD(network, tls) { TLS };
FIXTURE_VARIANT_ADD(network, ucx_tcp) { UCX_TCP };
/* clang-format on */

typedef FIXTURE_DATA(network) cluster;

static struct run_result shell(const char *command)
{
	return run_program((const char *const[]){ "sh", "-ec", command, NULL });
}

static const char *must_run(const char *command)
{
	struct run_result result = shell(command);

	if (result.status)
		give_up(__FILE__, __LINE__, textf("%s: %s", command, result.err), 0);
	return result.out;
}

/* UCX finds devices in sysfs, which shows its mounter's network. EBUSY: this one already. */
static bool show_own_devices(void)
{
	return !unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
	       (!mount("sysfs", "/sys", "sysfs", 0, NULL) || errno == EBUSY);
}

static void enter(int network)
{
	require(!setns(network, CLONE_NEWNET) && show_own_devices());
}

static int this_network(void)
{
	return must(open("/proc/self/ns/net", O_RDONLY));
}

static const char *address_of(int index)
{
	return textf("10.0.0.%d", index + 1);
}

static void add_host(cluster *self, int index, uint64_t size)
{
	require(enter_own_network());
	self->networks[index] = this_network();
	must_run(textf("ip link add wire type veth peer name port%d netns /proc/self/fd/%d; "
		       "ip address add %s/24 dev wire; ip link set wire up",
		       index, self->hub, address_of(index)));
	enter(self->hub);
	must_run(textf("ip link set port%d master hub up", index));
	self->hosts[index] = new_host(size, .depth = 32);
	self->logs[index] = textf("%s/log%d", scratch_folder(), index);
}

FIXTURE_SETUP(network)
{
	const char *obstacle = prepare_transport(variant->transport);

	setenv("PATH", textf("%s:/usr/sbin:/sbin", getenv("PATH")), 1);
	if (!obstacle && !(enter_own_network() && show_own_devices()))
		obstacle = "namespaces cannot be made";
	if (!obstacle && shell("ip link add hub up type bridge; ip link add left type veth; "
			       "nft add table inet probe")
				 .status)
		obstacle = "there are no bridges, veth devices or nftables";
	if (obstacle) {
		end_test();
		SKIP(return, "%s", obstacle);
	}
	self->hub = this_network();
}

FIXTURE_TEARDOWN(network)
{
	for (int i = 0; i < HOSTS; i++)
		if (!__test_passed(_metadata) && self->logs[i])
			fputs(text_of_file(self->logs[i]), stderr);
	end_test();
}

struct stream {
	volatile uint64_t *received;
	struct child producer, consumer, ends[2];
};

static void start_end(cluster *self, enum transport transport, struct stream *stream, int index)
{
	enter(self->networks[index]);
	stream->ends[index] =
		start_channel(&self->hosts[index], index ? NPUQ_RECEIVER : NPUQ_SENDER, transport,
			      url_for(transport, address_of(1), PORT), self->logs[index],
			      (const char *[]){ "--silence=700ms", "--slow=50ms", NULL });
	enter(self->hub);
}

/* From host 0 to host 1, without end. */
static struct stream start_stream(cluster *self, enum transport transport)
{
	struct stream stream = { shared_memory(sizeof(*stream.received)) };

	add_host(self, 0, 8 * MIB);
	add_host(self, 1, 8 * MIB);
	stream.producer = start_producer(&self->hosts[0], UINT64_MAX, 0);
	stream.consumer = start_consumer(&self->hosts[1], UINT64_MAX, stream.received);
	start_end(self, transport, &stream, 1);
	start_end(self, transport, &stream, 0);
	return stream;
}

static void await_more(const struct stream *stream)
{
	uint64_t goal = *stream->received + 100;

	wait_until(*stream->received >= goal);
}

/* The consumer has checked each message; here none is missing, extra or leaked. */
static bool is_all_accounted_for(cluster *self, const struct stream *stream)
{
	kill_child(stream->producer);
	wait_until(*stream->received == stats_of(self->hosts[0].queue).enqueued);
	wait_until(!stats_of(self->hosts[0].queue).length);
	kill_child(stream->consumer);
	kill_child(stream->ends[0]);
	kill_child(stream->ends[1]);
	return *stream->received == stats_of(self->hosts[1].queue).enqueued &&
	       is_empty(self->hosts[0].group) && is_empty(self->hosts[1].group);
}

static bool has_logged(cluster *self, int index, const char *text)
{
	return strstr(text_of_file(self->logs[index]), text);
}

TEST_F(network, a_cut_link_is_noticed_and_loses_nothing)
{
	struct stream stream = start_stream(self, variant->transport);

	await_more(&stream);
	must_run("ip link set port1 nomaster");
	wait_until(has_logged(self, 0, "the link is lost") &&
		   has_logged(self, 1, "the link is lost"));
	must_run("ip link set port1 master hub");
	await_more(&stream);
	EXPECT_TRUE(is_all_accounted_for(self, &stream));
}

TEST_F(network, dropped_packets_and_kills_lose_nothing)
{
	struct stream stream = start_stream(self, variant->transport);

	await_more(&stream);
	for (int i = 0; i < 2; i++) {
		enter(self->networks[i]);
		must_run(
			"nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }; "
			"add rule inet t c meta l4proto tcp numgen inc mod 40 == 20 counter drop'");
	}
	for (int i = 0; i < 2; i++) {
		await_more(&stream);
		kill_child(stream.ends[i]);
		start_end(self, variant->transport, &stream, i);
	}
	await_more(&stream);
	EXPECT_TRUE(is_all_accounted_for(self, &stream));
	for (int i = 0; i < 2; i++) {
		enter(self->networks[i]);
		EXPECT_EQ(NULL, strstr(must_run("nft list ruleset"), "counter packets 0 "));
	}
}

TEST_F(network, a_stalled_consumer_keeps_the_link_and_a_stopped_receiver_does_not)
{
	struct stream stream = start_stream(self, variant->transport);

	await_more(&stream);
	stop_child(stream.consumer);
	wait_until(has_logged(self, 1, "slow: "));
	sleep_ns(1200 * MS);
	resume_child(stream.consumer);
	await_more(&stream);
	EXPECT_FALSE(has_logged(self, 0, "the link is lost"));

	stop_child(stream.ends[1]);
	wait_until(has_logged(self, 0, "the peer was silent"));
	resume_child(stream.ends[1]);
	await_more(&stream);
	EXPECT_TRUE(is_all_accounted_for(self, &stream));
}

TEST_F(network, a_receiver_without_room_still_notices_a_cut_link)
{
	struct stream stream = start_stream(self, variant->transport);

	await_more(&stream);
	stop_child(stream.consumer);
	wait_until(stats_of(self->hosts[1].queue).length == 32);
	must_run("ip link set port0 nomaster");
	wait_until(has_logged(self, 1, "the link is lost"));
	must_run("ip link set port0 master hub");
	resume_child(stream.consumer);
	await_more(&stream);
	EXPECT_TRUE(is_all_accounted_for(self, &stream));
}

TEST_F(network, only_the_device_of_the_address_is_used)
{
	struct stream stream = start_stream(self, variant->transport);

	enter(self->networks[1]);
	must_run("ip link add other type veth; ip link set veth0 up; "
		 "ip address add 10.0.1.2/24 dev other; ip link set other up");
	kill_child(stream.ends[1]);
	start_end(self, variant->transport, &stream, 1);
	await_more(&stream);
	enter(self->networks[1]);
	EXPECT_STREQ("10.0.0.2\n",
		     must_run("ss -Htan | awk '{ sub(/[%:].*/, \"\", $4); print $4 }' | sort -u"));
}

#define MESH_MESSAGES 40

/* One host's part: a channel to and from every host, itself included, all on one thread. */
static void serve_mesh(const struct host *host, enum transport transport, int index,
		       volatile bool *finished)
{
	struct npuq_endpoint_opts opts = endpoint_opts(transport);
	struct npuq_channel *senders[HOSTS], *receivers[HOSTS];
	uint64_t received[HOSTS] = {}, total = 0;
	struct npuq_endpoint *endpoint;
	struct npuq_group *group;
	struct npuq_mbuf *message;

	opts.rank = index;
	must(npuq_group_open(host->name, NULL, &group));
	must(npuq_endpoint_open(group, &opts, &endpoint));
	for (int peer = 0; peer < HOSTS; peer++) {
		must(npuq_channel_open(endpoint, NPUQ_RECEIVER, textf("from%d", peer),
				       url_for(transport, address_of(index), PORT),
				       OPTS(npuq_channel_opts, .tag = peer, .peer_rank = peer),
				       &receivers[peer]));
		must(npuq_channel_open(endpoint, NPUQ_SENDER, textf("to%d", peer),
				       url_for(transport, address_of(peer), PORT),
				       OPTS(npuq_channel_opts, .tag = index, .peer_rank = peer),
				       &senders[peer]));
	}
	for (int i = 0; i < HOSTS * MESH_MESSAGES; i++) {
		message = varied_message(group, i / HOSTS + 1);
		must(npuq_flow_set(message, &(struct npuq_flow){
						    .flags = (index * HOSTS + i % HOSTS) << 8 }));
		must(npuq_channel_send(senders[i % HOSTS], message, PATIENCE));
	}
	for (; total < (uint64_t)HOSTS * MESH_MESSAGES; total++) {
		int peer = (int)(total % HOSTS);

		must(npuq_channel_receive(receivers[peer], PATIENCE, &message));
		require(npuq_mbuf_head(message)->flow_flags >> 8 ==
			(uint32_t)(peer * HOSTS + index));
		check_varied_message(message, ++received[peer]);
	}
	for (int peer = 0; peer < HOSTS; peer++)
		must(npuq_channel_drain(senders[peer], PATIENCE, NULL));
	require(!endpoint_stats(endpoint).unlinked && is_empty(group));
	for (*finished = true;;)
		must(npuq_endpoint_run(endpoint, NPUQ_FOREVER));
}

TEST_F(network, sixty_four_channels_among_eight_hosts)
{
	volatile bool *finished = shared_memory(HOSTS);

	endpoint_opts(variant->transport);
	for (int i = 0; i < HOSTS; i++)
		add_host(self, i, 32 * MIB);
	for (int i = 0; i < HOSTS; i++) {
		enter(self->networks[i]);
		if (!fork_child().pid)
			serve_mesh(&self->hosts[i], variant->transport, i, &finished[i]);
	}
	for (int i = 0; i < HOSTS; i++)
		wait_until(finished[i]);
}

TEST_HARNESS_MAIN
