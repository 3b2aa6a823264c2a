//! Maps a slot's token counts to llama.cpp's positions. They differ after an image in a model that
//! numbers it by rows and columns, as Qwen's do.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// For each span of media in the slot: its tokens, and the position that follows it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Positions(Vec<(Range<usize>, usize)>);

impl Positions {
    /// The position that follows `length` tokens. A span is there whole or not at all.
    pub(crate) fn after(&self, length: usize) -> usize {
        match self.0.iter().rfind(|(span, _)| span.start < length) {
            Some((span, _)) if length < span.end => self.after(span.start),
            Some((span, next)) => next + (length - span.end),
            None => length,
        }
    }

    pub(crate) fn push(&mut self, span: Range<usize>, next: usize) {
        self.0.push((span, next));
    }

    pub(crate) fn cut(&self, length: usize) -> Self {
        Self(self.0.iter().filter(|(span, _)| span.end <= length).cloned().collect())
    }

    /// What is appended to the slot's saved state. It ends with its length.
    pub(crate) fn trailer(&self) -> Vec<u8> {
        let spans = postcard::to_stdvec(self).expect("they are numbers");
        [&spans[..], &(spans.len() as u32).to_le_bytes()].concat()
    }

    /// Takes the trailer off a saved state.
    pub(crate) fn detach(saved: &[u8]) -> Option<(&[u8], Self)> {
        let (rest, length) = saved.split_last_chunk()?;
        let (state, spans) = rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
        Some((state, postcard::from_bytes(spans).ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_goes_on_from_the_position_that_follows_an_image() {
        let positions = Positions(vec![(3..19, 7), (21..25, 11)]);
        assert_eq!(
            [2, 3, 10, 19, 21, 24, 25, 30].map(|length| positions.after(length)),
            [2, 3, 3, 7, 9, 9, 11, 16]
        );
        assert_eq!(positions.cut(21).after(30), 18);

        let saved = [b"state".into(), positions.trailer()].concat();
        let (state, restored) = Positions::detach(&saved).unwrap();
        assert_eq!((state, restored.after(30)), (&b"state"[..], 16));
    }
}
