//! Estimates pi on any number of GPUs: each rank sums its share of a series, and NCCL adds them up.
//!
//! Build it with `--features interop`, and start one process for each GPU:
//!
//! ```text
//! torchrun --nproc-per-node 8 --no-python all_reduce 127.0.0.1:29600
//! mpirun -n 16 all_reduce 10.0.0.1:29600
//! srun -n 16 all_reduce 10.0.0.1:29600
//! ```
//!
//! The argument is a free port on the machine of rank 0. A single process needs none.

use std::error::Error;
use std::time::Duration;

use cuda_rt::Device;
use cuda_rt::interop::nccl::{Communicator, Rank, Reduction, UniqueId};
use cuda_rt::interop::nvtx;
use cuda_rt::prelude::*;

const STRIPS: u64 = 1 << 26;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Each thread adds up some of the strips under `4 / (1 + x * x)`, from 0 to 1.
#[kernel(checked)]
fn integrate(rank: usize, ranks: usize, strips: u64, sums: &mut [f64]) {
    r#"
    size_t thread = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (thread >= sums.size()) return;
    double sum = 0;
    for (size_t i = rank * sums.size() + thread; i < strips; i += ranks * sums.size()) {
        double x = (i + 0.5) / strips;
        sum += 4 / (1 + x * x);
    }
    sums[thread] = sum / strips;
    "#
}

fn main() -> Result<(), Box<dyn Error>> {
    run(std::env::args().nth(1))
}

fn run(address: Option<String>) -> Result<(), Box<dyn Error>> {
    let rank = Rank::from_environment()?;
    // A launcher may show each process only its own GPU.
    let context = Context::new(rank.local % Device::all()?.len().max(1))?;
    let id = match address {
        Some(address) => UniqueId::exchange(address, rank, TIMEOUT)?,
        None if rank.count == 1 => UniqueId::new()?,
        None => return Err("give the host:port at which rank 0 is to meet the others".into()),
    };
    let communicator = Communicator::new(&context, id, rank, TIMEOUT)?;

    let stream = context.new_stream()?;
    stream.set_name(format_args!("rank {}", rank.index));
    let _range = nvtx::range("estimate pi");
    let mut sums = stream.alloc::<f64>(1 << 16)?;
    integrate(
        &stream,
        LaunchConfig::linear(sums.len()),
        rank.index,
        rank.count,
        STRIPS,
        &mut sums,
    )?;
    communicator.all_reduce_in_place(&stream, &mut sums, Reduction::Sum).issue()?;

    let pi: f64 = stream.download(&sums)?.iter().sum();
    assert!((pi - std::f64::consts::PI).abs() < 1e-10, "{pi} is not pi");
    println!("rank {} of {}: pi is {pi:.10}", rank.index, rank.count);
    Ok(())
}

#[cfg(test)]
#[path = "../tests/interop/ranks.rs"]
mod ranks;

#[test]
#[ignore = "needs a GPU and NCCL"]
fn examples_all_reduce() -> Result<(), Box<dyn Error>> {
    if let Some(address) = ranks::meeting_place() {
        return run(Some(address));
    }
    for launcher in [
        ranks::TORCHRUN,
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
        ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
    ] {
        for (index, printed) in ranks::start("examples_all_reduce", launcher, 2).iter().enumerate()
        {
            assert!(printed.contains(&format!("rank {index} of 2: pi is 3.14159")), "{printed}");
        }
    }
    Ok(())
}

#[test]
fn examples_all_reduce_compiles() -> cuda_rt::Result<()> {
    integrate_handle().check("sm_90").map(drop)
}
