// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The module without the library: every step is an ioctl or an io_uring command. */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <npuq/uapi/ioctl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "play.h"

#define GROUP "bench"

static struct link {
	uint32_t queue;
	struct pollfd watch;
} outgoing, incoming;

static int device;
static struct pollfd freed;
static char *memory;
static struct io_uring ring;
static bool uses_ring;
static unsigned int send_batch, receive_batch;

static int must_ioctl(unsigned int command, void *argument)
{
	int result = ioctl(device, command, argument);

	if (result < 0)
		err(1, "ioctl %#x", command);
	return result;
}

static int submit(unsigned int command, const struct npuq_ioc_batch *batch)
{
	struct npuq_uring_cmd payload = { (uintptr_t)batch };
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
	struct io_uring_cqe *cqe;
	int result;

	if (!sqe)
		errx(1, "the submission queue is full");
	*sqe = (struct io_uring_sqe){ .opcode = IORING_OP_URING_CMD, .fd = device };
	sqe->cmd_op = command;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
	if (io_uring_submit(&ring) != 1 || io_uring_wait_cqe(&ring, &cqe))
		errx(1, "cannot submit a command");
	result = cqe->res;
	io_uring_cqe_seen(&ring, cqe);
	if (result < 0)
		errno = -result;
	return result;
}

static void wait_for_memory(void)
{
	uint64_t events;

	if (poll(&freed, 1, -1) < 0 || read(freed.fd, &events, sizeof(events)) < 0)
		err(1, "cannot wait for memory");
}

/* Waits while the group is full, or @link is full or empty. Returns how many mbufs were done. */
static unsigned int call(unsigned int command, struct link *link, struct npuq_ioc_mbuf *mbufs,
			 unsigned int count)
{
	struct npuq_ioc_batch batch = { (uintptr_t)mbufs, count, sizeof(*mbufs),
					link ? link->queue : 0 };

	for (;;) {
		int done = uses_ring ? submit(command, &batch) : ioctl(device, command, &batch);

		if (done >= 0)
			return done;
		if (link && (errno == ENODATA || errno == ENOSPC))
			poll(&link->watch, 1, -1);
		else if (errno == ENOBUFS)
			wait_for_memory();
		else if (errno != ENOLCK)
			err(1, "command %#x", command);
	}
}

static void call_for_all(unsigned int command, struct link *link, struct npuq_ioc_mbuf *mbufs,
			 unsigned int count)
{
	for (unsigned int done = 0; done < count;)
		done += call(command, link, mbufs + done, count - done);
}

INLINE void send_mbuf(const struct job *job, uint64_t number)
{
	static struct npuq_ioc_mbuf mbufs[BATCH];
	static unsigned int filled;

	if (!filled) {
		for (unsigned int i = 0; i < send_batch; i++)
			mbufs[i].size = size_of(job, number + i);
		call_for_all(NPUQ_IOCTL_MBUF_ALLOC, NULL, mbufs, send_batch);
	}
	write_payload(job, memory + mbufs[filled++].data, number);
	if (filled < send_batch && !(number & LAST))
		return;
	call_for_all(NPUQ_IOCTL_ENQUEUE, &outgoing, mbufs, filled);
	call_for_all(NPUQ_IOCTL_MBUF_FREE, NULL, mbufs + filled, send_batch - filled);
	filled = 0;
}

INLINE uint64_t receive_mbuf(const struct job *job)
{
	static struct npuq_ioc_mbuf mbufs[BATCH];
	static unsigned int count, next;

	if (next == count) {
		call_for_all(NPUQ_IOCTL_MBUF_FREE, NULL, mbufs, count);
		count = call(NPUQ_IOCTL_DEQUEUE, &incoming, mbufs, receive_batch);
		next = 0;
	}
	return read_payload(job, memory + mbufs[next++].data);
}

static struct pollfd open_watch(uint32_t event)
{
	return (struct pollfd){ must_ioctl(NPUQ_IOCTL_WATCH, &(struct npuq_ioc_watch){ event }),
				POLLIN };
}

static struct link open_link(enum side sender, bool sending)
{
	struct npuq_ioc_queue_open request = { .name = { (char)('0' + sender) } };
	uint32_t event;

	must_ioctl(NPUQ_IOCTL_QUEUE_OPEN, &request);
	event = sending ? NPUQ_EVENT_WRITABLE(request.queue) : NPUQ_EVENT_READABLE(request.queue);
	return (struct link){ request.queue, open_watch(event) };
}

static double run(const struct job *job, enum side side, unsigned int batch)
{
	struct npuq_ioc_group_open group = { GROUP };

	device = open(NPUQ_DEVICE, O_RDWR | O_CLOEXEC);
	if (device < 0)
		err(1, NPUQ_DEVICE);
	must_ioctl(NPUQ_IOCTL_GROUP_OPEN, &group);
	memory = mmap(NULL, group.map_size, PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	freed = open_watch(NPUQ_EVENT_MEMORY);
	outgoing = open_link(side, true);
	incoming = open_link(!side, false);
	meet();
	if (side == CLIENT && !own_pair())
		must_ioctl(NPUQ_IOCTL_GROUP_REMOVE, &(struct npuq_ioc_group_remove){ GROUP });
	/* The server sends only a lone reply. */
	send_batch = side == CLIENT ? batch : 1;
	receive_batch = batch;
	return play(job, side, send_mbuf, receive_mbuf);
}

static double run_ioctls(const struct job *job, enum side side)
{
	return run(job, side, 1);
}

static double run_ioctl_batches(const struct job *job, enum side side)
{
	return run(job, side, BATCH);
}

static void use_ring(void)
{
	if (io_uring_queue_init(1, &ring, 0))
		errx(1, "cannot set up an io_uring");
	uses_ring = true;
}

static double run_uring(const struct job *job, enum side side)
{
	use_ring();
	return run(job, side, 1);
}

static double run_uring_batches(const struct job *job, enum side side)
{
	use_ring();
	return run(job, side, BATCH);
}

const struct transport ioctl_transport = { .run = run_ioctls };
const struct transport ioctl_batch_transport = { .run = run_ioctl_batches };
const struct transport uring_transport = { .run = run_uring };
const struct transport uring_batch_transport = { .run = run_uring_batches };
