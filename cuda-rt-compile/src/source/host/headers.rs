//! Which includes stay in a program whose host code is set aside. The others count as empty.
//!
//! A list decides, and not what is on the disk: a toolkit has the headers of cuBLAS and Debian's has
//! those of the C library, none of which NVRTC can compile.

use super::Separation;
use crate::source::Directive;
use crate::source::outline::{Code, Place};

/// How the names of CUDA's headers for device code start.
const FOR_DEVICE: [&str; 26] = [
    "builtin_types.h",
    "channel_descriptor.h",
    "cooperative_groups",
    "crt/",
    "cuComplex.h",
    "cuda/",
    "cuda_awbarrier",
    "cuda_bf16.h",
    "cuda_device_runtime_api.h",
    "cuda_fp",
    "cuda_pipeline",
    "cuda_rt/",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_",
    "driver_types.h",
    "host_defines.h",
    "library_types.h",
    "math_constants.h",
    "mma.h",
    "nv/",
    "sm_",
    "surface_",
    "texture_",
    "vector_functions.h",
    "vector_types.h",
];

/// Libraries that take long to parse or to fetch: how their headers start, and how the words start
/// by which device code uses them.
const IF_NAMED: [(&str, &[&str]); 10] = [
    ("cub/", &["cub", "CUB_", "Block", "Warp"]),
    ("curand_kernel.h", &["curand"]),
    ("curand_normal.h", &["curand"]),
    ("curand_uniform.h", &["curand"]),
    ("curand_philox4x32_x.h", &["curand"]),
    ("cute/", &["cute", "CUTE_"]),
    ("cutlass/", &["cutlass", "CUTLASS_", "cute"]),
    ("thrust/functional.h", &["thrust"]),
    ("thrust/pair.h", &["thrust"]),
    ("thrust/tuple.h", &["thrust"]),
];

/// The parts of those libraries that launch kernels or print.
const HOST_PARTS: [&str; 4] =
    ["cub/device/", "cub/util_allocator", "cub/util_device", "cutlass/util/"];

/// Host libraries whose headers bring types that kernels use, and what stands in for them.
const BRING_TYPES: [(&[&str], &str); 2] = [
    (
        &["cublas", "cudnn", "cusparse", "nccl", "torch/", "ATen/", "c10/"],
        "cuda_rt/std/half_types.h",
    ),
    (&["cufft"], "cuda_rt/std/cufft.h"),
];

/// A header that counts as empty.
pub(crate) struct Absent<'a> {
    pub(crate) name: &'a str,
    /// Whether its name is in quotes, as the user's own are.
    pub(crate) is_quoted: bool,
    /// Where it is included.
    pub(crate) place: Place<'a>,
    pub(super) file: usize,
    pub(super) directive: Directive<'a>,
}

impl Absent<'_> {
    /// The directive to put in its place, which may be none.
    pub(super) fn replacement(&self) -> String {
        let brings =
            |(starts, _): &&(&[&str], _)| starts.iter().any(|it| self.name.starts_with(it));
        BRING_TYPES
            .iter()
            .find(brings)
            .map(|(_, ours)| format!("#include <{ours}>"))
            .unwrap_or_default()
    }
}

/// Whether a header is ours, or of a library that is written for NVRTC. Those are left as they are.
pub(crate) fn is_library(code: &Code<'_>) -> bool {
    let path = code
        .directives
        .first()
        .filter(|(_, it)| it.keyword() == "line")
        .and_then(|(_, it)| it.tokens.get(3));
    let is_cutlass = path.is_some_and(|path| {
        ["include/cute/", "include/cutlass/"].iter().any(|it| path.text.contains(it))
            && !path.text.contains("tools/util/")
    });
    code.name.starts_with("cuda_rt/") || is_cutlass
}

impl<'a> Separation<'a> {
    /// The includes that count as empty. `is_supplied` says what the compiler has besides CUDA's own.
    pub(crate) fn absent_headers(&self, is_supplied: &dyn Fn(&str) -> bool) -> Vec<Absent<'a>> {
        let is_named = IF_NAMED.map(|(_, words)| {
            self.named.iter().any(|word| words.iter().any(|it| word.starts_with(it)))
        });
        let stays = |name: &str| {
            let starts = |start: &&str| name.starts_with(start);
            if self.outline.headers.contains_key(name) {
                return true;
            }
            match IF_NAMED.iter().position(|(start, _)| starts(start)) {
                Some(library) => is_named[library] && !HOST_PARTS.iter().any(starts),
                None => is_supplied(name) || FOR_DEVICE.iter().any(starts),
            }
        };
        let mut absent = Vec::new();
        for (file, code) in
            self.outline.files.iter().enumerate().filter(|(_, code)| !is_library(code))
        {
            for ((_, directive), &place) in code.directives.iter().zip(&code.directive_places) {
                if let Some(name) = directive
                    .header()
                    .filter(|name| directive.keyword() == "include" && !stays(name))
                {
                    let is_quoted = directive.operand().starts_with('"');
                    absent.push(Absent {
                        name,
                        is_quoted,
                        place,
                        file,
                        directive: directive.clone(),
                    });
                }
            }
        }
        absent
    }
}
