//! Code that was compiled elsewhere: modules, linking and libraries.

use cuda_rt::module::{ArgumentList, JitOptions, JitReport, Module};
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::{Device, ErrorKind, Result};

use super::{assert_fails, shared, threads};
use crate::support::{assert_refused, own_context, stream};

type Store = (DevicePtr<u32>, u32);

/// Stores its argument plus the second of `offsets`, and counts its launches.
const STORE: &str = "
    .visible .global .align 4 .u32 launches;
    .visible .const .align 4 .u32 offsets[2] = {0, 100};
    .visible .entry store(.param .u64 target, .param .u32 value) {
        .reg .u64 %address;
        .reg .u32 %r<3>;
        ld.param.u64 %address, [target];
        ld.param.u32 %r0, [value];
        ld.const.u32 %r1, [offsets + 4];
        add.u32 %r0, %r0, %r1;
        st.u32 [%address], %r0;
        atom.global.add.u32 %r2, [launches], 1;
        ret;
    }
    .visible .entry idle() { ret; }";

const CALLER: &str = "
    .extern .func (.param .u32 result) twice(.param .u32 number);
    .visible .entry store(.param .u64 target, .param .u32 value) {
        .reg .u64 %address;
        .reg .u32 %r;
        .param .u32 given;
        .param .u32 returned;
        ld.param.u64 %address, [target];
        ld.param.u32 %r, [value];
        st.param.u32 [given], %r;
        call (returned), twice, (given);
        ld.param.u32 %r, [returned];
        st.u32 [%address], %r;
        ret;
    }";

const CALLEE: &str = "
    .visible .func (.param .u32 result) twice(.param .u32 number) {
        .reg .u32 %r;
        ld.param.u32 %r, [number];
        add.u32 %r, %r, %r;
        st.param.u32 [result], %r;
        ret;
    }";

pub fn ptx(body: &str) -> String {
    format!(".version 7.0\n.target sm_75\n.address_size 64\n{body}\n")
}

fn load(context: &Context, code: impl AsRef<[u8]>) -> Result<Module> {
    Ok(load_with(context, code, &JitOptions::new())?.0)
}

fn load_with(
    context: &Context,
    code: impl AsRef<[u8]>,
    options: &JitOptions,
) -> Result<(Module, JitReport)> {
    unsafe { context.load_module(code, options) }
}

fn link<const N: usize>(
    context: &Context,
    inputs: [(&str, impl AsRef<[u8]>); N],
    options: &JitOptions,
) -> Result<Vec<u8>> {
    Ok(unsafe { context.link(inputs, options)? }.0)
}

/// What the module's kernel `store` makes of 7.
fn stored_by(module: &Module) -> Result<u32> {
    let stream = module.context().new_stream()?;
    let mut target = stream.zeros(1)?;
    unsafe { module.kernel::<Store>("store")?.launch(&stream, threads(1), (&mut target, 7))? };
    Ok(stream.download(&target)?[0])
}

/// A fatbin with one uncompressed entry of PTX 7.0 for compute capability 7.5.
fn fatbin(ptx: &str) -> Vec<u8> {
    let mut payload = ptx.as_bytes().to_vec();
    payload.resize((ptx.len() + 1).next_multiple_of(8), 0);
    let size = payload.len() as u64;
    let header = [0x0010_0001_ba55_ed50, 80 + size];
    let entry = [0x0000_0050_0101_0001, size, 64 << 32, 75 << 32 | 7 << 16, 0, 0x11, 0, 0, 72, 0];
    header.into_iter().chain(entry).flat_map(u64::to_le_bytes).chain(payload).collect()
}

#[test]
fn ptx_loads_however_it_was_saved() -> Result<()> {
    let context = Context::auto()?;
    let plain = ptx(STORE);
    for text in [format!("\u{feff}{}", plain.replace('\n', "\r\n")), format!("{plain}\0"), plain] {
        assert_eq!(stored_by(&context.load_ptx(text)?)?, 107);
    }
    Ok(())
}

#[test]
fn a_small_stack_is_enough_to_load_ptx() -> Result<()> {
    let context = Context::auto()?;
    let thread = std::thread::Builder::new().stack_size(48 << 10);
    let load = move || context.load_ptx(ptx(STORE));
    assert_eq!(stored_by(&thread.spawn(load).unwrap().join().unwrap()?)?, 107);
    Ok(())
}

#[test]
fn variables_are_ordered_with_launches_on_other_streams() -> Result<()> {
    let first = stream()?;
    let second = stream()?;
    let module = first.context().load_ptx(ptx(STORE))?;
    module.variable("offsets")?.write(&first, &[0_u32, 30])?;
    let store = module.kernel::<Store>("store")?;
    let mut target = second.zeros(1)?;
    unsafe { store.launch(&second, threads(1), (&mut target, 7))? };
    assert_eq!(module.variable::<u32>("launches")?.read(&first)?, 1);
    assert_eq!(second.download(&target)?, [37]);
    assert_eq!(module.variable_address::<u16>("offsets")?.1, 4);

    assert_refused(module.variable::<u64>("launches"), &["4 bytes", "u64"]);
    assert_refused(module.variable::<[u32; 1]>("offsets"), &["`offsets`"]);
    assert_refused(module.variable_address::<u64>("launches"), &["4 bytes", "u64"]);
    assert_fails(module.variable::<u8>("nope"), ErrorKind::NotFound, &["`nope`"]);
    Ok(())
}

#[test]
fn a_kernel_keeps_its_module_and_is_refused_on_another_context() -> Result<()> {
    let stream = stream()?;
    let store = stream.context().load_ptx(ptx(STORE))?.kernel::<Store>("store")?;
    assert_eq!((store.name(), stored_by(&store.module())?), ("store", 107));
    let elsewhere = own_context()?.new_stream()?;
    let launch = unsafe { store.launch(&elsewhere, threads(1), (&mut elsewhere.zeros(1)?, 1)) };
    assert_refused(launch, &["the kernel", "another context"]);
    Ok(())
}

#[test]
fn kernels_are_listed_and_their_parameters_checked() -> Result<()> {
    let module = Context::auto()?.load_ptx(ptx(STORE))?;
    assert_eq!(module.kernel_names()?, ["idle", "store"]);
    assert_fails(module.kernel::<()>("stor"), ErrorKind::NotFound, &["`stor`", "idle, store"]);
    assert_refused(module.kernel::<(DevicePtr<u32>,)>("store"), &["[8, 4]", "[8]"]);
    assert_refused(module.kernel::<(DevicePtr<u32>, u64)>("store"), &["[8, 4]", "[8, 8]"]);
    module.kernel::<()>("idle").map(drop)
}

#[test]
fn an_old_driver_launches_kernels_that_it_cannot_list() -> Result<()> {
    let simulator = Simulator::builder().driver_version(12000).build().unwrap();
    let module = Device::simulated(&simulator, 0)?.primary_context()?.load_ptx(ptx(STORE))?;
    assert_fails(module.kernel_names(), ErrorKind::Unsupported, &["12.4"]);
    assert_eq!(stored_by(&module)?, 107);
    Ok(())
}

#[test]
fn bad_code_is_refused_with_the_reason() -> Result<()> {
    let context = Context::auto()?;
    let broken = context.load_ptx(ptx(".visible .entry broken() { ret; } @@@"));
    assert_fails(broken, ErrorKind::Compile, &["line 4"]);
    assert_refused(context.load_ptx("__global__ void f() {}"), &["KernelSource"]);
    assert_refused(context.load_ptx(""), &[".version"]);
    assert_refused(context.load_ptx(b"\xff\xfe.\0v\0"), &["UTF-8"]);
    assert_refused(load(&context, b"!<arch>\n"), &["link"]);

    let image = shared::add_handle().image("sm_80")?;
    assert_refused(context.load_ptx(image.cubin().unwrap()), &["`load_module`"]);
    for whole in [image.cubin().unwrap(), &fatbin(&ptx(STORE))] {
        for len in (4..whole.len()).step_by(61) {
            assert_refused(load(&context, &whole[..len]), &["cut short"]);
        }
    }
    Ok(())
}

#[test]
fn a_librarys_kernel_runs_in_any_context() -> Result<()> {
    let first = Context::auto()?;
    let second = own_context()?;
    let library = unsafe { first.load_library(ptx(STORE), &JitOptions::new())? };
    let store = library.kernel::<Store>("store")?;
    assert_eq!((store.name(), store.library()), ("store", &library));
    assert_fails(library.kernel::<()>("nope"), ErrorKind::NotFound, &["`nope`"]);
    assert_refused(library.kernel::<(u32,)>("store")?.load(&first), &["[8, 4] bytes"]);
    drop(library);
    for (context, value) in [(&first, 1), (&second, 2), (&first, 3)] {
        let stream = context.new_stream()?;
        let mut target = stream.zeros(1)?;
        unsafe { store.launch(&stream, threads(1), (&mut target, value))? };
        assert_eq!(stream.download(&target)?, [value + 100]);
    }
    Ok(())
}

#[test]
fn a_list_of_arguments_is_ordered_and_checked_like_a_tuple() -> Result<()> {
    let first = stream()?;
    let second = stream()?;
    let mut target = first.zeros::<u32>(1)?;
    let mut data = first.upload(&[1_u32, 2])?;
    let add = shared::add_handle().load(first.context())?;
    let mut list = ArgumentList::new();
    list.push::<DevicePtr<u32>>(&mut target);
    list.push::<u32>(7);
    let store = first.context().load_ptx(ptx(STORE))?.function("store", list.types())?;
    unsafe { store.launch_list(&second, threads(1), &mut list)? };
    let refused = unsafe { add.launch_list(&second, threads(1), &mut list) };
    assert_refused(refused, &["`add`", "(&mut [u32], u32)", "(DevicePtr<u32>, u32)"]);
    drop(list);
    assert_eq!(first.download(&target)?, [107]);

    let mut list = ArgumentList::new();
    list.push::<&mut [u32]>(&mut data);
    list.push::<u32>(10);
    unsafe { add.launch_list(&second, threads(2), &mut list)? };
    unsafe { add.launch_list(&first, threads(3), &mut list)? };
    assert_fails(first.synchronize(), ErrorKind::BadIndex, &["`data`"]);
    drop(list);
    assert_eq!(second.download(&data)?, [21, 22]);
    Ok(())
}

#[test]
fn a_library_serves_each_context_with_variables_of_its_own() -> Result<()> {
    let first = Context::auto()?;
    let second = own_context()?;
    let library = unsafe { first.load_library(ptx(STORE), &JitOptions::new().line_info(true))? };
    let here = library.module(&first)?;
    let there = library.module(&second)?;
    assert!(here == library.module(&first)? && here != there);
    assert_refused(library.module(&Context::simulated()?), &["another machine"]);
    drop(library);
    there.variable("offsets")?.write(&second.new_stream()?, &[0_u32, 1])?;
    assert_eq!((stored_by(&here)?, stored_by(&there)?), (107, 8));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn cubins_and_fatbins_load() -> Result<()> {
    let stream = stream()?;
    let context = stream.context().clone();
    let options = JitOptions::new().prefer_binary(true);
    assert_eq!(stored_by(&load_with(&context, fatbin(&ptx(STORE)), &options)?.0)?, 107);

    let (major, minor) = context.device().compute_capability()?;
    let image = shared::add_handle().image(&format!("sm_{major}{minor}"))?;
    let module = load(&context, image.cubin().unwrap())?;
    let name = module.kernel_names()?.into_iter().find(|name| name.contains("add_through"));
    let add = module.kernel::<Store>(&name.unwrap())?;
    let mut data = stream.zeros(1)?;
    unsafe { add.launch(&stream, threads(1), (&mut data, 9))? };
    assert_eq!(stream.download(&data)?, [9]);

    let other = shared::add_handle().image(if major == 7 { "sm_80" } else { "sm_75" })?;
    assert_fails(load(&context, other.code()), ErrorKind::Driver, &["another architecture"]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn options_reach_the_compiler_and_its_log_comes_back() -> Result<()> {
    // Each load is volatile and every value is needed at the end, so each wants a register.
    let each = |line: fn(usize) -> String| (0..64).map(line).collect::<String>();
    let loads = each(|n| format!("ld.volatile.u32 %r{n}, [%a + {}];", 4 * n));
    let stores = each(|n| format!("st.volatile.u32 [%a], %r{n};"));
    let hungry = ptx(&format!(
        "// {:?}\n.visible .entry hungry(.param .u64 p) {{
            .reg .u64 %a; .reg .u32 %r<64>; ld.param.u64 %a, [p]; {loads} {stores} ret; }}",
        // The driver keeps no log in its cache, so the text has to be new to it.
        std::time::SystemTime::now()
    ));
    let context = Context::auto()?;
    let registers = |options: JitOptions| -> Result<_> {
        let (module, report) = load_with(&context, &hungry, &options.verbose(true))?;
        let used = module.kernel::<(DevicePtr<u32>,)>("hungry")?.attributes()?.registers;
        assert!(report.log.contains(&format!("{used} registers")), "{report:?}");
        Ok(used)
    };
    assert!(registers(JitOptions::new())? > 64);
    assert!(registers(JitOptions::new().max_registers(32))? <= 32);

    let plain = JitOptions::new;
    let others = [
        plain().threads_per_block(64),
        plain().position_independent(true).line_info(true),
        plain().target(context.device().compute_capability()?),
    ];
    for options in others {
        assert_eq!(stored_by(&load_with(&context, ptx(STORE), &options)?.0)?, 107, "{options:?}");
    }
    let cached = hungry.replace("ld.volatile", "ld.global");
    let cubin = |options| link(&context, [("cached", &cached)], &options);
    let usual = cubin(plain().cache_loads_in_l1(true))?;
    assert!(usual == cubin(plain().cache_loads_in_l1(true))?);
    assert!(usual != cubin(plain().cache_loads_in_l1(false))?);
    assert!(usual != cubin(plain().cache_loads_in_l1(true).optimization(0))?);
    assert!(usual != cubin(plain().cache_loads_in_l1(true).debug_info(true))?);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn separately_compiled_code_links() -> Result<()> {
    let context = Context::auto()?;
    let options = JitOptions::new();
    let caller = ptx(CALLER).into_bytes();
    let callee = ptx(CALLEE);
    for callee in [fatbin(&callee), callee.into_bytes()] {
        let cubin = link(&context, [("caller", &caller), ("callee", &callee)], &options)?;
        assert_eq!(stored_by(&load(&context, cubin)?)?, 14);
    }
    let error = link(&context, [("caller", &caller)], &options).unwrap_err().to_string();
    assert!(error.contains("`caller`") && error.contains("twice"), "{error}");
    assert_refused(link(&context, [("notes.txt", "hello")], &options), &["`notes.txt`"]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn what_nvcc_makes_loads_and_links() -> Result<()> {
    let context = Context::auto()?;
    let folder = tempfile::tempdir().unwrap();
    let (major, minor) = context.device().compute_capability()?;
    let nvcc = |source: &str, options: &[&str]| {
        let input = folder.path().join("in.cu");
        let output = folder.path().join("out");
        std::fs::write(&input, source).unwrap();
        let mut command = std::process::Command::new("nvcc");
        command.args(options).arg(format!("-arch=sm_{major}{minor}")).arg(input).arg("-o");
        assert!(command.arg(&output).status().unwrap().success());
        let made = std::fs::read(&output).unwrap();
        std::fs::remove_file(output).map(|()| made).unwrap()
    };
    let callee = r#"extern "C" __device__ unsigned twice(unsigned n) { return 2 * n; }"#;
    let store = r#"extern "C" __global__ void store(unsigned* to, unsigned n) {
        __shared__ volatile unsigned large[10000];
        large[n] = twice(n);
        *to = large[n];
    }"#;
    for kind in ["-fatbin", "-cubin"] {
        let code = nvcc(&format!("{callee}\n{store}"), &[kind]);
        assert_eq!(stored_by(&load(&context, &code)?)?, 14, "{kind}");
        let library = unsafe { context.load_library(code, &JitOptions::new())? };
        assert_eq!(stored_by(&library.module(&context)?)?, 14, "{kind}");
    }
    for kind in ["-fatbin", "-cubin", "-c", "-lib"] {
        let inputs =
            [("main", ptx(CALLER).into_bytes()), (kind, nvcc(callee, &[kind, "-rdc=true"]))];
        let cubin = link(&context, inputs, &JitOptions::new())?;
        assert_eq!(stored_by(&load(&context, cubin)?)?, 14, "{kind}");
    }
    Ok(())
}
