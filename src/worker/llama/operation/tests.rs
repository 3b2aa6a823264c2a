use std::sync::Mutex;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use snapserve_kernels::{Isa, Packing, Quant, sample::AttentionShape};

use super::*;
use crate::worker::llama::hook::{self, Selection};

/// ggml's result, and ours with each instruction set. The selection is the whole process's.
fn results(operation: impl Fn() -> Operation) -> (Vec<f32>, Vec<(Isa, Vec<f32>)>) {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = LOCK.lock();
    let with = |isa: Option<Isa>| {
        hook::select_kernels(isa.map(Selection::all));
        operation().run().to_vec()
    };
    let ours = Isa::available().into_iter().map(|isa| (isa, with(Some(isa)))).collect();
    (with(None), ours)
}

fn relative_error(result: &[f32], expected: &[f32]) -> f32 {
    let error: f32 = result.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (error / expected.iter().map(|b| b * b).sum::<f32>().max(f32::MIN_POSITIVE)).sqrt()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 100, ..ProptestConfig::default() })]

    #[test]
    fn a_matmul_is_ggmls_but_for_rounding_and_an_odd_one_is_left_to_it(
        quant in select(&Quant::ALL),
        (rows, blocks, tokens, threads) in (select(&[7, 32, 40, 48, 160]), 1..4_usize, 1..30_usize, 1..3_usize),
        seed: u64,
    ) {
        let sample = MatmulSample::new(quant, rows, 256 * blocks, tokens, seed);
        let (theirs, ours) = results(|| Operation::matmul(&sample, threads).unwrap());
        for (isa, ours) in ours {
            let error = relative_error(&ours, &theirs);
            let is_covered = Packing::new(isa, quant, rows, 256 * blocks).is_some();
            prop_assert!(error < 0.015 && (error > 0.0) == is_covered, "{isa:?}: {error}");
        }
    }

    #[test]
    fn a_mixtures_matmul_is_ggmls_but_for_rounding(
        quant in select(&Quant::ALL),
        (experts, used, tokens, threads) in (3..6_usize, 1..4_usize, 1..50_usize, 1..3_usize),
        shares_inputs: bool,
        seed: u64,
    ) {
        let sample = MatmulSample::new(quant, 96, 256, tokens, 0).with_experts(experts, used, shares_inputs, seed);
        let (theirs, ours) = results(|| Operation::matmul(&sample, threads).unwrap());
        for (isa, ours) in ours {
            let error = relative_error(&ours, &theirs);
            let is_covered = Packing::new(isa, quant, 96, 256).is_some();
            prop_assert!(error < 0.015 && (error > 0.0) == is_covered, "{isa:?}: {error}");
        }
    }

    #[test]
    fn a_recurrent_layer_is_ggmls_but_for_rounding_and_an_odd_head_is_left_to_it(
        (sequences, tokens, key_heads, threads) in (1..4_usize, 1..20_usize, select(&[1, 3]), 1..3_usize),
        (head_size, snapshots) in (select(&[8, 64, 128]), 1..4_usize),
        seed: u64,
    ) {
        // The place of a snapshot from before the batch is not written.
        let snapshots = snapshots.min(tokens);
        let shape = RecurrentShape { sequences, tokens, heads: 3, key_heads, head_size, snapshots };
        let sample = RecurrentSample::new(shape, seed);
        let (theirs, ours) = results(|| Operation::convolution(&sample, threads).unwrap());
        for (isa, ours) in ours {
            prop_assert!(relative_error(&ours, &theirs) < 1e-6, "{isa:?}");
        }
        let (theirs, ours) = results(|| Operation::delta_net(&sample, threads).unwrap());
        for (isa, ours) in ours {
            let error = relative_error(&ours, &theirs);
            prop_assert!(error < 1e-5 && (error == 0.0) == (head_size == 8), "{isa:?}: {error}");
        }
    }

    #[test]
    fn attention_is_ggmls_but_for_rounding_and_an_odd_head_is_left_to_it(
        mut shape in any::<u64>().prop_map(AttentionShape::random),
        is_odd in prop::bool::weighted(0.1),
        threads in 1..3_usize,
        seed: u64,
    ) {
        // ggml rounds queries to the cache's type, which steep scores would magnify.
        shape.scale = 0.125;
        if is_odd {
            shape.key_size = 96;
            shape.value_size = 96;
        }
        let sample = AttentionSample::new(shape, seed);
        let (theirs, ours) = results(|| Operation::attention(&sample, threads).unwrap());
        for (isa, ours) in ours {
            let error = relative_error(&ours, &theirs);
            prop_assert!(error < if is_odd { f32::MIN_POSITIVE } else { 0.015 }, "{isa:?}: {error}");
        }
    }
}

#[test]
fn packed_embeddings_are_looked_up_and_read_back_as_they_were() {
    for quant in Quant::ALL {
        let sample = MatmulSample::new(quant, 64, 512, 1, 0);
        let (theirs, ours) = results(|| {
            let mut operation = Operation::new(2).unwrap();
            let table = operation.weights(&sample);
            let rows = operation.tensor(sys::GGML_TYPE_I32, [3, 1, 1]);
            let mut read = [0; 700];
            // SAFETY: as in `Operation::matmul`.
            unsafe {
                let lookup = sys::ggml_get_rows(
                    operation.context,
                    sys::ggml_set_name(table, c"token_embd.weight".as_ptr()),
                    rows,
                );
                operation.place(table, lookup, &sample.weights).unwrap();
                sys::ggml_backend_tensor_get(table, read.as_mut_ptr().cast(), 300, read.len());
                assert_eq!(read, sample.weights[300..1000]);
                operation.finish(lookup, &[(rows, bytes(&[63, 0, 21]))]).unwrap()
            }
        });
        for (isa, ours) in ours {
            assert_eq!(ours, theirs, "{isa:?}");
        }
    }
}

#[test]
fn experts_results_are_weighted_in_place_or_not() {
    let rows = Vec::from_iter((0..30).map(|index| index as f32));
    let factors = [0.5_f32, -1.0, 2.0, 0.0, 3.0, 1.0];
    let expected = Vec::from_iter(rows.iter().enumerate().map(|(index, value)| value * factors[index / 5]));
    for multiply in [sys::ggml_mul, sys::ggml_mul_inplace] {
        let (_, ours) = results(|| {
            let operation = Operation::new(2).unwrap();
            let [a, b] = [5, 1].map(|width| operation.tensor(sys::GGML_TYPE_F32, [width, 2, 3]));
            // SAFETY: as in `Operation::matmul`.
            unsafe {
                let product = multiply(operation.context, a, b);
                operation.finish(product, &[(a, bytes(&rows)), (b, bytes(&factors))]).unwrap()
            }
        });
        assert!(ours.iter().all(|(_, ours)| *ours == expected), "{ours:?}");
    }
}
