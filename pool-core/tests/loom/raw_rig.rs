//! Raw pools whose values count their loans, and callers that are polled by hand.

use std::pin::Pin;
use std::task::{Context, Poll};

use pool_core::raw::{RawGuard, RawPool, Storage, WaiterTableFull, forget_hint};

use crate::explore::{Bell, OnHeap, OnStatic, Place, keep};

pub type Pool<S> = &'static RawPool<u32, S>;
pub type Loan<S> = RawGuard<'static, u32, S>;

pub trait RawPlace: Place {
    fn pool<const SLOTS: usize, const WAITERS: usize>() -> Pool<Self::Storage<SLOTS, WAITERS>>;
}

impl RawPlace for OnStatic {
    fn pool<const SLOTS: usize, const WAITERS: usize>() -> Pool<Self::Storage<SLOTS, WAITERS>> {
        keep(RawPool::new([0; SLOTS]))
    }
}

impl RawPlace for OnHeap {
    fn pool<const SLOTS: usize, const WAITERS: usize>() -> Pool<Self::Storage<SLOTS, WAITERS>> {
        keep([0; SLOTS].into_iter().collect())
    }
}

/// Takes the `N` lowest values. The last of them is still in the free list, and the others are not.
pub fn take<const N: usize, S: Storage>(pool: Pool<S>) -> [Loan<S>; N] {
    [(); N].map(|()| pool.try_get().expect("a value is idle"))
}

/// Writes to a value and returns it. loom fails if that is not ordered with every other use.
pub fn finish<S: Storage>(mut loan: Loan<S>) {
    *loan += 1;
}

/// Borrows and returns a value if one is idle, and says how many loans that was.
pub fn try_borrow<S: Storage>(pool: Pool<S>) -> u32 {
    pool.try_get().map(finish).map_or(0, |()| 1)
}

/// Checks that a thread with no hint can borrow every value at once, and that no write was lost.
pub fn audit<S: Storage>(pool: Pool<S>, loans: u32) {
    forget_hint();
    let all: Vec<_> = (0..pool.capacity()).map(|_| pool.try_get().expect("a value was lost")).collect();
    assert!(pool.try_get().is_none(), "a value has two holders");
    assert_eq!(all.iter().map(|loan| **loan).sum::<u32>(), loans);
}

type Answer<S> = Result<Loan<S>, WaiterTableFull>;

/// A call to `get`.
pub struct Caller<S: Storage + 'static> {
    future: Pin<Box<dyn Future<Output = Answer<S>>>>,
    bell: Bell,
    answer: Option<Answer<S>>,
}

impl<S: Storage> Caller<S> {
    pub fn arrive(pool: Pool<S>) -> Self {
        Self { future: Box::pin(pool.get()), bell: Bell::default(), answer: None }.poll()
    }

    /// Polls with a new waker, woken or not, and uses the value as soon as it has one.
    pub fn poll(mut self) -> Self {
        if self.answer.is_none()
            && let Poll::Ready(mut answer) = self.future.as_mut().poll(&mut Context::from_waker(&self.bell.renew()))
        {
            let _ = answer.as_deref_mut().map(|value| *value += 1);
            self.answer = Some(answer);
        }
        self
    }

    /// Polls as an executor would: only if woken.
    pub fn run(self) -> Self {
        if self.bell.has_rung() { self.poll() } else { self }
    }

    pub fn has_value(&self) -> bool {
        matches!(self.answer, Some(Ok(_)))
    }

    pub fn was_turned_away(&self) -> bool {
        matches!(self.answer, Some(Err(_)))
    }

    /// Gives up the wait or returns the value, and says how many loans that was.
    pub fn leave(self) -> u32 {
        self.has_value().into()
    }
}

/// Serves callers in whatever order they were queued. Each returns its value at once.
pub fn serve_all<S: Storage + 'static>(callers: impl Into<Vec<Caller<S>>>) {
    let mut callers = callers.into();
    while !callers.is_empty() {
        let waiting = callers.len();
        callers = callers.into_iter().map(Caller::run).filter(|caller| !caller.has_value()).collect();
        assert!(callers.len() < waiting, "a wake-up was lost");
    }
}
