# SPDX-License-Identifier: GPL-2.0-only OR MIT

# Seeded tests run a quick slice, or in full when NPUQ_DEEP=1. Other makefiles add prerequisites.
.PHONY: check-deep
check-deep: export NPUQ_DEEP := 1
check-deep: check check-other-guests check-browser

# For a guest that is to run after the one in "check", and not beside it.
check_if_deep := $(if $(filter check-deep,$(MAKECMDGOALS)),check)
