//! What a client of Qualcomm's GenieX server means by a chat request, where OpenAI's would not.

use axum::http::HeaderMap;

use crate::host::api::body::Undeclared;

/// Its earlier clients ask it to keep its cache. Here that is always done, so the header only tells who is asking.
const HEADER: &str = "geniex-keepcache";
/// Its later clients send no header, but always send all of these.
const OWN_FIELDS: [&str; 4] = ["nctx", "ngl", "compute", "spec_type"];
const UNSET_AT_ZERO: [&str; 7] =
    ["top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty", "seed"];

/// Such a client writes a zero for a setting that it leaves to the server. Its `temperature` of 0 stays greedy.
pub(super) fn drop_unset(headers: &HeaderMap, fields: &mut Undeclared) {
    if headers.contains_key(HEADER) || OWN_FIELDS.iter().all(|name| fields.contains_key(*name)) {
        fields.retain(|name, value| !UNSET_AT_ZERO.contains(&name.as_str()) || value.as_f64() != Some(0.0));
    }
}

/// Whether the request only asks for the model to be loaded. Other clients expect a reply to a lone
/// system message, so that counts only with the header or `nctx`.
pub(super) fn is_warm_up(roles: &[&str], headers: &HeaderMap, fields: &Undeclared) -> bool {
    let is_geniex = headers.contains_key(HEADER) || fields.contains_key("nctx");
    fields.contains_key("model") && (roles.is_empty() || roles == ["system"] && is_geniex)
}
