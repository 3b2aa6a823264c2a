use half::f16;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::*;
use crate::{executor, formats::Quant};

const NON_LINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The weights of a row, one at a time, as ggml's formats define them.
fn weights(quant: Quant, row: &[u8]) -> Vec<f64> {
    let (count, bytes) = with_format!(quant, F => (F::WEIGHTS, F::BYTES));
    let weight = |block: &[u8], index: usize| {
        let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f64();
        let bits = |at: usize, from: usize, count: usize| f64::from(block[at] >> from & ((1 << count) - 1));
        let part = index / 32;
        let place = index % 32;
        let nibble = |at: usize| usize::from(block[at + index % 16] >> (place / 16 * 4) & 15);
        let factors = || {
            [0, 4].map(|which| match part {
                0..4 => bits(4 + which + part, 0, 6),
                _ => bits(8 + part, which, 4) + 16.0 * bits(which + part, 6, 2),
            })
        };
        match quant {
            Quant::Q4_0 => half(0) * (bits(2 + index % 16, index / 16 * 4, 4) - 8.0),
            Quant::Q4_1 => half(0) * nibble(4) as f64 + half(2),
            Quant::Q5_0 => {
                half(0)
                    * (bits(6 + index % 16, index / 16 * 4, 4) + 16.0 * bits(2 + index / 8, index % 8, 1)
                        - 16.0)
            }
            Quant::Q8_0 => half(0) * f64::from(block[2 + index] as i8),
            Quant::Q4K => {
                let [scale, minimum] = factors();
                half(0) * scale * bits(16 + index / 64 * 32 + place, part % 2 * 4, 4) - half(2) * minimum
            }
            Quant::Q5K => {
                let [scale, minimum] = factors();
                let low = bits(48 + index / 64 * 32 + place, part % 2 * 4, 4);
                half(0) * scale * (low + 16.0 * bits(16 + place, part, 1)) - half(2) * minimum
            }
            Quant::Iq4Nl => half(0) * f64::from(NON_LINEAR[nibble(2)]),
            Quant::Iq4Xs => {
                let scale = bits(4 + part / 2, part % 2 * 4, 4) + 16.0 * bits(2 + part / 4, part % 4 * 2, 2);
                half(0) * (scale - 32.0) * f64::from(NON_LINEAR[nibble(8 + 16 * part)])
            }
            Quant::Mxfp4 => {
                let size = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][nibble(1) % 8];
                2_f64.powi(i32::from(block[0]) - 127) * if nibble(1) < 8 { size } else { -size }
            }
            Quant::Q6K => {
                let low = bits(index / 128 * 64 + index % 64, index % 128 / 64 * 4, 4);
                let high = bits(128 + index / 128 * 32 + place, part % 4 * 2, 2);
                half(208) * f64::from(block[192 + index / 16] as i8) * (low + 16.0 * high - 32.0)
            }
        }
    };
    row.chunks(bytes).flat_map(|block| (0..count).map(move |index| weight(block, index))).collect()
}

fn rounded(values: &[f32]) -> Vec<f64> {
    let block = |values: &[f32]| {
        let greatest = values.iter().fold(1e-30, |greatest, value| value.abs().max(greatest));
        Vec::from_iter(values.iter().map(|value| {
            f64::from((value * (127.0 / greatest)).round_ties_even()) * f64::from(greatest) / 127.0
        }))
    };
    values.chunks(32).flat_map(block).collect()
}

fn product(packing: Packing, rows: &[u8], input: &[f32], threads: usize) -> Vec<f32> {
    mixture(packing, rows, input, None, threads)
}

fn mixture(
    packing: Packing,
    rows: &[u8],
    input: &[f32],
    experts: Option<&[usize]>,
    threads: usize,
) -> Vec<f32> {
    let mut weights = vec![0; rows.len()];
    let tokens = input.len() / packing.columns;
    let inputs = &Vec::from_iter(input.chunks(packing.columns));
    packing.pack(rows, &mut weights);
    assert_eq!(
        Vec::from_iter((0..rows.len() / packing.row_bytes).flat_map(|row| packing.row(&weights, row))),
        rows
    );
    let length = experts.map_or(tokens, <[_]>::len) * packing.rows;
    executor::compute(threads, Matmul::work(packing, tokens, threads), length, |team, output| {
        // SAFETY: every member makes this call.
        unsafe { Matmul { packing, weights: &weights, inputs, experts, output }.compute(team) }
    })
}

fn assert_is_the_product(packing: Packing, rows: &[u8], input: &[f32], threads: usize) {
    let mut results = product(packing, rows, input, threads).into_iter();
    let rows = Vec::from_iter(rows.chunks(packing.row_bytes).map(|row| weights(packing.quant, row)));
    for token in input.chunks(packing.columns).map(rounded) {
        for row in &rows {
            let terms = || row.iter().zip(&token).map(|(weight, value)| weight * value);
            let expected = terms().sum::<f64>();
            let size = terms().map(f64::abs).sum::<f64>();
            let result = f64::from(results.next().unwrap());
            assert!((result - expected).abs() <= 2e-6 * size, "{packing:?}: {result} for {expected}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn a_product_is_the_scalar_one_and_a_token_gets_the_same_in_any_batch(
        quant in select(&Quant::ALL),
        (panels, blocks, tokens, threads) in (1..6_usize, 1..6_usize, 1..45_usize, 1..5_usize),
        size in select(&[0.0_f32, 1e-20, 1.0, 1.0, 1e20]),
        seed: u64,
    ) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let columns = blocks * with_format!(quant, F => F::WEIGHTS);
        let input = Vec::from_iter((0..tokens * columns).map(|_| size * random.random_range(-1.0..1.0)));
        for isa in Isa::available() {
            let packing = Packing::new(isa, quant, 32 * panels, columns).unwrap();
            let rows = quant.random_weights(packing.rows * columns, &mut random);
            assert_is_the_product(packing, &rows, &input, threads);
            let alone = product(packing, &rows, &input[..columns], 1);
            prop_assert_eq!(&alone, &product(packing, &rows, &input, threads)[..packing.rows]);
        }
    }

    #[test]
    fn each_product_of_a_mixture_is_that_of_its_expert_alone(
        quant in select(&Quant::ALL),
        (panels, count, tokens, used, threads) in (1..5_usize, 1..6_usize, 1..30_usize, 1..4_usize, 1..5_usize),
        seed: u64,
    ) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let input = Vec::from_iter((0..tokens * 256).map(|_| random.random_range(-1.0..1.0)));
        let experts = Vec::from_iter((0..tokens * used).map(|_| random.random_range(0..count)));
        for isa in Isa::available() {
            let packing = Packing::new(isa, quant, 32 * panels, 256).unwrap();
            let rows = quant.random_weights(count * packing.rows * 256, &mut random);
            let matrices = Vec::from_iter(rows.chunks(rows.len() / count));
            let results = mixture(packing, &rows, &input, Some(&experts), threads);
            let index = random.random_range(0..experts.len());
            let alone = product(packing, matrices[experts[index]], &input[index / used * 256..][..256], 1);
            prop_assert_eq!(&results[index * packing.rows..][..packing.rows], alone);
            prop_assert!(results.iter().all(|result| result.is_finite()));
        }
    }
}

#[test]
fn the_greatest_quants_overflow_nothing_and_a_nan_is_not_lost() {
    for (isa, quant) in Isa::available().into_iter().flat_map(|isa| Quant::ALL.map(|quant| (isa, quant))) {
        let packing = Packing::new(isa, quant, 32, 256).unwrap();
        for byte in [0x00, 0x7f, 0x80, 0xff] {
            let (bytes, floats) = with_format!(quant, F => (F::BYTES, F::FLOATS));
            let block = (0..bytes).map(|offset| if floats.contains(&offset) { 0x3c } else { byte });
            let rows = Vec::from_iter(block.cycle().take(32 * packing.row_bytes));
            assert_is_the_product(packing, &rows, &[[1.0; 256], [-1.0; 256]].concat(), 1);
            let mut input = [1.0; 256];
            input[77] = f32::NAN;
            assert!(product(packing, &rows, &input, 1).iter().all(|result| result.is_nan()));
        }
    }
}

#[test]
fn a_shape_that_is_no_whole_panels_or_blocks_is_not_taken() {
    for isa in Isa::available() {
        assert!(
            Packing::new(isa, Quant::Q4_0, 40, 64).is_none()
                && Packing::new(isa, Quant::Q6K, 32, 64).is_none()
        );
    }
}
