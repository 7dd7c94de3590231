// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ucx/devices.h"

#define RDMA_FOLDER "/sys/class/infiniband/"

/* With IPv4 mapped into IPv6, as a socket that takes both families reports it. */
static struct in6_addr host_of(const struct sockaddr *address)
{
	struct in6_addr host = { .s6_addr16[5] = 0xffff };

	if (address->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)address)->sin6_addr;
	if (address->sa_family == AF_INET)
		host.s6_addr32[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
	return host;
}

static bool find_interface(int socket, char name[IF_NAMESIZE])
{
	struct sockaddr_storage own = {};
	socklen_t size = sizeof(own);
	struct ifaddrs *all, *at;
	struct in6_addr wanted;
	bool found = false;

	if (getsockname(socket, (struct sockaddr *)&own, &size) || getifaddrs(&all))
		return false;
	wanted = host_of((struct sockaddr *)&own);
	for (at = all; at && !found; at = at->ifa_next) {
		struct in6_addr host = at->ifa_addr ? host_of(at->ifa_addr) : in6addr_any;

		/* Loopback answers to all of 127.0.0.0/8, but lists one address. */
		found = IN6_ARE_ADDR_EQUAL(&host, &wanted) ||
			(at->ifa_flags & IFF_LOOPBACK && IN6_IS_ADDR_V4MAPPED(&wanted) &&
			 wanted.s6_addr[12] == IN_LOOPBACKNET);
		/* What follows a colon is the label of an address. */
		snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(at->ifa_name, ":"), at->ifa_name);
	}
	freeifaddrs(all);
	return found;
}

/* The first line, or nothing. */
static void read_attribute(const char *path, char text[IF_NAMESIZE + 1])
{
	FILE *file = fopen(path, "re");

	if (!file || !fgets(text, IF_NAMESIZE + 1, file))
		*text = '\0';
	text[strcspn(text, "\n")] = '\0';
	if (file)
		fclose(file);
}

static void add_port(char devices[NPUQ_DEVICES_SIZE], const char *name, unsigned long port)
{
	size_t used = strlen(devices);
	char entry[NAME_MAX + 24];
	size_t size =
		snprintf(entry, sizeof(entry), ",%.*s:%lu", (int)strcspn(name, "/"), name, port);

	if (!strstr(devices, entry) && used + size < NPUQ_DEVICES_SIZE)
		memcpy(devices + used, entry, size + 1);
}

/* Each RoCE address names its interface, which may be a VLAN or a bond. */
static void add_roce_ports(char devices[NPUQ_DEVICES_SIZE], const char *interface)
{
	char owner[IF_NAMESIZE + 1];
	glob_t found = {};

	glob(RDMA_FOLDER "*/ports/*/gid_attrs/ndevs/*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = found.gl_pathv[i] + strlen(RDMA_FOLDER);

		read_attribute(found.gl_pathv[i], owner);
		if (!strcmp(owner, interface))
			add_port(devices, name,
				 strtoul(name + strcspn(name, "/") + strlen("/ports/"), NULL, 10));
	}
	globfree(&found);
}

/* An IP-over-InfiniBand interface shares its device with the port, and counts ports from 0. */
static void add_infiniband_port(char devices[NPUQ_DEVICES_SIZE], const char *interface)
{
	char path[PATH_MAX], port[IF_NAMESIZE + 1];
	glob_t found = {};

	snprintf(path, sizeof(path), "/sys/class/net/%s/dev_port", interface);
	read_attribute(path, port);
	snprintf(path, sizeof(path), "/sys/class/net/%s/device/infiniband/*", interface);
	glob(path, 0, NULL, &found);
	if (found.gl_pathc)
		add_port(devices, basename(found.gl_pathv[0]), strtoul(port, NULL, 10) + 1);
	globfree(&found);
}

bool npuq_devices_of(int socket, char devices[NPUQ_DEVICES_SIZE])
{
	char interface[IF_NAMESIZE];

	if (!find_interface(socket, interface))
		return false;
	snprintf(devices, NPUQ_DEVICES_SIZE, "%s", interface);
	add_roce_ports(devices, interface);
	add_infiniband_port(devices, interface);
	return true;
}
