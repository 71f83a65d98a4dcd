//! Real threads doing everything to a pool at once. `STRESS_ROUNDS` sets how many pools each test wears out.
//!
//! A connection is plain memory on the heap, and everything else here is a relaxed atomic. So the only
//! thing that orders one holder after another is the pool, and a sanitizer sees where it does not.

mod flaky;
mod raw;
mod tasks;
mod threads;

fn rounds() -> std::ops::Range<u64> {
    0..std::env::var("STRESS_ROUNDS").map_or(10, |text| text.trim().parse().expect("STRESS_ROUNDS is not a number"))
}
