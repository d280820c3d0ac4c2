// A table of several GiB, in which an offset of 32 bits overflows, for the cost of a small one.
// While the graph is computed, its slices lie far apart in memory that is otherwise never touched.
#include <sys/mman.h>

#include "harness.h"

#define MOST_SPAN ((size_t) 6 << 30)
// Where an offset that has become negative points.
#define BEFORE ((size_t) 2 << 30)

static char *mapped, *compact;

Tensor maybe_distant(Tensor node, int dimension) {
    bool is_possible = !node->view_src && node != current.packed && on_the_cpu();
    if (is_possible && flag("distant", 20) && !given("@plain")) current.distant = node, current.distant_dimension = dimension;
    return node;
}

static size_t slice_bytes(void) { return ggml_row_size(current.distant->type, current.distant->ne[0]) * (current.distant_dimension > 1 ? current.distant->ne[1] : 1); }
static size_t slice_count(void) { return ggml_row_size(current.distant->type, ggml_nelements(current.distant)) / slice_bytes(); }

// No model has rows beyond 16 MiB or experts beyond 128 MiB, so a kernel need not cope with longer steps.
static size_t far_step(void) {
    size_t most = (size_t) 1 << (current.distant_dimension > 1 ? 27 : 24), step = MOST_SPAN / slice_count(), unit = 64 * ggml_type_size(current.distant->type);
    return (step < most ? step : most) / unit * unit;
}

// An operation that writes into the table has a view of all of it as its result.
static void lay_out(char *data, size_t step) {
    for (Tensor each = ggml_get_first_tensor(ctx); each; each = ggml_get_next_tensor(ctx, each)) {
        if (each != current.distant && each->view_src != current.distant) continue;
        each->data = data;
        for (int n = current.distant_dimension; n < 4; n++) each->nb[n] = n == current.distant_dimension ? step : each->nb[n - 1] * each->ne[n - 1];
    }
}

void set_strides_apart(bool apart) {
    if (current.distant) lay_out(current.distant->data, apart ? far_step() : slice_bytes());
}

// Under a limit on address space, the table stays where it is.
void move_apart(void) {
    mapped = current.distant ? mmap(NULL, BEFORE + MOST_SPAN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0) : MAP_FAILED;
    if (mapped == MAP_FAILED) return;
#ifdef MADV_NOHUGEPAGE
    madvise(mapped, BEFORE + MOST_SPAN, MADV_NOHUGEPAGE);
#endif
    compact = current.distant->data;
    for (size_t n = 0; n < slice_count(); n++) memcpy(mapped + BEFORE + n * far_step(), compact + n * slice_bytes(), slice_bytes());
    lay_out(mapped + BEFORE, far_step());
}

void move_back(void) {
    if (mapped == MAP_FAILED) return;
    for (size_t n = 0; n < slice_count(); n++) memcpy(compact + n * slice_bytes(), mapped + BEFORE + n * far_step(), slice_bytes());
    lay_out(compact, slice_bytes());
    munmap(mapped, BEFORE + MOST_SPAN);
}
