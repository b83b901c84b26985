//! The one reader of users' JSON, whether it arrives as a file or as a request body.

use serde::de::DeserializeOwned;

use super::shorten;

/// Why a JSON document was refused. The message names the field, the value and the line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// It is not JSON.
    #[error("not valid JSON: {0}")]
    Malformed(String),
    /// It is JSON, with a wrong type or an impossible value.
    #[error("{0}")]
    Invalid(String),
}

/// Reads a JSON object in UTF-8, or in the encoding that its byte-order mark names.
pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, JsonError> {
    let (text, encoding, damaged) = encoding_rs::UTF_8.decode(bytes);
    if damaged {
        return Err(JsonError::Malformed(format!("the text is not {}; save it as UTF-8", encoding.name())));
    }
    // serde would take a list as the fields of a struct in order.
    if text.trim_start().starts_with('[') {
        return Err(JsonError::Invalid(
            "expected an object, not a list; a list of nodes goes in {\"nodes\": [...]}".into(),
        ));
    }
    serde_json::from_str(&text).map_err(|error| refusal::<T>(&text, &error))
}

fn refusal<T: DeserializeOwned>(text: &str, error: &serde_json::Error) -> JsonError {
    if !error.is_data() {
        return JsonError::Malformed(error.to_string());
    }
    // Tracking the path costs time, so only a refused document is read again with it.
    let mut reader = serde_json::Deserializer::from_str(text);
    let cause = match serde_path_to_error::deserialize::<_, T>(&mut reader) {
        Err(with_path) => with_path.to_string(),
        Ok(_) => error.to_string(),
    };
    JsonError::Invalid(shorten(&cause, 600))
}

/// SHA-256 of a value's JSON, in hexadecimal.
pub(crate) fn digest(value: &impl serde::Serialize) -> String {
    use sha2::Digest;
    // Serialising fails only for maps with keys that are not strings, which this crate has none of.
    hex::encode(sha2::Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}

/// The start of a text's SHA-256, which every release computes alike.
pub(crate) fn short_hash(text: &str) -> u64 {
    use sha2::Digest;
    sha2::Sha256::digest(text).first_chunk().copied().map_or(0, u64::from_le_bytes)
}
