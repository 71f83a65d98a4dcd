//! One uncontended checkout and return, through each way of asking.

#![forbid(unsafe_code)]

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, criterion_group, criterion_main};
use pool_benches::noop;
use pool_core::raw::{HeapPool, StaticPool};

fn raw(criterion: &mut Criterion) {
    let (inline, heap) = (StaticPool::<_, 16, 16>::new([0u64; 16]), HeapPool::from_iter(0..16u64));
    criterion.bench_function("raw/static", |bencher| bencher.iter(|| inline.try_get()));
    criterion.bench_function("raw/heap", |bencher| bencher.iter(|| heap.try_get()));
}

fn threads(criterion: &mut Criterion) {
    let pool = noop::on_threads(16);
    pool.warm_up().unwrap();
    criterion.bench_function("std/get", |bencher| bencher.iter(|| pool.get()));
    criterion.bench_function("std/get_owned", |bencher| bencher.iter(|| pool.get_owned()));
    criterion.bench_function("std/try_get", |bencher| bencher.iter(|| pool.try_get()));
    criterion.bench_function("std/run", |bencher| bencher.iter(|| pool.run(|connection| Ok::<_, ()>(*connection))));
    criterion.bench_function("std/status", |bencher| bencher.iter(|| pool.status()));
}

fn tokio(criterion: &mut Criterion) {
    let pool = noop::on_tokio(16);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    async fn time<T>(cycles: u64, cycle: impl AsyncFn() -> T) -> Duration {
        let start = Instant::now();
        for _ in 0..cycles {
            black_box(cycle().await);
        }
        start.elapsed()
    }
    macro_rules! bench {
        ($name:literal, $cycle:expr) => {
            criterion
                .bench_function($name, |bencher| bencher.iter_custom(|cycles| runtime.block_on(time(cycles, $cycle))));
        };
    }
    bench!("tokio/get", async || pool.get().await);
    bench!("tokio/get_owned", async || pool.get_owned().await);
    bench!("tokio/get_timeout", async || pool.get_timeout(Duration::from_secs(1)).await);
    bench!("tokio/run", async || pool.run(async |connection| Ok::<_, ()>(*connection)).await);
}

criterion_group!(benches, raw, threads, tokio);
criterion_main!(benches);
