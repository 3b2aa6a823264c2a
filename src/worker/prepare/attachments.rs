//! Carries a chat's images and sounds through its template, and gives each its tokens.

use std::hash::Hasher;

use anyhow::{Context, anyhow, bail, ensure};
use image::RgbImage;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use siphasher::sip::SipHasher13;

use super::{
    builder::{PromptBuilder, Sight},
    control::Mask,
};
use crate::{
    shared::job::{Attachment, Chat, Media, Medium, Prompt, Refusal, Signal, Span, Token},
    worker::{llama::Piece, media},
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

/// An attachment that has been decoded.
struct Cut {
    pieces: Vec<Part>,
    /// An image's size within the request's limits. One file can be asked for at several.
    size: (u32, u32),
    signal: Signal,
}

fn signal_of(image: RgbImage) -> Signal {
    Signal { size: Some(image.dimensions()), data: image.into_raw().into(), is_encoded: false }
}

impl PromptBuilder<'_> {
    /// Appends an attachment's tokens to the prompt. Gives whether the encoder is to make any of them.
    pub(super) fn attach(&self, prompt: &mut Prompt, attachment: &Attachment) -> Result<bool, Refusal> {
        let Attachment { param, bytes, .. } = attachment;
        let refuse = |cause| Refusal::new(param, format!("`{param}` {cause:#}"));
        let Cut { pieces, size, signal } = self.cut(attachment, &mut prompt.warnings).map_err(refuse)?;
        prompt.media.signals.push(signal);
        if prompt.media.bytes() > Media::MOST_BYTES {
            return Err(refuse(anyhow!(
                "takes the request's images and sounds over their limit of {} bytes once decoded and scaled; \
                 send fewer, or ask for a lower `detail`",
                Media::MOST_BYTES
            )));
        }
        let mut stand_ins = stand_ins(bytes, size);
        let earlier_spans = prompt.media.spans.len();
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
                    let signal = prompt.media.signals.len() - 1;
                    prompt.media.spans.push(Span { tokens, signal, piece: place });
                }
            }
        }
        Ok(prompt.media.spans.len() > earlier_spans)
    }

    /// It is decoded and scaled only here, so that a damaged file is a refusal, and no step waits for a large one.
    fn cut(&self, attachment: &Attachment, warnings: &mut Vec<String>) -> anyhow::Result<Cut> {
        let sight = self.sight().context(match attachment.medium {
            Medium::Image { .. } => "is an image, which this model cannot take",
            Medium::Audio => "is audio, which this model cannot take",
        })?;
        let unfit = "cannot be prepared for the model";
        let only_images = "is audio, and this model takes only text and images";
        let (pieces, signal) = match (sight, attachment.medium) {
            (Sight::Bundle { .. }, Medium::Audio) => bail!(only_images),
            (Sight::Bundle { vision, max_pixels }, Medium::Image { longest_side }) => {
                let image = media::image::decode(&attachment.bytes, *max_pixels, longest_side)?;
                let [opening, closing] =
                    vision.markers.each_ref().map(|marker| Part::Tokens(self.tokenize(marker)));
                return Ok(Cut {
                    pieces: vec![opening, Part::Encoded(vision.format.tokens()), closing],
                    size: image.dimensions(),
                    signal: signal_of(media::pixels::stretch(&image, &vision.format)),
                });
            }
            (Sight::Projector(projector), Medium::Image { longest_side }) => {
                ensure!(projector.sees(), "is an image, and this model takes only text and audio");
                let image = media::image::decode(&attachment.bytes, projector.max_pixels, longest_side)?;
                (projector.outline(image.dimensions()).context(unfit)?, signal_of(image))
            }
            (Sight::Projector(projector), Medium::Audio) => {
                let rate = projector.sample_rate().context(only_images)?;
                let sound = media::audio::decode(attachment.bytes.clone(), rate)?;
                if sound.bad_frames > 0 {
                    let (param, count) = (&attachment.param, sound.bad_frames);
                    warnings
                        .push(format!("`{param}` has damaged frames ({count}), which are heard as silence"));
                }
                let signal = Signal::sound(&sound.samples);
                (projector.cut(&signal).context(unfit)?, signal)
            }
        };
        let part = |piece| match piece {
            Piece::Tokens(tokens) => Part::Tokens(Vec::from(tokens)),
            Piece::Encoded(length) => Part::Encoded(length),
        };
        Ok(Cut { pieces: pieces.iter().map(part).collect(), size: signal.size.unwrap_or_default(), signal })
    }

    fn sight(&self) -> anyhow::Result<&Sight<'_>> {
        let lacking =
            "it has no encoder, as a vision bundle has, or a GGUF model with an `mmproj` file beside it";
        self.sight.as_ref().context(lacking)?.as_ref().map_err(|cause| anyhow!("{cause}"))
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
