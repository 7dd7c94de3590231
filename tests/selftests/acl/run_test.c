// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* npuq run, on an application of the stand-in for AscendCL, and on programs that have none. */
#include <glob.h>
#include <libgen.h>

#include <kselftest_harness.h>

#include "exception/trigger_helpers.h"
#include "model/om_helpers.h"

#define EXPECT_LACKS(text, part) EXPECT_EQ(NULL, strstr(text, part)) TH_LOG("%s", text)

static void use_release(const char *release)
{
	const char *here = dirname((char *)textf("%s", program_invocation_name));
	char *folder = realpath(here, NULL);

	setenv("LD_LIBRARY_PATH", textf("%s/../acl-%s:%s", folder, release, folder), true);
	setenv("PATH", textf("%s:%s", folder, getenv("PATH")), true);
	free(folder);
}

/* In the scratch folder, which has the model m.om. */
static struct run_result shell(const char *script)
{
	return run_program((const char *const[]){
		"bash", "-c", textf("cd '%s'; %s", scratch_folder(), script), NULL });
}

static struct run_result run_steps(const char *steps)
{
	return shell(textf("rm -rf extra-info; exec npuq run -- application m.om %s", steps));
}

static const char *dumps(const char *name)
{
	return scratch_path(textf("extra-info/data-dump/2/%s", name));
}

/* The application's frame that the only dump of @name has as its tensor @index, or -1. */
static int frame_in(const char *name, size_t index, enum npuq_dump_mark mark)
{
	const struct npuq_dump_tensor *input;
	struct npuq_dump *dump;
	float values[6] = { -1 };
	glob_t found;

	require(!glob(dumps(name), 0, NULL, &found) && found.gl_pathc == 1);
	must(npuq_dump_open(found.gl_pathv[0], &dump));
	require(index < dump->tensor_count);
	input = &dump->tensors[index];
	if (input->mark == mark && input->tensor.size == sizeof(values) &&
	    input->tensor.dtype == NPUQ_DT_FLOAT && input->tensor.shape.rank == 2)
		memcpy(values, input->tensor.data, sizeof(values));
	npuq_dump_close(dump);
	globfree(&found);
	return values[0] == values[5] ? (int)values[0] : -1;
}

FIXTURE(run)
{
	int unused;
};

FIXTURE_SETUP(run)
{
	struct om om = make_om((struct extras){}, 8);

	NEED_REAL_KERNEL();
	must(npuq_file_save(scratch_path("m.om"), 0, om.data, om.size));
	use_release("9.1");
}

FIXTURE_TEARDOWN(run)
{
	EXPECT_LACKS(run_npuq("group", "list").out, "npuq-run");
}

TEST_F(run, a_fault_has_names_tensors_and_inputs_in_each_release_linked_or_loaded)
{
	static const char *const releases[] = { "slot", "whole", "9.1", "9.2" };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(releases); i++) {
		struct run_result got;

		use_release(releases[i / 2]);
		got = shell(textf(
			"rm -rf extra-info; npuq run -- %s m.om init file execute next faulty execute",
			i % 2 ? "interpreter" : "application"));
		EXPECT_EQ(3, got.status);
		EXPECT_STREQ("execute: 507015\n", got.out);
		EXPECT_HAS(got.err, "cause: device");
		EXPECT_HAS(got.err, "operator: op (Abs), stream 61, task 1");
		EXPECT_HAS(got.err, "model: m, id 7, session 0, step 1");
		EXPECT_LACKS(got.err, "missing");
		EXPECT_LACKS(got.err, "never saw");
		EXPECT_EQ(1, frame_in("*", 1, NPUQ_DUMP_INTACT));
	}
	EXPECT_STREQ("operand", shell("npuq dump export extra-info --out a >&2\n"
				      "tail -c 8 a/*/2/*.input.0.*")
					.out);
}

TEST_F(run, every_way_to_load_gives_the_model)
{
	static const char *const ways[] = { "file+", "memory", "memory+", "config-file",
					    "config-memory" };

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct run_result got = run_steps(textf("init %s scrub faulty execute2", ways[i]));

		EXPECT_STREQ("execute2: 507015\n", got.out);
		EXPECT_HAS(got.err, "operator: op (Abs)");
		EXPECT_EQ(0, frame_in("*", 1, NPUQ_DUMP_INTACT));
	}
}

TEST_F(run, a_model_is_known_until_its_last_copy_is_unloaded)
{
	EXPECT_HAS(run_steps("init file file unload faulty wait").err, "operator: op (Abs)");
	EXPECT_HAS(run_steps("init file execute unload faulty wait").err, "no attached model has");
}

TEST_F(run, a_model_that_cannot_be_read_keeps_its_inputs)
{
	struct run_result got = shell(
		"echo secret >m.om; npuq run -- application m.om init memory next faulty execute");

	EXPECT_HAS(got.err, "warning: model 7 will have the device's names and layouts only");
	EXPECT_HAS(got.err, "operator: op, stream 61");
	EXPECT_EQ(1, frame_in("*", 1, NPUQ_DUMP_INTACT));
}

TEST_F(run, a_sound_run_says_nothing_and_an_overflow_only_warns)
{
	struct run_result got = run_steps("init file execute queue wait next queue");

	EXPECT_EQ(0, got.status);
	EXPECT_STREQ("", got.err);
	got = run_steps("init file overflow faulty execute");
	EXPECT_HAS(got.err, "207003 (a value overflowed");
	EXPECT_EQ(0, count_paths(dumps("*")));
}

TEST_F(run, the_programs_callback_comes_after_the_record)
{
	for (int i = 0; i < 2; i++) {
		use_release(i ? "slot" : "9.1");
		EXPECT_EQ(42, run_steps("init callback file faulty execute").status);
		EXPECT_EQ(0, frame_in("Abs.op.*", 1, NPUQ_DUMP_INTACT));
	}
}

TEST_F(run, a_kill_inside_a_model_leaves_its_inputs)
{
	struct run_result got = run_steps("init file next next deadly execute");

	EXPECT_EQ(128 + SIGKILL, got.status);
	EXPECT_HAS(got.err, "cause: death");
	EXPECT_EQ(2, frame_in("Model.m.*", 0, NPUQ_DUMP_INTACT));
}

TEST_F(run, without_copies_a_fault_has_the_inputs_and_a_kill_does_not)
{
	shell("npuq run --no-copy -- application m.om init file next faulty execute");
	EXPECT_EQ(1, frame_in("*", 1, NPUQ_DUMP_INTACT));
	EXPECT_HAS(shell("npuq run --no-copy -- application m.om init file deadly execute").err,
		   "input 0: missing");
}

TEST_F(run, queued_inputs_last_until_a_wait_and_are_not_vouched_for)
{
	static const char *const waits[] = { "wait", "wait-timed", "wait-device" };

	for (size_t i = 0; i < ARRAY_SIZE(waits); i++) {
		run_steps(textf("init file queue %s next queue queue2 faulty wait", waits[i]));
		EXPECT_EQ(1, frame_in("*", 1, NPUQ_DUMP_MAY_HAVE_CHANGED));
	}
	EXPECT_HAS(run_steps("init file $(yes queue next | head -12) faulty wait").err,
		   "8 models were running");
}

TEST_F(run, a_forked_worker_is_watched)
{
	EXPECT_EQ(3, run_steps("init fork file next faulty execute").status);
	EXPECT_EQ(1, frame_in("Abs.op.*", 1, NPUQ_DUMP_INTACT));
}

TEST_F(run, summaries_come_while_it_runs_even_with_an_exception_level)
{
	struct run_result got = shell(
		"export ASCEND_DUMP_SCENE=aic_err_norm_dump\n"
		"npuq run --out here -- application m.om init file faulty execute pause 2>log &\n"
		"until grep -qs 'operator: op' log; do sleep 0.02; done\n"
		"kill $!; wait $!; echo $? here/extra-info/*/2/Abs*");

	EXPECT_HAS(got.out, "143 here/extra-info/data-dump/2/Abs.op.1.");
}

TEST_F(run, records_that_cannot_be_written_stay_for_a_collector)
{
	struct run_result got =
		shell("npuq run --out m.om/no -- application m.om init file faulty execute 2>log\n"
		      "npuq run true; group=$(grep -o 'npuq-run[.0-9a-f]*' log | tail -1)\n"
		      "npuq collect --once --group $group && npuq run true");

	EXPECT_HAS(got.err, "an earlier run left records");
	EXPECT_HAS(got.out, "operator: op (Abs)");
}

TEST_F(run, another_program_is_left_alone_and_is_said_to_be)
{
	struct run_result got = shell(
		"echo in | npuq run -- sh -c 'cat; grep -o \"libnpuq[^ ]*\" /proc/$$/maps | uniq; exit 7'");

	EXPECT_EQ(7, got.status);
	EXPECT_STREQ("in\nlibnpuq-run.so.1\n", got.out);
	EXPECT_HAS(got.err, "never saw AscendCL");
	EXPECT_STREQ(
		shell("ls /proc/self/fd; grep '^Sig[BI]' /proc/self/status").out,
		shell("npuq run ls /proc/self/fd; npuq run grep '^Sig[BI]' /proc/self/status").out);
}

TEST_F(run, a_program_that_cannot_start_has_the_shells_status)
{
	EXPECT_EQ(127, run_npuq("run", "--", "no such program").status);
	EXPECT_EQ(126, shell("npuq run ./m.om").status);
	EXPECT_EQ(2, run_npuq("run").status);
}

TEST_F(run, signals_are_passed_on)
{
	struct run_result got = shell(
		"npuq run -- sh -c 'trap \"exit 9\" USR1; touch up; while :; do sleep 0.02; done' &\n"
		"until [ -e up ]; do sleep 0.02; done; kill -USR1 $!; wait $!");

	EXPECT_EQ(9, got.status);
}

TEST_F(run, killing_it_kills_the_program_and_the_next_run_clears_up)
{
	struct run_result got =
		shell("npuq run -- sh -c 'echo $$ >pid; exec sleep 600' &\n"
		      "until [ -s pid ]; do sleep 0.02; done; kill -9 $!; wait $!\n"
		      "while grep -qs '^State:.[^Z]' /proc/$(cat pid)/status; do sleep 0.02; done\n"
		      "npuq group list; npuq run true");

	EXPECT_HAS(got.out, "npuq-run.");
}

TEST_HARNESS_MAIN
