# SPDX-License-Identifier: GPL-2.0-only OR MIT

$(O)/bin/npuq: private libs += $(shell $(PKG_CONFIG) --libs ncursesw)
