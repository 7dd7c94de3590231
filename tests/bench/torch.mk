# SPDX-License-Identifier: GPL-2.0-only OR MIT

$(O)/bench/torch_bench: | python
