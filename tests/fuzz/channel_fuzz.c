// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What a channel reads from its peer, in a network of its own. The first byte picks the end. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "channel/channel_helpers.h"
#include "fuzz.h"

#define MAX_INPUT 16384
#define MESSAGES 3

static struct host hosts[2];
static const char *listener_url;
static int listener;

static struct sockaddr_in loopback(unsigned int port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
}

static void work(struct host *host)
{
	for (int i = 0; i < 64 && !npuq_endpoint_run(host->endpoint, 0); i++)
		;
}

/* Starts one end on a new queue, and returns the socket that is its peer. */
static int start(enum npuq_channel_role role)
{
	struct host *host = &hosts[role];
	struct sockaddr_in address;
	int peer;

	host->queue = open_queue(host->group, "q", .depth = 4, .policy = NPUQ_QUEUE_CUSTOM_IDS);
	for (int i = 0; role == NPUQ_SENDER && i < MESSAGES; i++) {
		struct npuq_mbuf *mbuf = numbered_mbuf(host->group, i);

		if (i)
			must(npuq_mbuf_append(mbuf, numbered_mbuf(host->group, i)));
		if (i > 1)
			npuq_mbuf_head(mbuf)->transaction_id = 100;
		must(npuq_enqueue(host->queue, mbuf, 0));
	}
	must(npuq_channel_open(host->endpoint, role, "q",
			       role == NPUQ_SENDER ? listener_url : LOOPBACK, NULL,
			       &host->channel));
	if (role == NPUQ_SENDER) {
		work(host);
		return must(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
	}
	address = loopback(port_of(npuq_channel_url(host->channel)));
	peer = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	must(connect(peer, (struct sockaddr *)&address, sizeof(address)));
	return peer;
}

static void finish(struct host *host, int peer)
{
	/* A reset, so that no port stays taken. */
	setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close(peer);
	npuq_channel_close(host->channel);
	close_queue(host->queue);
	must(npuq_queue_remove(host->group, "q"));
	require(is_empty(host->group));
}

/* Passes bytes between a real sender and receiver, and keeps what each of them is told. */
static void record_seeds(const char *folder)
{
	static uint8_t told[2][MAX_INPUT] = { { NPUQ_SENDER }, { NPUQ_RECEIVER } };
	int peers[] = { start(NPUQ_SENDER), start(NPUQ_RECEIVER) };
	size_t sizes[] = { 1, 1 };

	for (int to = 0; stats_of(hosts[NPUQ_SENDER].queue).length; to = !to) {
		ssize_t size;

		work(&hosts[!to]);
		size = recv(peers[!to], told[to] + sizes[to], MAX_INPUT - sizes[to], MSG_DONTWAIT);
		if (size > 0)
			sizes[to] += must(write(peers[to], told[to] + sizes[to], size));
	}
	for (int role = 0; role < 2; role++) {
		must(npuq_file_save(textf("%s/channel/%d", folder, role), NPUQ_FILE_REPLACE,
				    told[role], sizes[role]));
		finish(&hosts[role], peers[role]);
	}
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct sockaddr_in address = loopback(7000);
	struct npuq_endpoint_opts opts = endpoint_opts(PLAIN);

	require(enter_own_network());
	listener_url = url_for(PLAIN, "127.0.0.1", ntohs(address.sin_port));
	listener = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	must(bind(listener, (struct sockaddr *)&address, sizeof(address)));
	must(listen(listener, 16));
	for (int role = 0; role < 2; role++) {
		hosts[role].group = create_group(MIB);
		must(npuq_endpoint_open(hosts[role].group, &opts, &hosts[role].endpoint));
	}
	if (getenv("NPUQ_SEEDS"))
		record_seeds(getenv("NPUQ_SEEDS"));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* In pieces, so that frames are cut anywhere. */
	size_t piece = size ? (data[0] / 2 ?: MAX_INPUT) : 0;
	enum npuq_channel_role role = size ? data[0] % 2 : NPUQ_SENDER;
	int peer = start(role);

	for (size_t at = 1; at < size && at < MAX_INPUT; at += piece) {
		if (send(peer, data + at, size - at < piece ? size - at : piece,
			 MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
			break;
		work(&hosts[role]);
	}
	inputs_accepted += role == NPUQ_RECEIVER && stats_of(hosts[role].queue).length;
	finish(&hosts[role], peer);
	/* A sender that has lost its link may have begun another. */
	while (polls_readable(listener, 0))
		close(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
	return 0;
}
