//! The program without a pool: it opens, checks and uses a channel for each request.

#![no_std]
#![no_main]

mod common;

use common::{Channel, SLOTS, serve};

/// The RAM of the connections themselves, which is not the pool's.
static CHANNELS: [portable_atomic::AtomicU32; SLOTS] = [const { portable_atomic::AtomicU32::new(0) }; SLOTS];

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    core::hint::black_box(&CHANNELS);
    serve(async || {
        let Ok(mut channel) = Channel::open().await else { return false };
        !channel.is_down() && channel.exchange().await.is_ok()
    })
    .await;
}
