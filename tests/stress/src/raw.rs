//! The raw pool, in both kinds of storage.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use pool_core::raw::{HeapPool, RawPool, StaticPool, Storage};

use crate::flaky::{PATIENCE, one_in};

const THREADS: usize = 5;
const LOANS_EACH: u64 = 300;

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Adds one to some count, unless it gives up first.
fn try_to_count<S: Storage>(pool: &RawPool<Box<u64>, S>) -> Option<()> {
    let (mut get, waker) = (pin!(pool.get()), Waker::from(Arc::new(Unparker(thread::current()))));
    let mut count = loop {
        match get.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => break result.ok()?,
            Poll::Pending if one_in(4) => return None,
            Poll::Pending => {
                let parked = Instant::now();
                thread::park_timeout(PATIENCE);
                assert!(parked.elapsed() < PATIENCE, "a wake-up was lost");
            }
        }
    };
    let before = **count;
    if one_in(8) {
        thread::yield_now();
    }
    **count = before + 1;
    Some(())
}

fn count_together<S: Storage>(pool: &RawPool<Box<u64>, S>)
where
    RawPool<Box<u64>, S>: Sync,
{
    let count = || std::iter::repeat_with(|| try_to_count(pool)).flatten().take(LOANS_EACH as usize).count();
    thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(count))));
    let counts = Vec::from_iter(std::iter::from_fn(|| pool.try_get()));
    assert_eq!(
        (counts.len(), counts.iter().map(|count| ***count).sum()),
        (pool.capacity(), THREADS as u64 * LOANS_EACH)
    );
}

#[test]
fn no_count_is_lost_in_either_storage() {
    for _ in crate::rounds() {
        count_together(&StaticPool::<_, 2, 4>::new([Box::new(0), Box::new(0)]));
        count_together(&HeapPool::from_iter([Box::new(0), Box::new(0)]));
    }
}
