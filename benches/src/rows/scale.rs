//! Ours against itself: a large pool or a long queue should cost at most twice a small one.

use pool_tokio::{OwnedGuard, Pool};

use super::cycles::ours_on_tokio;
use super::{Field, Row, Setup};
use crate::load::{Hold, Load, on_tokio};
use crate::noop::{self, Noop};
use crate::race::Contender;

pub(super) fn rows(setup: Setup) -> Vec<Row> {
    let sizes = move |lent: fn(u32) -> u32| -> Field {
        let load = |size| setup.load(1, size, Hold::Nothing);
        (two_at_a_time("ours", load(10_000), lent), vec![two_at_a_time("size 16", load(16), lent)])
    };
    let queues = move || {
        let mut short = ours_on_tokio(setup.load(64, 16, Hold::Yield));
        short.name = "64 tasks";
        (ours_on_tokio(setup.load(100_000, 16, Hold::Yield)), vec![short])
    };
    vec![
        Row::new("scale-idle", "size 10,000, all idle, against 16", 0.5, move || sizes(|_| 0)),
        Row::new("scale-exhausted", "size 10,000, all but 2 lent, against 16", 0.5, move || sizes(|size| size - 2)),
        Row::new("scale-waiters", "100,000 tasks, size 16, against 64", 0.5, queues),
    ]
}

/// Takes two at a time, so that one of them misses the thread's hint and has to search.
fn two_at_a_time(name: &'static str, load: Load, lent: fn(u32) -> u32) -> Contender {
    on_tokio!(name, load, tokio::spawn(filled(load.size, lent(load.size))).await.unwrap(), |state| {
        (state.0.get().await.unwrap(), state.0.get().await.unwrap())
    })
}

/// A full pool, and guards on its lowest `lent` slots.
async fn filled(size: u32, lent: u32) -> (Pool<Noop>, Vec<OwnedGuard<Noop>>) {
    let pool = noop::on_tokio(size);
    let mut held = Vec::new();
    for _ in 0..size {
        held.push(pool.get_owned().await.unwrap());
    }
    held.truncate(lent as usize);
    (pool, held)
}
