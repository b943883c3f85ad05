// For users' kernels, which IGCSimpleFunction.configure_kernel runs: where elements lie, and which one is ours.
// Positions are (x, y, z, w), fastest first, with any further dimensions folded into w.

// Declare `uniform Tensor NAME;` for a tensor that configure_kernel knows by that name. Everything counts in elements.
struct Tensor {
    ivec4 size;
    ivec4 stride;
    int first;
};

// x and y may reach into the border.
int index_of(Tensor tensor, ivec4 position) {
    ivec4 steps = position * tensor.stride;
    return tensor.first + steps.x + steps.y + steps.z + steps.w;
}

uniform ivec4 window_start;
uniform ivec4 window_step;
uniform ivec4 window_count;

// This invocation's position in the window. False for the surplus invocations of the last groups.
bool locate(out ivec4 position) {
    ivec3 id = ivec3(gl_GlobalInvocationID);
    ivec4 iteration = ivec4(id.xy, id.z % window_count.z, id.z / window_count.z);
    position = window_start + iteration * window_step;
    return all(lessThan(iteration, window_count));
}
