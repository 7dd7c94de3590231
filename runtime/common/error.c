// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/thread_memory.h"

#define SENTENCE_SIZE 1024

static _Thread_local const char *last_sentence __attribute__((tls_model("initial-exec"))) =
	"no error";
static _Atomic(npuq_log_fn) log_callback;

const char *npuq_version(void)
{
	return NPUQ_VERSION;
}

const char *npuq_last_error(void)
{
	return last_sentence;
}

/* Formats aside first, so that an argument may be the previous sentence. */
static __printf(2, 0) void format_sentence(char *out, const char *format, va_list args)
{
	char raw[SENTENCE_SIZE];

	vsnprintf(raw, sizeof(raw), format, args);
	npuq_printable(out, SENTENCE_SIZE, raw, strlen(raw));
}

static void forget_sentence(void *buffer)
{
	last_sentence = "the thread is ending";
}

void npuq_set_error(int error, const char *format, ...)
{
	char *sentence_buffer = npuq_thread_memory(SENTENCE_SIZE, forget_sentence);
	va_list args;

	if (!sentence_buffer) {
		last_sentence = "out of memory";
		return;
	}
	va_start(args, format);
	errno = -error;
	format_sentence(sentence_buffer, format, args);
	va_end(args);
	last_sentence = sentence_buffer;
}

int npuq_fail_fast(int error, const char *sentence)
{
	last_sentence = sentence;
	return error;
}

void npuq_set_log(npuq_log_fn log)
{
	log_callback = log;
}

void npuq_log(enum npuq_log_level level, const char *format, ...)
{
	npuq_log_fn log = log_callback;
	char message[SENTENCE_SIZE];
	va_list args;

	if (!log)
		return;
	va_start(args, format);
	format_sentence(message, format, args);
	va_end(args);
	log(level, message);
}

int npuq_copy_opts(void *ours, size_t size, const void *theirs)
{
	const unsigned char *bytes = theirs;
	size_t their_size;

	memset(ours, 0, size);
	if (!theirs)
		return 0;
	their_size = *(const size_t *)theirs;
	if (their_size < sizeof(size_t) || their_size > 4096)
		return npuq_fail(-EINVAL, "an option struct must start with its size, not %zu",
				 their_size);
	for (size_t i = size; i < their_size; i++)
		if (bytes[i])
			return npuq_fail(-E2BIG, "the option at byte %zu is unknown to libnpuq %s",
					 i, NPUQ_VERSION);
	memcpy(ours, theirs, their_size < size ? their_size : size);
	return 0;
}

int npuq_copy_stats(void *theirs, const void *ours, size_t size)
{
	size_t *their_size = theirs, room = *their_size;

	if (room < sizeof(room))
		return npuq_fail(-EINVAL, "the caller must set struct_size");
	if (size > room)
		size = room;
	memset(theirs, 0, room);
	memcpy(theirs, ours, size);
	*their_size = size;
	return 0;
}
