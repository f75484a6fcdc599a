//! The README and the manual, as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    algorithms: "algorithms.md",
    coming_from: "coming-from.md",
    debugging: "debugging.md",
    deployment: "deployment.md",
    graphs: "graphs.md",
    kernels: "kernels.md",
    memory: "memory.md",
    porting: "porting.md",
    profiling: "profiling.md",
    safety: "safety.md",
    streams: "streams.md",
    tensors: "tensors.md",
    testing: "testing.md",
    textures: "textures.md",
    tuning: "tuning.md",
}

#[cfg(feature = "interop")]
pages! {
    interop: "interop.md",
}
