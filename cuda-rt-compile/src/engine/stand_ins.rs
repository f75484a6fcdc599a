//! The standard headers, which NVRTC lacks, and those of ours that any kernel may include.

use std::collections::HashSet;

macro_rules! stand_ins {
    (
        files: [$($file:literal),*],
        aliases: [$($target:literal: [$($alias:literal),*]),*],
        from_cccl: [$($forwarded:literal),*]
    ) => {
        /// Each header's name and text. The code is under `cuda_rt/`, which marks it as not the user's.
        pub(super) const HEADERS: &[(&str, &str)] = &[
            $((concat!("cuda_rt/std/", $file), include_str!(concat!("std/", $file))),)*
            ("cuda_rt/philox.cuh", include_str!("std/philox.cuh")),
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
        "algorithm.h", "cccl.h", "complex.h", "cub.h", "cuda.h", "cufft.h", "float.h", "half_types.h",
        "host_as_device.h", "inttypes.h", "iterator.h", "like_nvcc.h", "limits.h", "math.h", "math_constants.h",
        "numeric_limits.h", "prelude.h", "stddef.h", "stdint.h", "stdlib.h"
    ],
    aliases: [
        "algorithm.h": ["algorithm"],
        "complex.h": ["complex"],
        "cub.h": ["cub/cub.cuh"],
        "cuda.h": ["cuda.h"],
        "float.h": ["float.h", "cfloat"],
        "inttypes.h": ["inttypes.h", "cinttypes"],
        "iterator.h": ["iterator"],
        "limits.h": ["limits.h", "climits"],
        "math.h": ["math.h", "cmath"],
        "numeric_limits.h": ["limits"],
        "stddef.h": ["stddef.h", "cstddef", "stdbool.h", "initializer_list", "new", "iostream"],
        "stdint.h": ["stdint.h", "cstdint"],
        "stdlib.h": [
            "stdlib.h", "cstdlib", "stdio.h", "cstdio", "string.h", "cstring", "memory.h", "assert.h", "cassert"
        ]
    ],
    from_cccl: ["array", "functional", "tuple", "type_traits", "utility"]
}

/// The header that every program starts with.
pub(super) const PRELUDE: &str = "cuda_rt/std/prelude.h";

/// The header that goes with `-default-device`.
pub(super) const HOST_AS_DEVICE: &str = "cuda_rt/std/host_as_device.h";

/// The header that follows the prelude in a program that does not compile without it.
pub(super) const LIKE_NVCC: &str = "cuda_rt/std/like_nvcc.h";

/// Where the stand-ins are, as diagnostics name it.
pub(super) const FOLDER: &str = "cuda_rt/std/";

/// Whether a stand-in has the name of a header of C or C++, as against one of ours or of CUDA's.
pub(super) fn is_standard_name(name: &str) -> bool {
    !name.starts_with("cuda") && !name.contains('/')
}

/// Whether a header of this name has a stand-in.
pub(super) fn has(name: &str) -> bool {
    HEADERS.iter().any(|header| header.0 == name)
}

/// The macros and the types that the prelude defines.
pub(super) fn prelude_names() -> impl Iterator<Item = &'static str> {
    const PARTS: [&str; 6] =
        ["prelude.h", "float.h", "limits.h", "math_constants.h", "stddef.h", "stdint.h"];
    let parts = HEADERS
        .iter()
        .filter(|(name, _)| name.strip_prefix(FOLDER).is_some_and(|it| PARTS.contains(&it)));
    parts.flat_map(|(_, text)| text.lines()).filter_map(|line| {
        let of_macro = line.strip_prefix("#define ").and_then(|rest| rest.split([' ', '(']).next());
        of_macro.or_else(|| line.strip_prefix("typedef ")?.strip_suffix(';')?.rsplit(' ').next())
    })
}

/// The standard headers that device code with these words evidently uses. Under nvcc nearly any
/// header of the host's brings them.
pub(super) fn implied_by(words: &HashSet<&str>) -> Vec<&'static str> {
    const STARTS: [(&str, &[&str]); 3] = [
        ("limits", &["numeric_limits"]),
        (
            "type_traits",
            &[
                "is_same",
                "is_integral",
                "is_floating",
                "is_arithmetic",
                "is_signed",
                "is_unsigned",
                "is_pointer",
                "enable_if",
                "conditional",
                "remove_c",
                "remove_ref",
                "decay",
                "integral_constant",
                "bool_constant",
                "true_type",
                "false_type",
                "make_unsigned",
                "make_signed",
            ],
        ),
        ("utility", &["declval", "make_pair", "index_sequence", "integer_sequence"]),
    ];
    let is_used = |(_, starts): &&(_, &[&str])| {
        words.iter().any(|word| starts.iter().any(|it| word.starts_with(it)))
    };
    STARTS
        .iter()
        .filter(|_| words.contains("std"))
        .filter(is_used)
        .map(|(header, _)| *header)
        .collect()
}
