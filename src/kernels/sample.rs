//! Random operands, for races and tests.

use half::f16;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{kernels::Quant, shared::device::CacheType};

fn floats(count: usize, random: &mut impl RngExt) -> Vec<f32> {
    (0..count).map(|_| random.random_range(-2.0..2.0)).collect()
}

pub(crate) struct MatmulSample {
    pub quant: Quant,
    pub rows: usize,
    pub columns: usize,
    pub tokens: usize,
    /// As ggml has them.
    pub weights: Vec<u8>,
    pub inputs: Vec<f32>,
}

impl MatmulSample {
    pub(crate) fn new(quant: Quant, rows: usize, columns: usize, tokens: usize, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let weights = quant.random_weights(rows * columns, &mut random);
        Self { quant, rows, columns, tokens, weights, inputs: floats(tokens * columns, &mut random) }
    }
}

#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(test), expect(dead_code))]
pub(crate) enum Masking {
    None,
    /// Earlier cells go to each sequence in turn. The batch has a token of each but the last, and then
    /// that one's prompt. A token sees its own within the window.
    Causal {
        sequences: usize,
        window: usize,
    },
    /// Each cell is hidden or biased at random, and the first token sees none.
    Random,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct AttentionShape {
    pub tokens: usize,
    pub cells: usize,
    /// The last cells, which hold nothing.
    pub empty_cells: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub key_size: usize,
    pub value_size: usize,
    pub cache_type: CacheType,
    pub masking: Masking,
    pub scale: f32,
    pub softcap: f32,
    pub has_sinks: bool,
}

impl AttentionShape {
    /// The last tokens of one sequence, with heads of one size.
    pub(crate) fn causal(
        tokens: usize,
        cells: usize,
        [heads, kv_heads, size]: [usize; 3],
        cache_type: CacheType,
    ) -> Self {
        let (masking, scale) = (Masking::Causal { sequences: 1, window: cells }, (size as f32).powf(-0.5));
        Self {
            tokens,
            cells,
            empty_cells: 0,
            heads,
            kv_heads,
            key_size: size,
            value_size: size,
            cache_type,
            masking,
            scale,
            softcap: 0.0,
            has_sinks: false,
        }
    }

    fn bias(&self, token: usize, cell: usize, random: &mut impl RngExt) -> Option<f32> {
        let Masking::Causal { sequences, window } = self.masking else {
            return (token > 0 && random.random_bool(0.97)).then(|| random.random_range(-3.0..3.0));
        };
        let first = self.cells - self.empty_cells - self.tokens;
        let owner =
            |cell: usize| if cell < first { cell % sequences } else { (cell - first).min(sequences - 1) };
        let own = first + token;
        (cell <= own && own - cell < window && owner(cell) == owner(own)).then_some(0.0)
    }

    fn cache(&self, head_size: usize, random: &mut impl RngExt) -> Vec<u8> {
        let count = self.cells * self.kv_heads * head_size;
        match self.cache_type {
            CacheType::F16 => floats(count, random)
                .into_iter()
                .flat_map(|number| f16::from_f32(number / 2.0).to_le_bytes())
                .collect(),
            CacheType::Q8_0 => Quant::Q8_0.random_weights(count, random),
        }
    }
}

/// Each is rows of heads, with no gaps.
pub(crate) struct AttentionSample {
    pub shape: AttentionShape,
    pub queries: Vec<f32>,
    pub keys: Vec<u8>,
    pub values: Vec<u8>,
    pub mask: Option<Vec<u16>>,
    pub sinks: Option<Vec<f32>>,
}

impl AttentionSample {
    pub(crate) fn new(shape: AttentionShape, seed: u64) -> Self {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let mask = (0..shape.tokens * shape.cells)
            .map(|index| shape.bias(index / shape.cells, index % shape.cells, random));
        let mask = mask.map(|bias| f16::from_f32(bias.unwrap_or(f32::NEG_INFINITY)).to_bits());
        Self {
            shape,
            mask: (!matches!(shape.masking, Masking::None)).then(|| mask.collect()),
            queries: floats(shape.tokens * shape.heads * shape.key_size, random),
            keys: shape.cache(shape.key_size, random),
            values: shape.cache(shape.value_size, random),
            sinks: shape.has_sinks.then(|| floats(shape.heads, random)),
        }
    }
}

#[cfg(test)]
pub(crate) fn attention_shapes() -> impl proptest::strategy::Strategy<Value = AttentionShape> {
    use proptest::{prelude::*, sample::select};
    let counts = (
        prop_oneof![1..4_usize, 4..70_usize],
        prop_oneof![0..40_usize, 0..700_usize],
        0..70_usize,
        1..3_usize,
        1..9_usize,
    );
    let sizes = select(&[(64, 64), (64, 64), (128, 128), (256, 256), (192, 128)]);
    let causal = (1..5_usize, select(&[1, 20, 1000]))
        .prop_map(|(sequences, window)| Masking::Causal { sequences, window });
    let masking = prop_oneof![1 => Just(Masking::None), 1 => Just(Masking::Random), 4 => causal];
    let scores = (select(&[0.125_f32, 0.125, 30.0]), select(&[0.0_f32, 0.0, 2.0]), any::<bool>());
    (counts, sizes, select(&CacheType::ALL), masking, scores).prop_map(
        |(counts, (key_size, value_size), cache_type, masking, scores)| {
            let ((tokens, earlier, empty_cells, kv_heads, group), (scale, softcap, has_sinks)) =
                (counts, scores);
            let (cells, heads) = (earlier + tokens + empty_cells, kv_heads * group);
            AttentionShape {
                tokens,
                cells,
                empty_cells,
                heads,
                kv_heads,
                key_size,
                value_size,
                cache_type,
                masking,
                scale,
                softcap,
                has_sinks,
            }
        },
    )
}
