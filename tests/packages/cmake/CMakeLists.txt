# SPDX-License-Identifier: GPL-2.0-only OR MIT
# A C++ user's project. PROGRAM is its source, and WANTED the version that it asks for.
cmake_minimum_required(VERSION 3.13)
project(hello CXX)

find_package(npuq ${WANTED} REQUIRED)
# As another part of a large project would.
find_package(npuq REQUIRED)

set_source_files_properties(${PROGRAM} PROPERTIES LANGUAGE CXX)
add_executable(hello ${PROGRAM})
target_link_libraries(hello PRIVATE npuq::npuq)
