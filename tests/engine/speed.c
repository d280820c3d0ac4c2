#include <tuning.h>

const char *speed_origin(void) { return __FILE__; }

int speed(void) {
    int base = 100;

#ifdef TURBO
    base *= 2;
#endif
    return base + BONUS +
#include <bonus.h>
        ;
}
