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
/* Long enough to have touched all the memory. */
#define WHOLE_WARM_UP_NS 300000000
#define WHOLE_MESSAGES_PER_CLOCK_READ 8
#define TAIL_WARM_UP 1000
#define TAIL_SAMPLES 10000
#define BATCH 32
#define WAKE_PAUSE_NS 2000000
#define WAKE_SAMPLES 75
#define BACK_OFF_PAUSES 64

/* Marks the number of the message that ends a phase. */
#define LAST (UINT64_C(1) << 63)

/* Allocates a message, calls write_payload() and enqueues it. */
typedef void (*send_fn)(const struct job *job, uint64_t number);
/* Dequeues a message, calls read_payload() and frees it. */
typedef uint64_t (*receive_fn)(const struct job *job);

typedef uint64_t word_pair __attribute__((vector_size(16), aligned(1), may_alias));

/* Mixed sizes are whole lines, and each doubling from 64 bytes on is as likely as the next. */
INLINE size_t size_of(const struct job *job, uint64_t number)
{
	uint64_t hash, lines;

	if (!job->mixed)
		return job->size;
	hash = number * UINT64_C(0x9e3779b97f4a7c15);
	lines = 1U << (hash >> 48) % __builtin_ctz(MIXED_SIZE / SMALL_SIZE);
	return (lines + (hash >> 32) % lines) * SMALL_SIZE;
}

static inline void fill_words(word_pair *words, size_t size, uint64_t number)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < size / sizeof(*words); i++)
		words[i] = (word_pair){ number, number };
}

static inline uint64_t compare_words(const word_pair *words, size_t size, uint64_t number)
{
	word_pair differences = {};

	for (size_t i = 0; i < size / sizeof(*words); i += 4)
		differences |= (words[i] ^ number) | (words[i + 1] ^ number) |
			       (words[i + 2] ^ number) | (words[i + 3] ^ number);
	return differences[0] | differences[1];
}

/* A small or whole message holds its number in every word, any other only in the first. */
INLINE void write_payload(const struct job *job, void *payload, uint64_t number)
{
	memcpy(payload, &number, sizeof(number));
	if (job->size == SMALL_SIZE)
		for (size_t at = 0; at < SMALL_SIZE; at += sizeof(number))
			memcpy((char *)payload + at, &number, sizeof(number));
	else if (job->whole)
		fill_words(payload, size_of(job, number), number);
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
	} else if (job->whole) {
		differences = compare_words(payload, size_of(job, number), number);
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
	int burst = job->whole ? WHOLE_MESSAGES_PER_CLOCK_READ : MESSAGES_PER_CLOCK_READ;

	do {
		for (int i = 0; i < burst; i++, number++) {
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

INLINE double time_tail(const struct job *job, enum side side, send_fn send, receive_fn receive)
{
	static double delays[TAIL_WARM_UP + TAIL_SAMPLES];

	for (uint64_t number = 0; number < TAIL_WARM_UP + TAIL_SAMPLES; number++) {
		if (side == CLIENT) {
			uint64_t sent = bench_now_ns();

			send(job, number);
			delays[number] = (double)(receive(job) - sent);
		} else {
			expect_number(receive(job), number);
			send(job, bench_now_ns());
		}
	}
	/* For its sorting. */
	bench_median(delays + TAIL_WARM_UP, TAIL_SAMPLES);
	return delays[TAIL_WARM_UP + (size_t)(job->quantile * TAIL_SAMPLES)];
}

/* Each client's numbers must rise, and the count and sum of all must be what was sent. */
INLINE double play_in_crowd(const struct job *job, enum side side, send_fn send, receive_fn receive)
{
	uint64_t start = bench_now_ns(), count = 0, sum = 0, least[CROWD_PAIRS] = {}, number, sent;

	if (side == CLIENT) {
		do {
			for (int i = 0; i < MESSAGES_PER_CLOCK_READ; i++, count++) {
				number = count * CROWD_PAIRS + own_pair();
				send(job, number);
				sum += number;
			}
		} while (bench_now_ns() - start < MEASURE_NS);
		send(job, LAST);
	} else {
		for (; (number = receive(job)) != LAST; count++) {
			if (number < least[number % CROWD_PAIRS])
				errx(1, "message %" PRIu64 " arrived out of order", number);
			least[number % CROWD_PAIRS] = number + 1;
			sum -= number;
		}
	}
	sent = sum_over_round(side == CLIENT ? count : 0);
	if (sum_over_round(side == SERVER ? count : 0) != sent || sum_over_round(sum))
		errx(1, "messages were lost or repeated");
	return (double)sent / bench_seconds_since(start) / 1e6;
}

INLINE double play(const struct job *job, enum side side, send_fn send, receive_fn receive)
{
	uint64_t warm_up_ns = job->whole || in_guest() ? WHOLE_WARM_UP_NS : WARM_UP_NS;
	double ns = 0;

	meet();
	if (job->pattern == TAIL)
		return time_tail(job, side, send, receive);
	if (job->pattern == CROWD) {
		/* The first is the warm-up. */
		play_in_crowd(job, side, send, receive);
		return play_in_crowd(job, side, send, receive);
	}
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
		ns = drive(job, phase ? MEASURE_NS : warm_up_ns, send, receive);
	if (job->whole && !job->mixed)
		return (double)job->size / ns;
	return job->pattern == STREAM ? 1e3 / ns : ns / 2;
}

#endif
