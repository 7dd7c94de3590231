/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What tests of channels share. */
#ifndef NPUQ_SELFTESTS_CHANNEL_HELPERS_H
#define NPUQ_SELFTESTS_CHANNEL_HELPERS_H

#include "queue/group_helpers.h"

#define LOOPBACK "tcp://127.0.0.1:0"

enum transport {
	PLAIN,
	TLS,
	UCX_TCP,
	UCX_SHM,
};

/* Gives a fixture one variant for each transport. */
#define FOR_EACH_TRANSPORT(fixture)                       \
	FIXTURE_VARIANT(fixture)                          \
	{                                                 \
		enum transport transport;                 \
	};                                                \
	FIXTURE_VARIANT_ADD(fixture, plain){ PLAIN };     \
	FIXTURE_VARIANT_ADD(fixture, tls){ TLS };         \
	FIXTURE_VARIANT_ADD(fixture, ucx_tcp){ UCX_TCP }; \
	FIXTURE_VARIANT_ADD(fixture, ucx_shm)             \
	{                                                 \
		UCX_SHM                                   \
	}

/* A group with the queue "q", which stands for a host. */
struct host {
	const char *name;
	struct npuq_group *group;
	struct npuq_queue *queue;
	struct npuq_endpoint *endpoint;
	struct npuq_channel *channel;
};

/* Moves this process to a network with only loopback. False if the system does not allow it. */
bool enter_own_network(void);

/* Enters an own network, and readies @transport. Returns null, or why it cannot be tested here. */
const char *prepare_transport(enum transport transport);
/* The same, for a fixture's setup, after whose skip no teardown runs. */
#define prepare_transport_or_skip(transport)                          \
	do {                                                          \
		const char *obstacle_ = prepare_transport(transport); \
		if (obstacle_) {                                      \
			end_test();                                   \
			SKIP(return, "%s", obstacle_);                \
		}                                                     \
	} while (0)

const char *url_for(enum transport transport, const char *host, unsigned int port);
unsigned int port_of(const char *url);

const char *new_key_file(void);
/* With this test's one key if @transport takes a key. */
struct npuq_endpoint_opts endpoint_opts(enum transport transport);

#define new_host(size, ...) new_host_with(size, OPTS(npuq_queue_opts, __VA_ARGS__))
struct host new_host_with(uint64_t size, const struct npuq_queue_opts *opts);
void open_end(struct host *host, struct npuq_endpoint_opts endpoint, enum npuq_channel_role role,
	      const char *url, const struct npuq_channel_opts *opts);
void close_end(struct host *host);

struct npuq_channel_stats channel_stats(struct npuq_channel *channel);
struct npuq_endpoint_stats endpoint_stats(struct npuq_endpoint *endpoint);

/* Defines a fixture whose tests start in a network of their own, with the hosts from and to. */
#define PAIR_FIXTURE(name, sending_host, receiving_host) \
	FIXTURE(name)                                    \
	{                                                \
		struct host from, to;                    \
	};                                               \
	FIXTURE_SETUP(name)                              \
	{                                                \
		enter_own_network();                     \
		record_log();                            \
		self->from = sending_host;               \
		self->to = receiving_host;               \
	}                                                \
	FIXTURE_TEARDOWN(name)                           \
	{                                                \
		end_pair_test(&self->from, &self->to);   \
	}                                                \
	typedef FIXTURE_DATA(name) pair

/* Closes both ends, and then does end_test(). */
void end_pair_test(struct host *from, struct host *to);

/* Lets each host's endpoint, if it has one, work once. Returns 0, or a refusal. */
int run_both(struct host *one, struct host *other);
int run_until_refused(struct host *one, struct host *other);

#define run_until(one, other, condition)                                     \
	for (int64_t deadline_ = now_ns() + PATIENCE; !(condition);) {       \
		require(now_ns() < deadline_ && "the wait for " #condition); \
		must(run_both(one, other));                                  \
	}

/* Runs both hosts until @to's queue has a message, and takes it. */
struct npuq_mbuf *await_message(struct host *from, struct host *to);

/* In a fixture whose ends are called from and to. */
#define until(condition) run_until(&self->from, &self->to, condition)
#define next_message(self) await_message(&(self)->from, &(self)->to)
#define SENDER channel_stats(self->from.channel)
#define RECEIVER channel_stats(self->to.channel)

/* Starts keeping the library's notices, and tells whether one of them has held @text. */
void record_log(void);
bool was_logged(const char *text);

/* Message @number of a repeatable series with every kind of size, head and chain. */
struct npuq_mbuf *varied_message(struct npuq_group *group, uint64_t number);
/* Aborts unless @message is that one, and frees it. */
void check_varied_message(struct npuq_mbuf *message, uint64_t number);

/* A message with nothing but NPUQ_FLOW_EOS, and whether one has that flag. */
struct npuq_mbuf *end_of_stream(struct npuq_group *group);
bool is_end_of_stream(struct npuq_mbuf *message);

/* What status says of the sender called @name, or zeros. Its pointers are null. */
struct npuq_sender_status sender_status(struct npuq_group *group, const char *name);

/*
 * Starts `npuq channel` on @host's queue, with stdout and stderr appended to @log. @options end
 * with a null.
 */
struct child start_channel(const struct host *host, enum npuq_channel_role role,
			   enum transport transport, const char *url, const char *log,
			   const char *const *options);

/* A child that enqueues the series up to @count, waiting @pause_ns after each message. */
struct child start_producer(const struct host *host, uint64_t count, int64_t pause_ns);
/* A child that checks the series, counting in @received, which is shared memory. */
struct child start_consumer(const struct host *host, uint64_t count, volatile uint64_t *received);

#endif
