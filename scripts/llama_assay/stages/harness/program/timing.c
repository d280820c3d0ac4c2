// A case as a model would run it: many times in one graph, and with weights that no cache holds.
//
// `@timed` prepares the case. `@cold=w` names the inputs that get copies, of `@cold_bytes` in all, which
// are used in rotation. `@copy` fills those. Each `@turn` then computes graphs for that many microseconds.
#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "ggml-alloc.h"
#include "harness.h"

#define MOST_COPIES 1024
#define MOST_ON_A_GPU 1024
#define SECONDS_TO_WARM_UP 0.3
#define MOST_IN_A_GRAPH 256
// In the units of a case's cost. It makes a graph long beside the start of its threads.
#define COST_OF_A_GRAPH (1 << 22)
// So many sets of indices reach all experts, or all parts of a table.
#define SETS_OF_INDICES 64
#define ELEMENTS_DRAWN (1 << 15)

// A tensor that is no view, with its copies. They lie in one buffer.
typedef struct {
    struct ggml_tensor *copies;
    int count;
    ggml_backend_buffer_t buffer;
    ggml_backend_buffer_type_t kind;
    // The whole pages that hold the copies, and the bytes from one to the next.
    char *pages;
    size_t span, step;
    bool is_cold, lacks_copies, is_shared;
} Stock;

static Stock stocks[MOST_TENSORS];
static Tensor tensors[MOST_TENSORS];
static int tensor_count, graph_count, in_a_graph, next_graph;
static struct ggml_tensor *clones;
static struct ggml_cgraph **graphs;
static struct ggml_context *of_graphs;
static ggml_backend_t backend;
static bool has_cold_inputs;

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

// For which our threads have waited for a CPU. Only Linux tells.
static double seconds_lost(void) {
    DIR *threads = opendir("/proc/self/task");
    double lost = 0, waited;
    for (struct dirent *each; threads && (each = readdir(threads));) {
        char name[300];
        sprintf(name, "/proc/self/task/%s/schedstat", each->d_name);
        FILE *file = *each->d_name == '.' ? NULL : fopen(name, "r");
        if (file && fscanf(file, "%*f %lf", &waited) == 1) lost += 1e-9 * waited;
        if (file) fclose(file);
    }
    if (threads) closedir(threads);
    return lost;
}

static int number_of(Tensor tensor) {
    int n = 0;
    while (tensors[n] != tensor) n++;
    return n;
}

static Input *input_in(Tensor root) {
    for (Input *each = current.inputs; each < current.inputs + current.input_count; each++)
        if (each->node == root || each->node->view_src == root) return each;
    return NULL;
}

static bool is_cold(Tensor root) {
    char listed[256], name[GGML_MAX_NAME + 2];
    snprintf(listed, sizeof listed, ",%s,", given("@cold") ? given("@cold") : ""), sprintf(name, ",%s,", root->name);
    return input_in(root) && strstr(listed, name);
}

static bool has_indices(Tensor root) { return input_in(root) && (root->type == GGML_TYPE_I32 || root->type == GGML_TYPE_I64); }

// Drawing millions of values would take longer than timing them, so a few are repeated.
static void write_values(Tensor root, int copy, char *bytes) {
    Input *own = input_in(root);
    size_t all = ggml_nbytes(root);
    if (!own || own->fill != fill_pattern) {
        memset(bytes, own ? 0 : POISON, all);
        if (own) own->variant = copy, write_input(own, bytes + own->node->view_offs);
        return;
    }
    struct ggml_tensor whole = *own->node, *part = own->node;
    // An odd number of blocks, so that rows differ.
    int64_t count = ELEMENTS_DRAWN + ggml_blck_size(root->type);
    part->ne[0] = count < ggml_nelements(root) ? count : ggml_nelements(root), part->ne[1] = part->ne[2] = part->ne[3] = 1;
    part->nb[0] = ggml_type_size(root->type);
    write_input(own, bytes);
    for (size_t done = ggml_row_size(root->type, part->ne[0]), some = done; done < all; done += some) memcpy(bytes + done, bytes, some < all - done ? some : all - done);
    *part = whole;
}

static Stock stock_of(Tensor root, int count) {
    ggml_backend_buffer_type_t kind = root == current.packed ? current.packed_in : ggml_backend_dev_buffer_type(device);
    size_t bytes = GGML_PAD(ggml_backend_buft_get_alloc_size(kind, root), ggml_backend_buft_get_alignment(kind));
    size_t page = sysconf(_SC_PAGESIZE), start = ggml_backend_buft_get_alignment(kind);
    Stock made = {malloc(count * sizeof *root), count, NULL, kind, NULL, GGML_PAD(start + count * bytes, page), bytes, is_cold(root)};
    // That saves packing them again.
    made.lacks_copies = made.is_cold && on_the_cpu();
    char *values = malloc(ggml_nbytes(root));
    if (!(made.buffer = ggml_backend_buft_alloc_buffer(kind, made.span + page)) || !values) fail("out of memory for", root->name);
    if (made.is_cold) ggml_backend_buffer_set_usage(made.buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    made.pages = ggml_backend_buffer_get_base(made.buffer);
    if (made.lacks_copies) made.pages = memset((char *) GGML_PAD((uintptr_t) made.pages, page), 0, start + bytes);
    for (int n = 0; n < count; n++) {
        made.copies[n] = *root;
        ggml_backend_tensor_alloc(made.buffer, &made.copies[n], made.pages + start + n * bytes);
        if (!n || has_indices(root)) write_values(root, n, values);
        if (!n || !made.lacks_copies) ggml_backend_tensor_set(&made.copies[n], values, 0, ggml_nbytes(root));
    }
    free(values);
    return made;
}

static void map_over(const Stock *stock, int kind, int file, size_t offset) {
    if (mmap(stock->pages, stock->span, PROT_READ | PROT_WRITE, MAP_FIXED | kind, file, offset) == MAP_FAILED) fail("out of memory for", stock->copies->name);
}

static void give_up(Stock *stock) {
    if (stock->is_shared) map_over(stock, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (stock->buffer) ggml_backend_buffer_free(stock->buffer), free(stock->copies);
}

// Which pages a process gets changes its speed by several percent. With `@file`, both sides read the
// very same ones, and the side that gets `@write` fills them.
void make_copies(void) {
    int file = given("@file") ? open(given("@file"), O_RDWR) : -1;
    size_t offset = 0;
    for (Stock *stock = stocks; stock < stocks + tensor_count; stock++) {
        if (!stock->lacks_copies) continue;
        char *first = stock->copies->data;
        for (int n = 0; n < stock->count && given("@write"); n++)
            if (pwrite(file, first, stock->step, offset + (first - stock->pages) + n * stock->step) != (ssize_t) stock->step) fail("out of memory for", stock->copies->name);
        if (given("@file")) map_over(stock, MAP_SHARED, file, offset), offset += stock->span;
        for (int n = 1; n < stock->count && !given("@file"); n++) memcpy(stock->copies[n].data, first, stock->step);
        for (size_t at = 0; at < stock->count * stock->step; at += 4096) (void) ((volatile char *) first)[at];
        stock->lacks_copies = false, stock->is_shared = given("@file");
    }
    if (file >= 0) close(file);
}

// The next case often has the same weights, for another number of tokens.
static bool serves(const Stock *stock, Tensor root, int count) {
    ggml_backend_buffer_type_t kind = root == current.packed ? current.packed_in : ggml_backend_dev_buffer_type(device);
    return stock->is_cold && is_cold(root) && stock->count == count && stock->kind == kind && stock->copies->type == root->type && ggml_are_same_shape(stock->copies, root);
}

static int clamped(double value, int most) { return value < 1 ? 1 : value > most ? most : ceil(value); }

// It returns how many repeats use all the copies.
static int take_stock(FILE *out) {
    size_t cold = 0, warm = 0;
    for (int n = 0; n < tensor_count; n++)
        if (!tensors[n]->view_src) *(is_cold(tensors[n]) ? &cold : &warm) += ggml_nbytes(tensors[n]);
    int copies = cold ? clamped((double) given_number("@cold_bytes") / cold, MOST_COPIES) : 1, most = copies;
    for (int n = 0; n < MOST_TENSORS; n++) {
        Tensor root = n < tensor_count && !tensors[n]->view_src ? tensors[n] : NULL;
        int count = !root ? 0 : is_cold(root) ? copies : has_indices(root) ? SETS_OF_INDICES : 1;
        most = count > most ? count : most;
        if (root && serves(&stocks[n], root, count)) continue;
        give_up(&stocks[n]);
        stocks[n] = root ? stock_of(root, count) : (Stock) {0};
    }
    uint64_t hash = 0;
    for (Stock *stock = stocks; stock < stocks + tensor_count; stock++)
        if (stock->lacks_copies) hash = hashed(hash + stock->span + ((char *) stock->copies->data - stock->pages), stock->copies->data, stock->step);
    fprintf(out, "\"to_copy\":%llu,", (unsigned long long) hash);
    has_cold_inputs = cold;
    fprintf(out, "\"cold_bytes\":%zu,\"warm_bytes\":%zu,", cold, warm);
    return most;
}

// All repeats write to the same places, as a model's layers do.
static void add_repeat(struct ggml_cgraph *graph, int repeat) {
    struct ggml_tensor *own = clones + (size_t) repeat * tensor_count;
    for (int n = 0; n < tensor_count; n++) {
        own[n] = tensors[n]->view_src ? *tensors[n] : stocks[n].copies[repeat % stocks[n].count];
        for (int k = 0; k < GGML_MAX_SRC; k++) own[n].src[k] = tensors[n]->src[k] ? own + number_of(tensors[n]->src[k]) : NULL;
        if (tensors[n]->view_src) own[n].view_src = own + number_of(tensors[n]->view_src), ggml_backend_view_init(own + n);
    }
    for (int n = 0; n < ggml_graph_n_nodes(current.graph); n++) ggml_build_forward_expand(graph, own + number_of(ggml_graph_node(current.graph, n)));
}

void prepare_timing(FILE *out) {
    tensor_count = next_graph = 0;
    for (Tensor each = ggml_get_first_tensor(ctx); each; each = ggml_get_next_tensor(ctx, each)) tensors[tensor_count++] = each;
    in_a_graph = given("@in_a_graph") ? clamped(given_number("@in_a_graph"), MOST_ON_A_GPU) : clamped(COST_OF_A_GRAPH / current.cost, MOST_IN_A_GRAPH);
    graph_count = (take_stock(out) + in_a_graph - 1) / in_a_graph;
    size_t nodes = (size_t) in_a_graph * tensor_count;
    if (of_graphs) ggml_free(of_graphs);
    of_graphs = ggml_init((struct ggml_init_params) {graph_count * ggml_graph_overhead_custom(nodes, false), NULL, true});
    graphs = realloc(graphs, graph_count * sizeof *graphs), clones = realloc(clones, graph_count * nodes * sizeof *clones);
    for (int n = 0; n < graph_count; n++) {
        graphs[n] = ggml_new_graph_custom(of_graphs, nodes, false);
        for (int k = 0; k < in_a_graph; k++) add_repeat(graphs[n], n * in_a_graph + k);
    }
    backend = with_threads(backend);
    fprintf(out, "\"packed\":%s", current.packed ? "true" : "false");
}

static void compute_next(void) { compute_graph(backend, graphs[next_graph++ % graph_count]); }

// The first call of a case also makes its work buffer. A GPU compiles its shaders then, and captures a
// graph when that comes again.
void first_call(Floats *floats) {
    if (!on_the_cpu()) {
        compute_next();
        for (double end = now() + SECONDS_TO_WARM_UP; next_graph < 3 * graph_count && now() < end;) compute_next();
        next_graph = 0;
    }
    compute_next();
    if (!given("@result")) return;
    Tensor last = clones + number_of(ggml_graph_node(current.graph, -1)), root = last->view_src ? last->view_src : last;
    char *bytes = malloc(ggml_nbytes(root));
    ggml_backend_tensor_get(root, bytes, 0, ggml_nbytes(root));
    floats->values = malloc(ggml_nelements(last) * sizeof(float));
    for (int64_t row = 0; row < ggml_nrows(last); row++, floats->count += last->ne[0])
        row_to_floats(last, bytes + last->view_offs + row_offset(last, row), floats->values + floats->count);
    free(bytes);
}

static void wake_threads(void) {
    static struct ggml_cgraph *graph;
    if (!graph) {
        struct ggml_context *own = ggml_init((struct ggml_init_params) {1 << 16, NULL, true});
        Tensor x = ggml_new_tensor_2d(own, GGML_TYPE_F32, 1, 512);
        ggml_build_forward_expand(graph = ggml_new_graph_custom(own, 4, false), ggml_add(own, x, x));
        ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(own, backend), 0);
    }
    compute_graph(backend, graph);
}

// What a model finds in the caches has to be brought back after the other side's turn.
void take_turn(FILE *out) {
    has_cold_inputs ? wake_threads() : compute_next();
    // The two sides go through the copies together, so that neither finds what the other has read.
    next_graph = given_number("@at");
    double lost = seconds_lost(), start = now(), seconds;
    int count = 0;
    do compute_next(), count++;
    while ((seconds = now() - start) < 1e-6 * given_number("@turn"));
    fprintf(out, "\"seconds\":%.9g,\"graphs\":%d,\"calls\":%d,\"lost\":%.9g", seconds, count, count * in_a_graph, seconds_lost() - lost);
}
