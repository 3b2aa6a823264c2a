//! Feeds an attachment's spans to a model, one at a time.

use std::time::Duration;

use crate::{
    shared::{
        ipc::EngineSpec,
        job::{Attachment, Medium, Projection},
    },
    worker::{
        engine::error::EngineError,
        llama::{Context, GgufModel, Piece, Pieces, Projector, Signal},
        media,
    },
};

pub(super) struct MediaProjector<'model> {
    projector: Projector<'model>,
    /// The attachment that has spans to come, cut once for them all.
    begun: Option<(Attachment, Pieces)>,
}

impl<'model> MediaProjector<'model> {
    pub(super) fn new(
        model: &'model GgufModel,
        projection: &Projection,
        spec: &EngineSpec,
    ) -> Result<Self, EngineError> {
        Ok(Self { projector: Projector::load(model, projection, &spec.encoder, spec.threads)?, begun: None })
    }

    /// Appends a piece of the attachment to a sequence at `position`. Gives the next position, and
    /// the time that encoding took, without the model's.
    pub(super) fn evaluate(
        &mut self,
        attachment: &Attachment,
        piece: usize,
        context: &mut Context,
        sequence: usize,
        position: usize,
    ) -> Result<(usize, Duration), EngineError> {
        let begun = match self.begun.take().filter(|(begun, _)| begun == attachment) {
            Some(begun) => begun,
            None => (attachment.clone(), self.cut(attachment).map_err(EngineError::Media)?),
        };
        let next = self.projector.evaluate(&begun.1, piece, context, sequence, position)?;
        let has_more = begun.1.iter().skip(piece + 1).any(|piece| matches!(piece, Piece::Encoded(_)));
        self.begun = has_more.then_some(begun);
        Ok(next)
    }

    /// The preparer has decoded it before, so this fails only for want of memory.
    fn cut(&self, attachment: &Attachment) -> anyhow::Result<Pieces> {
        Ok(match attachment.medium {
            Medium::Image { longest_side } => {
                let image = media::image::decode(&attachment.bytes, self.projector.max_pixels, longest_side)?;
                let (width, height) = image.dimensions();
                self.projector.cut(Signal::Image { width, height, pixels: Some(&image) })?
            }
            Medium::Audio => {
                let rate = self.projector.sample_rate().unwrap_or_default();
                self.projector.cut(Signal::Audio(&media::audio::decode(attachment.bytes.clone(), rate)?))?
            }
        })
    }
}
