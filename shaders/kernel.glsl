// What every built-in kernel starts from. The prototypes load_* and store_* that a kernel declares get their bodies
// from gcrt/kernels/glsl/access.py; those hold the data type, the strides, broadcasting and any fused formula.

// Above 1, each SUBGROUP neighbouring invocations are a subgroup, and may shuffle. across.glsl does, and has a core twin.
#if SUBGROUP > 1
#extension GL_KHR_shader_subgroup_shuffle : require
#endif

#include "math.glsl"
#include "packing.glsl"

layout(local_size_x = THREADS) in;

// The uniforms for sizes that vary from run to run, if any do. A macro that stands for a size may name one, so whatever
// follows from it is a macro too, and no constant.
SIZES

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

// A count that the compiler does not know, so that its loop stays a loop.
int unknown(int count) { return count * int(gl_NumWorkGroups.z); }

// A loop's count. A FRUGAL GPU must not know it: its compiler would unroll the loop, start every load at once, and spill
// their results to memory.
#if FRUGAL
int rolled(int count) { return count > 1 ? unknown(count) : count; }
#else
#define rolled(count) (count)  // NVIDIA's compiler does not see a constant through a call
#endif

// An index counted from the other end. NVIDIA's compiler gets a small index times a negative stride wrong, and the max()
// keeps it from finding one.
int backwards(int index, int extent) { return max(extent - 1 - index, 0); }

// For a load that may be out of range: load from a safe place, and drop the value. A branch around each load would make
// the GPU wait for them one by one.
vec4 only_if(bool wanted, vec4 value) { return mix(vec4(0.0), value, bvec4(wanted)); }
ivec4 only_if(bool wanted, ivec4 value) { return mix(ivec4(0), value, bvec4(wanted)); }

// v[lane]. An index that varies would compile to branches, or move the vector to memory.
float lane_of(vec4 v, int lane) {
    vec2 pair = mix(v.xy, v.zw, bvec2(lane >= 2));
    return mix(pair.x, pair.y, (lane & 1) == 1);
}

// What a group shares is declared between BEGIN_SHARED and END_SHARED, and reached through ours(). Where shared memory is
// ordinary memory, a driver may allocate it anew for every group of every dispatch. There it lies in a storage block at
// SHARED_SLOT instead, which all dispatches reuse.
#if SHARED_SLOT < 0
#define BEGIN_SHARED
#define SHARED shared
#define END_SHARED
#define ours(name) name
#define counter(i) (i)
#else
#define BEGIN_SHARED struct Group {
#define SHARED
#define END_SHARED }; layout(std430, binding = SHARED_SLOT) coherent restrict buffer Groups { Group all_groups[]; };
#define ours(name) all_groups[gl_WorkGroupID.x].name
#define counter(i) opaque(i, 1)  // a loop's counter as an index: Mesa would unroll the loop to a short array's length
#endif

// barrier() orders shared memory by itself, though GLSL ES 3.10 is vague about that. On NVIDIA the fence is a slow one.
void sync_shared() {
#if SHARED_SLOT >= 0
    groupMemoryBarrier();
#elif FRUGAL
    memoryBarrierShared();
#endif
    barrier();
}
