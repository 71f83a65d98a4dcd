//! The program with a managed pool at its default settings, and a call to each of its methods.

#![no_std]
#![no_main]

mod common;

mod device;

use core::hint::black_box;
use core::time::Duration;

use common::{SLOTS, WAITERS, serve};
use device::Device;
use pool_embassy::{Clear, Pool};

static POOL: Pool<Device, SLOTS, WAITERS> = Pool::new(Device);

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    let request = async || {
        if black_box(false) {
            POOL.rotate();
            POOL.pause();
            POOL.resume();
            POOL.clear_with(black_box(Clear::default()));
            black_box((POOL.resize(black_box(2)).is_ok(), POOL.status(), POOL.try_get().is_ok()));
            black_box(POOL.get_timeout(black_box(Duration::ZERO)).await.is_ok());
            black_box(POOL.get_unless_full().await.is_ok());
            black_box(POOL.get().await.is_ok());
            black_box(POOL.warm_up().await.is_ok());
            black_box(POOL.close_and_wait(black_box(Duration::ZERO)).await.is_ok());
        }
        POOL.run(async |channel| channel.exchange().await).await.is_ok()
    };
    embassy_futures::select::select(POOL.runner(), serve(request)).await;
}
