/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Each thread's own memory, on the heap: after dlopen() there is little thread-local storage. */
#ifndef NPUQ_COMMON_THREAD_MEMORY_H
#define NPUQ_COMMON_THREAD_MEMORY_H

#include <stddef.h>

/*
 * The calling thread's @size bytes, zeroed at first. @at_exit tells them from its others, and is
 * given them when the thread ends, before they are freed. Null, without an error sentence.
 */
void *npuq_thread_memory(size_t size, void (*at_exit)(void *memory));

#endif
