//! Bearer tokens and their files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bidwell_api::{Pin, Token};

use crate::files::{read_text, write_durably};
use crate::seed;

/// A new token of 256 random bits.
pub fn generate() -> Token {
    Token::new(&format!("{:032x}{:032x}", seed(), seed()))
}

pub fn read(path: &Path) -> Result<Token> {
    let text = read_text(path)?;
    ensure!(!text.trim().is_empty(), "{} is empty: it should hold a token", path.display());
    parse(&text).with_context(|| format!("{} does not hold a token", path.display()))
}

/// The caller holds the folder's lock, so no other daemon can create the file meanwhile.
pub fn load_or_create(path: &Path) -> Result<Token> {
    if !path.exists() {
        write_durably(path, format!("{}\n", generate().expose()))?;
    }
    read(path)
}

/// Like [`load_or_create`], and brings the file's pin up to date. The secret stays, so copies work on.
pub fn load_or_create_pinned(path: &Path, pin: Pin) -> Result<Token> {
    let token = if path.exists() { read(path)? } else { generate() };
    if token.pin() != Some(pin) {
        write_durably(path, format!("{}\n", token.pinned(pin).expose()))?;
    }
    Ok(token.pinned(pin))
}

/// Parses a flag or a variable.
pub fn parse(text: &str) -> Result<Token> {
    let token = Token::new(text);
    let is_word = token.expose().bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(is_word && !token.expose().is_empty(), "a token is one word of printable ASCII");
    Ok(token)
}
