// A case that is a stored graph, such as one of test-backend-ops.
#include "stored.h"

#include "harness.h"

static bool take_names(Tensor tensor, const StoredTensor *stored) {
    int op = 0, type = 0;
    while (op < GGML_OP_COUNT && !is(ggml_op_name(op), stored->op)) op++;
    while (type < GGML_TYPE_COUNT && !(ggml_type_name(type) && is(ggml_type_name(type), stored->type))) type++;
    tensor->op = op, tensor->type = type;
    return op < GGML_OP_COUNT && type < GGML_TYPE_COUNT;
}

void load_graph(const char *name, size_t offset) {
    static char *values[MOST_TENSORS];
    Tensor tensors[MOST_TENSORS];
    FILE *file = fopen(name, "rb");
    uint64_t count;
    if (!file || fseek(file, offset, SEEK_SET) || !fread(&count, sizeof count, 1, file) || count > MOST_TENSORS / 2) fail("cannot read", name);
    bool is_known = true;
    for (uint64_t n = 0; n < count; n++) {
        StoredTensor stored;
        if (!fread(&stored, sizeof stored, 1, file)) fail("cannot read", name);
        values[n] = realloc(values[n], stored.byte_count + 1);
        if (fread(values[n], 1, stored.byte_count, file) != stored.byte_count) fail("cannot read", name);
        Tensor tensor = tensors[n] = ggml_format_name(ggml_new_tensor(ctx, GGML_TYPE_F32, 4, stored.ne), "tensor %d", (int) n);
        is_known &= take_names(tensor, &stored);
        for (int k = 0; k < 4; k++) tensor->nb[k] = stored.nb[k];
        for (int k = 0; k < 10 && k < GGML_MAX_SRC; k++) tensor->src[k] = stored.sources[k] < 0 ? NULL : tensors[stored.sources[k]];
        tensor->view_src = stored.viewed < 0 ? NULL : tensors[stored.viewed], tensor->view_offs = stored.view_offset;
        memcpy(tensor->op_params, stored.parameters, sizeof stored.parameters);
        if (stored.is_output) ggml_set_output(tensor);
        if (stored.byte_count) current.inputs[current.input_count++] = (Input) {.node = tensor, .bytes = values[n], .byte_count = stored.byte_count};
    }
    fclose(file);
    for (uint64_t n = 0; n < count && is_known; n++) ggml_build_forward_expand(current.graph, tensors[n]);
}
