/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A URL, which names a transport, a host and a port. */
#ifndef NPUQ_TRANSPORT_ADDRESS_H
#define NPUQ_TRANSPORT_ADDRESS_H

#include <netdb.h>
#include <stdbool.h>

#define NPUQ_HOST_SIZE 256
#define NPUQ_URL_SIZE (NPUQ_HOST_SIZE + 32)

struct npuq_address {
	bool ucx;
	char host[NPUQ_HOST_SIZE];
	unsigned int port;
	char url[NPUQ_URL_SIZE];
	struct addrinfo *found;
};

/* Reads @url and looks its host up. Follow it with npuq_address_fini() either way. */
int npuq_address_init(struct npuq_address *address, const char *url, bool listening);
/* Looks its host up again. A failure leaves what was found before. */
int npuq_address_look_up(struct npuq_address *address);
void npuq_address_fini(struct npuq_address *address);
void npuq_address_set_port(struct npuq_address *address, unsigned int port);

#endif
