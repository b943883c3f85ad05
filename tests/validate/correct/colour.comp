#version 310 es
// Results that are undefined for some pixels, and are then not the ones chosen.
layout(local_size_x = 8, local_size_y = 8) in;
layout(rgba8, binding = 0) readonly uniform mediump image2D source;
layout(rgba8, binding = 1) writeonly uniform mediump image2D target;
uniform highp sampler2D curve;
uniform float low, high, gamma;

vec4 look_up(highp sampler2D sampler, float x) { return textureLod(sampler, vec2(x, 0.5), 0.0); }

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(p, imageSize(target)))) return;
    vec3 c = imageLoad(source, p).rgb - imageLoad(source, p - 1).rgb;
    c = mix(12.92 * c, 1.055 * pow(c, vec3(1.0 / 2.4)) - 0.055, greaterThan(c, vec3(0.0031308)));
    vec4 result;
    result.rgb = pow(smoothstep(low, high, c), vec3(gamma));
    result *= look_up(curve, c.g).r + texelFetch(curve, p % textureSize(curve, 0), 0).r;
    imageStore(target, p, vec4(result.rgb, 1.0));
}
