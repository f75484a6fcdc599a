//! What the kernel takes, and the scene that it draws.

use cuda_rt::DeviceCopy;
use cuda_rt::vector::Float3;

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
pub struct Material {
    pub colour: Float3,
    /// From 0 for a mirror to 1 for matte.
    pub roughness: f32,
    /// Zero unless it is transparent.
    pub refractive_index: f32,
    /// How much light it gives off.
    pub glow: f32,
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
pub struct Sphere {
    pub centre: Float3,
    pub radius: f32,
    pub material: Material,
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
pub struct Sky {
    pub horizon: Float3,
    pub zenith: Float3,
}

/// `right` and `up` are as long as the picture is wide, one `forward` away.
#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
pub struct Camera {
    pub position: Float3,
    pub forward: Float3,
    pub right: Float3,
    pub up: Float3,
    pub width: u32,
    pub height: u32,
}

pub const fn xyz(x: f32, y: f32, z: f32) -> Float3 {
    Float3 { x, y, z }
}

pub const DUSK: Sky = Sky { horizon: xyz(1.0, 0.72, 0.5), zenith: xyz(0.12, 0.22, 0.5) };

impl Material {
    pub fn opaque(colour: Float3, roughness: f32) -> Self {
        Self { colour, roughness, refractive_index: 0.0, glow: 0.0 }
    }
}

impl Camera {
    /// Looks down a little at the middle of the scene.
    pub fn new(width: u32, height: u32) -> Self {
        let (sine, cosine) = 0.13_f32.sin_cos();
        let view = 0.95;
        Self {
            position: xyz(0.0, 2.2, 11.0),
            forward: xyz(0.0, -sine, -cosine),
            right: xyz(view, 0.0, 0.0),
            up: xyz(0.0, view * cosine, -view * sine),
            width,
            height,
        }
    }
}

/// Three large spheres on the ground, in a ring of small ones.
pub fn spheres() -> Vec<Sphere> {
    let resting = |x, z, radius, material| Sphere { centre: xyz(x, radius, z), radius, material };
    let glass = Material { refractive_index: 1.5, ..Material::opaque(xyz(1.0, 1.0, 1.0), 0.0) };
    let ground = Material::opaque(xyz(0.45, 0.45, 0.48), 1.0);
    let mut scene = vec![
        Sphere { centre: xyz(0.0, -1000.0, 0.0), radius: 1000.0, material: ground },
        resting(-2.2, 0.0, 1.0, Material::opaque(xyz(0.8, 0.25, 0.1), 1.0)),
        resting(0.0, 0.4, 1.0, glass),
        resting(2.2, 0.0, 1.0, Material::opaque(xyz(0.9, 0.85, 0.75), 0.03)),
    ];
    scene.extend((0..18_u8).map(|i| {
        let angle = f32::from(i) * std::f32::consts::TAU / 18.0;
        let hue = |shift: f32| 0.5 + 0.42 * (2.0 * angle + shift).cos();
        let paint = Material::opaque(
            xyz(hue(0.0), hue(2.1), hue(4.2)),
            [1.0, 0.15, 1.0][usize::from(i % 3)],
        );
        let material = Material { glow: if i % 3 == 2 { 3.0 } else { 0.0 }, ..paint };
        resting(3.9 * angle.cos(), 2.6 * angle.sin(), 0.25, material)
    }));
    scene
}
