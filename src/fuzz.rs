//! The fuzz targets: one for each parser that we wrote. `fuzz/run` gives them to libFuzzer, and a unit
//! test runs each on its seeds in `fuzz/seeds`.
//!
//! A target panics if its parser breaks a promise. It gives `None` for an input that the parser refuses.

use std::{fs, path::Path, str};

use base64::{Engine, engine::general_purpose};
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    cli::bench::matrix,
    host::api::{body, fields::Fetcher},
    shared::{
        config::{self, Config, ModelSettings},
        device::Compute,
        ipc::{Assignment, Command, Report, frame},
        job::{Prefix, PrefixFolder, SpecType},
        store::{
            PlainFile,
            header::Header,
            source::{HubModel, Origin, Source},
            variant,
        },
    },
    worker::{
        generate::text::TextStream,
        prepare::control::{ControlToken, ControlTokens, Mask, Segment},
        schema::{self, Lowered, Validator},
    },
};

/// Takes any bytes.
pub type Target = fn(&[u8]) -> Option<()>;

/// Each target, under the name of its folder of seeds.
pub const TARGETS: &[(&str, Target)] = &[
    ("compute", compute),
    ("config_file", config_file),
    ("control_tokens", control_tokens),
    ("data_url", data_url),
    ("file_names", file_names),
    ("frame", frame),
    ("gbnf", gbnf),
    ("gguf_header", gguf_header),
    ("json_body", json_body),
    ("matrix_file", matrix_file),
    ("model_id", model_id),
    ("prefix_file", prefix_file),
    ("response_schema", response_schema),
    ("spec_type", spec_type),
    ("stop_strings", stop_strings),
    ("tool_schema", tool_schema),
];

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok()
}

fn in_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read(file.path())
}

/// A grammar is refused in our own words, or becomes Lark that llguidance can read.
fn gbnf(bytes: &[u8]) -> Option<()> {
    let guide = schema::guide_of_gbnf(text(bytes)?, &|written| (written == "<t>").then_some(7));
    let guide = guide.inspect_err(|error| assert!(!error.to_string().starts_with("at "), "{error}")).ok()?;
    schema::check(&guide).unwrap();
    Some(())
}

fn compute(bytes: &[u8]) -> Option<()> {
    let typed = text(bytes)?;
    let compute: Compute = typed.parse().ok()?;
    let shouted: Compute = format!(" {} ", typed.to_ascii_uppercase()).parse().unwrap();
    assert_eq!((compute.runtime, compute.modules()), (shouted.runtime, shouted.modules()));
    Some(())
}

/// Settings that passed their checks are read without another, and must not panic then.
fn config_file(bytes: &[u8]) -> Option<()> {
    let config = in_file(bytes, |path| config::file::read(Some(path))).ok()?;
    ModelSettings::new(config.clone()).ok()?;
    _ = (config.compute(), config.encoder_compute(), config.spec_type(), config.kernels());
    _ = (config.cache_type(), config.logs_json(), config.max_connections(), config.power_mode());
    Some(())
}

/// Whatever a client types comes out as that very text, between the template's own control tokens.
fn control_tokens(bytes: &[u8]) -> Option<()> {
    let typed = text(bytes).filter(|typed| !typed.is_empty())?;
    let vocabulary = ["<|start|>", "<|end|>", "<|end|>>", "<<|", "|><|", "§", "§§"];
    let tokens = ControlTokens::new((0..).zip(vocabulary).map(|(id, text)| ControlToken {
        id,
        text: text.into(),
        strips_left: false,
        strips_right: false,
    }));
    let [mask, _] = Mask::not_in(typed)?;
    let prompt = format!("<|start|>\n{}\n<|end|>", tokens.mask(typed, mask));
    let expected = [Segment::Control(0), Segment::Text(format!("\n{typed}\n")), Segment::Control(1)];
    assert_eq!(tokens.split(&prompt, mask), expected);
    Some(())
}

/// The input is what follows `data:`. Whatever it holds can be sent again in either alphabet.
fn data_url(bytes: &[u8]) -> Option<()> {
    let read = |rest: &str| {
        let mut fetcher = Fetcher::new(&Config::default());
        let image = fetcher.image(String::new(), &format!("data:{rest}"), None).now_or_never();
        image.expect("nothing is downloaded").ok().map(|image| image.bytes)
    };
    let data = read(text(bytes)?)?;
    for alphabet in [general_purpose::STANDARD, general_purpose::URL_SAFE_NO_PAD] {
        assert_eq!(read(&format!("image/png;base64,{}", alphabet.encode(&data))).as_ref(), Some(&data));
    }
    Some(())
}

/// The input is a hub's listing, with a name on each line. A model is made only of listed files.
fn file_names(bytes: &[u8]) -> Option<()> {
    let files = Vec::from_iter(text(bytes)?.lines().map(|name| (name.to_owned(), name.len() as u64)));
    let variants = variant::listed(&files);
    for part in variants.iter().flat_map(|variant| &variant.files) {
        assert!(files.iter().any(|(name, _)| name == part));
    }
    variants.first().map(drop)
}

/// A frame that is read as a message is written and read again as the same message.
fn frame(mut bytes: &[u8]) -> Option<()> {
    fn round_trip<T: Serialize + DeserializeOwned>(body: &[u8]) -> Option<()> {
        let written = frame::encode(&frame::decode::<T>(body).ok()?).unwrap();
        let again: T = frame::decode(&frame::read(&mut &written[..]).unwrap()).unwrap();
        assert_eq!(frame::encode(&again).unwrap(), written);
        Some(())
    }
    let body = frame::read(&mut bytes).ok()?;
    round_trip::<Command>(&body).or(round_trip::<Report>(&body)).or(round_trip::<Assignment>(&body))
}

fn gguf_header(bytes: &[u8]) -> Option<()> {
    let header = in_file(bytes, Header::read).ok()?;
    assert!(header.tensors.len() + header.values.as_object().unwrap().len() < bytes.len());
    Some(())
}

/// The scanner that guards the parser never finds a body shallower or smaller than it is.
fn json_body(bytes: &[u8]) -> Option<()> {
    fn walk(value: &Value) -> (usize, usize) {
        let inner = match value {
            Value::Array(items) => Vec::from_iter(items.iter().map(walk)),
            Value::Object(fields) => Vec::from_iter(fields.values().map(walk)),
            _ => return (0, 1),
        };
        let deepest = inner.iter().map(|&(depth, _)| depth).max().unwrap_or(0);
        (1 + deepest, 1 + inner.iter().map(|&(_, values)| values).sum::<usize>())
    }
    let value: Value = body::parse(bytes).ok()?;
    let (depth, values) = walk(&value);
    let (measured_depth, measured_values) = body::measure(&encoding_rs::UTF_8.decode(bytes).0);
    assert!(depth <= measured_depth && values <= measured_values);
    assert_eq!(body::measure(&value.to_string()).0, depth);
    Some(())
}

fn matrix_file(bytes: &[u8]) -> Option<()> {
    let rows = Vec::from_iter(in_file(bytes, matrix::read).ok()?.into_iter().flatten());
    assert!(rows.iter().all(|row| !row.model.is_empty() && row.id.as_ref().is_some_and(|id| !id.is_empty())));
    rows.first().map(drop)
}

/// An id never leads out of the store, and names the same repository once it is printed.
fn model_id(bytes: &[u8]) -> Option<()> {
    let typed = text(bytes)?;
    let folder = tempfile::tempdir().unwrap();
    let as_path = format!("{}/{}", folder.path().display(), typed.replace(['/', '\\'], "_"));
    _ = Source::parse(&as_path).map(|source| source.served_name(&as_path));

    let model = HubModel::parse(typed).ok()?;
    let names = Vec::from_iter(model.repository.split('/'));
    assert_eq!(
        names.len(),
        2 + usize::from(matches!(model.origin(), Origin::Docker(_) | Origin::ModelScope(_)))
    );
    for name in names.into_iter().chain(model.quant.as_deref()) {
        assert!(!["", ".", ".."].contains(&name) && !name.contains(['/', '\\', ':', '\0']), "{name}");
    }
    assert_eq!(HubModel::parse(&model.to_string()).unwrap(), HubModel { file: None, ..model });
    Some(())
}

/// The input is a saved sequence in either format. Its label's checksum is put right, or no change to a
/// label would reach the parser. The seeds hold the tokens 0 to 7 of the default scope.
fn prefix_file(bytes: &[u8]) -> Option<()> {
    let key = "model-layout";
    let mut bytes = bytes.to_vec();
    let length = u32::from_le_bytes(*bytes.get(8..)?.first_chunk()?) as usize;
    let label = bytes.get(16..)?.get(..length)?;
    let checksum = crc32fast::hash(&[key.as_bytes(), label].concat());
    bytes[12..16].copy_from_slice(&checksum.to_le_bytes());

    let data_dir = tempfile::tempdir().unwrap();
    let folder = PrefixFolder { dir: data_dir.path().join("prefixes"), key: key.into(), budget: u64::MAX };
    fs::create_dir(&folder.dir).unwrap();
    fs::write(folder.new_path(), &bytes).unwrap();
    if let Some(plain) = PlainFile::all(data_dir.path()).pop() {
        let (_, state) = plain.read().ok()??;
        assert!(bytes.ends_with(&state));
        return Some(());
    }
    let sealed = folder.list().pop()?;
    let prefix = Prefix { tokens: Vec::from_iter(0..8), ..Prefix::default() };
    assert!(sealed.opened_by(prefix.scope, &prefix.tokens).all(|segment| segment.end <= prefix.tokens.len()));
    let state = PrefixFolder::read(&sealed.path, &prefix, |states| {
        states.collect::<Result<Vec<_>, _>>().map(|states| states.concat())
    });
    assert!(state.ok()?.len() < bytes.len());
    Some(())
}

fn response_schema(bytes: &[u8]) -> Option<()> {
    let mut schema: Value = body::parse(bytes).ok()?;
    schema::tidy(&mut schema);
    schema::Guided::new(&schema).map(drop).ok()
}

fn spec_type(bytes: &[u8]) -> Option<()> {
    let parsed: SpecType = text(bytes)?.parse().ok()?;
    assert_eq!(parsed.to_string().parse().as_ref(), Ok(&parsed));
    Some(())
}

/// The first line has the stop strings, between commas, and the rest is a reply. Wherever its tokens
/// end, the same text is sent, and that holds no stop string.
fn stop_strings(bytes: &[u8]) -> Option<()> {
    let (line, reply) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')?);
    let stops = Vec::from_iter(text(line)?.split(',').filter(|stop| !stop.is_empty()).map(String::from));
    let send = |token_length| {
        let mut stream = TextStream::new(stops.clone());
        let mut sent = String::new();
        let mut tokens = reply.chunks(token_length).peekable();
        while let Some(token) = tokens.next() {
            let released = stream.push(token, tokens.peek().is_none());
            sent += &released.text;
            if released.stopped.is_some() {
                break;
            }
        }
        sent
    };
    let whole = send(reply.len());
    assert!(String::from_utf8_lossy(reply).starts_with(&whole));
    assert!(!stops.iter().any(|stop| whole.contains(stop)));
    for token_length in 1..4 {
        assert_eq!(send(token_length), whole);
    }
    Some(())
}

/// The input is a list of a tool's parameters and of some arguments. If the rewriting says that it left
/// nothing out, then arguments that fit the new schema fit the tool's own.
fn tool_schema(bytes: &[u8]) -> Option<()> {
    let (parameters, arguments): (Value, Value) = serde_json::from_value(body::parse(bytes).ok()?).ok()?;
    let mut ordered = parameters.as_object().map(|_| parameters.clone())?;
    schema::put_required_first(&mut ordered);
    assert_eq!(ordered, parameters);
    let lowered = Lowered::new(&ordered, 0);
    let original = Validator::new(&parameters)?;
    // llama.cpp reads the new schema as one of the latest draft, so no older draft is tried for it.
    let latest = jsonschema::options().offline().should_validate_formats(true);
    // Its grammar writes a tuple whole, with no further items.
    let mut enforced = lowered.schema.clone();
    schema::visit_all(&mut enforced, &mut |schema| {
        if let Some(length) = schema["prefixItems"].as_array().map(Vec::len) {
            schema["minItems"] = length.into();
            schema["maxItems"] = length.into();
        }
    });
    if lowered.unenforced.is_empty() && latest.build(&enforced).ok()?.is_valid(&arguments) {
        assert_eq!(original.validate(&arguments), Ok(()), "it was rewritten to {}", lowered.schema);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::store::folder::children;

    /// A seed that is refused, as after a change to its format, would lead the fuzzer nowhere.
    #[test]
    fn every_target_has_seeds_and_takes_all_but_those_named_as_refused() {
        let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds");
        let folders = Vec::from_iter(children(&seeds).into_iter().map(|(name, _)| name));
        assert_eq!(folders, Vec::from_iter(TARGETS.iter().map(|(name, _)| *name)));
        for (name, target) in TARGETS {
            for (seed, path) in children(&seeds.join(name)) {
                let is_refused = target(&fs::read(&path).unwrap()).is_none();
                assert_eq!(is_refused, seed.starts_with("refused"), "{}", path.display());
            }
        }
    }
}
