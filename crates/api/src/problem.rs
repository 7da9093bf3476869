//! Errors as RFC 9457 problem documents, and parsing that names the field at fault.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

/// A detail may quote the input, so it is cut at this many characters.
const MAX_DETAIL_CHARS: usize = 1000;

/// Has no `type`, which RFC 9457 reads as `about:blank`, so the title is the status's phrase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub status: u16,
    pub title: String,
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

impl Problem {
    pub fn new(status: u16, title: &str, detail: impl fmt::Display) -> Self {
        let detail = detail.to_string().chars().take(MAX_DETAIL_CHARS).collect();
        Self { status, title: title.to_owned(), detail, field: None }
    }

    pub fn bad_request(detail: impl fmt::Display) -> Self {
        Self::new(400, "Bad Request", detail)
    }

    pub fn invalid(field: impl fmt::Display, cause: impl fmt::Display) -> Self {
        let field: String = field.to_string().chars().take(MAX_DETAIL_CHARS / 4).collect();
        Self { field: Some(field.clone()), ..Self::bad_request(format!("{field}: {cause}")) }
    }

    pub fn unauthorized(detail: impl fmt::Display) -> Self {
        Self::new(401, "Unauthorized", detail)
    }

    pub fn forbidden(detail: impl fmt::Display) -> Self {
        Self::new(403, "Forbidden", detail)
    }

    pub fn not_found(detail: impl fmt::Display) -> Self {
        Self::new(404, "Not Found", detail)
    }

    pub fn conflict(detail: impl fmt::Display) -> Self {
        Self::new(409, "Conflict", detail)
    }

    pub fn precondition_failed(detail: impl fmt::Display) -> Self {
        Self::new(412, "Precondition Failed", detail)
    }

    pub fn too_many(detail: impl fmt::Display) -> Self {
        Self::new(429, "Too Many Requests", detail)
    }

    pub fn bad_gateway(detail: impl fmt::Display) -> Self {
        Self::new(502, "Bad Gateway", detail)
    }

    pub fn unavailable(detail: impl fmt::Display) -> Self {
        Self::new(503, "Service Unavailable", detail)
    }
}

pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Problem> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    // Tracking the path slows parsing, so only a failure is parsed again to find its field.
    serde_json::from_slice(json).map_err(|error| {
        let located = read::<T, _>(&mut serde_json::Deserializer::from_slice(json)).err();
        match located {
            Some(problem) if error.is_data() => problem,
            _ => Problem::bad_request(format!("malformed JSON: {error}")),
        }
    })
}

/// Deserializes from any format. An error names the field and, if that is misspelt, the likely one.
pub fn read<'de, T: Deserialize<'de>, D: Deserializer<'de>>(input: D) -> Result<T, Problem> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let path = error.path().to_string();
        let cause = with_suggestion(error.into_inner().to_string());
        let missing = cause.strip_prefix("missing field `").and_then(|rest| rest.split('`').next());
        match (path.as_str(), missing) {
            (".", Some(field)) => Problem::invalid(field, &cause),
            (".", None) => Problem::bad_request(cause),
            (path, Some(field)) => Problem::invalid(format!("{path}.{field}"), &cause),
            (path, None) => Problem::invalid(path, cause),
        }
    })
}

/// Serde lists every alternative in backquotes; one that is close is more use than the list.
fn with_suggestion(message: String) -> String {
    let Some((unknown, expected)) = message.split_once(", expected") else { return message };
    let Some(given) = unknown.split('`').nth(1).filter(|_| unknown.contains("unknown ")) else {
        return message;
    };
    let given = given.chars().take(64).collect::<String>().to_lowercase();
    let similarity = |name: &&str| (strsim::jaro_winkler(&given, name) * 100.0) as u32;
    match expected.split('`').skip(1).step_by(2).max_by_key(similarity) {
        Some(likely) if similarity(&likely) >= 82 => format!("{unknown}; did you mean `{likely}`?"),
        _ => message,
    }
}
