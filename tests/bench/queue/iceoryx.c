// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* iceoryx's publisher and subscriber, set to lose nothing, with a RouDi daemon for the round. */
#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "play.h"

#define CONFIG_PATH "/tmp/roudi.toml"
#define SOCKET_PATH "/tmp/roudi"
/* The deepest queue that Debian's build allows. */
#define DEPTH 256

static iox_pub_t publisher;
static iox_sub_t subscriber;

static void prepare(const struct job *job)
{
	FILE *config = fopen(CONFIG_PATH, "we");

	if (!config)
		err(1, CONFIG_PATH);
	fprintf(config, "[general]\nversion = 1\n[[segment]]\n");
	fprintf(config, "[[segment.mempool]]\nsize = %zu\ncount = %d\n", job->size, DEPTH + 8);
	if (fclose(config))
		err(1, CONFIG_PATH);
	if (fork_dependent()) {
		/* It talks on both streams whatever its log level. */
		if (freopen("/dev/null", "w", stdout) && freopen("/dev/null", "w", stderr))
			execlp("iox-roudi", "iox-roudi", "--monitoring-mode", "off",
			       "--config-file", CONFIG_PATH, NULL);
		_exit(1);
	}
	while (access(SOCKET_PATH, F_OK)) {
		if (waitpid(-1, NULL, WNOHANG))
			errx(1, "iox-roudi did not start");
		usleep(1000);
	}
}

INLINE void send_chunk(const struct job *job, uint64_t number)
{
	void *payload;

	if (iox_pub_loan_chunk(publisher, &payload, job->size) != AllocationResult_SUCCESS)
		errx(1, "iceoryx has no chunk to lend");
	write_payload(job, payload, number);
	iox_pub_publish_chunk(publisher, payload);
}

INLINE uint64_t receive_chunk(const struct job *job)
{
	const void *payload;
	uint64_t number;

	while (iox_sub_take_chunk(subscriber, &payload) != ChunkReceiveResult_SUCCESS)
		back_off(job);
	number = read_payload(job, payload);
	iox_sub_release_chunk(subscriber, payload);
	return number;
}

static double run(const struct job *job, enum side side)
{
	static const char *const names[SIDES] = { "client", "server" };
	static iox_pub_storage_t publisher_storage;
	static iox_sub_storage_t subscriber_storage;
	iox_pub_options_t publishing;
	iox_sub_options_t subscribing;

	iox_set_loglevel(Iceoryx_LogLevel_Error);
	iox_runtime_init(names[side]);
	iox_pub_options_init(&publishing);
	publishing.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;
	publisher = iox_pub_init(&publisher_storage, "bench", "from", names[side], &publishing);
	iox_sub_options_init(&subscribing);
	subscribing.queueCapacity = DEPTH;
	subscribing.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
	subscriber = iox_sub_init(&subscriber_storage, "bench", "from", names[!side], &subscribing);
	while (!iox_pub_has_subscribers(publisher))
		usleep(1000);
	return play(job, side, send_chunk, receive_chunk);
}

const struct transport iceoryx_transport = { prepare, run };
