//! Elementwise kernels beside `torch.compile` and CuPy's `ElementwiseKernel` and `ReductionKernel`.

use cuda_rt::prelude::*;

use crate::Outcome;
use crate::race::{Race, Script, Work};

const LARGE: [usize; 2] = [16_384, 8_192];
const SMALL: [usize; 2] = [64, 64];
/// Its rows are not aligned for whole packs.
const ODD: [usize; 2] = [16_383, 8_191];

#[kernel(elementwise)]
fn scale_and_add<T: DeviceCopy>(factor: f32, x: &T, y: &T, out: &mut T) {
    "out = factor * float(x) + float(y);"
}

#[kernel(elementwise)]
fn sum_of_squares<T: DeviceCopy>(x: &T, #[reduce(sum)] out: &mut T) {
    "out = float(x) * float(x);"
}

pub fn run(context: &Context) -> Outcome {
    with_shapes(context, &[LARGE, SMALL])
}

pub fn run_unaligned(context: &Context) -> Outcome {
    with_shapes(context, &[ODD])
}

fn with_shapes(context: &Context, shapes: &[[usize; 2]]) -> Outcome {
    let mut script = Script::start()?;
    println!("\n{}", script.ask("versions")?);
    let sizes: Vec<_> = shapes.as_flattened().iter().map(usize::to_string).collect();
    script.ask(&format!("compile_elementwise {}", sizes.join(" ")))?;
    let singles = share::<f32>(&mut script, context, ["x", "y", "z"], "float32")?;
    let halves = share::<bf16>(&mut script, context, ["a", "b", "c"], "bfloat16")?;
    let mut buffers = (singles, halves);
    // Declared after the buffers, so that the script ends before they are freed.
    let race = Race::new(context, script)?;
    for &shape in shapes {
        race_all(&race, "f32", shape, &mut buffers.0)?;
        race_all(&race, "bf16", shape, &mut buffers.1)?;
    }
    Ok(())
}

fn share<T: DeviceCopy>(
    script: &mut Script,
    context: &Context,
    names: [&str; 3],
    dtype: &str,
) -> Outcome<[DeviceBuffer<T>; 3]> {
    let [x, y, out] = names.map(|name| script.share(context, name, dtype, LARGE[0] * LARGE[1]));
    Ok([x?, y?, out?])
}

fn race_all<T: DeviceCopy>(
    race: &Race,
    dtype: &str,
    shape @ [rows, columns]: [usize; 2],
    [x, y, out]: &mut [DeviceBuffer<T>; 3],
) -> Outcome {
    let len = rows * columns;
    let sizes = shape.map(|extent| extent as u32);
    let work = |passes: usize| {
        if shape == SMALL { Work::Call } else { Work::Bytes(passes * len * size_of::<T>()) }
    };
    let x = x.slice(..len).tensor(shape)?;
    let y = y.slice(..len);
    let addends = [
        ("contiguous", y.tensor(shape)?, 3),
        ("broadcast_row", y.tensor(shape)?.narrow(0, ..1), 2),
        ("transposed", y.tensor([columns, rows])?.transposed(), 3),
    ];
    for (job, y, passes) in addends {
        let mut out = out.slice_mut(..len).into_tensor(shape)?;
        race.run(&format!("{job}_{dtype}"), &sizes, work(passes), |stream| {
            Ok(scale_and_add::<T>(stream, 0.5, &x, &y, &mut out)?)
        })?;
    }
    for (job, kept) in
        [("along_rows", [rows, 1]), ("along_columns", [1, columns]), ("whole", [1, 1])]
    {
        let mut out = out.slice_mut(..kept[0] * kept[1]).into_tensor(kept)?;
        race.run(&format!("{job}_{dtype}"), &sizes, work(1), |stream| {
            Ok(sum_of_squares::<T>(stream, &x, &mut out)?)
        })?;
    }
    Ok(())
}
