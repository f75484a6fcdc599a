//! Lets the other ranks of this process reach an operation's buffers.
//!
//! Within a process NCCL may write straight into a peer's buffer. It enables peer access itself,
//! but that covers neither pools nor mapped ranges, which have to be opened to each device.

use std::sync::Mutex;

use cuda_rt_sys::driver::CUdevice;

use crate::error::Result;
use crate::order::{Target, Use};
use crate::sync::lock;
use crate::{Context, Device};

/// Each device that has had a rank in this process.
static DEVICES: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// Notes a rank's device, before the rank joins.
pub(super) fn add(device: &Device) {
    let mut devices = lock(&DEVICES);
    if !devices.contains(device) {
        devices.push(device.clone());
    }
}

/// The devices whose ranks may reach into `device`'s memory. All ranks must have joined.
pub(super) fn of(device: &Device) -> Result<Vec<CUdevice>> {
    let mut neighbours = Vec::new();
    for other in lock(&DEVICES).iter().filter(|other| *other != device) {
        if other.peer_link(device)?.is_some() {
            neighbours.push(other.raw);
        }
    }
    Ok(neighbours)
}

/// Opens the memory behind `used` to `neighbours`.
pub(super) fn open(context: &Context, used: Use<'_>, neighbours: &[CUdevice]) -> Result<()> {
    let (Target::Resource(resource) | Target::Copied(resource)) = used.target else {
        return Ok(());
    };
    neighbours.iter().try_for_each(|&device| {
        context.call("open a buffer to another rank", |_| match resource.mapping() {
            Some(mapping) => mapping.open_to(device),
            None => context.allocator().open_to(device),
        })
    })
}
