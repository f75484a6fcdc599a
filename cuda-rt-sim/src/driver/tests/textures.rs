//! Textures and surfaces. The expected samples are those of an H200.

use std::ffi::CString;

use super::*;

/// A kernel that runs `instruction` on an object `t` and coordinates `x`, `y` and `z`, and stores
/// `r0` to `r3`.
fn kernel(rig: &Rig, instruction: &str) -> CUfunction {
    let ptx = format!(
        ".version 8.0\n.target sm_80\n.address_size 64
        .visible .entry k(.param .u64 pa, .param .u64 pt,
                          .param .b32 px, .param .b32 py, .param .b32 pz) {{
            .reg .b64 a, t;
            .reg .b32 x, y, z, r<4>;
            ld.param.u64 a, [pa]; ld.param.u64 t, [pt];
            ld.param.b32 x, [px]; ld.param.b32 y, [py]; ld.param.b32 z, [pz];
            mov.b32 r0, 0; mov.b32 r1, 0; mov.b32 r2, 0; mov.b32 r3, 0;
            {instruction};
            st.v4.b32 [a], {{r0, r1, r2, r3}};
            ret;
        }}"
    );
    rig.function(&CString::new(ptx).unwrap(), c"k")
}

/// Gives a function from an object and coordinates to what `instruction` makes of them.
fn probe<'a>(rig: &'a Rig, instruction: &str) -> impl Fn(u64, [u32; 3]) -> [u32; 4] + use<'a> {
    let kernel = kernel(rig, instruction);
    let stream = rig.stream();
    let result = rig.upload(&[0; 4]);
    move |object, [x, y, z]| {
        let arguments = [result, object, x.into(), y.into(), z.into()];
        assert_eq!(rig.launch(kernel, 1, stream, &arguments), CUDA_SUCCESS);
        rig.read(result, stream)
    }
}

/// Gives a function from a texture and coordinates to the first channel of its sample.
fn sampler(rig: &Rig, dimensions: usize) -> impl Fn(u64, [f32; 3]) -> f32 {
    let at = ["x", "x, y", "x, y, z, z"][dimensions - 1];
    let probe =
        probe(rig, &format!("tex.{dimensions}d.v4.f32.f32 {{r0, r1, r2, r3}}, [t, {{{at}}}]"));
    move |texture, at| f32::from_bits(probe(texture, at.map(f32::to_bits))[0])
}

/// An array of `texels`, with a zero in `size` for each dimension that it lacks.
fn array<T>(rig: &Rig, format: (u32, u32), size: [usize; 3], texels: &[T]) -> CUDA_RESOURCE_DESC {
    let (Format, NumChannels) = format;
    let [Width, Height, Depth] = size;
    let Flags = CUDA_ARRAY3D_SURFACE_LDST;
    let shape = CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Format, NumChannels, Flags };
    let hArray = get!(rig.cuArray3DCreate_v2(&shape));
    call!(rig.cuMemcpy3D_v2(&CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_HOST,
        srcHost: texels.as_ptr().cast(),
        srcPitch: Width * size_of::<T>(),
        srcHeight: Height.max(1),
        dstMemoryType: CU_MEMORYTYPE_ARRAY,
        dstArray: hArray,
        WidthInBytes: Width * size_of::<T>(),
        Height: Height.max(1),
        Depth: Depth.max(1),
        ..Default::default()
    }));
    call!(rig.cuCtxSynchronize());
    let mut resource = CUDA_RESOURCE_DESC::default();
    resource.res.array = CUresourceArray { hArray };
    resource
}

fn texture(rig: &Rig, resource: &CUDA_RESOURCE_DESC, mode: u32, filter: u32, flags: u32) -> u64 {
    let sampling = CUDA_TEXTURE_DESC {
        addressMode: [mode; 3],
        filterMode: filter,
        flags,
        borderColor: [9.0, 8.0, 7.0, 6.0],
        ..Default::default()
    };
    get!(rig.cuTexObjectCreate(resource, &sampling, ptr::null()))
}

const FLOAT: (u32, u32) = (CU_AD_FORMAT_FLOAT, 1);
const POINT: u32 = CU_TR_FILTER_MODE_POINT;
const LINEAR: u32 = CU_TR_FILTER_MODE_LINEAR;
const WRAP: u32 = CU_TR_ADDRESS_MODE_WRAP;
const CLAMP: u32 = CU_TR_ADDRESS_MODE_CLAMP;
const MIRROR: u32 = CU_TR_ADDRESS_MODE_MIRROR;
const BORDER: u32 = CU_TR_ADDRESS_MODE_BORDER;

#[test]
fn misuse_of_an_object_is_reported() {
    let cases = [
        (8, false, "out of bounds: access of 4 bytes at (8, 0, 0) of a surface of 8 bytes by 2"),
        (1, false, "misaligned address"),
        (0, true, "is not a live surface object"),
    ];
    for (x, destroyed, report) in cases {
        let rig = Rig::new();
        let surface = get!(rig.cuSurfObjectCreate(&array(&rig, FLOAT, [2, 2, 0], &[0.0_f32; 4])));
        let load = kernel(&rig, "suld.b.2d.b32.trap {r0}, [t, {x, y}]");
        rig.launch(load, 1, rig.stream(), &[rig.upload(&[0; 4]), surface, x, 0, 0]);
        if destroyed {
            call!(rig.cuSurfObjectDestroy(surface));
        }
        assert_ne!(code!(rig.cuCtxSynchronize()), CUDA_SUCCESS);
        assert!(rig.report().contains(report), "{}", rig.report());
    }
}

on_both! {
    each_edge_and_filter_samples_a_row,
    the_weights_of_eight_neighbours_are_rounded_to_eight_bits,
    narrow_formats_are_converted_and_blended_at_their_precision,
    linear_memory_is_fetched_by_index,
    a_surface_is_written_and_read_with_each_rule_for_its_edges,
}

fn each_edge_and_filter_samples_a_row(rig: &Rig) {
    let row = array(rig, FLOAT, [4, 0, 0], &[0.0_f32, 256.0, 512.0, 1024.0]);
    let sample = sampler(rig, 1);
    let at = [-5.3, -0.25, 0.502, 1.7, 3.9, 5.1, f32::NAN, f32::INFINITY];
    let cases = [
        (WRAP, POINT, [512.0, 1024.0, 0.0, 256.0, 1024.0, 256.0, 0.0, 0.0]),
        (WRAP, LINEAR, [614.0, 768.0, 1.0, 307.0, 616.0, 154.0, 512.0, 512.0]),
        (CLAMP, LINEAR, [0.0, 0.0, 1.0, 307.0, 1024.0, 1024.0, 0.0, 1024.0]),
        (MIRROR, POINT, [512.0, 0.0, 0.0, 256.0, 1024.0, 512.0, 0.0, 0.0]),
        (MIRROR, LINEAR, [614.0, 0.0, 1.0, 307.0, 1024.0, 716.0, 0.0, 0.0]),
        (BORDER, POINT, [9.0, 9.0, 0.0, 256.0, 1024.0, 9.0, 0.0, 9.0]),
        (BORDER, LINEAR, [9.0, 7.875, 5.5, 158.5, 314.29297, 9.0, 6.75, 9.0]),
    ];
    for (mode, filter, expected) in cases {
        let texture = texture(rig, &row, mode, filter, CU_TRSF_NORMALIZED_COORDINATES);
        assert_eq!(at.map(|x| sample(texture, [x / 4.0; 3])), expected, "{mode}, {filter}");
    }
    // Only normalized coordinates wrap.
    assert_eq!(sample(texture(rig, &row, WRAP, POINT, 0), [5.1; 3]), 1024.0);
}

fn the_weights_of_eight_neighbours_are_rounded_to_eight_bits(rig: &Rig) {
    let sample = sampler(rig, 3);
    let corners = [0, 1, 2, 3, 4, 5, 6, 7].map(|corner| {
        let mut texels = [0.0_f32; 8];
        texels[corner] = 256.0;
        texture(rig, &array(rig, FLOAT, [2; 3], &texels), CLAMP, LINEAR, 0)
    });
    let cases = [
        ([245, 183, 67], [2, 52, 6, 129, 1, 18, 2, 46]),
        ([134, 209, 39], [19, 21, 84, 93, 3, 4, 16, 16]),
        ([58, 123, 96], [64, 19, 60, 17, 38, 11, 36, 11]),
        ([157, 162, 233], [3, 5, 6, 9, 33, 53, 57, 90]),
        ([138, 196, 96], [17, 20, 57, 66, 10, 12, 34, 40]),
    ];
    for (fractions, weights) in cases {
        let at = fractions.map(|fraction| 0.5 + fraction as f32 / 256.0);
        assert_eq!(corners.map(|corner| sample(corner, at)), weights.map(|w| w as f32));
    }
}

fn narrow_formats_are_converted_and_blended_at_their_precision(rig: &Rig) {
    let sample = sampler(rig, 1);
    let samples = |row: &CUDA_RESOURCE_DESC, filter| {
        let texture = texture(rig, row, BORDER, filter, 0);
        [1.0, 2.1, 3.5, -2.0].map(|x| sample(texture, [x; 3]))
    };
    let bytes = array(rig, (CU_AD_FORMAT_UNSIGNED_INT8, 1), [4, 0, 0], &[0_u8, 1, 128, 255]);
    assert_eq!(samples(&bytes, POINT), [1.0 / 255.0, 128.0 / 255.0, 1.0, 1.0]);
    assert_eq!(samples(&bytes, LINEAR), [0.5009842, 0.6517586, 1.0, 1.0]);
    let signed = array(rig, (CU_AD_FORMAT_SIGNED_INT8, 1), [4, 0, 0], &[0_i8, 127, -128, -127]);
    assert_eq!(samples(&signed, POINT), [1.0, -1.0, -1.0, 1.0]);
    let halves = [0.0, 1.0, 2.0, 3.3].map(half::f16::from_f32);
    let halves = array(rig, (CU_AD_FORMAT_HALF, 1), [4, 0, 0], &halves);
    assert_eq!(samples(&halves, LINEAR), [4.75, 5.3007812, 6.1523438, 9.0]);
}

fn linear_memory_is_fetched_by_index(rig: &Rig) {
    let fetch = probe(rig, "tex.1d.v4.s32.s32 {r0, r1, r2, r3}, [t, {x}]");
    let mut resource =
        CUDA_RESOURCE_DESC { resType: CU_RESOURCE_TYPE_LINEAR, ..Default::default() };
    let devPtr = rig.upload(&[0x0002_0001, 0x0004_fffd]);
    let format = CU_AD_FORMAT_SIGNED_INT16;
    resource.res.linear = CUresourceLinear { devPtr, format, numChannels: 2, sizeInBytes: 8 };
    let texture = texture(rig, &resource, CLAMP, POINT, CU_TRSF_READ_AS_INTEGER);
    let texels = [0, 1, 2, u32::MAX].map(|x| fetch(texture, [x; 3]).map(|value| value as i32));
    assert_eq!(texels.map(|[r, g, ..]| [r, g]), [[1, 2], [-3, 4], [0, 0], [0, 0]]);
}

fn a_surface_is_written_and_read_with_each_rule_for_its_edges(rig: &Rig) {
    let cube =
        array(rig, (CU_AD_FORMAT_UNSIGNED_INT32, 1), [2, 2, 2], &[1_u32, 2, 3, 4, 5, 6, 7, 8]);
    let surface = get!(rig.cuSurfObjectCreate(&cube));
    let store = probe(rig, "mov.b32 r0, 99; sust.b.3d.b32.zero [t, {x, y, z, z}], {r0}");
    store(surface, [4, 0, 1]);
    store(surface, [8, 0, 1]);
    let places = [[4, 0, 1], [0, 1, 1], [8, 1, 0], [0, u32::MAX, 0]];
    for (rule, expected) in [("clamp", [99, 7, 4, 1]), ("zero", [99, 7, 0, 0])] {
        let load = probe(rig, &format!("suld.b.3d.b32.{rule} {{r0}}, [t, {{x, y, z, z}}]"));
        assert_eq!(places.map(|at| load(surface, at)[0]), expected);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn samples_all_over_an_image_and_a_volume_match_the_hardware() {
    fn samples(rig: &Rig) -> Vec<f32> {
        let texels: Vec<f32> = (0..5 * 3 * 4).map(|index| (index * 37 % 64) as f32).collect();
        let mut samples = Vec::new();
        for (dimensions, depth) in [(2, 0), (3, 4)] {
            let image = array(rig, FLOAT, [5, 3, depth], &texels);
            let sample = sampler(rig, dimensions);
            for mode in [WRAP, CLAMP, MIRROR, BORDER] {
                for filter in [POINT, LINEAR] {
                    let texture =
                        texture(rig, &image, mode, filter, CU_TRSF_NORMALIZED_COORDINATES);
                    let at =
                        |step: u32| [97, 61, 43].map(|k| (step * k % 1024) as f32 / 512.0 - 0.5);
                    samples.extend((0..100).map(|step| sample(texture, at(step))));
                }
            }
        }
        samples
    }
    Rig::with_gpu(|gpu| {
        let pairs = samples(gpu).into_iter().zip(samples(&Rig::new())).enumerate();
        let different: Vec<_> = pairs.filter(|(_, (real, simulated))| real != simulated).collect();
        assert!(different.is_empty(), "{} differ: {different:?}", different.len());
    });
}
