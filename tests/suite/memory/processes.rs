//! Memory that is shared with a second process: a copy of this test binary.

use std::io::{Read, Write};
use std::process::Stdio;

use cuda_rt::Result;
use cuda_rt::memory::IpcMemoryHandle;
use cuda_rt::prelude::*;

use super::add;
use crate::support::{assert_refused, child, expect_pass, is_child, stream};

#[test]
#[ignore = "needs a GPU"]
fn another_process_opens_a_buffer_by_its_handle() -> Result<()> {
    let context = Context::new(0)?;
    let stream = context.new_stream()?;
    if is_child() {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).unwrap();
        let handle = IpcMemoryHandle::from_bytes(&bytes)?;
        for _ in 0..2 {
            // SAFETY: the parent keeps the buffer, and leaves it alone until this process ends.
            add(&context.new_stream()?, 10, &mut unsafe { context.open_ipc_memory(&handle)? })?;
        }
        return context.synchronize();
    }
    let (mut buffer, handle) = context.alloc_ipc::<u32>(3)?;
    stream.upload_into(&[1, 2, 3], &mut buffer)?;
    stream.synchronize()?;
    let mut child = child().stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&handle.to_bytes()).unwrap();
    expect_pass(Ok(child));
    assert_eq!(stream.download(&buffer)?, [21, 22, 23]);
    Ok(())
}

#[test]
#[cfg(unix)]
#[ignore = "needs a GPU"]
fn another_process_maps_exported_physical_memory() -> Result<()> {
    use std::os::fd::AsFd;

    let context = Context::new(0)?;
    let stream = context.new_stream()?;
    let page = context.page_size()?;
    let memory = match is_child() {
        // SAFETY: the parent passed its export, of one page, as standard input.
        true => unsafe { context.import_physical(std::io::stdin().as_fd(), page)? },
        false => context.alloc_physical(page)?,
    };
    let mut buffer = context.alloc_growable::<u32>(3)?;
    // SAFETY: the processes take turns.
    unsafe { buffer.map(&memory, cuda_rt::memory::Protection::ReadWrite)? };
    if is_child() {
        add(&stream, 10, &mut buffer)?;
        return stream.synchronize();
    }
    stream.upload_into(&[1, 2, 3], &mut buffer)?;
    stream.synchronize()?;
    expect_pass(child().stdin(memory.export()?).spawn());
    assert_eq!(stream.download(&buffer)?, [11, 12, 13]);
    Ok(())
}

#[test]
fn damaged_handles_and_wrong_types_are_refused() -> Result<()> {
    let stream = stream()?;
    let (_buffer, handle) = stream.context().alloc_ipc::<u32>(3)?;
    let bytes = handle.to_bytes();
    assert_eq!(IpcMemoryHandle::from_bytes(&bytes)?, handle);
    for damaged in [&[][..], &bytes[1..], &bytes[..bytes.len() - 1], &[&bytes[..], b"\n"].concat()]
    {
        assert_refused(IpcMemoryHandle::from_bytes(damaged), &["no handle"]);
    }
    // SAFETY: the buffer is alive, and no work uses it.
    assert_refused(
        unsafe { stream.context().open_ipc_memory::<u64>(&handle) },
        &["`u64`", "have 4"],
    );
    assert_refused(stream.context().alloc_ipc::<u32>(0), &["empty"]);
    Ok(())
}
