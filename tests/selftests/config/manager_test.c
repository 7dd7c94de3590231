// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Which settings are in force: the override, sessions, the environment and the listener. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include <kselftest_harness.h>

#include "config/config_helpers.h"
#include "model/dbg_helpers.h"

#define DATA(path) "'dump_path': '" path "', 'dump_list': [{}]"
#define OFF "'dump_path': 'unused'"
#define SCENE(level) "'dump_path': 'mine', 'dump_scene': 'aic_err_" level "_dump'"

static int configure(const char *settings)
{
	return npuq_dump_configure(save_acl_json(settings));
}

static int add_session(uint64_t session, const char *settings)
{
	const struct npuq_dump_config *config;
	int ret = parse_settings(settings, &config);

	if (ret)
		return ret;
	ret = npuq_dump_session_add(session, config);
	npuq_dump_config_free(config);
	return ret;
}

/* It lasts until the next call. */
static const struct npuq_dump_config *in_force(uint64_t session)
{
	static const struct npuq_dump_config *config;

	npuq_dump_config_free(config);
	if (npuq_dump_config_get(session, &config))
		abort();
	return config;
}

static const char *path_for(uint64_t session)
{
	const struct npuq_dump_config *config = in_force(session);

	return config->root ? textf("%s", config->path) : "off";
}

static const char *exceptions(void)
{
	const struct npuq_dump_config *config = in_force(0);

	return textf("%s %s", npuq_exception_level_name(config->exception_level) ?: "unset",
		     strrchr(config->exception_path, '/') + 1);
}

FIXTURE(manager)
{
	const char *folder;
	const char *calls;
	int device_answer, nested_change;
	struct npuq_dump_listener listener;
};

static void record(void *context, const char *call, const struct npuq_dump_config *config)
{
	FIXTURE_DATA(manager) *self = context;

	self->calls = textf("%s%s(%s) ", self->calls, call, config ? config->path : "");
}

static void load(void *context, const struct npuq_dump_config *config)
{
	FIXTURE_DATA(manager) *self = context;

	self->nested_change = npuq_dump_set_override(NULL);
	record(context, "load", in_force(0));
}

static void unload(void *context, const struct npuq_dump_config *config)
{
	record(context, "unload", config);
}

static int switch_device(void *context, const struct npuq_dump_config *config)
{
	FIXTURE_DATA(manager) *self = context;

	record(context, "device", config);
	return self->device_answer;
}

FIXTURE_SETUP(manager)
{
	self->folder = start_without_settings();
	self->calls = "";
	self->listener = (struct npuq_dump_listener){ sizeof(self->listener), self, load, unload,
						      switch_device };
	catch_warnings();
}

FIXTURE_TEARDOWN(manager)
{
}

TEST_F(manager, a_missing_folder_is_created_and_the_root_is_absolute)
{
	const struct npuq_dump_config *override;
	const char *folder = textf("%s/a b/c/", self->folder);
	struct stat status;

	EXPECT_EQ(NULL, npuq_dump_get_override());
	ASSERT_EQ(0, configure(DATA("./a b/c/")));
	ASSERT_EQ(0, stat("a b/c", &status));
	ASSERT_EQ(0, chdir("/"));
	override = npuq_dump_get_override();
	ASSERT_NE(NULL, override);
	EXPECT_EQ(0, strncmp(folder, override->root, strlen(folder)));
	EXPECT_EQ(14, strspn(override->root + strlen(folder), "0123456789"));
	EXPECT_STREQ(override->root, in_force(7)->root);
	npuq_dump_config_free(override);
}

TEST_F(manager, a_refusal_changes_nothing)
{
	ASSERT_EQ(0, configure(DATA("a")));
	ASSERT_EQ(0, npuq_dump_set_listener(&self->listener));
	EXPECT_EQ(-EINVAL, configure(DATA("b") ", 'dump_step': 'x'"));
	EXPECT_EQ(-ENOTDIR, configure(DATA("acl.json/b")));
	setenv("NPU_COLLECT_PATH", "collected", 1);
	EXPECT_EQ(-EINVAL, configure(DATA("b")));
	EXPECT_HAS(npuq_last_error(), "NPU_COLLECT_PATH is set");
	EXPECT_STREQ("a", path_for(0));
	EXPECT_STREQ("load(a) ", self->calls);
	EXPECT_NE(0, access("b", F_OK));
}

TEST_F(manager, off_reveals_the_sessions_which_are_independent)
{
	ASSERT_EQ(0, add_session(1, DATA("one")));
	ASSERT_EQ(0, add_session(2, DATA("two")));
	EXPECT_EQ(-EEXIST, add_session(1, DATA("again")));
	EXPECT_STREQ("off", path_for(3));
	ASSERT_EQ(0, add_session(NPUQ_ANY_SESSION, DATA("global")));
	ASSERT_EQ(0, configure(DATA("all")));
	EXPECT_STREQ("all", path_for(1));
	npuq_dump_session_remove(2);
	EXPECT_STREQ("all", path_for(1));
	ASSERT_EQ(0, configure(OFF));
	EXPECT_STREQ("one", path_for(1));
	EXPECT_STREQ("global", path_for(2));
	EXPECT_NE(0, access("unused", F_OK));
}

TEST_F(manager, a_file_without_dump_settings_changes_nothing)
{
	ASSERT_EQ(0, configure(DATA("a")));
	ASSERT_EQ(0, configure(""));
	EXPECT_STREQ("a", path_for(0));
	EXPECT_HAS(last_warning(), "so they go on");
}

TEST_F(manager, later_options_win_for_their_own_session)
{
	const struct npuq_option off = { "ge.exec.enableDump", "0" };
	const struct npuq_dump_config *config;

	ASSERT_EQ(0, configure(DATA("first")));
	ASSERT_EQ(0, npuq_dump_config_from_options(&off, 1, &config));
	ASSERT_EQ(0, npuq_dump_session_add(1, config));
	npuq_dump_config_free(config);
	ASSERT_EQ(0, add_session(2, DATA("two")));
	EXPECT_STREQ("off", path_for(1));
	EXPECT_STREQ("first", path_for(2));
	ASSERT_EQ(0, configure(DATA("second")));
	EXPECT_STREQ("second", path_for(1));
}

TEST_F(manager, the_listener_hears_each_load_and_unload_once)
{
	ASSERT_EQ(0, npuq_dump_set_listener(&self->listener));
	ASSERT_EQ(0, configure(DATA("a")));
	ASSERT_EQ(0, configure(DATA("b")));
	ASSERT_EQ(0, configure(SCENE("norm")));
	ASSERT_EQ(0, configure(OFF));
	ASSERT_EQ(0, configure(OFF));
	ASSERT_EQ(0, configure(DATA("c")));
	ASSERT_EQ(0, npuq_dump_set_override(NULL));
	EXPECT_STREQ("load(a) load(b) unload(b) load(c) unload(c) ", self->calls);
	EXPECT_EQ(-EDEADLK, self->nested_change);
}

TEST_F(manager, the_device_is_switched_as_sessions_come_and_go)
{
	ASSERT_EQ(0, add_session(1, DATA("one")));
	ASSERT_EQ(0, npuq_dump_set_listener(&self->listener));
	ASSERT_EQ(0, add_session(2, DATA("two")));
	ASSERT_EQ(0, add_session(3, OFF));
	self->device_answer = -EBUSY;
	EXPECT_EQ(-EBUSY, add_session(4, DATA("four")));
	EXPECT_STREQ("off", path_for(4));
	for (uint64_t session = 1; session <= 4; session++)
		npuq_dump_session_remove(session);
	EXPECT_STREQ("device(one) device(two) device(four) device() ", self->calls);
}

TEST_F(manager, worker_id_and_op_switch_reach_the_settings_in_force)
{
	EXPECT_EQ(-ENOENT, npuq_dump_session_set_single_ops(1, true));
	ASSERT_EQ(0, npuq_dump_session_set_worker(1, 5));
	ASSERT_EQ(0, add_session(1, DATA("one")));
	ASSERT_EQ(0, configure(DATA("all")));
	ASSERT_EQ(0, npuq_dump_session_set_single_ops(1, true));
	EXPECT_EQ(5, in_force(1)->worker);
	EXPECT_EQ(-1, in_force(2)->worker);
	EXPECT_TRUE(in_force(2)->single_ops);
	ASSERT_EQ(0, npuq_dump_set_override(NULL));
	EXPECT_FALSE(in_force(1)->single_ops);
}

TEST_F(manager, the_first_exception_level_stays_until_off)
{
	ASSERT_EQ(0, configure(DATA("a")));
	ASSERT_EQ(0, configure(SCENE("brief")));
	ASSERT_EQ(0, configure(SCENE("detail")));
	EXPECT_HAS(last_warning(), "stays brief");
	EXPECT_STREQ("brief mine", exceptions());
	EXPECT_STREQ("a", path_for(0));
	ASSERT_EQ(0, configure(OFF));
	EXPECT_EQ(NPUQ_EXCEPTION_UNSET, in_force(0)->exception_level);
	EXPECT_STREQ(self->folder, in_force(0)->exception_path);
	ASSERT_EQ(0, configure(SCENE("detail")));
	EXPECT_STREQ("detail mine", exceptions());
}

TEST_F(manager, variables_outrank_the_file_in_one_order)
{
	ASSERT_EQ(0, configure(SCENE("detail")));
	setenv("NPU_COLLECT_PATH", "", 1);
	setenv("ASCEND_DUMP_SCENE", "lite_exception", 1);
	setenv("ASCEND_DUMP_PATH", "acl.json/unusable", 1);
	EXPECT_STREQ("detail mine", exceptions());
	EXPECT_HAS(joined(in_force(0)->notes), "ASCEND_DUMP_SCENE: 'lite_exception' is not");
	EXPECT_HAS(joined(in_force(0)->notes), "ASCEND_DUMP_PATH: not used");
	setenv("ASCEND_WORK_PATH", "work", 1);
	EXPECT_STREQ("detail work", exceptions());
	setenv("ASCEND_DUMP_PATH", "dump", 1);
	EXPECT_STREQ("detail dump", exceptions());
	setenv("NPU_COLLECT_PATH_EXE", "exe", 1);
	EXPECT_STREQ("norm exe", exceptions());
	setenv("NPU_COLLECT_PATH", "collect", 1);
	EXPECT_STREQ("norm collect", exceptions());
	setenv("ASCEND_DUMP_SCENE", "AIC_ERR_BRIEF_DUMP", 1);
	EXPECT_STREQ("brief dump", exceptions());
}

TEST_F(manager, a_variable_can_name_the_file)
{
	const struct npuq_dump_config *config;

	setenv("NPUQ_DUMP_CONFIG", save_acl_json(DATA("")), 1);
	EXPECT_EQ(-EINVAL, npuq_dump_config_get(0, &config));
	EXPECT_STREQ("NPUQ_DUMP_CONFIG: acl.json: dump_path: empty", npuq_last_error());
	save_acl_json(DATA("a"));
	EXPECT_STREQ("a", path_for(0));
}

static atomic_bool replaced_enough;

/* Returns non-null if it saw a mixture of the two configurations. */
static void *look_repeatedly(void *unused)
{
	static char mixed;
	const struct npuq_dump_config *config;
	bool whole = true;

	while (whole && !replaced_enough && !npuq_dump_config_get(0, &config)) {
		whole = config->root && config->inputs == !strcmp(config->path, "in") &&
			strstr(config->root, config->inputs ? "/in/" : "/out/");
		npuq_dump_config_free(config);
	}
	return whole ? NULL : &mixed;
}

TEST_F(manager, replacing_is_atomic)
{
	const struct npuq_dump_config *configs[2];
	pthread_t reader;
	void *mixed;

	ASSERT_EQ(0, parse_settings(DATA("in") ", 'dump_mode': 'input'", &configs[0]));
	ASSERT_EQ(0, parse_settings(DATA("out"), &configs[1]));
	ASSERT_EQ(0, npuq_dump_set_override(configs[1]));
	ASSERT_EQ(0, pthread_create(&reader, NULL, look_repeatedly, NULL));
	for (int i = 0; i < 2000; i++)
		EXPECT_EQ(0, npuq_dump_set_override(configs[i % 2]));
	replaced_enough = true;
	pthread_join(reader, &mixed);
	EXPECT_EQ(NULL, mixed);
	npuq_dump_config_free(configs[0]);
	npuq_dump_config_free(configs[1]);
}

TEST_HARNESS_MAIN
