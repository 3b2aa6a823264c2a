//! The ways in which a user or the system asks a process to stop.

use std::{io, time::Duration};

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows;

pub(crate) struct StopSignal {
    /// How long the system then lets the process live, if it sets a limit.
    pub time_left: Option<Duration>,
}

/// Interrupts and requests to terminate. They no longer end the process once this is made.
#[cfg(unix)]
pub(crate) struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

#[cfg(unix)]
impl StopSignals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    pub(crate) async fn next(&mut self) -> StopSignal {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
        StopSignal { time_left: None }
    }
}

/// Ctrl-C, Ctrl-Break, the closing of the console and the system's shutdown.
#[cfg(windows)]
pub(crate) struct StopSignals {
    interrupt: windows::CtrlC,
    ctrl_break: windows::CtrlBreak,
    close: windows::CtrlClose,
    shutdown: windows::CtrlShutdown,
}

#[cfg(windows)]
impl StopSignals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: windows::ctrl_c()?,
            ctrl_break: windows::ctrl_break()?,
            close: windows::ctrl_close()?,
            shutdown: windows::ctrl_shutdown()?,
        })
    }

    pub(crate) async fn next(&mut self) -> StopSignal {
        let limit = Duration::from_secs(5);
        let time_left = tokio::select! {
            _ = self.interrupt.recv() => None,
            _ = self.ctrl_break.recv() => None,
            _ = self.close.recv() => Some(limit),
            _ = self.shutdown.recv() => Some(limit),
        };
        StopSignal { time_left }
    }
}
