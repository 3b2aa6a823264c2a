//! Finds the highest logit without reading all of the output layer.
//!
//! A copy of the layer in four bits gives each logit to within a bound: the length of what the copy lacks of
//! the row, times the length of the input. Only panels in which a logit may then be the highest are computed
//! from the layer itself. So the highest logit is exactly what it would have been, and all others are below it.
//!
//! For some models the bound rules out too little. The first steps tell, before the copy is made.

use half::f16;

use super::matmul::{Matmul, Packing};
use crate::{
    executor::{Executor, Shared},
    formats::Quant,
};

/// A step of more tokens is bound by arithmetic, and together they need too many panels.
const MOST_TOKENS: usize = 4;
/// The steps that tell whether it pays, and then those over which the copy is made.
const TRIAL: usize = 16;
const BUILDING: usize = 64;
/// It pays if a step reads less than this share of the layer's bytes.
const WORTHWHILE: f32 = 0.85;
/// Rounding to eight bits can lengthen an input by the square root of 32, over 254, or by twice that in pairs.
const LENGTHENING: f32 = 1.045;
/// This share of a row's length covers the rounding of floats in both products.
const FLOAT_ERROR: f32 = 1e-3;

/// Gives the weights of a row that is in ggml's layout.
type Dequantize<'a> = &'a (dyn Fn(&[u8], &mut [f32]) + Sync);

/// What is known of one output layer.
#[derive(Default)]
pub struct Shortlist {
    /// The share of the panels that each step of the trial would have needed.
    shares: Vec<f32>,
    /// The panels of the copy so far.
    coarse: Vec<u8>,
    /// For each of their rows, the most that its logit is off for an input of length 1.
    errors: Vec<f32>,
}

impl Shortlist {
    /// The memory that it may come to take. It is `None` for a layer that is too small already, or is of floats.
    pub fn bytes(quant: Quant, rows: usize, columns: usize) -> Option<usize> {
        let bytes = |quant: Quant| rows * columns / quant.block().0 * quant.block().1;
        let can_pay = !quant.is_float() && (bytes(Quant::Q4_0) as f32) < 0.8 * bytes(quant) as f32;
        can_pay.then(|| bytes(Quant::Q4_0) + rows * size_of::<f32>())
    }

    /// Whether steps now read the copy.
    pub fn is_in_use(&self, layer: Packing) -> bool {
        self.errors.len() == layer.rows
    }

    /// Like [`Matmul::compute`], but of each input's logits only the highest is exact. Every call has the same layer.
    pub fn compute(
        &mut self,
        layer: &Matmul,
        dequantize: Dequantize,
        executor: &Executor,
        logits: &mut [f32],
    ) {
        let Packing { isa, quant, rows, columns, .. } = layer.packing;
        let is_suited = layer.inputs.len() <= MOST_TOKENS
            && layer.biases.is_none()
            && Self::bytes(quant, rows, columns).is_some();
        let Some(packing) = Packing::new(isa, Quant::Q4_0, rows, columns).filter(|_| is_suited) else {
            return layer.compute(executor, logits);
        };
        // The bound holds only if the copy and the layer meet the same rounded input.
        let packing = Packing { rounds_in_pairs: layer.packing.rounds_in_pairs, ..packing };
        if self.is_in_use(packing) {
            Matmul { packing, weights: &self.coarse, ..*layer }.compute(executor, logits);
            return self.refine(layer, executor, logits);
        }
        layer.compute(executor, logits);
        if self.shares.len() < TRIAL {
            self.shares.push(predict_share(layer, dequantize, &logits[..rows]));
        } else if packing.bytes() as f32 / layer.packing.bytes() as f32 + mean(&self.shares) < WORTHWHILE {
            self.extend(layer, packing, dequantize, executor);
        }
    }

    /// Makes some more of the copy.
    fn extend(&mut self, layer: &Matmul, packing: Packing, dequantize: Dequantize, executor: &Executor) {
        let first = self.errors.len();
        let count = (packing.panels().div_ceil(BUILDING) * packing.height).min(packing.rows - first);
        let mut rows = vec![0; count * packing.row_bytes];
        self.errors.resize(first + count, 0.0);
        let (to, errors) = (Shared::new(&mut rows), Shared::new(&mut self.errors));
        executor.run(count, count, |claim| {
            for index in claim {
                // SAFETY: the row is this task's.
                let (to, error) = unsafe {
                    (to.part(index * packing.row_bytes, packing.row_bytes), errors.part(first + index, 1))
                };
                error[0] = coarsen(layer, first + index, dequantize, to);
            }
        });
        let start = self.coarse.len();
        self.coarse.reserve_exact(packing.bytes() - start);
        self.coarse.resize(start + count.div_ceil(packing.height) * packing.panel_bytes, 0);
        Packing { rows: count, ..packing }.pack(&rows, executor, &mut self.coarse[start..]);
    }

    /// Computes the panels that matter again, from the layer itself.
    fn refine(&self, layer: &Matmul, executor: &Executor, logits: &mut [f32]) {
        let Packing { rows, height, .. } = layer.packing;
        // The likeliest panel's best logit is a floor for the highest of all.
        let mut likeliest = Vec::from_iter(logits.chunks(rows).map(|logits| {
            let bests = logits.chunks(height).map(highest).enumerate();
            bests.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(panel, _)| panel)
        }));
        let firsts = likeliest.clone();
        likeliest.sort_unstable();
        likeliest.dedup();
        layer.compute_panels(&likeliest, executor, logits);

        let mut is_needed = vec![false; layer.packing.panels()];
        for ((logits, input), first) in logits.chunks(rows).zip(layer.inputs).zip(firsts) {
            let floor = highest(&logits[first * height..rows.min((first + 1) * height)]);
            let length = LENGTHENING * length(input);
            for ((logits, errors), is_needed) in
                logits.chunks(height).zip(self.errors.chunks(height)).zip(&mut is_needed)
            {
                // A NaN rules nothing out.
                *is_needed |= !logits
                    .iter()
                    .zip(errors)
                    .fold(true, |all, (logit, error)| all & (logit + error * length < floor));
            }
        }
        let needed = (0..is_needed.len()).filter(|panel| is_needed[*panel] && !likeliest.contains(panel));
        layer.compute_panels(&Vec::from_iter(needed), executor, logits);
    }
}

/// The share of the panels that the first input would need, if every row had the mean error of a few.
fn predict_share(layer: &Matmul, dequantize: Dequantize, logits: &[f32]) -> f32 {
    let Packing { rows, columns, height, .. } = layer.packing;
    let mut unused = vec![0; columns / 32 * 18];
    let errors = (0..rows).step_by(rows.div_ceil(32)).map(|row| coarsen(layer, row, dequantize, &mut unused));
    let bound = mean(&Vec::from_iter(errors)) * LENGTHENING * length(layer.inputs[0]);
    let floor = highest(logits) - bound;
    logits.chunks(height).filter(|logits| highest(logits) >= floor).count() as f32
        / layer.packing.panels() as f32
}

/// Writes a row of the layer in ggml's Q4_0, and gives its error.
fn coarsen(layer: &Matmul, row: usize, dequantize: Dequantize, to: &mut [u8]) -> f32 {
    let mut weights = vec![0.0; layer.packing.columns];
    dequantize(&layer.packing.row(layer.weights, row), &mut weights);
    let whole = length(&weights);
    for (weights, block) in weights.as_chunks_mut::<32>().0.iter_mut().zip(to.as_chunks_mut::<18>().0) {
        let (least, most) =
            weights.iter().fold((0.0, 0.0), |(least, most), &weight| (weight.min(least), weight.max(most)));
        let scale = f16::from_f32(if -least > most { least } else { most } / -8.0);
        block[..2].copy_from_slice(&scale.to_le_bytes());
        let scale = scale.to_f32();
        let factor = if scale == 0.0 { 0.0 } else { scale.recip() };
        let mut quants = [0; 32];
        for (quant, weight) in quants.iter_mut().zip(weights) {
            *quant = ((*weight * factor + 8.5) as u8).min(15);
            *weight -= scale * (f32::from(*quant) - 8.0);
        }
        for (index, byte) in block[2..].iter_mut().enumerate() {
            *byte = quants[index] | quants[16 + index] << 4;
        }
    }
    length(&weights) + FLOAT_ERROR * whole
}

/// `numbers` are a multiple of 32.
fn length(numbers: &[f32]) -> f32 {
    let mut sums = [0.0; 32];
    for numbers in numbers.as_chunks::<32>().0 {
        sums.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += number * number);
    }
    sums.iter().sum::<f32>().sqrt()
}

fn highest(logits: &[f32]) -> f32 {
    logits.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

fn mean(numbers: &[f32]) -> f32 {
    numbers.iter().sum::<f32>() / numbers.len() as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{executor, isa::Isa, sample::MatmulSample};

    fn dequantize(row: &[u8], weights: &mut [f32]) {
        for (block, weights) in row.chunks(34).zip(weights.chunks_mut(32)) {
            let scale = f16::from_le_bytes([block[0], block[1]]).to_f32();
            weights
                .iter_mut()
                .zip(&block[2..])
                .for_each(|(weight, &quant)| *weight = scale * f32::from(quant as i8));
        }
    }

    #[test]
    fn the_highest_logit_is_exact_also_in_a_close_race_and_most_others_are_not_computed() {
        let (rows, columns) = (1001, 64);
        let mut sample = MatmulSample::new(Quant::Q8_0, rows, columns, 60, 0);
        // Two rows differ by less than the copy can tell.
        sample.weights.copy_within(..68, 900 * 68);
        sample.weights[900 * 68 + 2] ^= 1;
        let mut twins = vec![0.0; columns];
        dequantize(&sample.weights[..68], &mut twins);
        for packing in
            Isa::available().into_iter().filter_map(|isa| Packing::new(isa, Quant::Q8_0, rows, columns))
        {
            let mut weights = vec![0; packing.bytes()];
            packing.pack(&sample.weights, &Executor::new(1, || {}).unwrap(), &mut weights);
            let mut shortlist = Shortlist::default();
            // The first steps are sure of their token, and the later ones less and less.
            let mut skipped = 0;
            for step in 0..400 {
                let noise = sample.inputs.chunks(columns).cycle().skip(step).take(1 + step % 3);
                let share = if step < 150 { 0.0 } else { 1e-5 * 1.05_f32.powi(step as i32 - 150) };
                let inputs = Vec::from_iter(
                    noise.map(|noise| Vec::from_iter(twins.iter().zip(noise).map(|(a, b)| a + share * b))),
                );
                let inputs = &Vec::from_iter(inputs.iter().map(Vec::as_slice));
                let layer = Matmul { packing, weights: &weights, inputs, experts: None, biases: None };
                let exact = executor::compute(1, inputs.len() * rows, |executor, logits| {
                    layer.compute(executor, logits)
                });
                let short = executor::compute(2, exact.len(), |executor, logits| {
                    shortlist.compute(&layer, &dequantize, executor, logits)
                });
                for (short, exact) in short.chunks(rows).zip(exact.chunks(rows)) {
                    let best = highest(exact);
                    assert!(
                        short.iter().zip(exact).all(|(&a, &b)| if b == best { a == best } else { a < best }),
                        "step {step}"
                    );
                    skipped = skipped.max(short.iter().zip(exact).filter(|(a, b)| a != b).count());
                }
            }
            assert!(shortlist.is_in_use(packing) && skipped > rows / 2, "{skipped}");
        }
    }

    #[test]
    fn no_copy_is_made_of_a_layer_whose_logits_are_all_alike() {
        let sample = MatmulSample::new(Quant::Q8_0, 512, 4096, 1, 0);
        for packing in
            Isa::available().into_iter().filter_map(|isa| Packing::new(isa, Quant::Q8_0, 512, 4096)).take(1)
        {
            let mut weights = vec![0; packing.bytes()];
            let executor = Executor::new(1, || {}).unwrap();
            packing.pack(&sample.weights, &executor, &mut weights);
            let layer =
                Matmul { packing, weights: &weights, inputs: &[&sample.inputs], experts: None, biases: None };
            let mut shortlist = Shortlist::default();
            for _ in 0..TRIAL + 2 {
                shortlist.compute(&layer, &dequantize, &executor, &mut [0.0; 512]);
            }
            assert!(shortlist.coarse.is_empty());
        }
    }
}
