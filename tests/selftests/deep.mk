# SPDX-License-Identifier: GPL-2.0-only OR MIT

# Seeded tests run a quick slice, or in full when NPUQ_DEEP=1. Other makefiles add prerequisites.
.PHONY: check-deep
check-deep: export NPUQ_DEEP := 1
check-deep: check
