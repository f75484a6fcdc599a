//! The profile: its counts against sums made by hand, and the ways to show it.

use cuda_rt::Result;
use cuda_rt::compile::KernelSource;
use cuda_rt::prelude::*;
use cuda_rt::sim::{Counts, Profile};

use super::{on, settings};
use crate::support::{child, expect_pass, is_child};

const SOURCE: &str = r#"__global__ void k(int* data) {
    int t = threadIdx.x, kept[64];
    for (int i = 0; i < 64; i++) kept[i] = t + i;
    // A line with no code.
    int sum = kept[data[0]];
    if (t % 32 < 8) sum += data[32 * t]; // </td><script>alert("&")</script>
    atomicAdd(data + 4096 + t % 2, sum);
}"#;

/// Launches `source`'s kernel `k` twice.
fn run(stream: &Stream, source: &str, config: LaunchConfig) -> Result<()> {
    let kernel = KernelSource::new(source).kernel::<(DevicePtr<i32>,)>("k")?;
    let mut data = stream.zeros::<i32>(8192)?;
    // SAFETY: the kernels keep within 8,192 elements.
    (0..2).try_for_each(|_| unsafe { kernel.launch(stream, config, (&mut data,)) })?;
    stream.synchronize()
}

fn profile_of(source: &str, config: LaunchConfig) -> Result<Profile> {
    let simulator = settings().profile(true).build().unwrap();
    run(&on(&simulator)?, source, config)?;
    Ok(simulator.profile())
}

#[test]
fn lines_add_up_over_warps_cores_and_launches() -> Result<()> {
    const WARPS: u64 = 2 * 500 * 2;
    let profile = profile_of(SOURCE, LaunchConfig::new(500, 64))?;
    let line = |number| -> Counts { **profile.lines().find(|it| it.number == number).unwrap() };
    assert_eq!(line(3).local_bytes, WARPS * 32 * 64 * 4);
    assert_eq!((line(5).local_bytes, line(5).global_sectors), (WARPS * 32 * 4, WARPS));
    assert_eq!((line(6).global_sectors, line(6).ideal_global_sectors), (WARPS * 8, WARPS));
    assert_eq!((line(7).atomics, line(7).atomic_conflicts), (WARPS * 32, WARPS * 30));
    assert_eq!(line(7).lanes_per_instruction(), 32.0);
    assert!((8.0..32.0).contains(&line(6).lanes_per_instruction()));
    assert!(profile.lines().all(|line| line.number != 4));
    assert_eq!(profile.kernel("k").unwrap().launches, 2);
    Ok(())
}

#[test]
fn registers_spills_and_occupancy_are_the_assemblers() -> Result<()> {
    let source = |bounds: &str| {
        format!(
            "__global__ void {bounds} k(int* data) {{
                volatile int* v = data;
                int held[100];
                _Pragma(\"unroll\") for (int i = 0; i < 100; i++) held[i] = v[i];
                _Pragma(\"unroll\") for (int i = 0; i < 100; i++) v[100 + i] = held[99 - i];
            }}"
        )
    };
    let free = profile_of(&source(""), LaunchConfig::new(1, 256))?;
    let kernel = free.kernel("k").unwrap();
    // Between 100 and 128 registers, two such blocks fit where eight could.
    assert!((100..=128).contains(&kernel.registers.unwrap()), "{free}");
    assert_eq!((kernel.spill_bytes, kernel.occupancy), (Some(0), 0.25));

    let bound = profile_of(&source("__launch_bounds__(1024, 2)"), LaunchConfig::new(1, 256))?;
    let kernel = bound.kernel("k").unwrap();
    assert_eq!((kernel.registers, kernel.occupancy), (Some(32), 1.0));
    assert!(kernel.spill_bytes > Some(0) && bound.to_string().contains("Registers spill"));
    Ok(())
}

#[test]
fn the_text_lists_the_worst_first_and_the_page_keeps_source_as_text() -> Result<()> {
    let profile = profile_of(&SOURCE.replace("</td>", "\x1b[2J</td>"), LaunchConfig::new(1, 64))?;
    let text = profile.to_string();
    let place = |words| text.find(words).unwrap_or_else(|| panic!("no {words:?} in:\n{text}"));
    assert!(place(":3: 32768 bytes of local") < place(":7: 120 of 128 atomics"));
    assert!(place("Combine the values") < place(":6: 32 global sectors where 4 would do"));
    assert!(place("| atomicAdd(data") < place("Let neighbouring threads"));

    let page = profile.to_html();
    assert!(page.contains("&#60;script&#62;alert(&#34;&#38;&#34;)"), "{page}");
    assert!(page.contains("// A line with no code.") && !page.contains("<script"));
    assert!(!page.contains('\x1b') && !text.contains('\x1b'));
    Ok(())
}

#[test]
fn a_checked_kernel_shows_only_the_users_lines() -> Result<()> {
    #[kernel(checked, helpers = "__device__ int spread(int t) {\n return t * t * 32;\n}")]
    fn gather(data: &[i32], out: &mut [i32]) {
        "out[threadIdx.x] = data[spread(threadIdx.x)];"
    }
    let simulator = settings().profile(true).build().unwrap();
    let stream = on(&simulator)?;
    gather(&stream, LaunchConfig::new(1, 8), &stream.zeros(2048)?, &mut stream.zeros(8)?)?;
    stream.synchronize()?;

    let profile = simulator.profile();
    let total = profile.kernel("gather").unwrap().total();
    assert_eq!((total.global_sectors, total.ideal_global_sectors), (8 + 1, 1 + 1));
    assert!(profile.lines().all(|line| line.file == file!()), "{profile:?}");
    let page = profile.to_html();
    assert!(page.contains("int spread(int t) { return t * t * 32; }"), "{page}");
    assert!(!page.contains("#line") && !page.contains("cuda_rt"), "{page}");
    Ok(())
}

#[test]
fn nothing_is_counted_unasked() -> Result<()> {
    let simulator = settings().profile(false).build().unwrap();
    run(&on(&simulator)?, SOURCE, LaunchConfig::new(1, 32))?;
    assert_eq!(simulator.profile().kernels().count(), 0);
    assert!(simulator.profile().to_string().contains("profile(true)"));
    Ok(())
}

#[test]
fn the_variable_has_any_program_write_the_profile_of_all_its_simulators() -> Result<()> {
    const VARIABLE: &str = "CUDA_RT_SIM_PROFILE";
    if is_child() {
        for _ in 0..2 {
            match Context::simulated() {
                Ok(context) => {
                    run(&context.new_stream()?, SOURCE, LaunchConfig::new(1, 32))?;
                    std::mem::forget(context);
                }
                Err(error) => println!("{error}"),
            }
        }
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let run_with = |path: &std::path::Path| expect_pass(child().env(VARIABLE, path).spawn());
    for (name, start) in [("out.txt", "kernel `k`: 4 launches"), ("out.html", "<!DOCTYPE html>")] {
        let path = folder.path().join(name);
        run_with(&path);
        let written = std::fs::read_to_string(path).unwrap();
        assert!(written.starts_with(start) && written.contains("4 launches"), "{written}");
    }
    for bad in [folder.path().join("missing/out.txt"), "1".into()] {
        let said = run_with(&bad);
        assert!(said.contains(VARIABLE) && said.contains("can be written"), "{said}");
    }
    Ok(())
}
