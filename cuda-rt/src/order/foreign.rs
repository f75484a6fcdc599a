//! Finding the one resource that all adoptions of an allocation share.

use std::ops::Range;
use std::sync::Arc;

use super::directory::Status;
use super::{Keeper, Resource};
use crate::error::{Error, Result};

impl Resource {
    /// The resource that orders `part` of other code's `allocation`, which all its adoptions share.
    pub(crate) fn foreign(
        keeper: Arc<dyn Keeper>,
        allocation: Range<u64>,
        part: Range<u64>,
    ) -> Result<Arc<Self>> {
        let refuse = |reason: &str| {
            Error::invalid(format_args!("could not adopt the memory at {part:#x?}: {reason}"))
        };
        loop {
            let directory = keeper.directory().lock();
            let known = directory.overlapping(part.start, part.end);
            let known = known.or_else(|| directory.overlapping(allocation.start, allocation.end));
            let known = known.map(|(key, it)| (key..it.end, it.status, it.resource.clone()));
            drop(directory);
            let Some((range, status, resource)) = known else {
                match Self::adopted(keeper.clone(), allocation.clone()) {
                    Ok(resource) => return Ok(resource),
                    // Another thread has just adopted it.
                    Err(_) => continue,
                }
            };
            if status == Status::Spare {
                return Err(refuse("it was freed; keep its buffer alive"));
            }
            match resource.upgrade() {
                Some(resource) if range.start <= part.start && part.end <= range.end => {
                    return Ok(resource);
                }
                Some(_) => {
                    return Err(refuse(&format!(
                        "its allocation overlaps the buffer at {range:#x?}, which does not hold \
                         all of it"
                    )));
                }
                // Another thread is just adding or removing it.
                None => std::thread::yield_now(),
            }
        }
    }
}
