//! The pinned memory in which kernels report a bad index, with the code in `slice.cuh` or with
//! that of their guards.

use std::ffi::c_void;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use cuda_rt_ptx::guard::{Fault, describe_index};
use cuda_rt_sys::driver::*;

use crate::error::{Error, ErrorKind};
use crate::order::label::Site;
use crate::raw::{Owned, RawContext};
use crate::sync::lock;

const RECORDS_PER_PAGE: usize = 32;
const SLOTS: usize = 15;

#[repr(C)]
struct Layout {
    /// The only report of a kernel from a bundle of format 1, with its state.
    old_state: AtomicU32,
    old_report: Report,
    /// Whether anything was written since the host last looked.
    raised: AtomicU32,
    /// Whether a launch found every slot taken.
    overflowed: AtomicU32,
    /// The highest number of a guarded launch that has failed. In launches up to that one, a loop
    /// gives up waiting for other threads.
    aborted: AtomicU64,
    unused: [AtomicU64; 10],
    slots: [LaunchReport; SLOTS],
}

/// The `old_state` of a report that is all there.
const OLD_COMPLETE: u32 = 2;

#[repr(C)]
struct Report {
    site: AtomicU64,
    index: AtomicU64,
    length: AtomicU64,
}

/// The first bad index of one launch. It is free while its site is zero.
///
/// A guard has its [`Fault`]'s offset as the index, its code as the line and its address as the
/// start of the path, and gives no `path_bytes`.
#[repr(C)]
struct LaunchReport {
    report: Report,
    complete: AtomicU32,
    /// Its first byte says whether another thread of a launch with that number failed too, and its
    /// second whether a later guarded launch did, which has no other slot to go to.
    again: AtomicU32,
    block: [AtomicU32; 3],
    /// Zero if the compiler could not tell.
    line: AtomicU32,
    thread: [AtomicU32; 3],
    /// How many bytes were written round the ring `path`, with the final NUL.
    path_bytes: AtomicU32,
    path: [AtomicU8; 64],
}

// The offsets that kernels use.
const _: () = assert!(
    offset_of!(Layout, raised) == 32
        && offset_of!(Layout, aborted) == 40
        && offset_of!(Layout, slots) == 128
        && offset_of!(LaunchReport, path) == 64
        && size_of::<Layout>() == 128 + 1920
);

/// The one slot that a guarded launch may use. To search would take a loop at each of its checks.
#[inline(always)]
pub(crate) fn guards_slot(record: CUdeviceptr, number: u64) -> CUdeviceptr {
    let slot = (number % SLOTS as u64) as usize;
    record + (offset_of!(Layout, slots) + slot * size_of::<LaunchReport>()) as u64
}

/// A bad index, as a record had it.
pub(super) struct Finding {
    /// `None` if there was no room to say where.
    pub(super) site: Option<Site>,
    /// Whether more threads with that site's number failed.
    pub(super) again: bool,
    /// Whether later launches may have failed too, and found no room to say so.
    pub(super) hides_later: bool,
    /// Whether it came after all that were described.
    pub(super) is_latest: bool,
    pub(super) error: Error,
}

impl Finding {
    fn new(site: Option<Site>, error: Error) -> Self {
        Self { site, again: false, hides_later: false, is_latest: false, error }
    }
}

/// A context's supply of records.
#[derive(Default)]
pub(crate) struct Records(Arc<Mutex<Supply>>);

#[derive(Default)]
struct Supply {
    pages: Vec<Owned<usize>>,
    /// The host and device addresses of unused records.
    free: Vec<(usize, CUdeviceptr)>,
}

impl Records {
    pub(super) fn take(&self, raw_context: &Arc<RawContext>) -> Result<Record, DriverError> {
        let mut supply = lock(&self.0);
        let (host, device) = loop {
            match supply.free.pop() {
                Some(addresses) => break addresses,
                None => supply.grow(raw_context)?,
            }
        };
        // SAFETY: the supply keeps the page, and no kernel knows a record that is free.
        unsafe { (host as *mut Layout).write_bytes(0, 1) };
        Ok(Record { supply: self.0.clone(), host, device })
    }
}

impl Supply {
    fn grow(&mut self, raw_context: &Arc<RawContext>) -> Result<(), DriverError> {
        const BYTES: usize = RECORDS_PER_PAGE * size_of::<Layout>();
        // SAFETY: each record keeps the supply, and so its page, alive.
        let page = unsafe {
            Owned::create(
                raw_context,
                |d, host: *mut usize| {
                    d.cuMemHostAlloc(host.cast(), BYTES, CU_MEMHOSTALLOC_DEVICEMAP)
                },
                |d, host| d.cuMemFreeHost(host as *mut c_void),
            )?
        };
        let host = page.raw as *mut c_void;
        let mut device = 0;
        // SAFETY: the page has that many bytes, and is mapped for the device.
        raw_context.call(|d| unsafe {
            host.write_bytes(0, BYTES);
            d.cuMemHostGetDevicePointer_v2(&mut device, host, 0)
        })?;
        let offsets = (0..BYTES).step_by(size_of::<Layout>());
        self.free.extend(offsets.map(|offset| (page.raw + offset, device + offset as u64)));
        self.pages.push(page);
        Ok(())
    }
}

/// Its owner keeps it until all kernels that know its address are done.
pub(super) struct Record {
    supply: Arc<Mutex<Supply>>,
    host: usize,
    /// The address that kernels write to.
    pub(super) device: CUdeviceptr,
}

impl Record {
    fn layout(&self) -> &Layout {
        // SAFETY: the supply keeps the page, which was zeroed, and all fields are atomic.
        unsafe { &*(self.host as *const Layout) }
    }

    pub(super) fn addresses(&self) -> Range<CUdeviceptr> {
        self.device..self.device + size_of::<Layout>() as u64
    }

    /// Whether [`Record::drain`] may find anything.
    pub(super) fn is_raised(&self) -> bool {
        let layout = self.layout();
        layout.raised.load(Acquire) != 0 || layout.old_state.load(Acquire) == OLD_COMPLETE
    }

    /// Lets launches with any number wait again. None that knows the record may be running.
    pub(super) fn forget_abort(&self) {
        let aborted = &self.layout().aborted;
        if aborted.load(Relaxed) != 0 {
            aborted.store(0, SeqCst);
        }
    }

    /// Takes all that kernels have finished writing. They may be running meanwhile.
    pub(super) fn drain(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        if !self.is_raised() {
            return findings;
        }
        let layout = self.layout();
        // A kernel raises this last, so whatever the scan misses raises it again.
        layout.raised.store(0, SeqCst);
        findings.extend(layout.slots.iter().filter_map(LaunchReport::drain));
        if layout.old_state.load(Acquire) == OLD_COMPLETE {
            findings.push(Finding { hides_later: true, ..layout.old_report.finding("") });
            layout.old_state.store(0, Release);
        }
        if layout.overflowed.swap(0, SeqCst) != 0 {
            let error = untold("more launches had a bad index than there was room to describe");
            findings.push(Finding {
                site: None,
                again: true,
                hides_later: true,
                is_latest: true,
                error,
            });
        }
        findings
    }
}

impl LaunchReport {
    fn drain(&self) -> Option<Finding> {
        let [again, later, ..] = self.again.swap(0, SeqCst).to_le_bytes();
        let again = again | later != 0;
        let hides_later = later != 0;
        if self.complete.load(Acquire) == 0 {
            // A thread saw the slot taken, and the host emptied it before that thread could say so.
            let error = || untold("a launch had a bad index like the one that was reported before");
            return again.then(|| Finding { again, hides_later, ..Finding::new(None, error()) });
        }
        let finding = match self.path_bytes.load(Relaxed) {
            0 => self.guards_finding(),
            _ => self.report.finding(&self.place()),
        };
        self.complete.store(0, Release);
        self.report.site.store(0, Release);
        Some(Finding { again, hides_later, ..finding })
    }

    fn guards_finding(&self) -> Finding {
        let site = Site(self.report.site.load(Relaxed));
        let fault = Fault {
            code: self.line.load(Relaxed),
            offset: self.report.index.load(Relaxed).cast_signed(),
            length: self.report.length.load(Relaxed),
            address: u64::from_le_bytes(std::array::from_fn(|at| self.path[at].load(Relaxed))),
        };
        let what = match site.label().legend() {
            Some(legend) => legend.sites.describe(&fault, &legend.parameters),
            None => "a check failed".to_owned(),
        };
        let message = format!("kernel `{}`: {what} in {}", site.label().text(), self.thread());
        let error = Error::new(ErrorKind::BadIndex, message);
        Finding::new(Some(site), error)
    }

    fn thread(&self) -> String {
        let point = |axes: &[AtomicU32; 3]| {
            let [x, y, z] = axes.each_ref().map(|axis| axis.load(Relaxed));
            format!("({x}, {y}, {z})")
        };
        format!("block {}, thread {}", point(&self.block), point(&self.thread))
    }

    fn place(&self) -> String {
        let threads = self.thread();
        let written = self.path_bytes.load(Relaxed) as usize;
        let kept = written.saturating_sub(self.path.len())..written.saturating_sub(1);
        let cut = if kept.start > 0 { "..." } else { "" };
        let path: Vec<_> = kept.map(|at| self.path[at % self.path.len()].load(Relaxed)).collect();
        match self.line.load(Relaxed) {
            0 => format!(", in {threads}"),
            line => format!(", at {cut}{}:{line} in {threads}", String::from_utf8_lossy(&path)),
        }
    }
}

impl Report {
    fn finding(&self, place: &str) -> Finding {
        let site = Site(self.site.load(Relaxed));
        let slice = site.label().text();
        let index = self.index.load(Relaxed).cast_signed();
        let length = self.length.load(Relaxed);
        let text = describe_index(index, length, &slice, &slice) + place;
        Finding::new(Some(site), Error::new(ErrorKind::BadIndex, text))
    }
}

fn untold(message: &str) -> Error {
    Error::new(ErrorKind::BadIndex, message)
}

impl Drop for Record {
    fn drop(&mut self) {
        lock(&self.supply).free.push((self.host, self.device));
    }
}
