//! Turns tokens' bytes into text that is safe to send: whole characters, and no part of a stop string.

use encoding_rs::{Decoder, UTF_8};

pub(crate) struct TextStream {
    decoder: Decoder,
    stop: Vec<String>,
    /// Text that may turn out to begin a stop string.
    held: String,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Released {
    pub text: String,
    /// The index of the stop string that followed the text, if one did. Nothing may be pushed after that.
    pub stopped: Option<usize>,
}

impl TextStream {
    pub(crate) fn new(stop: Vec<String>) -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), stop, held: String::new() }
    }

    pub(crate) fn has_stops(&self) -> bool {
        !self.stop.is_empty()
    }

    /// Takes a token's bytes, in which no stop string counts.
    pub(crate) fn pass(&mut self, bytes: &[u8]) -> Released {
        self.decode(bytes, false);
        Released { text: std::mem::take(&mut self.held), stopped: None }
    }

    /// Takes a token's bytes. The `last` token releases all that was held back.
    pub(crate) fn push(&mut self, bytes: &[u8], last: bool) -> Released {
        self.decode(bytes, last);

        // The stop string that is completed first wins, so the result is the same for any tokens.
        let found = self
            .stop
            .iter()
            .enumerate()
            .filter_map(|(index, stop)| self.held.find(stop).map(|at| (at + stop.len(), at, index)))
            .min();
        let safe = match found {
            Some((_, start, _)) => start,
            None if last => self.held.len(),
            None => self.possible_stop(),
        };
        Released { text: self.held.drain(..safe).collect(), stopped: found.map(|(.., index)| index) }
    }

    fn decode(&mut self, bytes: &[u8], last: bool) {
        self.held.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        _ = self.decoder.decode_to_string(bytes, &mut self.held, last);
    }

    /// Where the longest ending that begins a stop string starts.
    fn possible_stop(&self) -> usize {
        let mut starts = self.held.char_indices().map(|(at, _)| at);
        starts
            .find(|&at| self.stop.iter().any(|stop| stop.starts_with(&self.held[at..])))
            .unwrap_or(self.held.len())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// What each piece releases, up to a stop.
    fn stream(pieces: &[&[u8]], stop: &[&str]) -> (Vec<String>, bool) {
        let mut stream = TextStream::new(stop.iter().map(|stop| stop.to_string()).collect());
        let mut texts = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            let released = stream.push(piece, index + 1 == pieces.len());
            texts.push(released.text);
            if released.stopped.is_some() {
                return (texts, true);
            }
        }
        (texts, false)
    }

    const COLOURS: [&[u8]; 4] = [b"red", b" green", b" blue", b""];

    #[test]
    fn a_stop_string_across_tokens_leaks_nothing_and_loses_nothing() {
        assert_eq!(stream(&COLOURS, &["een bl"]), (vec!["red".into(), " gr".into(), "".into()], true));
    }

    #[test]
    fn text_held_for_a_stop_that_never_comes_is_released_at_the_end() {
        let (texts, stopped) = stream(&COLOURS, &["blue sky"]);
        assert_eq!(texts, ["red", " green", " ", "blue"]);
        assert!(!stopped);
    }

    #[test]
    fn a_character_waits_for_its_last_byte() {
        assert_eq!(stream(&[b"a\xf0\x9f", b"\xa6", b"\x80b"], &[]).0, ["a", "", "🦀b"]);
    }

    proptest! {
        #[test]
        fn the_text_is_the_same_however_the_bytes_are_split(
            text in "[abé🦀]{1,24}",
            damage in prop::option::of(any::<(prop::sample::Index, u8)>()),
            stop in prop::collection::vec("[abé🦀]{1,4}", 0..3),
            size in 1..6_usize,
        ) {
            let mut bytes = text.into_bytes();
            if let Some((at, byte)) = damage {
                *at.get_mut(&mut bytes) = byte;
            }
            let whole = String::from_utf8_lossy(&bytes);
            let stop: Vec<&str> = stop.iter().map(String::as_str).collect();
            let mut prefixes = (1..=whole.len()).filter_map(|end| whole.get(..end));
            let cut = prefixes.find_map(|prefix| stop.iter().filter_map(|stop| prefix.strip_suffix(stop)).min());

            let (texts, stopped) = stream(&bytes.chunks(size).collect::<Vec<_>>(), &stop);
            prop_assert_eq!((texts.concat(), stopped), (cut.unwrap_or(&whole).to_owned(), cut.is_some()));
        }
    }
}
