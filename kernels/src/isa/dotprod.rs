//! The integers of NEON, on a CPU that has `sdot`. That multiplies signed bytes, so no weight needs an offset.

use std::{
    arch::{aarch64::*, asm},
    mem::transmute,
};

use super::{
    neon::Dotprod,
    vector::{Integers, Quantized, Width},
};

/// Rust 1.93 has no stable intrinsic for it. If it were `pure`, the compiler would reorder a tile, and run out of registers.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot<const WORD: usize>(mut sum: int32x4_t, weights: int32x4_t, words: int32x4_t) -> int32x4_t {
    // SAFETY: it touches those registers alone.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.4b[{}]",
            inout(vreg) sum, in(vreg) weights, in(vreg) words, const WORD,
            options(nomem, nostack, preserves_flags),
        )
    };
    sum
}

impl Integers for Dotprod {
    const TOKENS: usize = 4;
    const STREAMS_UNAIDED: usize = 256;
    const HAS_WIDE: bool = false;
    type I = int32x4_t;

    intrinsics! {
        fn splat_word(word: i32) -> int32x4_t { vdupq_n_s32(word) }
        fn load_words(from: &[u8]) -> int32x4_t { vreinterpretq_s32_u8(vld1q_u8(from[..16].as_ptr())) }
        fn load_bytes(from: &[u8]) -> int32x4_t {
            let bytes = vreinterpret_u8_u32(vdup_n_u32(from[..4].as_ptr().cast::<u32>().read_unaligned()));
            vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes))))
        }
        fn store_words(to: &mut [u8], a: int32x4_t) { vst1q_u8(to[..16].as_mut_ptr(), vreinterpretq_u8_s32(a)) }
        fn and(a: int32x4_t, mask: u32) -> int32x4_t { vandq_s32(a, vdupq_n_s32(mask as i32)) }
        fn or(a: int32x4_t, b: int32x4_t) -> int32x4_t { vorrq_s32(a, b) }
        fn shift_left(a: int32x4_t, bits: usize) -> int32x4_t { vshlq_s32(a, vdupq_n_s32(bits as i32)) }
        fn shift_right(a: int32x4_t, bits: usize) -> int32x4_t {
            vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(a), vdupq_n_s32(-(bits as i32))))
        }
        fn nibbles(a: int32x4_t, upper: usize) -> int32x4_t {
            let bytes = vreinterpretq_u8_s32(a);
            vreinterpretq_s32_u8(if upper == 0 { vandq_u8(bytes, vdupq_n_u8(0x0f)) } else { vshrq_n_u8::<4>(bytes) })
        }
        fn merge(low: int32x4_t, high: int32x4_t, mask: u32) -> int32x4_t {
            // The compiler would make two instructions of the intrinsic.
            let mut merged = low;
            asm!(
                "bit {:v}.16b, {:v}.16b, {:v}.16b",
                inout(vreg) merged, in(vreg) high, in(vreg) vdupq_n_u32(mask),
                options(pure, nomem, nostack, preserves_flags),
            );
            merged
        }
        fn byte_to_floats(a: int32x4_t, index: usize) -> float32x4_t {
            let byte = vandq_s32(a, vdupq_n_s32(0xff << (8 * index)));
            match index {
                0 => vcvtq_f32_s32(byte),
                1 => vcvtq_n_f32_s32::<8>(byte),
                2 => vcvtq_n_f32_s32::<16>(byte),
                _ => vcvtq_n_f32_s32::<24>(byte),
            }
        }
        fn settle(a: float32x4_t) -> float32x4_t {
            let mut settled = a;
            asm!("/* {:v} */", inout(vreg) settled, options(nomem, nostack, preserves_flags));
            settled
        }
        fn to_floats(a: int32x4_t) -> float32x4_t { vcvtq_f32_s32(a) }
        fn as_floats(a: int32x4_t) -> float32x4_t { vreinterpretq_f32_s32(a) }
        fn as_words(a: float32x4_t) -> int32x4_t { vreinterpretq_s32_f32(a) }
        fn table(bytes: &[i8; 16]) -> int32x4_t { vreinterpretq_s32_s8(vld1q_s8(bytes.as_ptr())) }
        fn look_up(table: int32x4_t, indices: int32x4_t) -> int32x4_t {
            vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(table), vreinterpretq_u8_s32(indices)))
        }
        fn quantize(values: &[f32; 32], _in_pairs: bool) -> Quantized {
            let floats: [float32x4_t; 8] = transmute(*values);
            let mut sizes = vabsq_f32(floats[0]);
            for &vector in &floats[1..] {
                sizes = vmaxq_f32(sizes, vabsq_f32(vector));
            }
            let greatest = vmaxvq_f32(sizes);
            let factor = if greatest > 1e-30 { 127.0 / greatest } else { 0.0 };
            let mut shorts = [vdupq_n_s16(0); 4];
            for (shorts, &[low, high]) in shorts.iter_mut().zip(floats.as_chunks().0) {
                let low = vmovn_s32(vcvtnq_s32_f32(vmulq_n_f32(low, factor)));
                *shorts = vmovn_high_s32(low, vcvtnq_s32_f32(vmulq_n_f32(high, factor)));
            }
            let [a, b, c, d] = shorts;
            let bytes = [vmovn_high_s16(vmovn_s16(a), b), vmovn_high_s16(vmovn_s16(c), d)];
            Quantized {
                words: transmute::<[int8x16_t; 2], [i32; 8]>(bytes),
                scale: greatest * (1.0 / 127.0),
                sums: [vaddlvq_s8(bytes[0]).into(), vaddlvq_s8(bytes[1]).into()],
            }
        }

        fn begin_dot(width: Width, correction: i32) -> int32x4_t {
            vdupq_n_s32(if width == Width::Signed { 0 } else { correction })
        }
    }

    #[inline(always)]
    fn dot(
        self,
        _width: Width,
        sum: int32x4_t,
        weights: int32x4_t,
        words: &[i32; 8],
        word: usize,
    ) -> int32x4_t {
        self.dot_word(sum, weights, self.load_four(&words.as_chunks().0[word / 4]), word % 4)
    }

    #[inline(always)]
    fn signed(self, bytes: int32x4_t) -> int32x4_t {
        bytes
    }
}

impl Dotprod {
    intrinsics! {
        pub(crate) fn load_four(words: &[i32; 4]) -> int32x4_t { vld1q_s32(words.as_ptr()) }
        pub(crate) fn dot_word(sum: int32x4_t, weights: int32x4_t, words: int32x4_t, word: usize) -> int32x4_t {
            match word {
                0 => sdot::<0>(sum, weights, words),
                1 => sdot::<1>(sum, weights, words),
                2 => sdot::<2>(sum, weights, words),
                _ => sdot::<3>(sum, weights, words),
            }
        }
        pub(crate) fn subtract_from_bytes(a: int32x4_t, offset: i8) -> int32x4_t {
            vreinterpretq_s32_s8(vsubq_s8(vreinterpretq_s8_s32(a), vdupq_n_s8(offset)))
        }
        pub(crate) fn interleave(a: int32x4_t, b: int32x4_t) -> [int32x4_t; 2] { [vzip1q_s32(a, b), vzip2q_s32(a, b)] }
        pub(crate) fn deinterleave(a: float32x4_t, b: float32x4_t) -> [float32x4_t; 2] { [vuzp1q_f32(a, b), vuzp2q_f32(a, b)] }
        pub(crate) fn interleave_halves(a: int32x4_t, b: int32x4_t) -> [int32x4_t; 2] {
            let (a, b) = (vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b));
            [vreinterpretq_s32_s64(vzip1q_s64(a, b)), vreinterpretq_s32_s64(vzip2q_s64(a, b))]
        }
    }
}
