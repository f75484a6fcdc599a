//! Pitched buffers, and copies of rectangles and boxes.

use cuda_rt::Result;
use cuda_rt::memory::PitchedLayout;

use crate::support::{assert_refused, stream};

#[test]
fn rows_are_aligned_and_padded_as_documented() -> Result<()> {
    let stream = stream()?;
    let values: Vec<[u8; 3]> = (0..5 * 3 * 2).map(|n| [n, n + 1, n + 2]).collect();
    let buffer = stream.upload_pitched(&values, [5, 3, 2])?;
    assert_eq!((buffer.pitch() * 3 % 512, buffer.len()), (0, buffer.pitch() * 6));
    let last = (3 + 2) * buffer.pitch() + 4;
    assert_eq!(stream.download(&buffer.slice(last..=last))?, [values[29]]);
    assert_eq!(stream.download_pitched(&buffer)?, values);
    assert!(stream.download_pitched(&stream.upload_pitched::<f32, _>(&[], [7, 0])?)?.is_empty());
    Ok(())
}

#[test]
fn a_box_moves_between_any_pitches_and_nothing_around_it_changes() -> Result<()> {
    let stream = stream()?;
    let values: Vec<u16> = (1..=7 * 5 * 4).collect();
    let mut pinned = stream.context().alloc_pinned(values.len())?;
    pinned.write()?.copy_from_slice(&values);
    let from = PitchedLayout::planes(7, 5).at([4, 3, 2]);
    let to = PitchedLayout::planes(5, 3).at([1, 1, 0]);
    // The target ends with the last element of the box, in the middle of a row.
    let mut expected = vec![0; (3 + 2) * 5 + 4];
    for (x, y, z) in (0..12).map(|n| (n % 3, n / 3 % 2, n / 6)) {
        expected[(z * 3 + y + 1) * 5 + x + 1] = values[((z + 2) * 5 + y + 3) * 7 + x + 4];
    }
    for source in [&*stream.upload(&values)?, &pinned] {
        let mut device = stream.zeros(expected.len())?;
        let mut host = stream.context().alloc_pinned(expected.len())?;
        for target in [&mut *device, &mut host] {
            stream.copy_region(source, from, target, to, [3, 2, 2])?;
            assert_eq!(stream.download(target)?, expected);
        }
    }
    Ok(())
}

#[test]
fn a_graph_replays_a_copy_of_a_column() -> Result<()> {
    let stream = stream()?;
    let matrix = stream.upload(&[1_u8, 2, 3, 4, 5, 6])?;
    let mut column = stream.zeros(2)?;
    let from = PitchedLayout::rows(3).at([2, 0, 0]);
    let to = PitchedLayout::rows(1);
    stream
        .capture(|stream| stream.copy_region(&matrix, from, &mut column, to, [1, 2]))?
        .launch(&stream)?;
    assert_eq!(stream.download(&column)?, [3, 6]);
    Ok(())
}

#[test]
fn regions_out_of_bounds_are_refused() -> Result<()> {
    let stream = stream()?;
    let source = stream.zeros::<u32>(24)?;
    let mut target = stream.zeros(1000)?;
    let (planes, roomy) = (PitchedLayout::planes(4, 3), PitchedLayout::planes(10, 10));
    for (from, extent, words) in [
        (planes.at([1, 0, 0]), [4, 1, 1], "column 5"),
        (planes.at([0, 2, 0]), [1, 2, 1], "row 4"),
        (planes, [1, 1, 3], "element 25"),
        (PitchedLayout::rows(4), [1, 1, 2], "plane 2"),
        (
            PitchedLayout::planes(usize::MAX, usize::MAX).at([0, 0, usize::MAX]),
            [1, 2, 2],
            "element",
        ),
    ] {
        assert_refused(
            stream.copy_region(&source, from, &mut target, roomy, extent),
            &["source", words],
        );
    }
    let beyond = roomy.at([0, 0, 10]);
    assert_refused(stream.copy_region(&source, planes, &mut target, beyond, [1, 1]), &["target"]);
    assert_refused(stream.alloc_pitched::<u8, _>([usize::MAX, 2]), &["overflows"]);
    assert_refused(stream.upload_pitched(&[1, 2, 3], [2, 2]), &["3 elements into 4"]);
    Ok(())
}
