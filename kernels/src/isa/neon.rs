//! The floats of NEON, which every 64-bit ARM CPU has.

use std::{
    arch::{aarch64::*, asm},
    mem::transmute,
};

use super::vector::{Entry, Floats};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Neon<const DOTPROD: bool = false>(());

/// NEON with the dot products of bytes.
pub(crate) type Dotprod = Neon<true>;

impl Neon {
    pub(crate) const PLAIN: Self = Self(());
}

impl Dotprod {
    pub(super) fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

impl Entry for Neon {
    entry!("neon");
}

impl Entry for Dotprod {
    entry!("neon,dotprod");
}

/// Rust 1.93 has no stable intrinsic for it.
#[inline(always)]
fn widen(halves: uint16x4_t) -> float32x4_t {
    let floats;
    // SAFETY: it touches those two registers alone.
    unsafe {
        asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) floats, in(vreg) halves, options(pure, nomem, nostack))
    };
    floats
}

impl<const DOTPROD: bool> Floats for Neon<DOTPROD> {
    const LANES: usize = 4;
    const BREADTH: usize = 4;
    type F = float32x4_t;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        if DOTPROD { Entry::enter(Neon::<true>(()), kernel) } else { Entry::enter(Neon::PLAIN, kernel) }
    }

    intrinsics! {
        fn prefetch(address: *const u8) {
            asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
        }
        fn splat(value: f32) -> float32x4_t { vdupq_n_f32(value) }
        fn splat_half(bits: u16) -> float32x4_t { widen(vdup_n_u16(bits)) }
        fn load(from: &[f32]) -> float32x4_t { vld1q_f32(from[..4].as_ptr()) }
        fn load_halves(from: &[u8]) -> float32x4_t { widen(vreinterpret_u16_u8(vld1_u8(from[..8].as_ptr()))) }
        fn load_signed_bytes(from: &[u8]) -> float32x4_t {
            let bytes = vreinterpret_s8_u32(vdup_n_u32(from[..4].as_ptr().cast::<u32>().read_unaligned()));
            vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))))
        }
        fn store(to: &mut [f32], a: float32x4_t) { vst1q_f32(to[..4].as_mut_ptr(), a) }
        fn store_shorts(to: &mut [u8], a: float32x4_t) {
            vst1_u8(to[..8].as_mut_ptr(), vreinterpret_u8_s16(vmovn_s32(vcvtnq_s32_f32(a))))
        }
        fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t { vaddq_f32(a, b) }
        fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t { vsubq_f32(a, b) }
        fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmulq_f32(a, b) }
        fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t { vdivq_f32(a, b) }
        fn fma(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t { vfmaq_f32(c, a, b) }
        fn max(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmaxq_f32(a, b) }
        fn round(a: float32x4_t) -> float32x4_t { vrndnq_f32(a) }
        fn to_exponent(a: float32x4_t) -> float32x4_t {
            vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)))
        }
        fn sums(vectors: [float32x4_t; 4]) -> [f32; 4] {
            let [a, b, c, d] = vectors;
            transmute(vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)))
        }
        fn splat_four(four: &[f32; 4]) -> float32x4_t { vld1q_f32(four.as_ptr()) }
        fn greatest(a: float32x4_t) -> f32 { vmaxvq_f32(a) }
    }

    #[inline(always)]
    fn transpose_fours(self, vectors: [float32x4_t; 4]) -> [float32x4_t; 4] {
        vectors
    }

    #[inline(always)]
    fn sums_of_fours(self, vectors: [float32x4_t; 4]) -> [f32; 4] {
        self.sums(vectors)
    }
}
