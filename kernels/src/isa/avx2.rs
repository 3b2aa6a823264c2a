//! AVX2 with FMA and F16C, with or without AVX-VNNI.

use std::{
    arch::{asm, x86_64::*},
    mem::transmute,
};

use super::vector::{Entry, Floats, Integers, Quantized, Width};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Avx2<const VNNI: bool> {
    pub(super) is_intel: bool,
}

impl<const VNNI: bool> Avx2<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let has_avx2 = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        // The vendor's name is "GenuineIntel". Rust 1.93 still has this function as unsafe.
        #[allow(unused_unsafe)]
        // SAFETY: every x86-64 CPU has the instruction.
        let is_intel = unsafe { __cpuid(0) }.ebx.to_le_bytes() == *b"Genu";
        (has_avx2 && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self { is_intel })
    }

    /// For code that has no use for VNNI, so that it is compiled once.
    pub(crate) fn plain(self) -> Avx2<false> {
        Avx2 { is_intel: self.is_intel }
    }
}

impl Entry for Avx2<false> {
    entry!("avx2,fma,f16c");
}

impl Entry for Avx2<true> {
    entry!("avx2,fma,f16c,avxvnni");
}

impl<const VNNI: bool> Floats for Avx2<VNNI> {
    const LANES: usize = 8;
    const BREADTH: usize = 3;
    type F = __m256;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        if VNNI {
            Entry::enter(Avx2::<true> { is_intel: self.is_intel }, kernel)
        } else {
            Entry::enter(self.plain(), kernel)
        }
    }

    intrinsics! {
        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        fn splat(value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn splat_half(bits: u16) -> __m256 { _mm256_cvtph_ps(_mm_set1_epi16(bits as i16)) }
        fn load(from: &[f32]) -> __m256 { _mm256_loadu_ps(from[..8].as_ptr()) }
        fn load_halves(from: &[u8]) -> __m256 { _mm256_cvtph_ps(_mm_loadu_si128(from[..16].as_ptr().cast())) }
        fn load_signed_bytes(from: &[u8]) -> __m256 {
            _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from[..8].as_ptr().cast())))
        }
        fn store(to: &mut [f32], a: __m256) { _mm256_storeu_ps(to[..8].as_mut_ptr(), a) }
        fn store_shorts(to: &mut [u8], a: __m256) {
            let [low, high]: [__m128i; 2] = transmute(_mm256_cvtps_epi32(a));
            _mm_storeu_si128(to[..16].as_mut_ptr().cast(), _mm_packs_epi32(low, high))
        }
        fn add(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn sub(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
        fn mul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn div(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        fn fma(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
        fn max(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn round(a: __m256) -> __m256 { _mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a) }
        fn to_exponent(a: __m256) -> __m256 {
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)))
        }
        fn sums(vectors: [__m256; 4]) -> [f32; 4] {
            let [a, b, c, d] = vectors;
            let halves = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
            transmute(_mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps::<1>(halves)))
        }
        fn splat_four(four: &[f32; 4]) -> __m256 { _mm256_loadu2_m128(four.as_ptr(), four.as_ptr()) }
        fn transpose_fours(vectors: [__m256; 4]) -> [__m256; 4] {
            let [a, b, c, d] = vectors;
            [
                _mm256_permute2f128_ps::<0x20>(a, b),
                _mm256_permute2f128_ps::<0x31>(a, b),
                _mm256_permute2f128_ps::<0x20>(c, d),
                _mm256_permute2f128_ps::<0x31>(c, d),
            ]
        }
        fn sums_of_fours(vectors: [__m256; 4]) -> [f32; 4] {
            let pairs = _mm256_hadd_ps(vectors[0], vectors[1]);
            let fours = _mm256_hadd_ps(pairs, pairs);
            transmute(_mm_unpacklo_ps(_mm256_castps256_ps128(fours), _mm256_extractf128_ps::<1>(fours)))
        }
        fn greatest(a: __m256) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
    }
}

impl<const VNNI: bool> Integers for Avx2<VNNI> {
    const TOKENS: usize = 4;
    const STREAMS_UNAIDED: usize = 0;
    const SATURATES: bool = !VNNI;
    type I = __m256i;

    #[inline(always)]
    fn streams_by_page(self) -> bool {
        self.is_intel
    }

    intrinsics! {
        fn splat_word(word: i32) -> __m256i { _mm256_set1_epi32(word) }
        fn load_words(from: &[u8]) -> __m256i { _mm256_loadu_si256(from[..32].as_ptr().cast()) }
        fn load_bytes(from: &[u8]) -> __m256i { _mm256_cvtepu8_epi32(_mm_loadl_epi64(from[..8].as_ptr().cast())) }
        fn store_words(to: &mut [u8], a: __m256i) { _mm256_storeu_si256(to[..32].as_mut_ptr().cast(), a) }
        fn and(a: __m256i, mask: u32) -> __m256i { _mm256_and_si256(a, _mm256_set1_epi32(mask as i32)) }
        fn or(a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
        fn shift_left(a: __m256i, bits: usize) -> __m256i { _mm256_sllv_epi32(a, _mm256_set1_epi32(bits as i32)) }
        fn shift_right(a: __m256i, bits: usize) -> __m256i { _mm256_srlv_epi32(a, _mm256_set1_epi32(bits as i32)) }
        fn to_floats(a: __m256i) -> __m256 { _mm256_cvtepi32_ps(a) }
        fn as_floats(a: __m256i) -> __m256 { _mm256_castsi256_ps(a) }
        fn as_words(a: __m256) -> __m256i { _mm256_castps_si256(a) }
        fn settle(a: __m256) -> __m256 { _mm256_castsi256_ps(pin(_mm256_castps_si256(a))) }
        fn table(bytes: &[i8; 16]) -> __m256i { _mm256_broadcastsi128_si256(_mm_loadu_si128(bytes.as_ptr().cast())) }
        fn look_up(table: __m256i, indices: __m256i) -> __m256i { _mm256_shuffle_epi8(table, indices) }
        fn signed(bytes: __m256i) -> __m256i { _mm256_xor_si256(bytes, _mm256_set1_epi8(i8::MIN)) }
        fn quantize(values: &[f32; 32], in_pairs: bool) -> Quantized { quantize(values, in_pairs) }
        fn corrections(width: Width, activations: &Quantized, offset: i32, scales: usize) -> [i32; 2] {
            if !VNNI && width == Width::Small {
                short_corrections(activations, offset, scales)
            } else {
                activations.corrections(offset, scales)
            }
        }

        fn dot(width: Width, sum: __m256i, weights: __m256i, words: &[i32; 8], word: usize) -> __m256i {
            let activations = _mm256_set1_epi32(words[word]);
            match (VNNI, width) {
                (true, Width::Wide) => _mm256_dpwssd_avx_epi32(sum, weights, activations),
                (true, _) => _mm256_dpbusd_avx_epi32(sum, weights, activations),
                (_, Width::Wide) => pin(_mm256_add_epi32(sum, _mm256_madd_epi16(weights, activations))),
                // A lane has two sums of 16 bits. They may wrap on the way, but with their corrections they end in range.
                (_, Width::Small) => pin(_mm256_add_epi16(sum, _mm256_maddubs_epi16(weights, activations))),
                (_, Width::Signed) => {
                    let pairs = _mm256_maddubs_epi16(weights, activations);
                    pin(_mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))
                }
            }
        }
        fn end_dot(width: Width, sum: __m256i) -> __m256i {
            if !VNNI && width == Width::Small { _mm256_madd_epi16(sum, _mm256_set1_epi16(1)) } else { sum }
        }
    }
}

/// Corrections of which each is two numbers of 16 bits: one for the first two bytes of the words, and one for the others.
#[inline]
#[target_feature(enable = "avx2")]
fn short_corrections(activations: &Quantized, offset: i32, scales: usize) -> [i32; 2] {
    // SAFETY: both are plain numbers of one size.
    let words = unsafe { transmute::<[i32; 8], __m256i>(activations.words) };
    let pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(offset as i8), words);
    let fours = _mm256_add_epi16(pairs, _mm256_shuffle_epi32::<0b1110>(pairs));
    let eights = _mm256_add_epi16(fours, _mm256_shuffle_epi32::<1>(fours));
    let negated = _mm256_sub_epi16(_mm256_setzero_si256(), eights);
    let (first, second) = (_mm256_castsi256_si128(negated), _mm256_extracti128_si256::<1>(negated));
    if scales == 1 {
        [_mm_cvtsi128_si32(_mm_add_epi16(first, second)), 0]
    } else {
        [_mm_cvtsi128_si32(first), _mm_cvtsi128_si32(second)]
    }
}

/// Has a sum computed at this point. Left alone, the compiler regroups a tile's additions, and then
/// needs far more than sixteen registers.
#[inline]
#[target_feature(enable = "avx2")]
fn pin(mut sum: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

/// # Safety
///
/// The CPU has AVX2.
#[inline(always)]
pub(super) unsafe fn quantize(values: &[f32; 32], in_pairs: bool) -> Quantized {
    // SAFETY: by the contract. Each transmutation is between plain numbers of one size.
    unsafe {
        let floats: [__m256; 4] = transmute(*values);
        // Compared as integers, a NaN is the greatest.
        let mut eight = _mm256_setzero_si256();
        let size = _mm256_set1_epi32(i32::MAX);
        for vector in floats {
            eight = _mm256_max_epi32(eight, _mm256_and_si256(_mm256_castps_si256(vector), size));
        }
        if in_pairs {
            for pairs in [_mm256_hadd_ps(floats[0], floats[1]), _mm256_hadd_ps(floats[2], floats[3])] {
                eight = _mm256_max_epi32(eight, _mm256_and_si256(_mm256_castps_si256(pairs), size));
            }
        }
        let four = _mm_max_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256::<1>(eight));
        let two = _mm_max_epi32(four, _mm_shuffle_epi32::<0b1110>(four));
        let greatest =
            f32::from_bits(_mm_cvtsi128_si32(_mm_max_epi32(two, _mm_shuffle_epi32::<1>(two))) as u32);

        let factor = _mm256_set1_ps(if greatest > 1e-30 { 127.0 / greatest } else { 0.0 });
        let mut rounded = [_mm256_setzero_si256(); 4];
        for (rounded, vector) in rounded.iter_mut().zip(floats) {
            *rounded = _mm256_cvtps_epi32(_mm256_mul_ps(vector, factor));
        }
        let [a, b, c, d] = rounded;
        let shuffled = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
        let bytes = _mm256_permutevar8x32_epi32(shuffled, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        let eights =
            _mm256_sad_epu8(_mm256_xor_si256(bytes, _mm256_set1_epi8(i8::MIN)), _mm256_setzero_si256());
        let sixteens: [i32; 8] = transmute(_mm256_add_epi32(eights, _mm256_bsrli_epi128::<8>(eights)));
        Quantized {
            words: transmute::<__m256i, [i32; 8]>(bytes),
            scale: greatest * (1.0 / 127.0),
            sums: [sixteens[0] - 16 * 128, sixteens[4] - 16 * 128],
        }
    }
}
