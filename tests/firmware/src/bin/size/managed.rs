//! The program with a managed pool at its default settings.

#![no_std]
#![no_main]

mod common;

mod device;

use common::{SLOTS, WAITERS, serve};
use device::Device;
use pool_embassy::Pool;

static POOL: Pool<Device, SLOTS, WAITERS> = Pool::new(Device);

#[embassy_executor::task]
fn run_pool() -> impl Future<Output = ()> {
    POOL.runner()
}

#[embassy_executor::main]
async fn main(spawner: embassy_executor::Spawner) {
    spawner.spawn(run_pool().unwrap());
    serve(async || {
        let Ok(mut channel) = POOL.get().await else { return false };
        channel.exchange().await.is_ok()
    })
    .await;
}
