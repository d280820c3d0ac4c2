static _Thread_local volatile long sink;

#define KERNEL __attribute__((noinline)) void
#define WORK(n) for (long i = 0; i < (n); i++) sink += i * sink

static KERNEL kernel_local(long n) { WORK(n + 1); }

KERNEL kernel_row(long n) { WORK(n + 2); }

KERNEL kernel_unused(long n) { WORK(n + 3); }

KERNEL kernel_block(long n) {
    kernel_local(n);
    kernel_local(n + 1);
    WORK(n);
}
