//! Exact percentiles of the last requests, which a histogram cannot give.

use std::{collections::VecDeque, sync::Mutex, time::Duration};

use serde::Serialize;
use utoipa::ToSchema;

use crate::shared::job::Completion;

const KEPT: usize = 1000;

#[derive(Default)]
pub(crate) struct Recent(Mutex<VecDeque<[Option<f64>; 4]>>);

/// The last requests that a model answered on a device.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Traffic {
    model: String,
    device: String,
    /// Up to 1,000.
    requests: usize,
    queue_ms: Option<Percentiles>,
    ttft_ms: Option<Percentiles>,
    /// It leaves out a request that computed only a few tokens after a cached prompt.
    prefill_tps: Option<Percentiles>,
    /// Null until a reply has had two tokens.
    decode_tps: Option<Percentiles>,
}

/// By nearest rank, so each is a value that was seen.
#[derive(Debug, PartialEq, Serialize, ToSchema)]
struct Percentiles {
    p10: f64,
    p50: f64,
    p90: f64,
    p99: f64,
}

impl Recent {
    pub(crate) fn record(&self, completion: &Completion, queue: Duration, first_token: Duration) {
        let [queue, first_token] = [queue, first_token].map(|time| Some(time.as_micros() as f64 / 1e3));
        let prefill = completion.has_telling_prefill().then(|| completion.prefill_rate());
        let decode = (completion.decode_steps() > 0).then(|| completion.decode_rate());
        let mut requests = self.0.lock().expect("no panic under this lock");
        requests.push_front([queue, first_token, prefill, decode]);
        requests.truncate(KEPT);
    }

    pub(super) fn traffic(&self, model: &str, device: &str) -> Option<Traffic> {
        let requests = self.0.lock().expect("no panic under this lock");
        let [queue_ms, ttft_ms, prefill_tps, decode_tps] = std::array::from_fn(|figure| {
            Percentiles::of(requests.iter().filter_map(|request| request[figure]).collect())
        });
        let model = model.into();
        let device = device.into();
        let requests = requests.len();
        (requests > 0).then_some(Traffic {
            model,
            device,
            requests,
            queue_ms,
            ttft_ms,
            prefill_tps,
            decode_tps,
        })
    }
}

impl Percentiles {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let rank =
            |percent: usize| values.get((values.len() * percent).div_ceil(100).checked_sub(1)?).copied();
        Some(Self { p10: rank(10)?, p50: rank(50)?, p90: rank(90)?, p99: rank(99)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_least_value_that_so_many_do_not_exceed() {
        let of = |count| Percentiles::of((1..=count).rev().map(f64::from).collect());
        assert_eq!(of(200), Some(Percentiles { p10: 20.0, p50: 100.0, p90: 180.0, p99: 198.0 }));
        assert_eq!((of(3), of(0)), (Some(Percentiles { p10: 1.0, p50: 2.0, p90: 3.0, p99: 3.0 }), None));
    }
}
