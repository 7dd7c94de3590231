// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Arming and disarming a running group. */
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <kselftest_harness.h>

#include "config/settings_peek.h"
#include "dumper/dumper_helpers.h"

#define LAYER(path, name) "'dump_path': '" path "', 'dump_list': [{'layer': ['" name "']}]"
#define NOBODY 65534

DUMPER_FIXTURE(live)

static int apply(struct npuq_group *group, const char *settings)
{
	const struct npuq_dump_config *config;
	int ret;

	must(parse_settings(settings, &config));
	ret = npuq_dump_apply(group, config);
	npuq_dump_config_free(config);
	return ret;
}

TEST_F(live, the_command_arms_and_disarms_and_outranks_a_process)
{
	configure(LAYER("own", "b"));
	self->run = open_net(self->group, NULL);
	run_steps(self->run, 0, 0);
	EXPECT_HAS(run_npuq("config", "apply", save_acl_json(LAYER("out", "c")), "--json").out,
		   "\"kind\": \"data\"");
	ASSERT_EQ(0, mkdir("elsewhere", 0700) || chdir("elsewhere"));
	run_steps(self->run, 1, 1);
	EXPECT_EQ(
		1,
		run_npuq("config", "apply", save_acl_json(LAYER("x", "c") ", 'step': '1'")).status);
	EXPECT_HAS(run_npuq("config", "show").out, "/out/TIME");
	run_steps(self->run, 2, 2);
	EXPECT_EQ(0, run_npuq("config", "apply", save_acl_json("")).status);
	run_steps(self->run, 3, 3);
	EXPECT_EQ(0, run_npuq("config", "clear").status);
	run_steps(self->run, 4, 4);
	EXPECT_HAS(run_npuq("config", "show", "--json").out, "\"kind\": null");
	EXPECT_STREQ("0:b 4:b", dumps_in("../own"));
	EXPECT_STREQ("1:c 2:c", dumps_in("../out"));
	EXPECT_EQ(1, run_npuq("config", "apply", "acl.json", "-g", "absent").status);
}

TEST_F(live, settings_outlast_the_applier_and_hold_no_mbuf)
{
	ASSERT_EQ(0, run_npuq("config", "apply", save_acl_json(LAYER("out", "b"))).status);
	EXPECT_EQ(0, status_of(self->group).mbufs_in_use);
	self->run = open_net(join_group(), NULL);
	run_steps(self->run, 0, 0);
	EXPECT_STREQ("0:b", dumps_in("out"));
}

TEST_F(live, a_full_group_keeps_its_old_settings)
{
	const struct npuq_dump_config *applied;
	struct npuq_mbuf *all;

	ASSERT_EQ(0, apply(self->group, LAYER("out", "b")));
	all = new_mbuf(self->group, 16 * MIB);
	EXPECT_EQ(-ENOBUFS, apply(self->group, textf(LAYER("new", "%0*d"), 9 << 20, 0)));
	npuq_mbuf_free(all);
	ASSERT_EQ(0, npuq_dump_get_applied(self->group, &applied));
	EXPECT_HAS(applied->root, "/out/");
	npuq_dump_config_free(applied);
}

/* Two that differ in path, mode and length, so that a mixture would show. */
static void apply_in_turn(struct npuq_group *group)
{
	const struct npuq_dump_config *configs[2];

	must(parse_settings(LAYER("in", "a") ", 'dump_mode': 'input'", &configs[0]));
	must(parse_settings(textf(LAYER("out", "%02000d"), 0), &configs[1]));
	for (unsigned int i = 0;; i++)
		must(npuq_dump_apply(group, configs[i % 2]));
}

static bool applied_is_whole(struct npuq_group *group)
{
	const struct npuq_dump_config *config;
	bool whole;

	must(npuq_dump_get_applied(group, &config));
	whole = !strcmp(basename(config->path), config->inputs ? "in" : "out");
	npuq_dump_config_free(config);
	return whole;
}

static struct npuq_group *appliers_group;

static void die_if_locked(int signal)
{
	if (holds_group_lock(appliers_group))
		raise(SIGKILL);
}

TEST_F_TIMEOUT(live, an_applier_killed_inside_the_lock_leaves_whole_settings_and_no_leak, 120)
{
	uint32_t blocks = blocks_in_use(self->group);

	ASSERT_EQ(0, apply(self->group, LAYER("out", "a")));
	for (int round = 0; round < (in_debug_guest() ? 5 : 25); round++) {
		struct child child = fork_child();

		if (!child.pid) {
			const struct timeval period = { 0,
							(getenv("NPUQ_GUEST") ? 500 : 50) + round };

			appliers_group = join_group();
			sigaction(SIGALRM,
				  &(struct sigaction){ .sa_handler = die_if_locked,
						       .sa_flags = SA_RESTART },
				  NULL);
			setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
			apply_in_turn(appliers_group);
		}
		ASSERT_EQ(128 + SIGKILL, wait_child(child));
		ASSERT_TRUE(applied_is_whole(self->group));
		/* This takes the lock over, and would be given the settings' block were that lost. */
		npuq_run_close(open_net(self->group, NULL));
		ASSERT_TRUE(applied_is_whole(self->group));
	}
	ASSERT_EQ(0, npuq_dump_apply(self->group, NULL));
	npuq_mbuf_free(new_mbuf(self->group, 16 * MIB));
	ASSERT_EQ(0, npuq_dump_apply(self->group, NULL));
	EXPECT_EQ(blocks, blocks_in_use(self->group));
}

TEST_F(live, settings_are_never_read_half_written)
{
	struct child child;

	ASSERT_EQ(0, apply(self->group, LAYER("out", "a")));
	child = fork_child();
	if (!child.pid)
		apply_in_turn(join_group());
	for (int i = 0; i < 2000; i++)
		ASSERT_TRUE(applied_is_whole(self->group));
}

TEST_F(live, damaged_settings_leave_a_process_to_its_own)
{
	const struct npuq_dump_config *applied;

	configure(LAYER("own", "b"));
	ASSERT_EQ(0, apply(self->group, LAYER("out", "c")));
	spoil_settings(self->group);
	self->run = open_net(self->group, NULL);
	run_steps(self->run, 0, 0);
	EXPECT_STREQ("0:b", dumps_in("own"));
	EXPECT_EQ(-EBADMSG, npuq_dump_get_applied(self->group, &applied));
	EXPECT_EQ(0, run_npuq("config", "clear").status);
}

TEST_F(live, another_user_writes_in_a_folder_of_their_own)
{
	char shared[] = "/tmp/npuq-live-XXXXXX";
	struct child child;

	if (geteuid())
		SKIP(return, "needs root");
	ASSERT_NE(NULL, mkdtemp(shared));
	ASSERT_EQ(0, chmod(shared, 01777));
	ASSERT_EQ(0, apply(self->group, textf(LAYER("%s", "b"), shared)));
	child = fork_child();
	if (!child.pid) {
		struct npuq_group *group = join_group();

		require(!setuid(NOBODY));
		run_steps(open_net(group, NULL), 0, 0);
		_exit(flush_counters().written != 1);
	}
	EXPECT_EQ(0, wait_child(child));
	EXPECT_NE(NULL, only_file(textf("%s/uid65534/*/0/net/0/0/Op.b.*", shared)));
	run_program((const char *const[]){ "rm", "-r", shared, NULL });
}

TEST_HARNESS_MAIN
