//! Makes a cell for each combination of some settings.

use std::fmt::Display;

use super::Cell;

/// An empty list leaves that setting as the cell has it.
#[derive(Debug, Default)]
pub(crate) struct Sweep {
    pub devices: Vec<String>,
    /// 0 is the default.
    pub threads: Vec<usize>,
    pub depths: Vec<usize>,
    pub concurrencies: Vec<usize>,
}

impl Sweep {
    /// The cells that it makes of one.
    pub(crate) fn size(&self) -> usize {
        let lengths = [self.devices.len(), self.threads.len(), self.depths.len(), self.concurrencies.len()];
        lengths.into_iter().fold(1, |size, length| size.saturating_mul(length.max(1)))
    }

    /// Each setting that varies is added to the id, as in `cell-gpu-t4-d512`.
    pub(crate) fn cells(&self, cell: Cell) -> Vec<Cell> {
        let cells = vary(vec![cell], "", &self.devices, |cell, device| cell.device = Some(device.clone()));
        let cells =
            vary(cells, "t", &self.threads, |cell, &threads| cell.threads = (threads > 0).then_some(threads));
        let cells = vary(cells, "d", &self.depths, |cell, &depth| cell.depth = depth);
        vary(cells, "c", &self.concurrencies, |cell, &concurrency| cell.concurrency = concurrency)
    }
}

fn vary<T: Display>(cells: Vec<Cell>, tag: &str, values: &[T], set: impl Fn(&mut Cell, &T)) -> Vec<Cell> {
    let with = |mut cell: Cell, value| {
        set(&mut cell, value);
        if values.len() > 1 {
            cell.id += &format!("-{tag}{value}");
        }
        cell
    };
    match values {
        [] => cells,
        _ => cells.iter().flat_map(|cell| values.iter().map(|value| with(cell.clone(), value))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_varies_is_named_in_the_ids() {
        let sweep = Sweep {
            devices: vec!["gpu".into()],
            threads: vec![0, 4],
            depths: vec![0, 9],
            ..Sweep::default()
        };
        let cells = sweep.cells(Cell::default());
        let ids = Vec::from_iter(cells.iter().map(|cell| &cell.id));
        assert_eq!(ids, ["cell-t0-d0", "cell-t0-d9", "cell-t4-d0", "cell-t4-d9"]);
        let settings = |cell: &Cell| (cell.device.clone().unwrap(), cell.threads, cell.depth);
        assert_eq!(
            [&cells[0], &cells[3]].map(settings),
            [("gpu".into(), None, 0), ("gpu".into(), Some(4), 9)]
        );
    }
}
