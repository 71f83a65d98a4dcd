//! The program with a managed pool whose settings are only known at run time.

#![no_std]
#![no_main]

mod common;

mod device;

use common::{SLOTS, WAITERS, serve};
use device::Device;
use pool_embassy::{Config, Pool, Settings};

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    let Ok(config) = Config::new(core::hint::black_box(&Settings::DEFAULT)) else { panic!() };
    let Ok(pool) = &Pool::<_, SLOTS, WAITERS, _>::with_config(Device, &config) else { panic!() };
    let requests = serve(async || {
        let Ok(mut channel) = pool.get().await else { return false };
        channel.exchange().await.is_ok()
    });
    embassy_futures::select::select(pool.runner(), requests).await;
}
