//! Checks an accelerator against the CPU before it serves. Drivers and kernels can look healthy
//! and compute nonsense.

use super::{error::EngineError, loaded_engine::Trial};

pub(super) const TEXT: &str = "The capital of France is Paris, and the river that runs through it is the Seine. \
    It rises near Dijon, flows north-west for 777 kilometres, and reaches the English Channel at Le Havre.";
/// Long enough for the kernels that multiply matrices. Two single tokens then try those for vectors.
const PROMPT: usize = 40;
const STEPS: usize = 2;
/// Sound devices differ too, because each rounds activations in its own way.
const TOLERANCE: f32 = 0.25;

/// The logits after the prompt, and after each step. Both sides are given the same tokens, so one
/// close choice does not set them apart.
pub(super) struct Canary(Vec<Vec<f32>>);

impl Canary {
    pub(super) fn run(mut trial: Trial) -> Result<Self, EngineError> {
        let mut logits = vec![trial.evaluate(PROMPT)?];
        for _ in 0..STEPS {
            logits.push(trial.evaluate(1)?);
        }
        trial.clear()?;
        Ok(Self(logits))
    }

    /// The largest deviation from the CPU's logits, if it is tolerable.
    pub(super) fn compare(&self, cpu: &Self) -> Result<f32, EngineError> {
        let deviations = self.0.iter().zip(&cpu.0).map(|(logits, cpu)| deviation(logits, cpu));
        match deviations.fold(0.0, f32::max) {
            deviation if deviation <= TOLERANCE => Ok(deviation),
            deviation if deviation.is_finite() => Err(EngineError::FailedCanary(format!(
                "its logits differ from the CPU's by {:.0}%",
                deviation * 100.0
            ))),
            _ => Err(EngineError::FailedCanary("it did not give a number for every token".into())),
        }
    }
}

/// The standard deviation of the difference, as a share of the CPU's own. A constant added to all
/// logits changes no reply, and does not count.
fn deviation(logits: &[f32], cpu: &[f32]) -> f32 {
    let spread = |value: fn(f64, f64) -> f64| {
        // A model may put tokens at minus infinity, on both sides.
        let pairs = logits.iter().zip(cpu).filter(|(_, cpu)| cpu.is_finite());
        let values: Vec<f64> = pairs.map(|(&logit, &cpu)| value(logit.into(), cpu.into())).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        values.iter().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt()
    };
    let share = spread(|logit, cpu| logit - cpu) / spread(|_, cpu| cpu).max(f64::EPSILON);
    if share.is_nan() { f32::INFINITY } else { share as f32 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(logits: [f32; 4]) -> bool {
        let cpu = vec![1.0, 5.0, -3.0, f32::NEG_INFINITY];
        Canary(vec![cpu.clone(), logits.into()]).compare(&Canary(vec![cpu; 2])).is_ok()
    }

    #[test]
    fn rounding_and_a_common_offset_pass() {
        assert!(passes([1.1, 4.9, -3.0, f32::NEG_INFINITY]));
        assert!(passes([11.0, 15.0, 7.0, 0.0]));
    }

    #[test]
    fn another_order_another_scale_zeros_and_nans_fail() {
        for logits in [[5.0, 1.0, -3.0, 0.0], [2.0, 10.0, -6.0, 0.0], [0.0; 4], [1.0, f32::NAN, -3.0, 0.0]] {
            assert!(!passes(logits), "{logits:?}");
        }
    }
}
