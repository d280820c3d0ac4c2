// From a line to a graph: the families, their inputs, and the device that is to compute them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>

#include "harness.h"

#define MOST_ATTEMPTS 240
#define ATTEMPTS_AT_A_SIZE 48
#define PRODUCTS_PER_ELEMENT 24

struct ggml_context *ctx;
Case current;
ggml_backend_dev_t device;

static struct { const char *ops; int share; bool of_gpus; Tensor (*build)(const char *); } families[256];
static int family_count;
static ggml_backend_buffer_type_t *packings;
static char buffer_names[512] = "usual";

void add_family(const char *ops, int share, bool of_gpus, Tensor (*build)(const char *op)) {
    families[family_count++] = (__typeof__(*families)) {ops, share, of_gpus, build};
}

void open_device(void) {
#ifdef HAS_ggml_backend_load_all_from_path
    Dl_info library;
    if (!ggml_backend_dev_count() && dladdr((void *) ggml_backend_dev_count, &library))
        ggml_backend_load_all_from_path(dirname(strdup(library.dli_fname)));
#endif
    const char *name = getenv("LLAMA_ASSAY_DEVICE");
    device = name ? ggml_backend_dev_by_name(name) : ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    // The CPU's helpers, such as BLAS, come after the GPUs.
    if (name && is(name, "any") && ggml_backend_dev_count()) device = ggml_backend_dev_get(0);
    if (name && device && (on_the_cpu() || ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL)) device = NULL;
    if (!device) fail(name ? "the build sees no such GPU" : "the build has no device", name ? name : "CPU");
    ggml_backend_buffer_type_t *(*extra)(ggml_backend_dev_t) =
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts");
    packings = extra ? extra(device) : NULL;
    for (int n = 0; packings && packings[n]; n++) sprintf(strchr(buffer_names, 0), " %.60s", ggml_backend_buft_name(packings[n]));
}

ggml_backend_t with_threads(ggml_backend_t backend) {
    if (!backend && !(backend = ggml_backend_dev_init(device, NULL))) fail("cannot start", ggml_backend_dev_name(device));
    void (*set_threads)(ggml_backend_t, int) = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_set_n_threads");
    if (set_threads) set_threads(backend, current.threads);
    return backend;
}

void compute_graph(ggml_backend_t backend, struct ggml_cgraph *graph) {
    enum ggml_status status = ggml_backend_graph_compute(backend, graph);
    if (status != GGML_STATUS_SUCCESS) fail("the graph was not computed", ggml_status_to_string(status));
}

void list_families(FILE *out) {
    fputs("\"families\":{", out);
    for (int n = 0, listed = 0; n < family_count; n++)
        if (!families[n].of_gpus || !on_the_cpu()) fprintf(out, "%s\"%s\":%d", listed++ ? "," : "", families[n].ops, families[n].share);
    fputs("}", out);
}

void costs(double products) { current.cost += products / PRODUCTS_PER_ELEMENT; }

Input *input_of(Tensor node) {
    for (int n = 0; n < current.input_count; n++)
        if (current.inputs[n].node == node) return &current.inputs[n];
    fail("this is no input", node->name);
}

// A GPU's back end takes a view that is out of alignment for few operations, and aborts for the others.
static size_t first_offset(size_t unit) {
    return on_the_cpu() || flag("misaligned", 8) ? unit : unit * ggml_backend_buft_get_alignment(ggml_backend_dev_buffer_type(device));
}

static Tensor laid_out(const char *layout, enum ggml_type type, const int64_t *ne) {
    if (is(layout, "plain")) return ggml_new_tensor(ctx, type, 4, ne);
    int64_t block = ggml_blck_size(type), counts[4] = {ne[0] / block, ne[1], ne[2], ne[3]};
    const int *order = is(layout, "permuted") ? (int[]) {0, 2, 1, 3} : is(layout, "shuffled") ? (int[]) {0, 2, 3, 1}
        : is(layout, "transposed") && block == 1 ? (int[]) {1, 0, 2, 3} : (int[]) {0, 1, 2, 3};
    const int *gaps = is(layout, "padded") ? (int[]) {3, 0, 0, 0} : is(layout, "spaced") ? (int[]) {0, 1, 2, 0} : (int[]) {0, 0, 0, 0};
    size_t nb[4], unit = ggml_type_size(type), stride = unit, start = is(layout, "offset") || is(layout, "padded") ? first_offset(unit) : 0, end = start + unit;
    for (int n = 0; n < 4; n++) {
        nb[order[n]] = stride, end += (counts[order[n]] - 1) * stride;
        stride *= counts[order[n]] + gaps[n];
    }
    Tensor view = ggml_view_4d(ctx, ggml_new_tensor_1d(ctx, type, end / unit * block), ne[0], ne[1], ne[2], ne[3], nb[1], nb[2], nb[3], start);
    view->nb[0] = nb[0];
    return view;
}

Tensor input(const char *name, const char *layouts, enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    const char *layout = word(name, layouts);
    Tensor node = ggml_set_name(laid_out(given("@plain") ? "plain" : layout, type, (int64_t[]) {ne0, ne1, ne2, ne3}), name);
    if (node->view_src) ggml_set_name(node->view_src, name);
    // Now, since a view between two nodes would keep them from being fused.
    ggml_build_forward_expand(current.graph, node);
    current.inputs[current.input_count++] = (Input) {
        .node = node, .fill = fill_pattern, .high = 1, .lossless_for = GGML_TYPE_F32,
        .pattern = word("values", "uniform uniform uniform uniform sparse outliers shifted positive negative constant halves wide rows rising"),
    };
    return node;
}

Tensor any_input(const char *name, const char *layouts, enum ggml_type type, int64_t widest) {
    int64_t width = blocks("width", ggml_blck_size(type), widest), rows = size("rows", 1, 600), planes = few("planes", 1, 9);
    return input(name, layouts, type, width, rows, planes, few("batches", 1, 4));
}

bool has_packed_weights(void) { return !is(lasting_word("buffer", buffer_names), "usual"); }

Tensor weights(const char *name, const char *layouts, enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    Tensor node = input(name, has_packed_weights() ? PLAIN : layouts, type, ne0, ne1, ne2, ne3);
    for (int n = 0; packings && packings[n] && !given("@plain") && !given("@unpacked"); n++)
        if (is(ggml_backend_buft_name(packings[n]), lasting_word("buffer", buffer_names))) current.packed = node, current.packed_in = packings[n];
    return node;
}

static bool is_supported(void) {
    for (int n = 0; n < current.input_count; n++)
        if (!current.inputs[n].bytes && !has_blocks(current.inputs[n].node->type)) return false;
    // As llama.cpp asks, when it chooses a buffer type.
    if (current.packed) current.packed->buffer = ggml_backend_buft_alloc_buffer(current.packed_in, 0);
    bool supported = true;
    set_strides_apart(true);
    for (int n = 0; n < ggml_graph_n_nodes(current.graph); n++)
        supported &= ggml_backend_dev_supports_op(device, ggml_graph_node(current.graph, n));
    set_strides_apart(false);
    if (current.packed) ggml_backend_buffer_free(current.packed->buffer), current.packed->buffer = NULL;
    return supported;
}

static bool serves(const char *ops, const char *op) {
    for (const char *at = ops; (at = strstr(at, op)); at++)
        if ((at == ops || at[-1] == ' ') && strcspn(at, " ") == strlen(op)) return true;
    return false;
}

bool build_case(const char *op) {
    static _Alignas(64) char memory[1 << 19];
    if (ctx) ggml_free(ctx);
    ctx = ggml_init((struct ggml_init_params) {sizeof memory, memory, true});
    current.graph = ggml_new_graph_custom(ctx, MOST_TENSORS, false);
    current.input_count = 0, current.packed = current.distant = NULL, current.cost = 0;
    Tensor last = NULL;
    if (given("graph")) {
        load_graph(given("graph"), given_number("at"));
    } else {
        for (int n = 0; n < family_count && *op; n++)
            if (serves(families[n].ops, op)) last = families[n].build(op);
        if (!last) return false;
        ggml_build_forward_expand(current.graph, last);
        for (Tensor each = ggml_get_first_tensor(ctx); each; each = ggml_get_next_tensor(ctx, each))
            current.cost += each->view_src ? 0 : ggml_nelements(each) / (ggml_is_quantized(each->type) ? 4.0 : 1);
    }
    current.threads = given("@plain") || !on_the_cpu() ? 1 : thread_count();
    return ggml_graph_n_nodes(current.graph) && is_supported();
}

// It gives up more and more of the line, until a case is within the effort. Most draws are tiny, so
// it first holds out for one that uses the effort.
bool draw_case(const char *op) {
    for (int attempt = 1; attempt <= MOST_ATTEMPTS; attempt++) {
        begin_attempt(attempt, given_number("@vary") + attempt * attempt / 400);
        int64_t least = attempt <= ATTEMPTS_AT_A_SIZE && !given("graph") ? given_number("@least") : 0;
        if (build_case(op) && least <= current.cost && current.cost <= given_number("@effort")) return true;
    }
    return false;
}
