//! The vector operations that the kernels ask of an instruction set.
//!
//! A value of a type that implements these traits proves that the CPU has its instructions, so the
//! operations are safe. They are fast only when inlined into [`Floats::enter`]: whatever lies
//! between must be `#[inline(always)]`, closures too.

/// Implements methods that are one expression of intrinsics each.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($parameter: $type),*) $(-> $result)? {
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

/// Loads and stores take the first lanes of a slice.
pub(crate) trait Floats: Copy {
    const LANES: usize;
    /// The most vectors of which four rows fit in the registers, beside their operands.
    const BREADTH: usize;
    type F: Copy;

    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;
    fn prefetch(self, address: *const u8);

    fn splat(self, value: f32) -> Self::F;
    fn splat_half(self, bits: u16) -> Self::F;
    fn load(self, from: &[f32]) -> Self::F;
    fn load_halves(self, from: &[u8]) -> Self::F;
    fn load_signed_bytes(self, from: &[u8]) -> Self::F;
    fn store(self, to: &mut [f32], a: Self::F);

    fn add(self, a: Self::F, b: Self::F) -> Self::F;
    fn sub(self, a: Self::F, b: Self::F) -> Self::F;
    fn mul(self, a: Self::F, b: Self::F) -> Self::F;
    fn div(self, a: Self::F, b: Self::F) -> Self::F;
    /// `a * b + c`.
    fn fma(self, a: Self::F, b: Self::F, c: Self::F) -> Self::F;
    /// NaN if `b` is.
    fn max(self, a: Self::F, b: Self::F) -> Self::F;
    /// The lowest bits of each lane, as the exponent of a float.
    fn to_exponent(self, a: Self::F) -> Self::F;

    /// The sum of each vector's lanes.
    fn sums(self, vectors: [Self::F; 4]) -> [f32; 4];
    fn greatest(self, a: Self::F) -> f32;

    /// Within 3e-7 of the result, for `x` up to 88. It is exactly 0 below -88.
    #[inline(always)]
    fn exp(self, x: Self::F) -> Self::F {
        // Adding this rounds to an integer, and leaves that in the lowest bits with an exponent's bias.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        let x = self.max(self.splat(-88.0), x);
        let shifted = self.fma(x, self.splat(std::f32::consts::LOG2_E), self.splat(ROUNDER));
        let twos = self.sub(shifted, self.splat(ROUNDER));
        // The logarithm of 2 in two parts, the first with few enough bits for an exact product.
        let rest = self.fma(twos, self.splat(2.121_944_4e-4), self.fma(twos, self.splat(-355.0 / 512.0), x));
        let mut series = self.splat(1.0 / 720.0);
        for factorial in [120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
            series = self.fma(series, rest, self.splat(1.0 / factorial));
        }
        self.mul(series, self.to_exponent(shifted))
    }

    #[inline(always)]
    fn tanh(self, x: Self::F) -> Self::F {
        let one = self.splat(1.0);
        let decay = self.exp(self.mul(self.max(self.splat(-20.0), x), self.splat(-2.0)));
        self.div(self.sub(one, decay), self.add(one, decay))
    }
}

/// What the bytes of a vector of weights hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Width {
    /// 0 to 15.
    Nibble,
    /// 0 to 127.
    Small,
    /// -128 to 127, after [`Integers::signed`]. They count as 128 more.
    Signed,
}

/// 32 activations, as bytes from -127 to 127.
pub(crate) struct Quantized {
    pub words: [i32; 8],
    pub scale: f32,
    /// The sum of each half of the bytes.
    pub sums: [i32; 2],
}

/// Vectors of 32-bit lanes, each of which may be four bytes.
pub(crate) trait Integers: Floats {
    /// The tokens for which two vectors of sums fit in the registers.
    const TOKENS: usize;
    /// Whether a plain stream of whole cache lines is faster when left to the hardware's prefetcher.
    const STREAMS_UNAIDED: bool;
    type I: Copy;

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

    fn table(self, bytes: &[i8; 16]) -> Self::I;
    /// The entry of a [table](Self::table) for each byte, which is below 16.
    fn look_up(self, table: Self::I, indices: Self::I) -> Self::I;
    /// Signed bytes in the form that [`dot`](Self::dot) takes.
    fn signed(self, bytes: Self::I) -> Self::I;

    /// The scale is NaN if a value is.
    fn quantize(self, values: &[f32; 32]) -> Quantized;

    /// A sum of products is begun, [added to](Self::dot) up to eight times, and [ended](Self::end_dot).
    /// `correction` is what the offset of the weights adds to it, negated.
    #[inline(always)]
    fn begin_dot(self, correction: i32) -> Self::I {
        self.splat_word(correction)
    }

    /// Adds to each lane the four products of its bytes.
    fn dot(self, width: Width, sum: Self::I, weights: Self::I, activations: Self::I) -> Self::I;

    #[inline(always)]
    fn end_dot(self, _width: Width, sum: Self::I, _correction: i32) -> Self::I {
        sum
    }
}
