// A graph as export.c writes it and stored.c reads it: a count, and then each tensor after its sources,
// followed by the bytes of its values. Operations and types go by name, since their numbers change.
#pragma once

#include "ggml.h"

typedef struct {
    char op[32], type[16];
    int64_t ne[4];
    uint64_t nb[4], view_offset, byte_count;
    int32_t parameters[16], sources[10], viewed, is_output;
} StoredTensor;
