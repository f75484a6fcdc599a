//! A loaded module, and its kernels.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cuda_rt_sys::driver::{CUDA_ERROR_INVALID_PTX, CUDA_ERROR_OUT_OF_MEMORY};

use super::address::function_address;
use super::kernel::Parameter;
use super::{Failure, Kernel, decode};
use crate::architecture::Architecture;
use crate::memory::{Kind, Memory};
use cuda_rt_ptx::{Files, Function, Outline, StateSpace, Variable};

/// What a name means at the top level of a module.
#[derive(Clone, Copy, Debug)]
pub(super) enum Symbol {
    Global {
        address: u64,
        size: usize,
    },
    /// An index into the module's variables.
    Shared(usize),
    /// An index into the module's functions.
    Function(usize),
}

/// A loaded module. Dropping it frees its variables.
#[derive(Debug)]
pub(crate) struct Module {
    pub(super) text: Box<str>,
    /// The GPU that it is loaded on.
    pub(crate) architecture: Architecture,
    /// The number in its `.target`, or the device's if that is lower.
    pub(super) capability: u32,
    /// Whether its `.target` ends in `a`.
    pub(super) is_specific: bool,
    pub(super) variables: Vec<Variable>,
    pub(super) functions: Vec<Function>,
    pub(super) files: Arc<Files>,
    pub(super) symbols: HashMap<String, Symbol>,
    /// One for each function.
    kernels: Vec<OnceLock<Arc<Kernel>>>,
    memory: Arc<Memory>,
}

fn invalid(reason: impl std::fmt::Display) -> Failure {
    Failure { code: CUDA_ERROR_INVALID_PTX, report: format!("cannot load the module: {reason}") }
}

impl Module {
    /// Reads `ptx`, and allocates and initialises its variables on `device`.
    pub(crate) fn load(
        ptx: &str,
        memory: &Arc<Memory>,
        device: usize,
        architecture: Architecture,
    ) -> Result<Self, Failure> {
        let outline = Outline::parse(ptx).map_err(invalid)?;
        check_support(&outline)?;
        let target = target_of(&outline, ptx);
        let digits = target.trim_start_matches("sm_").trim_end_matches(char::is_alphabetic);
        let capability = digits.parse().unwrap_or(u32::MAX).min(architecture.capability);
        let Outline { variables, functions, files, .. } = outline;
        let mut module = Self {
            architecture,
            capability,
            is_specific: target.ends_with('a'),
            text: ptx.into(),
            kernels: functions.iter().map(|_| OnceLock::new()).collect(),
            variables,
            functions,
            files: Arc::new(files.into_iter().map(|file| (file.number, file.path)).collect()),
            symbols: HashMap::new(),
            memory: memory.clone(),
        };
        module.define_symbols(device)?;
        module.variables.iter().try_for_each(|variable| module.initialise(variable))?;
        Ok(module)
    }

    fn define_symbols(&mut self, device: usize) -> Result<(), Failure> {
        for (index, function) in self.functions.iter().enumerate() {
            if function.body.is_some() || !self.symbols.contains_key(&function.name) {
                self.symbols.insert(function.name.clone(), Symbol::Function(index));
            }
        }
        for (index, variable) in self.variables.iter().enumerate() {
            let Variable { name, size, .. } = variable;
            let is_global = matches!(variable.space, StateSpace::Global | StateSpace::Constant);
            if variable.space != StateSpace::Shared && (!is_global || variable.external) {
                continue;
            }
            if self.symbols.contains_key(name) {
                return Err(invalid(format!("`{name}` is defined twice")));
            }
            let symbol = if is_global {
                let kind =
                    if variable.managed { Kind::Managed } else { Kind::Variable(name[..].into()) };
                let address = self.memory.allocate(kind, device, *size).ok_or_else(|| Failure {
                    code: CUDA_ERROR_OUT_OF_MEMORY,
                    report: format!("no memory for the {size} bytes of the variable `{name}`"),
                })?;
                Symbol::Global { address, size: *size }
            } else {
                Symbol::Shared(index)
            };
            self.symbols.insert(name.clone(), symbol);
        }
        Ok(())
    }

    fn initialise(&self, variable: &Variable) -> Result<(), Failure> {
        let Some((address, size)) = self.global(&variable.name) else { return Ok(()) };
        let mut bytes = variable.initial.clone();
        for relocation in &variable.relocations {
            let target = match self.symbols.get(&relocation.symbol) {
                Some(&Symbol::Global { address, .. }) => address,
                Some(&Symbol::Function(index)) => function_address(index),
                _ => return Err(invalid(format!("`{}` has no address", relocation.symbol))),
            };
            let value = target.wrapping_add_signed(relocation.addend) >> relocation.shift;
            bytes[relocation.offset..][..relocation.size]
                .copy_from_slice(&value.to_le_bytes()[..relocation.size]);
        }
        let zeros = size.saturating_sub(bytes.len());
        if variable.external {
            return Ok(());
        }
        (self.memory.write(address, &bytes))
            .and_then(|()| self.memory.fill(address + bytes.len() as u64, &[0], zeros))
            .map_err(|_| invalid(format!("the value of `{}` does not fit", variable.name)))
    }

    /// The kernel with this (mangled) name, decoded on first use.
    pub(crate) fn kernel(&self, name: &str) -> Option<Arc<Kernel>> {
        let &Symbol::Function(index) = self.symbols.get(name)? else { return None };
        let function = &self.functions[index];
        (function.is_kernel && function.body.is_some())
            .then(|| self.kernels[index].get_or_init(|| Arc::new(self.decode(index))).clone())
    }

    /// The (mangled) names of its kernels.
    pub(crate) fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let kernels = self.functions.iter().filter(|f| f.is_kernel && f.body.is_some());
        kernels.map(|kernel| kernel.name.as_str())
    }

    /// The address and size of a `__device__`, `__constant__` or `__managed__` variable.
    pub(crate) fn global(&self, name: &str) -> Option<(u64, usize)> {
        let &Symbol::Global { address, size } = self.symbols.get(name)? else { return None };
        Some((address, size))
    }

    /// The numbers after a function's directive, if it has that, and 1 for those that are left out.
    fn extents_of(&self, function: &Function, name: &str) -> Option<[u32; 3]> {
        let directive = function.directives.iter().find(|directive| directive.name == name)?;
        let words =
            self.text[directive.span.clone()].split(|c: char| c == ',' || c.is_whitespace());
        let mut numbers = words.filter_map(|word| word.parse().ok());
        Some([(); 3].map(|()| numbers.next().unwrap_or(1)))
    }

    fn decode(&self, index: usize) -> Kernel {
        let function = &self.functions[index];
        let mut parameter_bytes = 0_usize;
        let place = |variable: &Variable| {
            let offset = parameter_bytes.next_multiple_of(variable.alignment);
            parameter_bytes = offset + variable.size;
            Parameter { offset, size: variable.size }
        };
        let parameters: Vec<_> = function.parameters.iter().map(place).collect();
        let program = decode::link(self, index, &parameters);
        let constants = self.variables.iter().filter(|v| v.space == StateSpace::Constant);
        Kernel {
            name: function.name.clone(),
            alias: OnceLock::new(),
            usage: OnceLock::new(),
            source: OnceLock::new(),
            capability: self.capability,
            parameters,
            parameter_bytes,
            static_shared_bytes: program.static_shared_bytes,
            local_bytes: program.functions[0].variable_bytes,
            constant_bytes: constants.map(|variable| variable.size).sum(),
            max_threads: (function.max_block.or(function.required_block))
                .map(|block| block.into_iter().fold(1, u32::saturating_mul)),
            required_block: function.required_block,
            required_cluster: self.extents_of(function, "reqnctapercluster"),
            needs_cluster: self.extents_of(function, "explicitcluster").is_some(),
            program,
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        for symbol in self.symbols.values() {
            if let Symbol::Global { address, .. } = symbol {
                self.memory.free(*address);
            }
        }
    }
}

/// The architecture that `.target` names, such as `sm_90a`.
fn target_of<'a>(outline: &Outline, ptx: &'a str) -> &'a str {
    let directive = outline.directives.iter().find(|directive| directive.name == "target");
    let text = directive.map_or("", |directive| &ptx[directive.span.clone()]);
    text.split([',', ' ', '\t']).find(|word| word.starts_with("sm_")).unwrap_or("")
}

/// Refuses what is PTX, but more than the simulator can load.
fn check_support(outline: &Outline) -> Result<(), Failure> {
    const DIRECTIVES: [&str; 5] = ["version", "target", "address_size", "pragma", "alias"];
    const MAX_VARIABLE_BYTES: usize = u32::MAX as usize;

    let mut names = outline.directives.iter().map(|directive| directive.name.as_str());
    if let Some(name) = names.find(|name| !DIRECTIVES.contains(name)) {
        return Err(invalid(format!("`.{name:.80}` is not supported here")));
    }
    let bytes: usize = outline.variables.iter().map(|variable| variable.size).sum();
    if bytes > MAX_VARIABLE_BYTES {
        let excess = format!("{bytes} bytes of variables exceed the limit of {MAX_VARIABLE_BYTES}");
        return Err(invalid(excess));
    }
    Ok(())
}
