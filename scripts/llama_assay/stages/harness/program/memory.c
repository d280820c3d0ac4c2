// Each tensor has a buffer of its own, in which all but its inputs is poison. On a CPU it ends at a page
// that cannot be touched, as nearly as its alignment allows, and so does the work buffer.
#include <sys/mman.h>
#include <unistd.h>

#include "ggml-alloc.h"
#include "harness.h"

#define MARGIN 256
#define WORK_BYTES ((size_t) 1 << 29)
#define POISONED_WORK_BYTES ((size_t) 1 << 21)

typedef struct {
    Tensor tensor, whole;
    ggml_backend_buffer_t buffer;
    // Copies of `whole`, which is the tensor with its margins.
    char *before, *after, *guard;
} Home;

static Home homes[MOST_TENSORS];
static int home_count;

static Tensor root_of(Tensor tensor) { return tensor->view_src ? tensor->view_src : tensor; }
static size_t round_up(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }
static size_t place_in(const Home *home, Tensor tensor) { return (char *) tensor->data - (char *) home->whole->data; }

static Home *home_of(Tensor tensor) {
    for (int n = 0; n < home_count; n++)
        if (homes[n].tensor == root_of(tensor)) return &homes[n];
    fail("this has no memory", tensor->name);
}

static void give_home(Tensor tensor) {
    bool packed = tensor == current.packed;
    ggml_backend_buffer_type_t kind = packed ? current.packed_in : ggml_backend_dev_buffer_type(device);
    size_t page = sysconf(_SC_PAGESIZE), alignment = ggml_backend_buft_get_alignment(kind), margin = round_up(MARGIN, alignment);
    size_t bytes = round_up(ggml_backend_buft_get_alloc_size(kind, tensor), alignment);
    Home *home = &homes[home_count++];
    *home = (Home) {.tensor = tensor, .buffer = ggml_backend_buft_alloc_buffer(kind, margin + bytes + 2 * page)};
    if (!home->buffer) fail("out of memory for", tensor->name);
    char *base = ggml_backend_buffer_get_base(home->buffer), *start = base + margin;
    if (on_the_cpu()) {
        home->guard = (char *) round_up((uintptr_t) start + bytes, page), start = home->guard - bytes;
        if (packed) ggml_backend_buffer_clear(home->buffer, POISON);
        if (mprotect(home->guard, page, PROT_NONE)) fail("cannot guard", tensor->name);
    }
    if (packed) ggml_backend_buffer_set_usage(home->buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_tensor_alloc(home->buffer, tensor, start);
    // Packed weights can only be set as a whole, and cannot be read.
    home->whole = packed ? tensor : ggml_new_tensor_1d(ctx, GGML_TYPE_I8, margin + bytes + (home->guard ? 0 : margin));
    if (!packed) ggml_backend_tensor_alloc(home->buffer, home->whole, start - margin);
    home->before = memset(malloc(ggml_nbytes(home->whole)), POISON, ggml_nbytes(home->whole));
    home->after = malloc(ggml_nbytes(home->whole));
}

uint64_t hashed(uint64_t hash, const char *bytes, size_t count) {
    for (uint64_t word = 0, done = 0; done + 8 <= count; done += 8) memcpy(&word, bytes + done, 8), hash = (hash ^ word ^ hash >> 32) * 0x9e3779b97f4a7c15u;
    return hash;
}

uint64_t allocate(void) {
    Tensor tensors[MOST_TENSORS];
    int count = 0;
    for (Tensor each = ggml_get_first_tensor(ctx); each; each = ggml_get_next_tensor(ctx, each)) tensors[count++] = each;
    for (int n = 0; n < count; n++)
        if (!tensors[n]->view_src) give_home(tensors[n]);
    for (int n = 0; n < count; n++)
        if (tensors[n]->view_src) ggml_backend_view_init(tensors[n]);
    uint64_t hash = 0;
    for (int n = 0; n < current.input_count; n++) {
        Tensor node = current.inputs[n].node;
        char *first = home_of(node)->before + place_in(home_of(node), node);
        write_input(&current.inputs[n], first);
        hash += hashed(1, first, ggml_nbytes(node));
    }
    for (Home *home = homes; home < homes + home_count; home++) memcpy(home->after, home->before, ggml_nbytes(home->whole));
    return hash;
}

void restore(void) {
    for (Home *home = homes; home < homes + home_count; home++) ggml_backend_tensor_set(home->whole, home->before, 0, ggml_nbytes(home->whole));
}

void fetch(void) {
    for (Home *home = homes; home < homes + home_count; home++)
        if (home->tensor != current.packed) ggml_backend_tensor_get(home->whole, home->after, 0, ggml_nbytes(home->whole));
}

const char *first_element(Tensor tensor) { return home_of(tensor)->after + place_in(home_of(tensor), tensor); }

// It takes the results out of the copy, so that what is left has to be as it was.
Tensor overwritten(void) {
    for (int n = 0; n < ggml_graph_n_nodes(current.graph); n++) {
        Tensor node = ggml_graph_node(current.graph, n);
        // An optimizer's step also writes into its other sources.
        if (!strncmp(ggml_op_name(node->op), "OPT_STEP", 8)) return NULL;
        if (!computes(node)) continue;
        Home *home = home_of(node);
        size_t unit = ggml_type_size(node->type), count = node->ne[0] / ggml_blck_size(node->type);
        if (node->nb[0] == unit) unit *= count, count = 1;
        for (int64_t row = 0; row < ggml_nrows(node); row++)
            for (size_t k = 0, at = place_in(home, node) + row_offset(node, row); k < count; k++, at += node->nb[0]) memcpy(home->after + at, home->before + at, unit);
    }
    for (Home *home = homes; home < homes + home_count; home++)
        if (memcmp(home->before, home->after, ggml_nbytes(home->whole))) return home->tensor;
    return NULL;
}

void release(void) {
    for (Home *home = homes; home < homes + home_count; home++) {
        if (home->guard) mprotect(home->guard, sysconf(_SC_PAGESIZE), PROT_READ | PROT_WRITE);
        ggml_backend_buffer_free(home->buffer), free(home->before), free(home->after);
    }
    home_count = 0;
}

// The CPU's back end gets its work buffer from C++'s new[], which a program may replace. These are
// that operator and its delete[], by their names for the linker.

bool guards_work_buffer;
static char *work_end;

void *_Znam(size_t bytes) {
    if (!guards_work_buffer || bytes > WORK_BYTES) return malloc(bytes ? bytes : 1);
    guards_work_buffer = false;
    if (!work_end) {
        size_t page = sysconf(_SC_PAGESIZE);
        char *start = mmap(NULL, WORK_BYTES + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
        if (start == MAP_FAILED || mprotect(work_end = start + WORK_BYTES, page, PROT_NONE)) fail("out of memory for", "the work buffer");
    }
    return memset(work_end - round_up(bytes, 16), POISON, bytes < POISONED_WORK_BYTES ? bytes : POISONED_WORK_BYTES);
}

void _ZdaPv(void *memory) {
    if (!work_end || (char *) memory > work_end || (char *) memory < work_end - WORK_BYTES) free(memory);
}

void _ZdaPvm(void *memory, size_t bytes) { _ZdaPv(memory); }
