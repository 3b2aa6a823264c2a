//! The loop of an engine whose model embeds texts.

mod batcher;

use std::time::Instant;

use self::batcher::Batcher;
use super::{
    channel::Channel,
    engine::{DeviceLock, Encoder},
};
use crate::shared::{ipc::Command, job::Job};

/// Runs the server's jobs, a step at a time, for as long as the server lives.
pub(super) fn serve(channel: &Channel, mut encoder: Encoder, lock: &DeviceLock) -> anyhow::Result<()> {
    let mut batcher = Batcher::new(Encoder::MOST_TEXTS, encoder.batch());
    let output = &channel.output;
    let heartbeat = || output.heartbeat();
    loop {
        let first: Option<Command> = if batcher.is_idle() { Some(channel.receive()?) } else { None };
        let guard = lock.acquire(&heartbeat)?;
        for command in first.into_iter().chain(channel.drain()?) {
            batcher.handle(command.of_kind(Job::into_embed)?);
        }
        let (step, started) = batcher.plan(Instant::now());
        output.report(started)?;
        let report = guard.in_turns(|| true, || step.run(&mut encoder, || guard.clock()))?;
        drop(guard);
        output.send(&report)?;
    }
}
