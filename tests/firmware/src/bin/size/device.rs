//! The manager of the measured programs.

use crate::common::{Channel, Fault};

pub struct Device;

impl pool_embassy::Manager for Device {
    type Connection = Channel;
    type Error = Fault;

    fn connect(&self) -> impl Future<Output = Result<Channel, Fault>> {
        Channel::open()
    }

    fn check(&self, channel: &mut Channel) -> impl Future<Output = Result<(), Fault>> {
        channel.exchange()
    }

    fn is_broken(&self, channel: &mut Channel) -> bool {
        channel.is_down()
    }
}
