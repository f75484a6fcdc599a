//! The standard headers, which NVRTC lacks.

macro_rules! stand_ins {
    (
        files: [$($file:literal),*],
        aliases: [$($target:literal: [$($alias:literal),*]),*],
        from_cccl: [$($forwarded:literal),*]
    ) => {
        /// Each header's name and text. The code is under `cuda_rt/`, which marks it as not the user's.
        pub(super) const HEADERS: &[(&str, &str)] = &[
            $((concat!("cuda_rt/std/", $file), include_str!(concat!("std/", $file))),)*
            $($(($alias, concat!("#include <cuda_rt/std/", $target, ">\n")),)*)*
            $((
                $forwarded,
                concat!("#include <cuda/std/", $forwarded, ">\n#include <cuda_rt/std/cccl.h>\n"),
            ),)*
        ];

        /// The standard headers for which one of CCCL's stands in.
        pub(super) const FROM_CCCL: &[&str] = &[$($forwarded),*];
    };
}

stand_ins! {
    files: [
        "algorithm.h", "cccl.h", "cuda.h", "float.h", "host_as_device.h", "iterator.h", "limits.h", "math.h", "math_constants.h",
        "numeric_limits.h", "prelude.h", "stddef.h", "stdint.h", "stdlib.h"
    ],
    aliases: [
        "algorithm.h": ["algorithm"],
        "cuda.h": ["cuda.h"],
        "float.h": ["float.h", "cfloat"],
        "iterator.h": ["iterator"],
        "limits.h": ["limits.h", "climits"],
        "math.h": ["math.h", "cmath"],
        "numeric_limits.h": ["limits"],
        "stddef.h": ["stddef.h", "cstddef", "stdbool.h", "initializer_list", "new", "iostream"],
        "stdint.h": ["stdint.h", "cstdint", "inttypes.h", "cinttypes"],
        "stdlib.h": [
            "stdlib.h", "cstdlib", "stdio.h", "cstdio", "string.h", "cstring", "assert.h", "cassert"
        ]
    ],
    from_cccl: ["array", "complex", "functional", "tuple", "type_traits", "utility"]
}

/// The header that every program starts with.
pub(super) const PRELUDE: &str = "cuda_rt/std/prelude.h";

/// The header that goes with `-default-device`.
pub(super) const HOST_AS_DEVICE: &str = "cuda_rt/std/host_as_device.h";

/// Where the stand-ins are, as diagnostics name it.
pub(super) const FOLDER: &str = "cuda_rt/std/";

/// Whether a stand-in has the name of a header of C or C++, as against one of ours or of CUDA's.
pub(super) fn is_standard_name(name: &str) -> bool {
    !name.starts_with("cuda")
}
