// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* ZeroMQ's PAIR sockets over tcp://, with CURVE where the job is encrypted. */
#include <stdlib.h>
#include <zmq.h>

#include "contenders.h"
#include "queue/play.h"

#define ENDPOINT "tcp://127.0.0.1:7000"
#define KEY_SIZE 41
#define SMALL_MARK 4096
#define LARGE_MARK 4
/* More than can be on their way at once. */
#define LARGE_BUFFERS (2 * LARGE_MARK)

static char public_keys[SIDES][KEY_SIZE], secret_keys[SIDES][KEY_SIZE];
static char large_buffers[LARGE_BUFFERS][LARGE_SIZE];
static void *context, *pair;

static void must(bool succeeded)
{
	if (!succeeded)
		errx(1, "ZeroMQ: %s", zmq_strerror(zmq_errno()));
}

/* A large message is sent from where it lies, as npuq's is. */
INLINE void send_message(const struct job *job, uint64_t number)
{
	static unsigned int turn;
	zmq_msg_t message;

	if (job->size == LARGE_SIZE)
		must(!zmq_msg_init_data(&message, large_buffers[turn++ % LARGE_BUFFERS], LARGE_SIZE,
					NULL, NULL));
	else
		must(!zmq_msg_init_size(&message, job->size));
	write_payload(job, zmq_msg_data(&message), number);
	must(zmq_msg_send(&message, pair, 0) >= 0);
}

INLINE uint64_t receive_message(const struct job *job)
{
	zmq_msg_t message;
	uint64_t number;

	zmq_msg_init(&message);
	must(zmq_msg_recv(&message, pair, 0) == (int)job->size);
	number = read_payload(job, zmq_msg_data(&message));
	zmq_msg_close(&message);
	return number;
}

static void prepare(const struct job *job)
{
	prepare_network(job);
	for (enum side side = CLIENT; side < SIDES; side++)
		must(!zmq_curve_keypair(public_keys[side], secret_keys[side]));
}

static void use_curve(enum side side)
{
	int yes = 1;

	must(!zmq_setsockopt(pair, ZMQ_CURVE_SECRETKEY, secret_keys[side], KEY_SIZE));
	must(!zmq_setsockopt(pair, ZMQ_CURVE_PUBLICKEY, public_keys[side], KEY_SIZE));
	if (side == SERVER)
		must(!zmq_setsockopt(pair, ZMQ_CURVE_SERVER, &yes, sizeof(yes)));
	else
		must(!zmq_setsockopt(pair, ZMQ_CURVE_SERVERKEY, public_keys[SERVER], KEY_SIZE));
}

static double run(const struct job *job, enum side side)
{
	int mark = job->size == SMALL_SIZE ? SMALL_MARK : LARGE_MARK;

	memset(large_buffers, 1, sizeof(large_buffers));
	context = zmq_ctx_new();
	pair = zmq_socket(context, ZMQ_PAIR);
	must(pair);
	must(!zmq_setsockopt(pair, ZMQ_SNDHWM, &mark, sizeof(mark)));
	must(!zmq_setsockopt(pair, ZMQ_RCVHWM, &mark, sizeof(mark)));
	if (carrier_of(job) == TCP_ENCRYPTED)
		use_curve(side);
	if (side == SERVER)
		must(!zmq_bind(pair, ENDPOINT));
	meet();
	if (side == CLIENT)
		must(!zmq_connect(pair, ENDPOINT));
	return play(job, side, send_message, receive_message);
}

const struct transport zeromq_transport = { prepare, run };
