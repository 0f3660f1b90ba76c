// Lets the host's C++ compiler take kernels.cu. It is included before the source, and
// entries.h after it.
#include <math.h>
#include <string.h>

struct Index { unsigned x, y, z; };
static Index blockIdx, blockDim, threadIdx;

#define __global__
#define __device__
#define __launch_bounds__(threads)
