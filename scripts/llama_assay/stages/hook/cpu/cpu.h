/* The layer on the CPU's private functions. nodes.c stands between two nodes, and laps.c times them. */
#pragma once

#include "../graphs/graphs.h"
#include "ggml-cpu.h"

#pragma GCC visibility push(hidden)

/* The first two fields of ggml's own struct, whose header takes longer to compile than we do. */
struct thread {
    int number, count;
};

typedef enum ggml_status (*compute_t)(struct ggml_cgraph *, struct ggml_cplan *);
void start_node(const struct thread *thread, const struct ggml_tensor *node);
enum ggml_status compute_in_steps(compute_t real, struct ggml_cgraph *graph, struct ggml_cplan *plan);

#pragma GCC visibility pop
