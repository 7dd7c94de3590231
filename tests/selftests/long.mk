# SPDX-License-Identifier: GPL-2.0-only OR MIT

# Runs without a sanitizer, which would multiply the instructions and hide the memory in use.
NPUQ_SOAK_SECONDS ?= 3600
# Given on the command line, it would start the long soak in every other goal.
unexport NPUQ_SOAK_SECONDS

.PHONY: check-kills check-soak
check-kills: all $(O)/selftests/core/step_test $(O)/selftests/core/lease_step_test \
		$(O)/selftests/core/stress_test
	@export NPUQ_DEEP=1 NPUQ_TEST_SECONDS=7200; \
		$(call report,$(call run_build,kills,$(O),core/step core/lease_step core/stress))

check-soak: all $(O)/selftests/core/soak_test
	@export NPUQ_SOAK_SECONDS=$(NPUQ_SOAK_SECONDS) NPUQ_TEST_SECONDS=$$((2 * $(NPUQ_SOAK_SECONDS) + 300)); \
		$(call report,$(call run_build,soak,$(O),core/soak))

check-deep: check-kills check-soak
