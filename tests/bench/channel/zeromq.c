// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* ZeroMQ's PAIR sockets over tcp://, with CURVE where the job is encrypted. */
#include "contenders.h"
#include "queue/zeromq.h"

#define KEY_SIZE 41
#define LARGE_MARK 4
/* More than can be on their way at once. */
#define LARGE_BUFFERS (2 * LARGE_MARK)

static char public_keys[SIDES][KEY_SIZE], secret_keys[SIDES][KEY_SIZE];
static char large_buffers[LARGE_BUFFERS][LARGE_SIZE];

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
	fill_and_send(job, &message, number);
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
	memset(large_buffers, 1, sizeof(large_buffers));
	open_pair(job->size == SMALL_SIZE ? HIGH_WATER_MARK : LARGE_MARK);
	if (carrier_of(job) == TCP_ENCRYPTED)
		use_curve(side);
	link_pair(side, "tcp://127.0.0.1:7000");
	return play(job, side, send_message, receive_message);
}

const struct transport zeromq_transport = { prepare, run };
