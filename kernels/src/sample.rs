//! Random operands, for tests and benchmarks.

use half::f16;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{
    formats::{CacheType, Quant},
    ops::TAPS,
};

fn floats(count: usize, random: &mut impl RngExt) -> Vec<f32> {
    (0..count).map(|_| random.random_range(-2.0..2.0)).collect()
}

pub struct MatmulSample {
    pub quant: Quant,
    pub rows: usize,
    pub columns: usize,
    pub tokens: usize,
    /// The weights, in ggml's layout.
    pub weights: Vec<u8>,
    pub inputs: Vec<f32>,
    pub mixture: Option<Mixture>,
}

/// The experts of a matmul, and which of them each token uses.
pub struct Mixture {
    pub experts: usize,
    /// The same number of different experts for each token.
    pub choices: Vec<i32>,
}

impl MatmulSample {
    pub fn new(quant: Quant, rows: usize, columns: usize, tokens: usize, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let weights = quant.random_weights(rows * columns, &mut random);
        Self {
            quant,
            rows,
            columns,
            tokens,
            weights,
            inputs: floats(tokens * columns, &mut random),
            mixture: None,
        }
    }

    /// Makes it a mixture. A token has one input for all the experts that it uses, or one for each.
    pub fn with_experts(self, experts: usize, used: usize, shares_inputs: bool, seed: u64) -> Self {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let choices = (0..self.tokens).flat_map(|_| rand::seq::index::sample(random, experts, used));
        Self {
            mixture: Some(Mixture { experts, choices: choices.map(|expert| expert as i32).collect() }),
            weights: self.quant.random_weights(experts * self.rows * self.columns, random),
            inputs: floats(self.tokens * if shares_inputs { 1 } else { used } * self.columns, random),
            ..self
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct RecurrentShape {
    pub sequences: usize,
    pub tokens: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub snapshots: usize,
}

/// Operands for a recurrent layer. Its convolution has the values as inputs.
pub struct RecurrentSample {
    pub shape: RecurrentShape,
    pub earlier: Vec<f32>,
    pub taps: Vec<f32>,
    pub queries: Vec<f32>,
    pub keys: Vec<f32>,
    pub values: Vec<f32>,
    pub gates: Vec<f32>,
    pub betas: Vec<f32>,
    pub states: Vec<f32>,
}

impl RecurrentSample {
    pub fn new(shape: RecurrentShape, seed: u64) -> Self {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut between = |low: f32, high: f32, count: usize| {
            Vec::from_iter((0..count).map(|_| random.random_range(low..high)))
        };
        let RecurrentShape { sequences, tokens, heads, key_heads, head_size, .. } = shape;
        let channels = heads * head_size;
        // A key that is longer than 1 would make the state grow without bound.
        let bound = (head_size as f32).powf(-0.5);
        Self {
            shape,
            earlier: between(-2.0, 2.0, sequences * channels * (TAPS - 1)),
            taps: between(-2.0, 2.0, channels * TAPS),
            queries: between(-2.0, 2.0, sequences * tokens * key_heads * head_size),
            keys: between(-bound, bound, sequences * tokens * key_heads * head_size),
            values: between(-2.0, 2.0, sequences * tokens * channels),
            gates: between(-0.5, 0.0, sequences * tokens * heads),
            betas: between(0.0, 1.0, sequences * tokens * heads),
            states: between(-2.0, 2.0, sequences * channels * head_size),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Masking {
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
pub struct AttentionShape {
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
    pub fn causal(
        tokens: usize,
        cells: usize,
        [heads, kv_heads, size]: [usize; 3],
        cache_type: CacheType,
    ) -> Self {
        let masking = Masking::Causal { sequences: 1, window: cells };
        let scale = (size as f32).powf(-0.5);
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

    /// Any shape that the kernel covers, with a few tokens or many, and a short context or a long one.
    pub fn random(seed: u64) -> Self {
        fn pick<T: Copy>(choices: &[T], random: &mut impl RngExt) -> T {
            choices[random.random_range(0..choices.len())]
        }
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let tokens = pick(&[random.random_range(1..4), random.random_range(4..70)], random);
        let earlier = pick(&[random.random_range(0..40), random.random_range(0..700)], random);
        let empty_cells = random.random_range(0..70);
        let kv_heads = random.random_range(1..3);
        let cache_type = pick(&CacheType::ALL, random);
        let size = match cache_type {
            CacheType::F16 => pick(&[32, 64, 72, 80, 96, 128, 256], random),
            CacheType::Q8_0 => pick(&[32, 64, 96, 128, 256], random),
        };
        let (key_size, value_size) = if random.random_bool(0.1) { (192, 128) } else { (size, size) };
        let masking = match random.random_range(0..6) {
            0 => Masking::None,
            1 => Masking::Random,
            _ => {
                Masking::Causal { sequences: random.random_range(1..5), window: pick(&[1, 20, 1000], random) }
            }
        };
        Self {
            tokens,
            cells: earlier + tokens + empty_cells,
            empty_cells,
            heads: kv_heads * random.random_range(1..9),
            kv_heads,
            key_size,
            value_size,
            cache_type,
            masking,
            scale: pick(&[0.125, 0.125, 30.0], random),
            softcap: pick(&[0.0, 0.0, 2.0], random),
            has_sinks: random.random(),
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

/// Operands for attention. Each lies in rows of heads, with no gaps.
pub struct AttentionSample {
    pub shape: AttentionShape,
    pub queries: Vec<f32>,
    pub keys: Vec<u8>,
    pub values: Vec<u8>,
    pub mask: Option<Vec<u16>>,
    pub sinks: Option<Vec<f32>>,
}

impl AttentionSample {
    pub fn new(shape: AttentionShape, seed: u64) -> Self {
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
