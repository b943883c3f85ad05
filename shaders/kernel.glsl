// What every built-in kernel starts from. The prototypes load_* and store_* that a kernel declares get their bodies
// from gcrt/kernels/access.py; those hold the data type, the strides, broadcasting and any fused formula.
#include "math.glsl"
#include "packing.glsl"

layout(local_size_x = THREADS) in;

// A launch with too many groups, or too much work for one dispatch, runs in several parts.
#if IN_PARTS
uniform int first_group;
#else
const int first_group = 0;
#endif

int group_index() { return first_group + int(gl_WorkGroupID.x); }
int thread_index() { return int(gl_LocalInvocationID.x); }

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// For operands that are never negative: unsigned division by a constant is the cheaper kind.
int quotient(int a, int b) { return int(uint(a) / uint(b)); }
int remainder(int a, int b) { return int(uint(a) % uint(b)); }

void sync_shared() {
    memoryBarrierShared();
    barrier();
}
