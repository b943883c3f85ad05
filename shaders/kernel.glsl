// The start of every built-in shader. Read this before the others.
//
// A name in capitals that no file defines is a macro, which the shader's module in gcrt/kernels/ supplies.
// A prototype load_*, store_*, finish_* or expect_* is a *port*. gcrt/kernels/glsl/access.py writes its body, which
// holds the tensor's type, strides and broadcasting, and any formula that is fused into the access.
// SCALAR and VECTOR are float and vec4, or int and ivec4. A *lane* is one of a vector's four parts.
// A *slice* is four neighbouring channels, and a *quad* four neighbours on any axis. Either is one vector, and a port's
// coordinate of that name counts in fours. Lanes past the end of the axis load as 0, and are not stored.
// An invocation or a group *owns* the results that it alone computes. Groups have THREADS invocations and lie along x.
// Where results *queue up*, a loop always stores element 0 of an array and then moves the others down by one. An array
// that a loop's counter indexed would have to live in memory, as registers have no addresses.

// If SUBGROUP is above 1, each run of that many invocations is a subgroup, whose members can read each other's values
// by shuffles. Every shader that shuffles also works without.
#if SUBGROUP > 1
#extension GL_KHR_shader_subgroup_shuffle : require
#endif

#include "math.glsl"
#include "packing.glsl"

layout(local_size_x = THREADS) in;

// SIZES declares the uniforms that hold the sizes which vary from run to run. A macro for a size may name one of them,
// so whatever a shader derives from such a size must be a macro too, and not a `const`.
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

// Division for operands that are never negative. Unsigned division by a constant is cheaper than signed.
int quotient(int a, int b) { return int(uint(a) / uint(b)); }
int remainder(int a, int b) { return int(uint(a) % uint(b)); }

// Returns `count`, hidden from the compiler, so that a loop up to it is not unrolled. The factor is always 1.
int unknown(int count) { return count * int(gl_NumWorkGroups.z); }

// Returns a loop's count, which is hidden only on a FRUGAL GPU: one with few registers, whose compiler would unroll the
// loop, start every load at once, and spill their results to memory.
#if FRUGAL
int rolled(int count) { return count > 1 ? unknown(count) : count; }
#else
#define rolled(count) (count)  // NVIDIA's compiler does not see a constant through a call
#endif

// An index counted from the other end. NVIDIA's compiler gets a small index times a negative stride wrong, and the max()
// keeps it from finding one.
int backwards(int index, int extent) { return max(extent - 1 - index, 0); }

// Returns the value if it is `wanted`, and else zeros. A load that may be out of range reads a safe place, and drops
// the value here. A branch around each load would make the GPU wait for the loads one by one.
vec4 only_if(bool wanted, vec4 value) { return mix(vec4(0.0), value, bvec4(wanted)); }
ivec4 only_if(bool wanted, ivec4 value) { return mix(ivec4(0), value, bvec4(wanted)); }

// Returns v[lane]. An index that varies would compile to branches, or move the vector to memory.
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

// Waits for the whole group, and makes its shared writes visible. barrier() does both by itself, though GLSL ES 3.10 is
// vague about that. NVIDIA gets no fence, as that is slow there.
void sync_shared() {
#if SHARED_SLOT >= 0
    groupMemoryBarrier();
#elif FRUGAL
    memoryBarrierShared();
#endif
    barrier();
}
