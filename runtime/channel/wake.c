// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What ends the sleep of an endpoint, or of a program that polls it. */
#include "channel/endpoint.h"

int npuq_endpoint_watch(struct npuq_endpoint *endpoint, struct npuq_exported_watch *watch,
			uint32_t event)
{
	int fd;

	*watch = (struct npuq_exported_watch){ { event }, -1 };
	fd = npuq_watch_export(endpoint->group, watch);
	if (fd < 0)
		return fd;
	if (npuq_loop_watch(&endpoint->loop, EPOLL_CTL_ADD, fd, EPOLLIN,
			    event == NPUQ_EVENT_MEMORY ? &endpoint->news : NULL))
		return npuq_fail_errno("cannot watch group '%s': %m", endpoint->group->name);
	return 0;
}

void npuq_endpoint_unwatch(struct npuq_endpoint *endpoint, struct npuq_exported_watch *watch)
{
	if (watch->fd >= 0 && endpoint->group->open)
		npuq_loop_unwatch(&endpoint->loop, watch->fd);
	npuq_watch_unexport(endpoint->group, watch);
}

void npuq_endpoint_arm(struct npuq_endpoint *endpoint, struct npuq_exported_watch *watch)
{
	npuq_wait(&(struct npuq_wait){ endpoint->group, watch });
}

void npuq_endpoint_take_news(struct npuq_endpoint *endpoint)
{
	struct npuq_membership *membership = &endpoint->group->membership;

	if (endpoint->news.readable && !npuq_shm_is_removed(&membership->shm))
		membership->backend->rewatch(membership, endpoint->memory_watch.fd,
					     NPUQ_EVENT_MEMORY);
	endpoint->news.readable = false;
}

void npuq_endpoint_wake(struct npuq_endpoint *endpoint)
{
	if (endpoint->exported)
		npuq_loop_set_timer(&endpoint->loop, NPUQ_AT_ONCE);
}
