static volatile long sink;

void kernel_loaded_late(long n) {
    for (long i = 0; i < n; i++) sink += i * sink;
}
