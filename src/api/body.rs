//! Reads and checks request bodies, with errors that name the field.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive};

use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
    http::StatusCode,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::ApiError;

pub(super) const MAX_BYTES: usize = 32 << 20;

/// A JSON body, whatever its `Content-Type`: `curl -d` sends the wrong one.
pub(super) struct JsonBody<T>(pub T);

impl<S: Sync + Send, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|rejection| match rejection.status() {
                status @ StatusCode::PAYLOAD_TOO_LARGE => {
                    ApiError::new(status, None, format!("the body is over the limit of {MAX_BYTES} bytes"))
                }
                status => ApiError::new(status, None, rejection.body_text()),
            })?;
        parse(&bytes).map(Self)
    }
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let malformed = |cause: &dyn Display| {
        ApiError::new(StatusCode::BAD_REQUEST, None, format!("the body is not valid: {cause}"))
    };
    // `curl -d @file` sends a file as it was saved, byte-order mark and all.
    let (text, _, false) = encoding_rs::UTF_8.decode(bytes) else {
        return Err(malformed(&"it is not UTF-8"));
    };
    let mut json = serde_json::Deserializer::from_str(&text);
    let value =
        serde_path_to_error::deserialize(&mut json).map_err(|error| match error.path().to_string() {
            path if path != "." && error.inner().is_data() => {
                ApiError::invalid(&path, format_args!("is not valid: {}", error.inner()))
            }
            _ => malformed(error.inner()),
        })?;
    json.end().map_err(|error| malformed(&error))?;
    Ok(value)
}

/// Reads the part of a body that is at `path`. serde would not name a field within an untagged type.
pub(super) fn from_value<T: DeserializeOwned>(value: Value, path: &str) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let param = format!("{path}.{}", error.path());
        ApiError::invalid(param.trim_matches('.'), format_args!("is not valid: {}", error.inner()))
    })
}

/// Reads the fields that another type left over. serde would not name one within a flattened type.
pub(super) fn from_fields<T: DeserializeOwned>(fields: Undeclared) -> Result<T, ApiError> {
    from_value(Value::from_iter(fields), "")
}

/// The value, or `default` if none was given.
pub(super) fn within<T: PartialOrd + Display>(
    param: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
    default: T,
) -> Result<T, ApiError> {
    match value {
        Some(value) if !range.contains(&value) => Err(ApiError::invalid(
            param,
            format_args!("must be from {} to {}, not {value}", range.start(), range.end()),
        )),
        value => Ok(value.unwrap_or(default)),
    }
}

/// The fields of an object that its type does not declare.
pub(super) type Undeclared = BTreeMap<String, Value>;

/// Refuses any field that could change the answer. One that is null or empty asks for nothing.
pub(super) fn refuse_undeclared(
    fields: &Undeclared,
    path: &str,
    is_harmless: impl Fn(&str, &Value) -> bool,
) -> Result<(), ApiError> {
    let is_empty = |value: &Value| match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    };
    match fields.iter().find(|(name, value)| !is_empty(value) && !is_harmless(name, value)) {
        Some((name, _)) => Err(ApiError::unsupported(&format!("{path}{name}"))),
        None => Ok(()),
    }
}
