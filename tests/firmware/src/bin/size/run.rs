//! The program with a managed pool at its default settings, borrowed from with `run`.

#![no_std]
#![no_main]

mod common;

mod device;

use common::{SLOTS, WAITERS, serve};
use device::Device;
use pool_embassy::Pool;

static POOL: Pool<Device, SLOTS, WAITERS> = Pool::new(Device);

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    let request = async || POOL.run(async |channel| channel.exchange().await).await.is_ok();
    embassy_futures::select::select(POOL.runner(), serve(request)).await;
}
