// A kernel, as the mock compiler hands it to the mock driver.
#include <stddef.h>

struct Entry {
    void (*launch)(const unsigned *grid, unsigned block, void **parameters);
    size_t parameters;
    size_t sizes[16];
};
