// What this CPU can do at most, by loops that do nothing else: bytes read from memory, and operations
// on floats and on bytes, each in a second. A limit that cannot be measured here is 0.
#include <pthread.h>

#include "harness.h"

#define MOST_THREADS 512
#define STEPS 400000
#define TRIES 4
#define TWELVE(each) each(0) each(1) each(2) each(3) each(4) each(5) each(6) each(7) each(8) each(9) each(10) each(11)

// Each returns the amount that it has done.
typedef double (*Loop)(const char *memory, size_t bytes);

// Several streams, and asking ahead, keep more loads under way than one stream does.
static double reading(const char *memory, size_t bytes) {
    size_t part = bytes / 4 / 64 * 64;
    for (size_t at = 0; at < part; at += 64)
        for (int n = 0; n < 4; n++) __builtin_prefetch(memory + n * part + at + 2048), (void) *(const volatile uint64_t *) (memory + n * part + at);
    return 4.0 * part;
}

// Twelve chains, none of which waits for another.
#define LOOP(name, step, operations)                                             \
    static double name(const char *memory, size_t bytes) {                       \
        for (int n = 0; n < STEPS; n++) __asm__ volatile(TWELVE(step) ::: USED); \
        return 12.0 * STEPS * (operations);                                      \
    }

#if defined(__x86_64__)
#define USED "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11"
#define FLOATS_256(n) "vfmadd231ps %%ymm15, %%ymm15, %%ymm" #n "\n"
#define FLOATS_512(n) "vfmadd231ps %%zmm15, %%zmm15, %%zmm" #n "\n"
#define BYTES_256(n) "vpmaddubsw %%ymm15, %%ymm15, %%ymm" #n "\n"
#define BYTES_512(n) "vpdpbusd %%zmm15, %%zmm15, %%zmm" #n "\n"
LOOP(floats_256, FLOATS_256, 16)
LOOP(floats_512, FLOATS_512, 32)
LOOP(bytes_256, BYTES_256, 64)
LOOP(bytes_512, BYTES_512, 128)
static Loop of_floats(void) { return __builtin_cpu_supports("avx512f") ? floats_512 : __builtin_cpu_supports("fma") ? floats_256 : NULL; }
static Loop of_bytes(void) { return __builtin_cpu_supports("avx512vnni") ? bytes_512 : __builtin_cpu_supports("avx2") ? bytes_256 : NULL; }
// Or a leftover in a register could be a number that is slow to work with.
static void clear(void) { if (__builtin_cpu_supports("avx")) __asm__ volatile("vzeroall" ::: USED, "xmm12", "xmm13", "xmm14", "xmm15"); }
#else
static Loop of_floats(void) { return NULL; }
static Loop of_bytes(void) { return NULL; }
static void clear(void) {}
#endif

typedef struct { Loop loop; const char *memory; size_t bytes; double amount, start, end; } Share;

static void *work(void *given_share) {
    Share *share = given_share;
    clear();
    share->start = now(), share->amount = share->loop(share->memory, share->bytes), share->end = now();
    clear();
    return NULL;
}

static double best_rate(Loop loop, const char *memory, size_t bytes, int threads) {
    double best = 0;
    for (int try = 0; loop && try < TRIES; try++) {
        pthread_t started[MOST_THREADS];
        Share shares[MOST_THREADS];
        double amount = 0, start = INFINITY, end = 0;
        for (int n = 0; n < threads; n++) {
            shares[n] = (Share) {loop, memory + n * (bytes / threads), bytes / threads};
            if (pthread_create(&started[n], NULL, work, &shares[n])) fail("cannot start", "a thread");
        }
        for (int n = 0; n < threads; n++) pthread_join(started[n], NULL), amount += shares[n].amount, start = fmin(start, shares[n].start), end = fmax(end, shares[n].end);
        best = fmax(best, amount / (end - start));
    }
    return best;
}

void measure_limits(FILE *out) {
    int threads = given_number("@limits");
    size_t bytes = given_number("@cold_bytes");
    char *memory = malloc(bytes);
    if (!memory || threads > MOST_THREADS) fail("out of memory for", "the limits");
    memset(memory, 1, bytes);
    fprintf(out, "\"memory\":%g,", best_rate(reading, memory, bytes, threads));
    fprintf(out, "\"floats\":%g,", best_rate(of_floats(), NULL, 0, threads));
    fprintf(out, "\"integers\":%g", best_rate(of_bytes(), NULL, 0, threads));
    free(memory);
}
