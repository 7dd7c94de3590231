// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Name ids, interning, and the dictionary file. */
#include <kselftest_harness.h>

#include "queue/group_helpers.h"

#define TWIN_ID 921467985017236352ULL
#define TWIN_LENGTH 128

FIXTURE(names)
{
	struct npuq_names *names;
	struct npuq_names *loaded;
};

FIXTURE_SETUP(names)
{
	must(npuq_names_create(&self->names));
}

FIXTURE_TEARDOWN(names)
{
	npuq_names_destroy(self->names);
	npuq_names_destroy(self->loaded);
}

static struct npuq_text text(const char *string)
{
	return (struct npuq_text){ string, string ? strlen(string) : 0 };
}

static const struct npuq_name *intern(struct npuq_names *names, struct npuq_text name)
{
	const struct npuq_name *interned;

	must(npuq_names_intern(names, name, &interned));
	return interned;
}

/* Two names with one id. */
static struct npuq_text twin(bool second)
{
	static char twins[2][TWIN_LENGTH];

	for (unsigned int i = 0; i < TWIN_LENGTH; i++)
		twins[second][i] = 'a' + (__builtin_parity(i) ^ second);
	return (struct npuq_text){ twins[second], TWIN_LENGTH };
}

static const char *dictionary_of(struct npuq_names *names)
{
	char *bytes;
	size_t size;
	FILE *to = open_memstream(&bytes, &size);
	const char *lasting;

	must(npuq_names_print(names, to));
	fclose(to);
	lasting = textf("%s", bytes);
	free(bytes);
	return lasting;
}

static int load(const char *dictionary, struct npuq_names **out)
{
	const char *path = scratch_path("dictionary");

	must(npuq_file_save(path, NPUQ_FILE_REPLACE, dictionary, strlen(dictionary)));
	return npuq_names_load(path, out);
}

static const char *name_with(struct npuq_names *names, uint64_t id)
{
	const struct npuq_name *found;

	return must(npuq_names_find(names, id, &found, 1)) ? found->text.data : "(none)";
}

TEST(ids_are_those_of_cann)
{
	static const struct {
		const char *name;
		uint64_t id;
	} vectors[] = {
		{ "a", 416611827809 },
		{ "ab", 12502649811461 },
		{ "Add", 247669290252505 },
		{ "Conv2D", 6251491202591237330 },
		{ "MatMulV2", 4727050148631528152 },
		{ "conv1", 312776611806720505 },
		{ "conv1_MemSet", 2290162861492950483 },
		{ "UnknownNodeName", 16772438446575598599ULL },
		{ "model/layer.0/attn:MatMul_1", 7412072449255726349 },
		/* As where char is unsigned, and never 18446736106545209458. */
		{ "\xc3\xa9", 25013889557618 },
		{ "", UINT64_MAX },
		{ NULL, UINT64_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(vectors); i++)
		EXPECT_EQ(vectors[i].id, npuq_name_id(text(vectors[i].name)));
}

TEST_F(names, each_is_kept_once_however_many_there_are)
{
	const struct npuq_name *first = intern(self->names, text("n0"));
	char name[16];

	for (unsigned int round = 0; round < 2; round++) {
		for (unsigned int i = 0; i < 50000; i++) {
			snprintf(name, sizeof(name), "n%u", i);
			ASSERT_EQ(i, intern(self->names, text(name))->index);
		}
	}
	EXPECT_EQ(first, intern(self->names, text("n0")));
	EXPECT_STREQ("n49999", name_with(self->names, npuq_name_id(text("n49999"))));
	EXPECT_EQ(NULL, intern(self->names, text("")));
	EXPECT_STREQ("(none)", name_with(self->names, NPUQ_NO_NAME));
}

TEST_F(names, colliding_ones_stay_distinct)
{
	const struct npuq_name *first = intern(self->names, twin(0)), *second, *found[3];

	EXPECT_EQ(1, npuq_names_find(self->names, TWIN_ID, found, 3));
	second = intern(self->names, twin(1));
	EXPECT_NE(first, second);
	ASSERT_EQ(2, npuq_names_find(self->names, TWIN_ID, found, 3));
	EXPECT_EQ(first, found[0]);
	EXPECT_EQ(second, found[1]);
	ASSERT_EQ(0, load(dictionary_of(self->names), &self->loaded));
	EXPECT_EQ(2, npuq_names_find(self->loaded, TWIN_ID, found, 3));
}

TEST_F(names, a_node_that_clears_memory_is_tied_to_its_owner)
{
	static const struct {
		const char *name, *origin;
		uint32_t owner;
	} table[] = {
		{ "conv1_MemSet", "conv1", 1 },
		{ "conv1", NULL, NPUQ_NO_OP },
		{ "conv1_AtomicClean", "conv1", 1 },
		{ "conv1_MemSet_2", "conv1", 1 },
		{ "a_AtomicClean_MemSet", "a_AtomicClean", NPUQ_NO_OP },
		{ "_MemSet", NULL, NPUQ_NO_OP },
		/* CANN makes this one's origin "my". */
		{ "my_MemSetter", NULL, NPUQ_NO_OP },
	};
	struct npuq_node_text nodes[ARRAY_SIZE(table)] = {};
	struct npuq_node_names rows[ARRAY_SIZE(table)];

	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		nodes[i].name = text(table[i].name);
	ASSERT_EQ(0, npuq_names_intern_nodes(self->names, nodes, ARRAY_SIZE(table), rows));
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		EXPECT_STREQ(table[i].origin ?: "(none)",
			     rows[i].origin ? rows[i].origin->text.data : "(none)");
		EXPECT_EQ(table[i].owner, rows[i].owner);
	}
}

TEST_F(names, nodes_fill_the_dictionary_in_canns_order)
{
	const struct npuq_node_text nodes[] = { { text("conv1_MemSet"), text("Add"), text("a") },
						{ .kernel_type = text("a") } };
	struct npuq_node_names rows[2];

	ASSERT_EQ(0, npuq_names_intern_nodes(self->names, nodes, 2, rows));
	EXPECT_STREQ("416611827809:a\n312776611806720505:conv1\n247669290252505:Add\n"
		     "2290162861492950483:conv1_MemSet\n16772438446575598599:UnknownNodeName\n",
		     dictionary_of(self->names));
	EXPECT_STREQ(NPUQ_UNKNOWN_NAME, rows[1].name->text.data);
	EXPECT_EQ(rows[1].name, rows[1].type);
	EXPECT_EQ(rows[0].kernel_type, rows[1].kernel_type);
}

TEST_F(names, a_model_gives_its_operators)
{
	const char *path = scratch_path("net.dbg");
	struct npuq_dbg_builder *builder;
	struct npuq_node_names rows[2];
	struct npuq_dbg *dbg;

	must(npuq_dbg_builder_create("net", &builder));
	must(npuq_dbg_builder_add_kernel(builder, "conv1_MemSet", "MemSet", NULL, 0, NULL, 0));
	must(npuq_dbg_builder_add_kernel(builder, "conv1", "Conv2D", NULL, 0, NULL, 0));
	must(npuq_dbg_builder_finish(builder, &dbg));
	must(npuq_file_save(path, 0, npuq_dbg_bytes(dbg).data, npuq_dbg_bytes(dbg).size));
	ASSERT_EQ(0, npuq_names_intern_dbg(self->names, dbg, rows));
	npuq_dbg_close(dbg);
	EXPECT_EQ(1, rows[0].owner);
	EXPECT_EQ(6251491202591237330, rows[1].type->id);
	EXPECT_EQ(NULL, rows[1].kernel_type);
	EXPECT_STREQ(dictionary_of(self->names), run_npuq("trace", "names", path).out);
}

TEST_F(names, any_name_survives_the_dictionary)
{
	const struct npuq_text names[] = {
		NPUQ_TEXT("a:b c"), NPUQ_TEXT("line\nbreak\\x41"), NPUQ_TEXT(" edges "),
		NPUQ_TEXT("\\x41"), NPUQ_TEXT("nul\0\xff"),	   NPUQ_TEXT("\"\xc3\xa9\""),
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		intern(self->names, names[i]);
	EXPECT_HAS(dictionary_of(self->names), ":a:b c\n");
	EXPECT_HAS(dictionary_of(self->names), ":\\x20edges\\x20\n");
	ASSERT_EQ(0, load(dictionary_of(self->names), &self->loaded));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		EXPECT_EQ(i, intern(self->loaded, names[i])->index);
}

TEST_F(names, a_dictionarys_own_ids_are_trusted)
{
	ASSERT_EQ(0, load("\xef\xbb\xbf 6251491481764111570:Conv2D \r\n\r\n7 : a\\x41",
			  &self->loaded));
	EXPECT_STREQ("Conv2D", name_with(self->loaded, 6251491481764111570));
	EXPECT_STREQ("a\\x41", name_with(self->loaded, 7));
}

TEST_F(names, a_bad_line_is_named)
{
	const char *const lines[] = { "no colon", "x:name", "18446744073709551616:big",
				      "5:", "2:a" };

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		EXPECT_EQ(-EBADMSG, load(textf("1:a\n%s\n", lines[i]), &self->loaded));
		EXPECT_HAS(npuq_last_error(), "dictionary: line 2: ");
	}
}

TEST_HARNESS_MAIN
