//! The instruction sets that the kernels are compiled for, and which of them this CPU has.

#[macro_use]
mod vector;

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod dotprod;
#[cfg(target_arch = "aarch64")]
mod i8mm;
#[cfg(target_arch = "aarch64")]
mod neon;

pub(crate) use self::vector::{Floats, Integers, MAX_LANES, Quantized, Width};
#[cfg(target_arch = "aarch64")]
pub(crate) use self::{
    i8mm::I8mm,
    neon::{Dotprod, Neon},
    vector::Entry,
};

/// An instruction set that this CPU has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(avx2::Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    I8mm(I8mm),
    #[cfg(target_arch = "aarch64")]
    Dotprod(Dotprod),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
}

impl Isa {
    /// The instruction sets that this CPU has, the fastest first.
    pub fn available() -> Vec<Self> {
        let candidates: &[Option<Self>] = &[
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            I8mm::detect().map(Self::I8mm),
            #[cfg(target_arch = "aarch64")]
            Dotprod::detect().map(Self::Dotprod),
            #[cfg(target_arch = "aarch64")]
            Some(Self::Neon(Neon::PLAIN)),
        ];
        candidates.iter().flatten().copied().collect()
    }

    /// The name that `--kernels` takes.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni(_) => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::I8mm(_) => "i8mm",
            #[cfg(target_arch = "aarch64")]
            Self::Dotprod(_) => "dotprod",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
        }
    }
}

/// Evaluates `$body` with `$simd` as the [`Floats`] of an [`Isa`].
macro_rules! with_floats {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            Isa::AvxVnni(vnni) => {
                let $simd = vnni.plain();
                $body
            }
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            Isa::I8mm(_) | Isa::Dotprod(_) | Isa::Neon(_) => {
                let $simd = $crate::isa::Neon::PLAIN;
                $body
            }
        }
    };
}

/// Evaluates `$body` with `$simd` as the [`Integers`] of an [`Isa`]. Gives `None` if it has none.
macro_rules! with_integers {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512($simd) => Some($body),
            #[cfg(target_arch = "x86_64")]
            Isa::AvxVnni($simd) => Some($body),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2($simd) => Some($body),
            #[cfg(target_arch = "aarch64")]
            Isa::I8mm(i8mm) => {
                let $simd = i8mm.dotprod();
                Some($body)
            }
            #[cfg(target_arch = "aarch64")]
            Isa::Dotprod($simd) => Some($body),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => None,
        }
    };
}
pub(crate) use {with_floats, with_integers};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_arch = "aarch64")]
    fn every_arm_cpu_has_neon() {
        assert_eq!(Isa::available().pop().map(Isa::name), Some("neon"));
    }

    #[test]
    fn tanh_is_as_close_as_floats_allow() {
        for isa in Isa::available() {
            let tanh = |x: f32| with_floats!(isa, simd => simd.greatest(simd.tanh(simd.splat(x))));
            for x in (-8700..8800).map(|hundredths| hundredths as f32 / 100.0) {
                assert!((tanh(x) - x.tanh()).abs() < 3e-7, "{isa:?}: {x}");
            }
            assert_eq!([f32::NEG_INFINITY, 0.0, f32::INFINITY].map(tanh), [-1.0, 0.0, 1.0]);
            assert!(tanh(f32::NAN).is_nan());
        }
    }
}
