//! Converts a saved sequence between the two layouts of the V cache.
//!
//! With flash attention llama.cpp keeps V a cell at a time; without, transposed. It refuses a state
//! in the other layout, and offers no conversion. A state is an 8-byte header, then a section for
//! each attention cache, then any recurrent state. A section is, in native byte order:
//!
//! ```text
//! u32 streams (1), u32 cells; nothing more if there are none
//! each cell:   i32 position, u32 sequences (1), 12 bytes in some models, i32 sequence
//! u32 transposed, u32 layers, two u32 rotations
//! each layer:  i32 type, u64 bytes a cell, K
//! each layer:  i32 type, u64 bytes a cell, V     or, transposed:
//!              i32 type, u32 bytes an element, u32 elements a cell, V
//! ```

const HEADER: usize = 8;
/// ggml's number for F16. A cache of any other type needs flash attention, so it is never transposed.
const F16: usize = 1;
type Element = [u8; 2];

/// The same state, with V transposed or not. What is not understood is left for llama.cpp to refuse.
pub(super) fn convert(mut state: Vec<u8>, transposed: bool) -> Vec<u8> {
    let mut start = HEADER;
    while let Some(section) = [12, 24].into_iter().find_map(|cell| Section::read(&state, start, cell)) {
        section.convert(&mut state, transposed);
        start = section.end;
    }
    state
}

/// Where a section's parts lie in the state.
struct Section {
    cells: usize,
    /// The place of the layout's flag, and its value.
    flag: Option<(usize, bool)>,
    /// For each layer, the place of the 8 bytes that give V's shape, and the elements in a cell.
    values: Vec<(usize, usize)>,
    end: usize,
}

impl Section {
    fn read(state: &[u8], start: usize, cell_bytes: usize) -> Option<Self> {
        let word = |at: usize| Some(u32::from_ne_bytes(*state.get(at..)?.first_chunk()?) as usize);
        let cells = word(start + 4).filter(|_| word(start) == Some(1))?;
        let mut section = Self { cells, flag: None, values: Vec::new(), end: start + 8 };
        if cells == 0 {
            return Some(section);
        }
        (0..cells).all(|cell| word(section.end + cell * cell_bytes + 4) == Some(1)).then_some(())?;
        let flag = section.end + cells * cell_bytes;
        let transposed = word(flag).filter(|&flag| flag <= 1)? == 1;
        let layers = word(flag + 4)?;
        section.flag = Some((flag, transposed));
        section.end = flag + 16;

        let mut skip_layer = |transposed: bool| {
            let shape = section.end + 4;
            let first = word(section.end + 4)?;
            let second = word(section.end + 8)?;
            let bytes = if transposed { first.checked_mul(second)? } else { first };
            (word(section.end)? == F16).then_some(())?;
            section.end =
                (shape + 8).checked_add(bytes.checked_mul(cells)?).filter(|&end| end <= state.len())?;
            Some((shape, bytes / size_of::<Element>(), section.end == state.len()))
        };
        // Latent attention has no V.
        let (.., is_last) = (0..layers).try_fold(None, |_, _| skip_layer(false).map(Some))??;
        let values = (0..layers).filter(|_| !is_last).map(|_| skip_layer(transposed));
        section.values =
            values.map(|layer| layer.map(|(shape, width, _)| (shape, width))).collect::<Option<_>>()?;
        Some(section)
    }

    fn convert(&self, state: &mut [u8], transposed: bool) {
        let Some((flag, _)) = self.flag.filter(|&(_, was)| was != transposed) else { return };
        state[flag..][..4].copy_from_slice(&u32::from(transposed).to_ne_bytes());
        for &(shape, width) in &self.values {
            let bytes = size_of::<Element>();
            let (words, columns) =
                if transposed { ([bytes, width], width) } else { ([width * bytes, 0], self.cells) };
            state[shape..][..8].copy_from_slice(words.map(|word| (word as u32).to_ne_bytes()).as_flattened());
            transpose(state[shape + 8..][..self.cells * width * bytes].as_chunks_mut().0, columns);
        }
    }
}

/// Transposes in tiles, so that neither side's cache lines are evicted half used.
fn transpose(matrix: &mut [Element], columns: usize) {
    const TILE: usize = 32;
    let source = matrix.to_vec();
    let rows = matrix.len() / columns.max(1);
    for first_row in (0..rows).step_by(TILE) {
        for column in 0..columns {
            for row in first_row..rows.min(first_row + TILE) {
                matrix[column * rows + row] = source[row * columns + column];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Two attention caches of one layer, then a recurrent state.
    fn state(cells: u32, width: u32, extended: bool, transposed: bool) -> Vec<u8> {
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>();
        let matrix = |transposed| {
            let at = |index| if transposed { (index % cells) * width + index / cells } else { index };
            (0..cells * width).flat_map(|index| (at(index) as u16).to_ne_bytes()).collect::<Vec<_>>()
        };
        let cell = |position| words(&[position, 1, 0, 0, 7, 0][..if extended { 6 } else { 3 }]);
        let section = [
            words(&[1, cells]),
            (0..cells).flat_map(cell).collect(),
            words(&[transposed.into(), 1, 0, 0, 1, width * 2, 0]),
            matrix(false),
            words(&if transposed { [1, 2, width] } else { [1, width * 2, 0] }),
            matrix(transposed),
        ];
        [words(&[0xaf14_3cd8, 0]), section.concat(), section.concat(), words(&[1, cells - 1, 0, 0, 9])]
            .concat()
    }

    proptest! {
        #[test]
        fn either_layout_becomes_either(cells in 1..70_u32, width in 1..70_u32, flags: [bool; 3]) {
            let [extended, from, to] = flags;
            prop_assert!(convert(state(cells, width, extended, from), to) == state(cells, width, extended, to));
        }

        #[test]
        fn a_damaged_state_keeps_its_length(at: prop::sample::Index, byte: u8, cut: prop::sample::Index) {
            let mut damaged = state(3, 4, false, false);
            *at.get_mut(&mut damaged) = byte;
            damaged.truncate(cut.index(damaged.len() + 1));
            prop_assert_eq!(convert(damaged.clone(), true).len(), damaged.len());
        }
    }
}
