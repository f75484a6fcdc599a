//! More elements than 32 bits can count.

use cuda_rt::Result;
use cuda_rt::prelude::*;

const SIDE: usize = 66_048;
const LEN: usize = SIDE * SIDE;
/// A prime, so that an index that wrapped round would give another value.
const PERIOD: usize = 251;

#[kernel(elementwise)]
fn number(#[index] i: usize, period: usize, out: &mut u8) {
    "out = i % period;"
}

#[kernel(elementwise)]
fn audit(
    x: &u8,
    #[index] at: [usize; 2],
    steps: [usize; 2],
    period: usize,
    #[reduce(sum)] right: &mut u64,
) {
    "right = x == (at[0] * steps[0] + at[1] * steps[1]) % period;"
}

#[test]
#[ignore = "needs a GPU"]
fn each_walk_passes_four_billion_elements() -> Result<()> {
    assert!(LEN as u64 > 1 << 32);
    let stream = Context::new(0)?.new_stream()?;
    let (mut x, mut turned) = (stream.zeros(LEN)?, stream.zeros(LEN)?);
    number(&stream, PERIOD, &mut x)?;
    let end: Vec<_> = (LEN - 500..LEN).map(|i| (i % PERIOD) as u8).collect();
    assert_eq!(stream.download(&x.slice(LEN - 500..))?, end);

    let matrix = x.tensor([SIDE; 2])?;
    stream.copy_tensor(&matrix.transposed(), &mut turned.tensor_mut([SIDE; 2])?)?;
    for (view, steps) in
        [(matrix, [SIDE, 1]), (turned.tensor([SIDE; 2])?, [1, SIDE]), (x.tensor([1, LEN])?, [0, 1])]
    {
        let [rows, columns] = view.shape();
        for shape in [[1, 1], [rows, 1], [1, columns]].into_iter().filter(|it| it[1] < LEN) {
            let results = shape[0] * shape[1];
            let mut right = stream.alloc(results)?;
            audit(&stream, &view, steps, PERIOD, &mut right.tensor_mut(shape)?)?;
            assert!(
                stream.download(&right)?.iter().all(|&it| it == (LEN / results) as u64),
                "{shape:?}"
            );
        }
    }
    Ok(())
}
