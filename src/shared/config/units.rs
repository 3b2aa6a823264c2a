//! Reads sizes and times as people write them.

use std::time::Duration;

use bytesize::ByteSize;

/// A time that a flag can switch off. Under this name, clap leaves the `None` to the flag's parser.
pub(super) type Limit = Option<Duration>;

pub(super) fn bytes(text: &str) -> Result<u64, String> {
    Ok(text.parse::<ByteSize>()?.as_u64())
}

/// A number of seconds, or a time with its units.
pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let time = text.parse().ok().map(Duration::from_secs).or_else(|| humantime::parse_duration(text).ok());
    time.filter(|time| time.as_secs() <= u32::MAX.into())
        .ok_or("it takes seconds, or a time such as 5m or 1h30m")
}

pub(super) fn unless_zero(text: &str) -> Result<Limit, &'static str> {
    Ok(Some(seconds(text)?).filter(|time| !time.is_zero()))
}

pub(super) fn unless_negative(text: &str) -> Result<Limit, &'static str> {
    match text.trim().strip_prefix('-') {
        Some(size) => seconds(size).map(|_| None),
        None => seconds(text).map(Some),
    }
}
