//! Helm's release records. They are decoded here and not by the operator's code, which is what is being checked.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::text;

/// The record in one of Helm's release Secrets.
pub fn stored_release(secret: &Value) -> Value {
    let encoded = BASE64_STANDARD.decode(text(&secret["data"]["release"])).unwrap();
    let zipped = BASE64_STANDARD.decode(encoded).unwrap();
    serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(&zipped[..]))).unwrap()
}
