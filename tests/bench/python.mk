# SPDX-License-Identifier: GPL-2.0-only OR MIT

$(O)/bench/python_bench $(O)/bench/serve_bench: | python
