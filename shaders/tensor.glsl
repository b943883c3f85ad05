// Helpers for your own kernels that IGCSimpleFunction.configure_kernel runs. locate() gives the position that this
// invocation works on, and index_of() gives the place of a position in a tensor's buffer.
// A position is (x, y, z, w), where x runs fastest in memory. Any further dimensions are folded into w.

// The layout of a tensor, counted in elements. Declare `uniform Tensor NAME;`, and configure_kernel fills it in for the
// tensor of that name.
struct Tensor {
    ivec4 size;
    ivec4 stride;
    int first;
};

// Returns the index of the element at `position`. Its x and y may reach into the tensor's border.
int index_of(Tensor tensor, ivec4 position) {
    ivec4 steps = position * tensor.stride;
    return tensor.first + steps.x + steps.y + steps.z + steps.w;
}

// The window is the positions that the kernel visits: `window_count` along each axis, `window_step` apart.
uniform ivec4 window_start;
uniform ivec4 window_step;
uniform ivec4 window_count;

// Sets `position` to this invocation's place in the window. Returns false for the surplus invocations of the last work
// groups, which must then write nothing.
bool locate(out ivec4 position) {
    ivec3 id = ivec3(gl_GlobalInvocationID);
    ivec4 iteration = ivec4(id.xy, id.z % window_count.z, id.z / window_count.z);
    position = window_start + iteration * window_step;
    return all(lessThan(iteration, window_count));
}
