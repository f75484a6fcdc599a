//! Holds the simulator to the hardware, instruction form by instruction form.
//!
//! [`forms`] lists the forms, [`program`] makes kernels of them, [`values`] gives their inputs,
//! and [`record`] keeps a GPU's answers for machines that have none. [`hopper`] has newer forms.

mod forms;
mod hopper;
mod program;
mod record;
mod values;

use cuda_rt::compile::KernelSource;
use cuda_rt::{Context, DeviceConstPtr, DevicePtr, LaunchConfig};
use program::{Form, Program};
use record::{Answers, SAMPLING};
use values::CASES;

/// These two are as in `kernel.cuh`.
const BLOCK: usize = 128;
const SLOT_WORDS: usize = 4;

/// Each form with its results: a row of [`CASES`] for each value that it yields.
type Outcomes = Vec<(Form, Vec<u64>)>;

/// Names the folder to which the tests on a GPU write that GPU's answers.
const RECORD_VARIABLE: &str = "CUDA_RT_RECORD_ANSWERS";

macro_rules! programs {
    ($($name:ident),* $(,)?) => {
        const GROUPS: &[fn(&Context) -> cuda_rt::Result<Outcomes>] =
            &[$(|context| outcomes_of(context, &Program::new(forms::$name))),*];

        mod the_simulator_gives_the_recorded_answers {$(
            #[test]
            fn $name() {
                let program = super::Program::new(super::forms::$name);
                let answers = super::Answers::parse(include_str!("answers.txt"));
                let outcomes = super::outcomes_of(&super::simulated(), &program);
                super::compare_with_record(&answers, outcomes);
            }
        )*}
    };
}

programs! {
    integers,
    comparisons,
    floats,
    approximations,
    conversions_from_integers,
    conversions_from_floats,
    warps,
    memory,
    atomics,
    matrix_transfers,
    matrix_products,
}

fn simulated() -> Context {
    Context::simulated().unwrap()
}

fn outcomes_of(context: &Context, program: &Program) -> cuda_rt::Result<Outcomes> {
    type Params = (DeviceConstPtr<u64>, DevicePtr<u64>, DevicePtr<u64>);
    let kernel = KernelSource::new(program.source()).kernel::<Params>("forms")?;
    let stream = context.new_stream()?;
    let input = stream.upload(&program.input())?;
    let mut output = stream.alloc::<u64>(program.rows() * CASES)?;
    let mut scratch = stream.alloc::<u64>(SLOT_WORDS * CASES)?;
    let config = LaunchConfig::new(CASES / BLOCK, BLOCK);
    // SAFETY: the buffers have the sizes that `kernel.cuh` and the forms address.
    unsafe { kernel.launch(&stream, config, (&input, &mut output, &mut scratch))? };
    let output = stream.download(&output)?;
    let mut rest = &output[..];
    let mut take = |form: &Form| rest.split_off(..form.results.len() * CASES).unwrap().to_vec();
    Ok(program.forms.iter().map(|form| (form.clone(), take(form))).collect())
}

/// Describes how `simulated` differs from `real`. Both hold every `step`th result of `form`.
fn difference(form: &Form, simulated: &[u64], real: &[u64], step: usize) -> Option<String> {
    assert_eq!(simulated.len(), real.len(), "{}", form.ptx);
    let mut wrong =
        (0..real.len()).filter(|&i| !form.agree(i * step / CASES, simulated[i], real[i]));
    let first = wrong.next()?;
    let nth = first * step / CASES;
    let case = first * step % CASES;
    let count = wrong.count() + 1;
    let simulated = simulated[first];
    let real = real[first];
    Some(format!(
        "{}\n  {count} values differ; from sources {:x?} (case {case}), result {nth} is \
         {simulated:#x} on the simulator and {real:#x} on the GPU",
        form.ptx,
        form.sources_of(case),
    ))
}

fn assert_none(differences: &[String]) {
    assert!(
        differences.is_empty(),
        "{} forms differ:\n{}",
        differences.len(),
        differences.join("\n")
    );
}

fn compare_with_record(answers: &Answers, outcomes: cuda_rt::Result<Outcomes>) {
    let outcomes = outcomes.unwrap();
    let differences = outcomes.iter().filter_map(|(form, results)| {
        let Some(real) = answers.to(form) else {
            return Some(format!(
                "{}\n  has no answer; record one with {RECORD_VARIABLE}",
                form.ptx
            ));
        };
        let simulated = record::summary(form, results);
        match form.tolerance {
            Some(_) => difference(form, &simulated, &real, SAMPLING),
            None => (simulated != real).then(|| format!("{}\n  has another digest", form.ptx)),
        }
    });
    assert_none(&differences.collect::<Vec<_>>());
}

/// Runs `groups` on GPU 0 and on a `simulated` one, and records the GPU's answers in `file` if asked.
fn compare_with_gpu(
    file: &str,
    groups: &[fn(&Context) -> cuda_rt::Result<Outcomes>],
    simulated: fn() -> Context,
) {
    let gpu = Context::new(0).unwrap();
    let mut answers = record::header(&gpu.device().name().unwrap());
    let mut differences = Vec::new();
    for group in groups {
        let real = group(&gpu).unwrap();
        answers.extend(real.iter().map(|(form, real)| record::line(form, real)));
        match group(&simulated()) {
            Ok(simulated) => {
                let pairs = simulated.iter().zip(&real);
                differences.extend(
                    pairs.filter_map(|((form, ours), (_, real))| difference(form, ours, real, 1)),
                );
            }
            Err(error) => differences.push(error.to_string()),
        }
    }
    if let Some(folder) = std::env::var_os(RECORD_VARIABLE) {
        std::fs::write(std::path::Path::new(&folder).join(file), answers).unwrap();
    }
    assert_none(&differences);
}

#[test]
#[ignore = "needs a GPU"]
fn the_simulator_agrees_with_the_gpu() {
    compare_with_gpu("answers.txt", GROUPS, simulated);
}
