use cuda_rt::prelude::*;

#[kernel(blocks = 32, trusted, 7)]
fn unknown() { "" }

#[kernel(block = 32, block = 64, source = "")]
fn misplaced() { "" }

#[kernel(name("k"), defines = 3, unsafe(always), block(1, 2, 3, 4), shared_bytes = 1 helpers = "")]
fn malformed() { "" }

#[kernel(name = 3, helpers = include_str!("a.cuh"), include_dirs(env!("NO_SUCH_VARIABLE")))]
fn not_strings() { "" }

#[kernel(defines(T = float))]
fn define_of_a_path() { "" }

#[kernel(defines(A = "1\n2"))]
fn define_of_two_lines() { "" }

#[kernel(defines(A, A = 2, Ä), options("O3"))]
fn bad_values() { "" }

#[kernel(name = "k(); int x")]
fn not_a_name() { "" }

#[kernel(name = "k_{U}")]
fn no_such_generic<T: DeviceCopy>() { "" }

#[kernel(launch_bounds(64))]
fn declared_in_cpp(#[grid_constant] n: i32) { "__global__ void declared_in_cpp(int n) {}" }

#[kernel(block = 0, shared_bytes = -1)]
fn out_of_range() { "" }

#[kernel(block = (64, 32))]
fn too_many_threads() { "" }

#[kernel(block = 256, launch_bounds(128, 0))]
fn over_its_bounds() { "" }

#[kernels(block = 32, source = "")]
mod levels {
    #[kernel(defines(A))]
    #[kernel(block = 32)]
    pub fn k();

    #[kernel(block = 32)]
    pub static mut V: i32;
}

fn main() {}
