/* The GPU counter: a library that is preloaded into an unmodified build, and counts each kernel's
 * dispatches. vulkan.c and cuda.c see them, and table.c keeps them.
 */
#pragma once

#include <stdint.h>

/* That of the kernel with this key. It never moves. The harness of the cases calls this too. */
uint64_t *llama_assay_counter(const char *key);

static inline void count_one(uint64_t *counter) { __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }
