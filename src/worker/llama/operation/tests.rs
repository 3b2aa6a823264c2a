use std::sync::Mutex;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use snapserve_kernels::{CacheType, Isa, Packing, Quant, sample::AttentionShape};

use super::*;
use crate::worker::llama::hook;

/// ggml's result, and ours with each instruction set. The selection is the whole process's.
fn results(operation: impl Fn() -> Operation) -> (Vec<f32>, Vec<(Isa, Vec<f32>)>) {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = LOCK.lock();
    let with = |isa: Option<Isa>| {
        hook::select_kernels(isa);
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
        (rows, blocks, tokens, threads) in (select(&[7, 32, 41, 48, 160]), 1..4_usize, 1..30_usize, 1..3_usize),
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
            (shape.key_size, shape.value_size, shape.cache_type) = (40, 40, CacheType::F16);
        }
        let sample = AttentionSample::new(shape, seed);
        let (theirs, ours) = results(|| Operation::attention(&sample, threads).unwrap());
        for (isa, ours) in ours {
            let error = relative_error(&ours, &theirs);
            prop_assert!(error < if is_odd { 1e-6 } else { 0.015 }, "{isa:?}: {error}");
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
                assert!(quant.is_float() || read == sample.weights[300..1000]);
                operation.finish(lookup, &[(rows, bytes(&[63, 0, 21]))]).unwrap()
            }
        });
        for (isa, ours) in ours {
            assert!(relative_error(&ours, &theirs) <= if quant.is_float() { 2e-4 } else { 0.0 }, "{isa:?}");
        }
    }
}

#[test]
fn experts_results_are_weighted_in_place_or_not() {
    let rows = Vec::from_iter((0..96).map(|index| index as f32));
    let factors = [0.5_f32, -1.0, 2.0, 0.0, 3.0, 1.0];
    let expected = Vec::from_iter(rows.iter().enumerate().map(|(index, value)| value * factors[index / 16]));
    for multiply in [sys::ggml_mul, sys::ggml_mul_inplace] {
        let (_, ours) = results(|| {
            let operation = Operation::new(2).unwrap();
            let [a, b] = [16, 1].map(|width| operation.tensor(sys::GGML_TYPE_F32, [width, 2, 3]));
            // SAFETY: as in `Operation::matmul`.
            unsafe {
                let product = multiply(operation.context, a, b);
                operation.finish(product, &[(a, bytes(&rows)), (b, bytes(&factors))]).unwrap()
            }
        });
        assert!(ours.iter().all(|(_, ours)| *ours == expected), "{ours:?}");
    }
}

/// The result of a graph on floats of these shapes, by ggml and by us.
fn on_floats(
    shapes: &[[usize; 3]],
    graph: impl Fn(*mut sys::ggml_context, &[Tensor]) -> Tensor,
) -> (Vec<f32>, Vec<(Isa, Vec<f32>)>) {
    let floats = |(seed, shape): (u64, &[usize; 3])| {
        MatmulSample::new(Quant::Q4_0, 0, 1, shape.iter().product(), seed).inputs
    };
    let data = Vec::from_iter((0..).zip(shapes).map(floats));
    results(|| {
        let operation = Operation::new(3).unwrap();
        let tensors = Vec::from_iter(shapes.iter().map(|&shape| operation.tensor(sys::GGML_TYPE_F32, shape)));
        let result = graph(operation.context, &tensors);
        // SAFETY: each tensor is given its own bytes.
        unsafe {
            operation
                .finish(result, &Vec::from_iter(tensors.into_iter().zip(data.iter().map(|data| bytes(data)))))
        }
        .unwrap()
    })
}

#[test]
fn normalisations_and_gelu_are_ggmls_but_for_rounding() {
    for case in 0..6 {
        // SAFETY: the shapes fit.
        let (theirs, ours) =
            on_floats(&[[384, 50, 2], [384, 1, 1], [384, 1, 1], [384, 50, 2]], |context, tensors| unsafe {
                let [x, weights, biases, other] = tensors[..] else { unreachable!() };
                match case {
                    0 => sys::ggml_rms_norm_inplace(context, x, 1e-5),
                    1 => sys::ggml_mul_inplace(context, sys::ggml_rms_norm(context, x, 1e-5), weights),
                    2 => sys::ggml_add(
                        context,
                        sys::ggml_mul(context, sys::ggml_norm(context, x, 1e-5), weights),
                        biases,
                    ),
                    3 => sys::ggml_norm(context, sys::ggml_permute(context, x, 0, 2, 1, 3), 1e-5),
                    4 => sys::ggml_gelu(context, x),
                    _ => sys::ggml_geglu_split(context, x, other),
                }
            });
        for (isa, ours) in ours {
            // ggml looks GELU up in a table of 16-bit floats.
            let error = relative_error(&ours, &theirs);
            assert!(
                error > 0.0 && error < if case < 4 { 1e-6 } else { 1e-3 },
                "{isa:?}, case {case}: {error}"
            );
        }
    }
}

#[test]
fn long_rows_are_gathered_in_the_order_asked_for() {
    const WIDTH: usize = 18 << 10;
    let table = Vec::from_iter((0..3 * WIDTH).map(|index| index as f32));
    let (_, ours) = results(|| {
        let operation = Operation::new(2).unwrap();
        let rows = operation.tensor(sys::GGML_TYPE_F32, [WIDTH, 3, 1]);
        let indices = operation.tensor(sys::GGML_TYPE_I32, [2, 1, 1]);
        // SAFETY: as in `Operation::matmul`.
        unsafe {
            let gathered = sys::ggml_get_rows(operation.context, rows, indices);
            operation.finish(gathered, &[(rows, bytes(&table)), (indices, bytes(&[2, 0]))]).unwrap()
        }
    });
    assert!(ours.iter().all(|(_, ours)| *ours == [&table[2 * WIDTH..], &table[..WIDTH]].concat()));
}

#[test]
fn on_our_threads_ggmls_own_nodes_give_the_same_whether_they_are_small_or_meet_at_a_barrier() {
    for tokens in [1, 300] {
        // SAFETY: the shapes fit.
        let (theirs, ours) = on_floats(&[[100, 200, 1], [100, tokens, 1]], |context, tensors| unsafe {
            let product = sys::ggml_mul_mat(context, tensors[0], tensors[1]);
            sys::ggml_soft_max(context, sys::ggml_scale(context, sys::ggml_silu(context, product), 0.1))
        });
        assert!(ours.iter().all(|(_, ours)| *ours == theirs), "{tokens} tokens");
    }
}

#[test]
fn weights_in_an_ordinary_buffer_are_packed_for_a_large_batch_and_get_their_biases() {
    for (quant, tokens) in [(Quant::F16, 70), (Quant::Q8_0, 70), (Quant::Q8_0, 5)] {
        let sample = MatmulSample::new(quant, 50, 96, tokens, 0);
        let (theirs, ours) = results(|| {
            let operation = Operation::new(2).unwrap();
            let (weights, inputs) =
                (operation.weights(&sample), operation.tensor(sys::GGML_TYPE_F32, [96, tokens, 1]));
            // SAFETY: as in `Operation::matmul`.
            unsafe {
                let product = sys::ggml_mul_mat(operation.context, weights, inputs);
                let biases = operation.tensor(sys::GGML_TYPE_F32, [50, 1, 1]);
                let product = sys::ggml_add_inplace(operation.context, product, biases);
                operation
                    .finish(
                        product,
                        &[
                            (weights, &sample.weights),
                            (inputs, bytes(&sample.inputs)),
                            (biases, bytes(&sample.inputs[..50])),
                        ],
                    )
                    .unwrap()
            }
        });
        for (isa, ours) in ours {
            let error = relative_error(&ours, &theirs);
            let is_ours = tokens == 70 && Packing::new(isa, quant, 50, 96).is_some();
            assert!(error < 0.015 && (error > 0.0) == is_ours, "{isa:?}, {quant:?}: {error}");
        }
    }
}
