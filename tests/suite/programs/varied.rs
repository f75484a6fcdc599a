#[cuda_rt::kernels(file = "tests/kernels/varied.cu")]
pub mod varied {
    use cuda_rt::types::Bool;
    use cuda_rt::vector::Short2;
    use cuda_rt::{DeviceConstPtr, DeviceCopy, DevicePtr, f16};

    /// How two numbers are combined.
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(i8)]
    pub enum Operation {
        Add = 1,
        TakeLarger = 4,
    }

    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[device_copy(opaque)]
    #[repr(C, align(8))]
    pub struct Counter(pub [u8; 8]);

    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C, align(16))]
    pub struct Range {
        pub lowest: f32,
        pub highest: f32,
    }

    /// Where a window lies in an image.
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C)]
    pub struct Window {
        #[device_copy(name = "topLeft")]
        pub top_left: Short2,
        pub levels: [Range; 2],
        #[device_copy(name = "isOpen")]
        pub is_open: Bool,
    }

    /// The weights of the filter.
    #[kernel(name = "filterTaps")]
    pub static FILTER_TAPS: [[f32; 3]; 2];

    #[kernel(name = "launches")]
    pub static LAUNCHES: i32;

    /// Combines `left` and `right`.
    ///
    /// An indented line is no Rust.
    #[kernel(name = "combineTwo")]
    pub fn combine_two(
        operation: Operation,
        left: f64,
        right: DeviceConstPtr<f64>,
        out: DevicePtr<f64>,
    );

    #[kernel(name = "image::measure")]
    pub fn measure(window: Window, type_: usize, out: DevicePtr<f16>);

    pub fn count(counter: DevicePtr<Counter>, out: DevicePtr<u64>);

    pub fn fill_byte(out: DevicePtr<u8>);

    /// In C++ it is a `template <typename T, int Times = 2, bool negate = false>`.
    pub fn repeat<T: DeviceCopy, const TIMES: i32, const NEGATE: bool>(data: DevicePtr<T>);

    #[kernel(name = "width<{T}>")]
    pub fn width<T: DeviceCopy, Interval: DeviceCopy>(interval: Interval, out: DevicePtr<T>);

    // `apply` is not bound: it has a function or a reference, which Rust cannot pass
    // `broken` is not bound: it does not compile: tests/kernels/varied.cu:66: namespace "std" has no member "string"
}
