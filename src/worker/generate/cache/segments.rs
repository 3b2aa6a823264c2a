//! Cuts a saved sequence into segments, so that its beginning can be restored without its end.

use std::{borrow::Cow, io};

use crate::{
    shared::{
        job::{Token, is_stand_in},
        store::Segment,
    },
    worker::{engine::Positions, llama::Cells},
};

/// A segment's key can be found by guessing its tokens, so none has fewer than this.
const SHORTEST: usize = 32;
/// A prompt that leaves a sequence in the middle of a message loses up to so many tokens.
const LONGEST: usize = 2 * SHORTEST;

/// A saved sequence, and where it is cut.
pub(super) struct Segmented<'a> {
    saved: &'a [u8],
    /// `None` for a state that cannot be cut, such as a recurrent model's. That is one segment.
    parts: Option<(Cells<'a>, Positions)>,
    ends: Vec<usize>,
}

impl<'a> Segmented<'a> {
    /// `saved` is what a decoder saved for these tokens.
    pub(super) fn new(saved: &'a [u8], tokens: &[Token], end_tokens: &[Token]) -> Self {
        let parts = read(saved).filter(|(cells, _)| cells.count() == tokens.len());
        let ends = if parts.is_some() { ends(tokens, end_tokens) } else { vec![tokens.len()] };
        Self { saved, parts, ends }
    }

    /// They leave out a last few tokens that would be too short a segment.
    pub(super) fn segments(&self) -> Vec<Segment> {
        let bytes = |start: usize, end: usize| match &self.parts {
            Some((cells, positions)) => cells.size_for(end - start) + positions.cut(end).trailer().len(),
            None => self.saved.len(),
        };
        self.ranges().map(|(start, end)| Segment { end, bytes: bytes(start, end) }).collect()
    }

    /// The state of each segment.
    pub(super) fn states(&self) -> impl Iterator<Item = Cow<'a, [u8]>> {
        let order = self.parts.as_ref().map(|(cells, _)| cells.by_position()).unwrap_or_default();
        self.ranges().map(move |(start, end)| match &self.parts {
            Some((cells, positions)) => {
                let mut state = cells.select(&order[start..end]);
                state.extend(positions.cut(end).trailer());
                Cow::Owned(state)
            }
            None => Cow::Borrowed(self.saved),
        })
    }

    fn ranges(&self) -> impl Iterator<Item = (usize, usize)> {
        std::iter::once(0).chain(self.ends.iter().copied()).zip(self.ends.iter().copied())
    }
}

/// Makes one saved sequence from the states of its first segments, which have `length` tokens in all.
pub(super) fn join(
    states: &mut dyn Iterator<Item = io::Result<Vec<u8>>>,
    length: usize,
) -> io::Result<Vec<u8>> {
    let mismatch = || io::Error::new(io::ErrorKind::InvalidData, "its segments do not fit together");
    let mut joined = Vec::new();
    let mut count = 0;
    for state in states {
        let state = state?;
        let Some((cells, positions)) = read(&state).filter(|(cells, _)| cells.count() < length) else {
            return if count == 0 { Ok(state) } else { Err(mismatch()) };
        };
        if count == 0 {
            joined = vec![0; cells.size_for(length)];
        }
        if joined.len() != cells.size_for(length) || count + cells.count() > length {
            return Err(mismatch());
        }
        cells.copy_into(&mut joined, length, count);
        count += cells.count();
        if count == length {
            let trailer = positions.trailer();
            joined.reserve_exact(trailer.len());
            joined.extend(trailer);
            return Ok(joined);
        }
    }
    Err(mismatch())
}

fn read(saved: &[u8]) -> Option<(Cells<'_>, Positions)> {
    let (state, positions) = Positions::detach(saved)?;
    Some((Cells::read(state)?, positions))
}

/// Later prompts mostly leave a sequence at the end of a message, so it is cut there. A long message
/// is cut evenly as well, but never within an image or a sound.
fn ends(tokens: &[Token], end_tokens: &[Token]) -> Vec<usize> {
    let is_message_end = |&end: &usize| end == tokens.len() || end_tokens.contains(&tokens[end - 1]);
    let mut ends = Vec::new();
    let mut start = 0;
    for end in (1..=tokens.len()).filter(is_message_end) {
        let length = end - start;
        if length >= SHORTEST {
            let count = length.div_ceil(LONGEST);
            let within = (1..count).map(|part| start + length * part / count);
            ends.extend(within.filter(|&cut| !is_stand_in(tokens[cut])));
            ends.push(end);
            start = end;
        }
    }
    ends
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: Token = 9;

    fn message(length: usize) -> Vec<Token> {
        [vec![1; length - 1], vec![END]].concat()
    }

    #[test]
    fn a_short_message_shares_a_segment_with_the_next_and_a_short_tail_is_left_out() {
        let chat = [message(150), message(5), message(40), vec![1; 31]].concat();
        assert_eq!(ends(&chat, &[END]), [50, 100, 150, 195]);
    }

    #[test]
    fn an_image_is_not_cut() {
        assert_eq!(ends(&[vec![1; 10], vec![-1; 60], message(80)].concat(), &[END]), [100, 150]);
    }

    #[test]
    fn the_first_segments_join_to_the_state_of_their_tokens() {
        let saved = |length: u32| {
            let cells = Vec::from_iter((0..length).map(|position| (position, position as u8)));
            [Cells::example(&cells), Positions::default().trailer()].concat()
        };
        let whole = saved(150);
        let segmented = Segmented::new(&whole, &message(150), &[END]);
        let states = Vec::from_iter(segmented.states().map(Cow::into_owned));
        for (index, Segment { end, bytes }) in segmented.segments().into_iter().enumerate() {
            assert_eq!(bytes, states[index].len());
            assert_eq!(join(&mut states[..=index].iter().cloned().map(Ok), end).unwrap(), saved(end as u32));
        }
        assert!(join(&mut states[..2].iter().cloned().map(Ok), 150).is_err());
    }
}
