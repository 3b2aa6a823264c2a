//! What is known of one engine's speed, kept current by the work that it does.

use std::time::{Duration, Instant};

use crate::shared::device::Costs;

/// The seconds of work over which the present costs, and the usual ones, follow a change.
const PRESENT: f64 = 2.0;
const USUAL: f64 = 120.0;
/// A device that ran hot gets no traffic to show that it has cooled. So while it idles, its present
/// costs return to the usual ones, over this many seconds.
const COOLING: f64 = 60.0;
/// A device whose sensors say that it is hot is taken to cost at least this much more than usual, so that
/// work moves to a device that is nearly as fast before throttling sets in.
const HEAT_HANDICAP: f64 = 1.25;

#[derive(Debug)]
pub(super) struct Speed {
    usual: Option<Costs>,
    /// The costs as of the last step, and its time.
    present: Option<(Costs, Instant)>,
    is_hot: bool,
}

impl Speed {
    pub(super) fn new(calibration: Option<Costs>) -> Self {
        Self { usual: calibration, present: None, is_hot: false }
    }

    /// The costs that are worth storing. There are none before calibration.
    pub(super) fn usual(&self) -> Option<Costs> {
        self.usual
    }

    /// The costs to predict with.
    pub(super) fn predicted(&self, now: Instant) -> Option<Costs> {
        let usual = self.usual?;
        let present = self.present(now)?;
        if !self.is_hot {
            return Some(present);
        }
        let at_least = |present: f64, usual: f64| present.max(usual * HEAT_HANDICAP);
        Some(Costs {
            step: at_least(present.step, usual.step),
            token: at_least(present.token, usual.token),
            ..usual
        })
    }

    fn present(&self, now: Instant) -> Option<Costs> {
        let usual = self.usual?;
        let Some((present, then)) = self.present else { return Some(usual) };
        // A device that is still hot has not recovered, however long it has been idle.
        let remaining = if self.is_hot { 1.0 } else { (-(now - then).as_secs_f64() / COOLING).exp() };
        let blend = |usual: f64, present: f64| usual * (present / usual).powf(remaining);
        Some(Costs {
            step: blend(usual.step, present.step),
            token: blend(usual.token, present.token),
            ..usual
        })
    }

    /// Starts again from a new calibration.
    pub(super) fn calibrate(&mut self, costs: Costs) {
        self.usual = Some(costs);
        self.present = None;
    }

    pub(super) fn observe_heat(&mut self, is_hot: bool, now: Instant) {
        // What the device has recovered so far is kept. It recovers no more while it is hot.
        if is_hot && !self.is_hot {
            self.present = self.present(now).map(|present| (present, now));
        }
        self.is_hot = is_hot;
    }

    pub(super) fn observe_load(&mut self, time: Duration) {
        let time = time.as_secs_f64();
        if let Some(Costs { load, .. }) = &mut self.usual {
            *load = if *load == 0.0 { time } else { load.midpoint(time) };
        }
    }

    pub(super) fn observe_step(&mut self, tokens: usize, time: Duration, now: Instant) {
        let began = now.checked_sub(time).unwrap_or(now);
        let Some((usual, present)) = self.usual.zip(self.present(began)) else { return };
        let over = |period: f64| move |seconds: f64| 1.0 - (-seconds / period).exp();
        // The usual costs are stored, and the next start is to find those of a cool device.
        if !self.is_hot {
            self.usual = Some(usual.follow(tokens, time, over(USUAL)));
        }
        self.present = Some((present.follow(tokens, time, over(PRESENT)), now));
    }
}
