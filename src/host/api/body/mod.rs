//! Reads and checks request bodies, with errors that name the field.

mod repair;

use std::{collections::BTreeMap, fmt::Display, mem::take};

use axum::{
    extract::{FromRequest, Request},
    http::StatusCode,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{error::ApiError, limits};

/// Larger bodies are parsed one at a time. Together they would take every core, and much memory.
const LARGE_BYTES: usize = 1 << 20;
static LARGE_TURN: Semaphore = Semaphore::const_new(1);

/// A JSON body, whatever its `Content-Type`: `curl -d` sends the wrong one.
pub(crate) struct JsonBody<T>(pub T);

impl<S: Sync + Send, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let bytes =
            axum::body::to_bytes(request.into_body(), usize::MAX).await.expect("the body limit has read it");
        let _turn = if bytes.len() > LARGE_BYTES { Some(LARGE_TURN.acquire().await) } else { None };
        read(&bytes).map(Self)
    }
}

fn malformed(cause: &dyn Display) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, None, format!("the body is not valid: {cause}"))
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let mut value = parse(bytes)?;
    if let Value::Object(fields) = &mut value {
        *fields = take(fields).into_iter().filter_map(settle).collect();
    }
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().to_string() {
        path if path != "." => ApiError::invalid(&path, format_args!("is not valid: {}", error.inner())),
        _ => malformed(error.inner()),
    })
}

/// A field that is null is not set, and a count may come as a float, as from Python's division.
pub(crate) fn settle((name, value): (String, Value)) -> Option<(String, Value)> {
    match value.as_f64() {
        Some(number) if value.is_f64() && number.fract() == 0.0 && number.abs() < 1e18 => {
            Some((name, (number as i64).into()))
        }
        _ => (!value.is_null()).then_some((name, value)),
    }
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Value, ApiError> {
    // `curl -d @file` sends a file as it was saved, byte-order mark and all.
    let (text, _, false) = encoding_rs::UTF_8.decode(bytes) else {
        return Err(malformed(&"it is not UTF-8"));
    };
    let (depth, values) = measure(&text);
    let beyond = |what| ApiError::new(StatusCode::BAD_REQUEST, Some("limit_exceeded"), what);
    if depth > limits::NESTING {
        return Err(beyond(format!("the body nests {depth} deep, and the limit is {}", limits::NESTING)));
    }
    if values > limits::JSON_VALUES {
        return Err(beyond(format!(
            "the body has {values} JSON values, and the limit is {}",
            limits::JSON_VALUES
        )));
    }
    text.parse().or_else(|_| repair::repair(&text).parse()).map_err(|error| malformed(&error))
}

/// How deep JSON nests, and its values, with an empty array or object as two. Nothing is allocated.
pub(crate) fn measure(json: &str) -> (usize, usize) {
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut values = 1;
    let mut bytes = json.bytes();
    let mut in_string = false;
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => {
                depth += 1;
                deepest = deepest.max(depth);
                values += 1;
            }
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            (b',', false) => values += 1,
            _ => {}
        }
    }
    (deepest, values)
}

/// Reads the part of a body that is at `path`. serde would not name a field within an untagged type.
pub(crate) fn from_value<T: DeserializeOwned>(value: Value, path: &str) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let param = format!("{path}.{}", error.path());
        ApiError::invalid(param.trim_matches('.'), format_args!("is not valid: {}", error.inner()))
    })
}

/// Reads the fields that another type left over. serde would not name one within a flattened type.
pub(crate) fn from_fields<T: DeserializeOwned>(fields: Undeclared) -> Result<T, ApiError> {
    from_value(Value::from_iter(fields), "")
}

/// The fields of an object that its type does not declare.
pub(crate) type Undeclared = BTreeMap<String, Value>;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"[\\"\[\]{},a\né]{0,6}"#;
        prop_oneof![text.prop_map(Value::from), any::<i32>().prop_map(Value::from)].prop_recursive(
            6,
            60,
            4,
            move |inner| {
                prop_oneof![
                    prop::collection::vec(inner.clone(), 1..4).prop_map(Value::from),
                    prop::collection::btree_map(text, inner, 1..4).prop_map(Value::from_iter),
                ]
            },
        )
    }

    fn walk(value: &Value) -> (usize, usize) {
        let inner = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|map| map.values()));
        inner.map(walk).fold((0, 1), |(deepest, all), (depth, values)| (deepest.max(depth + 1), all + values))
    }

    proptest! {
        #[test]
        fn a_body_measures_as_its_tree_does(value in any_json()) {
            prop_assert_eq!(measure(&format!("{value:#}")), walk(&value));
        }

        #[test]
        fn a_damaged_body_is_taken_only_if_it_is_still_json(value in any_json(), at: prop::sample::Index, byte: u8) {
            let mut bytes = value.to_string().into_bytes();
            *at.get_mut(&mut bytes) = byte;
            prop_assert_eq!(parse(&bytes).ok(), serde_json::from_slice(&bytes).ok());
        }
    }
}
