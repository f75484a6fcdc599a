//! The host's side of checked slices: where kernels report a bad index, and who is told.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use cuda_rt_sys::driver::*;
use rustc_hash::FxHashMap;

use super::resource::Key;
use super::{Lane, Timeline};
use crate::error::{Error, ErrorKind, Result};
use crate::handle::{Handle, Owned, lock};

/// A site holds a parameter's label above this many bits of its launch's number.
const NUMBER_BITS: u32 = 40;
const RECORDS_PER_PAGE: usize = 128;

/// The name of a kernel or a parameter, as a number that stays valid after the kernel is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(u32);

#[derive(Default)]
struct Labels {
    texts: Vec<Arc<str>>,
    numbers: FxHashMap<Arc<str>, Label>,
}

static LABELS: LazyLock<Mutex<Labels>> = LazyLock::new(Mutex::default);

impl Label {
    pub(crate) fn new(text: &str) -> Self {
        let mut labels = lock(&LABELS);
        labels.numbers.get(text).copied().unwrap_or_else(|| {
            let (label, text) = (Self(labels.texts.len() as u32), Arc::<str>::from(text));
            labels.texts.push(text.clone());
            labels.numbers.insert(text, label);
            label
        })
    }

    pub(crate) fn text(self) -> Arc<str> {
        lock(&LABELS).texts.get(self.0 as usize).cloned().unwrap_or_else(|| "a slice".into())
    }

    /// What a slice with this label carries in operation `number`, to hand back at a bad index.
    #[inline]
    pub(crate) fn site(self, number: u64) -> u64 {
        u64::from(self.0) << NUMBER_BITS | number & ((1 << NUMBER_BITS) - 1)
    }
}

/// What the slice type in C++ writes. The first thread at fault takes `state` from 0 to 1, fills in
/// the rest, and sets it to [`Report::COMPLETE`].
#[repr(C)]
struct Report {
    state: AtomicU32,
    site: AtomicU64,
    index: AtomicU64,
    length: AtomicU64,
}

impl Report {
    const COMPLETE: u32 = 2;
}

/// A context's supply of fault records, in pinned memory.
#[derive(Default)]
pub(crate) struct FaultRecords(Arc<Mutex<Supply>>);

#[derive(Default)]
struct Supply {
    pages: Vec<Owned<usize>>,
    /// The host and device addresses of unused reports.
    free: Vec<(usize, CUdeviceptr)>,
}

impl FaultRecords {
    pub(crate) fn take(&self, handle: &Arc<Handle>) -> Result<Arc<FaultRecord>, DriverError> {
        let mut supply = lock(&self.0);
        let (host, device) = loop {
            match supply.free.pop() {
                Some(addresses) => break addresses,
                None => supply.grow(handle)?,
            }
        };
        let record = FaultRecord { supply: self.0.clone(), host, device, raised: Mutex::default() };
        record.clear();
        Ok(Arc::new(record))
    }
}

impl Supply {
    fn grow(&mut self, handle: &Arc<Handle>) -> Result<(), DriverError> {
        const BYTES: usize = RECORDS_PER_PAGE * size_of::<Report>();
        // SAFETY: each record keeps the supply, and so its page, alive.
        let page = unsafe {
            Owned::create(
                handle,
                |d, host: *mut usize| {
                    d.cuMemHostAlloc(host.cast(), BYTES, CU_MEMHOSTALLOC_DEVICEMAP)
                },
                |d, host| d.cuMemFreeHost(host as *mut c_void),
            )?
        };
        let (host, mut device) = (page.raw as *mut c_void, 0);
        // SAFETY: the page has that many bytes, and is mapped for the device.
        handle.call(|d| unsafe {
            host.write_bytes(0, BYTES);
            d.cuMemHostGetDevicePointer_v2(&mut device, host, 0)
        })?;
        let offsets = (0..BYTES).step_by(size_of::<Report>());
        self.free.extend(offsets.map(|offset| (page.raw + offset, device + offset as u64)));
        self.pages.push(page);
        Ok(())
    }
}

/// Holds the first bad index of a stream or graph that has not been reported. Its owner keeps it
/// until all kernels that know its address are done.
pub(crate) struct FaultRecord {
    supply: Arc<Mutex<Supply>>,
    host: usize,
    /// The address that kernels write to.
    pub(crate) device: CUdeviceptr,
    /// The error, if it is the host that made the report.
    raised: Mutex<Option<Error>>,
}

impl FaultRecord {
    fn report(&self) -> &Report {
        // SAFETY: the supply keeps the page, which was zeroed, and all fields are atomic.
        unsafe { &*(self.host as *const Report) }
    }

    fn site(&self) -> Option<u64> {
        let report = self.report();
        let complete = report.state.load(Ordering::Acquire) == Report::COMPLETE;
        complete.then(|| report.site.load(Ordering::Relaxed))
    }

    /// Reports a panic of the host closure that is operation `number`, unless a fault came first.
    pub(crate) fn report_panic(&self, number: u64, message: String) {
        let message = format!("a host closure panicked: {message}\nLater work still ran.");
        self.raise(number, Error::new(ErrorKind::HostPanic, message));
    }

    /// Reports that operation `number` failed, unless a fault came first.
    pub(crate) fn raise(&self, number: u64, error: Error) {
        let report = self.report();
        if report.state.compare_exchange(0, 1, Ordering::AcqRel, Ordering::Relaxed).is_ok() {
            *lock(&self.raised) = Some(error);
            report.site.store(Label(0).site(number), Ordering::Relaxed);
            report.state.store(Report::COMPLETE, Ordering::Release);
        }
    }

    /// The error that is waiting to be reported, which stays.
    pub(crate) fn peek(&self) -> Result<()> {
        self.site().map_or(Ok(()), |_| Err(self.error()))
    }

    fn clear(&self) {
        *lock(&self.raised) = None;
        self.report().state.store(0, Ordering::Release);
    }

    fn error(&self) -> Error {
        if let Some(error) = &*lock(&self.raised) {
            return error.clone();
        }
        let Report { site, index, length, .. } = self.report();
        let slice = Label((site.load(Ordering::Relaxed) >> NUMBER_BITS) as u32).text();
        let (index, length) =
            (index.load(Ordering::Relaxed) as i64, length.load(Ordering::Relaxed));
        Error::new(
            ErrorKind::BadIndex,
            format_args!(
                "index {index} is out of bounds for {slice}, whose length is {length}\nThe thread \
                 ended there without touching memory. Other threads and later work still ran."
            ),
        )
    }
}

impl Drop for FaultRecord {
    fn drop(&mut self) {
        lock(&self.supply).free.push((self.host, self.device));
    }
}

impl Timeline {
    /// The earliest unreported bad index, and the number of its operation.
    pub(super) fn first_fault<'a>(&'a self, lane: &'a Lane) -> Option<(&'a FaultRecord, u64)> {
        let own = self.fault.site().map(|site| {
            let age = lane.issued.wrapping_sub(site) & ((1 << NUMBER_BITS) - 1);
            (&*self.fault, lane.issued.saturating_sub(age))
        });
        let replayed = lane.replayed.iter().filter(|(record, _)| record.site().is_some());
        let replayed = replayed.map(|(record, [first, _])| (&**record, *first));
        own.into_iter().chain(replayed).min_by_key(|(_, number)| *number)
    }

    /// Reports, once, a bad index in operations up to `number`, which have finished.
    pub(crate) fn take_fault(&self, number: u64) -> Result<()> {
        let mut lane = self.lock();
        if let Some((record, _)) = self.first_fault(&lane).filter(|(_, at)| *at <= number) {
            let error = record.error();
            record.clear();
            return Err(error);
        }
        lane.replayed.retain(|(_, [_, latest])| *latest > number);
        Ok(())
    }

    /// Reports, once, a bad index at or before this stream's last write of a resource. The
    /// stream's own next wait still reports it too.
    pub(super) fn take_fault_of(&self, key: Key) -> Result<()> {
        let mut lane = self.lock();
        let fault = self.first_fault(&lane).map(|(record, number)| (record.error(), number));
        match (fault, lane.leases.get_mut(&key)) {
            (Some((error, number)), Some(lease)) if number <= lease.written && !lease.reported => {
                lease.reported = true;
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

impl Lane {
    /// Notes that the latest operation replays a graph whose kernels report to `record`. The
    /// operations up to `finished` are done.
    pub(crate) fn watch(&mut self, record: &Arc<FaultRecord>, finished: u64) {
        match self.replayed.iter_mut().find(|(known, _)| Arc::ptr_eq(known, record)) {
            Some((_, [_, latest])) => *latest = self.issued,
            None => {
                self.replayed.retain(|(old, [_, last])| *last > finished || old.site().is_some());
                self.replayed.push((record.clone(), [self.issued; 2]));
            }
        }
    }
}
