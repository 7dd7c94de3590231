/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_H
#define NPUQ_H

#include <npuq/base.h>
#include <npuq/compare.h>
#include <npuq/dump.h>
#include <npuq/dump_config.h>
#include <npuq/dump_tree.h>
#include <npuq/file.h>
#include <npuq/graph.h>
#include <npuq/model.h>
#include <npuq/tensor.h>
#include <npuq/values.h>

#endif
