/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The work that every transport is given. It is inlined into each, so that a peer whose calls are
 * inline pays for no indirection.
 */
#ifndef NPUQ_BENCH_QUEUE_PLAY_H
#define NPUQ_BENCH_QUEUE_PLAY_H

#include <err.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "round.h"

#define INLINE static inline __attribute__((always_inline))

#define WARM_UP_NS 20000000
#define MEASURE_NS 80000000
#define MESSAGES_PER_CLOCK_READ 256
#define WAKE_PAUSE_NS 2000000
#define WAKE_SAMPLES 75
#define BACK_OFF_PAUSES 64

/* Marks the number of the message that ends a phase. */
#define LAST (UINT64_C(1) << 63)

/* Allocates a message, calls write_payload() and enqueues it. */
typedef void (*send_fn)(const struct job *job, uint64_t number);
/* Dequeues a message, calls read_payload() and frees it. */
typedef uint64_t (*receive_fn)(const struct job *job);

/* A small message holds its number in every word, a large one only in the first. */
INLINE void write_payload(const struct job *job, void *payload, uint64_t number)
{
	memcpy(payload, &number, sizeof(number));
	if (job->size == SMALL_SIZE)
		for (size_t at = 0; at < SMALL_SIZE; at += sizeof(number))
			memcpy((char *)payload + at, &number, sizeof(number));
}

INLINE uint64_t read_payload(const struct job *job, const void *payload)
{
	uint64_t number, word, differences = 0;

	memcpy(&number, payload, sizeof(number));
	if (job->size == SMALL_SIZE) {
#pragma GCC unroll 8
		for (size_t at = 0; at < SMALL_SIZE; at += sizeof(word)) {
			memcpy(&word, (const char *)payload + at, sizeof(word));
			differences |= word ^ number;
		}
	}
	if (differences)
		errx(1, "message %" PRIu64 " arrived damaged", number);
	return number;
}

INLINE void relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* For an empty or full queue. In a stream, looking less often leaves the other side its lines. */
INLINE void back_off(const struct job *job)
{
	for (int i = 0; i < (job->spin ? 0 : BACK_OFF_PAUSES); i++)
		relax();
}

/* Returns whether @number ends its phase. */
INLINE bool expect_number(uint64_t number, uint64_t expected)
{
	if ((number & ~LAST) != expected)
		errx(1, "message %" PRIu64 " arrived in place of %" PRIu64, number & ~LAST,
		     expected);
	return number & LAST;
}

/* Returns the nanoseconds a message took, until the server had read the last. */
INLINE double drive(const struct job *job, uint64_t duration_ns, send_fn send, receive_fn receive)
{
	uint64_t start = bench_now_ns(), number = 0;
	bool echo = job->pattern == ECHO;

	do {
		for (int i = 0; i < MESSAGES_PER_CLOCK_READ; i++, number++) {
			send(job, number);
			if (echo)
				expect_number(receive(job), number);
		}
	} while (bench_now_ns() - start < duration_ns);
	send(job, number | LAST);
	expect_number(receive(job), number);
	return (double)(bench_now_ns() - start) / (double)(number + 1);
}

INLINE void serve(const struct job *job, send_fn send, receive_fn receive)
{
	bool echo = job->pattern == ECHO, last = false;

	for (uint64_t number = 0; !last; number++) {
		last = expect_number(receive(job), number);
		if (echo || last)
			send(job, number);
	}
}

/* The server answers each message with the time at which it arrived. */
INLINE double wake_server(const struct job *job, send_fn send, receive_fn receive)
{
	double delays[WAKE_SAMPLES];

	for (uint64_t number = 0; number < WAKE_SAMPLES; number++) {
		uint64_t paused = bench_now_ns(), sent;

		do
			sent = bench_now_ns();
		while (sent - paused < WAKE_PAUSE_NS);
		send(job, number);
		delays[number] = (double)(receive(job) - sent);
	}
	return bench_median(delays, WAKE_SAMPLES);
}

static inline long times_slept(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

INLINE void be_woken(const struct job *job, send_fn send, receive_fn receive)
{
	long slept_before = times_slept();

	for (uint64_t number = 0; number < WAKE_SAMPLES; number++) {
		expect_number(receive(job), number);
		send(job, bench_now_ns());
	}
	if (times_slept() - slept_before <= WAKE_SAMPLES / 2)
		errx(1, "the server did not sleep between messages");
}

INLINE double play(const struct job *job, enum side side, send_fn send, receive_fn receive)
{
	double ns = 0;

	meet();
	if (job->pattern == WAKE) {
		if (side == CLIENT)
			return wake_server(job, send, receive);
		be_woken(job, send, receive);
		return 0;
	}
	if (side == SERVER) {
		for (int phase = 0; phase < 2; phase++)
			serve(job, send, receive);
		return 0;
	}
	for (int phase = 0; phase < 2; phase++)
		ns = drive(job, phase ? MEASURE_NS : WARM_UP_NS, send, receive);
	return job->pattern == STREAM ? 1e3 / ns : ns / 2;
}

#endif
