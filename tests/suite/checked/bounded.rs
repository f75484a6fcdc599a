#[cuda_rt::kernels(file = "tests/kernels/bounded.cu", checked)]
pub mod bounded {
    use cuda_rt::{DeviceCopy, TensorView, TensorViewMut};

    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C)]
    pub struct Point {
        pub x: f32,
        pub y: f32,
    }

    pub fn lengths(points: &[Point], out: &mut [f32]);

    pub fn clear(bytes: &mut [u8]);

    pub fn diagonal<T: DeviceCopy>(rows: &[[T; 2]], out: &mut [T]);

    pub fn first(points: TensorView<Point, 2>, out: TensorViewMut<f32, 0>);

    // `in_struct` is not bound: it takes a pointer inside a struct or behind a pointer, whose bounds nobody knows; declare it as an `unsafe fn`, which is not checked
    // `behind_pointer` is not bound: it takes a pointer inside a struct or behind a pointer, whose bounds nobody knows; declare it as an `unsafe fn`, which is not checked
    // `in_elements` is not bound: it takes a pointer inside a struct or behind a pointer, whose bounds nobody knows; declare it as an `unsafe fn`, which is not checked
    // `in_private` is not bound: it takes a pointer inside a struct or behind a pointer, whose bounds nobody knows; declare it as an `unsafe fn`, which is not checked
    // `sample` is not bound: it takes a texture or a surface, whose texels and rank C++ does not say; declare it with a `Texture` or a `Surface`
    // `paint` is not bound: it takes a texture or a surface, whose texels and rank C++ does not say; declare it with a `Texture` or a `Surface`
}
