// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A bell is a FIFO that any number of sleepers watch through edge-triggered epolls. None of them
 * reads it, so one byte wakes them all.
 */
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "backend/embedded.h"

int npuq_bell_open(struct npuq_embedded *embedded, uint32_t fifo)
{
	/* Pairs with the cmpxchg() below. */
	int fd = smp_load_acquire(&embedded->fifos[fifo]), winner;

	if (fd >= 0)
		return fd;
	/* As a reader too, so that a write never raises SIGPIPE. */
	fd = npuq_folder_open_fifo(embedded->folder, fifo, O_RDWR);
	if (fd < 0)
		return fd;
	winner = cmpxchg(&embedded->fifos[fifo], -1, fd);
	if (winner < 0)
		return fd;
	close(fd);
	return winner;
}

int npuq_bell_ring(struct npuq_embedded *embedded, uint32_t fifo)
{
	int fd = npuq_bell_open(embedded, fifo);

	return fd < 0 ? fd : npuq_fifo_ring(fd);
}

int npuq_bell_listen(struct npuq_embedded *embedded, uint32_t fifo, int epoll)
{
	int fd = npuq_bell_open(embedded, fifo);
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.fd = fd };

	if (fd < 0)
		return fd;
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}
