// For each kernel, what a driver learns from a module: the sizes of its parameters, and a way
// to run it.
#include <utility>

template <typename T> static T parameter(const void *bytes) {
    T value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

// Threads run one by one, and backwards in blocks of an odd size, so that a race would show as
// a dependence on the block size.
template <typename... P, size_t... N>
static void run(void (*kernel)(P...), const unsigned *grid, unsigned block, void **parameters,
                std::index_sequence<N...>) {
    auto nth = [=](unsigned n, unsigned count) { return block % 2 ? count - 1 - n : n; };
    blockDim = {block, 1, 1};
    for (unsigned z = 0; z < grid[2]; z++)
        for (unsigned y = 0; y < grid[1]; y++)
            for (unsigned x = 0; x < grid[0]; x++)
                for (unsigned thread = 0; thread < block; thread++) {
                    blockIdx = {nth(x, grid[0]), nth(y, grid[1]), nth(z, grid[2])};
                    threadIdx = {nth(thread, block), 0, 0};
                    kernel(parameter<P>(parameters[N])...);
                }
}

template <auto kernel, typename... P> static Entry entry(void (*)(P...)) {
    auto launch = [](const unsigned *grid, unsigned block, void **parameters) {
        run(kernel, grid, block, parameters, std::index_sequence_for<P...>());
    };
    return {launch, sizeof...(P), {sizeof(P)...}};
}

#define ENTRY(name) extern "C" { Entry entry_##name = entry<name>(name); }
ENTRY(stage)
ENTRY(physics)
ENTRY(halo)
ENTRY(zonal_sums)
