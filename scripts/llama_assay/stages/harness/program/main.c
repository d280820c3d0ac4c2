// llama-assay-cases runs small graphs on one build of ggml.
//
//   llama-assay-cases FILE.case     runs that case, and compares it with FILE.expected
//   llama-assay-cases blocks        writes the stock of quantized blocks into the current folder
//   llama-assay-cases serve SOCKET  answers each line on that file descriptor; stages/cases/sides.py asks
//
// A line is a case with orders: @list, @draw=SEED, @graph, those of timing.c, or else it is run, @times=N.
// With @stop, the process stops itself after its answer, so that its threads do not spin.
// An answer is two lengths, JSON, and floats. LLAMA_ASSAY_DEVICE names a GPU, or is `any`.
#define _GNU_SOURCE
#include <libgen.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#define FAILED 1
#define UNUSABLE 2

_Noreturn void fail(const char *what, const char *which) {
    fprintf(stderr, "llama-assay-cases: error: %s: %s\n", what, which);
    exit(UNUSABLE);
}

// A back end of its own has a work buffer of just the size that the graph asks for.
static double compute(void) {
    static ggml_backend_t backend;
    bool is_cpu = on_the_cpu();
    backend = with_threads(backend);
    restore(), move_apart();
    double start = now();
    guards_work_buffer = is_cpu;
    compute_graph(backend, current.graph);
    guards_work_buffer = false;
    double seconds = now() - start;
    move_back(), fetch();
    if (is_cpu) ggml_backend_free(backend), backend = NULL;
    return seconds;
}

static bool may_race(void) { return current.threads > 1 || !on_the_cpu(); }

static const char *name_of(Tensor tensor) { return computes(tensor) ? "its result" : tensor->name; }

// Of repeated runs, it keeps the first one's results, and the first that differ from those.
static void run(FILE *out, Floats *floats) {
    fprintf(out, "\"inputs\":\"%llx\",", (unsigned long long) allocate());
    Tensor damaged = NULL;
    size_t count = 0;
    double seconds = 0;
    for (int64_t n = 0; n == 0 || (n < given_number("@times") && may_race() && floats->count == count && !damaged); n++) {
        seconds = compute();
        append_results(floats);
        damaged = overwritten();
        if (!n) count = floats->count;
        else if (!memcmp(floats->values, floats->values + count, count * sizeof(float))) floats->count = count;
    }
    fprintf(out, "\"count\":%zu,\"seconds\":%g,\"overwritten\":\"%s\",", count, seconds, damaged ? name_of(damaged) : "");
    describe_case(out);
    release();
}

static void answer(char *line, FILE *out, Floats *floats) {
    const char *op = read_case(line);
    if (given("@list")) {
        list_families(out);
    } else if (given("@limits")) {
        measure_limits(out);
    } else if (given("@copy")) {
        make_copies();
    } else if (given("@first")) {
        first_call(floats);
    } else if (given("@turn")) {
        take_turn(out);
    } else if (given("@draw") ? !draw_case(op) : !build_case(op) || has_unknown_word()) {
        fputs("\"declined\":true", out);
    } else if (given("@draw")) {
        fprintf(out, "\"parameters\":\"%s\"", case_text());
    } else if (given("@timed")) {
        prepare_timing(out);
    } else if (given("@graph")) {
        allocate(), describe_graph(out, floats), release();
    } else {
        run(out, floats);
        fprintf(out, ",\"parameters\":\"%s\",", case_text());
        report_counters(out);
    }
}

// The last words before a crash are to be about the crash.
static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static int serve(int socket) {
    FILE *from = fdopen(socket, "r"), *to = fdopen(dup(socket), "w");
    // What a kernel prints could fill a pipe. The last case's words stay in this file.
    const char *said = getenv("LLAMA_ASSAY_SAID");
    if (said && !(freopen(said, "a", stderr) && freopen("/dev/null", "w", stdout))) fail("cannot write", said);
    setvbuf(stderr, NULL, _IONBF, 0);
    if (getenv("LLAMA_ASSAY_COUNTERS")) watch_counters(getenv("LLAMA_ASSAY_COUNTERS"));
    char line[16384], *json;
    while (fgets(line, sizeof line, from)) {
        if (said && ftell(stderr) > 0 && ftruncate(fileno(stderr), 0)) fail("cannot write", said);
        size_t length;
        Floats floats = {0};
        FILE *out = open_memstream(&json, &length);
        fputs("{", out), answer(line, out, &floats), fputs("}", out), fclose(out);
        fwrite((uint64_t[]) {length, floats.count * sizeof(float)}, sizeof(uint64_t), 2, to);
        fwrite(json, 1, length, to), fwrite(floats.values, sizeof(float), floats.count, to), fflush(to);
        free(json), free(floats.values);
        if (given("@stop")) raise(SIGSTOP);
    }
    return 0;
}

// FILE.expected has each value that is expected, and then how far from it each may be.
static int repeat(char *path) {
    char line[16384], name[4096];
    snprintf(name, sizeof name, "%.*s.expected", (int) strlen(path) - (int) strlen(".case"), path);
    FILE *file = fopen(path, "r"), *values = fopen(name, "rb");
    if (!file || !values || !fgets(line, sizeof line, file) || chdir(dirname(path))) fail("cannot read", file ? name : path);
    printf("%s", line), fflush(stdout);
    fseek(values, 0, SEEK_END);
    size_t count = ftell(values) / sizeof(float) / 2;
    float *expected = malloc(2 * count * sizeof(float) + 1), *allowed = expected + count;
    rewind(values);
    if (fread(expected, sizeof(float), 2 * count, values) != 2 * count) fail("cannot read", name);
    if (!build_case(read_case(line))) fail("this build does not take the case", line);
    allocate();
    // A race may need many runs.
    time_t end = time(NULL) + 1;
    for (int runs = 1; runs == 1 || (may_race() && time(NULL) <= end && runs <= 1000); runs++) {
        Floats found = {0};
        compute(), append_results(&found);
        Tensor damaged = overwritten();
        if (damaged) return printf("run %d wrote where it must not, in or beside %s\n", runs, name_of(damaged)), FAILED;
        if (found.count != count) return printf("run %d gave %zu values, and should give %zu\n", runs, found.count, count), FAILED;
        int off = 0;
        for (size_t n = 0; n < count; n++)
            if (!isnan(expected[n]) && found.values[n] != expected[n] && !(fabsf(found.values[n] - expected[n]) <= allowed[n]) && off++ < 8)
                printf("value %zu is %.9g, and should be %.9g\n", n, found.values[n], expected[n]);
        if (off) return printf("run %d: %d of %zu values are off\n", runs, off, count), FAILED;
        free(found.values);
    }
    return puts("every value is as expected"), 0;
}

int main(int count, char **words) {
#ifdef __GLIBC__
    // Memory that goes back to the system after each case would take most of the time.
    mallopt(M_MMAP_THRESHOLD, 32 << 20), mallopt(M_TRIM_THRESHOLD, 256 << 20);
    // Timing keeps all of it, and starts it at another place in each round.
    if (getenv("LLAMA_ASSAY_HEAP")) {
        mallopt(M_MMAP_MAX, 0), mallopt(M_TRIM_THRESHOLD, INT32_MAX);
        static void *volatile padding;
        padding = malloc(atoi(getenv("LLAMA_ASSAY_HEAP")));
    }
#endif
    ggml_log_set(log_errors, NULL);
    open_device();
    if (count == 2 && is(words[1], "blocks")) return write_blocks(), 0;
    if (count == 3 && is(words[1], "serve")) return serve(atoi(words[2]));
    if (count == 2 && strstr(words[1], ".case")) return repeat(words[1]);
    fail("name a case's file", "FILE.case");
}
