// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "transport/socket.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

/* Held while a socket is made or closed, so that no fork comes between that and the list. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
/* By descriptor. */
static bool *is_listed;
static size_t list_size;

static void lock_list(void)
{
	pthread_mutex_lock(&list_lock);
}

static void unlock_list(void)
{
	pthread_mutex_unlock(&list_lock);
}

/* The numbers stay taken, since the child may yet close the endpoints that it has inherited. */
static void leave_to_parent(void)
{
	for (int fd = 0; (size_t)fd < list_size; fd++) {
		int filler;

		if (!is_listed[fd])
			continue;
		filler = eventfd(0, EFD_CLOEXEC);
		if (filler < 0)
			continue;
		dup3(filler, fd, O_CLOEXEC);
		close(filler);
		is_listed[fd] = false;
	}
	unlock_list();
}

static void follow_forks(void)
{
	pthread_atfork(lock_list, unlock_list, leave_to_parent);
}

static void enter_list(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, follow_forks);
	lock_list();
}

/* @fd is what the call that makes a socket has just returned. */
static int add_to_list(int fd)
{
	if (fd < 0)
		return -errno;
	if ((size_t)fd >= list_size) {
		size_t size = 2 * ((size_t)fd + 1);
		bool *grown = reallocarray(is_listed, size, sizeof(*grown));

		if (!grown) {
			close(fd);
			return -ENOMEM;
		}
		memset(grown + list_size, 0, (size - list_size) * sizeof(*grown));
		is_listed = grown;
		list_size = size;
	}
	is_listed[fd] = true;
	return fd;
}

int npuq_socket_open(int family)
{
	int fd;

	enter_list();
	fd = add_to_list(socket(family, SOCK_STREAM | SOCKET_FLAGS, 0));
	unlock_list();
	return fd;
}

int npuq_socket_accept(int listening, struct sockaddr_storage *from, socklen_t *size)
{
	int fd;

	enter_list();
	fd = add_to_list(accept4(listening, (struct sockaddr *)from, size, SOCKET_FLAGS));
	unlock_list();
	return fd;
}

void npuq_socket_close(int fd)
{
	lock_list();
	is_listed[fd] = false;
	close(fd);
	unlock_list();
}
