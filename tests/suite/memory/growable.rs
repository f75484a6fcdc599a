//! Buffers on virtual memory.

use cuda_rt::memory::{GrowableBuffer, Protection};
use cuda_rt::prelude::*;
use cuda_rt::{Result, sys};

use super::add;
use crate::support::{assert_refused, stream};

#[test]
fn a_buffer_grows_in_place_and_keeps_its_elements() -> Result<()> {
    let stream = stream()?;
    let page = stream.context().page_size()? / size_of::<u32>();
    let mut buffer = stream.context().alloc_growable::<u32>(100 * page)?;
    let start = buffer.ptr();
    assert_eq!((buffer.len(), buffer.capacity()), (0, 0));
    buffer.resize(page - 1)?;
    stream.fill(&mut buffer, 1)?;
    buffer.resize(2 * page + 1)?;
    stream.fill(&mut buffer.slice_mut(page - 1..), 2)?;
    add(&stream, 10, &mut buffer.slice_mut(page - 2..page + 1))?;

    assert_eq!((buffer.ptr(), buffer.capacity()), (start, 3 * page));
    let mut expected = [vec![1; page - 2], vec![11, 12, 12], vec![2; page]].concat();
    assert!(stream.download(&buffer)? == expected);
    buffer.resize(1)?;
    expected.truncate(1);
    assert_eq!(stream.download(&buffer)?, expected);
    assert_refused(buffer.resize(100 * page + 1), &["reserved for at most"]);
    Ok(())
}

/// One page that is mapped twice in a row, the second time for reading only.
fn ring(stream: &Stream) -> Result<(GrowableBuffer<u8>, usize)> {
    let context = stream.context();
    let page = stream.context().page_size()?;
    let memory = context.alloc_physical(1)?;
    let mut ring = context.alloc_growable::<u8>(2 * page)?;
    // SAFETY: both mappings are in one buffer, which orders them, and only the first is written.
    unsafe {
        ring.map(&memory, Protection::ReadWrite)?;
        ring.map(&memory, Protection::ReadOnly)?;
        assert_refused(ring.map(&memory, Protection::ReadOnly), &["only 0 bytes more"]);
    }
    Ok((ring, page))
}

#[test]
fn physical_memory_can_be_mapped_twice() -> Result<()> {
    let stream = stream()?;
    let (mut ring, page) = ring(&stream)?;
    stream.upload_into(&[1, 2, 3], &mut ring.slice_mut(..3))?;
    assert_eq!(stream.download(&ring.slice(page..page + 3))?, [1, 2, 3]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn each_mapping_has_its_own_rights() -> Result<()> {
    let context = Context::new(0)?;
    let (ring, page) = ring(&context.new_stream()?)?;
    let rights = |offset| {
        let mut flags = 0_u32;
        let which = sys::CU_POINTER_ATTRIBUTE_ACCESS_FLAGS;
        let driver = context.device().driver();
        let address = ring.slice(offset..).ptr().address();
        // SAFETY: the attribute has 32 bits.
        let read =
            || unsafe { driver.cuPointerGetAttribute((&raw mut flags).cast(), which, address) };
        context.while_current(read).unwrap().unwrap();
        flags
    };
    let expected = [sys::CU_MEM_ACCESS_FLAGS_PROT_READWRITE, sys::CU_MEM_ACCESS_FLAGS_PROT_READ];
    assert_eq!([rights(0), rights(page)], expected);
    Ok(())
}
