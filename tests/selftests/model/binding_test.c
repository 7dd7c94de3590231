// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Binding a runtime's ids to operators. */
#include <pthread.h>
#include <stdatomic.h>

#include <kselftest_harness.h>

#include "model/dbg_helpers.h"

#define OPS 100
#define MANY_IDS 200000

FIXTURE(model)
{
	struct npuq_dbg *dbg;
	struct npuq_binding *binding;
	_Atomic uint32_t bound;
	uint32_t wrong;
};

FIXTURE_SETUP(model)
{
	struct npuq_dbg_builder *builder;

	ASSERT_EQ(0, npuq_dbg_builder_create("m", &builder));
	for (int i = 0; i < OPS; i++)
		npuq_dbg_builder_add_kernel(builder, "op", "MemSet", NULL, 0, NULL, 0);
	ASSERT_EQ(0, npuq_dbg_builder_finish(builder, &self->dbg));
	ASSERT_EQ(0, npuq_binding_create(self->dbg, &self->binding));
}

FIXTURE_TEARDOWN(model)
{
	npuq_binding_destroy(self->binding);
	npuq_dbg_close(self->dbg);
}

TEST_F(model, an_unbound_id_is_unknown_though_the_file_has_it)
{
	ASSERT_EQ(0, npuq_binding_bind(self->binding, 61, 5, 3));
	EXPECT_EQ(3, npuq_binding_lookup(self->binding, 61, 5));
	EXPECT_EQ(5, npuq_dbg_find_task(self->dbg, 0, 5));
	EXPECT_EQ(NPUQ_NO_OP, npuq_binding_lookup(self->binding, 0, 5));
	EXPECT_EQ(NPUQ_NO_OP, npuq_binding_lookup(self->binding, 0, 0));
	EXPECT_EQ(NPUQ_NO_OP, npuq_binding_lookup(self->binding, 5, 61));
}

TEST_F(model, ids_can_be_bound_again_and_forgotten)
{
	ASSERT_EQ(0, npuq_binding_bind(self->binding, UINT32_MAX, UINT32_MAX, 3));
	ASSERT_EQ(0, npuq_binding_bind(self->binding, UINT32_MAX, UINT32_MAX, 0));
	EXPECT_EQ(0, npuq_binding_lookup(self->binding, UINT32_MAX, UINT32_MAX));
	ASSERT_EQ(0, npuq_binding_bind(self->binding, UINT32_MAX, UINT32_MAX, NPUQ_NO_OP));
	EXPECT_EQ(NPUQ_NO_OP, npuq_binding_lookup(self->binding, UINT32_MAX, UINT32_MAX));
}

TEST_F(model, refuses_an_operator_that_the_model_lacks)
{
	EXPECT_EQ(-ENOENT, npuq_binding_bind(self->binding, 1, 1, OPS));
	EXPECT_EQ(NPUQ_NO_OP, npuq_binding_lookup(self->binding, 1, 1));
}

TEST_F(model, binds_the_ids_in_the_file_when_asked)
{
	ASSERT_EQ(0, npuq_binding_bind_file_ids(self->binding));
	for (uint32_t task = 0; task < OPS; task++)
		EXPECT_EQ(task, npuq_binding_lookup(self->binding, 0, task));
	EXPECT_EQ(NPUQ_NO_OP, npuq_binding_lookup(self->binding, 0, OPS));
}

TEST(refuses_file_ids_that_two_operators_share)
{
	const struct npuq_dbg_op op = { NPUQ_TEXT("twin") };
	struct npuq_dbg_builder *builder;
	struct npuq_binding *binding;
	struct npuq_dbg *dbg;

	ASSERT_EQ(0, npuq_dbg_builder_create("m", &builder));
	npuq_dbg_builder_add(builder, &op);
	npuq_dbg_builder_add(builder, &op);
	ASSERT_EQ(0, npuq_dbg_builder_finish(builder, &dbg));
	ASSERT_EQ(0, npuq_binding_create(dbg, &binding));
	EXPECT_EQ(-ENOTUNIQ, npuq_binding_bind_file_ids(binding));
	EXPECT_EQ(NPUQ_NO_OP, npuq_binding_lookup(binding, 0, 0));
	npuq_binding_destroy(binding);
	npuq_dbg_close(dbg);
}

static void *look_up_while_binding(void *argument)
{
	FIXTURE_DATA(model) *self = argument;
	uint64_t seed = 1;
	uint32_t bound;

	do {
		uint32_t task, op;

		bound = self->bound;
		task = next_random(&seed) % (bound + 2);
		op = npuq_binding_lookup(self->binding, task % 7, task);
		self->wrong += op != task % OPS && (task < bound || op != NPUQ_NO_OP);
	} while (bound < MANY_IDS);
	return NULL;
}

TEST_F(model, lookups_stay_right_while_the_table_grows)
{
	pthread_t reader;

	ASSERT_EQ(0, pthread_create(&reader, NULL, look_up_while_binding, self));
	for (uint32_t task = 0; task < MANY_IDS; task++) {
		EXPECT_EQ(0, npuq_binding_bind(self->binding, task % 7, task, task % OPS));
		self->bound++;
	}
	pthread_join(reader, NULL);
	EXPECT_EQ(0, self->wrong);
}

TEST_HARNESS_MAIN
