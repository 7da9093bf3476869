//! Bearer tokens and their files.

use std::path::Path;

use anyhow::{Result, ensure};
use bidwell_api::Token;

use crate::files::{read_text, write_durably};
use crate::seed;

/// A new token of 256 random bits.
pub fn generate() -> Token {
    Token::new(&format!("{:032x}{:032x}", seed(), seed()))
}

pub fn read(path: &Path) -> Result<Token> {
    let token = Token::new(&read_text(path)?);
    let text = token.expose();
    ensure!(!text.is_empty(), "{} is empty: it should hold a token", path.display());
    ensure!(
        text.bytes().all(|byte| byte.is_ascii_graphic()),
        "{} does not hold a token, which is one word of printable ASCII",
        path.display()
    );
    Ok(token)
}

/// The caller holds the folder's lock, so no other daemon can create the file meanwhile.
pub fn load_or_create(path: &Path) -> Result<Token> {
    if !path.exists() {
        write_durably(path, format!("{}\n", generate().expose()))?;
    }
    read(path)
}
