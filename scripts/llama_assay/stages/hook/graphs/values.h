#pragma once

#include "graphs.h"

#pragma GCC visibility push(hidden)

enum direction { OUT_OF_NODE, INTO_NODE };

/* A row's error is its squared difference over its squared size. */
struct difference {
    double error; /* Of the worst row; 0 only for equal bits. */
    double typical; /* Of the median row. */
    long long column, row;
    float found, expected;
};

/* Of some tokens' logits against the baseline's. */
struct score {
    int scored, unlike, agreeing;
    double divergence; /* Their sum. */
};

void add_score(struct score *score, const float *ours, const float *theirs, int count);
void report_score(struct score score);

size_t value_bytes(const struct ggml_tensor *node);
void copy_values(struct ggml_tensor *node, char *packed, enum direction direction);
struct difference compare_values(const struct ggml_tensor *node, const char *ours,
                                 const char *theirs);
void clear_unwritten(struct ggml_tensor *node);
bool differs_only_in_ties(const struct ggml_tensor *node, const char *ours, const char *theirs);

#pragma GCC visibility pop
