use half::{bf16, f16};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::*;
use crate::{executor, formats::Quant, ops::Kernel};

const NON_LINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The weights of a row, one at a time, as ggml's formats define them.
fn weights(quant: Quant, row: &[u8]) -> Vec<f64> {
    let (count, bytes, _) = quant.block();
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
            Quant::F16 => half(2 * index),
            Quant::Bf16 => bf16::from_le_bytes([block[2 * index], block[2 * index + 1]]).to_f64(),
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

fn rounded(values: &[f32], in_pairs: bool) -> Vec<f64> {
    let block = |values: &[f32]| {
        let pairs = values.chunks(2).filter(|_| in_pairs).map(|pair| pair[0] + pair[1]);
        let greatest =
            values.iter().copied().chain(pairs).fold(1e-30, |greatest, value| value.abs().max(greatest));
        Vec::from_iter(values.iter().map(|value| {
            f64::from((value * (127.0 / greatest)).round_ties_even()) * f64::from(greatest) / 127.0
        }))
    };
    values.chunks(32).flat_map(block).collect()
}

/// For every instruction set that has the format.
fn packings(quant: Quant, rows: usize, columns: usize) -> impl Iterator<Item = Packing> {
    let has = move |&isa: &Isa| Kernel::all(isa).contains(&Kernel::Matmul(quant));
    Isa::available().into_iter().filter(has).map(move |isa| Packing::new(isa, quant, rows, columns).unwrap())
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
    let mut weights = vec![0xff; rows.len() / packing.row_bytes / packing.rows * packing.bytes()];
    let tokens = input.len() / packing.columns;
    let inputs = &Vec::from_iter(input.chunks(packing.columns));
    let length = experts.map_or(tokens, <[_]>::len) * packing.rows;
    executor::compute(threads, length, |executor, output| {
        packing.pack(rows, executor, &mut weights);
        Matmul { packing, weights: &weights, inputs, experts, biases: None }.compute(executor, output)
    })
}

fn assert_is_the_product(packing: Packing, rows: &[u8], input: &[f32], threads: usize) {
    let mut results = product(packing, rows, input, threads).into_iter();
    let rows = Vec::from_iter(rows.chunks(packing.row_bytes).map(|row| weights(packing.quant, row)));
    // Floats are held against the exact product.
    let is_float = packing.quant.is_float();
    let tolerance = if is_float { 5e-4 } else { 2e-6 };
    for token in input.chunks(packing.columns) {
        let token = if is_float {
            token.iter().copied().map(f64::from).collect()
        } else {
            rounded(token, packing.rounds_in_pairs)
        };
        for row in &rows {
            let terms = || row.iter().zip(&token).map(|(weight, value)| weight * value);
            let expected = terms().sum::<f64>();
            let size = terms().map(f64::abs).sum::<f64>();
            let result = f64::from(results.next().unwrap());
            assert!((result - expected).abs() <= tolerance * size, "{packing:?}: {result} for {expected}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn a_product_is_the_scalar_one_and_a_token_gets_the_same_in_any_batch(
        quant in select(&Quant::ALL),
        (rows, blocks, tokens, threads) in (8..130_usize, 1..5_usize, prop_oneof![8 => 1..45_usize, 1 => 45..110_usize], 1..5_usize),
        size in select(&[0.0_f32, 1e-20, 1.0, 1.0, 1e20]),
        seed: u64,
    ) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let columns = blocks * quant.block().0;
        let input = Vec::from_iter((0..tokens * columns).map(|_| size * random.random_range(-1.0..1.0)));
        for packing in packings(quant, rows, columns) {
            let rows = quant.random_weights(packing.rows * columns, &mut random);
            assert_is_the_product(packing, &rows, &input, threads);
            let alone = product(packing, &rows, &input[..columns], 1);
            prop_assert_eq!(&alone, &product(packing, &rows, &input, threads)[..packing.rows]);
        }
    }

    #[test]
    fn each_product_of_a_mixture_is_that_of_its_expert_alone(
        quant in select(&Quant::ALL),
        (rows, count, tokens, used, threads) in (8..100_usize, 1..6_usize, 1..30_usize, 1..4_usize, 1..5_usize),
        seed: u64,
    ) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let input = Vec::from_iter((0..tokens * 256).map(|_| random.random_range(-1.0..1.0)));
        let experts = Vec::from_iter((0..tokens * used).map(|_| random.random_range(0..count)));
        for packing in packings(quant, rows, 256) {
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
    for packing in Quant::ALL.into_iter().flat_map(|quant| packings(quant, 32, 256)) {
        for byte in [0x00, 0x7f, 0x80, 0xff] {
            let (bytes, floats) = with_format!(packing.quant, F => (F::SIZE, F::FLOATS));
            // The floats of a format that has nothing else are just below a power of two.
            let float =
                |offset: usize| if packing.quant.is_float() { [0xff, 0x3f][offset % 2] } else { 0x3c };
            let block = (0..bytes).map(|offset| if floats.contains(&offset) { float(offset) } else { byte });
            let rows = Vec::from_iter(block.cycle().take(32 * packing.row_bytes));
            assert_is_the_product(packing, &rows, &[[1.0; 256], [-1.0; 256]].concat(), 1);
            let mut input = [1.0; 256];
            input[77] = f32::NAN;
            assert!(product(packing, &rows, &input, 1).iter().all(|result| result.is_nan()));
        }
    }
}

#[test]
fn a_packed_row_reads_back_as_it_was_but_for_the_rounding_of_floats() {
    let executor = Executor::new(2, || {}).unwrap();
    for packing in Quant::ALL.into_iter().flat_map(|quant| packings(quant, 41, 512)) {
        let quant = packing.quant;
        let rows = quant.random_weights(2 * 41 * 512, &mut Xoshiro256PlusPlus::seed_from_u64(0));
        let mut packed = vec![0; 2 * packing.bytes()];
        packing.pack(&rows, &executor, &mut packed);
        for (index, row) in rows.chunks(packing.row_bytes).enumerate() {
            let read = packing.row(&packed, index);
            assert!(quant.is_float() || read == row, "{packing:?}");
            for (read, block) in weights(quant, &read).chunks(32).zip(weights(quant, row).chunks(32)) {
                let greatest = block.iter().fold(0.0, |greatest, weight| weight.abs().max(greatest));
                assert!(
                    read.iter().zip(block).all(|(a, b)| (a - b).abs() <= greatest / 8192.0),
                    "{packing:?}"
                );
            }
        }
    }
}

#[test]
fn a_shape_of_a_few_rows_or_of_no_whole_blocks_is_not_taken() {
    for isa in Isa::available() {
        assert!(Packing::new(isa, Quant::Q4_0, 7, 64).is_none());
        assert!(Packing::new(isa, Quant::Q6K, 32, 64).is_none());
    }
}
