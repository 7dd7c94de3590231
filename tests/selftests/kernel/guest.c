// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "guest.h"
#include "queue/group_helpers.h"

void write_setting(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	require(fd >= 0 && write(fd, text, strlen(text)) > 0);
	close(fd);
}

const char *read_setting(const char *path)
{
	return run_program((const char *const[]){ "cat", path, NULL }).out;
}

void make_cgroup(void)
{
	write_setting("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	/* A test that failed may have left it. */
	rmdir(CGROUP);
	require(!mkdir(CGROUP, 0700));
}

uint64_t bytes_in_cgroup(void)
{
	return strtoull(read_setting(CGROUP "memory.current"), NULL, 10);
}

int create_and_leave(const char *name, uint64_t size)
{
	struct npuq_group *group;
	int ret = npuq_group_open(name, OPTS(npuq_group_opts, .size = size), &group);

	if (!ret)
		npuq_group_close(group);
	return ret;
}

unsigned int count_members(struct npuq_group *group)
{
	struct npuq_status *status;
	unsigned int count = 0;

	must(npuq_group_status(group, &status));
	for (struct npuq_member_status *member = status->members; member; member = member->next)
		count++;
	npuq_status_free(status);
	return count;
}
