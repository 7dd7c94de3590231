// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* The example pipeline, unchanged, under an acl.json of each kind. Its images are seeded noise. */
#include <limits.h>

#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"

#define IMAGES 20
#define PIXELS 784
#define DEMO_SCRIPT "tools/examples/demo.sh"
#define SECONDS 120

FIXTURE(demo)
{
	char script[PATH_MAX];
};

/* zlib reads a file that is not compressed as it is. */
static void save_set(const char *set, size_t classes)
{
	static uint8_t images[16 + IMAGES * PIXELS], labels[8 + 10000];

	fill_pattern(images + 16, sizeof(images) - 16, *set + set[1]);
	for (size_t i = 0; i < IMAGES; i++)
		labels[8 + i] = i % classes;
	must(npuq_file_save(textf("%s-images-idx3-ubyte.gz", set), NPUQ_FILE_REPLACE, images,
			    sizeof(images)));
	must(npuq_file_save(textf("%s-labels-idx1-ubyte.gz", set), NPUQ_FILE_REPLACE, labels,
			    sizeof(labels)));
}

FIXTURE_SETUP(demo)
{
	ASSERT_NE(NULL, realpath(DEMO_SCRIPT, self->script));
	start_without_settings();
	save_set("train", 10);
	save_set("t10k", 10);
}

FIXTURE_TEARDOWN(demo)
{
}

/* The classifier is killed in step 9, and may take the dumps of earlier steps with it. */
static const char *run_demo(const char *script, const char *folder, const char *settings)
{
	struct run_result result;

	make_folders(folder);
	setenv("NPUQ_DUMP_CONFIG", save_acl_json(settings), 1);
	result = run_program(
		(const char *const[]){ "sh", script, ".", folder, textf("%d", IMAGES), NULL });
	unsetenv("NPUQ_DUMP_CONFIG");
	if (result.status)
		fputs(result.err, stderr);
	require(!result.status && strstr(result.out, "delivered 19 + captured 1 = sent 20"));
	return result.out;
}

/* The stages' dumps of one step are in no set order, and may be under different times. */
#define FILE_OF(model, step, name) only_file("out/*/0/" model "/0/" #step "/" name)

TEST_F_TIMEOUT(demo, tensors, SECONDS)
{
	run_demo(
		self->script, "run",
		TO_OUT
		"'dump_step': '12-13', 'dump_list': [{'model_name': 'classifier', 'layer': ['dense']}]");
	EXPECT_STREQ("12:dense 13:dense", dumps_in("out"));
}

TEST_F_TIMEOUT(demo, statistics, SECONDS)
{
	run_demo(self->script, "run", EVERYTHING ", 'dump_step': '15', 'dump_data': 'stats'");
	EXPECT_HAS(contents_of(FILE_OF("preprocess", 15, "RealDiv.normalise.*.csv")),
		   "Output,0,3136,DT_FLOAT,ND,28x28,");
	EXPECT_NE(NULL, FILE_OF("classifier", 15, "ArgMax.best_class.*.csv"));
}

TEST_F_TIMEOUT(demo, watcher, SECONDS)
{
	run_demo(
		self->script, "run",
		TO_OUT
		"'dump_step': '15', 'dump_scene': 'watcher', 'dump_list': [{'watcher_nodes': ['dense']}]");
	EXPECT_STREQ("15:dense 15:best_class_To_dense", dumps_in("out"));
}

TEST_F_TIMEOUT(demo, overflow, SECONDS)
{
	run_demo(self->script, "clean", TO_OUT "'dump_debug': 'on'");
	EXPECT_STREQ("", dumps_in("out"));
	/* The mean of a class without images is 0 / 0. */
	save_set("train", 9);
	run_demo(self->script, "run", TO_OUT "'dump_debug': 'on', 'dump_step': '15'");
	EXPECT_STREQ("15:dense 15:Node_OpDebug", dumps_in("out"));
}

TEST_F_TIMEOUT(demo, exception_levels, SECONDS)
{
	run_demo(self->script, "brief", "'dump_scene': 'aic_err_brief_dump'");
	EXPECT_NE(NULL, only_file("brief/extra-info/data-dump/0/exception_info.0.0.*"));
	EXPECT_EQ(NULL, strstr(run_demo(self->script, "norm", "'dump_scene': 'aic_err_norm_dump'"),
			       "normalised: holds"));
	EXPECT_NE(NULL, only_file("norm/extra-info/data-dump/0/MatMul.dense.0.*"));
	run_demo(self->script, "detail", "'dump_scene': 'aic_err_detail_dump'");
	EXPECT_HAS(dump_at("detail/extra-info/data-dump/0/MatMul.dense.0.*")->dfx_message,
		   "normalised: holds");
}

TEST_F_TIMEOUT(demo, compare_names_a_planted_regression, SECONDS)
{
#define TO(path) \
	"'dump_path': '" path "', 'dump_list': [{}], 'dump_mode': 'all', 'dump_step': '11-17'"
	struct run_result result;

	run_demo(self->script, "run1", TO("good"));
	run_demo(self->script, "run2", TO("again"));
	setenv("FASHION_REGRESS_AT", "15", 1);
	run_demo(self->script, "run3", TO("bad"));
	EXPECT_EQ(0, run_npuq("dump", "compare", "again", "good").status);
	result = run_npuq("dump", "compare", "bad", "good");
	EXPECT_EQ(1, result.status);
	EXPECT_HAS(result.out,
		   "most error: MatMul dense, output 0 (device 0, model classifier, step 14)");
}

TEST_HARNESS_MAIN
