//! The order in which ordering locks are taken, which debug builds check.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::sync::lock;

/// A thread takes only locks of a later rank than all that it holds. The one exception is that a
/// holder of the directory may lock a second timeline, since no other thread can then try the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    /// The work left on memory that is no longer adopted.
    Abandoned,
    Directory,
    Capture,
    /// The timeline of the reaper's stream, while it is made to wait for others. It holds no lease,
    /// so nobody locks it while holding another.
    Reaper,
    Timeline,
    Ledger,
}

const RANKS: usize = Rank::Ledger as usize + 1;

thread_local! {
    /// How many locks of each rank this thread holds.
    static HELD: Cell<[u8; RANKS]> = const { Cell::new([0; RANKS]) };
}

/// Data that has a place in the lock order.
pub(crate) trait HasRank {
    const RANK: Rank;
}

/// A mutex with a place in the lock order.
#[derive(Default)]
pub(crate) struct Ranked<T>(Mutex<T>);

impl<T: HasRank> Ranked<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.lock_as(T::RANK)
    }

    #[inline(always)]
    pub(super) fn lock_as(&self, rank: Rank) -> Guard<'_, T> {
        let turn = Turn::take(rank);
        Guard { data: lock(&self.0), _turn: turn }
    }

    /// Whether any thread holds the lock.
    pub(super) fn is_locked(&self) -> bool {
        matches!(self.0.try_lock(), Err(TryLockError::WouldBlock))
    }
}

/// The data of a locked [`Ranked`].
pub(crate) struct Guard<'a, T> {
    data: MutexGuard<'a, T>,
    _turn: Turn,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
    }
}

/// Counts a lock as held by this thread. In a release build it does nothing.
struct Turn(Rank);

impl Turn {
    #[inline(always)]
    fn take(rank: Rank) -> Self {
        if cfg!(debug_assertions) {
            let mut held = HELD.get();
            let is_second_timeline = rank == Rank::Timeline
                && held[Rank::Directory as usize] == 1
                && held[Rank::Timeline as usize..] == [1, 0];
            let is_in_order = held[rank as usize..].iter().all(|&count| count == 0);
            assert!(is_in_order || is_second_timeline, "{rank:?} is locked out of order: {held:?}");
            held[rank as usize] += 1;
            HELD.set(held);
        }
        Self(rank)
    }
}

impl Drop for Turn {
    #[inline(always)]
    fn drop(&mut self) {
        if cfg!(debug_assertions) {
            let mut held = HELD.get();
            held[self.0 as usize] -= 1;
            HELD.set(held);
        }
    }
}

/// In a debug build, checks that this thread holds no ordering lock while `event` happens.
#[inline]
#[track_caller]
pub(crate) fn assert_unlocked(event: &str) {
    debug_assert!(HELD.get() == [0; RANKS], "{event} under an ordering lock: {:?}", HELD.get());
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::*;

    fn hold(ranks: &[Rank]) -> Vec<Turn> {
        ranks.iter().map(|&rank| Turn::take(rank)).collect()
    }

    #[test]
    fn locks_in_order_pass_and_are_forgotten_when_released() {
        drop(hold(&[Rank::Directory, Rank::Capture, Rank::Timeline, Rank::Timeline, Rank::Ledger]));
        assert_unlocked("the test ends");
    }

    #[test]
    #[should_panic = "Directory is locked out of order"]
    fn an_earlier_rank_after_a_later_one_is_caught() {
        hold(&[Rank::Timeline, Rank::Directory]);
    }

    #[test]
    #[should_panic = "Timeline is locked out of order"]
    fn two_timelines_need_the_directory() {
        hold(&[Rank::Timeline, Rank::Timeline]);
    }

    #[test]
    #[should_panic = "the host waits under an ordering lock"]
    fn a_wait_under_a_lock_is_caught() {
        let _held = hold(&[Rank::Ledger]);
        assert_unlocked("the host waits");
    }
}
