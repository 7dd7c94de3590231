/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the manual's examples take for granted. An example's own declarations hide these. */
#ifndef NPUQ_SELFTESTS_MANUAL_CONTEXT_H
#define NPUQ_SELFTESTS_MANUAL_CONTEXT_H

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <liburing.h>
#include <npuq.h>
#include <npuq/uapi/uring.h>

#define FRAME_SIZE 4096

extern struct npuq_group *group;
extern struct npuq_queue *queue, *input, *output;
extern struct npuq_mbuf *mbuf, *in, *out;
extern struct npuq_endpoint *endpoint;
extern struct npuq_channel *channel;
extern struct npuq_dbg *dbg;
extern struct npuq_binding *binding;
extern struct npuq_model *model;
extern struct npuq_run *run;
extern struct npuq_op op;
extern struct io_uring ring;
extern struct io_uring_sqe *sqe;
extern struct io_uring_cqe *cqe;
extern uint64_t position;
extern uint32_t stream, task, op_index, model_id;
extern size_t size;
extern int fd;
extern void *image, *inputs, *outputs;

void fill(void *data);
void use(const void *data, size_t length);
void handle(struct npuq_mbuf *message);
struct npuq_mbuf *process(struct npuq_mbuf *message);
bool more_frames(void);
void capture(void *frame);
void launch_and_wait(void);

int aclInit(const char *config);
int aclmdlExecute(uint32_t id, const void *input_set, void *output_set);

#endif
