//! Holds the profile to what Nsight Compute counts on a GPU.
//!
//! `ncu.txt` has a line for each kernel of `ncu.cu`: its name, and then an H200's [`METRICS`].

use std::collections::BTreeMap;
use std::process::Command;

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{on, ptx_of, settings};
use crate::support::{child, is_child};

const SOURCE: &str = include_str!("ncu.cu");
const RECORD_VARIABLE: &str = "CUDA_RT_RECORD_NCU";

const METRICS: &[&str] = &[
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_red.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
];

/// The kernels whose bank conflicts differ, for the reasons that the manual gives.
const DIFFERING: [&str; 2] = ["asynchronous_copies", "merged_by_the_assembler"];

fn names() -> impl Iterator<Item = &'static str> {
    SOURCE.lines().filter_map(|line| {
        let (start, rest) = line.split_once('(')?;
        ["KERNEL", "READS", "WRITES"].contains(&start).then(|| rest.split([',', ')']).next())?
    })
}

fn run_all(stream: &Stream) -> Result<()> {
    type Params = (DeviceConstPtr<f32>, DevicePtr<f32>);
    let module = stream.context().load_ptx(ptx_of::<Params>(SOURCE, "coalesced", "sm_90")?)?;
    let input = stream.zeros::<f32>(8192)?;
    let mut output = stream.zeros::<f32>(8192)?;
    for name in names() {
        let kernel = module.kernel::<Params>(name)?;
        // SAFETY: no kernel goes beyond 8,192 elements.
        unsafe { kernel.launch(stream, LaunchConfig::new(1, 128), (&input, &mut output))? };
    }
    stream.synchronize()
}

fn compare(record: &str) -> Result<()> {
    let simulator = settings().architecture("sm_90").profile(true).build().unwrap();
    run_all(&on(&simulator)?)?;
    let profile = simulator.profile();
    assert!(record.lines().filter_map(|line| line.split(' ').next()).eq(names()));
    for line in record.lines() {
        let (name, figures) = line.split_once(' ').unwrap();
        let figures: Vec<u64> = figures.split(' ').map(|figure| figure.parse().unwrap()).collect();
        let [loaded, stored, reduced, conflicts] = figures[..] else { panic!("{line}") };
        let total = profile.kernel(name).unwrap().total();
        assert_eq!(total.global_sectors, loaded + stored + reduced, "{name}");
        assert_eq!(
            total.bank_conflicts != conflicts,
            DIFFERING.contains(&name),
            "{line}: {total:?}"
        );
    }
    Ok(())
}

#[test]
fn the_profile_gives_the_recorded_counts() -> Result<()> {
    compare(include_str!("ncu.txt"))
}

#[test]
#[ignore = "needs an H100 or an H200, and ncu"]
fn the_profile_agrees_with_ncu() -> Result<()> {
    if is_child() {
        return run_all(&Context::new(0)?.new_stream()?);
    }
    let test = child();
    let output = Command::new("ncu")
        .args(["--csv", "--clock-control", "none", "--print-units", "base"])
        .args(["--metrics", &METRICS.join(",")])
        .arg(test.get_program())
        .args(test.get_args())
        .envs(test.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .output()
        .expect("ncu");
    let table = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{table}");

    // A row has the kernel's name in its fifth column, and ends in a metric, its unit and its value.
    let mut values = BTreeMap::new();
    for row in table.lines() {
        if let [_, _, _, _, kernel, .., metric, _, value] =
            row.split("\",\"").collect::<Vec<_>>()[..]
        {
            values.insert((kernel, metric), value.replace([',', '"'], ""));
        }
    }
    let line = |name| {
        let figures: Vec<_> =
            METRICS.iter().map(|&metric| values[&(name, metric)].as_str()).collect();
        format!("{name} {}\n", figures.join(" "))
    };
    let record: String = names().map(line).collect();
    if let Some(path) = std::env::var_os(RECORD_VARIABLE) {
        std::fs::write(path, &record).unwrap();
    }
    compare(&record)
}
