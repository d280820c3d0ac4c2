# For builds that are never timed: CMAKE_CXX_FLAGS_RELEASE is -O0, which compiles much
# sooner, and this file, as CMAKE_PROJECT_ggml_INCLUDE, keeps the kernels optimized.
add_compile_options(-O2)
