//! The vector operations that the kernels ask of an instruction set.
//!
//! A value of a type that implements these traits proves that the CPU has its instructions, so the
//! operations are safe. They are fast only when inlined into [`Floats::enter`]: whatever lies
//! between must be `#[inline(always)]`, closures too.

/// Implements methods that are one expression of intrinsics each.
macro_rules! intrinsics {
    ($($visibility:vis fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        $visibility fn $name(self, $($parameter: $type),*) $(-> $result)? {
            // SAFETY: `self` proves the instructions, and each pointer is of a slice that was cut to
            // the length that is read or written.
            unsafe { $body }
        }
    )*};
}

/// Implements [`Floats::enter`].
macro_rules! entry {
    ($features:literal) => {
        #[inline(always)]
        fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
            #[target_feature(enable = $features)]
            #[inline(never)]
            fn with_features<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }
            // SAFETY: `self` proves the instructions.
            unsafe { with_features(kernel) }
        }
    };
}

/// Runs code with the features of one type. A function cannot have them chosen by a parameter.
pub(crate) trait Entry: Copy {
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;
}

pub(crate) const MAX_LANES: usize = 16;
/// Adding this rounds to an integer, and leaves that in the lowest bits with an exponent's bias.
const ROUNDER: f32 = 12_582_912.0 + 127.0;

/// Loads and stores take the first lanes of a slice.
pub(crate) trait Floats: Copy + Sync {
    const LANES: usize;
    /// The most vectors of which four rows fit in the registers, beside their operands.
    const BREADTH: usize;
    /// It is `LANES` floats.
    type F: Copy;

    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;
    fn prefetch(self, address: *const u8);

    fn splat(self, value: f32) -> Self::F;
    fn splat_half(self, bits: u16) -> Self::F;
    fn load(self, from: &[f32]) -> Self::F;
    fn load_halves(self, from: &[u8]) -> Self::F;
    fn load_signed_bytes(self, from: &[u8]) -> Self::F;
    fn store(self, to: &mut [f32], a: Self::F);
    /// Rounds each lane to an integer of two bytes.
    fn store_shorts(self, to: &mut [u8], a: Self::F);

    fn add(self, a: Self::F, b: Self::F) -> Self::F;
    fn sub(self, a: Self::F, b: Self::F) -> Self::F;
    fn mul(self, a: Self::F, b: Self::F) -> Self::F;
    fn div(self, a: Self::F, b: Self::F) -> Self::F;
    /// `a * b + c`.
    fn fma(self, a: Self::F, b: Self::F, c: Self::F) -> Self::F;
    /// NaN if `b` is.
    fn max(self, a: Self::F, b: Self::F) -> Self::F;
    /// To the nearest whole number, or the even one of two.
    fn round(self, a: Self::F) -> Self::F;
    /// The lowest bits of each lane, as the exponent of a float.
    fn to_exponent(self, a: Self::F) -> Self::F;

    /// The sum of each vector's lanes.
    fn sums(self, vectors: [Self::F; 4]) -> [f32; 4];
    fn greatest(self, a: Self::F) -> f32;

    /// The same four floats in each four lanes.
    fn splat_four(self, four: &[f32; 4]) -> Self::F;
    /// Takes the vectors in groups of `LANES / 4`. A group's `n`th result has the `n`th four lanes of each of its vectors.
    fn transpose_fours(self, vectors: [Self::F; 4]) -> [Self::F; 4];
    /// `(a + b) + (c + d)` of each four of the first sixteen lanes, counted through the vectors.
    fn sums_of_fours(self, vectors: [Self::F; 4]) -> [f32; 4];

    #[inline(always)]
    fn lanes(vector: &Self::F) -> &[f32] {
        // SAFETY: a vector is that many floats.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(vector).cast(), Self::LANES) }
    }

    #[inline(always)]
    fn lanes_mut(vector: &mut Self::F) -> &mut [f32] {
        // SAFETY: a vector is that many floats.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::from_mut(vector).cast(), Self::LANES) }
    }

    /// Two to the power of a whole number up to 127. It is 0 below -126.
    #[inline(always)]
    fn exp2_whole(self, x: Self::F) -> Self::F {
        self.to_exponent(self.add(self.max(self.splat(-127.0), x), self.splat(ROUNDER)))
    }

    /// Two to the power of a number from -0.5 to 0.5, within 3e-7.
    #[inline(always)]
    fn exp2_fraction(self, x: Self::F) -> Self::F {
        // The terms are those of Taylor's series: the nth power of the logarithm of 2, over n factorial.
        let mut series = self.splat(1.540_353e-4);
        for term in [1.333_355_8e-3, 9.618_129e-3, 5.550_411e-2, 0.240_226_5, std::f32::consts::LN_2, 1.0] {
            series = self.fma(series, x, self.splat(term));
        }
        series
    }

    #[inline(always)]
    fn tanh(self, x: Self::F) -> Self::F {
        let one = self.splat(1.0);
        let power = self.mul(self.max(self.splat(-20.0), x), self.splat(-2.0 * std::f32::consts::LOG2_E));
        let power = self.max(self.splat(-127.0), power);
        let whole = self.round(power);
        let decay = self.mul(self.exp2_whole(whole), self.exp2_fraction(self.sub(power, whole)));
        self.div(self.sub(one, decay), self.add(one, decay))
    }
}

/// What the bytes of a vector of weights hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Width {
    /// 0 to 63, and no further than 16 from the format's offset, or 32 if sixteen weights share a scale.
    /// So half of the products under one scale add up within 16 bits.
    Small,
    /// -128 to 127, after [`Integers::signed`]. They count as 128 more.
    Signed,
    /// Each two are a signed number of 14 bits.
    Wide,
}

/// 32 activations, as bytes from -127 to 127.
pub(crate) struct Quantized {
    pub words: [i32; 8],
    pub scale: f32,
    /// The sum of each half of the bytes.
    pub sums: [i32; 2],
}

impl Quantized {
    /// The [corrections](Integers::corrections) of sums that have 32 bits.
    #[inline(always)]
    pub(super) fn corrections(&self, offset: i32, scales: usize) -> [i32; 2] {
        let [first, second] = self.sums;
        if scales == 1 { [-offset * (first + second), 0] } else { [-offset * first, -offset * second] }
    }
}

/// Vectors of 32-bit lanes, each of which may be four bytes.
pub(crate) trait Integers: Floats {
    /// The tokens for which two vectors of sums fit in the registers.
    const TOKENS: usize;
    /// For one token, weights in blocks of up to so many are left to the hardware's prefetcher.
    const STREAMS_UNAIDED: usize;
    /// Whether it multiplies [`Width::Wide`] numbers faster than floats.
    const HAS_WIDE: bool = true;
    /// Whether two neighbouring products of [`Width::Signed`] weights must fit 16 bits together.
    const SATURATES: bool = false;
    type I: Copy;

    /// Whether the CPU reads memory fastest from many pages at once. Intel's prefetcher follows a stream in each.
    #[inline(always)]
    fn streams_by_page(self) -> bool {
        false
    }

    /// Fetches into the first-level cache, where [`Floats::prefetch`] may not.
    #[inline(always)]
    fn prefetch_near(self, address: *const u8) {
        self.prefetch(address);
    }

    fn splat_word(self, word: i32) -> Self::I;
    fn load_words(self, from: &[u8]) -> Self::I;
    /// One unsigned byte in each lane.
    fn load_bytes(self, from: &[u8]) -> Self::I;
    fn store_words(self, to: &mut [u8], a: Self::I);
    fn and(self, a: Self::I, mask: u32) -> Self::I;
    fn or(self, a: Self::I, b: Self::I) -> Self::I;
    fn shift_left(self, a: Self::I, bits: usize) -> Self::I;
    fn shift_right(self, a: Self::I, bits: usize) -> Self::I;
    fn to_floats(self, a: Self::I) -> Self::F;
    /// The same bits.
    fn as_floats(self, a: Self::I) -> Self::F;
    fn as_words(self, a: Self::F) -> Self::I;

    /// The lower four bits of each byte, or with `upper` 1 the others.
    #[inline(always)]
    fn nibbles(self, a: Self::I, upper: usize) -> Self::I {
        self.and(self.shift_right(a, 4 * upper), 0x0f0f_0f0f)
    }

    /// `low` with the masked bits of `high`, where it has none of its own.
    #[inline(always)]
    fn merge(self, low: Self::I, high: Self::I, mask: u32) -> Self::I {
        self.or(low, self.and(high, mask))
    }

    /// The value of one of each lane's bytes, which are below 128.
    #[inline(always)]
    fn byte_to_floats(self, a: Self::I, index: usize) -> Self::F {
        self.to_floats(self.and(self.shift_right(a, 8 * index), 0xff))
    }

    /// Has a value computed at this point, where the compiler would put that off until registers run out.
    fn settle(self, a: Self::F) -> Self::F;

    fn table(self, bytes: &[i8; 16]) -> Self::I;
    /// The entry of a [table](Self::table) for each byte, which is below 16.
    fn look_up(self, table: Self::I, indices: Self::I) -> Self::I;
    /// Signed bytes in the form that [`dot`](Self::dot) takes.
    fn signed(self, bytes: Self::I) -> Self::I;

    /// The scale is NaN if a value is. Where products [saturate](Self::SATURATES), `in_pairs` has the sum of
    /// each two neighbours fit a byte too.
    fn quantize(self, values: &[f32; 32], in_pairs: bool) -> Quantized;

    /// For each of the one or two `scales` of 32 weights, what takes their `offset` out of a sum of products.
    #[inline(always)]
    fn corrections(self, _width: Width, activations: &Quantized, offset: i32, scales: usize) -> [i32; 2] {
        activations.corrections(offset, scales)
    }

    /// A sum of products is begun, [added to](Self::dot) up to eight times, or sixteen if wide, and [ended](Self::end_dot).
    #[inline(always)]
    fn begin_dot(self, _width: Width, correction: i32) -> Self::I {
        self.splat_word(correction)
    }

    /// Adds to each lane the products of its quants with those in one word of the activations.
    fn dot(self, width: Width, sum: Self::I, weights: Self::I, words: &[i32; 8], word: usize) -> Self::I;

    #[inline(always)]
    fn end_dot(self, _width: Width, sum: Self::I) -> Self::I {
        sum
    }
}
