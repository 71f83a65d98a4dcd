//! The drivers and the shared pool. One program, because drivers link slowly.

mod guards;
mod postgres;
mod redis;
mod relay;
mod shared;
mod sqlx;
mod urls;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Far longer than anything should take, and far shorter than the queries that tests abandon.
const TIMEOUT: Duration = Duration::from_secs(30);

/// For what a server does in its own time.
async fn wait_until(what: &str, mut is_done: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !is_done().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(TIMEOUT, wait).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"));
}

/// The message of a connect that fails for good.
async fn get_connect_error(manager: impl pool_tokio::Manager<Error: std::fmt::Display>) -> String {
    let error = manager.connect().await.err().expect("the connect succeeded");
    assert!(!manager.is_retryable(&error), "{error}");
    error.to_string()
}

/// Cancels `work` as soon as `has_started` says yes.
async fn abandon<T>(work: impl Future<Output = T>, has_started: impl AsyncFnMut() -> bool) {
    tokio::select! {
        biased;
        _ = work => panic!("the work ended by itself"),
        () = wait_until("the work to start", has_started) => {}
    }
}

/// Cancels `work` the `limit`th time that it has to wait. Gives `None` if it got that far.
async fn cancel_at<T>(limit: usize, work: impl Future<Output = T>) -> Option<T> {
    let (mut work, mut waits) = (std::pin::pin!(work), 0);
    std::future::poll_fn(|context| match work.poll_unpin(context) {
        std::task::Poll::Pending if waits + 1 == limit => None.into(),
        poll => {
            waits += 1;
            poll.map(Some)
        }
    })
    .await
}

/// Runs 16 tasks of 60 requests each, and cancels about half of the requests at a random wait or time.
/// Meanwhile `watch` is called over and over. Gives the numbers of the requests that finished.
async fn run_cancellation_load<F>(
    request: impl Fn(i32) -> F + Send + Sync + 'static,
    mut watch: impl AsyncFnMut(),
) -> Vec<i32>
where
    F: Future<Output = ()> + Send,
{
    let (request, mut tasks) = (Arc::new(request), JoinSet::new());
    for task in 0..16 {
        let request = Arc::clone(&request);
        tasks.spawn(async move {
            let mut finished = Vec::new();
            for number in task * 60..(task + 1) * 60 {
                let outcome = match fastrand::u8(..4) {
                    0 => timeout(Duration::from_millis(fastrand::u64(..20)), request(number)).await.ok(),
                    1 | 2 => cancel_at(fastrand::usize(1..10), request(number)).await,
                    _ => timeout(TIMEOUT, request(number).map(Some)).await.expect("a request hung"),
                };
                finished.extend(outcome.map(|()| number));
            }
            finished
        });
    }
    let is_over = AtomicBool::new(false);
    let watching = async {
        while !is_over.load(SeqCst) {
            watch().await;
            sleep(Duration::from_millis(2)).await;
        }
    };
    let finished = tokio::join!(tasks.join_all().inspect(|_| is_over.store(true, SeqCst)), watching).0.concat();
    println!("{} of 960 requests were cancelled", 960 - finished.len());
    assert!((100..900).contains(&finished.len()), "too few were cancelled, or too few finished");
    finished
}
