//! The settings of a simulated machine.

use std::path::Path;
use std::str::FromStr;

use cuda_rt_sys::driver::CUresult;

use super::Simulator;
use crate::architecture::Architecture;
use crate::machine::Settings;
use crate::profile::record_for_file;

const MAX_DEVICES: usize = 64;

/// Describes a [`Simulator`].
///
/// A setting that is not given here comes from its environment variable, or else is the default.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SimulatorBuilder {
    architecture: Option<String>,
    profile: Option<bool>,
    devices: Option<usize>,
    memory_limit: Option<usize>,
    memory_pools: Option<bool>,
    seed: Option<u64>,
    strict: Option<bool>,
    stop_at_nan: Option<bool>,
    instruction_budget: Option<u64>,
    driver_version: Option<u32>,
    init_failure: Option<CUresult>,
}

/// A setting of the simulator, or its environment variable, has a value that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the simulator cannot use {value:?} for {setting}: it must be {expected}")]
pub struct SettingError {
    setting: &'static str,
    value: String,
    expected: &'static str,
}

/// The settings in force.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Config {
    pub(crate) architecture: Architecture,
    pub(crate) devices: usize,
    pub(crate) memory_limit: usize,
    pub(crate) memory_pools: bool,
    pub(crate) driver_version: u32,
    pub(crate) init_failure: Option<CUresult>,
    pub(crate) kernels: Settings,
}

impl SimulatorBuilder {
    /// The GPU to model (`CUDA_RT_SIM_ARCH`): `"sm_75"`, the default `"sm_80"`, `"sm_86"`,
    /// `"sm_87"`, `"sm_89"`, or `"sm_90"`, which is the same GPU as `"sm_90a"`.
    pub fn architecture(self, name: &str) -> Self {
        Self { architecture: Some(name.into()), ..self }
    }

    /// Counts what each line of each kernel does, for [`Simulator::profile`].
    ///
    /// `CUDA_RT_SIM_PROFILE=file` turns this on too, and has the process write the profile of all
    /// its simulators to that file as it exits: a web page if the name ends in `.html`, else text.
    pub fn profile(self, profile: bool) -> Self {
        Self { profile: Some(profile), ..self }
    }

    /// How many devices there are, up to 64 (`CUDA_RT_SIM_DEVICES`, by default 1).
    pub fn devices(self, count: usize) -> Self {
        Self { devices: Some(count), ..self }
    }

    /// Each device's memory in bytes (`CUDA_RT_SIM_MEMORY`, by default 4 GiB).
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Whether the devices have memory pools, as most real ones do (`CUDA_RT_SIM_POOLS`, by default 1).
    pub fn memory_pools(self, present: bool) -> Self {
        Self { memory_pools: Some(present), ..self }
    }

    /// Chooses among the legal orders of streams, graph nodes and warps (`CUDA_RT_SIM_SEED`).
    ///
    /// With 0, the default, unordered work runs in the reverse of the order in which it was issued.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Also reports uses of undefined values, races in global memory, divergent barriers, and
    /// accesses that a kernel's arguments do not allow (`CUDA_RT_SIM_STRICT=1`).
    pub fn strict(self, strict: bool) -> Self {
        Self { strict: Some(strict), ..self }
    }

    /// Stops a kernel at the first instruction that makes a NaN (`CUDA_RT_SIM_NAN=1`).
    pub fn stop_at_nan(self, stop: bool) -> Self {
        Self { stop_at_nan: Some(stop), ..self }
    }

    /// How many warp instructions one block may execute before its kernel counts as
    /// runaway (`CUDA_RT_SIM_BUDGET`).
    pub fn instruction_budget(self, instructions: u64) -> Self {
        Self { instruction_budget: Some(instructions), ..self }
    }

    /// The version that the driver claims, by default 13000. Newer functions are absent.
    pub fn driver_version(self, version: u32) -> Self {
        Self { driver_version: Some(version), ..self }
    }

    /// Makes `cuInit` fail with `code`.
    pub fn fail_init(self, code: CUresult) -> Self {
        Self { init_failure: Some(code), ..self }
    }

    /// Builds a machine that shares nothing with any other.
    pub fn build(self) -> Result<Simulator, SettingError> {
        let environment = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        self.resolve(&environment).map(Simulator::with_config)
    }

    fn resolve(self, variables: Variables<'_>) -> Result<Config, SettingError> {
        const NUMBER: &str = "a whole number";
        let defaults = Settings::default();
        let devices = setting(self.devices, variables, "CUDA_RT_SIM_DEVICES", NUMBER)?.unwrap_or(1);
        if devices > MAX_DEVICES {
            let setting = "the number of devices";
            let expected = "at most 64";
            return Err(SettingError { setting, value: devices.to_string(), expected });
        }
        let memory_limit =
            setting(self.memory_limit, variables, "CUDA_RT_SIM_MEMORY", "a number of bytes")?;
        let pools =
            setting(self.memory_pools.map(Switch), variables, "CUDA_RT_SIM_POOLS", "0 or 1")?;
        let strict = setting(self.strict.map(Switch), variables, "CUDA_RT_SIM_STRICT", "0 or 1")?;
        let nan = setting(self.stop_at_nan.map(Switch), variables, "CUDA_RT_SIM_NAN", "0 or 1")?;
        let budget = setting(self.instruction_budget, variables, "CUDA_RT_SIM_BUDGET", NUMBER)?;
        let seed = setting(self.seed, variables, "CUDA_RT_SIM_SEED", NUMBER)?;
        Ok(Config {
            architecture: architecture(self.architecture, variables)?,
            devices,
            memory_limit: memory_limit.unwrap_or(4 << 30),
            memory_pools: pools.is_none_or(|Switch(on)| on),
            driver_version: self.driver_version.unwrap_or(13000),
            init_failure: self.init_failure,
            kernels: Settings {
                strict: strict.is_some_and(|Switch(on)| on),
                stop_at_nan: nan.is_some_and(|Switch(on)| on),
                profile: profile(self.profile, variables)?,
                budget: budget.unwrap_or(defaults.budget),
                seed: seed.unwrap_or(0),
                ..defaults
            },
        })
    }
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The value that was given, or else that of a variable, unless it is unset or blank.
fn setting<T: FromStr>(
    given: Option<T>,
    variables: Variables<'_>,
    name: &'static str,
    expected: &'static str,
) -> Result<Option<T>, SettingError> {
    match variables(name).filter(|value| given.is_none() && !value.trim().is_empty()) {
        None => Ok(given),
        Some(value) => match value.trim().replace('_', "").parse() {
            Ok(parsed) => Ok(Some(parsed)),
            Err(_) => Err(SettingError { setting: name, value, expected }),
        },
    }
}

fn architecture(
    given: Option<String>,
    variables: Variables<'_>,
) -> Result<Architecture, SettingError> {
    let expected = Architecture::NAMES;
    let refuse = |value: &String| SettingError {
        setting: "the architecture",
        value: value.clone(),
        expected,
    };
    let given = given.map(|name| name.parse().map_err(|()| refuse(&name))).transpose()?;
    Ok(setting(given, variables, "CUDA_RT_SIM_ARCH", expected)?.unwrap_or_default())
}

/// Whether to profile. If the variable names a file, this also arranges for that to be written.
fn profile(given: Option<bool>, variables: Variables<'_>) -> Result<bool, SettingError> {
    const VARIABLE: &str = "CUDA_RT_SIM_PROFILE";
    let path = variables(VARIABLE).filter(|path| given != Some(false) && !path.trim().is_empty());
    let Some(path) = path else { return Ok(given == Some(true)) };
    // The other variables are switches, and nobody wants a file called `1`.
    if path.parse::<Switch>().is_ok() || record_for_file(Path::new(&path)).is_err() {
        let expected = "the path of a file that can be written, such as profile.html";
        return Err(SettingError { setting: VARIABLE, value: path, expected });
    }
    Ok(true)
}

struct Switch(bool);

impl FromStr for Switch {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "on" | "yes" => Ok(Self(true)),
            "0" | "false" | "off" | "no" => Ok(Self(false)),
            _ => Err(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_fill_in_what_the_builder_leaves_open() {
        let variables = |name: &str| match name {
            "CUDA_RT_SIM_SEED" => Some("7".into()),
            "CUDA_RT_SIM_BUDGET" => Some(" 1_000 ".into()),
            "CUDA_RT_SIM_STRICT" => Some("1".into()),
            _ => Some(String::new()),
        };
        let Config { kernels, devices, .. } =
            Simulator::builder().seed(3).resolve(&variables).unwrap();
        assert_eq!((kernels.seed, kernels.budget, kernels.strict, devices), (3, 1000, true, 1));
    }

    #[test]
    fn a_bad_setting_is_named_with_its_value() {
        let variables = |name: &str| (name == "CUDA_RT_SIM_MEMORY").then(|| "lots".into());
        assert_eq!(
            Simulator::builder().resolve(&variables).unwrap_err().to_string(),
            "the simulator cannot use \"lots\" for CUDA_RT_SIM_MEMORY: it must be a number of bytes"
        );
        let error = Simulator::builder().devices(65).build().unwrap_err();
        assert!(error.to_string().contains("at most 64"), "{error}");
    }
}
