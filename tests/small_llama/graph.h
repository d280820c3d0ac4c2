#pragma once

#include "llama.h"

enum { WIDTH = 32, MOST_TOKENS = 512, NODES = 4 };

struct buffer {
    union {
        float values[WIDTH * MOST_TOKENS];
        int32_t tokens[MOST_TOKENS];
    };
};

struct ggml_cgraph {
    struct ggml_tensor *nodes[NODES];
};
