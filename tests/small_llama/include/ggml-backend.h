/* As much of ggml's interface as the hook uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GGML_MAX_SRC 2
#define GGML_MAX_NAME 32

enum ggml_status { GGML_STATUS_SUCCESS };
enum ggml_type { GGML_TYPE_F32, GGML_TYPE_I32, GGML_TYPE_I64, GGML_TYPE_F16 };
enum ggml_op {
    GGML_OP_NONE, GGML_OP_GET_ROWS, GGML_OP_SCALE, GGML_OP_MUL_MAT, GGML_OP_MUL_MAT_ID,
    GGML_OP_FLASH_ATTN_EXT, GGML_OP_VIEW, GGML_OP_RESHAPE, GGML_OP_PERMUTE, GGML_OP_TRANSPOSE,
};

typedef struct buffer *ggml_backend_buffer_t;
typedef struct scheduler *ggml_backend_sched_t;
typedef struct backend *ggml_backend_t;
struct ggml_cgraph;

/* It has no pointer to its data, so the hook has to ask the back end, as it must for a GPU. */
struct ggml_tensor {
    enum ggml_type type;
    enum ggml_op op;
    int64_t ne[4];
    size_t nb[4];
    int32_t op_params[2];
    struct ggml_tensor *src[GGML_MAX_SRC];
    ggml_backend_buffer_t buffer;
    char name[GGML_MAX_NAME];
};

typedef void (*ggml_to_float_t)(const void *, float *, int64_t);
struct ggml_type_traits {
    ggml_to_float_t to_float;
};
typedef bool (*ggml_backend_sched_eval_callback)(struct ggml_tensor *, bool, void *);

const struct ggml_type_traits *ggml_get_type_traits(enum ggml_type);
const char *ggml_type_name(enum ggml_type), *ggml_op_desc(const struct ggml_tensor *);
size_t ggml_type_size(enum ggml_type), ggml_row_size(enum ggml_type, int64_t);
size_t ggml_nbytes(const struct ggml_tensor *);
int64_t ggml_nelements(const struct ggml_tensor *), ggml_nrows(const struct ggml_tensor *);
bool ggml_is_empty(const struct ggml_tensor *), ggml_backend_buffer_is_host(ggml_backend_buffer_t);
int ggml_graph_n_nodes(struct ggml_cgraph *);
struct ggml_tensor *ggml_graph_node(struct ggml_cgraph *, int), **ggml_graph_nodes(struct ggml_cgraph *);
void ggml_backend_tensor_get(const struct ggml_tensor *, void *, size_t, size_t);
void ggml_backend_tensor_set(struct ggml_tensor *, const void *, size_t, size_t);
void ggml_backend_sched_set_eval_callback(ggml_backend_sched_t, ggml_backend_sched_eval_callback, void *);
enum ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t, struct ggml_cgraph *);
ggml_backend_t ggml_backend_sched_get_tensor_backend(ggml_backend_sched_t, struct ggml_tensor *);
