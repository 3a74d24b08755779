# cmake -B build -DCMAKE_PREFIX_PATH=/opt/skiff && cmake --build build && build/hello

cmake_minimum_required(VERSION 3.13)
project(hello C)

find_package(ucx 1.15 REQUIRED)

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE ucx::ucp)
