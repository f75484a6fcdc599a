//! The results that this process has, or is working on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use super::{Error, Image};

/// Beyond either limit the least recently used results are forgotten, so that a program that
/// keeps generating kernels does not keep them all.
const MAX_RESULTS: usize = 256;
const MAX_BYTES: usize = 64 << 20;

type Answer = Result<Arc<Image>, Error>;

pub(super) struct Memo(Mutex<State>);

struct State {
    entries: BTreeMap<u128, Entry>,
    /// Every image that anyone still holds. A context tells modules apart by their images, so
    /// there must never be two for one program.
    alive: BTreeMap<u128, Weak<Image>>,
    clock: u64,
}

#[derive(Default)]
struct Entry {
    answer: Arc<OnceLock<Answer>>,
    last_use: u64,
}

impl Memo {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(State { entries: BTreeMap::new(), alive: BTreeMap::new(), clock: 0 }))
    }

    /// Calls `make` unless another thread has, or is at it. Only those who want the same key wait.
    ///
    /// `make` also says whether its answer will hold for later requests.
    pub(super) fn get_or_make(&self, key: u128, make: impl FnOnce() -> (Answer, bool)) -> Answer {
        let cell = {
            let mut state = self.lock();
            state.clock += 1;
            let now = state.clock;
            let entry = state.entries.entry(key).or_default();
            entry.last_use = now;
            Arc::clone(&entry.answer)
        };
        let mut lasting = None;
        let answer = cell.get_or_init(|| {
            let (answer, lasts) = make();
            lasting = Some(lasts);
            answer.map(|image| self.lock().unique(key, image, lasts))
        });
        match lasting {
            Some(true) => self.lock().trim(),
            Some(false) => drop(self.lock().entries.remove(&key)),
            None => {}
        }
        answer.clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// The image that is in use under this key if it is the same program, or else the new one.
    fn unique(&mut self, key: u128, new: Arc<Image>, lasting: bool) -> Arc<Image> {
        self.alive.retain(|_, image| image.strong_count() > 0);
        let old = self.alive.get(&key).and_then(Weak::upgrade);
        let image = old.filter(|old| lasting || old.ptx() == new.ptx()).unwrap_or(new);
        self.alive.insert(key, Arc::downgrade(&image));
        image
    }

    fn trim(&mut self) {
        let finished = self.entries.iter().filter_map(|(&key, entry)| {
            let bytes = entry.answer.get()?.as_ref().map_or(0, |image| image.bytes());
            Some((entry.last_use, key, bytes))
        });
        let mut finished: Vec<_> = finished.collect();
        finished.sort_unstable();
        let mut total = 0;
        for (rank, (_, key, bytes)) in finished.into_iter().rev().enumerate() {
            total += bytes;
            if rank >= MAX_RESULTS || (rank > 0 && total > MAX_BYTES) {
                self.entries.remove(&key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;
    use crate::engine::format::samples;
    use crate::{Program, Provenance};

    fn made(bytes: usize) -> (Answer, bool) {
        let image = Image::new(&Program::default(), samples::compiled(bytes), Provenance::Nvrtc);
        (Ok(Arc::new(image)), true)
    }

    #[test]
    fn a_slow_compile_holds_up_only_those_who_want_it() {
        let memo = &Memo::new();
        let (started, has_started) = mpsc::channel();
        let (open, gate) = mpsc::channel();
        thread::scope(|scope| {
            let slow = move || {
                started.send(()).unwrap();
                gate.recv().unwrap();
                made(1)
            };
            let first = scope.spawn(|| memo.get_or_make(1, slow));
            has_started.recv().unwrap();
            let second = scope.spawn(|| memo.get_or_make(1, || panic!("compiled twice")));
            memo.get_or_make(2, || made(2)).unwrap();
            open.send(()).unwrap();
            assert!(Arc::ptr_eq(&first.join().unwrap().unwrap(), &second.join().unwrap().unwrap()));
        });
    }

    #[test]
    fn an_image_that_is_held_elsewhere_is_never_doubled() {
        let memo = Memo::new();
        let held = memo.get_or_make(0, || made(1)).unwrap();
        for key in 1..=MAX_RESULTS as u128 {
            memo.get_or_make(key, || made(1)).unwrap();
        }
        assert_eq!(Arc::strong_count(&held), 1);
        assert!(Arc::ptr_eq(&held, &memo.get_or_make(0, || made(1)).unwrap()));
    }

    #[test]
    fn old_images_are_let_go_and_those_in_use_stay() {
        for (count, bytes) in [(MAX_RESULTS as u128, 1), (4, MAX_BYTES / 4)] {
            let memo = Memo::new();
            let busy = Arc::downgrade(&memo.get_or_make(0, || made(1)).unwrap());
            let idle = Arc::downgrade(&memo.get_or_make(1, || made(1)).unwrap());
            for key in 2..count + 2 {
                memo.get_or_make(0, || panic!("forgot a busy image")).unwrap();
                memo.get_or_make(key, || made(bytes)).unwrap();
            }
            assert_eq!((busy.strong_count(), idle.strong_count()), (1, 0));
        }
    }
}
