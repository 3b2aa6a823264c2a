//! `smmla`, which multiplies eight bytes of each of two rows by eight of each of two tokens.
//!
//! A vector of its sums has the first row's with both tokens, and then the second row's.

use std::arch::{aarch64::*, asm};

use super::{neon::Dotprod, vector::Entry};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct I8mm(Dotprod);

/// Rust 1.93 has no stable intrinsic for it. If it were `pure`, the compiler would reorder a tile, and run out of registers.
#[inline]
#[target_feature(enable = "i8mm")]
fn smmla(mut sums: int32x4_t, rows: int32x4_t, tokens: int32x4_t) -> int32x4_t {
    // SAFETY: it touches those registers alone.
    unsafe {
        asm!(
            "smmla {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sums, in(vreg) rows, in(vreg) tokens,
            options(nomem, nostack, preserves_flags),
        )
    };
    sums
}

#[cfg(not(windows))]
fn has_i8mm() -> bool {
    std::arch::is_aarch64_feature_detected!("i8mm")
}

/// Rust cannot detect it on Windows, which copies the CPU's register ID_AA64ISAR1_EL1 to the registry.
#[cfg(windows)]
fn has_i8mm() -> bool {
    let cpu = windows_registry::LOCAL_MACHINE.open(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0");
    cpu.and_then(|cpu| cpu.get_u64("CP 4031")).is_ok_and(|isar1| isar1 >> 52 & 0xf != 0)
}

impl Entry for I8mm {
    entry!("neon,dotprod,i8mm");
}

impl I8mm {
    pub(super) fn detect() -> Option<Self> {
        Dotprod::detect().filter(|_| has_i8mm()).map(Self)
    }

    pub(crate) fn dotprod(self) -> Dotprod {
        self.0
    }

    #[inline(always)]
    pub(crate) fn multiply_pairs(self, sums: int32x4_t, rows: int32x4_t, tokens: int32x4_t) -> int32x4_t {
        // SAFETY: `self` proves the instruction.
        unsafe { smmla(sums, rows, tokens) }
    }
}
