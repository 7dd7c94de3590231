// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/address.h"

#define SCHEME_LENGTH (sizeof("tcp://") - 1)
#define BLANKS " \t\r\n"

static int malformed(const char *url, const char *cause)
{
	return npuq_fail(-EINVAL, "'%s' is not a URL such as tcp://HOST:PORT: %s", url, cause);
}

static int parse(struct npuq_address *address, const char *url, bool listening)
{
	const char *host, *colon;
	unsigned long port;
	size_t length;
	char *end;

	url += strspn(url, BLANKS);
	address->ucx = !strncasecmp(url, "ucx://", SCHEME_LENGTH);
	if (!address->ucx && strncasecmp(url, "tcp://", SCHEME_LENGTH) != 0 && strstr(url, "://"))
		return malformed(url, "the transports are tcp and ucx");
	host = strstr(url, "://") ? url + SCHEME_LENGTH : url;
	colon = strrchr(host, ':');
	if (!colon || !isdigit((unsigned char)colon[1]) || strchr(colon, ']'))
		return malformed(url, "it has no port");
	port = strtoul(colon + 1, &end, 10);
	end += *end == '/';
	if (end[strspn(end, BLANKS)] || port > UINT16_MAX || (!port && !listening))
		return malformed(url, "the port is not a number from 1 to 65535");
	length = colon - host;
	if (*host == '[' && colon[-1] == ']') {
		host++;
		length -= 2;
	} else if (memchr(host, ':', length)) {
		return malformed(url, "an IPv6 address goes in brackets");
	}
	if (!length || length >= sizeof(address->host))
		return malformed(url, length ? "the host is too long" : "it has no host");
	memcpy(address->host, host, length);
	npuq_address_set_port(address, port);
	return 0;
}

int npuq_address_look_up(struct npuq_address *address)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	char port[sizeof("65535")];
	struct addrinfo *found;
	int ret;

	snprintf(port, sizeof(port), "%u", address->port);
	ret = getaddrinfo(address->host, port, &hints, &found);
	if (ret)
		return npuq_fail(-EHOSTUNREACH, "%s: cannot find the host: %s", address->url,
				 gai_strerror(ret));
	npuq_address_fini(address);
	address->found = found;
	return 0;
}

int npuq_address_init(struct npuq_address *address, const char *url, bool listening)
{
	int ret;

	*address = (struct npuq_address){};
	ret = parse(address, url ?: "", listening);
	return ret ? ret : npuq_address_look_up(address);
}

void npuq_address_fini(struct npuq_address *address)
{
	if (address->found)
		freeaddrinfo(address->found);
}

void npuq_address_set_port(struct npuq_address *address, unsigned int port)
{
	bool brackets = strchr(address->host, ':');

	address->port = port;
	snprintf(address->url, sizeof(address->url), "%s://%s%s%s:%u", address->ucx ? "ucx" : "tcp",
		 brackets ? "[" : "", address->host, brackets ? "]" : "", port);
}
