//! Reads the sensors again and again for the driver, while their heat can change a placement.

use std::time::Duration;

use tokio::{sync::mpsc::WeakUnboundedSender, task::JoinHandle};

use super::message::Message;
use crate::shared::device::Sensors;

const INTERVAL: Duration = Duration::from_secs(3);

/// Dropping it ends the readings.
pub(super) struct HeatWatch(JoinHandle<()>);

impl HeatWatch {
    pub(super) fn start(sensors: Sensors, mailbox: WeakUnboundedSender<Message>) -> Self {
        Self(tokio::spawn(async move {
            loop {
                let heat = sensors.heat().await;
                if let Some(mailbox) = mailbox.upgrade() {
                    _ = mailbox.send(Message::Heat(heat));
                }
                tokio::time::sleep(INTERVAL).await;
            }
        }))
    }
}

impl Drop for HeatWatch {
    fn drop(&mut self) {
        self.0.abort();
    }
}
