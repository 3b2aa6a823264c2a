//! WAV, MP3 and FLAC, to one channel at an encoder's rate.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rubato::{Fft, FixedSync, Resampler, audioadapter_buffers::direct::InterleavedSlice};
use symphonia::core::{errors::Error, formats::TrackType, io::MediaSourceStream};

const MAX_SECONDS: usize = 600;
const RATES: std::ops::RangeInclusive<u32> = 4000..=96_000;

pub(crate) struct Sound {
    pub samples: Vec<f32>,
    /// The frames that could not be decoded. Silence takes their place.
    pub bad_frames: usize,
}

/// An error reads on from the name of the field.
pub(crate) fn decode(bytes: Bytes, rate: u32) -> Result<Sound> {
    let (Sound { samples, bad_frames }, own_rate) = read(bytes)?;
    // mtmd aborts on a sound with next to no samples.
    ensure!(samples.len() * 100 >= own_rate as usize, "is a sound of under a hundredth of a second");
    if own_rate == rate {
        return Ok(Sound { samples, bad_frames });
    }
    let mut resampler = Fft::new(own_rate as usize, rate as usize, 1024, 1, FixedSync::Input)?;
    let input = InterleavedSlice::new(&samples, 1, samples.len())?;
    Ok(Sound { samples: resampler.process_all(&input, samples.len(), None)?.take_data(), bad_frames })
}

fn read(bytes: Bytes) -> Result<(Sound, u32)> {
    let unknown = "is not WAV, MP3 or FLAC audio";
    let damaged = "is audio that cannot be decoded";
    let source = MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default());
    let probed = symphonia::default::get_probe().probe(
        &Default::default(),
        source,
        Default::default(),
        Default::default(),
    );
    let mut format = probed.context(unknown)?;
    let track = format.default_track(TrackType::Audio).context(unknown)?;
    let codec = track.codec_params.as_ref().and_then(|codec| codec.audio()).context(unknown)?;
    let rate = codec.sample_rate.unwrap_or_default();
    ensure!(
        RATES.contains(&rate),
        "has {rate} samples a second, not from {} to {}",
        RATES.start(),
        RATES.end()
    );
    let mut decoder =
        symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default()).context(damaged)?;

    let mut samples = Vec::new();
    let mut frames = Vec::<f32>::new();
    let (mut good_frames, mut bad_frames) = (0, 0);
    loop {
        let packet = match format.next_packet() {
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            // A recorder that streams its file cannot write the true length into the header.
            Err(Error::IoError(_)) => break,
            Err(error) => return Err(error).context(damaged),
        };
        match decoder.decode(&packet) {
            Ok(decoded) => {
                let channels = decoded.spec().channels().count().max(1);
                frames.resize(decoded.samples_interleaved(), 0.0);
                decoded.copy_to_slice_interleaved(&mut frames);
                samples
                    .extend(frames.chunks(channels).map(|frame| frame.iter().sum::<f32>() / channels as f32));
                good_frames += 1;
            }
            Err(Error::DecodeError(_) | Error::IoError(_)) => {
                samples.resize(samples.len() + packet.dur.get().min(rate.into()) as usize, 0.0);
                bad_frames += 1;
            }
            Err(error) => return Err(error).context(damaged),
        }
        ensure!(samples.len() <= MAX_SECONDS * rate as usize, "is longer than {MAX_SECONDS} seconds");
    }
    ensure!(bad_frames <= good_frames, damaged);
    ensure!(samples.iter().all(|sample| sample.is_finite()), "has samples that are not numbers");
    Ok((Sound { samples, bad_frames }, rate))
}

#[cfg(test)]
mod tests {
    use std::f32::consts::TAU;

    use super::*;

    #[test]
    fn a_stereo_tone_keeps_its_pitch_and_length_at_another_rate() {
        let tone = |index: usize, rate: f32| (TAU * 440.0 * index as f32 / rate).sin();
        let data = (0..44_100).flat_map(|index| [(tone(index, 44_100.0) * 32_767.0) as i16, 0]);
        let header =
            [0x4646_4952, 176_436, 0x4556_4157, 0x2074_6d66, 16, 0x2_0001, 44_100, 176_400, 0x10_0004];
        let header = header.into_iter().chain([0x6174_6164, 176_400]).flat_map(u32::to_le_bytes);
        let samples =
            decode(header.chain(data.flat_map(i16::to_le_bytes)).collect(), 16_000).unwrap().samples;
        assert_eq!(samples.len(), 16_000);
        assert!((1000..15_000).all(|index| (samples[index] - tone(index, 16_000.0) / 2.0).abs() < 0.06));
    }
}
