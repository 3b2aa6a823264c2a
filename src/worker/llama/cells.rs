//! Takes a saved state apart by its cells, and puts such parts together again.
//!
//! This works on the state of a model that has one attention cache and nothing else, with V not
//! transposed. [`layout`](super::layout) describes the bytes.

/// The bytes before the first cell. The last four are the number of cells.
const HEAD: usize = 16;
/// The bytes from the last cell to the first layer.
const CACHE_HEAD: usize = 16;
const LAYER_HEAD: usize = 12;

/// A state, as a series of tables that each have a head and then a row for every cell. The first table
/// has the cells' positions, and each of the others a layer's K or V.
pub(crate) struct Cells<'a> {
    count: usize,
    tables: Vec<Table<'a>>,
}

struct Table<'a> {
    head: &'a [u8],
    rows: &'a [u8],
    width: usize,
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

impl<'a> Cells<'a> {
    /// `None` for a state of any other kind.
    pub(crate) fn read(state: &'a [u8]) -> Option<Self> {
        [12, 24].into_iter().find_map(|cell_bytes| Self::read_as(state, cell_bytes))
    }

    fn read_as(state: &'a [u8], cell_bytes: usize) -> Option<Self> {
        let count = word(state, HEAD - 4).filter(|&count| count > 0 && word(state, HEAD - 8) == Some(1))?;
        let take = |bytes: &'a [u8], head: usize, width: usize| {
            let (head, rest) = bytes.split_at_checked(head)?;
            let (rows, rest) = rest.split_at_checked(width.checked_mul(count)?)?;
            Some((Table { head, rows, width }, rest))
        };
        let (positions, mut rest) = take(state, HEAD, cell_bytes)?;
        let has_one_sequence = positions.rows.chunks(cell_bytes).all(|cell| word(cell, 4) == Some(1));
        let layers = word(rest, 4).filter(|_| has_one_sequence && word(rest, 0) == Some(0))?;

        let mut tables = vec![positions];
        while !rest.is_empty() && tables.len() <= 2 * layers {
            let head = if tables.len() == 1 { CACHE_HEAD + LAYER_HEAD } else { LAYER_HEAD };
            let (table, after) = take(rest, head, word(rest, head - 8)?)?;
            tables.push(table);
            rest = after;
        }
        // Latent attention has no V.
        (rest.is_empty() && [layers, 2 * layers].contains(&(tables.len() - 1)))
            .then_some(Self { count, tables })
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// The cells' indices in the order of their tokens. A cache keeps them in any order.
    pub(crate) fn by_position(&self) -> Vec<usize> {
        let Table { rows, width, .. } = self.tables[0];
        let mut order = Vec::from_iter(0..self.count);
        order.sort_by_key(|cell| word(rows, cell * width));
        order
    }

    /// The bytes of a state like this one that has so many cells.
    pub(crate) fn size_for(&self, count: usize) -> usize {
        self.tables.iter().map(|table| table.head.len() + table.width * count).sum()
    }

    /// A state that has only these cells.
    pub(crate) fn select(&self, cells: &[usize]) -> Vec<u8> {
        let mut state = Vec::with_capacity(self.size_for(cells.len()));
        for Table { head, rows, width } in &self.tables {
            state.extend_from_slice(head);
            for cell in cells {
                state.extend_from_slice(&rows[cell * width..][..*width]);
            }
        }
        state[HEAD - 4..HEAD].copy_from_slice(&(cells.len() as u32).to_ne_bytes());
        state
    }

    /// Writes its cells into a `state` of `count` cells, from the cell `first` on. That state must have
    /// the [size](Self::size_for) for them.
    pub(crate) fn copy_into(&self, state: &mut [u8], count: usize, first: usize) {
        let mut start = 0;
        for Table { head, rows, width } in &self.tables {
            state[start..][..head.len()].copy_from_slice(head);
            state[start + head.len() + first * width..][..rows.len()].copy_from_slice(rows);
            start += head.len() + count * width;
        }
        state[HEAD - 4..HEAD].copy_from_slice(&(count as u32).to_ne_bytes());
    }

    /// A state of one layer with no V, from each cell's position and its one byte of K.
    #[cfg(test)]
    pub(crate) fn example(cells: &[(u32, u8)]) -> Vec<u8> {
        let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()));
        [
            words(&[0xaf14_3cd8, 0, 1, cells.len() as u32]),
            cells.iter().flat_map(|&(position, _)| words(&[position, 1, 0])).collect(),
            words(&[0, 1, 0, 0, 1, 1, 0]),
            cells.iter().map(|&(_, key)| key).collect(),
        ]
        .concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn cells_are_selected_by_position_and_joined_again() {
        let scattered = Cells::example(&[(2, b'c'), (0, b'a'), (1, b'b')]);
        let cells = Cells::read(&scattered).unwrap();
        let order = cells.by_position();
        let [first, second] = [&order[..2], &order[2..]].map(|part| cells.select(part));
        assert_eq!(first, Cells::example(&[(0, b'a'), (1, b'b')]));

        let mut joined = vec![0; cells.size_for(3)];
        Cells::read(&first).unwrap().copy_into(&mut joined, 3, 0);
        Cells::read(&second).unwrap().copy_into(&mut joined, 3, 2);
        assert_eq!(joined, Cells::example(&[(0, b'a'), (1, b'b'), (2, b'c')]));
    }

    #[test]
    fn a_state_with_a_second_cache_is_not_taken_apart() {
        let state = Cells::example(&[(0, 1), (1, 2)]);
        assert!(Cells::read(&[&state[..], &state[8..]].concat()).is_none());
    }

    proptest! {
        #[test]
        fn a_damaged_state_is_refused_or_keeps_its_size(at: prop::sample::Index, byte: u8) {
            let mut state = Cells::example(&[(0, 1), (1, 2), (2, 3)]);
            *at.get_mut(&mut state) = byte;
            if let Some(cells) = Cells::read(&state) {
                prop_assert_eq!(cells.select(&cells.by_position()).len(), state.len());
            }
        }
    }
}
