//! The pass behind `checked`: it may refuse any kernel, but what it writes must be confirmed.

#![no_main]

use cuda_rt_ptx::guard::{Contract, Parameter, Sites, guard};
use cuda_rt_ptx::{Function, Outline, Variable};

fn contract(kernel: &Function) -> Contract {
    let parameter = |(position, it): (usize, &Variable)| match it.size {
        8 | 32 => Parameter::Slice { element_bytes: 4, alignment: 4, mutable: position > 0 },
        _ => Parameter::Value,
    };
    Contract {
        symbol: kernel.name.clone(),
        guarded_symbol: format!("checked_{}", kernel.name),
        parameters: kernel.parameters.iter().enumerate().map(parameter).collect(),
        allocations: false,
    }
}

libfuzzer_sys::fuzz_target!(|ptx: &str| {
    let Ok(outline) = Outline::parse(ptx) else { return };
    let contracts: Vec<_> =
        outline.functions.iter().filter(|it| it.is_kernel).map(contract).collect();
    let guarded = guard(ptx, &contracts, |_| false).unwrap();
    for contract in contracts {
        if let Err(refusal) = Sites::read(&guarded, &contract.guarded_symbol) {
            assert!(!refusal.text.contains("could not be confirmed"), "{refusal:?}");
        }
    }
});
