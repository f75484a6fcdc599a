//! What an elementwise kernel may declare, and where it may run.

use std::env;

use cuda_rt::Result;
use cuda_rt::compile::Bundle;
use cuda_rt::prelude::*;
use cuda_rt::types::{Bool, InPlace};

use super::reductions::total_handle;
use super::{assert_bad_index, counting};
use crate::support::{assert_refused, child, expect_pass, is_child, stream};

#[kernel(elementwise)]
fn add_scaled<T: DeviceCopy>(factor: T, #[in_place(out)] x: &T, out: &mut T) {
    "out += factor * x;"
}

#[test]
fn an_output_is_updated_in_place_and_may_be_an_input_too() -> Result<()> {
    let stream = stream()?;
    let mut out = stream.upload(&counting(11))?;
    add_scaled::<i32>(&stream, 2, &stream.upload(&[10])?, &mut out)?;
    add_scaled::<i32>(&stream, 3, InPlace, &mut out)?;
    assert_eq!(stream.download(&out)?, (0..11).map(|it| (it + 20) * 4).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn transposed_inputs_of_two_sizes_are_turned_in_whole_tiles_and_at_their_edges() -> Result<()> {
    #[kernel(elementwise)]
    fn mix(wide: &i32, narrow: &u8, out: &mut i32) {
        "out += wide * narrow;"
    }

    let stream = stream()?;
    let [batch, rows, columns] = [2, 136, 200];
    let len = batch * rows * columns;
    let narrow: Vec<_> = (0..len).map(|it| (it % 251) as u8).collect();
    let (wide, on_device) = (stream.upload(&counting(len))?, stream.upload(&narrow)?);
    let mut out = stream.upload(&counting(len))?;
    mix(
        &stream,
        &wide.tensor([batch, columns, rows])?.permute([0, 2, 1])?,
        &on_device.tensor([columns, batch, rows])?.permute([1, 2, 0])?,
        &mut out.tensor_mut([batch, rows, columns])?,
    )?;
    let expected =
        ndarray::indices([batch, rows, columns]).into_iter().enumerate().map(|(old, (b, r, c))| {
            (old + ((b * columns + c) * rows + r) * usize::from(narrow[(c * batch + b) * rows + r]))
                as i32
        });
    assert!(stream.download(&out)?.into_iter().eq(expected));
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_refused_by_name() -> Result<()> {
    let stream = stream()?;
    let (x, mut out) = (stream.zeros(1024)?, stream.zeros(1024)?);
    let matrix = x.tensor([32, 32])?;
    let refused = add_scaled::<i32>(&stream, 1, &matrix, &mut out);
    assert_refused(
        refused,
        &["`add_scaled<i32>`", "`out` has the shape [1024]", "[32, 32] of `x`", "`tensor_mut`"],
    );
    let refused = add_scaled::<i32>(&stream, 1, &matrix, &mut out.slice_mut(..32));
    assert_refused(refused, &["`out` has the shape [32]", "[32, 32]", "#[reduce(..)]"]);
    let refused = add_scaled::<i32>(
        &stream,
        1,
        &x.tensor([2; 10])?.transposed(),
        &mut out.tensor_mut([2; 10])?,
    );
    assert_refused(refused, &["10 axes", "limit is 8"]);
    let tall = matrix.narrow(0, ..1).narrow(1, ..1).broadcast([1 << 50, 1])?;
    assert_refused(add_scaled::<i32>(&stream, 1, &tall, &mut out), &["overflows"]);
    add_scaled::<i32>(&stream, 1, &x.tensor([2; 10])?, &mut out.tensor_mut([2; 10])?)
}

#[test]
fn element_types_mix_and_there_may_be_several_outputs() -> Result<()> {
    #[kernel(elementwise)]
    fn split(x: &f64, limit: &u8, rounded: &mut bf16, is_over: &mut Bool) {
        "is_over = x > limit; if (is_over) return; rounded = x;"
    }

    let stream = stream()?;
    let x = stream.upload(&[0.5, 1.5, 2.5, 3.5, 4.5])?;
    let limits = stream.upload(&[1_u8, 1, 3, 3, 5])?;
    let (mut rounded, mut is_over) = (stream.upload(&[bf16::NEG_ONE; 5])?, stream.alloc(5)?);
    split(&stream, &x, &limits, &mut rounded, &mut is_over)?;
    assert_eq!(stream.download(&rounded)?, [0.5, -1.0, 2.5, -1.0, 4.5].map(bf16::from_f32));
    assert_eq!(stream.download(&is_over)?, [false, true, false, true, false].map(Bool::from));
    Ok(())
}

#[test]
fn elements_may_be_structs_and_arrays() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Range {
        low: i32,
        high: i32,
    }

    #[kernel(
        elementwise,
        helpers = "__device__ int middle(Range r) { return (r.low + r.high) / 2; }"
    )]
    fn spread(range: &Range, points: &mut [i32; 3]) {
        "points[0] = range.low; points[1] = middle(range); points[2] = range.high;"
    }

    let stream = stream()?;
    let ranges = stream.upload(&[Range { low: 0, high: 4 }, Range { low: 6, high: 8 }])?;
    let mut points = stream.alloc(2)?;
    spread(&stream, &ranges.tensor([2])?.flip(0), &mut points)?;
    assert_eq!(stream.download(&points)?, [[6, 7, 8], [0, 2, 4]]);
    Ok(())
}

#[test]
fn look_ups_are_checked_and_run_only_for_elements_that_exist() -> Result<()> {
    #[kernel(elementwise)]
    fn embed(
        token: &u32,
        #[index] at: [usize; 1],
        table: TensorView<i32, 2>,
        uses: &mut [u32],
        out: &mut i32,
    ) {
        r#"
        out = table(token - 1, at[0]);
        atomicAdd(&uses[token], 1);
        "#
    }

    let stream = stream()?;
    let table = stream.upload(&counting(15))?;
    let (mut uses, mut out) = (stream.zeros(3)?, stream.zeros(10)?);
    let mut embed = |tokens: [u32; 2]| {
        let tokens = stream.upload(&tokens)?;
        let mut rows = out.tensor_mut([2, 5])?;
        embed(&stream, &tokens.tensor([2, 1])?, table.tensor([3, 5])?, &mut uses, &mut rows)?;
        Result::<_>::Ok((stream.download(&out)?, stream.download(&uses)?))
    };
    assert_eq!(embed([2, 1])?, (vec![5, 6, 7, 8, 9, 0, 1, 2, 3, 4], vec![0, 5, 5]));
    assert_bad_index(embed([1, 4]).map(drop), &["`embed`", "axis 0 of `table`"]);
    assert_bad_index(embed([1, 3]).map(drop), &["`embed`", "`uses`", "elementwise.rs:"]);
    Ok(())
}

#[test]
fn a_module_shares_its_variables_with_elementwise_kernels() -> Result<()> {
    // Our own C++ has all these names.
    #[kernels(source = "__constant__ int BASE;", defines(plan = 2, each = 3, Grain = 4))]
    mod numbering {
        pub static BASE: i32;

        #[kernel(elementwise)]
        pub fn number(#[index] i: usize, out: &mut i32) {
            "out = BASE + i * plan; // The last line ends in a comment."
        }
    }

    let stream = stream()?;
    let mut out = stream.alloc(3)?;
    numbering::BASE.write(&stream, &10)?;
    numbering::number(&stream, &mut out)?;
    assert_eq!(stream.download(&out)?, [10, 12, 14]);
    Ok(())
}

#[test]
fn an_error_in_the_body_names_its_line() {
    #[kernel(elementwise)]
    fn overwrite(x: &f32, out: &mut f32) {
        "x = out;"
    }
    let line = line!() - 2;
    let message = overwrite_handle().check("sm_80").unwrap_err().to_string();
    assert!(message.contains(&format!("elementwise.rs:{line}")), "{message}");
}

#[test]
fn an_element_with_an_index_gets_the_remedy() {
    #[kernel(elementwise)]
    fn with_i(x: &f32, out: &mut f32) {
        "out[i] = x[i];"
    }
    #[kernel(elementwise)]
    fn with_zero(x: &f32, out: &mut f32) {
        "out = x[0];"
    }
    for handle in [with_i_handle(), with_zero_handle()] {
        let message = handle.check("sm_80").unwrap_err().to_string();
        assert!(message.contains("`#[index] i: usize`"), "{message}");
    }
}

/// It is long enough to be reduced in two launches.
const LONG: usize = 50_000;

#[test]
fn a_graph_replays_maps_and_reductions() -> Result<()> {
    let stream = stream()?;
    let ones = stream.upload(&[1])?;
    let (mut values, mut sum) = (stream.zeros(LONG)?, stream.zeros(1)?);
    let graph = stream.capture(|stream| {
        add_scaled::<i32>(stream, 2, &ones, &mut values)?;
        super::reductions::total::<i32>(stream, &values, &mut sum)
    })?;
    for replay in 1..=2 {
        graph.launch(&stream)?;
        assert_eq!(stream.download(&sum)?, [replay * 2 * LONG as i32]);
    }
    Ok(())
}

#[test]
fn a_bundle_serves_every_shape() -> Result<()> {
    if !is_child() {
        let (major, minor) = Context::auto()?.device().compute_capability()?;
        let mut bundle = Bundle::new();
        let kernels = [
            add_scaled_handle::<i32>(),
            total_handle::<i32>(),
            cuda_rt::tensor::copy_handle::<f32>(),
        ];
        bundle.add(kernels, &[&format!("sm_{major}{minor}")])?;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("elementwise.bundle");
        bundle.save(&path)?;
        expect_pass(child().env("BUNDLE", path).env("CUDA_RT_NVRTC", "none").spawn());
        return Ok(());
    }
    Bundle::load(env::var_os("BUNDLE").unwrap())?.install();
    let stream = stream()?;
    let x = stream.upload(&counting(LONG))?;
    let (mut turned, mut sums) = (stream.zeros(LONG)?, stream.zeros(2)?);
    let mut turned = turned.tensor_mut([250, 200])?;
    add_scaled::<i32>(&stream, 1, &x.tensor([200, 250])?.transposed(), &mut turned)?;
    super::reductions::total::<i32>(&stream, &turned, &mut sums.slice_mut(..1))?;
    assert_eq!(stream.download(&sums)?[0], counting(LONG).iter().sum::<i32>());
    assert_eq!(stream.download_tensor(&turned.transposed())?, counting(LONG));
    Ok(())
}
