//! Says on stderr that a kernel had a bad index, if that kernel may never end.
//!
//! The thread that ended may have left a lock taken or a grid barrier short. The host then waits
//! inside the driver for ever, and no call can return the error. One thread therefore looks at the
//! records of all ledgers, for as long as there are any. It calls no driver function.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, Weak};
use std::thread;
use std::time::Duration;

use super::Ledger;
use crate::sync::lock;

const PERIOD: Duration = Duration::from_secs(1);
/// For how many looks in a row an incident may go unreported.
const PATIENCE: u32 = 5;

/// A ledger, and for how many looks it has been overdue.
type Watched = (Weak<Ledger>, u32);

/// `None` while no thread watches.
static WATCHED: Mutex<Option<Vec<Watched>>> = Mutex::new(None);
/// The driver unmaps pinned memory as the process exits.
static EXITING: AtomicBool = AtomicBool::new(false);

pub(super) fn add(ledger: &Arc<Ledger>) {
    static STOPS_AT_EXIT: Once = Once::new();
    STOPS_AT_EXIT.call_once(|| {
        extern "C" fn stop() {
            EXITING.store(true, Ordering::SeqCst);
        }
        // SAFETY: the handler only stores a flag.
        unsafe { libc::atexit(stop) };
    });
    let mut watched = lock(&WATCHED);
    // Without the thread, everything else still works.
    if watched.is_none() && thread::Builder::new().name("cuda-rt watch".into()).spawn(watch).is_ok()
    {
        *watched = Some(Vec::new());
    }
    watched.iter_mut().for_each(|all| all.push((Arc::downgrade(ledger), 0)));
}

fn watch() {
    loop {
        thread::sleep(PERIOD);
        let mut watched = lock(&WATCHED);
        let mut ledgers = watched.replace(Vec::new()).unwrap_or_default();
        if ledgers.is_empty() {
            *watched = None;
            return;
        }
        drop(watched);
        ledgers.retain_mut(|(ledger, looks)| {
            let Some(ledger) = ledger.upgrade().filter(|_| !EXITING.load(Ordering::SeqCst)) else {
                return false;
            };
            *looks = if ledger.is_overdue() { *looks + 1 } else { 0 };
            if *looks == PATIENCE {
                ledger.print("if the program hangs, a kernel waits for a thread that ended here");
            }
            true
        });
        lock(&WATCHED).get_or_insert_default().append(&mut ledgers);
    }
}
