// Follows light backwards from the camera through a scene of spheres.
// `Sphere`, `Material`, `Sky` and `Camera` are generated from the Rust structs.

__device__ float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ float3 operator*(float3 a, float3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
__device__ float3 operator*(float s, float3 a) { return {s * a.x, s * a.y, s * a.z}; }
__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float3 unit(float3 a) { return rsqrtf(dot(a, a)) * a; }

// A permuted congruential generator with 32 bits of state.
struct Random {
    unsigned state;

    // Uniform in [0, 1).
    __device__ float next() {
        state = state * 747796405u + 2891336453u;
        unsigned word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
        return ((word >> 22 ^ word) >> 8) * 0x1p-24f;
    }

    // Uniform on the unit sphere.
    __device__ float3 direction() {
        float z = 2 * next() - 1, angle = 6.2831853f * next(), ring = sqrtf(1 - z * z);
        return {ring * __cosf(angle), ring * __sinf(angle), z};
    }
};

// How far along the ray it first meets the sphere, or infinity.
__device__ float distance_to(const Sphere& sphere, float3 origin, float3 direction) {
    const float nearest = 1e-3f;  // Keeps a bounced ray from meeting the surface that it left.
    float3 to_centre = sphere.centre - origin;
    float along = dot(to_centre, direction);
    float3 off_ray = to_centre - along * direction;
    float half_chord = sphere.radius * sphere.radius - dot(off_ray, off_ray);
    if (half_chord < 0) return INFINITY;
    half_chord = sqrtf(half_chord);
    if (along - half_chord > nearest) return along - half_chord;
    return along + half_chord > nearest ? along + half_chord : INFINITY;
}

// Where a ray goes on from a surface whose outward normal is `normal`.
__device__ float3 scatter(const Material& material, float3 direction, float3 normal, Random& random) {
    bool inside = dot(direction, normal) > 0;
    if (inside) normal = -1 * normal;
    float cosine = -dot(direction, normal);
    float3 mirrored = direction + 2 * cosine * normal;

    if (material.refractive_index > 0) {
        float ratio = inside ? material.refractive_index : 1 / material.refractive_index;
        float bent = 1 - ratio * ratio * (1 - cosine * cosine);
        // Schlick's approximation of how much light the surface reflects.
        float head_on = (1 - ratio) * (1 - ratio) / ((1 + ratio) * (1 + ratio)), g = 1 - cosine;
        if (bent < 0 || random.next() < head_on + (1 - head_on) * g * g * g * g * g) return mirrored;
        return ratio * direction + (ratio * cosine - sqrtf(bent)) * normal;
    }
    float3 diffuse = unit(normal + 0.999f * random.direction());
    return unit(material.roughness * diffuse + (1 - material.roughness) * mirrored);
}

__device__ float3 light_along(cuda_rt::slice<const Sphere> scene, const Sky& sky, float3 origin,
                              float3 direction, Random& random) {
    float3 light = {0, 0, 0}, filter = {1, 1, 1};
    for (int bounce = 0; bounce < 12; ++bounce) {
        const Sphere* hit = nullptr;
        float nearest = INFINITY;
        for (const Sphere& sphere : scene) {
            float distance = distance_to(sphere, origin, direction);
            if (distance < nearest) nearest = distance, hit = &sphere;
        }
        if (!hit) {
            float height = sqrtf(fmaxf(direction.y, 0));
            return light + filter * (height * sky.zenith + (1 - height) * sky.horizon);
        }
        light = light + hit->material.glow * filter * hit->material.colour;
        filter = filter * hit->material.colour;
        origin = origin + nearest * direction;
        direction = scatter(hit->material, direction, unit(origin - hit->centre), random);
    }
    return light;
}

// Adds one more path's light to each pixel.
__global__ void trace(Camera camera, Sky sky, cuda_rt::slice<const Sphere> scene, unsigned pass,
                      cuda_rt::slice<float3> film) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= camera.width || y >= camera.height) return;
    size_t pixel = size_t(y) * camera.width + x;

    Random random = {pass * 0x9e3779b9u};
    random.state = unsigned(random.next() * 0x1p32f) ^ unsigned(pixel) * 0x85ebca6bu;
    float across = (x + random.next() - 0.5f * camera.width) / camera.width;
    float upward = (0.5f * camera.height - y - random.next()) / camera.width;
    float3 direction = unit(camera.forward + across * camera.right + upward * camera.up);
    film[pixel] = film[pixel] + light_along(scene, sky, camera.position, direction, random);
}
