//! Carries a chat's images and sounds through its template, and gives each its tokens.

use std::hash::Hasher;

use anyhow::{Context, bail, ensure};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use siphasher::sip::SipHasher13;

use super::{
    builder::{PromptBuilder, Sight},
    control::Mask,
};
use crate::{
    shared::job::{Attachment, Chat, Medium, Prompt, Refusal, Span, Token},
    worker::{
        llama::{Piece, Signal},
        media,
    },
};

/// Takes the attachments out of the messages. In the text, each leaves its number between two markers.
pub(super) fn detach(chat: &mut Chat, Mask(marker): Mask) -> Vec<Attachment> {
    let mut attachments = Vec::new();
    for message in &mut chat.messages {
        let mut inserted = 0;
        for (at, attachment) in message.attachments.drain(..) {
            let label = format!("{marker}{}{marker}", attachments.len());
            message.content.insert_str(at + inserted, &label);
            inserted += label.len();
            attachments.push(attachment);
        }
    }
    attachments
}

/// The tokens that stand for an attachment, which is decoded at this size. The keys of stored prefixes
/// are derived from them, so they must be the same in every release.
fn stand_ins(bytes: &[u8], (width, height): (u32, u32)) -> impl Iterator<Item = Token> + use<> {
    let mut digest = SipHasher13::new();
    digest.write(&(bytes.len() as u64).to_le_bytes());
    digest.write(bytes);
    digest.write(&width.to_le_bytes());
    digest.write(&height.to_le_bytes());
    let mut random = Xoshiro256PlusPlus::seed_from_u64(digest.finish());
    std::iter::repeat_with(move || random.random_range(i32::MIN..0))
}

const LATER_IMAGES: &str = "Genie places a bundle's later images otherwise than the model was trained, so it may misread all but the first";

/// A piece of an attachment, as the prompt has it.
enum Part {
    /// The model's own tokens, such as those that mark an image's beginning.
    Tokens(Vec<Token>),
    /// So many vectors of the encoder.
    Encoded(usize),
}

impl PromptBuilder<'_> {
    /// Appends the tokens of the prompt's attachment at `index`.
    pub(super) fn attach(&self, prompt: &mut Prompt, index: usize) -> Result<(), Refusal> {
        let attachment = &prompt.media.attachments[index];
        let Attachment { param, bytes, .. } = attachment;
        let (pieces, size) =
            self.cut(attachment).map_err(|cause| Refusal::new(param, format!("`{param}` {cause:#}")))?;
        let mut stand_ins = stand_ins(bytes, size);
        if matches!(self.sight, Some(Ok(Sight::Bundle { .. }))) && prompt.media.spans.len() == 1 {
            prompt.warnings.push(LATER_IMAGES.into());
        }
        for (place, piece) in pieces.into_iter().enumerate() {
            match piece {
                Part::Tokens(tokens) => prompt.tokens.extend(tokens),
                Part::Encoded(0) => {}
                Part::Encoded(length) => {
                    let tokens = prompt.tokens.len()..prompt.tokens.len() + length;
                    prompt.tokens.extend(stand_ins.by_ref().take(length));
                    prompt.media.spans.push(Span { tokens, attachment: index, piece: place });
                }
            }
        }
        Ok(())
    }

    /// All of it is decoded here, so that a damaged file is a refusal, and never reaches an engine.
    /// An image's size comes with it: one file can be asked for at several.
    fn cut(&self, attachment: &Attachment) -> anyhow::Result<(Vec<Part>, (u32, u32))> {
        let sight = self.sight().context(match attachment.medium {
            Medium::Image { .. } => "is an image, which this model cannot take",
            Medium::Audio => "is audio, which this model cannot take",
        })?;
        let unfit = "cannot be prepared for the model";
        let only_images = "is audio, and this model takes only text and images";
        let (pieces, size) = match (sight, attachment.medium) {
            (Sight::Bundle { .. }, Medium::Audio) => bail!(only_images),
            (Sight::Bundle { vision, max_pixels }, Medium::Image { longest_side }) => {
                let size = media::image::decode(&attachment.bytes, *max_pixels, longest_side)?.dimensions();
                let [opening, closing] =
                    vision.markers.each_ref().map(|marker| Part::Tokens(self.tokenize(marker)));
                return Ok((vec![opening, Part::Encoded(vision.format.tokens()), closing], size));
            }
            (Sight::Projector(projector), Medium::Image { longest_side }) => {
                ensure!(projector.sees(), "is an image, and this model takes only text and audio");
                let (width, height) =
                    media::image::decode(&attachment.bytes, projector.max_pixels, longest_side)?.dimensions();
                (
                    projector.cut(Signal::Image { width, height, pixels: None }).context(unfit)?,
                    (width, height),
                )
            }
            (Sight::Projector(projector), Medium::Audio) => {
                let rate = projector.sample_rate().context(only_images)?;
                let samples = media::audio::decode(attachment.bytes.clone(), rate)?;
                (projector.cut(Signal::Audio(&samples)).context(unfit)?, (0, 0))
            }
        };
        let part = |piece| match piece {
            Piece::Tokens(tokens) => Part::Tokens(Vec::from(tokens)),
            Piece::Encoded(length) => Part::Encoded(length),
        };
        Ok((pieces.iter().map(part).collect(), size))
    }

    fn sight(&self) -> anyhow::Result<&Sight<'_>> {
        let lacking =
            "it has no encoder, as a vision bundle has, or a GGUF model with an `mmproj` file beside it";
        self.sight.as_ref().context(lacking)?.as_ref().map_err(|cause| anyhow::anyhow!("{cause}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users have prefixes on disk that only these tokens open. Never change them.
    #[test]
    fn an_attachment_has_the_stand_ins_that_it_had_in_the_first_release() {
        let tokens = Vec::from_iter(stand_ins(b"the bytes of an image", (640, 480)).take(3));
        assert_eq!(tokens, [-1_712_004_871, -140_690_727, -2_329_269]);
    }
}
