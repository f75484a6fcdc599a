//! The `cuda-rt` command: what this machine has, what is wrong with it, the kernel cache, and bindings.

mod bind;
mod doctor;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command};
use cuda_rt::Device;
use cuda_rt_compile::{Arch, Cache, Target, nvrtc_needs};
use cuda_rt_sys::driver::Driver;
use cuda_rt_sys::nvrtc;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn command() -> Command {
    let cuda = Arg::new("cuda")
        .long("cuda")
        .value_name("MAJOR")
        .value_parser(clap::value_parser!(u32).range(12..=13))
        .help("The version of CUDA, 12 or 13 [default: the driver's]");
    let cache = Command::new("cache")
        .about("Looks after the cache of compiled kernels")
        .arg_required_else_help(true)
        .subcommand(Command::new("info").about("Shows where it is and how much it holds"))
        .subcommand(Command::new("clear").about("Removes every compiled kernel"));
    Command::new("cuda-rt")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Checks and sets up a machine for programs that use cuda-rt")
        .arg_required_else_help(true)
        .subcommand(Command::new("doctor").about("Checks the driver, NVRTC and the cache, and runs a kernel"))
        .subcommand(Command::new("devices").about("Lists the GPUs"))
        .subcommand(
            Command::new("install")
                .about("Installs NVRTC into the cache folder through pip, and prints the library's path")
                .arg(cuda),
        )
        .subcommand(cache)
        .subcommand(bind::command())
}

fn main() -> ExitCode {
    let Err(error) = run(&command().get_matches(), &mut io::stdout()) else {
        return ExitCode::SUCCESS;
    };
    if error
        .downcast_ref::<io::Error>()
        .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        let _ = writeln!(io::stderr(), "error: {error}");
    }
    ExitCode::FAILURE
}

fn run(arguments: &ArgMatches, out: &mut impl Write) -> Result {
    match arguments.subcommand() {
        Some(("bind", arguments)) => bind::run(arguments, out)?,
        Some(("doctor", _)) => doctor::run(out)?,
        Some(("devices", _)) => writeln!(out, "{}", devices()?)?,
        Some(("install", arguments)) => {
            let needs = match arguments.get_one::<u32>("cuda") {
                Some(major) => nvrtc::Needs::of_driver(Some(major * 1000)),
                None => needs_of_first_gpu(driver_version().ok()),
            };
            let install = nvrtc::install(needs)?;
            writeln!(out, "{}", install.library().display())?;
        }
        Some(("cache", arguments)) => {
            let cache = Cache::open()?;
            if arguments.subcommand_name() == Some("clear") {
                cache.clear()?;
            }
            writeln!(out, "{}", describe_cache(&cache))?;
        }
        _ => command().print_help()?,
    }
    Ok(())
}

fn devices() -> Result<String> {
    let describe = |device: &Device| {
        let (major, minor) = device.compute_capability()?;
        Ok(format!(
            "{}: {}, sm_{major}{minor}, {} multiprocessors, {} MiB",
            device.ordinal(),
            device.name()?,
            device.multiprocessor_count()?,
            device.total_memory()? >> 20
        ))
    };
    Ok(Device::all()?.iter().map(describe).collect::<Result<Vec<_>>>()?.join("\n"))
}

fn needs_of_first_gpu(driver: Option<u32>) -> nvrtc::Needs {
    let capability = Device::new(0).and_then(|device| device.compute_capability());
    match (driver, capability) {
        (Some(driver), Ok((major, minor))) => {
            nvrtc_needs(&Target::cubin(Arch::new(major, minor)).for_driver(driver))
        }
        _ => nvrtc::Needs::of_driver(driver),
    }
}

fn driver_version() -> Result<u32> {
    let driver = Driver::load().map_err(cuda_rt::Error::from)?;
    let mut version = 0;
    // SAFETY: the pointer is valid for the write, and the call needs no `cuInit`.
    unsafe { driver.cuDriverGetVersion(&mut version) }?;
    Ok(version.unsigned_abs())
}

fn describe_cache(cache: &Cache) -> String {
    let usage = cache.usage();
    let used = usage.bytes as f64 / f64::from(1 << 20);
    let folder = cache.folder().display();
    let limit = cache.limit() >> 20;
    format!("{folder}\nentries: {}, size: {used:.1} of {limit} MiB", usage.entries)
}
