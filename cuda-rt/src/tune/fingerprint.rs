//! A digest of what a tuner's candidates are, wherever their files lie.
//!
//! This is part of the stored format: changing it makes every program tune again.

use cuda_rt_compile::signature::Kernel;
use twox_hash::XxHash3_128;

use super::Candidate;

pub(super) fn of<C>(candidates: &[Candidate<C>]) -> u128 {
    let mut listing = Listing::default();
    for candidate in candidates {
        listing.add("candidate", &candidate.label);
        for kernel in &candidate.kernels {
            kernel.describe(|kernel| listing.add_kernel(kernel));
        }
    }
    XxHash3_128::oneshot(listing.0.as_bytes())
}

#[derive(Default)]
struct Listing(String);

impl Listing {
    fn add(&mut self, kind: &str, text: &str) {
        self.0 += &format!("{kind} {} {text}\n", text.len());
    }

    fn add_code(&mut self, kind: &str, code: &str) {
        let lines: Vec<_> = code.lines().filter(|line| !line.starts_with("#line ")).collect();
        self.add(kind, &lines.join("\n"));
    }

    fn add_kernel(&mut self, kernel: &Kernel<'_>) {
        let unit = kernel.unit;
        self.add("kernel", &kernel.instance_name());
        kernel.cpp_name.iter().for_each(|name| self.add("name", name));
        kernel.parameters.iter().for_each(|it| self.add(it.name, &it.ty.to_string()));
        kernel.body.iter().for_each(|body| self.add_code("body", body.text));
        unit.sources.iter().for_each(|source| self.add_code("source", source.text));
        unit.headers.iter().for_each(|header| self.add_code("header", header.text));
        unit.defines.iter().for_each(|it| self.add("define", &[it.name, it.value].join(" ")));
        unit.options.iter().for_each(|option| self.add("option", option));

        let [x, y, z] = kernel.block.unwrap_or_default();
        let bounds = kernel.launch_bounds.map(|it| (it.max_threads, it.min_blocks.unwrap_or(0)));
        let (threads, blocks) = bounds.unwrap_or_default();
        self.add("shape", &format!("{x} {y} {z} {} {threads} {blocks}", kernel.shared_bytes));
    }
}
