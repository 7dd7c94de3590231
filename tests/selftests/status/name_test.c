// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Where a member's name comes from, and where it shows. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include <kselftest_harness.h>

#include "profile/trace_helpers.h"

#define LONGEST "the \"detector\" of camera 3, at the north gate of the second yard"

_Static_assert(sizeof(LONGEST) == NPUQ_MEMBER_NAME_SIZE + 1, "one byte too long");

GROUP_FIXTURE(name, MIB)

static const char *second_name(struct npuq_group *group)
{
	struct npuq_status *status;
	const char *name;

	must(npuq_group_status(group, &status));
	name = textf("%s", status->members->next->name);
	npuq_status_free(status);
	return name;
}

static const char *name_given(struct npuq_group *group, const char *member)
{
	struct npuq_group *second;
	const char *name;

	if (npuq_group_open(NULL, OPTS(npuq_group_opts, .member = member), &second))
		return npuq_last_error();
	name = second_name(group);
	npuq_group_close(second);
	return name;
}

TEST_F(name, is_the_option_the_variable_or_the_programs)
{
	EXPECT_STREQ("name_test", name_given(self->group, NULL));
	EXPECT_HAS(name_given(self->group, LONGEST), "up to 63 bytes");
	setenv("NPUQ_MEMBER", "camera", true);
	EXPECT_STREQ("camera", name_given(self->group, NULL));
	EXPECT_STREQ("detector", name_given(self->group, "detector"));
	setenv("NPUQ_MEMBER", LONGEST, true);
	EXPECT_HAS(name_given(self->group, NULL), "$NPUQ_MEMBER");
}

TEST_F(name, reaches_status_top_metrics_traces_and_records)
{
	const char *name = &LONGEST[1],
		   *escaped =
			   "he \\\"detector\\\" of camera 3, at the north gate of the second yard";
	struct npuq_tracer *tracer = start_tracer(self->group);
	struct npuq_record *record;
	struct npuq_group *second;

	setenv("NPUQ_MEMBER", name, true);
	second = join_group();
	unsetenv("NPUQ_MEMBER");
	send_number(second, open_queue(second, "q"), 0);
	EXPECT_HAS(run_npuq("status").out, name);
	EXPECT_HAS(run_npuq("top", "-n1", "-i10ms").out, name);
	EXPECT_HAS(run_npuq("status", "--json").out, textf("\"name\": \"%s\"", escaped));
	EXPECT_HAS(run_npuq("status", "--prometheus").out, textf("name=\"%s\"", escaped));
	EXPECT_HAS(text_of_file(save_trace(tracer, "trace.json")), escaped);
	must(npuq_trigger(second, NULL));
	must(npuq_record_next(self->group, 0, &record));
	EXPECT_STREQ(name, record->member_name);
	npuq_record_release(self->group, record);
}

TEST_F(name, can_be_given_through_the_ioctl)
{
	struct npuq_ioc_group_open request = {};
	int fd;

	if (!uses_module(self->group))
		SKIP(return, "needs the module");
	fd = open(NPUQ_DEVICE, O_RDWR);
	snprintf(request.name, sizeof(request.name), "%s", getenv("NPUQ_GROUP"));
	memset(request.member_name, 'x', sizeof(request.member_name));
	EXPECT_EQ(-1, ioctl(fd, NPUQ_IOCTL_GROUP_OPEN, &request));
	EXPECT_EQ(ENAMETOOLONG, errno);
	snprintf(request.member_name, sizeof(request.member_name), "raw");
	EXPECT_EQ(0, ioctl(fd, NPUQ_IOCTL_GROUP_OPEN, &request));
	EXPECT_STREQ("raw", second_name(self->group));
	close(fd);
}

TEST_HARNESS_MAIN
