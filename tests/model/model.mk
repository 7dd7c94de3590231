# SPDX-License-Identifier: GPL-2.0-only OR MIT

run_model = $(call run_script,spin,tests/model/run)

.PHONY: check-model
check-model:
	@$(call report,$(run_model))
