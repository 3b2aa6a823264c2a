//! AVX-512 with VNNI. A CPU that has the first alone uses AVX2.

use std::{
    arch::{asm, x86_64::*},
    mem::transmute,
};

use super::{Floats, Integers, Quantized, Width, avx2};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Avx512 {
    is_intel: bool,
}

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        avx2::Avx2::<false>::detect().filter(|_| has_all).map(|avx2| Self { is_intel: avx2.is_intel })
    }
}

impl Floats for Avx512 {
    const LANES: usize = 16;
    const BREADTH: usize = 4;
    type F = __m512;

    entry!("avx512bw,avx512vl,avx512vnni");

    intrinsics! {
        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn splat_half(bits: u16) -> __m512 { _mm512_cvtph_ps(_mm256_set1_epi16(bits as i16)) }
        fn load(from: &[f32]) -> __m512 { _mm512_loadu_ps(from[..16].as_ptr()) }
        fn load_halves(from: &[u8]) -> __m512 { _mm512_cvtph_ps(_mm256_loadu_si256(from[..32].as_ptr().cast())) }
        fn load_signed_bytes(from: &[u8]) -> __m512 {
            _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from[..16].as_ptr().cast())))
        }
        fn store(to: &mut [f32], a: __m512) { _mm512_storeu_ps(to[..16].as_mut_ptr(), a) }
        fn store_shorts(to: &mut [u8], a: __m512) {
            _mm256_storeu_si256(to[..32].as_mut_ptr().cast(), _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(a)))
        }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn fma(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn round(a: __m512) -> __m512 { _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a) }
        fn to_exponent(a: __m512) -> __m512 {
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)))
        }
        fn sums(vectors: [__m512; 4]) -> [f32; 4] {
            let [a, b, c, d] = vectors;
            let ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
            let cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
            let quarters = _mm512_add_ps(_mm512_shuffle_ps::<0x44>(ab, cd), _mm512_shuffle_ps::<0xee>(ab, cd));
            let [low, high]: [__m256; 2] = transmute(quarters);
            let halves = _mm256_add_ps(low, high);
            transmute(_mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps::<1>(halves)))
        }
        fn splat_four(four: &[f32; 4]) -> __m512 { _mm512_broadcast_f32x4(_mm_loadu_ps(four.as_ptr())) }
        fn transpose_fours(vectors: [__m512; 4]) -> [__m512; 4] {
            let [a, b, c, d] = vectors;
            let (low_ab, high_ab) = (_mm512_shuffle_f32x4::<0x44>(a, b), _mm512_shuffle_f32x4::<0xee>(a, b));
            let (low_cd, high_cd) = (_mm512_shuffle_f32x4::<0x44>(c, d), _mm512_shuffle_f32x4::<0xee>(c, d));
            [
                _mm512_shuffle_f32x4::<0x88>(low_ab, low_cd),
                _mm512_shuffle_f32x4::<0xdd>(low_ab, low_cd),
                _mm512_shuffle_f32x4::<0x88>(high_ab, high_cd),
                _mm512_shuffle_f32x4::<0xdd>(high_ab, high_cd),
            ]
        }
        fn sums_of_fours(vectors: [__m512; 4]) -> [f32; 4] {
            let pairs = _mm512_add_ps(vectors[0], _mm512_permute_ps::<0xb1>(vectors[0]));
            let fours = _mm512_add_ps(pairs, _mm512_permute_ps::<0x4e>(pairs));
            let firsts = _mm512_castsi128_si512(_mm_setr_epi32(0, 4, 8, 12));
            transmute(_mm512_castps512_ps128(_mm512_permutexvar_ps(firsts, fours)))
        }
        fn greatest(a: __m512) -> f32 { _mm512_reduce_max_ps(a) }
    }
}

impl Integers for Avx512 {
    const TOKENS: usize = 6;
    const STREAMS_UNAIDED: usize = 32;
    type I = __m512i;

    #[inline(always)]
    fn streams_by_page(self) -> bool {
        self.is_intel
    }

    intrinsics! {
        fn prefetch_near(address: *const u8) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        fn splat_word(word: i32) -> __m512i { _mm512_set1_epi32(word) }
        fn load_words(from: &[u8]) -> __m512i { _mm512_loadu_si512(from[..64].as_ptr().cast()) }
        fn load_bytes(from: &[u8]) -> __m512i { _mm512_cvtepu8_epi32(_mm_loadu_si128(from[..16].as_ptr().cast())) }
        fn store_words(to: &mut [u8], a: __m512i) { _mm512_storeu_si512(to[..64].as_mut_ptr().cast(), a) }
        fn and(a: __m512i, mask: u32) -> __m512i { _mm512_and_si512(a, _mm512_set1_epi32(mask as i32)) }
        fn or(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
        fn shift_left(a: __m512i, bits: usize) -> __m512i { _mm512_sllv_epi32(a, _mm512_set1_epi32(bits as i32)) }
        fn shift_right(a: __m512i, bits: usize) -> __m512i { _mm512_srlv_epi32(a, _mm512_set1_epi32(bits as i32)) }
        fn to_floats(a: __m512i) -> __m512 { _mm512_cvtepi32_ps(a) }
        fn as_floats(a: __m512i) -> __m512 { _mm512_castsi512_ps(a) }
        fn as_words(a: __m512) -> __m512i { _mm512_castps_si512(a) }
        fn settle(a: __m512) -> __m512 { settle(a) }
        fn table(bytes: &[i8; 16]) -> __m512i { _mm512_broadcast_i32x4(_mm_loadu_si128(bytes.as_ptr().cast())) }
        fn look_up(table: __m512i, indices: __m512i) -> __m512i { _mm512_shuffle_epi8(table, indices) }
        fn signed(bytes: __m512i) -> __m512i { _mm512_xor_si512(bytes, _mm512_set1_epi8(i8::MIN)) }
        fn quantize(values: &[f32; 32], _in_pairs: bool) -> Quantized { avx2::quantize(values, false) }
        fn dot(width: Width, sum: __m512i, weights: __m512i, words: &[i32; 8], word: usize) -> __m512i {
            let activations = _mm512_set1_epi32(words[word]);
            match width {
                Width::Wide => dot_wide(sum, weights, activations),
                _ => _mm512_dpbusd_epi32(sum, weights, activations),
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn settle(mut a: __m512) -> __m512 {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(zmm_reg) a, options(nomem, nostack, preserves_flags)) };
    a
}

/// The compiler would make two instructions of the intrinsic.
#[inline]
#[target_feature(enable = "avx512f")]
fn dot_wide(mut sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: it touches those registers alone, and only `Avx512` calls it.
    unsafe {
        asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack, preserves_flags))
    };
    sum
}
