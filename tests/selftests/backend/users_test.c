// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* What one user can and cannot do to another's groups. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

#define OWNER 60001
#define OTHER 60002

static bool can_share_with_users(struct npuq_group *group)
{
	const char *folder = getenv("NPUQ_DIR");
	struct stat device;

	if (geteuid())
		return false;
	if (uses_module(group))
		return !stat(NPUQ_DEVICE, &device) && (device.st_mode & 0006) == 0006;
	return folder && !chmod(folder, 01777);
}

FIXTURE(users)
{
	struct npuq_group *group;
};

FIXTURE_SETUP(users)
{
	self->group = create_group(MIB);
	if (!can_share_with_users(self->group)) {
		end_test();
		SKIP(return, "needs root, and a device or $NPUQ_DIR that users can share");
	}
}

FIXTURE_TEARDOWN(users)
{
	end_test();
}

static void become(uid_t uid, gid_t gid)
{
	require(!setgroups(0, NULL) && !setgid(gid) && !setuid(uid));
}

/* The errno of opening a group, or with a null @opts of removing it, as another user. */
static int as_user(uid_t uid, gid_t gid, const char *name, const struct npuq_group_opts *opts)
{
	struct child child = fork_child();
	struct npuq_group *group;

	if (child.pid)
		return -wait_child(child);
	become(uid, gid);
	_exit(-(opts ? npuq_group_open(name, opts, &group) : npuq_group_remove(name)));
}

#define CREATE(permissions) \
	OPTS(npuq_group_opts, .flags = NPUQ_OPEN_NEW, .size = MIB, .mode = (permissions))
#define JOIN OPTS(npuq_group_opts, .flags = NPUQ_OPEN_EXISTING)

TEST_F(users, the_mode_decides_who_may_join)
{
	const struct {
		uint32_t mode;
		int colleague, stranger;
	} cases[] = { { 0600, -EACCES, -EACCES },
		      { 0644, -EACCES, -EACCES },
		      { 0660, 0, -EACCES },
		      { 0666, 0, 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *name = unique_group_name();

		ASSERT_EQ(0, as_user(OWNER, OWNER, name, CREATE(cases[i].mode)));
		EXPECT_EQ(0, as_user(OWNER, OWNER, name, JOIN));
		EXPECT_EQ(cases[i].colleague, as_user(OTHER, OWNER, name, JOIN));
		EXPECT_EQ(cases[i].stranger, as_user(OTHER, OTHER, name, JOIN));
		EXPECT_EQ(-EPERM, as_user(OTHER, OWNER, name, NULL));
		EXPECT_EQ(0, as_user(OWNER, OWNER, name, NULL));
	}
}

static bool is_listed_for(uid_t uid, gid_t gid, const char *name)
{
	struct child child = fork_child();
	struct npuq_group_entry *entry;

	if (child.pid)
		return !wait_child(child);
	become(uid, gid);
	must(npuq_group_list(&entry));
	while (entry && strcmp(entry->name, name))
		entry = entry->next;
	_exit(!entry);
}

TEST_F(users, the_list_has_only_groups_that_the_user_may_join)
{
	const char *name = unique_group_name();

	ASSERT_EQ(0, as_user(OWNER, OWNER, name, CREATE(0660)));
	ASSERT_EQ(0, as_user(OWNER, OWNER, "default", CREATE(0666)));
	EXPECT_TRUE(is_listed_for(OTHER, OWNER, name));
	EXPECT_FALSE(is_listed_for(OTHER, OTHER, name));
	EXPECT_TRUE(is_listed_for(OWNER, OWNER, "default"));
	EXPECT_FALSE(is_listed_for(OTHER, OWNER, "default"));
	EXPECT_EQ(0, as_user(OWNER, OWNER, "default", NULL));
}

TEST_F(users, each_user_has_a_default_group)
{
	unsetenv("NPUQ_GROUP");
	ASSERT_EQ(0, as_user(OWNER, OWNER, NULL, CREATE(0666)));
	EXPECT_EQ(-ENOENT, as_user(OTHER, OWNER, NULL, JOIN));
	EXPECT_EQ(0, as_user(OWNER, OWNER, "default", NULL));
}

/* Whether the module refuses with @error every way into a group through @fd. */
static bool module_refuses(int fd, uint32_t member, int error)
{
	static const unsigned int commands[] = { NPUQ_IOCTL_GROUP_STATUS, NPUQ_IOCTL_QUEUE_OPEN,
						 NPUQ_IOCTL_MBUF_ALLOC,	  NPUQ_IOCTL_DEQUEUE,
						 NPUQ_IOCTL_WATCH,	  NPUQ_IOCTL_TRIGGER,
						 NPUQ_IOCTL_RECORD_READ,  NPUQ_IOCTL_STREAM };
	/* It is the largest of the arguments. */
	struct npuq_ioc_trigger argument = { .member = member };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (ioctl(fd, commands[i], &argument) != -1 || errno != error)
			return false;
	return mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED && errno == error;
}

static void try_the_module(int inherited, uint32_t member)
{
	struct npuq_ioc_group_open request = {};
	int fd = open(NPUQ_DEVICE, O_RDWR | O_CLOEXEC);

	snprintf(request.name, sizeof(request.name), "%s", getenv("NPUQ_GROUP"));
	require(ioctl(fd, NPUQ_IOCTL_GROUP_OPEN, &request) == -1 && errno == EACCES);
	require(module_refuses(fd, member, ENOTCONN));
	require(module_refuses(inherited, member, EOWNERDEAD));
}

static void try_the_files(const char *folder, char *const *paths)
{
	require(!opendir(folder) && errno == EACCES);
	require(rename(folder, textf("%s-moved", folder)) && errno == EPERM);
	for (; *paths; paths++)
		require(open(*paths, O_RDONLY | O_NONBLOCK) < 0 && errno == EACCES);
}

TEST_F(users, a_stranger_cannot_list_read_fill_or_trigger)
{
	const char *folder = textf("%s/%s", getenv("NPUQ_DIR"), getenv("NPUQ_GROUP"));
	struct npuq_queue *queue = open_queue(self->group, "secret");
	uint32_t member = npuq_group_member(self->group);
	bool module = uses_module(self->group);
	int device = module ? dup(npuq_group_device_fd(self->group)) : -1;
	struct npuq_status status;
	struct child child;
	glob_t files;

	send_number(self->group, queue, 42);
	ASSERT_EQ(module ? GLOB_NOMATCH : 0, glob(textf("%s/*", folder), 0, NULL, &files));
	child = fork_child();
	if (!child.pid) {
		become(OTHER, OTHER);
		if (module)
			try_the_module(device, member);
		else
			try_the_files(folder, files.gl_pathv);
		_exit(0);
	}
	EXPECT_EQ(0, wait_child(child));
	globfree(&files);
	close(device);
	status = status_of(self->group);
	EXPECT_EQ(0, status.records_pending);
	EXPECT_EQ(1, status.mbufs_in_use);
	EXPECT_EQ(42, receive_number(queue));
}

TEST_F(users, a_new_group_shows_nothing_of_an_old_one)
{
	const char *name = unique_group_name();

	/* Each user fills a group, and the next gets the pages that were freed last. */
	for (uid_t uid = OWNER; uid <= OTHER; uid++) {
		struct child child = fork_child();

		if (!child.pid) {
			struct npuq_group *group;
			char *data;

			become(uid, uid);
			must(npuq_group_open(name, CREATE(0600), &group));
			data = npuq_mbuf_data(new_mbuf(group, MIB));
			require(!data[0] && !memcmp(data, data + 1, MIB - 1));
			fill_pattern(data, MIB, uid);
			npuq_group_close(group);
			_exit(-npuq_group_remove(name));
		}
		EXPECT_EQ(0, wait_child(child));
	}
}

TEST_HARNESS_MAIN
