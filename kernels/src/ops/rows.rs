//! The operations between matmuls that treat each row by itself, and that ggml does a float at a time.

use crate::{
    executor::{Executor, Shared},
    isa::{Floats, Isa, MAX_LANES, with_floats},
};

/// Fewer floats than this are not worth a task.
const TASK: usize = 8192;

/// What is done to each row.
#[derive(Clone, Copy)]
pub enum RowOperation<'a> {
    Copy,
    /// Multiplies each row by its own factor, as a mixture does its experts' results.
    Weigh(&'a [f32]),
    /// RMS normalisation, or layer normalisation if it `centers`. Weights and biases are one for each column.
    Normalize {
        centers: bool,
        epsilon: f32,
        weights: Option<&'a [f32]>,
        biases: Option<&'a [f32]>,
    },
    /// GELU in its tanh form. In a gated layer, each row is then multiplied by another.
    Gelu {
        gated: Option<&'a [&'a [f32]]>,
    },
}

impl RowOperation<'_> {
    /// Whether the kernel takes rows of this width.
    #[inline]
    pub fn covers(width: usize) -> bool {
        width.is_multiple_of(MAX_LANES)
    }

    /// Without `inputs`, the rows are in `output` already.
    pub fn compute(
        self,
        isa: Isa,
        inputs: Option<&[&[f32]]>,
        width: usize,
        executor: &Executor,
        output: &mut [f32],
    ) {
        let rows = output.len() / width;
        let together = TASK.div_ceil(width);
        let output = Shared::new(output);
        executor.run(rows.div_ceil(together), rows, |claim| {
            with_floats!(isa, simd => simd.enter(
                #[inline(always)]
                || for index in claim.start * together..rows.min(claim.end * together) {
                    // SAFETY: the row is this task's.
                    let row = unsafe { output.part(index * width, width) };
                    if let Some(inputs) = inputs {
                        row.copy_from_slice(inputs[index]);
                    }
                    self.apply(simd, index, row);
                },
            ))
        });
    }

    #[inline(always)]
    fn apply<S: Floats>(self, simd: S, index: usize, row: &mut [f32]) {
        match self {
            Self::Copy => {}
            Self::Weigh(factors) => scale(row, factors[index]),
            Self::Normalize { centers, epsilon, weights, biases } => {
                if centers {
                    let mean = mean::<S, false>(simd, row);
                    row.iter_mut().for_each(|value| *value -= mean);
                }
                scale(row, (mean::<S, true>(simd, row) + epsilon).sqrt().recip());
                multiply(row, weights.unwrap_or_default());
                row.iter_mut().zip(biases.unwrap_or_default()).for_each(|(value, bias)| *value += bias);
            }
            Self::Gelu { gated } => {
                for values in row.chunks_exact_mut(S::LANES) {
                    simd.store(values, gelu(simd, simd.load(values)));
                }
                multiply(row, gated.map_or(&[], |others| others[index]));
            }
        }
    }
}

#[inline(always)]
fn scale(row: &mut [f32], factor: f32) {
    row.iter_mut().for_each(|value| *value *= factor);
}

#[inline(always)]
fn multiply(row: &mut [f32], factors: &[f32]) {
    row.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
}

#[inline(always)]
fn mean<S: Floats, const OF_SQUARES: bool>(simd: S, row: &[f32]) -> f32 {
    let mut sum = simd.splat(0.0);
    for values in row.chunks_exact(S::LANES) {
        let values = simd.load(values);
        sum = if OF_SQUARES { simd.fma(values, values, sum) } else { simd.add(values, sum) };
    }
    simd.sums([sum; 4])[0] / row.len() as f32
}

#[inline(always)]
fn gelu<S: Floats>(simd: S, x: S::F) -> S::F {
    const ROOT_OF_2_OVER_PI: f32 = 0.797_884_6;
    let factor =
        simd.fma(simd.mul(x, x), simd.splat(0.044_715 * ROOT_OF_2_OVER_PI), simd.splat(ROOT_OF_2_OVER_PI));
    let half = simd.mul(x, simd.splat(0.5));
    simd.fma(half, simd.tanh(simd.mul(x, factor)), half)
}
