//! Structs and enums, generated or defined by the source.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use super::{assert_fails, stream, threads};

#[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
#[repr(C)]
struct Pair<T, const N: usize> {
    tag: u8,
    values: [T; N],
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
#[repr(C, align(32))]
struct Cell {
    grid: [[i16; 3]; 2],
    wide: Pair<f64, 2>,
    narrow: Pair<u16, 1>,
}

#[test]
fn nested_generic_and_over_aligned_structs_are_generated() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn update(cells: &mut [Cell], flag: u8, #[grid_constant] step: Cell) {
        r"
        Cell& cell = cells[threadIdx.x];
        Pair<double, 2> wide = step.wide;
        cell.grid[1][2] += step.grid[0][1];
        cell.wide.values[1] *= wide.values[0];
        cell.narrow.tag = flag;
        "
    }
    let cell = Cell {
        grid: [[1, 2, 3], [4, 5, 6]],
        wide: Pair { tag: 1, values: [1.5, 4.0] },
        narrow: Pair { tag: 2, values: [7] },
    };
    let mut expected = cell;
    expected.grid[1][2] = 8;
    expected.wide.values[1] = 6.0;
    expected.narrow.tag = 9;

    let stream = stream();
    let mut cells = stream.upload(&[cell; 2])?;
    update(&stream, threads(2), &mut cells, 9, cell)?;
    assert_eq!(stream.download(&cells)?, [expected; 2]);
    Ok(())
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Node {
    value: i32,
    next: DeviceConstPtr<Node>,
}

#[test]
fn a_struct_may_point_to_itself() -> Result<()> {
    #[kernel]
    fn sum(head: Node, out: &mut [i32]) {
        "for (const Node* node = &head; node; node = node->next) out[0] += node->value;"
    }
    let stream = stream();
    let last = stream.upload(&[Node { value: 100, next: DeviceConstPtr::null() }])?;
    let middle = stream.upload(&[Node { value: 20, next: last.ptr().into() }])?;
    let mut out = stream.zeros(1)?;
    let head = Node { value: 3, next: middle.ptr().into() };
    // SAFETY: the list ends, and its nodes outlive the download.
    unsafe { sum(&stream, threads(1), head, &mut out)? };
    assert_eq!(stream.download(&out)?, [123]);
    Ok(())
}

#[test]
fn a_freed_pointer_deep_in_a_struct_is_refused() -> Result<()> {
    #[kernel]
    fn ignore(table: Pair<Node, 2>) {
        ""
    }
    let context = Context::simulated()?;
    let stream = context.new_stream()?;
    let end = Node { value: 0, next: DeviceConstPtr::null() };
    let freed = Node { value: 0, next: stream.upload(&[end])?.ptr().into() };
    // SAFETY: the kernel does nothing.
    let launched = unsafe { ignore(&stream, threads(1), Pair { tag: 0, values: [end, freed] }) };
    assert_fails(launched, &["ignore", "table", "freed"]);
    Ok(())
}

#[test]
fn generated_and_hand_written_structs_mix() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Range {
        low: i32,
        high: i32,
    }
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Bounds(Range, Range);
    #[kernel(
        unsafe(trusted),
        helpers = "struct Range { int low, high; __device__ int len() { return high - low; } };"
    )]
    fn area(bounds: Bounds, out: &mut [i32]) {
        "out[0] = bounds._0.len() * bounds._1.len();"
    }
    let stream = stream();
    let mut out = stream.zeros(1)?;
    let bounds = Bounds(Range { low: 1, high: 4 }, Range { low: -2, high: 5 });
    area(&stream, threads(1), bounds, &mut out)?;
    assert_eq!(stream.download(&out)?, [21]);
    Ok(())
}

#[test]
fn a_source_may_use_a_struct_that_only_rust_defines() -> Result<()> {
    #[kernel]
    fn total(pair: Pair<f32, 2>, out: DevicePtr<f32>) {
        r"
        __global__ void total(Pair<float, 2> pair, float* out) {
            *out = pair.values[0] + pair.values[1];
        }
        "
    }
    let stream = stream();
    let mut out = stream.zeros::<f32>(1)?;
    // SAFETY: the kernel writes one element.
    unsafe { total(&stream, threads(1), Pair { tag: 0, values: [1.0, 2.5] }, &mut out)? };
    assert_eq!(stream.download(&out)?, [3.5]);
    Ok(())
}

#[test]
fn names_that_cpp_cannot_take_or_has_twice_still_work() -> Result<()> {
    mod other {
        #[derive(Clone, Copy, cuda_rt::DeviceCopy)]
        #[repr(C)]
        pub struct Cell {
            #[device_copy(name = "kind")]
            pub class: u32,
        }
    }
    #[kernel(unsafe(trusted))]
    fn größe(cells: &[Cell], other: other::Cell, out: &mut [u32]) {
        "out[0] = other.kind + cells.size();"
    }
    let stream = stream();
    let mut out = stream.zeros(1)?;
    let cells = stream.zeros::<Cell>(3)?;
    größe(&stream, threads(1), &cells, other::Cell { class: 40 }, &mut out)?;
    assert_eq!(stream.download(&out)?, [43]);
    Ok(())
}

#[test]
fn a_struct_can_be_a_generic_argument() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn swap<T: DeviceCopy>(data: &mut [T]) {
        "T first = data[0]; data[0] = data[1]; data[1] = first;"
    }
    let pairs = [1, 2].map(|tag| Pair { tag, values: [f16::from(tag)] });
    let stream = stream();
    let mut data = stream.upload(&pairs)?;
    swap(&stream, threads(1), &mut data)?;
    assert_eq!(stream.download(&data)?, [pairs[1], pairs[0]]);
    Ok(())
}

#[test]
fn packed_and_transparent_structs_keep_their_layout() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(transparent)]
    struct Metres(u32);
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C, packed)]
    struct Leg {
        kind: u8,
        length: Metres,
    }
    #[kernel(unsafe(trusted))]
    fn total(legs: &[Leg], out: &mut [u32]) {
        "out[0] = legs[0].length + legs[1].length;"
    }
    let stream = stream();
    let legs = stream.upload(&[70_000, 5].map(|length| Leg { kind: 1, length: Metres(length) }))?;
    let mut out = stream.zeros(1)?;
    total(&stream, threads(1), &legs, &mut out)?;
    assert_eq!(stream.download(&out)?, [70_005]);
    Ok(())
}

#[test]
fn enums_and_arrays_pass_by_value() -> Result<()> {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(i8)]
    enum Mode {
        Subtract = -3,
        Multiply = 70,
    }
    #[kernel(unsafe(trusted))]
    fn apply(mode: Mode, operands: [i32; 2], out: &mut [i32]) {
        "out[0] = mode == Mode::Subtract ? operands[0] - operands[1] : operands[0] * operands[1];"
    }
    let stream = stream();
    let mut out = stream.zeros(2)?;
    apply(&stream, threads(1), Mode::Subtract, [7, 3], &mut out.slice_mut(..1))?;
    apply(&stream, threads(1), Mode::Multiply, [7, 3], &mut out.slice_mut(1..))?;
    assert_eq!(stream.download(&out)?, [4, 21]);
    Ok(())
}
