use half::f16;
use proptest::{prelude::*, test_runner::RngSeed};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use super::*;
use crate::{
    executor,
    formats::Grid,
    sample::{AttentionSample, AttentionShape},
};

fn numbers(cache_type: CacheType, cache: &[u8]) -> Vec<f64> {
    let half = |bytes: &[u8]| f16::from_le_bytes([bytes[0], bytes[1]]).to_f64();
    match cache_type {
        CacheType::F16 => cache.chunks(2).map(half).collect(),
        CacheType::Q8_0 => cache
            .chunks(34)
            .flat_map(|block| block[2..].iter().map(move |&quant| half(block) * f64::from(quant as i8)))
            .collect(),
    }
}

fn by_definition(sample: &AttentionSample) -> Vec<f64> {
    let AttentionShape { cells, heads, kv_heads, key_size, value_size, cache_type, scale, softcap, .. } =
        sample.shape;
    let keys = numbers(cache_type, &sample.keys);
    let values = numbers(cache_type, &sample.values);
    let softcap = f64::from(softcap);
    let mut output = Vec::new();
    for (row, query) in sample.queries.chunks(key_size).enumerate() {
        let token = row / heads;
        let head = row % heads;
        let place = |cell| cell * kv_heads + head / (heads / kv_heads);
        let score = |cell| {
            let product: f64 =
                query.iter().zip(&keys[place(cell) * key_size..]).map(|(&a, b)| f64::from(a) * b).sum();
            let score = product * f64::from(scale);
            let bias =
                sample.mask.as_ref().map_or(0.0, |mask| f16::from_bits(mask[token * cells + cell]).to_f64());
            bias + if softcap == 0.0 { score } else { softcap * (score / softcap).tanh() }
        };
        let scores =
            Vec::from_iter((0..cells).map(score).chain(sample.sinks.iter().map(|sinks| sinks[head].into())));
        let highest = scores.iter().copied().fold(f64::MIN, f64::max);
        let weights = Vec::from_iter(scores.iter().map(|score| (score - highest).exp()));
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let weighted = |index| {
            (0..cells).map(|cell| weights[cell] * values[place(cell) * value_size + index]).sum::<f64>()
        };
        output.extend((0..value_size).map(|index| weighted(index) / total));
    }
    output
}

fn by_kernel(sample: &AttentionSample, isa: Isa, threads: usize, positions: Option<&[u64]>) -> Vec<f32> {
    fn grid<T>(data: &[T], rows: usize, heads: usize) -> Grid<'_, T> {
        Grid { data, row_stride: data.len() / rows, head_stride: data.len() / rows / heads }
    }
    let AttentionShape {
        tokens,
        cells,
        heads,
        kv_heads,
        key_size,
        value_size,
        cache_type,
        scale,
        softcap,
        ..
    } = sample.shape;
    let mask = sample.mask.as_ref().map(|mask| grid(mask, tokens, 1));
    let attention = Attention {
        heads,
        kv_heads,
        key_size,
        value_size,
        queries: grid(&sample.queries, tokens, heads),
        cache_type,
        keys: grid(&sample.keys, cells, kv_heads),
        values: grid(&sample.values, cells, kv_heads),
        visibility: &Visibility::new(tokens, cells, mask, positions),
        scale,
        softcap,
        sinks: sample.sinks.as_deref(),
    };
    executor::compute(threads, tokens * heads * value_size, |executor, output| {
        attention.compute(isa, executor, output)
    })
}

/// One token of a sample, in a cache that has the sample's cells in this order.
fn alone(sample: &AttentionSample, token: usize, order: &[u64]) -> AttentionSample {
    fn arrange<T: Copy>(rows: &[T], order: &[u64]) -> Vec<T> {
        let width = rows.len() / order.len();
        order.iter().flat_map(|&cell| &rows[cell as usize * width..][..width]).copied().collect()
    }
    let AttentionShape { cells, heads, key_size, .. } = sample.shape;
    AttentionSample {
        shape: AttentionShape { tokens: 1, ..sample.shape },
        queries: sample.queries[token * heads * key_size..][..heads * key_size].into(),
        keys: arrange(&sample.keys, order),
        values: arrange(&sample.values, order),
        mask: sample.mask.as_ref().map(|mask| arrange(&mask[token * cells..][..cells], order)),
        sinks: sample.sinks.clone(),
    }
}

/// Fills with NaNs each cell that no token sees.
fn poison(sample: &mut AttentionSample) {
    let cells = sample.shape.cells;
    let hidden = f16::NEG_INFINITY.to_bits();
    let Some(mask) = &sample.mask else { return };
    for cell in (0..cells).filter(|&cell| mask[cell..].iter().step_by(cells).all(|&bias| bias == hidden)) {
        for cache in [&mut sample.keys, &mut sample.values] {
            let bytes = cache.len() / cells;
            cache[cell * bytes..][..bytes].fill(0xff);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 150, ..ProptestConfig::default() })]

    #[test]
    fn attention_is_the_scalar_one_and_reads_no_cell_that_is_hidden_from_all(
        shape in any::<u64>().prop_map(AttentionShape::random),
        threads in 1..5_usize,
        seed: u64,
    ) {
        let mut sample = AttentionSample::new(shape, seed);
        let expected = by_definition(&sample);
        poison(&mut sample);
        for isa in Isa::available() {
            for (result, expected) in by_kernel(&sample, isa, threads, None).into_iter().zip(&expected) {
                let tolerance = 2e-5 * f64::from(shape.scale.max(1.0));
                prop_assert!((f64::from(result) - expected).abs() < tolerance, "{isa:?}: {result} for {expected}");
            }
        }
    }

    #[test]
    fn neither_the_batch_nor_the_threads_nor_the_places_of_its_cells_change_a_tokens_bits(
        mut shape in any::<u64>().prop_map(AttentionShape::random),
        threads in 1..5_usize,
        seed: u64,
    ) {
        // Scores are steep, but no weight underflows.
        shape.scale = shape.scale.min(0.5);
        let sample = AttentionSample::new(shape, seed);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let token = random.random_range(0..shape.tokens);
        let mut order = Vec::from_iter(0..shape.cells as u64);
        order.shuffle(&mut random);
        let width = shape.heads * shape.value_size;
        for isa in Isa::available() {
            let together = by_kernel(&sample, isa, threads, None);
            let alone = by_kernel(&alone(&sample, token, &order), isa, 5 - threads, Some(&order));
            prop_assert_eq!(alone, &together[token * width..][..width], "{:?}", isa);
        }
    }
}
