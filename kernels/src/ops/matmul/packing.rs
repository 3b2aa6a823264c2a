//! Lays weights out so that a vector's lanes are rows, and the kernels read one stream with no shuffles.
//!
//! A panel is two sides of a vector's worth of rows. It has the first field of each row's first block,
//! then the second field of each, and so on. Zeros fill up the last panel.
//!
//! Fields must lie in the order of their use: Zen 4 loses a third of its bandwidth on cache lines that
//! are first read in any other, prefetched or not.

use crate::{
    executor::{CACHE_LINE, Executor, Shared},
    formats::{
        Quant,
        weights::{Format, Source},
        with_format,
    },
    isa::{Floats, Integers, Isa, Width, with_floats, with_integers},
};

/// The largest format's block.
const MAX_BYTES: usize = 256;

/// The rows in a panel. It is `None` if the instruction set has no matmul for the format.
#[inline]
pub(in crate::ops) fn height(isa: Isa, quant: Quant) -> Option<usize> {
    fn of<S: Integers>(_: S, quant: Quant) -> Option<usize> {
        (S::HAS_WIDE || !quant.is_float()).then_some(2 * S::LANES)
    }
    with_integers!(isa, simd => of(simd, quant))?
}

fn saturates<S: Integers>(_: S) -> bool {
    S::SATURATES
}

/// The shape of a matrix that the kernels take, and the layout that it has for them. A mixture's experts
/// are such matrices, one after another.
#[derive(Debug, Clone, Copy)]
pub struct Packing {
    pub(in crate::ops) isa: Isa,
    pub(in crate::ops) quant: Quant,
    /// The rows in a panel.
    pub(in crate::ops) height: usize,
    pub(in crate::ops) rows: usize,
    pub(in crate::ops) columns: usize,
    /// In ggml's layout.
    pub(in crate::ops) row_bytes: usize,
    pub(in crate::ops) panel_bytes: usize,
    /// Whether activations are rounded more coarsely where that keeps two products from saturating.
    pub(in crate::ops) rounds_in_pairs: bool,
}

impl Packing {
    /// Changes whenever the bytes of any packed matrix do, because they are stored.
    pub const VERSION: u32 = 1;

    /// `None` for a shape or an instruction set that the matmul does not cover.
    #[inline]
    pub fn new(isa: Isa, quant: Quant, rows: usize, columns: usize) -> Option<Self> {
        let height = height(isa, quant)?;
        let (weights, bytes, packed_bytes) = quant.block();
        let blocks = columns / weights;
        let fits = rows >= 8 && blocks > 0 && columns.is_multiple_of(weights);
        let (row_bytes, panel_bytes) = (blocks * bytes, height * blocks * packed_bytes);
        let is_signed = with_format!(quant, F => <F as Source>::Packed::WIDTH == Width::Signed);
        let rounds_in_pairs = is_signed && with_integers!(isa, simd => saturates(simd))?;
        fits.then_some(Self { isa, quant, height, rows, columns, row_bytes, panel_bytes, rounds_in_pairs })
    }

    /// The rows in a panel. With the format and the shape, they decide the layout.
    pub fn height(self) -> usize {
        self.height
    }

    #[inline]
    pub(in crate::ops) fn panels(self) -> usize {
        self.rows.div_ceil(self.height)
    }

    /// The size of one packed matrix.
    #[inline]
    pub fn bytes(self) -> usize {
        self.panels() * self.panel_bytes
    }

    /// Lays whole matrices of ggml's out for the kernels.
    pub fn pack(self, matrices: &[u8], executor: &Executor, packed: &mut [u8]) {
        let panels = matrices.chunks_exact(self.rows * self.row_bytes);
        let panels = Vec::from_iter(panels.flat_map(|rows| rows.chunks(self.height * self.row_bytes)));
        let packed = Shared::new(packed);
        executor.run(panels.len(), panels.len(), |claim| {
            for index in claim {
                // SAFETY: the panel is this task's.
                let panel = unsafe { packed.part(index * self.panel_bytes, self.panel_bytes) };
                with_floats!(self.isa, simd => with_format!(self.quant, F => self.pack_panel::<_, F>(simd, panels[index], panel)));
            }
        });
    }

    fn pack_panel<S: Floats, F: Source>(self, simd: S, rows: &[u8], panel: &mut [u8]) {
        if rows.len() < self.height * self.row_bytes {
            panel.fill(0);
        }
        simd.enter(
            #[inline(always)]
            || {
                let height = 2 * S::LANES;
                // The rows are read side by side, which the hardware does not foresee.
                for line in rows.chunks(CACHE_LINE) {
                    simd.prefetch(line.as_ptr());
                }
                let mut block = [0; MAX_BYTES];
                for (index, to) in panel.chunks_exact_mut(height * F::Packed::BYTES).enumerate() {
                    for (lane, row) in (0..height).zip(rows.chunks_exact(self.row_bytes)) {
                        F::pack(simd, &row[index * F::SIZE..][..F::SIZE], &mut block);
                        each_field::<F>(|offset, width| {
                            to[offset * height + lane * width..][..width]
                                .copy_from_slice(&block[offset..][..width])
                        });
                    }
                }
            },
        );
    }

    /// A row as ggml has it, counted through all matrices.
    pub fn row(self, packed: &[u8], index: usize) -> Vec<u8> {
        let mut row = vec![0; self.row_bytes];
        let (matrix, index) = (index / self.rows, index % self.rows);
        let panel = &packed[matrix * self.bytes() + index / self.height * self.panel_bytes..];
        with_format!(self.quant, F => restore_row::<F>(self.height, index % self.height, panel, &mut row));
        row
    }
}

/// Calls `copy` with the offset and the width of each field of a block.
#[inline(always)]
fn each_field<F: Source>(mut copy: impl FnMut(usize, usize)) {
    let mut head = 0;
    for &width in F::HEAD {
        copy(head, width);
        head += width;
    }
    for word in 0..(F::Packed::BYTES - head) / 4 {
        copy(head + 4 * word, 4);
    }
}

fn restore_row<F: Source>(height: usize, lane: usize, panel: &[u8], row: &mut [u8]) {
    let mut block = [0; MAX_BYTES];
    for (to, from) in row.chunks_exact_mut(F::SIZE).zip(panel.chunks_exact(height * F::Packed::BYTES)) {
        each_field::<F>(|offset, width| {
            block[offset..][..width].copy_from_slice(&from[offset * height + lane * width..][..width])
        });
        F::restore(&mut block);
        to.copy_from_slice(&block[..F::SIZE]);
    }
}
