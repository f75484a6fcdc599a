//! The procedural macros of cuda-rt. Use them through the `cuda-rt` crate, which alone is a stable
//! interface.
//!
//! A kernel passes through one module for each stage:
//!
//! - `ast`, `options` and `string` parse the item, its options and its string literals.
//! - `elementwise` turns a function in that form into the kernel that it stands for.
//! - `valid` refuses what cannot be a kernel.
//! - `unit` reads the C++ and its headers, and tells the forms apart.
//! - `compare` holds the signatures against the C++ declarations.
//! - `build_check`, with the feature of that name, has NVRTC check the C++.
//! - `expand` writes the launcher, the handle and the static description.
//!
//! `derive` is all of `#[derive(DeviceCopy)]`. Every stage reports to `errors` and carries on.

mod ast;
#[cfg(feature = "build-check")]
mod build_check;
mod compare;
mod derive;
mod elementwise;
mod errors;
mod expand;
mod names;
mod options;
mod string;
mod unit;
mod valid;

use proc_macro::TokenStream;

use crate::ast::Annotated;
use crate::errors::Errors;

/// Turns a function whose body is CUDA C++ into a typed launcher.
///
/// `fn saxpy(..)` becomes `fn saxpy(&Stream, LaunchConfig, ..) -> Result<()>`, which is `unsafe`
/// unless the kernel is `checked` or trusted, and `saxpy_handle()` gives everything but a launch.
///
/// The body is one string: either the kernel's
/// statements, or a whole source with its own `__global__` function. `#include` lines at the top
/// of the statements are moved out of the function. With `file`, the function has no body.
///
#[doc = include_str!("options.md")]
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    run(Annotated::of_function, options, item)
}

/// Binds the functions of a module to one C++ source, which is compiled once.
///
/// It takes the [options](macro@kernel#options) of a source: `file` or `source`, `bind_all`,
/// `checked`, `helpers`, `include_dirs`, `defines`, `options` and `crate`. Each function in the
/// module is a kernel, and may have the other options in a `#[kernel(..)]` of its own. A function
/// without a body names a kernel of the source; one with a body adds a kernel to it.
/// `static NAME: Type;` names a `__constant__` or `__device__` variable. Other items are kept.
#[proc_macro_attribute]
pub fn kernels(options: TokenStream, item: TokenStream) -> TokenStream {
    run(Annotated::of_module, options, item)
}

/// Lets kernels take a `#[repr(C)]` struct, or by value an enum without fields.
///
/// `#[device_copy(name = "..")]` gives the C++ name of the type, a field or a variant, and
/// `#[device_copy(crate = path)]` says where `cuda_rt` is, if the dependency is renamed.
/// `#[device_copy(opaque)]` on a struct has only its size and its alignment proved.
#[proc_macro_derive(DeviceCopy, attributes(device_copy))]
pub fn derive_device_copy(item: TokenStream) -> TokenStream {
    derive::device_copy(&syn::parse_macro_input!(item)).into()
}

type Parser =
    fn(proc_macro2::TokenStream, proc_macro2::TokenStream, &mut Errors) -> syn::Result<Annotated>;

fn run(parse: Parser, options: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut annotated = match parse(options.into(), item.clone().into(), &mut errors) {
        Ok(annotated) => annotated,
        Err(error) => return [error.into_compile_error().into(), item].into_iter().collect(),
    };
    valid::check(&annotated, &mut errors);
    let mut unit = unit::read(&annotated, &mut errors);
    let mut assertions = compare::signatures(&annotated, &unit, &mut errors);
    let warnings = with_nvrtc(&mut annotated, &mut unit, &mut errors);
    assertions.resize_with(annotated.functions.len(), Vec::new);
    match errors.finish() {
        Ok(()) => {
            let items = expand::items(&annotated, &unit, &assertions);
            warnings.into_iter().chain([items]).collect::<proc_macro2::TokenStream>().into()
        }
        Err(errors) => expand::stub(&annotated, &unit, errors).into(),
    }
}

/// The stages that run NVRTC. Returns items that raise its warnings.
#[cfg(feature = "build-check")]
fn with_nvrtc(
    annotated: &mut Annotated,
    unit: &mut unit::Unit,
    errors: &mut Errors,
) -> Option<proc_macro2::TokenStream> {
    let warnings = errors.is_empty().then(|| build_check::run(annotated, unit, errors));
    if let Some(option) = annotated.options.bind_all.filter(|_| errors.is_empty()) {
        build_check::bind_all::run(annotated, unit, option, errors);
    }
    warnings
}

#[cfg(not(feature = "build-check"))]
fn with_nvrtc(
    annotated: &mut Annotated,
    _: &mut unit::Unit,
    errors: &mut Errors,
) -> Option<proc_macro2::TokenStream> {
    if let Some(option) = annotated.options.bind_all {
        let message = "`bind_all` runs NVRTC during the build; enable cuda-rt's feature `build-check`, or paste what \
                       `cuda-rt bind FILE` prints";
        errors.at(option, message);
    }
    None
}
